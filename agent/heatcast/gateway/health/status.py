"""Reads the gateway's status and problems from its store."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from heatcast.config.certificates import expiries
from heatcast.config.schema import Config, Pump
from heatcast.config.streams import Stream
from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.blocks import unfinished_block
from heatcast.core.findings import described
from heatcast.core.forecast_text import implausible_text
from heatcast.core.message import Implausible
from heatcast.core.timestamps import iso
from heatcast.gateway.health import diagnosis, orphans
from heatcast.gateway.health.diagnosis import SignalReport, State
from heatcast.gateway.health.faults import SYMPTOMS, source_faults
from heatcast.gateway.store import forecasts, hours, local_view, locks, loss, salvage, streams
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting

Level = Literal["ok", "warning", "critical"]
# A level's position is the exit code of `status`.
LEVELS: tuple[Level, ...] = ("ok", "warning", "critical")

_FORECAST_SLACK_S = 900  # A failed forecast needs time to be tried again.
_FULL_BYTES = 2**20  # The next save may still fit, but not many more.
_LOW_BYTES = 32 * 2**20  # The write-ahead log and a model update take up to about 4 MiB each.
_WEEK_S = 7 * 86400
_IMPLAUSIBLE = "implausible_readings"
_UNLIKELY = "unlikely_readings"
_OF_SPANS = ("idle", "drop", "copied", "temperature_unfit")  # No other problem tells of these.
_ABOUT_USE = (*SYMPTOMS, _IMPLAUSIBLE, _UNLIKELY)


class Problem(Struct, frozen=True):
    """Describes something that is wrong with the gateway, or with one pump."""

    code: str
    level: Level
    text: str  # This may quote payloads and local addresses, so it never leaves the gateway.
    pump_id: str | None = None
    reason: str | UnsetType = UNSET  # a code for why an update was refused
    version: int | UnsetType | None = UNSET  # of that update


_DAEMON_PROBLEMS = Setting("daemon problems", list[Problem])
STARTING = Problem("starting", "ok", "The daemon has only just started.")
_NOT_RUNNING = Problem("not_running", "critical", "The daemon is not running.")


class PumpStatus(Struct):
    """Describes one pump in the status."""

    id: str
    coverage_24h: float
    last_forecast_at: str | None
    signals: list[SignalReport]


class Status(Struct):
    """Describes how the gateway is doing, as `heatcast status --json` prints it."""

    level: Level
    running: bool
    outbox: int
    problems: list[Problem]
    pumps: list[PumpStatus]


def worst_level(problems: Iterable[Problem]) -> Level:
    return max((problem.level for problem in problems), key=LEVELS.index, default=LEVELS[0])


def note_daemon_problems(database: Database, problems: list[Problem]) -> None:
    """Store the problems that only the daemon knows, so that `heatcast status` can read them."""
    _DAEMON_PROBLEMS.write(database, problems)


def noted_daemon_problems(database: Database) -> list[Problem]:
    return _DAEMON_PROBLEMS.read(database) or []


def gateway_status(
    config: Config,
    all_streams: dict[str, list[Stream]],
    database: Database,
    daemon_problems: list[Problem] | None,
    now_s: float,
) -> Status:
    """Return the gateway's status. `daemon_problems` is None if the daemon is not running."""
    running = daemon_problems is not None
    problems = [_NOT_RUNNING] if daemon_problems is None else daemon_problems
    starting = STARTING in problems
    problems = [problem for problem in problems if problem != STARTING]
    problems += _storage_problems(Path(config.state_dir))
    problems += certificate_problems(config, now_s)
    for text in orphans.advice(database, config):
        problems.append(Problem("orphaned_history", "warning", text))
    issues = forecasts.last_issues(database)
    pumps = []
    for pump in config.pump:
        tallies = streams.tallies(database, pump.id)
        signals = diagnosis.signal_reports(config, pump, all_streams[pump.id], tallies, now_s)
        day = last_24_hours(database, pump, now_s)
        coverage = sum(covered_s for _, _, covered_s, _, _ in day) / (24 * HOUR_S)
        issue = issues.get(pump.id)
        pumps.append(
            PumpStatus(pump.id, round(coverage, 3), issue and iso(issue.issued_s), signals)
        )
        if running or any(s.accepted or s.skipped for s in signals):
            problems += _signal_problems(pump, signals, starting)
        view = local_view.read(database, pump.id)
        problems += _use_problems(pump, day, view.implausible)
        problems += [
            Problem(_UNLIKELY, "warning", described(each), pump.id)
            for each in view.findings
            if each.ongoing and each.cause in _OF_SPANS
        ]
        due_s = config.forecast.next_due_s(issue.issued_s, pump.zone) if issue else 0
        if running and not starting and now_s > due_s + _FORECAST_SLACK_S:
            problems.append(Problem("forecast_overdue", "warning", "A forecast is owed.", pump.id))
    return Status(worst_level(problems), running, forecasts.outbox_size(database), problems, pumps)


def last_24_hours(database: Database, pump: Pump, now_s: float) -> list[hours.HourRow]:
    """Return those of the last 24 whole hours that are stored."""
    to_s = hour_of(now_s)
    return hours.summaries(database, pump.id, to_s - 24 * HOUR_S, to_s, pump.max_kw)


def for_operator(found: Status, config: Config, database: Database, now_s: float) -> Status:
    """Return the status that the operator may see.

    Problems that depend on what a pump drew are judged on finished blocks of days.
    """
    problems = [problem for problem in found.problems if problem.code not in _ABOUT_USE]
    for pump in config.pump:
        if (block := unfinished_block(config.forecast.block, now_s, pump.zone)) is None:
            return found
        week = hours.summaries(
            database, pump.id, block.start_s - _WEEK_S, block.start_s, pump.max_kw, as_then=True
        )
        sent = forecasts.last_forecast(database, pump.id)
        problems += _use_problems(pump, week, sent.basis.implausible if sent else None)
    return msgspec.structs.replace(found, level=worst_level(problems), problems=problems)


def implausible_advice(found: Implausible) -> str:
    """Return a text that says why the readings are implausible, and gives the cure."""
    mistake = "kW or kWh, but be set to W or Wh"
    if found.reads == "too_high":
        mistake = "W or Wh, but be set to kW or kWh. If the pump is that large, give electric_kw"
    return f"{implausible_text(found)} Check `unit` and `scale`: a source may send {mistake}."


def certificate_problems(config: Config, now_s: float) -> Iterator[Problem]:
    """Yield the certificates that have expired, or soon will."""
    brokers = filter(None, [config.broker, config.uplink])
    for each in dict.fromkeys(found for broker in brokers for found in expiries(broker, now_s)):
        if each.expired:
            yield Problem("certificate_expired", "critical", each.text)
        else:
            yield Problem("certificate_expiring", "warning", each.text)


def _storage_problems(state_dir: Path) -> Iterator[Problem]:
    """Yield what is wrong with the storage. None of these checks needs room on the disk."""
    if locks.is_store_failing(state_dir):
        yield Problem("store_failing", "critical", f"The daemon cannot write to {state_dir}.")
    free_bytes = shutil.disk_usage(state_dir).free if state_dir.is_dir() else _LOW_BYTES
    if free_bytes < _FULL_BYTES:
        yield Problem("disk_full", "critical", f"The disk that holds {state_dir} is full.")
    elif free_bytes < _LOW_BYTES:
        text = f"The disk that holds {state_dir} has only {free_bytes >> 20} MiB left."
        yield Problem("disk_low", "warning", text)
    for folder in salvage.damaged_folders(state_dir):
        text = f"A damaged database was salvaged. Remove {folder} once you have looked into it."
        yield Problem("database_salvaged", "warning", text)
    if notice := loss.notice(state_dir):
        yield Problem("database_lost", "warning", notice)


def _use_problems(
    pump: Pump, rows: list[hours.HourRow], implausible: Implausible | None
) -> list[Problem]:
    problems = [Problem(f.code, "warning", f.text, pump.id) for f in source_faults(rows)]
    if implausible and implausible.ongoing:
        problems.append(Problem(_IMPLAUSIBLE, "warning", implausible_advice(implausible), pump.id))
    return problems


def _signal_problems(pump: Pump, signals: list[SignalReport], starting: bool) -> list[Problem]:
    awaited = [signal for signal in signals if starting and signal.state == State.NEVER_SEEN]
    problems = []
    for signal in signals:
        if signal.state != State.OK and signal not in awaited:
            code = f"signal_{signal.state.name.lower()}"
            text = f"{signal.source}: {signal.state}. {signal.advice}"
            problems.append(Problem(code, "warning", text, pump.id))
    if awaited:
        text = "Waiting for first readings; some devices report only every five minutes."
        problems.append(Problem(STARTING.code, "warning", text, pump.id))
    elif not diagnosis.has_energy(pump, signals):
        problems.append(Problem("no_energy", "critical", diagnosis.no_energy(pump), pump.id))
    return problems
