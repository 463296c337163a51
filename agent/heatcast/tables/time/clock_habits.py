"""Tells from the rows around a clock change how a file's clock behaves.

The rows may be those of many meters, which then show it more surely than any one of them.
"""

from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.tables.time.local_times import Change, changes

_TWICE = 1.5  # An hour that holds this many times its neighbours' rows or load holds two.


class _Around(NamedTuple):
    """Holds the rows around one change."""

    change: Change
    place: Floats  # 0 where the skipped or repeated hour begins, and 1 where it ends
    size: Floats

    def hours(self, stamps_end: bool = False) -> list[Floats]:
        """Return the sizes in the hour before, in the hour itself, and in the hour after."""
        hour = np.ceil(self.place) - 1 if stamps_end else np.floor(self.place)
        return [self.size[hour == each] for each in (-1, 0, 1)]

    def is_repeated(self) -> bool:
        """Return whether autumn's hour has the rows of both of its passes."""
        counts = (list(map(len, self.hours(stamps_end))) for stamps_end in (False, True))
        return self.change.is_autumn and any(
            during > _TWICE * max(earlier, later) and earlier and later
            for earlier, during, later in counts
        )

    def is_skipped(self) -> bool:
        """Return whether spring's hour lacks most of its rows, and its neighbours do not."""
        counts = (list(map(len, self.hours(stamps_end))) for stamps_end in (False, True))
        return not self.change.is_autumn and any(
            during < min(earlier, later) / 2 for earlier, during, later in counts
        )

    def is_filled(self) -> bool:
        """Return whether spring's hour holds load. Zeros or one stray row are a mere filling."""
        place = self.place
        if self.change.is_autumn or self.is_skipped():
            return False
        if (place % 1).any():
            inside = (place > 0) & (place < 1)
            beside = (np.abs(place - 0.5) < 1.5) & (place % 1 > 0) & ~inside
            times, times_beside = (len(np.unique(place[rows])) for rows in (inside, beside))
            return bool(self.size[inside].any()) and times >= min(2, times_beside / 2)
        # Hourly rows may bear either end of their hour.
        return all(self.size[place == each].any() for each in (0, 1))


class ClockHabits:
    """Gathers the rows within a few hours of a zone's clock changes."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._rows: dict[Change, list[Floats]] = {}

    def add(self, clock_s: Floats, values: Floats) -> None:
        """Take times as the clock showed them, with their values. A row without one is left out."""
        for change in changes(clock_s, self._zone):
            place = (clock_s - change.from_s) / (change.to_s - change.from_s)
            near = (place >= -1) & (place <= 2) & ~np.isnan(values)
            self._rows.setdefault(change, []).append(np.array([place[near], abs(values[near])]))

    def extend(self, other: "ClockHabits") -> None:
        """Take the rows that another has gathered for the same zone."""
        for change, rows in other._rows.items():
            self._rows.setdefault(change, []).extend(rows)

    def signs_of_a_fixed_clock(self) -> int:
        """Return how many clock changes the times ignore, less how many they follow."""
        return sum(
            each.is_filled() - each.is_skipped() - each.is_repeated() for each in self._around()
        )

    def followed_change(self, autumn_only: bool = False) -> Change | None:
        """Return the first change that the times follow, if they follow more than they ignore."""
        followed = (
            each.change
            for each in self._around()
            if each.is_repeated() or (each.is_skipped() and not autumn_only)
        )
        return next(followed, None) if self.signs_of_a_fixed_clock() < 0 else None

    def repeats_an_hour(self) -> bool:
        """Return whether the times show both passes in any autumn."""
        return any(each.is_repeated() for each in self._around())

    def summed_passes(self, stamps_end: bool) -> list[Change]:
        """Return the autumn changes whose hour comes once, with the load of both of its passes."""
        found: list[Change] = []
        if self.repeats_an_hour():  # An hour that comes once then merely lacks a pass.
            return found
        for each in self._around():
            earlier, during, later = each.hours(stamps_end)
            once = each.change.is_autumn and len(during)
            beside = np.append(earlier, later)
            if once and len(beside) and during.mean() > _TWICE * beside.mean():
                found.append(each.change)
        return found

    def _around(self) -> Iterator[_Around]:
        for change, rows in sorted(self._rows.items()):
            yield _Around(change, *np.hstack(rows))
