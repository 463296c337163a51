"""Reads a pump's past for a forecast: its measured hours, and estimates where it has none."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, get_args

import numpy as np

from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, Mark, hour_of
from heatcast.core.arrays import Flags
from heatcast.forecast.calendar import day_start_s, local_day
from heatcast.forecast.history import HISTORY_DAYS, History, Hours, daily_history
from heatcast.store import estimates, hours
from heatcast.store.database import Database

_RECENT_HOURS = 365 * 24  # these set most of a forecast


class Totals(NamedTuple):
    measured_kwh: float
    measured_h: float
    estimated_kwh: float


@dataclass(frozen=True)
class Past:
    hours: Hours
    estimated: Flags  # for each of the hours
    history: History

    @property
    def estimated_share(self) -> float:
        recent = self.estimated[self.hours.coverage > 0][-_RECENT_HOURS:]
        return float(recent.mean()) if len(recent) else 0.0

    def totals(self, from_s: float, to_s: float) -> Totals:
        inside = (self.hours.start_s >= from_s) & (self.hours.start_s < to_s)
        measured, kwh = inside & ~self.estimated, self.hours.energy_kwh
        sums = kwh[measured], self.hours.coverage[measured], kwh[inside & self.estimated]
        return Totals(*(float(values.sum()) for values in sums))


def read_past(database: Database, pump: Pump, issued_s: float, in_hindsight: bool) -> Past:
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
    return Past(past, estimated, daily_history(past, pump.zone, first_day, today + 1))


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
