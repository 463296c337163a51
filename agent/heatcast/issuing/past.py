"""Reads a pump's past for a forecast: its measured hours, and estimates where it has none."""

from functools import partial
from itertools import chain, compress
from typing import get_args

import numpy as np

from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.core.arrays import Flags
from heatcast.forecast.calendar import day_start_s, local_day
from heatcast.forecast.history import HISTORY_DAYS, Hours, daily_history
from heatcast.issuing.inputs import Past
from heatcast.store import estimates, hours
from heatcast.store.database import Database

_RECENT_HOURS = 365 * 24  # these set most of a forecast


def read_past(database: Database, pump: Pump, issued_s: float, in_hindsight: bool) -> Past:
    """`in_hindsight` uses only whole hours, as readings before `issued_s` showed them."""
    today = local_day(issued_s, pump.zone)
    to_s = hour_of(issued_s) if in_hindsight else issued_s
    newest_s = max(
        hours.newest_energy_s(database, pump.id, to_s) or 0,
        (pump.virtual_meter and estimates.newest_s(database, pump.id, to_s)) or 0,
    )
    from_s = day_start_s(local_day(newest_s or issued_s, pump.zone) - HISTORY_DAYS, pump.zone)
    rows = hours.summaries(database, pump.id, from_s, to_s, pump.max_kw, in_hindsight)
    estimated = np.zeros(len(rows), dtype=bool)
    if pump.virtual_meter is not None:
        kwh_by_hour = estimates.between(database, pump.id, from_s, to_s)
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
