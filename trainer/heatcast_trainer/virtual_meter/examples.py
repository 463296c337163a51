"""Training rows: every prepared hour that has a measured load, with the agent's own features."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.parallel import parallel_map
from heatcast.virtual_meter.categories import CATEGORY_NAMES, Labels
from heatcast.virtual_meter.channels import statistics_of
from heatcast.virtual_meter.features import MeterHours, Vocabulary, meter_features
from heatcast_trainer.virtual_meter.hour_files import HourFiles, Part
from heatcast_trainer.virtual_meter.layout import CATEGORIES

log = logging.getLogger(__name__)

_MAX_CATEGORY_VALUES = 64
_WILD_FACTOR = 10  # times the 99th percentile


@dataclass(frozen=True)
class Examples:
    names: list[str]
    vocabulary: dict[str, list[str]]
    device_ids: list[str]
    features: Floats
    load: Floats
    readings: Floats
    start_s: Ints
    device: Ints

    def sha256(self) -> str:
        return hashlib.sha256(self.start_s.tobytes() + self.load.tobytes()).hexdigest()


def meter_hours(
    hours: pl.DataFrame, voivodeship: str | None, channels: Sequence[str]
) -> MeterHours:
    runs = hours.select(pl.struct(CATEGORIES).rle().struct.unnest()).unnest("value")
    return MeterHours(
        start_s=hours["hour_s"].to_numpy(),
        statistics={name: hours[name].to_numpy() for name in statistics_of(channels)},
        labels=[Labels(device_type, x3, voivodeship) for _, device_type, x3 in runs.iter_rows()],
        label_index=np.repeat(np.arange(len(runs)), runs["len"]),
    )


def build_examples(prepared: HourFiles) -> Examples:
    vocabulary = _vocabulary(prepared.parts)
    work = partial(_part_rows, prepared.summary.channels, vocabulary)
    found = {
        id: rows for part in parallel_map(work, prepared.parts, "features") for id, rows in part
    }
    if not found:
        raise InputFileError(
            "no prepared hour has a measured load to learn from; "
            "in data.csv, that takes an x2 in rows whose period is 'train'"
        )
    found = _without_wild_loads(found)
    rows = pl.concat(found.values())
    features = rows.drop("#load", "#readings", "#start_s")
    return Examples(
        names=features.columns,
        vocabulary=vocabulary,
        device_ids=list(found),
        features=features.to_numpy(order="c"),
        load=rows["#load"].to_numpy(),
        readings=rows["#readings"].to_numpy().astype(float),
        start_s=rows["#start_s"].to_numpy(),
        device=np.repeat(np.arange(len(found)), [len(each) for each in found.values()]),
    )


def _without_wild_loads(found: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """A gain is a ratio of sums, so one error code such as 9999 would spoil the whole fleet's."""
    loads = np.concatenate([rows["#load"].to_numpy() for rows in found.values()])
    most = _WILD_FACTOR * np.quantile(loads, 0.99) or np.inf
    wild = [id for id, rows in found.items() if (rows["#load"] > most).any()]
    if wild:
        log.warning(
            "left out %d hours with a load over %.3g, the first of device %r",
            *((loads > most).sum(), most, wild[0]),
        )
    kept = found | {id: found[id].filter(pl.col("#load") <= most) for id in wild}
    return {id: rows for id, rows in kept.items() if len(rows)}


def _part_rows(
    channels: Sequence[str], vocabulary: Vocabulary, part: Part
) -> list[tuple[str, pl.DataFrame]]:
    found = []
    for device_id, hours in part.devices():
        inputs = meter_hours(hours, part.voivodeships[device_id], channels)
        rows = pl.DataFrame(meter_features(inputs, channels, vocabulary)).cast(pl.Float32)
        own = {"#load": hours["load"], "#readings": hours["readings"], "#start_s": hours["hour_s"]}
        if len(rows := rows.with_columns(**own).drop_nulls("#load")):
            found.append((device_id, rows))
    return found


def _vocabulary(parts: Sequence[Part]) -> dict[str, list[str]]:
    """The commonest values, in order of their mean load, so that one split can part them well."""
    sums: dict[str, dict[str, Floats]] = {
        n: defaultdict(lambda: np.zeros(2)) for n in CATEGORY_NAMES
    }
    for labels, *hours_and_load in (
        each for part in parallel_map(_part_labels, parts, "categories") for each in part
    ):
        for name, value in labels.categories().items():
            if value is not None:
                sums[name][value] += hours_and_load

    def chosen(totals: dict[str, Floats]) -> list[str]:
        common = sorted(totals, key=lambda value: -totals[value][0])[:_MAX_CATEGORY_VALUES]
        return sorted(common, key=lambda value: totals[value][1] / totals[value][0])

    return {name: chosen(totals) for name, totals in sums.items()}


def _part_labels(part: Part) -> list[tuple[Labels, int, float]]:
    return [
        (Labels(device_type, x3, part.voivodeships[device_id]), count, load)
        for device_id, hours in part.devices()
        for device_type, x3, count, load in hours.drop_nulls("load")
        .group_by(CATEGORIES, maintain_order=True)
        .agg(pl.len(), pl.col("load").sum())
        .iter_rows()
    ]
