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
    return float(known.mean()) if known.size else np.nan


def rows_of(whole: Rowed, rows: Ints) -> Rowed:
    """Return some rows of an array, or of each array in a dataclass, however deeply nested."""
    parts: Any = whole
    if is_dataclass(whole):
        return cast(Rowed, replace(parts, **{k: rows_of(v, rows) for k, v in vars(parts).items()}))
    return cast(Rowed, parts[rows])


def quantiles(values: Floats, shares: Sequence[float]) -> Floats:
    """Return the quantiles along the last axis, as [share, ...].

    On few values, `np.quantile` is far slower.
    """
    last = values.shape[-1] - 1
    place = np.multiply(shares, last)
    below = place.astype(int)
    ordered = np.sort(values)
    low, high = ordered[..., below], ordered[..., np.minimum(below + 1, last)]
    return np.asarray(low + (place - below) * (high - low)).T


def in_runs(flags: Flags, least: int, counted: Flags | bool = True) -> Flags:
    """Return the flags that are part of an unbroken run with at least `least` `counted` ones."""
    run = np.cumsum(~flags)
    return np.asarray(flags & (np.bincount(run, flags & counted)[run] >= least))
