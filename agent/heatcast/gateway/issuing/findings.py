"""Turns the marks of a pump's hours into findings about its sources."""

from collections import defaultdict
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S, Mark
from heatcast.core.arrays import Floats
from heatcast.core.message import Finding
from heatcast.forecast.base.calendar import date_of, local_day
from heatcast.gateway.store.combine import CLEARLY_RAN_KWH, DISAGREEING_HOURS, FAULT_MARKS, fault_of

# Most faults show only while the pump runs, so one has ended once it has run soundly this often.
_SOUND_HOURS = 12


def source_findings(
    start_s: Floats, kwh: Floats, covered_s: Floats, marks: Floats, zone: ZoneInfo
) -> tuple[Finding, ...]:
    """Return a finding for each span of these hours in which a source had a fault."""
    bits = marks.astype(np.int64)
    marked = bits & FAULT_MARKS > 0
    sound_so_far = np.cumsum(~marked & (covered_s == HOUR_S) & (kwh >= CLEARLY_RAN_KWH))
    rows_by_cause = defaultdict(list)
    for row in np.flatnonzero(marked).tolist():
        if cause := _cause(float(kwh[row]), int(bits[row])):
            rows_by_cause[cause].append(row)

    def day(row: int) -> str:
        return date_of(local_day(start_s[row], zone)).isoformat()

    findings = []
    for cause, rows in rows_by_cause.items():
        for span in np.split(rows, np.flatnonzero(np.diff(sound_so_far[rows]) >= _SOUND_HOURS) + 1):
            sound_between = sound_so_far[span[-1]] - sound_so_far[span[0]]
            is_rare = len(span) < max(DISAGREEING_HOURS, sound_between / 2)
            if is_rare and (bits[span] & int(Mark.CONTRADICTED)).all():
                continue
            ongoing = bool(sound_so_far[-1] - sound_so_far[span[-1]] < _SOUND_HOURS)
            findings.append(Finding(cause, day(span[0]), day(span[-1]), len(span), ongoing))
    return tuple(findings)


def _cause(kwh: float, marks: int) -> str | None:
    """Return an hour's cause. Where a source that reads more stood in, no load is hidden."""
    is_made_good = marks & Mark.DISPUTED and not marks & Mark.LOWER
    return "second_source" if is_made_good else fault_of(kwh, marks)
