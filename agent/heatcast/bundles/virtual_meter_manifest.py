"""Defines the manifest of a virtual meter's bundle."""

import math
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from heatcast.bundles.bundle import BaseManifest, sha256

KIND = "virtual-meter"
LoadUnit = Literal["kW", "x2"]
_Factor = Annotated[float, Meta(ge=0, le=1000)]


class VirtualMeterManifest(BaseManifest, frozen=True, kw_only=True):
    format_version: int = 2
    kind: str = KIND
    simulated: bool
    channels: list[str]
    load_unit: LoadUnit
    mean_load: float  # in training
    categories: dict[str, list[str]]
    # The graph gives an hour's median load. A gain makes that a device's mean.
    fleet_gain: _Factor
    device_gains: dict[str, _Factor]  # by `device_key`
    # These are standard deviations of a month's relative error, for a device with a gain of its own
    # and for one without.
    known_device_error: _Factor
    new_device_error: _Factor
    # These are each channel's lowest and highest hourly mean in training. Version 1 lacks them.
    input_ranges: dict[str, tuple[float, float]] | UnsetType = UNSET

    def accepted_range(self, channel: str) -> tuple[float, float]:
        """Return the values of a channel that an estimate may rest on.

        The margin lets another season pass, but not another unit or scale.
        """
        if self.input_ranges is UNSET or channel not in self.input_ranges:
            return -math.inf, math.inf
        low, high = self.input_ranges[channel]
        margin = max(high - low, abs(high + low) / 2) / 2
        return low - margin, high + margin

    def accepts(self, channel: str, value: float) -> bool:
        low, high = self.accepted_range(channel)
        return low <= value <= high

    def range_text(self, channel: str) -> str:
        """Return the range of a channel in training, in words."""
        low, high = (self.input_ranges or {})[channel]
        return f"{channel} from {low:.3g} to {high:.3g}"

    def gain(self, device_id: str) -> float:
        """Return the factor from the graph's median load to this device's mean load."""
        return self.device_gains.get(device_key(device_id), self.fleet_gain)

    def error(self, device_id: str) -> float:
        """Return the standard deviation of a month's relative error for this device."""
        known = device_key(device_id) in self.device_gains
        return self.known_device_error if known else self.new_device_error


def device_key(device_id: str) -> str:
    """Return a hash of the id, since a bundle goes to many gateways and must not list the ids."""
    return sha256(device_id.encode())[:16]
