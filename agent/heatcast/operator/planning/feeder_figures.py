"""Works out every figure that a report gives of a feeder, rounded as it is published."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats
from heatcast.core.message import DesignTemp, Energy
from heatcast.core.timestamps import iso
from heatcast.forecast.base.calendar import index_in_year
from heatcast.forecast.hourly import week
from heatcast.forecast.weather.climate import COLD, HOT
from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.planning import energy
from heatcast.operator.planning.feeder_inputs import CalendarMonth, FeederInputs
from heatcast.operator.planning.feeder_load import FeederLoads, rounded
from heatcast.operator.planning.feeder_peaks import Conditions, FeederPeaks, worst_spell
from heatcast.operator.planning.hot_spot import HotSpot
from heatcast.operator.planning.measured_peaks import Highest
from heatcast.operator.planning.temperatures import FeederTemps
from heatcast.operator.planning.thermal_limits import thermal_limits
from heatcast.operator.planning.typical import Typical
from heatcast.operator.views.feeder import Day, FeederMonth
from heatcast.operator.views.lazy import LazyList

_SAME_C = 0.05  # Design temperatures are rounded to a tenth.
_ENERGIES = (
    "measured_kwh",
    "estimated_kwh",
    "own_sd_kwh",
    "mean_kwh",
    "quantiles_kwh",
    "ladder_kwh",
)


@dataclass(frozen=True)
class SpellFigures:
    """Holds a feeder's highest hour in one spell. None means that the figure is unknown."""

    capacity_kw: float | None  # A transformer's may depend on the spell.
    hot_spots: list[HotSpot]  # a transformer's, in the spell and then on a hotter design day
    likely_kw: float
    p90_kw: float
    other_load_kw: float | None  # what other load adds to the p90
    headroom_kw: float | None
    mean_day: Day
    planning_day: Day  # the mean day, raised evenly until its highest hour is the p90
    # What the possible error of its design temperature would add, and that temperature's source
    design_error: tuple[float, str]
    other_doubt_kw: float  # what dated other load may add beyond its rows; infinite if unknown
    room_for_pumps: int | None
    is_measured: bool  # whether a measured hour sets the p90
    quarter_headroom_kw: float | None  # in the highest quarter hour that was measured
    is_foreseen: bool  # whether an outlook sets the p90
    foreseen_at: datetime | None  # when that outlook is harshest, in local time


@dataclass(frozen=True)
class FeederFigures:
    """Holds the figures of one feeder, from which its verdict follows."""

    worst_spell: SpellFigures  # of ten years
    pumps: int  # that the figures are for, with typical ones and whole feeders' meters
    measured_hour: Highest | None
    measured_quarter: Highest | None
    design_cold: DesignTemp
    design_hot: DesignTemp
    normal_day: Day
    design_cold_day: Day
    design_hot_day: Day
    months: Sequence[FeederMonth]
    months_over: list[str]
    zone: tzinfo
    week: Sequence[week.Hour]
    week_other_kw: Sequence[float] | None
    week_over_at: datetime | None
    has_outlook: bool


def work_out(
    feeders: Sequence[FeederInputs], typical: Typical, first_s: int
) -> list[FeederFigures]:
    """Return each feeder's figures, with the week that starts at `first_s`."""
    table = _FigureTable(FeederLoads(list(map(_sited, feeders)), typical, first_s))
    return [table.feeder(row, inputs) for row, inputs in enumerate(feeders)]


def work_out_spell(
    feeders: Sequence[FeederInputs], typical: Typical, first_s: int, what_if: WhatIf
) -> list[SpellFigures]:
    """Return each feeder's figures in the spell that the what-if asks for."""
    loads = FeederLoads(list(map(_sited, feeders)), typical, first_s)
    at_worst = loads.conditions.temps.at_worst().once_in(what_if.once_in_years or 10)
    table = _SpellTable(loads, loads.conditions.in_spell(what_if), at_worst)
    return [table.spell(row, each.hourly_load is not None) for row, each in enumerate(feeders)]


def _sited(feeder: FeederInputs) -> FeederInputs:
    """Return the inputs, with a mark on the weather if none of its pumps has a forecast."""
    if any(part.is_sited for part in feeder.parts):
        return feeder
    return feeder._replace(weather=replace(feeder.weather, pumps_are_elsewhere=True))


class _DayTable:
    """Holds one day of each feeder, as lists."""

    def __init__(
        self, loads: FeederLoads, temp_c: Floats, peak_kw: Floats | None = None, clear: bool = True
    ) -> None:
        """Look the day up at `temp_c`. With `peak_kw`, raise it evenly to that highest hour."""
        kw = rounded((loads.clear if clear else loads.planned).day_kw(temp_c[:, None]))[:, 0]
        self._other_kw = rounded(loads.conditions.other_day_kw(temp_c[:, None]))[:, 0]
        if peak_kw is not None:
            kw += (rounded(peak_kw) - (kw + self._other_kw).max(axis=1))[:, None]
        self._temp_c = rounded(temp_c, 1).tolist()
        self._kw = rounded(kw).tolist()
        self._headroom_kw = loads.headroom_kw((kw + self._other_kw).max(axis=1)).tolist()

    def day(self, row: int, other_is_hourly: bool) -> Day:
        kw, other_kw = self._kw[row], self._other_kw[row]
        return Day(
            temp_c=self._temp_c[row],
            kw=kw,
            peak_kw=max(kw),
            peak_hour=int((other_kw + kw).argmax()) if other_is_hourly else kw.index(max(kw)),
            headroom_kw=_known(self._headroom_kw[row]),
            other_kw=other_kw.tolist() if other_is_hourly else None,
        )


class _SpellTable:
    """Holds one spell of each feeder, as lists.

    Unless the spell has a given temperature, it is tried at the design days of `at_worst` too.
    """

    def __init__(self, loads: FeederLoads, conditions: Conditions, at_worst: FeederTemps) -> None:
        own, joint = loads.peaks(conditions)
        self.month_kw = own.month_kw, joint.month_kw  # The second has other load by the hour.
        loads, self._hot_spots = thermal_limits(loads, conditions, joint)
        self.loads = loads  # with the capacities of this spell
        temp_c, joint_kw = joint.spell_c, joint.planning_kw
        other_kw = loads.flat_other_kw + rounded(joint_kw) - rounded(own.planning_kw)
        headroom_kw, doubt_kw = loads.headroom_kw(joint_kw), joint.other_doubt_kw(conditions)
        self._kw = _listed(own.likely_kw, own.planning_kw, other_kw, headroom_kw, doubt_kw)
        self._days = _DayTable(loads, temp_c), _DayTable(loads, temp_c, joint_kw)
        self._room = loads.room_for(conditions, joint).tolist()
        measured, holds = loads.measured, loads.measured.holds(conditions)
        self._is_measured = holds & (
            (own.planning_kw <= measured.own_kw) | (joint_kw <= measured.joint_kw)
        )
        self._quarter_kw = loads.headroom_kw(np.where(holds, measured.joint_quarter_kw, np.nan))
        self._zones = conditions.temps.zones
        self._design_errors = [(0.0, "")] * len(temp_c)
        self._is_foreseen, self._foreseen_s = np.zeros(len(temp_c), bool), temp_c * np.nan
        if not conditions.is_asked:
            self._design_errors = _design_errors(joint, at_worst)
            self._is_foreseen, self._foreseen_s = _foreseen(joint, conditions.temps)
            self._foreseen_s[self._is_measured] = np.nan

    def spell(self, row: int, other_is_hourly: bool) -> SpellFigures:
        likely_kw, p90_kw, other_kw, headroom_kw, doubt_kw = self._kw[row]
        mean_day, planning_day = (table.day(row, other_is_hourly) for table in self._days)
        time_s = _known(self._foreseen_s[row])
        return SpellFigures(
            capacity_kw=_known(float(self.loads.capacity_kw[row])),
            hot_spots=self._hot_spots[row],
            likely_kw=likely_kw,
            p90_kw=p90_kw,
            other_load_kw=_known(other_kw),
            headroom_kw=_known(headroom_kw),
            mean_day=mean_day,
            planning_day=planning_day,
            design_error=self._design_errors[row],
            other_doubt_kw=doubt_kw,
            room_for_pumps=None if math.isnan(headroom_kw) else self._room[row],
            is_measured=bool(self._is_measured[row]),
            quarter_headroom_kw=_known(float(self._quarter_kw[row])),
            is_foreseen=bool(self._is_foreseen[row]),
            foreseen_at=datetime.fromtimestamp(time_s, self._zones[row]) if time_s else None,
        )


def _design_errors(joint: FeederPeaks, at_worst: FeederTemps) -> list[tuple[float, str]]:
    """Return the kW that the design days of `at_worst` would add, and those days' source."""
    tried = worst_spell(joint.peaks, at_worst)
    side = np.abs(at_worst.design_c - tried.temp_c[:, None]).argmin(axis=1)
    sources = at_worst.design_source[np.arange(len(side)), side].tolist()
    more_kw = rounded(np.maximum(tried.p90_kw - joint.planning_kw, 0)).tolist()
    return list(zip(more_kw, sources, strict=True))


def _foreseen(joint: FeederPeaks, temps: FeederTemps) -> tuple[Flags, Floats]:
    """Return whether an outlook sets each planning peak, and when it is harshest, or else NaN."""
    rows, side = np.arange(len(joint.spell_c)), (joint.spell_c > temps.design_c.mean(axis=1)) * 1
    sign = np.array([COLD, HOT])[side]
    design_c, foreseen_c = temps.design_c[rows, side], temps.foreseen_c[rows, side]
    is_harsher = sign * joint.spell_c > sign * design_c + _SAME_C
    is_harsher &= sign * foreseen_c > sign * joint.spell_c - _SAME_C
    # An outlook is uncertain, so a milder one may still have the highest p90.
    by_week = joint.week_kw.max(axis=1) >= joint.planning_kw
    by_week &= joint.planning_kw > 1.001 * worst_spell(joint.peaks, temps).p90_kw
    is_foreseen = is_harsher | (by_week & ~np.isnan(temps.foreseen_s[rows, side]))
    return is_foreseen, np.where(is_foreseen, temps.foreseen_s[rows, side], np.nan)


class _FigureTable:
    """Holds all feeders' figures as lists, since to round them together is far faster."""

    def __init__(self, loads: FeederLoads) -> None:
        conditions = loads.conditions
        temps, coming = conditions.temps, loads.week
        self._worst_spell = _SpellTable(loads, conditions, temps.at_worst())
        self._loads = loads = self._worst_spell.loads
        self._days = [
            _DayTable(loads, temps.normal_winter_c, clear=False),
            *(_DayTable(loads, temp_c) for temp_c in temps.design_c.T),
        ]

        kwh = energy.month_energies(loads.sums["months"])
        own_kw, joint_kw = self._worst_spell.month_kw
        kw = rounded(own_kw), loads.headroom_kw(joint_kw)
        self._months = np.dstack([*kw, *(kwh[name] for name in _ENERGIES)])

        self._times = [iso(loads.first_s + HOUR_S * hour) for hour in range(week.WEEK_HOURS)]
        week_kw = map(rounded, (coming.mean_kw, coming.p10_kw, coming.p90_kw))
        self._week = np.dstack([rounded(week.within_week(temps.hourly_c), 1), *week_kw])
        self._week_other_kw = rounded(conditions.other_week_kw())
        self._week_over = loads.headroom_kw(coming.p90_kw + conditions.other_week_kw()) < 0

    def feeder(self, row: int, inputs: FeederInputs) -> FeederFigures:
        first_s, temps = self._loads.first_s, self._loads.conditions.temps
        hourly = inputs.hourly_load is not None
        over_at = None
        if (over := self._week_over[row]).any():
            over_at = datetime.fromtimestamp(
                first_s + HOUR_S * int(over.argmax()), temps.zones[row]
            )
        design_cold, design_hot = temps.design(row)
        normal_day, cold_day, hot_day = (table.day(row, hourly) for table in self._days)
        # The copies let go of the other feeders' rows.
        months = self._months[row, [index_in_year(month.name) for month in inputs.calendar]]
        hours, other_kw = (
            self._week[row].copy(),
            self._week_other_kw[row].copy() if hourly else None,
        )
        return FeederFigures(
            worst_spell=self._worst_spell.spell(row, hourly),
            pumps=round(self._loads.sums["months"]["pumps"][row, 0]),
            measured_hour=self._loads.measured.hours[row],
            measured_quarter=self._loads.measured.quarters[row],
            design_cold=design_cold,
            design_hot=design_hot,
            normal_day=normal_day,
            design_cold_day=cold_day,
            design_hot_day=hot_day,
            months=LazyList(len(months), partial(_months, inputs.calendar, months)),
            months_over=[month.name for month in compress(inputs.calendar, months[:, 1] < 0)],
            zone=temps.zones[row],
            week=LazyList(len(hours), partial(_hours, self._times, hours)),
            week_other_kw=None
            if other_kw is None
            else LazyList(len(other_kw), partial(_part, other_kw)),
            week_over_at=over_at,
            has_outlook=week.reaches(inputs.weather.outlook, first_s),
        )


def _months(calendar: Sequence[CalendarMonth], table: Floats, part: slice) -> list[FeederMonth]:
    """Return some months, from rows of their peak, their headroom and their `_ENERGIES`."""
    found = []
    for month, row in zip(calendar[part], table[part].tolist(), strict=True):
        peak_kw, headroom_kw, measured_kwh, estimated_kwh, own_sd_kwh, *rest = row
        energy_kwh, ladder_kwh = Energy(*rest[:4]), rest[4:]
        mean_kw = round(energy_kwh.mean / month.hours, 3)
        found.append(
            FeederMonth(
                month=month.name,
                start=month.start,
                end=month.end,
                energy_kwh=energy_kwh,
                mean_kw=mean_kw,
                peak_kw=max(peak_kw, mean_kw),
                measured_kwh=measured_kwh,
                estimated_kwh=estimated_kwh,
                own_sd_kwh=own_sd_kwh,
                ladder_kwh=ladder_kwh,
                headroom_kw=_known(headroom_kw),
            )
        )
    return found


def _hours(times: list[str], table: Floats, part: slice) -> list[week.Hour]:
    return list(map(week.Hour, times[part], *table[part].T.tolist()))


def _part(values: Floats, part: slice) -> list[float]:
    return list(values[part].tolist())


def _listed(*arrays: Floats) -> list[Any]:
    """Return the arrays rounded, as lists [feeder, ..., which array]."""
    return list(rounded(np.stack(arrays, axis=-1)).tolist())


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
