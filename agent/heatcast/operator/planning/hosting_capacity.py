"""Finds how many more pumps each feeder can take."""

from collections.abc import Callable

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.operator.grid.what_if import MOST_PUMPS

_ESTIMATES = 5  # after so many linear estimates, the search bisects


def room_for_pumps(
    headroom_kw: Floats, pump_kw: Floats, headroom_with: Callable[[Ints, Ints], Floats]
) -> Ints:
    """Return the most pumps that leave each feeder a headroom of zero or more; 0 if it is over.

    `headroom_with(rows, pumps)` gives the headroom in kW for some of the feeders. It is costly, but
    nearly a straight line, so a few estimates find the number. `pump_kw` is a first guess of the
    slope.
    """
    fitting = np.zeros(len(headroom_kw), dtype=np.int64)
    too_many = np.where(headroom_kw >= 0, MOST_PUMPS + 1, 1)
    tried, left_kw = fitting.copy(), headroom_kw.copy()
    slope_kw = pump_kw.astype(float)
    estimates = 0
    while len(rows := np.flatnonzero(too_many - fitting > 1)):
        pumps = tried[rows] + np.floor(left_kw[rows] / np.maximum(slope_kw[rows], 1e-6))
        if (estimates := estimates + 1) > _ESTIMATES:
            pumps = (fitting[rows] + too_many[rows]) // 2
        pumps = np.clip(pumps, fitting[rows] + 1, too_many[rows] - 1).astype(np.int64)
        found_kw = headroom_with(rows, pumps)
        fitting[rows] = np.where(found_kw >= 0, pumps, fitting[rows])
        too_many[rows] = np.where(found_kw >= 0, too_many[rows], pumps)
        slope_kw[rows] = (headroom_kw[rows] - found_kw) / pumps
        tried[rows], left_kw[rows] = pumps, found_kw
    return fitting
