"""Builds a training row for each prepared hour with a load, from the agent's own features."""

import hashlib
import logging
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.parallel import parallel_map
from heatcast.virtual_meter.categories import CATEGORY_NAMES, Labels
from heatcast.virtual_meter.channels import statistics_of
from heatcast.virtual_meter.features import MeterHours, Vocabulary, meter_features
from heatcast_trainer.virtual_meter.hour_files import HourFiles, Part
from heatcast_trainer.virtual_meter.layout import CATEGORIES, DEVICE

log = logging.getLogger(__name__)

# Rarer values count as unknown, since each value widens a network's input.
_MAX_CATEGORY_VALUES = 64
_OUTLIER_FACTOR = 10  # times the 99th percentile: above real peaks, and below error codes
_RARE_SHARE = 0.001
_BESIDE_FEATURES = (DEVICE, "hour_s", "readings", "load")


class Examples:
    """Holds the training hours as arrays, in order of device and time."""

    def __init__(self, files: HourFiles) -> None:
        self.vocabulary = _vocabulary(files.parts)
        work = partial(_part_rows, files.summary.channels, self.vocabulary)
        rows = pl.concat(parallel_map(work, files.parts, "features")).sort(DEVICE, "hour_s")
        if rows.is_empty():
            raise InputFileError(
                "no prepared hour has a measured load to learn from; "
                "in data.csv, that takes an x2 in rows whose period is 'train'"
            )
        rows = _without_outliers(rows)
        self.names = rows.drop(_BESIDE_FEATURES).columns
        self.device_ids: list[str] = rows[DEVICE].unique(maintain_order=True).to_list()
        self.features: Floats = rows.drop(_BESIDE_FEATURES).to_numpy(order="c")
        self.load: Floats = rows["load"].to_numpy()
        self.readings: Floats = rows["readings"].to_numpy().astype(float)
        self.start_s: Ints = rows["hour_s"].to_numpy()
        self.device: Ints = rows[DEVICE].rle_id().to_numpy().astype(np.int64)

    def range_of(self, channel: str) -> tuple[float, float]:
        """Return a channel's lowest and highest hourly mean, but for a few that may be faults."""
        means = self.features[:, self.names.index(f"{channel}_mean")]
        low, high = np.quantile(means, [_RARE_SHARE, 1 - _RARE_SHARE]).tolist()
        return round(low, 4), round(high, 4)

    def sha256(self) -> str:
        """Return the checksum that identifies the training data in a bundle's manifest."""
        return hashlib.sha256(self.start_s.tobytes() + self.load.tobytes()).hexdigest()


def meter_hours(
    hours: pl.DataFrame, voivodeship: str | None, channels: Sequence[str]
) -> MeterHours:
    """Return one device's hours, in the form that the agent's features take."""
    runs = hours.select(pl.struct(CATEGORIES).rle().struct.unnest()).unnest("value")
    return MeterHours(
        start_s=hours["hour_s"].to_numpy(),
        statistics={name: hours[name].to_numpy() for name in statistics_of(channels)},
        labels=[Labels(device_type, x3, voivodeship) for _, device_type, x3 in runs.iter_rows()],
        label_index=np.repeat(np.arange(len(runs)), runs["len"]),
    )


def _without_outliers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows without absurd loads.

    A gain is a ratio of sums, so one error code such as 9999 would spoil the whole fleet's.
    """
    most = _OUTLIER_FACTOR * np.quantile(rows["load"].to_numpy(), 0.99) or np.inf
    if len(ids := rows[DEVICE].filter(rows["load"] > most)):
        message = "left out %d hours with a load over %.3g, the first of device %r"
        log.warning(message, len(ids), most, ids[0])
    return rows.filter(pl.col("load") <= most)


def _part_rows(channels: Sequence[str], vocabulary: Vocabulary, part: Part) -> pl.DataFrame:
    found = []
    for device_id, hours in part.devices():
        inputs = meter_hours(hours, part.voivodeships[device_id], channels)
        features = pl.DataFrame(meter_features(inputs, channels, vocabulary)).cast(pl.Float32)
        found.append(features.hstack(hours.select(_BESIDE_FEATURES)).drop_nulls("load"))
    return pl.concat(found)


def _vocabulary(parts: Sequence[Part]) -> dict[str, list[str]]:
    """Return each category's commonest values, by mean load so that one split parts them well."""
    schema = dict.fromkeys(CATEGORY_NAMES, pl.String) | {"hours": pl.Int64, "load": pl.Float64}
    sums = pl.DataFrame(chain(*parallel_map(_label_sums, parts, "categories")), schema)

    def chosen(name: str) -> list[str]:
        groups = sums.drop_nulls(name).group_by(name, maintain_order=True)
        totals = groups.agg(pl.sum("hours", "load"))
        common = totals.sort(-pl.col("hours"), maintain_order=True).head(_MAX_CATEGORY_VALUES)
        return common.sort(pl.col("load") / pl.col("hours"), maintain_order=True)[name].to_list()

    return {name: chosen(name) for name in CATEGORY_NAMES}


def _label_sums(part: Part) -> list[dict[str, object]]:
    """Return the measured hours and their summed load, for each device and set of labels."""
    measured = part.hours().drop_nulls("load")
    sums = measured.group_by(DEVICE, *CATEGORIES, maintain_order=True).agg(pl.len(), pl.sum("load"))
    return [
        {**Labels(kind, x3, part.voivodeships[id]).categories(), "hours": count, "load": load}
        for id, kind, x3, count, load in sums.iter_rows()
    ]
