"""Shares each feeder's planning day out among its pumps, for a power flow."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.feeder_names import feeder_key
from heatcast.operator.db.packed import loads_of
from heatcast.operator.grid.assets import Asset
from heatcast.operator.planning.feeder_inputs import FeederInputs
from heatcast.operator.report.assess import Assessment
from heatcast.operator.report.meters.coverage import counted_for
from heatcast.operator.report.roster import Roster
from heatcast.operator.views.feeder import Day, Feeder
from heatcast.operator.views.fleet import PumpLoad

_TINY_KW = 1e-6


def pump_loads(
    assessment: Assessment, roster: Roster, feeders: Sequence[Feeder]
) -> Iterator[PumpLoad]:
    """Yield each pump once for each hour of its own feeder's planning day, or its scenario's."""
    by_key = {feeder_key(feeder.feeder): feeder for feeder in feeders}
    loaded = sorted(key for key in by_key if by_key[key].counted_pumps or key in roster.meters)
    for some in assessment.inputs(loaded):
        for key, inputs in some.items():
            feeder = by_key[key]
            day = feeder.scenario.planning_day if feeder.scenario else feeder.profiles.planning
            own_ids = {roster.pumps[index].id for index in roster.pumps_by_feeder.get(key, [])}
            typical_ids = [*sorted(own_ids - {*inputs.pump_ids}), *roster.unreported.get(key, [])]
            if key in roster.meters:  # Its meter's rows include the pumps that it has measured.
                counted = {roster.pumps[index].id for index in counted_for(roster, key).pumps}
                typical_ids = [pump_id for pump_id in typical_ids if pump_id in counted]
                own_ids.add(roster.pumps[roster.meters[key]].id)
            added = range(1, assessment.added_to(key) + 1)
            typical_ids += [f"{feeder.feeder} added {number}" for number in added]
            # The typical pumps of the assets below follow those of its own, and have no row here.
            ids, own_ids = [*inputs.pump_ids, *typical_ids], own_ids | {*typical_ids}
            power_factor = roster.grid.assets.get(key, Asset(name="")).power_factor
            kvar_per_kw = math.tan(math.acos(power_factor))
            for pump_id, day_kw in zip(ids, _shares_kw(inputs, day).tolist(), strict=False):
                for hour, kw in enumerate(day_kw if pump_id in own_ids else ()):
                    yield PumpLoad(pump_id, feeder.feeder, hour, kw, round(kw * kvar_per_kw, 3))


def _shares_kw(inputs: FeederInputs, day: Day) -> Floats:
    """Return the kW, [pump, local hour], which add up to the day's to the last decimal.

    Each pump has its own mean day. The margin goes to the pumps by their busiest hours, as far as
    their nameplates allow.
    """
    loads = loads_of(inputs.packed)
    mean_kw = loads.with_rebound().on_clear_days().day_kw(np.array([day.temp_c]))[:, 0]
    kw = np.repeat(mean_kw.astype(float), inputs.counts, axis=0)
    most_kw = np.repeat(loads.nameplate_kw[:, :1], inputs.counts, axis=0)
    sizes_kw = np.abs(kw).max(axis=1, keepdims=True) + _TINY_KW
    for _ in range(10):  # Each round passes on what the nameplates have cut off.
        kw = np.minimum(kw, most_kw)
        rest_kw = day.kw - kw.sum(axis=0)
        weights = np.where(rest_kw > 0, sizes_kw * (kw < most_kw), np.abs(kw)) + _TINY_KW
        kw = kw + rest_kw * weights / weights.sum(axis=0)
        if (kw <= most_kw).all():
            break
    return np.asarray(np.diff(kw.cumsum(axis=0).round(3), axis=0, prepend=0).round(3) + 0.0)
