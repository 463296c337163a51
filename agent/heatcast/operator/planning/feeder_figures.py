"""Works out every figure that a report gives of a feeder, rounded as it is published."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats
from heatcast.core.message import DesignTemp, Energy
from heatcast.core.timestamps import iso
from heatcast.forecast.base.calendar import index_in_year
from heatcast.forecast.hourly import week
from heatcast.forecast.weather.climate import COLD, HOT
from heatcast.operator.db.packed import Packed
from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.planning import energy
from heatcast.operator.planning.feeder_inputs import CalendarMonth, FeederInputs
from heatcast.operator.planning.feeder_load import FeederLoads, rounded
from heatcast.operator.planning.feeder_peaks import Conditions, FeederPeaks, worst_spell
from heatcast.operator.planning.hot_spot import HotSpot
from heatcast.operator.planning.measured_peaks import Highest
from heatcast.operator.planning.temperatures import FeederTemps
from heatcast.operator.planning.thermal_limits import thermal_limits
from heatcast.operator.planning.typical import LocalShape
from heatcast.operator.views.feeder import Day, FeederMonth

_SAME_C = 0.05  # Design temperatures are rounded to a tenth.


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
    scenario: SpellFigures | None
    measured_hour: Highest | None
    measured_quarter: Highest | None
    design_cold: DesignTemp
    design_hot: DesignTemp
    normal_day: Day
    design_cold_day: Day
    design_hot_day: Day
    months: list[FeederMonth]
    zone: tzinfo
    week: list[week.Hour]
    week_other_kw: list[float] | None
    week_over_at: datetime | None
    has_outlook: bool


def work_out(
    feeders: Sequence[FeederInputs],
    typical: Packed,
    shape: LocalShape | None,
    now_s: float,
    what_if: WhatIf,
) -> list[FeederFigures]:
    """Return each feeder's figures. Room is counted in pumps like the one in `typical`."""
    table = _FigureTable(FeederLoads(list(map(_sited, feeders)), shape, now_s), typical, what_if)
    return [table.feeder(row, inputs) for row, inputs in enumerate(feeders)]


def _sited(feeder: FeederInputs) -> FeederInputs:
    """Return the inputs, with a mark on the weather if none of its pumps has a forecast."""
    if feeder.known_pumps:
        return feeder
    return replace(feeder, weather=replace(feeder.weather, pumps_are_elsewhere=True))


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
    """Holds one spell of each feeder, as lists. `joint` includes other load by the hour.

    Unless the spell has a given temperature, it is tried at the design days of `at_worst` too.
    """

    def __init__(
        self,
        loads: FeederLoads,
        conditions: Conditions,
        own: FeederPeaks,
        joint: FeederPeaks,
        at_worst: FeederTemps,
        typical: Packed,
    ) -> None:
        loads, self._hot_spots = thermal_limits(loads, conditions, joint)
        self.loads = loads  # with the capacities of this spell
        temp_c, joint_kw = joint.spell_c, joint.planning_kw
        other_kw = loads.flat_other_kw + rounded(joint_kw) - rounded(own.planning_kw)
        headroom_kw, doubt_kw = loads.headroom_kw(joint_kw), joint.other_doubt_kw(conditions)
        self._kw = _listed(own.likely_kw, own.planning_kw, other_kw, headroom_kw, doubt_kw)
        self._days = _DayTable(loads, temp_c), _DayTable(loads, temp_c, joint_kw)
        self._room = loads.room_for(typical, conditions, joint).tolist()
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

    def __init__(self, loads: FeederLoads, typical: Packed, what_if: WhatIf) -> None:
        own, joint, conditions = loads.own, loads.joint, loads.conditions
        temps, coming = conditions.temps, loads.week
        self._worst_spell = _SpellTable(loads, conditions, own, joint, temps.at_worst(), typical)
        self._scenario = None
        if asked := conditions.in_spell(what_if):
            at_worst = temps.at_worst().once_in(what_if.once_in_years or 10)
            self._scenario = _SpellTable(loads, asked, *loads.peaks(asked), at_worst, typical)
        self._loads = loads = self._worst_spell.loads
        self._days = [
            _DayTable(loads, temps.normal_winter_c, clear=False),
            *(_DayTable(loads, temp_c) for temp_c in temps.design_c.T),
        ]

        self._energies = energy.month_energies(loads.packed["months"], loads.groups)
        self._months_kw = _listed(own.month_kw, loads.headroom_kw(joint.month_kw))

        self._times = [iso(loads.first_s + HOUR_S * hour) for hour in range(week.WEEK_HOURS)]
        self._week_c = rounded(week.within_week(temps.hourly_c), 1).tolist()
        week_kw = np.stack([coming.mean_kw, coming.p10_kw, coming.p90_kw], 1)
        self._week_kw = rounded(week_kw).tolist()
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
        return FeederFigures(
            worst_spell=self._worst_spell.spell(row, hourly),
            scenario=self._scenario.spell(row, hourly) if self._scenario else None,
            measured_hour=self._loads.measured.hours[row],
            measured_quarter=self._loads.measured.quarters[row],
            design_cold=design_cold,
            design_hot=design_hot,
            normal_day=normal_day,
            design_cold_day=cold_day,
            design_hot_day=hot_day,
            months=[self._month(row, month) for month in inputs.calendar],
            zone=temps.zones[row],
            week=list(map(week.Hour, self._times, self._week_c[row], *self._week_kw[row])),
            week_other_kw=self._week_other_kw[row].tolist() if hourly else None,
            week_over_at=over_at,
            has_outlook=week.reaches(inputs.weather.outlook, first_s),
        )

    def _month(self, row: int, month: CalendarMonth) -> FeederMonth:
        index = index_in_year(month.name)
        kwh = {name: values[row][index] for name, values in self._energies.items()}
        mean_kw = round(kwh["mean_kwh"] / month.hours, 3)
        peak_kw, headroom_kw = self._months_kw[row][index]
        return FeederMonth(
            month=month.name,
            start=month.start,
            end=month.end,
            energy_kwh=Energy(kwh["mean_kwh"], *kwh["quantiles_kwh"]),
            mean_kw=mean_kw,
            peak_kw=max(peak_kw, mean_kw),
            measured_kwh=kwh["measured_kwh"],
            estimated_kwh=kwh["estimated_kwh"],
            own_sd_kwh=kwh["own_sd_kwh"],
            ladder_kwh=kwh["ladder_kwh"],
            headroom_kw=_known(headroom_kw),
        )


def _listed(*arrays: Floats) -> list[Any]:
    """Return the arrays rounded, as lists [feeder, ..., which array]."""
    return list(rounded(np.stack(arrays, axis=-1)).tolist())


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
