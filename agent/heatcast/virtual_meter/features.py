"""Computes the virtual meter's features, for both trainer and agent.

docs/models/virtual-meter.md defines them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats, Ints
from heatcast.forecast.base.calendar import waves
from heatcast.virtual_meter.categories import CATEGORY_NAMES, Labels
from heatcast.virtual_meter.channels import roles_of, statistics_of

LOOKBACK_HOURS = 2  # `cwu_spike` is the change of a change
# A vocabulary lists each category's values in the order of their codes.
Vocabulary = Mapping[str, Sequence[str]]

# Sums in another order differ in their last bits, which could put a tree on its other branch.
_DECIMALS = 6
_SPIKE = {"tank_temp": 3.0, "t7": 0.02}  # about a shower's worth, in each channel's unit
_FROM_HOUR_TO_HOUR = {
    "delta_load": "load_out",
    "delta_load_in": "load_in",
    "delta_source": "source_out",
    "delta_tank": "tank",
    "delta_buffer": "buffer",
}
_BETWEEN_SENSORS = {
    "delta_load_across": ("load_out", "load_in"),
    "delta_source_across": ("source_in", "source_out"),
    "delta_temp_out_in": ("load_out", "source_out"),
    "source_chill": ("outdoor", "source_out"),
    "load_in_over_buffer": ("load_in", "buffer"),
}


@dataclass(frozen=True)
class MeterHours:
    """Holds one device's hours that have every channel, in time order."""

    start_s: Ints
    statistics: Mapping[str, Floats]  # by the names of `statistics_of`
    labels: Sequence[Labels]
    label_index: Ints  # of each hour, since a heating curve can be changed


def meter_features(
    hours: MeterHours, channels: Sequence[str], vocabulary: Vocabulary
) -> dict[str, Floats]:
    """Return each feature by hour, with NaN where unknown. No hour uses anything from after it."""
    wanted = statistics_of(channels)
    roles = roles_of(channels)
    features = {name: np.round(hours.statistics[name], _DECIMALS) for name in wanted}
    mean = {role: features[f"{channel}_mean"] for role, channel in roles.items()}
    follows = np.diff(hours.start_s, prepend=0) == HOUR_S

    def change(values: Floats) -> Floats:
        return np.where(follows, np.diff(values, prepend=np.nan), np.nan)

    for name, (channel, statistic) in wanted.items():
        if statistic in ("min", "max"):
            features[f"{name}_from_mean"] = features[name] - features[f"{channel}_mean"]
    for name, role in _FROM_HOUR_TO_HOUR.items():
        if role in mean:
            features[name] = change(mean[role])
    for name, (first, second) in _BETWEEN_SENSORS.items():
        if first in mean and second in mean:
            features[name] = mean[first] - mean[second]
    if "tank" in mean:  # "cwu" is the Polish abbreviation for domestic hot water
        features["cwu_demand"] = np.maximum(-features["delta_tank"], 0)
        spike = change(features["cwu_demand"]) >= _SPIKE[roles["tank"]]
        features["cwu_spike"] = spike.astype(float)
    month = hours.start_s.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    features |= waves("hour", hours.start_s // HOUR_S % 24 / 24) | waves("month", month / 12)
    rounded = {name: np.round(values, _DECIMALS) for name, values in features.items()}
    return rounded | _codes(hours, vocabulary)


def _codes(hours: MeterHours, vocabulary: Vocabulary) -> dict[str, Floats]:
    """Return each category's code by hour. A value that training never saw counts as unknown."""
    categories = [labels.categories() for labels in hours.labels]
    columns = {}
    for name in CATEGORY_NAMES:
        code = {value: number for number, value in enumerate(vocabulary.get(name, ()))}
        codes = [code.get(each[name] or "", np.nan) for each in categories]
        columns[name] = np.array(codes, dtype=float)[hours.label_index]
    return columns
