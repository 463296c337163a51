"""Counts local days and months.

A day is an integer: days since 1970-01-01 on the local calendar. A month's name is its year and
number, as in 2026-01.
"""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.timestamps import parse_time

DAYS_PER_YEAR = 365.2425
_EPOCH = date(1970, 1, 1)
_DECEMBER_SOLSTICE_DAY = -10.0  # 22 December 1969


def day_of(when: date) -> int:
    return when.toordinal() - _EPOCH.toordinal()


def date_of(day: int) -> date:
    return _EPOCH + timedelta(days=int(day))


def local_day(time_s: float, zone: ZoneInfo) -> int:
    return day_of(datetime.fromtimestamp(time_s, zone))


@lru_cache(maxsize=8192)
def day_start_s(day: int, zone: ZoneInfo) -> int:
    """The day's local midnight, in seconds since 1970."""
    return int(datetime.combine(date_of(day), time(), zone).timestamp())


def month_edges(day: int, first: int, count: int) -> Ints:
    """The days that bound `count` months, beginning `first` months after the one holding `day`."""
    month = np.datetime64(int(day), "D").astype("datetime64[M]")
    months = month + np.arange(first, first + count + 1)
    return np.asarray(months.astype("datetime64[D]"), dtype=np.int64)


def month_index(time_s: Ints) -> Ints:
    """0 for a time in January, up to 11 for December."""
    return time_s.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12


def is_weekend(days: Ints) -> Flags:
    """Saturdays and Sundays. Day 0 was a Thursday."""
    return (days + 3) % 7 >= 5


def month_name(day: int) -> str:
    """Such as "2027-01"."""
    return f"{date_of(day):%Y-%m}"


def waves(name: str, turns: Floats) -> dict[str, Floats]:
    """A place in a cycle, as two features that do not jump at its end."""
    return {f"{name}_sin": np.sin(2 * np.pi * turns), f"{name}_cos": np.cos(2 * np.pi * turns)}


def year_angle(days: Ints | Floats) -> Floats:
    """Radians through the year, from the December solstice."""
    return np.asarray(2 * np.pi * (days - _DECEMBER_SOLSTICE_DAY) / DAYS_PER_YEAR, dtype=float)


def winter_angle(days: Ints | Floats, latitude: float) -> Floats:
    """Radians through the year, from the shortest day at this latitude."""
    return year_angle(days) + (np.pi if latitude < 0 else 0.0)


@lru_cache(maxsize=1024)
def utc_start_s(name: str) -> float:
    return parse_time(f"{name}-01")[0]


def index_in_year(name: str) -> int:
    """0 for January, up to 11 for December."""
    return int(name[5:]) - 1


def month_after(name: str, months: int) -> str:
    """The name of the month that is so many later, or earlier if negative."""
    year, index = divmod(12 * int(name[:4]) + index_in_year(name) + months, 12)
    return f"{year}-{index + 1:02}"
