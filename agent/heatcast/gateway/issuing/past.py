"""Reads a pump's past for a forecast: its measured hours, and estimates where it has none."""

import numpy as np

from heatcast.compose.inputs import Past
from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.core.arrays import Flags, Floats
from heatcast.core.blocks import Block
from heatcast.forecast.base.calendar import day_start_s, local_day
from heatcast.forecast.base.history import HISTORY_DAYS, History, Hours, daily_history
from heatcast.gateway.issuing.estimator import Estimator
from heatcast.gateway.issuing.findings import source_findings
from heatcast.gateway.store import estimates, hours
from heatcast.gateway.store.database import Database

_RECENT_HOURS = 365 * 24  # These set most of a forecast.
_KEPT_MARKS = int(Mark.SUSPECT | Mark.REVERSED)  # These rest on the hour's own readings.
_START, _KWH, _COVERED, _MARKS, _TEMP = range(5)  # the rows of a table, as in `hours.HourRow`


def read_pasts(
    database: Database,
    estimator: Estimator,
    pump: Pump,
    issued_s: float,
    in_hindsight: bool,
    unfinished: Block | None,
    keep_s: float,
) -> tuple[Past, Past]:
    """Return the past up to `issued_s`, and as it was known when the `unfinished` block began.

    The second stays the same all through the block. `in_hindsight` gives the first only whole
    hours, as readings before `issued_s` showed them.
    """
    to_s = hour_of(issued_s) if in_hindsight else issued_s
    from_s = _oldest_s(hours.newest_energy_s(database, pump, to_s) or to_s, pump)
    block_from_s: float = from_s
    if unfinished is not None:
        newest_s = hours.newest_energy_s(database, pump, unfinished.start_s) or unfinished.start_s
        # The block's readings push the oldest hours out of the store, so those go at once.
        kept_from_s = newest_s + HOUR_S + (unfinished.end_s - unfinished.start_s) - keep_s
        block_from_s = max(_oldest_s(newest_s, pump), kept_from_s)
    stored = _table(database, pump, min(from_s, block_from_s), issued_s)

    def part(from_s: float, to_s: float, as_then: bool) -> Floats:
        table = stored[:, slice(*np.searchsorted(stored[_START], [from_s, to_s]))].copy()
        for row in (
            hours.as_known_at(database, pump.id, from_s, to_s, pump.max_kw) if as_then else ()
        ):
            table[:, np.searchsorted(table[_START], row[0])] = np.array(row, dtype=float)
        return table

    latest = _past(estimator, pump, part(from_s, to_s, in_hindsight), to_s, issued_s)
    if unfinished is None:
        return latest, latest
    finished = part(block_from_s, unfinished.start_s, as_then=True)
    _drop_later_marks(finished)
    return latest, _past(estimator, pump, finished, unfinished.start_s, issued_s)


def _table(database: Database, pump: Pump, from_s: float, to_s: float) -> Floats:
    """Return an array with a column for each stored hour, in time order."""
    texts = hours.summary_columns(database, pump.id, from_s, to_s)
    table = np.array([np.fromstring(text, np.int64, sep=",") for text in texts], dtype=float)
    table[[_KWH, _TEMP]] *= hours.COLUMN_UNIT
    table[_TEMP, table[_TEMP] == hours.NO_TEMP_C] = np.nan
    return np.asarray(table.take(table[_START].argsort(kind="stable"), axis=1))


def _drop_later_marks(table: Floats) -> None:
    """Replace the marks of the last hour with energy, if it is incomplete.

    Its marks would tell of the next reading.
    """
    for last in np.flatnonzero(table[_COVERED])[-1:]:
        if table[_COVERED, last] != HOUR_S:
            table[_MARKS, last] = int(table[_MARKS, last]) & _KEPT_MARKS | Mark.SPREAD


def _oldest_s(newest_s: float, pump: Pump) -> int:
    return day_start_s(local_day(newest_s, pump.zone) - HISTORY_DAYS, pump.zone)


def _past(estimator: Estimator, pump: Pump, table: Floats, to_s: float, issued_s: float) -> Past:
    today = local_day(issued_s, pump.zone)
    first_day = local_day(table[_START, 0], pump.zone) if table.size else today
    findings = source_findings(
        table[_START], table[_KWH], table[_COVERED], table[_MARKS], pump.zone
    )
    estimated = np.zeros(table.shape[1], dtype=bool)
    if pump.virtual_meter is not None and table.size:
        kwh_by_hour = estimator.known_at(pump, int(table[_START, 0]), to_s)
        rows = table[[_START, _COVERED, _MARKS]].T.astype(int).tolist()
        for number, (start_s, covered_s, marks) in enumerate(rows):
            if start_s in kwh_by_hour and estimates.lacks_measurement(covered_s, marks):
                table[_KWH:_TEMP, number] = kwh_by_hour[start_s], HOUR_S, 0
                estimated[number] = True

    def as_days(some: Hours) -> History:
        return daily_history(some, pump.zone, first_day, today + 1)

    past = _as_hours(table)
    known = past.coverage > 0
    last_reading_s = min(past.start_s[known][-1] + HOUR_S, issued_s) if known.any() else None
    if not estimated.any():
        return Past(as_days(past), last_reading_s, findings=findings)
    share = float(estimated[known][-_RECENT_HOURS:].mean())
    estimated_days = as_days(_as_hours(table[:, estimated]))
    return Past(as_days(past), last_reading_s, estimated_days, share, findings)


def _as_hours(table: Floats) -> Hours:
    start_s, kwh, covered_s, marks, temp_c = table

    def marked(mark: Mark) -> Flags:
        return np.asarray(marks.astype(np.int64) & int(mark), dtype=bool)

    sound = ~marked(Mark.SUSPECT)
    return Hours(
        start_s=start_s.astype(np.int64),
        energy_kwh=kwh * sound,
        coverage=covered_s / HOUR_S * sound,
        temp_c=temp_c,
        spread=marked(Mark.SPREAD),
        spread_over_days=marked(Mark.SPREAD_OVER_DAYS),
    )
