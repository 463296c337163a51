"""Says when two imports of one meter agree, and when a counter continues from one to the next."""

from heatcast.readings.counter import MAX_BRIDGE_S, Sample, can_follow
from heatcast.readings.pace import Pace

# These are rules of thumb. Two exports of one meter differ by rounding, and two phases by more.
_ROUNDING_SHARE, _ROUNDING_KWH = 0.01, 0.01
ONE_HOUR_KWH = 0.25  # This is more than a step of a coarse counter.
CHANNEL_DISTANCE = 0.5  # on average


def energies_disagree(total_kwh: float, distance_kwh: float, worst_kwh: float) -> bool:
    """Return whether hours with this summed and this largest distance differ beyond rounding."""
    return distance_kwh > _ROUNDING_SHARE * total_kwh + _ROUNDING_KWH or worst_kwh > ONE_HOUR_KWH


def can_bridge(earlier: Sample, later: Sample, pace: Pace, max_kw: float) -> bool:
    """Return whether the rise between two imports is use, and not a reset or another meter."""
    length_s, kwh = later[0] - earlier[0], later[1] - earlier[1]
    follows = 0 < length_s <= MAX_BRIDGE_S and can_follow(earlier, later, max_kw)
    return follows and pace.allows(length_s, kwh)
