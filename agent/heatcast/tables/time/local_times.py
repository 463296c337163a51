"""Turns a file's local times into UTC, through the clock changes."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from heatcast.core.aggregates import QUARTER_S
from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import DAY_S, PLAUSIBLE_S, offsets_s
from heatcast.tables.columns.times import Clocks


class Change(NamedTuple):
    """Describes a clock change: `from_s` up to `to_s` is skipped in spring, repeated in autumn."""

    from_s: float
    to_s: float
    before_s: float  # the offset from UTC
    after_s: float

    @property
    def is_autumn(self) -> bool:
        return self.after_s < self.before_s


def to_utc(clocks: Clocks, zone: tzinfo) -> Floats:
    """Return the times as UTC seconds since 1970.

    The rows that are `near_a_change` must come together, and in the file's order.
    """
    local = np.isnan(clocks.offset_s)
    if not len(clock_s := clocks.clock_s[local]):
        return clocks.time_s
    days, day_of_row = np.unique(clock_s // DAY_S, return_inverse=True)
    offset_s = np.array([_offset_at_midnight_s(day, zone) for day in days.tolist()])[day_of_row]
    for change in changes(clock_s, zone):
        newest_first = len(clock_s) > 1 and np.median(np.diff(clock_s)) < 0
        near = np.flatnonzero(_is_near(clock_s, change))[:: -1 if newest_first else 1]
        offset_s[near] = np.where(_is_after(clock_s[near], change), change.after_s, change.before_s)
    time_s = clocks.time_s
    time_s[local] -= offset_s
    return time_s


def beside_dated(time_s: Floats) -> Floats:
    """Return the times, with the one before in place of each NaN, or else the first of all."""
    dated = np.flatnonzero(~np.isnan(time_s))
    if not len(dated):
        return np.full(len(time_s), float(PLAUSIBLE_S[0]))
    return np.asarray(time_s[dated[np.maximum(np.cumsum(~np.isnan(time_s)) - 1, 0)]])


def refuse_absurd_times(clocks: Clocks) -> None:
    """Raise InputFileError for a year that no reading has."""
    clock_s = clocks.clock_s
    if len(odd := clock_s[(clock_s < PLAUSIBLE_S[0]) | (clock_s > PLAUSIBLE_S[1])]):
        raise InputFileError(
            f"a row is dated {np.datetime64(int(odd[0]), 's')}, outside 1990 to 2100"
        )


def near_a_change(clocks: Clocks, zone: tzinfo) -> Flags:
    """Flag the rows whose time in UTC may depend on their neighbours."""
    clock_s = clocks.clock_s
    near = np.zeros(len(clock_s), dtype=bool)
    local = np.isnan(clocks.offset_s)
    for change in changes(clock_s[local], zone):
        near |= local & _is_near(clock_s, change)
    return near


def filling_in_spring(clock_s: Floats, size: Floats, zone: tzinfo) -> Flags:
    """Flag the rows without load that only fill the hour that spring skips."""
    idle = ~(size > 0)
    filling = np.zeros(len(clock_s), dtype=bool)
    for from_s, to_s, *_ in (each for each in changes(clock_s, zone) if not each.is_autumn):
        filling |= idle & (clock_s > from_s) & (clock_s < to_s)
        # The hour's two ends are one moment, and the filling has whichever the rows leave over.
        first, last = clock_s == from_s, clock_s == to_s
        if first.any() and last.any():
            filling |= first if idle[first].all() else last & idle
    return filling


def winter_time(zone: tzinfo, clock_s: float) -> timezone:
    """Return a fixed zone on the smallest offset that `zone` had around that time."""
    offset_s = min(offsets_s(clock_s + DAY_S * day, zone)[0] for day in (0, 120, 240))
    return timezone(timedelta(seconds=offset_s))


def changes(clock_s: Floats, zone: tzinfo) -> Iterator[Change]:
    """Yield the zone's clock changes within a day of these times."""
    all_days = np.floor(clock_s / DAY_S)
    # Rows of one day mostly follow one another, and need not all be sorted.
    days = np.unique(all_days[np.diff(all_days, prepend=np.nan) != 0]).tolist()
    for day in sorted({day + each for day in days for each in (-1, 0, 1)}):
        if change := _change_on(day, zone):
            yield change


@lru_cache(maxsize=8192)
def _offset_at_midnight_s(day: float, zone: tzinfo) -> float:
    return offsets_s(day * DAY_S, zone)[0]


@lru_cache(maxsize=8192)
def _change_on(day: float, zone: tzinfo) -> Change | None:
    first_s, last_s = day * DAY_S - 1, (day + 1) * DAY_S - 1
    if offsets_s(first_s, zone)[1] == offsets_s(last_s, zone)[1]:
        return None
    # Clocks change on a quarter hour.
    for from_s in np.arange(first_s + 1, last_s, QUARTER_S).tolist():
        before_s, after_s = offsets_s(from_s, zone)
        if before_s != after_s:
            return Change(from_s, from_s + abs(after_s - before_s), before_s, after_s)
    return None


def _is_near(clock_s: Floats, change: Change) -> Flags:
    return np.asarray(np.abs(clock_s - change.from_s) <= DAY_S)


def _is_after(clock_s: Floats, change: Change) -> Flags:
    """Flag the readings, given oldest first, that were made after the clocks had changed."""
    after = clock_s >= change.to_s
    if change.is_autumn:
        # Some files end the hour's first pass with 03:00, where the clock already shows 02:00.
        ends_twice = (clock_s == change.to_s).sum() > max((clock_s == change.from_s).sum(), 1)
        moved_s = clock_s - int(ends_twice)
        repeated = (moved_s >= change.from_s) & (moved_s < change.to_s)
        after[repeated] = _in_second_pass(clock_s[repeated].tolist())
    return after


def _in_second_pass(clocks_s: list[float]) -> list[bool]:
    """Flag the readings that belong to the second pass of autumn's repeated hour.

    The second pass has begun once a time repeats, or the clock has stepped back.
    """
    seen: Counter[float] = Counter()
    latest_s = 0.0
    stepped_back = False
    found = []
    for clock_s in clocks_s:
        stepped_back |= clock_s < latest_s
        found.append(seen[clock_s] % 2 == 1 if seen[clock_s] else stepped_back)
        seen[clock_s] += 1
        latest_s = max(latest_s, clock_s)
    return found
