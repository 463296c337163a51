"""Tells the rhythm of a file's rows from the gaps in it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from heatcast.core.arrays import Floats

LONGEST_STEP_S = 25 * 3600  # the day on which the clocks go back
JITTER = 1.2  # distances within a fifth of each other count as equal
_RUN = 7  # so many equal distances are unlikely to be missing rows; a rule of thumb


def overall_step_s(time_s: Floats) -> float:
    """The lower quartile of the distances, since missing rows only lengthen them."""
    return float(np.quantile(np.diff(time_s), 0.25, method="lower"))


def usual_steps_s(time_s: Floats) -> Floats:
    """The usual distance around each of two or more rows. It may change within a file.

    A run of equal distances is a rhythm. Anywhere else, a long distance is missing rows.
    """
    gap_s = np.diff(time_s)
    windows = sliding_window_view(np.pad(np.append(gap_s, gap_s[-1]), _RUN - 1, "reflect"), _RUN)
    shortest_s, longest_s = windows.min(axis=1), windows.max(axis=1)
    steady = (longest_s <= JITTER * shortest_s) & (longest_s <= LONGEST_STEP_S)
    rhythm_s = np.where(steady, np.median(windows, axis=1), np.nan)
    usual_s = np.fmax.reduce(sliding_window_view(rhythm_s, _RUN), axis=1)
    return np.where(np.isnan(usual_s), min(overall_step_s(time_s), LONGEST_STEP_S), usual_s)
