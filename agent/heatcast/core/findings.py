"""Lists what can be wrong with a pump's readings, with the words and the cure for each cause."""

from calendar import monthrange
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
    hides_load: bool  # whether the pump may have drawn more than the forecast knows


CAUSES = {
    # These are found in single rows.
    "refused": Cause("are too faulty to be used", "Mend them as `import` or `batch` says.", True),
    "over_limit": Cause(
        "are above max_kw, but are no lone glitches",
        "Check their unit, or give max_kw in devices.csv.",
        True,
    ),
    "spike": Cause(
        "are far above what the pump draws", "If they are real, give max_kw in devices.csv.", False
    ),
    "negative": Cause("are negative, but not as solar export is", "Check their sign.", False),
    "export": Cause("are solar export, and count as no load", "", False),
    "conflicting": Cause("have two values, of which the later counts", "Keep one.", False),
    "unreadable": Cause("have a cell that is not a number", "Mend the file.", False),
    "bad_time": Cause("lie beside a row whose time is missing or wrong", "Mend the file.", False),
    "counter_reset": Cause("are of a counter that restarted or leapt", "Check the meter.", False),
    "clock_change": Cause("share one value for autumn's repeated hour", "", False),
    "out_of_range": Cause("have a temperature that cannot be", "Check the sensor.", False),
    "placeholder": Cause("have a placeholder for a temperature", "Check the sensor.", False),
    "temperature_unit": Cause("have temperatures that cannot be °C", "Check their unit.", True),
    # These are found in a gateway's sources.
    "power_reads_zero": Cause(
        "are 0 though the pump ran", "Check the source's clamps and channels.", True
    ),
    "clamp_reversed": Cause(
        "have negative power", "A clamp is probably reversed: turn it round.", True
    ),
    "counter_restarts": Cause(
        "come from a counter that keeps restarting",
        "Check the device's power supply and firmware, and add its power as a source.",
        True,
    ),
    "sources_disagree": Cause(
        "come from a meter whose counter and power disagree",
        "Check that each source has all phases, each only once, and the right unit and scale.",
        True,
    ),
    "second_source": Cause(
        "come from one source, since another disagreed",
        "`heatcast status` on the gateway names the fault.",
        False,
    ),
    # These are found in whole days.
    "too_low": Cause("are about a thousand times too low", "Check their unit.", True),
    "too_high": Cause("are far too high", "Check their unit.", True),
    "idle": Cause(
        "show no use, in weather in which the pump has always run",
        "Check the meter, and whether the pump is off.",
        True,
    ),
    "drop": Cause(
        "have suddenly dropped to a fraction", "Check the meter's ratio and its phases.", True
    ),
    "flat": Cause("are the same for days, as an estimate is", "Get the measured values.", True),
    "copied": Cause("are copies of earlier days", "Get the measured values.", True),
    "spread": Cause("are daily totals, spread evenly over the hours", "Get hourly values.", False),
    "temperature_stuck": Cause(
        "have a temperature that is stuck or a placeholder", "Check the sensor.", False
    ),
    "temperature_unfit": Cause(
        "have temperatures that do not fit the place",
        "Check the sensor, its unit, and the latitude and longitude.",
        True,
    ),
}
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


def described(finding: Finding) -> str:
    """Return sentences on what was found and when, with the cure while it lasts."""
    cause = CAUSES.get(finding.cause, Cause(f"have the fault {finding.cause!r}", "", True))
    span = f"between {finding.first_day} and {finding.last_day}"
    if finding.ongoing:
        span = f"since {finding.first_day}"
    amount = (
        counted(finding.hours // 24, "day")
        if finding.hours >= 48
        else counted(finding.hours, "hour")
    )
    return f"The readings of {amount} {span} {cause.text}. {cause.cure * finding.ongoing}".strip()
