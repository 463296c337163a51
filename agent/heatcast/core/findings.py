"""Lists what can be wrong with a pump's readings, with the words and the cure for each cause."""

from calendar import monthrange
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from heatcast.core.message import Finding
from heatcast.core.plural import counted

_MOST_OF_A_CAUSE = 4  # This keeps a message small.


class Cause(NamedTuple):
    """Describes one kind of finding."""

    text: str  # completes "The readings ..."
    cure: str
    # The pump may draw this many times its forecast more: while the fault lasts, and afterwards.
    hides: float = 0
    hides_later: float = 0


CAUSES = {
    # These are found in single rows.
    "refused": Cause("are too faulty to be used", "Mend them as `import` or `batch` says.", 0.25),
    "over_limit": Cause(
        "are above max_kw, but are no lone glitches",
        "Check their unit, or give max_kw or whole_feeder in devices.csv.",
        1,
        1,
    ),
    "spike": Cause(
        "are far above what the pump draws", "If they are real, give max_kw in devices.csv."
    ),
    "negative": Cause("are negative, but not as solar export is", "Check their sign."),
    "export": Cause("are solar export, and count as no load", ""),
    "conflicting": Cause("have two values, of which the later counts", "Keep one."),
    "unreadable": Cause("have a cell that is not a number", "Mend the file."),
    "bad_time": Cause("lie beside a row whose time is missing or wrong", "Mend the file."),
    "counter_reset": Cause("are of a counter that restarted or leapt", "Check the meter."),
    "clock_change": Cause("share one value for autumn's repeated hour", ""),
    "out_of_range": Cause("have a temperature that cannot be", "Check the sensor."),
    "placeholder": Cause("have a placeholder for a temperature", "Check the sensor."),
    "temperature_unit": Cause("have temperatures that cannot be °C", "Check their unit.", 0.5),
    # These are found in a gateway's sources.
    "power_reads_zero": Cause(
        "are 0 though the pump ran", "Check the source's clamps and channels.", 1
    ),
    "clamp_reversed": Cause(
        "have negative power", "A clamp is probably reversed: turn it round.", 1
    ),
    "counter_restarts": Cause(
        "come from a counter that keeps restarting",
        "Check the device's power supply and firmware, and add its power as a source.",
        1,
    ),
    "sources_disagree": Cause(
        "come from a meter whose counter and power disagree",
        "Check that each source has all phases, each only once, and the right unit and scale.",
        1,
    ),
    "second_source": Cause(
        "come from one source, since another disagreed",
        "`heatcast status` on the gateway names the fault.",
    ),
    # These are found in whole days.
    "too_low": Cause("are about a thousand times too low", "Check their unit.", 0.25),
    "too_high": Cause("are far too high", "Check their unit.", 3, 0.25),
    "idle": Cause(
        "show no use in weather that has always needed it",
        "Check the meter, and whether the pump is off.",
        0.25,
    ),
    "dead": Cause("are zero all day, as no feeder's load is", "Check the meter.", 0.25),
    "drop": Cause(
        "have suddenly dropped to a fraction", "Check the meter's ratio and its phases.", 0.25
    ),
    "lull": Cause(
        "are under half of the feeder's usual, as in a holiday", "Check the meter if it lasts.", 0.1
    ),
    "flat": Cause("are the same for days, as an estimate is", "Get the measured values.", 0.25),
    "copied": Cause("are copies of earlier days", "Get the measured values.", 0.25),
    "spread": Cause("are daily totals, spread evenly over the hours", "Get hourly values."),
    "temperature_stuck": Cause(
        "have a temperature that is stuck or a placeholder", "Check the sensor."
    ),
    "temperature_unfit": Cause(
        "have temperatures that do not fit the place",
        "Check the sensor, its unit, and the latitude and longitude.",
        0.5,
    ),
    # This is found against an earlier batch.
    "worse": Cause("are worse than before, so it keeps an earlier forecast", "Check the export."),
}
UNKNOWN_CAUSE = Cause("have a fault that this version does not know", "Upgrade heatcast.", 1)
DROPS = ("idle", "drop")  # These may also be real changes.


def summarised(findings: Iterable[Finding], by_month: bool) -> list[Finding]:
    """Return the findings by date, with the earlier ones of a frequent cause joined into one.

    With `by_month`, each is widened to whole months, so that it does not say when a home was empty.
    """
    kept = []
    ordered = sorted(findings, key=lambda each: (each.cause, each.last_day))
    for _, of_a_cause in groupby(ordered, key=lambda each: each.cause):
        spans = list(of_a_cause)
        if earlier := spans[: 1 - _MOST_OF_A_CAUSE]:
            first_day, hours = min(e.first_day for e in earlier), sum(e.hours for e in earlier)
            kept.append(replace(earlier[-1], first_day=first_day, hours=hours))
        kept += spans[1 - _MOST_OF_A_CAUSE :]
    return sorted(
        map(_in_whole_months, kept) if by_month else kept, key=lambda each: each.first_day
    )


def _in_whole_months(finding: Finding) -> Finding:
    last_month = finding.last_day[:7]
    _, days = monthrange(*map(int, last_month.split("-")))
    return replace(
        finding, first_day=f"{finding.first_day[:7]}-01", last_day=f"{last_month}-{days}"
    )


def most_hidden(findings: Iterable[Finding], sound_days: int) -> tuple[float, str]:
    """Return the largest share of a pump's load that a finding may hide, with its cause or ""."""
    hours: Counter[str] = Counter()
    shares = [(0.0, "")]
    for each in findings:
        cause = CAUSES.get(each.cause, UNKNOWN_CAUSE)
        hours[each.cause] += each.hours
        shares.append((cause.hides if each.ongoing else cause.hides_later, each.cause))
        # Where most of a history is at fault, the rest is no evidence either.
        if cause.hides and hours[each.cause] > 12 * sound_days:
            shares.append((max(cause.hides, 1), each.cause))
    return max(shares, key=lambda each: each[0])


def described(finding: Finding) -> str:
    """Return sentences on what was found and when, with the cure while it lasts."""
    cause = CAUSES.get(finding.cause, UNKNOWN_CAUSE)
    span = f"between {finding.first_day} and {finding.last_day}"
    if finding.ongoing:
        span = f"since {finding.first_day}"
    amount = (
        counted(finding.hours // 24, "day")
        if finding.hours >= 48
        else counted(finding.hours, "hour")
    )
    return f"The readings of {amount} {span} {cause.text}. {cause.cure * finding.ongoing}".strip()
