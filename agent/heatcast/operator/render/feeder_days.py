"""Splits a feeder's week into local days, and finds when it may go over."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import groupby
from statistics import fmean
from zoneinfo import ZoneInfo

from heatcast.forecast.hourly.week import Hour
from heatcast.operator.render.scenario import in_worst_spell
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
    """Return the feeders that may go over, each with its first such hour, the soonest first.

    A snap's highest hour may be over though no single hour's p90 is. Its busiest hour is given.
    """
    found = []
    for feeder in feeders:
        if feeder.week_over_at:
            found.append((feeder, datetime.fromisoformat(feeder.week_over_at)))
        elif _is_over_in_this_weeks_snap(in_worst_spell(feeder)):
            day = min(local_days(feeder), key=lambda each: each.headroom_kw or 0)
            found.append((feeder, day.busiest_at))
    return sorted(found, key=lambda each: each[1])


def _is_over_in_this_weeks_snap(feeder: Feeder) -> bool:
    if feeder.own_verdict != "over" or not feeder.outlook_peak_at:
        return False
    return datetime.fromisoformat(feeder.outlook_peak_at) <= local_times(feeder)[-1]


def _zone(name: str) -> tzinfo:
    """Return the zone for a name such as Europe/Zurich, or a fixed offset such as UTC+01:00."""
    if name.startswith(("UTC+", "UTC-")):
        return datetime.strptime(name, "UTC%z").tzinfo or ZoneInfo("UTC")
    return ZoneInfo(name)
