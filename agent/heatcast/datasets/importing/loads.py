"""Does sums with loads, which are arrays with a column for each span of time.

The spans are in order and do not overlap. Their ends are whole seconds.
"""

from collections.abc import Sequence

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats, Ints
from heatcast.readings.hours.aggregate import hour_pieces
from heatcast.readings.limits import MAX_HOLD_S

# The last two are mean kW: as it was read, and as it is believed or NaN.
START, END, RAW, KW = range(4)
NO_LOAD: Floats = np.zeros((4, 0))


def as_load(start_s: Floats, end_s: Floats, raw_kw: Floats, kw: Floats) -> Floats:
    """Return spans as a load. Rounding their ends keeps their energy."""
    load = np.array([np.rint(start_s), np.rint(end_s), raw_kw, kw])
    length_s, rounded_s = end_s - start_s, load[END] - load[START]
    load[RAW:] *= np.where(length_s > 1, length_s / np.maximum(rounded_s, 1), 1)
    return load[:, rounded_s > 0]


def summed(parts: Sequence[Floats]) -> Floats:
    """Return the sum of loads, for the times at which all of them are known."""
    edges_s = np.unique(np.concatenate([part[:RAW].ravel() for part in parts]))
    kw = np.sum([np.append(p[KW], np.nan)[span_at(p, edges_s[:-1])] for p in parts], axis=0)
    return np.array([edges_s[:-1], edges_s[1:], kw, kw])[:, ~np.isnan(kw)]


def without(load: Floats, start_s: Floats, end_s: Floats) -> Floats:
    """Return what is left of a load outside other spans, which are in order but may overlap."""
    if not len(start_s):
        return load
    edges_s = np.unique(np.concatenate([load[START], load[END], start_s, end_s]))
    own = span_at(load, edges_s[:-1])
    kept = (own >= 0) & (
        span_at(np.array([start_s, np.maximum.accumulate(end_s)]), edges_s[:-1]) < 0
    )
    return np.vstack([edges_s[:-1][kept], edges_s[1:][kept], load[RAW:, own[kept]]])


def together(*loads: Floats) -> Floats:
    """Return loads that do not overlap as one."""
    load = np.hstack(loads)
    return load[:, np.argsort(load[START], kind="stable")]


def span_at(load: Floats, time_s: Floats) -> Ints:
    """Return the index of the span that holds each time, or -1."""
    index = np.searchsorted(load[START], time_s, side="right") - 1
    return np.where(time_s < np.append(load[END], -np.inf)[index], index, -1)


def within(load: Floats, start_s: Floats, end_s: Floats) -> tuple[Floats, Floats]:
    """Return the seconds and the kWh that a load without NaN has in each of other spans."""
    if not load.size:
        return np.zeros(len(start_s)), np.zeros(len(start_s))
    edges_s, length_s = load[:RAW].T.ravel(), load[END] - load[START]
    found = []
    for amount in (length_s, load[KW] * length_s / HOUR_S):
        so_far = np.repeat(np.append(0, amount.cumsum()), 2)[1:-1]
        found.append(np.interp(end_s, edges_s, so_far) - np.interp(start_s, edges_s, so_far))
    return found[0], found[1]


def by_the_hour(load: Floats) -> Floats:
    """Return the load with one span for each unbroken part of an hour.

    A longer span stays whole, since it says nothing of its hours. So does a corrected one.
    """
    if not load.size or not (load[:RAW] % HOUR_S).any():
        return load
    whole = (load[END] - load[START] > MAX_HOLD_S) | (load[RAW] != load[KW])
    short = load[:, ~whole]
    span, hour, piece_s = hour_pieces(short[START], short[END])
    start_s = np.maximum(short[START, span], hour * HOUR_S)
    follows = (start_s[1:] == (start_s + piece_s)[:-1]) & (hour[1:] == hour[:-1])
    first = np.flatnonzero(np.append(True, ~follows)[: len(span)])
    length_s = np.add.reduceat(piece_s, first)
    kw = np.add.reduceat(short[KW, span] * piece_s, first) / length_s
    return together(np.array([start_s[first], start_s[first] + length_s, kw, kw]), load[:, whole])
