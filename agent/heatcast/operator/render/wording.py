"""Words a report's values, and rounds its kW, alike for the terminal and the page.

The rounding keeps the shown capacity, other load, peak and headroom adding up.
"""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import astuple

from heatcast.core.findings import CAUSES, UNKNOWN_CAUSE
from heatcast.core.message import Health
from heatcast.core.plural import counted, first_few
from heatcast.core.timestamps import moment, parse_time
from heatcast.operator.grid.what_if import GROWTH_YEARS, WhatIf
from heatcast.operator.render.scenario import FeederInSpell, in_worst_spell
from heatcast.operator.report.pumps.directory import MissingPump
from heatcast.operator.views.feeder import Feeder, Unmatched
from heatcast.operator.views.fleet import GatewayHealth, PumpRow, RejectedMessage

NO_FEEDER = "(no feeder)"
STATES = {
    "live": "live",
    "meter_data": "from meter data",
    "silent": "silent",
    "stale": "no recent readings",
    "no_readings": "no readings yet",
    "retired": "retired",
}
_FORESEEN = {"cold": "cold snap", "hot": "heat wave", "mild": "weather"}
IMPLAUSIBLE = {"too_low": "reads far too little", "too_high": "reads far too much"}


def day(time: datetime) -> str:
    """Return the day in a form such as Sat 2 Jan."""
    return f"{time:%a} {time.day} {time:%b}"


def day_and_hour(time: datetime | str) -> str:
    """Return the time in a form such as Sat 2 Jan, 07:00. One in ISO 8601 keeps its offset."""
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    return f"{day(time)}, {time:%H:%M}"


def age(time: str, now_s: float) -> str:
    """Return in words how long ago a time in ISO 8601 was."""
    return hours_ago(int(now_s - parse_time(time)[0]) // 3600)


def hours_ago(hours: int) -> str:
    if hours < 2:
        return "an hour ago" if hours == 1 else "under an hour ago"
    return f"{hours} hours ago" if hours < 48 else f"{hours // 24:,} days ago"


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def name(feeder: Feeder) -> str:
    """Return the feeder's name, or the words for pumps that have no feeder."""
    return feeder.feeder or NO_FEEDER


def gateway_state(health: GatewayHealth) -> str:
    """Return a gateway's level, or since when it is offline."""
    if health.offline_since:
        return f"offline since {moment(health.offline_since)}"
    return health.level or "online" if health.online else "offline"


def problems_by_pump(health: Health) -> dict[str | None, list[str]]:
    """Return a gateway's problem codes by pump. Those of the whole gateway are first, at None."""
    found: dict[str | None, list[str]] = {}
    for problem in sorted(health.problems or [], key=lambda each: each.pump_id or ""):
        found.setdefault(problem.pump_id, []).append(problem.label)
    return found


def codes_in_words(codes: list[str]) -> str:
    """Return problem codes as a list in one line."""
    return ", ".join(codes).replace("_", " ")


def rejection(message: RejectedMessage) -> str:
    """Return in words why a message was set aside."""
    return f"{message.reason.replace('_', ' ')}: {message.detail}"


def why_missing(pump: MissingPump) -> str:
    """Return sentences on what is known of a pump without a forecast."""
    said = [
        pump.set_aside and f"Its message was set aside ({rejection(pump.set_aside)}).",
        pump.gateway_id and f"Its gateway {pump.gateway_id} reports a problem with it.",
        pump.is_unlisted and "It has readings, but devices.csv does not list it.",
        pump.is_counted and "It is unreported, and counts as a typical pump.",
        not pump.is_counted and "It is in no total, and is a doubt on every feeder.",
    ]
    return " ".join(sentence for sentence in said if sentence)


def when_over(feeder: Feeder) -> str:
    """Return when the load may pass the capacity, or an empty text if it is not expected to."""
    months = feeder.months_over
    whens = list(filter(None, ["this week" if feeder.week_over_at else over_in_outlook(feeder)]))
    whens += ["every month"] if len(months) == len(feeder.months) else months
    if feeder.own_verdict == "over" and feeder.peak_set_by == "measured":
        whens.insert(0, "as measured")
    if feeder.own_verdict == "over" and not whens:
        return "in this spell" if feeder.scenario else "in the worst spell"
    return ", ".join(whens)


def over_in_outlook(feeder: Feeder) -> str:
    """Return words such as "in the cold snap of Sat 2 Jan" if it overloads the feeder, else ""."""
    feeder = in_worst_spell(feeder)
    is_over = feeder.own_verdict == "over" and feeder.peak_set_by == "outlook"
    return f"in {worst_spell(feeder)}" if is_over else ""


def worst_spell(feeder: Feeder) -> str:
    """Return what sets the planning peak: the worst spell of ten years, or a foreseen one."""
    if feeder.peak_set_by != "outlook":
        return "the worst spell of ten years"
    if feeder.outlook_peak_at is None:
        return f"the {_FORESEEN[feeder.spell]} that was under way or foreseen at its last forecast"
    return f"the {_FORESEEN[feeder.spell]} of {day(datetime.fromisoformat(feeder.outlook_peak_at))}"


def spell(feeder: Feeder) -> str:
    """Return in words the weather that sets the planning peak."""
    if feeder.is_flat:
        return "any"
    temp = f"{round(feeder.profiles.planning.temp_c)} °C"
    if feeder.peak_set_by == "outlook":
        return f"{_FORESEEN[feeder.spell]}, {temp}"
    return f"{feeder.spell}, {temp}{' (guess)' if rests_on_a_guess(feeder) else ''}"


def rests_on_a_guess(feeder: Feeder) -> bool:
    """Return whether the spell has a guessed temperature. One that was asked for is certain."""
    is_given = isinstance(feeder, FeederInSpell) and not (
        feeder.scenario and feeder.scenario.once_in_years
    )
    return feeder.design.source == "guess" and not (is_given or feeder.is_flat)


def verdict(feeder: Feeder) -> str:
    """Return the verdict in words. It names the asset above if that makes it worse."""
    if feeder.verdict == feeder.own_verdict:
        return own_verdict(feeder)
    return f"{'in doubt' if feeder.verdict == 'unknown' else feeder.verdict} at {feeder.limited_by}"


def own_verdict(feeder: Feeder) -> str:
    """Return the verdict without the assets above or, if it is unknown, the reason."""
    if feeder.own_verdict != "unknown":
        return "over capacity" if feeder.own_verdict == "over" else feeder.own_verdict
    if feeder.capacity_kw is None:
        return "no capacity"
    return "other load unknown" if feeder.headroom_kw is None else "in doubt"


def room_set_by(feeder: Feeder) -> str:
    """Return the asset above that leaves less room than the feeder itself, or an empty text."""
    is_above = feeder.room_limited_by != feeder.feeder and feeder.room_for_pumps is not None
    return (feeder.room_limited_by or "") if is_above else ""


def overload(feeder: Feeder, limited: int) -> str:
    """Return by how much an asset is over, and how many below it are over for that reason alone."""
    kw = -(headroom(feeder.headroom_kw) or 0)
    text = f"{kw:,.1f} kW over its capacity of {feeder.capacity_kw:,.1f} kW"
    if (feeder.measured_peak_kw or 0) > (feeder.capacity_kw or 0):
        text += f", and has been measured at {feeder.measured_peak_kw:,.1f} kW"
    return f"{text}, which limits {limited:,} below it" if limited else text


def typical_pumps(feeder: Feeder) -> str:
    """Return the pumps that count besides its own, such as "+ 2 unreported + 5 added"."""
    counts = {"unreported": feeder.unreported_pumps, "added": feeder.added_pumps}
    return " ".join(f"+ {count:,} {kind}" for kind, count in counts.items() if count)


def metering(feeder: Feeder) -> str:
    """Return in words which meters of whole feeders its load rests on, and what they include."""
    text = f"measured as a whole by {first_few(feeder.meters)}"
    if feeder.pumps_in_meters:
        text += f", including {counted(feeder.pumps_in_meters, 'known pump')}"
    return text


def who_draws(feeder: Feeder) -> str:
    """Return the words before a feeder's load in kW."""
    return "it draws" if feeder.meters else "heat pumps draw"


def room(feeder: Feeder) -> str:
    """Return how many more pumps fit, as a range or an upper limit where load may be hidden."""
    if (pumps := feeder.room_for_pumps) is None:
        return ""
    if pumps and feeder.doubts:
        return f"\u2264 {pumps:,}"
    return f"{pumps:,}" if feeder.sure_room == pumps else f"{feeder.sure_room:,}\u2013{pumps:,}"


def finding(pump: PumpRow) -> str:
    """Return in words what is wrong with a pump's readings."""
    return f"its readings {CAUSES.get(pump.finding or '', UNKNOWN_CAUSE).text}"


def has_unmatched(unmatched: Unmatched) -> bool:
    return any(astuple(unmatched))


def goes_over(feeder: Feeder) -> str:
    """Return in words when growth takes the feeder over its capacity."""
    if feeder.verdict == "over":
        return "already"
    if feeder.room_for_pumps is None or (feeder.doubts and not feeder.over_in_year):
        return "unknown"
    if (
        feeder.over_in_year is None
        and feeder.meters
        and not feeder.counted_pumps
        and feeder.homes_left is None
    ):
        return "unknown"  # Its meters may measure any number of pumps.
    if feeder.over_in_year is None:
        return f"over {GROWTH_YEARS} years"
    is_sure = not feeder.doubts and feeder.sure_room == feeder.room_for_pumps
    return f"{feeder.over_in_year}{'' if is_sure else ' or sooner'}"


def hot_spot(feeder: Feeder, minus: str = "\u2212") -> str:
    """Return in words a transformer's hot spot, its ageing and its limit."""
    rate = feeder.ageing_rate or 0
    ageing = f"ages at {rate:,.{2 if rate < 10 else 0}f} times the normal rate"
    limit = "The nameplate is the limit."
    if feeder.max_hot_spot_c is not None:
        limit = (
            f"The limit of {feeder.max_hot_spot_c:g} °C allows {feeder.capacity_kw:,.0f} kW, "
            f"against {feeder.nameplate_kw:,.0f} kW by the nameplate."
        )
    air_c, summer_c = feeder.profiles.planning.temp_c, feeder.summer_hot_spot_c
    reaches = f"reaches {feeder.hot_spot_c:,.0f} °C in a spell at {air_c:z.0f} °C"
    summer = "" if summer_c is None else f" In a hot spell it reaches {summer_c:,.0f} °C."
    return f"Its hot spot {reaches}, when it {ageing}.{summer} {limit}".replace("-", minus)


def asked_spell(what_if: WhatIf, minus: str = "\u2212") -> str:
    """Return in words the spell that the what-if asks for, or an empty text if there is none."""
    if what_if.temp_c is not None:
        return f"three days at {what_if.temp_c:g} °C".replace("-", minus)
    return f"the worst spell of {what_if.once_in_years:g} years" if what_if.once_in_years else ""


def assumptions(what_if: WhatIf) -> str:
    """Return all that the what-if asks for, as a list in one line."""
    parts = [asked_spell(what_if)]
    parts += [f"{counted(pumps, 'more pump')} on {name}" for name, pumps in what_if.added.items()]
    if what_if.growth_percent is not None:
        parts.append(f"{what_if.growth_percent:g}% more pumps each year")
    return "; ".join(filter(None, parts))


class Balance(NamedTuple):
    """Holds a feeder's kW so that they add up in tenths.

    What the capacity leaves for pumps, less their peak, is the headroom.
    """

    capacity_kw: float | None
    other_load_kw: float | None
    for_pumps_kw: float | None
    peak_kw: float
    headroom_kw: float | None


def headroom(kw: float | None) -> float | None:
    """Return the headroom in kW, rounded to a tenth.

    The least overload shows as -0.1, since a zero would pass for a fit.
    """
    if kw is None:
        return None
    return min(round(kw, 1), -0.1) if kw < 0 else round(kw, 1)


def balance(feeder: Feeder) -> Balance:
    """Return the feeder's kW for showing. The peak absorbs the other figures' rounding."""
    capacity_kw, other_kw = feeder.capacity_kw, feeder.other_load_kw
    headroom_kw = headroom(feeder.headroom_kw)
    if capacity_kw is None or other_kw is None or headroom_kw is None:
        return Balance(capacity_kw, other_kw, None, feeder.peak_kw, None)
    for_pumps_kw = round(capacity_kw, 1) - round(other_kw, 1)
    return Balance(capacity_kw, other_kw, for_pumps_kw, for_pumps_kw - headroom_kw, headroom_kw)
