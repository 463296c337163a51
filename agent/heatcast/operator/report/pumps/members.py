"""Counts over the pumps of many assets at once, which is far quicker than in turn."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heatcast.core.arrays import Flags, Ints


class Members:
    """Holds a list of pumps for each of some assets. A pump is its index in the roster."""

    def __init__(self, lists: Sequence[Sequence[int]]) -> None:
        self.sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        self.pump: Ints = np.fromiter(chain.from_iterable(lists), np.int64, self.sizes.sum())
        self.owner: Ints = np.arange(len(lists)).repeat(self.sizes)  # the number of each one's list

    def count(self, flags: Flags) -> Ints:
        """Return how many of each asset's pumps have a flag. There is one for each in the fleet."""
        return np.bincount(self.owner[flags[self.pump]], minlength=len(self.sizes))

    def split(self, values: NDArray[Any], among: Flags) -> list[list[Any]]:
        """Return the values of each asset's flagged pumps."""
        listed = values[self.pump[among[self.pump]]].tolist()
        return [
            listed[start:end] for start, end in pairwise([0, *self.count(among).cumsum().tolist()])
        ]

    def reduced(self, how: np.ufunc, values: NDArray[Any], among: Flags) -> list[Any]:
        """Return each asset's `np.minimum` or the like over its flagged pumps, or None without."""
        counts = self.count(among)
        found = np.full(len(counts), None)
        starts = (counts.cumsum() - counts)[counts > 0]
        found[counts > 0] = how.reduceat(values[self.pump[among[self.pump]]], starts)
        return list(found.tolist())
