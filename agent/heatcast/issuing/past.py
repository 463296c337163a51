"""Reads a pump's past for a forecast: its measured hours, and estimates where it has none."""

from functools import partial
from itertools import chain, compress
from typing import get_args

import numpy as np

from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.core.arrays import Flags
from heatcast.core.blocks import Block
from heatcast.forecast.calendar import day_start_s, local_day
from heatcast.forecast.history import HISTORY_DAYS, Hours, daily_history
from heatcast.issuing.inputs import Past
from heatcast.store import estimates, hours
from heatcast.store.database import Database

_RECENT_HOURS = 365 * 24  # these set most of a forecast


def read_past(database: Database, pump: Pump, issued_s: float, in_hindsight: bool) -> Past:
    """`in_hindsight` uses only whole hours, as readings before `issued_s` showed them."""
    to_s = hour_of(issued_s) if in_hindsight else issued_s
    from_s = _oldest_s(_newest_s(database, pump, to_s) or to_s, pump)
    rows = hours.summaries(database, pump.id, from_s, to_s, pump.max_kw, in_hindsight)
    return _past(database, pump, rows, to_s, issued_s)


def read_finished_past(
    database: Database, pump: Pump, issued_s: float, unfinished: Block, keep_s: float
) -> Past:
    """The past as it was known when the block began, so that it stays the same all through it."""
    to_s = unfinished.start_s
    newest_s = _newest_s(database, pump, to_s) or to_s
    # The block's readings push the oldest hours out of the store, so those are left out at once.
    kept_from_s = newest_s + HOUR_S + (unfinished.end_s - to_s) - keep_s
    from_s = max(_oldest_s(newest_s, pump), kept_from_s)
    rows = hours.summaries(database, pump.id, from_s, to_s, pump.max_kw, as_then=True)
    return _past(database, pump, _without_later_marks(rows), to_s, issued_s)


def _without_later_marks(rows: list[hours.HourRow]) -> list[hours.HourRow]:
    """The last hour with energy, if it is incomplete, has marks that tell of the next reading."""
    last = max((number for number, row in enumerate(rows) if row[2]), default=None)
    if last is None or rows[last][2] == HOUR_S:
        return rows
    start_s, kwh, covered_s, marks, temp_c = rows[last]
    plain = (start_s, kwh, covered_s, int(marks & Mark.SUSPECT | Mark.SPREAD), temp_c)
    return [*rows[:last], plain, *rows[last + 1 :]]


def _newest_s(database: Database, pump: Pump, before_s: float) -> int:
    """The start of the last hour with energy, or 0."""
    return max(
        hours.newest_energy_s(database, pump.id, before_s) or 0,
        (pump.virtual_meter and estimates.newest_s(database, pump.id, before_s)) or 0,
    )


def _oldest_s(newest_s: float, pump: Pump) -> int:
    return day_start_s(local_day(newest_s, pump.zone) - HISTORY_DAYS, pump.zone)


def _past(
    database: Database, pump: Pump, rows: list[hours.HourRow], to_s: float, issued_s: float
) -> Past:
    today = local_day(issued_s, pump.zone)
    estimated = np.zeros(len(rows), dtype=bool)
    if pump.virtual_meter is not None and rows:
        kwh_by_hour = estimates.between(database, pump.id, rows[0][0], to_s)
        for number, (start_s, _, covered_s, marks, temp_c) in enumerate(rows):
            if start_s in kwh_by_hour and estimates.lacks_measurement(covered_s, marks):
                rows[number] = (start_s, kwh_by_hour[start_s], HOUR_S, 0, temp_c)
                estimated[number] = True
    past = _as_hours(rows)
    first_day = local_day(past.start_s[0], pump.zone) if rows else today
    as_days = partial(daily_history, zone=pump.zone, first_day=first_day, end_day=today + 1)
    known = past.coverage > 0
    last_reading_s = min(past.start_s[known][-1] + HOUR_S, issued_s) if known.any() else None
    if not estimated.any():
        return Past(as_days(past), last_reading_s)
    estimated_part = as_days(_as_hours(list(compress(rows, estimated))))
    share = float(estimated[known][-_RECENT_HOURS:].mean())
    return Past(as_days(past), last_reading_s, estimated_part, share)


def _as_hours(rows: list[hours.HourRow]) -> Hours:
    columns = len(get_args(hours.HourRow))
    table = np.fromiter(chain.from_iterable(rows), float, columns * len(rows))  # None becomes NaN
    start_s, kwh, covered_s, marks, temp_c = table.reshape(-1, columns).T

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
