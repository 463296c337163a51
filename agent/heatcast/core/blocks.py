"""Defines blocks of local days. A forecast message rests only on those that have finished."""

from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from heatcast.core.aggregates import hour_of
from heatcast.core.timestamps import start_of_day_s

BlockLength = Literal["week", "day", "none"]

# A month's last block takes the days that are left over, so that none is shorter than a week.
_FIRST_DAYS = (1, 8, 15, 22)
LONGEST_BLOCK_S = 10 * 86400 + 3600  # the 22nd to the 31st, when the clocks go back


class Block(NamedTuple):
    """Holds a block's edges: the whole UTC hours at local midnight, or just before it.

    They are whole hours because the edges of stored hours are.
    """

    start_s: int
    end_s: int


def unfinished_block(length: BlockLength, now_s: float, zone: ZoneInfo) -> Block | None:
    """Return the block that holds this time, or None if nothing is held back."""
    if length == "none":
        return None
    today = datetime.fromtimestamp(now_s, zone).date()
    first, end = (today, today + timedelta(days=1)) if length == "day" else _week_around(today)
    return Block(hour_of(start_of_day_s(first, zone)), hour_of(start_of_day_s(end, zone)))


def _week_around(today: date) -> tuple[date, date]:
    next_month = (today.replace(day=1) + timedelta(days=31)).replace(day=1)
    edges = [*(today.replace(day=day) for day in _FIRST_DAYS), next_month]
    return max(day for day in edges if day <= today), min(day for day in edges if day > today)
