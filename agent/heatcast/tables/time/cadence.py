"""Tells the usual step between a file's rows from the gaps in it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from heatcast.core.arrays import Floats

LONGEST_STEP_S = 25 * 3600  # the day on which the clocks go back
JITTER = 1.2  # Distances within a fifth of each other count as equal.
_RUN = 7  # As a rule of thumb, so many equal distances are unlikely to be missing rows.


def overall_step_s(time_s: Floats) -> float:
    """Return the lower quartile of the seconds between rows, as missing rows only lengthen them."""
    return float(np.sort(np.diff(time_s))[(len(time_s) - 2) // 4])


def usual_steps_s(time_s: Floats) -> Floats:
    """Return the usual step in seconds around each of two or more rows.

    The step may change within a file. A run of equal distances sets it. Anywhere else, a long
    distance means missing rows.
    """
    gap_s = np.diff(time_s)
    if (gap_s == gap_s[0]).all():  # The step never changes, and no row is missing.
        return np.full(len(time_s), min(gap_s[0], LONGEST_STEP_S), dtype=float)
    gap_s = np.append(gap_s, gap_s[-1])
    # Beyond each end, the distances are mirrored.
    beyond, period = np.arange(1, _RUN), 2 * (len(gap_s) - 1)
    mirrored = np.minimum(beyond % period, -beyond % period)
    gap_s = np.concatenate([gap_s[mirrored[::-1]], gap_s, gap_s[-1 - mirrored]])
    shortest_s, longest_s = _of_each_run(np.minimum, gap_s), _of_each_run(np.maximum, gap_s)
    steady = (longest_s <= JITTER * shortest_s) & (longest_s <= LONGEST_STEP_S)
    steady_step_s = np.where(steady, shortest_s, np.nan)
    if (uneven := steady & (shortest_s < longest_s)).any():
        steady_step_s[uneven] = np.median(sliding_window_view(gap_s, _RUN)[uneven], axis=1)
    usual_s = _of_each_run(np.fmax, steady_step_s)
    if (unknown := np.isnan(usual_s)).any():
        usual_s[unknown] = min(overall_step_s(time_s), LONGEST_STEP_S)
    return usual_s


def _of_each_run(extreme: np.ufunc, values: Floats) -> Floats:
    """Return the extreme of every `_RUN` values in a row. Each pass doubles the runs' length."""
    length = 1
    while length < _RUN:
        more = min(length, _RUN - length)
        values = extreme(values[:-more], values[more:])
        length += more
    return values
