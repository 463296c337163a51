"""A feeder's twelve months."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from heatcast.core.timestamps import iso, parse_time


class CalendarMonth(NamedTuple):
    name: str
    start: str
    end: str
    hours: float
    slot: int  # from January


@lru_cache(maxsize=1024)
def utc_start_s(name: str) -> float:
    return parse_time(f"{name}-01")[0]


def month_after(name: str, months: int) -> str:
    year, slot = divmod(12 * int(name[:4]) + int(name[5:]) - 1 + months, 12)
    return f"{year}-{slot + 1:02}"


@lru_cache(maxsize=256)
def twelve_months(
    first: str, offsets_s: tuple[float, ...], present_s: float
) -> list[CalendarMonth]:
    """From `first`, or from the month of `present_s` if that is later.

    `offsets_s` says for January to December when the local month starts, against UTC's.
    """

    def start_s(name: str) -> float:
        return utc_start_s(name) + offsets_s[int(name[5:]) - 1]

    while start_s(month_after(first, 1)) <= present_s:
        first = month_after(first, 1)
    names = [month_after(first, number) for number in range(13)]
    return [
        CalendarMonth(
            name,
            iso(start_s(name)),
            iso(start_s(after)),
            (start_s(after) - start_s(name)) / 3600,
            int(name[5:]) - 1,
        )
        for name, after in pairwise(names)
    ]
