"""A feeder's twelve months. A month's name is its year and number, as in 2026-01."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from heatcast.core.timestamps import iso, parse_time


class CalendarMonth(NamedTuple):
    name: str
    start: str
    end: str
    hours: float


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


@lru_cache(maxsize=256)
def twelve_months(
    first: str, offsets_s: tuple[float, ...], present_s: float
) -> list[CalendarMonth]:
    """From `first`, or from the month of `present_s` if that is later.

    `offsets_s` says for January to December when the local month starts, against UTC's.
    """

    def start_s(name: str) -> float:
        return utc_start_s(name) + offsets_s[index_in_year(name)]

    while start_s(month_after(first, 1)) <= present_s:
        first = month_after(first, 1)
    names = [month_after(first, number) for number in range(13)]
    return [
        CalendarMonth(name, iso(begin_s), iso(end_s), (end_s - begin_s) / 3600)
        for name, (begin_s, end_s) in zip(names, pairwise(map(start_s, names)), strict=False)
    ]
