"""Finds which forecasts add up to an asset's load, so that nothing counts twice."""

from collections.abc import Iterator
from typing import NamedTuple

from heatcast.core.timestamps import DAY_S
from heatcast.operator.report.roster import Roster

_UNSEEN_S = 2 * DAY_S  # So little of a new pump's load leaves no mark on a meter's forecast.


class Counted(NamedTuple):
    """Holds what an asset's load is the sum of. The numbers are indices in the roster."""

    assets: list[str]  # itself and all below it, down to the first usable meters
    meters: list[int]
    pumps: list[int]  # that those meters have not measured
    unreported: list[str]

    @property
    def indices(self) -> list[int]:
        return [*self.meters, *self.pumps]


def counted_for(roster: Roster, key: str) -> Counted:
    """Return the highest meters on an asset and below it, and the pumps that come on top."""
    found = Counted(roster.grid.tree.subtree(key, stop_at=roster.meters.__contains__), [], [], [])
    for each in found.assets:
        if (meter := roster.meters.get(each)) is not None:
            found.meters.append(meter)
            found.pumps.extend(unseen_pumps(roster, meter, roster.pumps_below(each)))
        else:
            found.pumps.extend(roster.pumps_by_feeder.get(each, ()))
            found.unreported.extend(roster.unreported.get(each, ()))
    found.pumps.sort()
    return found


def unseen_pumps(
    roster: Roster, meter: int, pumps: list[int], until_s: float | None = None
) -> Iterator[int]:
    """Yield the pumps that were connected after the meter's readings end, or after `until_s`."""
    end_s = roster.pumps[meter].reading_s if until_s is None else until_s
    after_s = max(end_s - _UNSEEN_S, _connected_s(roster, meter) + _UNSEEN_S)
    return (index for index in pumps if _connected_s(roster, index) > after_s)


def _connected_s(roster: Roster, index: int) -> float:
    """Return when a device's readings begin. Gaps make that later, which errs on the safe side.

    A gateway without readings is new, whereas a pump that is only listed has always been there.
    """
    pump = roster.pumps[index]
    if pump.reading_s:
        return float(pump.reading_s - pump.sound_days * DAY_S)
    return float(pump.issued_s) if pump.source == "gateway" else 0.0
