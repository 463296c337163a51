"""Words that the terminal's tables and the page share."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import astuple

from heatcast.core.message import Health
from heatcast.core.plural import counted
from heatcast.core.timestamps import parse_time
from heatcast.core.weather_message import Credit
from heatcast.operator.grid.what_if import GROWTH_YEARS, WhatIf
from heatcast.operator.views.feeder import Feeder, Unmatched
from heatcast.operator.views.fleet import Report

_OLD_OUTLOOK_HOURS = 24  # by then, several rounds have failed
NO_FEEDER = "(no feeder)"
STATES = {
    "live": "live",
    "meter_data": "from meter data",
    "silent": "silent",
    "stale": "no recent readings",
    "no_readings": "no readings yet",
    "retired": "retired",
}
IMPLAUSIBLE = {"too_low": "reads far too little", "too_high": "reads far too much"}


def day(time: datetime) -> str:
    """Such as Sat 2 Jan."""
    return f"{time:%a} {time.day} {time:%b}"


def day_and_hour(time: datetime | str) -> str:
    """Such as Sat 2 Jan, 07:00. A time in ISO 8601 keeps its own offset."""
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    return f"{day(time)}, {time:%H:%M}"


def age(time: str, now_s: float) -> str:
    return _ago(int(now_s - parse_time(time)[0]) // 3600)


def _ago(hours: int) -> str:
    if hours < 2:
        return "an hour ago" if hours == 1 else "under an hour ago"
    return f"{hours} hours ago" if hours < 48 else f"{hours // 24:,} days ago"


def notes_beside_doubts(report: Report) -> list[str]:
    """The report's notes, less those that its feeders show as doubts."""
    shown = report.feeders[0].doubts if report.feeders else []
    return [note for note in report.notes if note not in shown]


def problems_by_pump(health: Health) -> dict[str | None, list[str]]:
    """A gateway's problems in words. None has those of the gateway as a whole, and comes first."""
    found: dict[str | None, list[str]] = {}
    for problem in sorted(health.problems or [], key=lambda each: each.pump_id or ""):
        found.setdefault(problem.pump_id, []).append(problem.code.replace("_", " "))
    return found


def spell(feeder: Feeder) -> str:
    """The weather that sets the planning peak."""
    guess = " (guess)" if feeder.design.source == "guess" else ""
    return f"{feeder.spell}, {round(feeder.profiles.planning.temp_c)} °C{guess}"


def verdict(feeder: Feeder) -> str:
    """The verdict or, if it is unknown, why."""
    if feeder.verdict != "unknown":
        return "over capacity" if feeder.verdict == "over" else feeder.verdict
    if feeder.capacity_kw is None:
        return "no capacity"
    return "other load unknown" if feeder.headroom_kw is None else "in doubt"


def typical_pumps(feeder: Feeder) -> str:
    """Those that count besides its own, such as "+ 2 unreported + 5 added"."""
    counts = {"unreported": feeder.unreported_pumps, "added": feeder.added_pumps}
    return " ".join(f"+ {count:,} {kind}" for kind, count in counts.items() if count)


def room(feeder: Feeder) -> str:
    """For more pumps. In doubt, it is an upper limit."""
    if (pumps := feeder.room_for_pumps) is None:
        return ""
    return f"\u2264 {pumps:,}" if pumps and feeder.doubts else f"{pumps:,}"


def by_doubt(feeders: list[Feeder]) -> dict[str, list[Feeder]]:
    """Each doubt with the feeders that it holds for, the most widespread first."""
    found = defaultdict(list)
    for feeder in feeders:
        for doubt in feeder.doubts:
            found[doubt].append(feeder)
    return dict(sorted(found.items(), key=lambda each: -len(each[1])))


def has_unmatched(unmatched: Unmatched) -> bool:
    return any(astuple(unmatched))


def goes_over(feeder: Feeder) -> str:
    """When growth takes it over its capacity."""
    if feeder.verdict == "over":
        return "already"
    if feeder.room_for_pumps is None or (feeder.doubts and not feeder.over_in_year):
        return "unknown"
    if feeder.over_in_year is None:
        return f"over {GROWTH_YEARS} years"
    return f"{feeder.over_in_year}{' or sooner' if feeder.doubts else ''}"


def asked_spell(what_if: WhatIf, minus: str = "\u2212") -> str:
    """Empty if it asks for none."""
    if what_if.temp_c is not None:
        return f"three days at {what_if.temp_c:g} °C".replace("-", minus)
    return f"the worst spell of {what_if.once_in_years:g} years" if what_if.once_in_years else ""


def assumptions(what_if: WhatIf) -> str:
    """All that it asks for, as a list in one line."""
    parts = [asked_spell(what_if)]
    parts += [f"{counted(pumps, 'more pump')} on {name}" for name, pumps in what_if.added.items()]
    if what_if.growth_percent is not None:
        parts.append(f"{what_if.growth_percent:g}% more pumps each year")
    return "; ".join(filter(None, parts))


def design_caveats(feeders: list[Feeder]) -> list[str]:
    guessed = sum(feeder.design.source == "guess" for feeder in feeders)
    text = (
        f"The design temperature is a guess{_for(guessed, feeders)}, so the planning peak has a "
        "wider margin. A long climate record, or `heatcast weather`, replaces the guess."
    )
    return [text] if guessed else []


def week_caveats(feeders: list[Feeder]) -> list[str]:
    blind = sum(feeder.week_rests_on == "climate" for feeder in feeders)
    text = (
        f"The week rests on the climate alone{_for(blind, feeders)}, so it cannot see a cold snap "
        "or a heat wave coming. `heatcast weather` fetches an outlook."
    )
    return [text] if blind else []


def outlook_age(feeders: list[Feeder]) -> list[str]:
    """When the oldest of these feeders' outlooks was issued, if any has one."""
    known = [each for feeder in feeders if (each := feeder.weather) and each.issued_at]
    if not known:
        return []
    oldest = max(known, key=lambda each: each.age_hours or 0)
    hours = oldest.age_hours or 0
    which = "The" if len({each.issued_at for each in known}) == 1 else "The oldest"
    text = f"{which} outlook was issued {_ago(int(hours))}, at {oldest.issued_at}."
    if hours >= _OLD_OUTLOOK_HOURS:
        text += " Old weather fades to the climate: check `heatcast weather`."
    return [text]


def has_old_outlook(feeders: list[Feeder]) -> bool:
    return any((f.weather.age_hours or 0) >= _OLD_OUTLOOK_HOURS for f in feeders if f.weather)


def weather_credits(feeders: list[Feeder]) -> list[Credit]:
    """Each credit that these feeders' weather asks for, once."""
    return list(dict.fromkeys(each for f in feeders if f.weather for each in f.weather.credits))


def weather_lines(feeders: list[Feeder]) -> list[str]:
    return [*outlook_age(feeders), *map(str, weather_credits(feeders))]


def _for(count: int, feeders: list[Feeder]) -> str:
    return "" if count == len(feeders) else f" for {count:,} of {len(feeders):,} feeders"


class Balance(NamedTuple):
    """In tenths of a kW. What the capacity leaves for pumps, less their peak, is the headroom."""

    capacity_kw: float | None
    other_load_kw: float | None
    for_pumps_kw: float | None
    peak_kw: float
    headroom_kw: float | None


def headroom(kw: float | None) -> float | None:
    """To a tenth. The least overload shows as -0.1, since a zero would pass for a fit."""
    if kw is None:
        return None
    return min(round(kw, 1), -0.1) if kw < 0 else round(kw, 1)


def balance(feeder: Feeder) -> Balance:
    """The peak takes up what rounding the other figures leaves over."""
    capacity_kw, other_kw = feeder.capacity_kw, feeder.other_load_kw
    headroom_kw = headroom(feeder.headroom_kw)
    if capacity_kw is None or other_kw is None or headroom_kw is None:
        return Balance(capacity_kw, other_kw, None, feeder.peak_kw, None)
    for_pumps_kw = round(capacity_kw, 1) - round(other_kw, 1)
    return Balance(capacity_kw, other_kw, for_pumps_kw, for_pumps_kw - headroom_kw, headroom_kw)
