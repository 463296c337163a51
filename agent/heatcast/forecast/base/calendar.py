"""Counts local days and months, and gives a day's place in the week and the year.

A day is an integer: days since 1970-01-01 on the local calendar. A month's name is its year and
number, as in 2026-01.
"""

from collections.abc import Callable, Hashable
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.timestamps import parse_time

DAYS_PER_YEAR = 365.2425
_EPOCH = date(1970, 1, 1)
_DECEMBER_SOLSTICE_DAY = -10.0  # 22 December 1969
_TABLE_DAYS = 512  # A table of days begins and ends at a multiple of this, so that pumps share it.


def day_of(when: date) -> int:
    """Return a date as days since 1970-01-01."""
    return when.toordinal() - _EPOCH.toordinal()


def date_of(day: int) -> date:
    return _EPOCH + timedelta(days=int(day))


def local_day(time_s: float, zone: ZoneInfo) -> int:
    """Return the local day that holds a time in seconds since 1970."""
    return day_of(datetime.fromtimestamp(time_s, zone))


@lru_cache(maxsize=8192)
def day_start_s(day: int, zone: ZoneInfo) -> int:
    """Return the day's local midnight, in seconds since 1970."""
    return int(datetime.combine(date_of(day), time(), zone).timestamp())


def day_starts_s(days: range, zone: ZoneInfo) -> Ints:
    """Return `day_start_s` of each day."""
    return looked_up(_day_starts_s, days, zone)


def _day_starts_s(days: Ints, zone: ZoneInfo) -> Ints:
    return np.array([day_start_s.__wrapped__(day, zone) for day in days.tolist()], np.int64)


def looked_up(
    formula: Callable[..., NDArray[Any]], days: Ints | range, *more: Hashable
) -> NDArray[Any]:
    """Return `formula(days, *more)` from a table, which is kept for the next who asks.

    A range of consecutive days is quickest, and gives a part of the table that cannot be changed.
    """
    if isinstance(days, range):
        first, skipped = divmod(days.start, _TABLE_DAYS)
        table = _table(formula, first, max(days.stop // _TABLE_DAYS, first), more)
        return table[skipped : skipped + len(days)]
    if not days.size:
        return formula(days, *more)
    first, last = int(days.min()) // _TABLE_DAYS, int(days.max()) // _TABLE_DAYS
    return _table(formula, first, last, more).take(days - first * _TABLE_DAYS, axis=0)


@lru_cache(maxsize=256)
def _table(
    formula: Callable[..., NDArray[Any]], first: int, last: int, more: tuple[Hashable, ...]
) -> NDArray[Any]:
    table = formula(np.arange(first * _TABLE_DAYS, (last + 1) * _TABLE_DAYS), *more)
    table.flags.writeable = False
    return table


def month_edges(day: int, first: int, count: int) -> Ints:
    """Return the days that bound `count` months, from `first` months after that of `day`."""
    return _month_edges(int(day), first, count).copy()


@lru_cache(maxsize=64)
def _month_edges(day: int, first: int, count: int) -> Ints:
    month = np.datetime64(day, "D").astype("datetime64[M]")
    months = month + np.arange(first, first + count + 1)
    return np.asarray(months.astype("datetime64[D]"), dtype=np.int64)


def month_index(time_s: Ints) -> Ints:
    """Return each time's month in UTC: 0 for January, up to 11 for December."""
    return time_s.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12


def is_weekend(days: Ints) -> Flags:
    """Return whether each day is a Saturday or a Sunday. Day 0 was a Thursday."""
    return (days + 3) % 7 >= 5


def month_name(day: int) -> str:
    """Return the name of the day's month, such as "2027-01"."""
    return date_of(day).isoformat()[:7]


def waves(name: str, turns: Floats) -> dict[str, Floats]:
    """Return a position in a cycle as a sine and a cosine: features that do not jump at its end."""
    return {f"{name}_sin": np.sin(2 * np.pi * turns), f"{name}_cos": np.cos(2 * np.pi * turns)}


def year_angle(days: Ints | Floats) -> Floats:
    """Return each day's angle through the year in radians, from the December solstice."""
    return np.asarray(2 * np.pi * (days - _DECEMBER_SOLSTICE_DAY) / DAYS_PER_YEAR, dtype=float)


def winter_angle(days: Ints | Floats, latitude: float) -> Floats:
    """Return each day's angle through the year in radians, from this latitude's shortest day."""
    return year_angle(days) + (np.pi if latitude < 0 else 0.0)


def winter_waves(days: Ints | range, latitude: float) -> Floats:
    """Return the cosine and the sine of each day's `winter_angle`, as [..., 2]."""
    return looked_up(_winter_waves, days, -1 if latitude < 0 else 1)


def _winter_waves(days: Ints, hemisphere: int) -> Floats:
    angle = winter_angle(days, hemisphere)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


@lru_cache(maxsize=1024)
def utc_start_s(name: str) -> float:
    """Return the start of the named month in UTC, in seconds since 1970."""
    return parse_time(f"{name}-01")[0]


def index_in_year(name: str) -> int:
    """Return the named month's index: 0 for January, up to 11 for December."""
    return int(name[5:]) - 1


def month_after(name: str, months: int) -> str:
    """Return the name of the month that is so many later, or earlier if negative."""
    year, index = divmod(12 * int(name[:4]) + index_in_year(name) + months, 12)
    return f"{year}-{index + 1:02}"
