"""Turns feeders' figures into what `report` and the API give, with a verdict for each."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.message import Energy
from heatcast.core.timestamps import iso
from heatcast.forecast.base.calendar import CalendarMonth, index_in_year
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.loads import between_knots
from heatcast.operator.db.packed import Numbers
from heatcast.operator.grid.other_load import OtherLoad
from heatcast.operator.grid.what_if import AS_IT_IS, WhatIf
from heatcast.operator.planning import energy
from heatcast.operator.planning.feeder_inputs import Members
from heatcast.operator.planning.feeder_load import Figures, rounded
from heatcast.operator.planning.typical import LocalShape
from heatcast.operator.views import feeder as views

# A feeder is "tight" with less than this share of its capacity left. The page states it too.
_TIGHT_SHARE = 0.1
# Between these daily means, pumps hardly heat or cool, and timers set the peak.
_MILD_C = (13, 23)
_WRONG_SEASON = "Its other load has no hours from the months in which its worst spell can fall."
_STRAYS = (
    "Pumps that are on no feeder, or on one that the capacities do not list, would not fit if they "
    "were here ({:,} in all). Name their feeders, and list those, even with a blank capacity."
)


def assess(
    feeders: Sequence[Members],
    typical: Numbers,
    shape: LocalShape | None,
    now_s: float,
    what_if: WhatIf = AS_IT_IS,
) -> list[views.Feeder]:
    """Room is counted in pumps like the one record in `typical`."""
    shown = _Shown(Figures(feeders, shape, now_s), typical, what_if, now_s)
    return [shown.feeder(row, members) for row, members in enumerate(feeders)]


class _Shown:
    """The figures, rounded and as lists, since to do that for all feeders at once is faster."""

    def __init__(self, figures: Figures, typical: Numbers, what_if: WhatIf, now_s: float) -> None:
        self._figures, self._what_if, self._now_s = figures, what_if, now_s
        own, joint, facing = figures.own, figures.joint, figures.facing
        site, coming, headroom_kw = facing.sites, figures.week, figures.headroom_kw
        self._room = figures.room_for(typical).tolist()
        self._planning_kw = _listed(
            own.likely_kw,
            own.planning_kw,
            figures.flat_other_kw + rounded(joint.planning_kw) - rounded(own.planning_kw),
            headroom_kw(joint.planning_kw),
        )
        self._energies = energy.month_energies(figures.numbers["months"], figures.groups)
        self._months_kw = _listed(own.month_kw, headroom_kw(joint.month_kw))

        self._times = [iso(figures.first_s + HOUR_S * hour) for hour in range(week.WEEK_HOURS)]
        self._week_c = rounded(week.within_week(site.hourly_c), 1).tolist()
        self._week_kw = rounded(
            np.stack([coming.mean_kw, coming.p10_kw, coming.p90_kw], 1)
        ).tolist()
        self._week_other_kw = rounded(facing.other_week_kw())
        self._week_over = headroom_kw(coming.p90_kw + facing.other_week_kw()) < 0

        scenario_c, scenario_kw = self._scenario()
        self._scenario_kw = _listed(*scenario_kw)
        # The days are a normal winter's, the two design days, the worst spell's and the scenario's.
        days_c = np.column_stack([site.normal_winter_c, site.design_c, joint.spell_c, scenario_c])
        day_kw = rounded(figures.loads.rebounded().day_kw(days_c))
        self._day_other_kw = other_kw = rounded(facing.other_day_kw(days_c))
        day_kw[:, 3] += (rounded(joint.planning_kw) - (day_kw + other_kw)[:, 3].max(axis=1))[
            :, None
        ]
        self._days_c = rounded(days_c, 1).tolist()
        self._days_kw = rounded(day_kw).tolist()
        self._days_headroom_kw = headroom_kw((day_kw + other_kw).max(axis=2)).tolist()
        self._spell_months = facing.months_with(joint.spell_c[:, None])[:, 0]

    def _scenario(self) -> tuple[Floats, list[Floats]]:
        """Its temperature, and then its likely peak, its p90 and the headroom at that."""
        figures, years = self._figures, self._what_if.once_in_years
        if years is not None:
            own, joint = figures.once_in(years)
            headroom_kw = figures.headroom_kw(joint.planning_kw)
            return joint.spell_c, [own.likely_kw, own.planning_kw, headroom_kw]
        own, joint = figures.own, figures.joint
        temp_c = np.full((len(own.spell_c), 1), self._what_if.temp_c or 0.0)
        likely_kw, p90_kw, joint_kw = (
            between_knots(kw, temp_c)[:, 0]
            for kw in (own.peaks.likely_kw, own.peaks.p90_kw, joint.peaks.p90_kw)
        )
        return temp_c[:, 0], [likely_kw, p90_kw, figures.headroom_kw(joint_kw)]

    def feeder(self, row: int, members: Members) -> views.Feeder:
        figures, what_if = self._figures, self._what_if
        likely_kw, peak_kw, other_kw, headroom_kw = self._planning_kw[row]
        headroom_kw = _known(headroom_kw)
        hourly = isinstance(members.other_load, OtherLoad)
        room = None if headroom_kw is None else self._room[row]
        doubts = list(members.doubts)
        if room is not None and room < members.stray_pumps and not _is_over(headroom_kw):
            doubts.append(_STRAYS.format(members.stray_pumps))
        if isinstance(members.other_load, OtherLoad):
            seen = (members.other_load.known_months & self._spell_months[row]).any()
            doubts += [] if seen else [_WRONG_SEASON]
        months = [self._month(row, month) for month in members.calendar]
        *days, scenario_day = (self._day(row, number, hourly) for number in range(5))
        scenario = None
        if what_if.temp_c is not None or what_if.once_in_years is not None:
            spell_kw, spell_p90_kw, left_kw = self._scenario_kw[row]
            scenario = views.Scenario(
                temp_c=scenario_day.temp_c if what_if.temp_c is None else what_if.temp_c,
                kw=scenario_day.kw,
                peak_kw=spell_kw,
                peak_p90_kw=spell_p90_kw,
                headroom_kw=_known(left_kw),
                once_in_years=what_if.once_in_years,
                verdict=_verdict(_known(left_kw), members.capacity_kw, doubts),
                other_kw=scenario_day.other_kw,
            )

        zone = figures.facing.sites.zones[row]
        over_at = None
        if (over := self._week_over[row]).any():
            over_s = figures.first_s + HOUR_S * int(over.argmax())
            over_at = datetime.fromtimestamp(over_s, zone).isoformat()
        design_cold, design_hot = figures.facing.sites.design(row)
        counted = sum(members.counts)
        return views.Feeder(
            feeder=members.name,
            pumps=counted - members.unreported_pumps - members.added_pumps,
            stale_pumps=members.stale_pumps,
            flagged_pumps=members.flagged_pumps,
            implausible_pumps=members.implausible_pumps,
            unreported_pumps=members.unreported_pumps,
            added_pumps=members.added_pumps,
            meter_data_pumps=members.meter_data_pumps,
            meter_data_age=members.meter_data_age,
            capacity_kw=members.capacity_kw,
            other_load_kw=_known(other_kw),
            household_kw=round(members.household_kw, 3),
            peak_kw=peak_kw,
            likely_peak_kw=likely_kw,
            spell=_spell(*self._days_c[row][1:4]),
            headroom_kw=headroom_kw,
            verdict=_verdict(headroom_kw, members.capacity_kw, doubts),
            doubts=doubts,
            room_for_pumps=room,
            over_in_year=what_if.over_in_year(counted, room, _is_over(headroom_kw), self._now_s),
            months_over=[month.month for month in months if _is_over(month.headroom_kw)],
            design_cold=design_cold,
            design_hot=design_hot,
            profiles=views.Days(*days),
            months=months,
            scenario=scenario,
            timezone=str(zone),
            week=list(map(week.Hour, self._times, self._week_c[row], *self._week_kw[row])),
            week_other_kw=self._week_other_kw[row].tolist() if hourly else None,
            week_over_at=over_at,
            weather=members.weather.basis,
            week_rests_on="outlook" if _has_outlook(members, figures.first_s) else "climate",
        )

    def _month(self, row: int, month: CalendarMonth) -> views.FeederMonth:
        index = index_in_year(month.name)
        kwh = {name: values[row][index] for name, values in self._energies.items()}
        mean_kw = round(kwh["mean_kwh"] / month.hours, 3)
        peak_kw, headroom_kw = self._months_kw[row][index]
        return views.FeederMonth(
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

    def _day(self, row: int, number: int, hourly: bool) -> views.Day:
        kw, other_kw = self._days_kw[row][number], self._day_other_kw[row, number]
        return views.Day(
            temp_c=self._days_c[row][number],
            kw=kw,
            peak_kw=max(kw),
            peak_hour=int((other_kw + kw).argmax()) if hourly else kw.index(max(kw)),
            headroom_kw=_known(self._days_headroom_kw[row][number]),
            other_kw=other_kw.tolist() if hourly else None,
        )


def _listed(*arrays: Floats) -> list[Any]:
    """Rounded, as [feeder, ..., which array]."""
    return list(rounded(np.stack(arrays, axis=-1)).tolist())


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _spell(design_cold_c: float, design_hot_c: float, temp_c: float) -> views.Spell:
    if temp_c <= max(design_cold_c, _MILD_C[0]):
        return "cold"
    return "hot" if temp_c >= min(design_hot_c, _MILD_C[1]) else "mild"


def _has_outlook(members: Members, first_s: int) -> bool:
    """One that reaches into the week, and has not faded to the climate by then."""
    outlook = members.weather.outlook
    if outlook is None:
        return False
    return bool(first_s < min(outlook.time_s[-1], outlook.issued_s + 86400 * week.FADING_DAYS[-1]))


def _is_over(headroom_kw: float | None) -> bool:
    return headroom_kw is not None and headroom_kw < 0


def _verdict(
    headroom_kw: float | None, capacity_kw: float | None, doubts: list[str]
) -> views.Verdict:
    """What is in doubt may hide load, so it stops an "ok", but not a warning."""
    if headroom_kw is None or capacity_kw is None:
        return "unknown"
    if headroom_kw < 0:
        return "over"
    if headroom_kw < _TIGHT_SHARE * capacity_kw:
        return "tight"
    return "unknown" if doubts else "ok"
