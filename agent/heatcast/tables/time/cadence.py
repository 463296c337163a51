"""Tells the usual step between a file's rows from the gaps in it."""

from functools import reduce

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
    # The shape is [place in the window, window], as numpy is far quicker along the longer axis.
    windows = sliding_window_view(np.pad(np.append(gap_s, gap_s[-1]), _RUN - 1, "reflect"), _RUN).T
    shortest_s, longest_s = reduce(np.minimum, windows), reduce(np.maximum, windows)
    steady = (longest_s <= JITTER * shortest_s) & (longest_s <= LONGEST_STEP_S)
    steady_step_s = np.where(steady, shortest_s, np.nan)
    if (uneven := steady & (shortest_s < longest_s)).any():
        steady_step_s[uneven] = np.median(windows[:, uneven], axis=0)
    usual_s = reduce(np.fmax, sliding_window_view(steady_step_s, _RUN).T)
    return np.where(np.isnan(usual_s), min(overall_step_s(time_s), LONGEST_STEP_S), usual_s)
