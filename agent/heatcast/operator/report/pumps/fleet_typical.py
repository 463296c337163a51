"""Chooses the pumps that stand for the fleet, and keeps what they say of unknown ones."""

from functools import partial

import numpy as np

from heatcast.core.arrays import Ints
from heatcast.operator.db.packed import Packed
from heatcast.operator.planning import households, typical
from heatcast.operator.planning.typical import Typical
from heatcast.operator.report.pumps.roster import Roster


def fleet_typical(roster: Roster) -> Typical:
    """Return the fleet's typical pump, shape and size. The roster must have a pump."""
    pumps, chosen = roster.pumps, _representative(roster)
    kinds = chosen, chosen[pumps.own_shape[chosen]], chosen[pumps.reading_s[chosen] > 0]
    samples = list(map(typical.sample, kinds))
    rests_on = np.concatenate(samples) if len(chosen) else [0]
    basis = roster.versions[rests_on].tobytes(), list(map(len, samples))
    return roster.kept.get("typical", basis, partial(_typical, roster, *samples))


def _representative(roster: Roster) -> Ints:
    """Return the indices of the pumps that best represent the fleet.

    Pumps with sound readings are preferred, since one without is only the model's guess.
    """
    pumps = roster.pumps
    sized = ~(pumps.has_implausible_size | pumps.whole_feeder)
    active = sized & ~pumps.retired
    read = active & (pumps.reading_s > 0) & ~roster.is_implausible
    return np.flatnonzero(next((each for each in (read, active) if each.any()), sized))


def _typical(roster: Roster, sample: Ints, hourly: Ints, read: Ints) -> Typical:
    if not len(sample):
        return Typical(typical.default_pump(roster.packed([0])))
    return Typical(
        typical.typical_pump(_pumps_alone(roster, sample)),
        typical.local_shape(roster.packed(hourly)),
        typical.local_size(_pumps_alone(roster, read)) if len(read) else None,
    )


def _pumps_alone(roster: Roster, sample: Ints) -> Packed:
    packed, houses = roster.packed(sample), roster.pumps.whole_house[sample]
    packed[houses] = households.pumps_alone(packed[houses])
    # A meter whose ratio is missing must not shrink the pumps that it stands in for.
    sized = packed[~typical.is_too_small(packed)]
    return sized if len(sized) else packed
