"""Defines array types and small numeric helpers."""

from collections.abc import Sequence
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Rowed = TypeVar("Rowed")
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, with NaN wherever the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def known_mean(values: Floats) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(known.sum() / known.size) if known.size else np.nan


def rows_of(whole: Rowed, rows: Ints | int) -> Rowed:
    """Return some rows of an array, or of each array in a dataclass, however deeply nested."""
    parts: Any = whole
    if is_dataclass(whole):
        return cast(Rowed, replace(parts, **{k: rows_of(v, rows) for k, v in vars(parts).items()}))
    return cast(Rowed, parts[rows])


def stacked(parts: Sequence[Rowed]) -> Rowed:
    """Return dataclasses of arrays as one, whose arrays have a row for each."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*map(np.array, columns))


def weighted_mean(values: Floats, weight: Floats) -> float:
    """Return what `np.average` does for a vector, without its slow checks."""
    return float(weight @ values / weight.sum())


def quantiles(values: Floats, shares: Sequence[float]) -> Floats:
    """Return the quantiles along the last axis, as [share, ...].

    On few values, `np.quantile` is far slower.
    """
    ordered = np.sort(values).T
    last = len(ordered) - 1
    found = []
    for share in shares:
        below, beyond = divmod(share * last, 1)
        low, high = ordered[int(below)], ordered[min(int(below) + 1, last)]
        found.append(low + beyond * (high - low))
    return np.array(found)


def median(values: Floats) -> float:
    """Return the median of one or more values, far sooner than `np.median` does."""
    return float(quantiles(values, [0.5])[0])


def clipped(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Return what `np.clip` does. On few values, its checks take longer than its work."""
    return np.minimum(np.maximum(values, low), high)


def run_starts(values: NDArray[Any]) -> Ints:
    """Return where each run of equal values begins."""
    begins = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins.nonzero()[0]


def run_lengths(starts: Ints, count: int) -> Ints:
    """Return the lengths of the runs that begin at `starts`, among `count` values."""
    return np.asarray(np.concatenate([starts[1:], [count]]) - starts)


def bell_exponents(
    centres: Floats,
    width: Floats | float,
    values: Floats,
    ages: Ints | float = 0,
    memory: Floats | float = 1,
) -> Floats:
    """Return -((centre - value) / width)² / 2 - age / memory, as [centre, value].

    Each value has an age. There is one `width` and one `memory`, or one for each centre.
    A product of two thin matrices is several times quicker than the same steps on the whole table.
    """
    by_centre, by_value = np.empty((4, len(centres))), np.empty((4, len(values)))
    by_centre[0] = steepness = -0.5 / width**2
    by_centre[1], by_centre[2] = -2 * steepness * centres, steepness * centres**2
    by_centre[3] = -1 / memory
    by_value[0], by_value[1], by_value[2], by_value[3] = values**2, values, 1, ages
    return by_centre.T @ by_value


def in_runs(flags: Flags, least: int, counted: Flags | bool = True) -> Flags:
    """Return the flags that are part of an unbroken run with at least `least` `counted` ones."""
    if np.count_nonzero(flags) < least:
        return np.zeros(len(flags), dtype=bool)
    run = np.cumsum(~flags)
    return np.asarray(flags & (np.bincount(run, flags & counted)[run] >= least))
