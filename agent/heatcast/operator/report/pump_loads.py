"""Shares each feeder's planning day out among its pumps, for a power flow."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.feeder_names import feeder_key
from heatcast.operator.db.packed import Packed, loads_of
from heatcast.operator.grid.assets import Asset
from heatcast.operator.report.assess import Assessment
from heatcast.operator.report.asset_sums import with_local_size
from heatcast.operator.report.meters.coverage import counted_for
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.feeder import Day, Feeder
from heatcast.operator.views.fleet import PumpLoad

_TINY_KW = 1e-6
_AT_A_TIME = 500  # pumps, in memory


def pump_loads(
    assessment: Assessment, roster: Roster, feeders: Sequence[Feeder]
) -> Iterator[PumpLoad]:
    """Yield each pump once for each hour of its own feeder's planning day, or its scenario's."""
    if not feeders:
        return
    typical = assessment.typical
    by_key = {feeder_key(feeder.feeder): feeder for feeder in feeders}
    for key in sorted(by_key):
        feeder, own = by_key[key], roster.pumps_by_feeder.get(key, [])
        if not (key in roster.pumps_by_feeder or assessment.added_to(key)):
            continue
        day = feeder.scenario.planning_day if feeder.scenario else feeder.profiles.planning
        counted = counted_for(roster, key)
        sized = roster.sized([*counted.meters, *sorted(counted.pumps)])
        sized_ids, own_ids = roster.pumps.id[sized].tolist(), set(roster.pumps.id[own])
        typical_ids = [*sorted(own_ids - {*sized_ids}), *roster.unreported.get(key, [])]
        if key in roster.meters:  # Its meter's rows include the pumps that it has measured.
            counted_ids = set(roster.pumps.id[counted.pumps])
            typical_ids = [pump_id for pump_id in typical_ids if pump_id in counted_ids]
            own_ids.add(roster.pumps.id[roster.meters[key]])
        added = range(1, assessment.added_to(key) + 1)
        typical_ids += [f"{feeder.feeder} added {number}" for number in added]
        # The typical pumps of the assets below follow those of its own, and have no row here.
        ids, own_ids = [*sized_ids, *typical_ids], own_ids | {*typical_ids}
        days_kw = [
            _days_kw(with_local_size(roster.packed(some), roster, some, typical.size), day)
            for some in np.split(sized, range(_AT_A_TIME, len(sized), _AT_A_TIME))
            if len(some)
        ]
        count = len(counted.indices) - len(sized) + len(counted.unreported) + feeder.added_pumps
        days_kw += [_days_kw(typical.pump, day).repeat(count, axis=0)] if count else []
        power_factor = roster.grid.assets.get(key, Asset(name="")).power_factor
        kvar_per_kw = math.tan(math.acos(power_factor))
        shares_kw = _shares_kw(np.vstack(days_kw), day).tolist() if days_kw else []
        for pump_id, day_kw in zip(ids, shares_kw, strict=False):
            for hour, kw in enumerate(day_kw if pump_id in own_ids else ()):
                yield PumpLoad(pump_id, feeder.feeder, hour, kw, round(kw * kvar_per_kw, 3))


def _days_kw(packed: Packed, day: Day) -> Floats:
    """Return each pump's mean kW in each hour of such a day, and last its nameplates' kW."""
    loads = loads_of(packed)
    mean_kw = loads.with_rebound().on_clear_days().day_kw(np.array([day.temp_c]))[:, 0]
    return np.column_stack([mean_kw, loads.nameplate_kw[:, 0]]).astype(float)


def _shares_kw(days_kw: Floats, day: Day) -> Floats:
    """Return the kW, [pump, local hour], which add up to the day's to the last decimal.

    Each pump has its own mean day. The margin goes to the pumps by their busiest hours, as far as
    their nameplates allow.
    """
    kw, most_kw = days_kw[:, :-1], days_kw[:, -1:]
    sizes_kw = np.abs(kw).max(axis=1, keepdims=True) + _TINY_KW
    for _ in range(10):  # Each round passes on what the nameplates have cut off.
        kw = np.minimum(kw, most_kw)
        rest_kw = day.kw - kw.sum(axis=0)
        weights = np.where(rest_kw > 0, sizes_kw * (kw < most_kw), np.abs(kw)) + _TINY_KW
        kw = kw + rest_kw * weights / weights.sum(axis=0)
        if (kw <= most_kw).all():
            break
    return np.asarray(np.diff(kw.cumsum(axis=0).round(3), axis=0, prepend=0).round(3) + 0.0)
