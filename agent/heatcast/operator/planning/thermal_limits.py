"""Finds the hot spots of the transformers among some assets, and the capacities that they set."""

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.hourly.loads import between_knots
from heatcast.operator.planning.feeder_load import FeederLoads, rounded
from heatcast.operator.planning.feeder_peaks import Conditions, FeederPeaks
from heatcast.operator.planning.hot_spot import HotSpot, LoadedDay


def thermal_limits(
    loads: FeederLoads, conditions: Conditions, joint: FeederPeaks
) -> tuple[FeederLoads, list[list[HotSpot]]]:
    """Return the loads with the capacities that hold in this spell, and each asset's hot spots.

    A transformer with a limit on its hot spot can carry its planning peak, and as much more in
    every hour as takes it to that limit. A lower load in summer may heat it more than its planning
    day does, so the hot design day counts too, unless the spell has a given temperature.
    The hot spots are the spell's and then that day's, or none where they cannot be worked out.
    """
    hot_spots: list[list[HotSpot]] = [[] for _ in loads.transformers]
    if not any(loads.transformers):
        return loads, hot_spots
    hot_c, measured = conditions.temps.design_c[:, 1], loads.measured
    hot_peak_kw = between_knots(joint.peaks.p90_kw, hot_c[:, None])[:, 0]
    was_hot = measured.temp_c > conditions.temps.design_c.mean(axis=1)
    hot_peak_kw = np.fmax(hot_peak_kw, np.where(was_hot, measured.joint_kw, np.nan))
    hot_kw = _whole_day_kw(loads, hot_c, hot_peak_kw)
    spell_kw = _whole_day_kw(loads, joint.spell_c, joint.planning_kw)
    capacity_kw = loads.capacity_kw.copy()
    for row, transformer in enumerate(loads.transformers):
        if transformer is None or np.isnan(spell_kw[row]).any():
            continue
        days = [LoadedDay(spell_kw[row], float(joint.spell_c[row]))]
        if not conditions.is_asked and hot_c[row] > joint.spell_c[row]:
            days.append(LoadedDay(hot_kw[row], float(hot_c[row])))
        hot_spots[row] = list(map(transformer.hot_spot, days))
        if (max_c := transformer.max_hot_spot_c) is not None:
            more_kw = min(transformer.headroom_kw(day, max_c) for day in days)
            capacity_kw[row] = np.clip(spell_kw[row].max() + more_kw, 0, transformer.most_kw)
    return loads.with_capacities(rounded(capacity_kw)), hot_spots


def _whole_day_kw(loads: FeederLoads, temp_c: Floats, joint_peak_kw: Floats) -> Floats:
    """Return all load as [asset, local hour], raised evenly to the peak. NaN is unknown."""
    at_c = temp_c[:, None]
    kw = (loads.clear.day_kw(at_c) + loads.conditions.other_day_kw(at_c))[:, 0]
    return np.asarray(kw + (joint_peak_kw + loads.flat_other_kw - kw.max(axis=1))[:, None])
