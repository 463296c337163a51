"""Says what the channels measure, in the Euros Energy layout and in heatcast's own names."""

from collections.abc import Sequence
from typing import Literal

Statistic = Literal["mean", "min", "max", "sd"]

# Each role has its two names, and the statistics that are used besides its mean. The spread within
# an hour shows for how much of it the compressor ran.
_ROLES: dict[str, tuple[str, str, tuple[Statistic, ...]]] = {
    "outdoor": ("t1", "outdoor_temp", ()),
    "source_in": ("t3", "source_in_temp", ()),
    "source_out": ("t4", "source_out_temp", ("min", "max", "sd")),
    "load_out": ("t5", "flow_temp", ("max", "sd")),
    "load_in": ("t6", "return_temp", ("sd",)),
    "tank": ("t7", "tank_temp", ("min", "max", "sd")),
    "cooling": ("t8", "cooling_temp", ("max", "sd")),
    "buffer": ("t9", "buffer_temp", ("sd",)),
}


def roles_of(channels: Sequence[str]) -> dict[str, str]:
    """Return the channel that fills each role, leaving out the roles that none fills."""
    pairs = ((role, name) for role, (scaled, own, _) in _ROLES.items() for name in (scaled, own))
    return {role: name for role, name in pairs if name in channels}


def statistics_of(channels: Sequence[str]) -> dict[str, tuple[str, Statistic]]:
    """Return the channel and hourly statistic of each column that the features need."""
    pairs: list[tuple[str, Statistic]] = [(channel, "mean") for channel in channels]
    for role, channel in roles_of(channels).items():
        pairs += [(channel, statistic) for statistic in _ROLES[role][2]]
    return {f"{channel}_{statistic}": (channel, statistic) for channel, statistic in pairs}
