"""Adds up feeders' pumps, and works out their peaks and what is left of their capacities.

Dozens of feeders are worked out together, as rows of arrays, which is far faster than in turn.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats, Ints, rows_of
from heatcast.forecast.base.calendar import month_index
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.correction import total_kw
from heatcast.forecast.hourly.loads import Groups, Loads
from heatcast.operator.db.packed import Packed
from heatcast.operator.grid.other_load import OtherLoad, SummedLoad
from heatcast.operator.planning.feeder_inputs import FeederInputs
from heatcast.operator.planning.feeder_peaks import (
    Conditions,
    FeederPeaks,
    coming_week,
    feeder_peaks,
)
from heatcast.operator.planning.hosting_capacity import room_for_pumps
from heatcast.operator.planning.measured_peaks import MeasuredPeaks
from heatcast.operator.planning.measured_sums import MeasuredSum
from heatcast.operator.planning.other_load_rise import Rise, fit_rise
from heatcast.operator.planning.sums import (
    add_up,
    joined_rows,
    mean_sites,
    summed_corrections,
    total_loads,
    with_more,
)
from heatcast.operator.planning.temperatures import feeder_temps
from heatcast.operator.planning.typical import Typical


class FeederLoads:
    """Holds feeders' summed loads and their peaks. Each array has a row for each feeder.

    Pumps without an hourly shape of their own get the fleet's.
    """

    def __init__(self, feeders: Sequence[FeederInputs], typical: Typical, first_s: int) -> None:
        self._shape, self._typical = typical.shape, typical.sums.row
        self.first_s = first_s  # of the week
        groups = Groups.of([[1] * len(each.parts) + [each.typical_pumps] for each in feeders])
        parts = (part.row for each in feeders for part in (*each.parts, typical.sums))
        self.sums = add_up(joined_rows(parts), groups)
        self.conditions = _conditions(feeders, self.sums, first_s)
        self.transformers = [feeder.transformer for feeder in feeders]
        # These two are NaN where they are unknown.
        self.flat_other_kw = np.array([_flat_other_kw(feeder) for feeder in feeders])
        self.capacity_kw = np.array([each.capacity_kw for each in feeders], float)

        self._month_hours = np.array([feeder.month_hours for feeder in feeders])
        self.month_mean_kw = self.sums["months"]["mean_kwh"] / self._month_hours
        self.loads = self._shaped(self.sums)
        self.planned = self.loads.with_rebound()
        self.clear = self.planned.on_clear_days()
        self.week = coming_week(self.loads, self.conditions)
        measured = [
            MeasuredSum.of_parts([part.measured for part in each.parts if part.measured])
            for each in feeders
        ]
        self.measured = MeasuredPeaks.of(measured, self.sums, self.conditions)

    def headroom_kw(self, joint_kw: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return the headroom in kW, [feeder, ...], or NaN where it is unknown.

        `joint_kw` is the pumps' load with any other load that is given by the hour.
        """
        left_kw = self.capacity_kw[rows] - self.flat_other_kw[rows]
        return rounded((left_kw - rounded(joint_kw).T).T)

    def with_capacities(self, capacity_kw: Floats) -> "FeederLoads":
        """Return the same loads, to be held against other capacities."""
        other = copy(self)
        other.capacity_kw = capacity_kw
        return other

    def room_for(self, conditions: Conditions, joint: FeederPeaks) -> Ints:
        """Return how many more typical pumps each feeder can take.

        `joint` are its peaks under these conditions.
        """
        pump = rows_of(total_loads(self._typical), np.array(0))
        holds = self.measured.holds(conditions)

        def headroom_with(rows: Ints, counts: Ints) -> Floats:
            own = rows_of(conditions, rows)
            sums = with_more(self.sums.take(rows), self._typical, counts.astype(np.float32))
            loads, mean_kw = (
                self._shaped(sums),
                sums["months"]["mean_kwh"] / self._month_hours[rows],
            )
            found = feeder_peaks(loads, mean_kw, coming_week(loads, own).p90_kw, own, joint=True)
            least_kw = self.measured.joint_kw_with(pump.kw, rows, counts) * holds[rows]
            return self.headroom_kw(np.fmax(found.planning_kw, least_kw), rows)

        # A pump adds about its own busiest hour, and its share of the margin.
        pump_kw = 1.25 * pump.day_kw(joint.spell_c).max(axis=1)
        return room_for_pumps(self.headroom_kw(joint.planning_kw), pump_kw, headroom_with)

    def peaks(self, conditions: Conditions) -> tuple[FeederPeaks, FeederPeaks]:
        """Return the peaks of the pumps alone, and those with any other load by the hour."""
        given = self.loads, self.month_mean_kw, self.week.p90_kw, conditions
        own = feeder_peaks(*given, joint=False)
        joint = feeder_peaks(*given, joint=True) if conditions.other_kw.any() else own
        raised = self.measured.raised
        return raised(own, conditions, joint=False), raised(joint, conditions, joint=True)

    def _shaped(self, sums: Packed) -> Loads:
        loads, shapeless_kw = total_loads(sums), sums["loads"]["shapeless_kw"]
        if self._shape and len(rows := np.flatnonzero(shapeless_kw.any(axis=(1, 2, 3)))):
            kw = loads.kw.copy()
            kw[rows] = self._shape.apply_to(kw[rows], shapeless_kw[rows])
            return replace(loads, kw=kw)
        return loads


def rounded(values: Floats, decimals: int = 3) -> Floats:
    """Return the values rounded. Zero is added so that -0.0 becomes 0.0."""
    return np.asarray(values.astype(float).round(decimals) + 0.0)


def _flat_other_kw(feeder: FeederInputs) -> float:
    """Return the constant other load in kW: 0 if it is by the hour, and NaN if it is unknown."""
    if isinstance(feeder.other_load, OtherLoad | SummedLoad):
        return 0.0
    return np.nan if feeder.other_load is None else max(feeder.other_load - feeder.household_kw, 0)


def _conditions(feeders: Sequence[FeederInputs], sums: Packed, first_s: int) -> Conditions:
    corrections = [
        [each.correction for each in summed_corrections(c for p in f.parts for c in p.corrections)]
        for f in feeders
    ]
    month = month_index(first_s + HOUR_S * np.arange(week.WEEK_HOURS))
    zones = [feeder.clock.zone(month[0]) for feeder in feeders]
    temps = feeder_temps(
        mean_sites(sums), zones, [f.weather for f in feeders], corrections, first_s
    )
    correction_kw = np.array([total_kw(each, first_s) for each in corrections])
    kind, hour = np.stack([week.local_hours(first_s, zone) for zone in temps.zones], 1)
    other_kw = np.zeros((len(feeders), 12, 24), dtype=np.float32)
    rise = Rise.none(len(feeders))
    for row, feeder in enumerate(feeders):
        if load := feeder.hourly_load:
            year = datetime.fromtimestamp(first_s, UTC).year
            parts_kw = [part.local_kw(temps.zones[row], year) for part in load.parts]
            other_kw[row] = np.maximum(load.flat_kw + sum(parts_kw) - feeder.household_kw, 0)
            normals = week.MonthlyNormals(temps.normal_c[row], temps.normal_sd_c[row])
            fits = [
                (kw.max(), fit_rise(part.days, part.daily_kw, normals, feeder.weather.record))
                for part, kw in zip(load.parts, parts_kw, strict=True)
                if len(part.days)
            ]
            if fits:
                whole_kw = load.flat_kw + sum(kw.max() for kw in parts_kw)
                for name, values in vars(Rise.of_sum(fits, whole_kw)).items():
                    getattr(rise, name)[row] = values
    days_left = np.array([feeder.days_left for feeder in feeders])
    household_kw = np.array([feeder.household_kw for feeder in feeders], np.float32)
    hours = kind, hour, np.broadcast_to(month, hour.shape)
    return Conditions(
        temps,
        days_left,
        *hours,
        correction_kw,
        other_kw,
        rise,
        household_kw,
        np.full(len(feeders), np.nan),
    )
