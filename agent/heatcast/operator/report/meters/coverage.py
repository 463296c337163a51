"""Finds which forecasts add up to an asset's load, so that nothing counts twice."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.timestamps import DAY_S
from heatcast.operator.report.pumps.roster import Roster

_UNSEEN_S = 2 * DAY_S  # So little of a new pump's load leaves no mark on a meter's forecast.


class Counted(NamedTuple):
    """Holds what an asset's load is the sum of. The numbers are indices in the roster."""

    assets: list[str]  # itself and all below it, down to the first usable meters
    meters: list[int]
    pumps: list[int]  # that those meters have not measured
    unreported: list[str]
    below: list[int]  # those meters, and every pump on the asset and below it

    @property
    def indices(self) -> list[int]:
        return [*self.meters, *self.pumps]


def counted_for(roster: Roster, key: str) -> Counted:
    """Return the highest meters on an asset and below it, and the pumps that come on top."""
    found = Counted(
        roster.grid.tree.subtree(key, stop_at=roster.meters.__contains__), [], [], [], []
    )
    for each in found.assets:
        if (meter := roster.meters.get(each)) is not None:
            own = roster.pumps_below(each)
            found.meters.append(meter)
            found.pumps.extend(unseen_pumps(roster, meter, own))
            found.below.extend([meter, *own])
        else:
            found.pumps.extend(own := roster.pumps_by_feeder.get(each, []))
            found.below.extend(own)
            found.unreported.extend(roster.unreported.get(each, ()))
    return found


def unseen_pumps(
    roster: Roster, meter: int, pumps: list[int], until_s: float | None = None
) -> list[int]:
    """Return the pumps that were connected after the meter's readings end, or after `until_s`."""
    end_s = roster.pumps.reading_s[meter] if until_s is None else until_s
    after_s = max(end_s - _UNSEEN_S, _connected_s(roster, [meter])[0] + _UNSEEN_S)
    return list(compress(pumps, _connected_s(roster, pumps) > after_s))


def _connected_s(roster: Roster, indices: list[int]) -> Floats:
    """Return when devices' readings begin. Gaps make that later, which errs on the safe side.

    A gateway without readings is new, whereas a pump that is only listed has always been there.
    """
    pumps, some = roster.pumps, np.array(indices, np.int64)
    reading_s, unread_s = pumps.reading_s[some], pumps.issued_s[some] * ~pumps.from_meter[some]
    return np.where(reading_s > 0, reading_s - pumps.sound_days[some] * float(DAY_S), unread_s)
