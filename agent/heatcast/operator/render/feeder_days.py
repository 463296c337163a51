"""Rearranges finished feeders for showing: by local day, and by the what-if's spell.

The first part splits a feeder's week into local days. The second puts the scenario's figures in
place of those of the worst spell, and ranks feeders by them.
"""

import math
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import groupby
from statistics import fmean
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from heatcast.forecast.hourly.week import Hour
from heatcast.operator.views.feeder import Feeder


@dataclass(frozen=True)
class LocalDay:
    """Sums up one local day of a feeder's week. The first and the last are seldom whole."""

    first_hour: int  # its index in the week
    hours: int
    temp_c: float  # the mean of those hours
    busiest: Hour  # by its p90, with the other load of that hour
    busiest_at: datetime
    headroom_kw: float | None  # in that hour


def local_times(feeder: Feeder) -> list[datetime]:
    """Return the local time at which each hour of the week starts."""
    zone = _zone(feeder.timezone)
    return [datetime.fromisoformat(hour.time).astimezone(zone) for hour in feeder.week]


def local_days(feeder: Feeder) -> list[LocalDay]:
    """Return each local day of the feeder's week, with its busiest hour."""
    times = local_times(feeder)
    week = feeder.week
    others_kw, headroom_kw = feeder.week_other_kw or [0] * len(week), feeder.week_headroom_kw()
    days = []
    for _, group in groupby(range(len(week)), key=lambda index: times[index].date()):
        hours = list(group)
        temp_c = fmean(week[index].temp_c for index in hours)
        busiest = max(hours, key=lambda index: week[index].p90_kw + others_kw[index])
        worst = week[busiest], times[busiest], headroom_kw[busiest]
        days.append(LocalDay(hours[0], len(hours), temp_c, *worst))
    return days


def over_within_week(feeders: list[Feeder]) -> list[tuple[Feeder, datetime]]:
    """Return the feeders that may go over, each with its first such hour, the soonest first."""
    found = [(f, datetime.fromisoformat(f.week_over_at)) for f in feeders if f.week_over_at]
    return sorted(found, key=lambda each: each[1])


def _zone(name: str) -> tzinfo:
    """Return the zone for a name such as Europe/Zurich, or a fixed offset such as UTC+01:00."""
    if name.startswith(("UTC+", "UTC-")):
        return datetime.strptime(name, "UTC%z").tzinfo or ZoneInfo("UTC")
    return ZoneInfo(name)


def in_spell(feeder: Feeder) -> Feeder:
    """Return the feeder with its scenario's verdict, peaks and planning day, if it has one."""
    if (spell := feeder.scenario) is None:
        return feeder
    return replace(
        feeder,
        verdict=spell.verdict,
        headroom_kw=spell.headroom_kw,
        other_load_kw=spell.other_load_kw,
        peak_kw=spell.peak_p90_kw,
        likely_peak_kw=spell.peak_kw,
        profiles=replace(feeder.profiles, planning=spell.planning_day),
    )


def ranked(feeders: list[Feeder]) -> list[Feeder]:
    """Return the feeders, the least headroom in the scenario's spell first.

    Without a scenario, a report's order stays as it is.
    """

    def headroom_kw(feeder: Feeder) -> float:
        kw = (feeder.scenario or feeder).headroom_kw
        return math.inf if kw is None else kw

    return sorted(feeders, key=headroom_kw)
