"""Separates the household from the pump, where a meter measures the whole house.

The household is in the feeder's other load too, and must count only once.
"""

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.hourly.loads import TEMPS_C
from heatcast.operator.db.packed import MONTH_H, Packed
from heatcast.operator.planning.sums import mean_kw

# A mild day's load is the household's, but for hot water. The pumps in `swiss-pumps` take less
# than this for it, so the household's share comes out on the low side, which is the safe one.
_HOT_WATER_KW = 0.25
_MILD = (TEMPS_C >= 13) & (TEMPS_C <= 20)


def household_kw(houses: Packed) -> Floats:
    """Return each house's mean load in kW that is not its pump's."""
    level_kw = mean_kw(houses["loads"]["kw"].astype(np.float32))
    return np.asarray(np.maximum(level_kw[:, _MILD].min(axis=-1) - _HOT_WATER_KW, 0))


def pumps_alone(houses: Packed) -> Packed:
    """Return the houses' packed forecasts without their households.

    They describe added pumps, and a new pump brings no new house.
    """
    kw = household_kw(houses)
    pumps = houses.copy()
    for part, name, amount in (
        ("loads", "kw", kw),
        ("loads", "top_kw", kw),
        ("months", "mean_kwh", kw * MONTH_H),
        ("months", "ladder_kwh", kw * MONTH_H),
    ):
        pumps[part][name] = np.maximum(houses[part][name].T - amount, 0).T
    return pumps
