"""Judges whether the operator's own side works, and whether the fleet needs a look."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from heatcast.core.timestamps import moment
from heatcast.operator.db import heartbeat
from heatcast.operator.db.schema import pump
from heatcast.operator.db.upsert_rules import is_retired
from heatcast.operator.views.fleet import Report

Level = Literal["ok", "warning", "critical"]
LEVELS: tuple[Level, ...] = ("ok", "warning", "critical")  # Each one's index is its exit code.

_STOPPED_AFTER_S = 3 * heartbeat.EVERY_S
_OVERDUE_AFTER_S = 3 * 3600  # A large fleet's batch takes minutes.


class Problem(NamedTuple):
    code: str
    level: Level
    text: str


def level_of(problems: list[Problem]) -> Level:
    """Return the level of the worst problem."""
    levels: list[Level] = ["ok", *(problem.level for problem in problems)]
    return max(levels, key=LEVELS.index)


def service_problems(connection: Connection, now_s: float) -> list[Problem]:
    """Return what is wrong with the collector and with the recurring jobs."""
    parts = heartbeat.parts(connection)
    is_configured = any(part.name == heartbeat.COLLECTOR for part in parts)
    problems = list(_collector_problems(connection, now_s, is_configured))
    for name, due_s, _, outcome in parts:
        if due_s is not None and now_s - due_s > _OVERDUE_AFTER_S:
            text = f"The {name} job has been due since {moment(due_s)}. Restart the service."
            problems.append(Problem(f"{name}_overdue", "critical", text))
        elif outcome == "failed":
            text = f"The latest {name} job failed. The service's log says why."
            problems.append(Problem(f"{name}_failed", "critical", text))
        elif outcome == "flawed":
            text = f"The latest {name} job met faults in the data. The service's log names them."
            problems.append(Problem(f"{name}_flawed", "warning", text))
    return problems


def service_notes(connection: Connection, now_s: float) -> list[str]:
    """Return those problems for a report, if a collector or a service is known to have run."""
    has_run = heartbeat.read(connection) or heartbeat.parts(connection)
    return [problem.text for problem in service_problems(connection, now_s)] if has_run else []


def _collector_problems(
    connection: Connection, now_s: float, is_configured: bool
) -> Iterator[Problem]:
    alive_s = heartbeat.read(connection)
    if now_s - alive_s <= _STOPPED_AFTER_S:
        return
    newest = select(pump.c.source, func.max(pump.c.issued_s)).where(~is_retired(pump.c))
    issued_s = dict(connection.execute(newest.group_by(pump.c.source)).all())
    # An operator with meter data alone needs no collector, even after trying one.
    if not (is_configured or "gateway" in issued_s or (alive_s and not issued_s)):
        return
    alive_s = alive_s or issued_s.get("gateway", 0)  # Release 0.2.0 kept no heartbeat.
    if now_s - alive_s > _STOPPED_AFTER_S:
        when = f"not worked since {moment(alive_s)}" if alive_s else "never reached its broker"
        yield Problem("collector_down", "critical", f"The collector has {when}. See its log.")


def fleet_problems(report: Report) -> list[Problem]:
    """Return a problem for each kind of thing in the report that needs a look."""
    verdicts = Counter(each.verdict for each in report.feeders if each.capacity_kw is not None)
    counts = {
        "over": ("Feeders over capacity", verdicts["over"]),
        "unknown": ("Feeders with a capacity but no verdict", verdicts["unknown"]),
        "tight": ("Feeders near their capacity", verdicts["tight"]),
        "week": (
            "Feeders that may go over this week",
            sum(bool(f.week_over_at) for f in report.feeders),
        ),
        "stale": ("Silent or stale pumps", len(report.stale)),
        "flagged": ("Pumps with an audit flag", len(report.flagged)),
        "implausible": ("Pumps with implausible readings", len(report.implausible)),
        "conflicts": ("Ids that several gateways claim", len(report.conflicts)),
        "gateways": ("Gateways with problems", len(report.unwell_gateways)),
        "rejected": ("Rejected messages", sum(report.set_aside.values())),
    }
    found = [
        Problem(code, "critical" if code == "over" else "warning", f"{title}: {count:,}")
        for code, (title, count) in counts.items()
        if count
    ]
    return found if report.pumps else [Problem("empty", "warning", "No pump counts yet."), *found]
