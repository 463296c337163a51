"""Turns the output of `heatcast export`, one file for each pump, into prepared hours."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from heatcast.core.errors import InputFileError
from heatcast.core.parallel import parallel_map
from heatcast.gateway.store.exporting import channel_titles
from heatcast.tables.base.names import column_key
from heatcast.tables.columns.times import read_times
from heatcast.tables.formats.opening import open_table
from heatcast.virtual_meter.categories import Labels
from heatcast.virtual_meter.channels import statistics_of
from heatcast_trainer.core.frames import number_column, text_column
from heatcast_trainer.virtual_meter.hour_files import write_part
from heatcast_trainer.virtual_meter.layout import CATEGORIES, DEVICE, PERIOD

COLUMNS = ("time", "energy_kwh", "coverage")
_ORDER = ("mean", "min", "max", "sd")  # of `channel_titles`
# Lower shares would give more hours and channels to learn from, but less exact and with more gaps.
_MIN_COVERAGE = 0.9
_MIN_CHANNEL_SHARE = 0.8
_UNSOUND_ENERGY = "suspect|spread"  # flags of hours whose energy may belong to another hour
_HEAD_BYTES = 2**14


def is_export(path: Path) -> bool:
    """Return whether the file's first lines name an export's column of energy."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1")  # UTF-16 adds zeros
    return column_key("energy_kwh") in column_key(head)


def chosen_channels(files: Sequence[Path], asked: Sequence[str]) -> list[str]:
    """Return the channels asked for by name or title, or else those that every file usually has."""
    if asked:
        return sorted({re.sub("(?<=_temp)_c$", "", name.lower()) for name in asked})
    each = parallel_map(_usual_channels, files, "channels")
    if not (common := set.intersection(*each)):
        poorest, own = min(zip(files, each, strict=True), key=lambda pair: len(pair[1]))
        raise InputFileError(
            f"the exports have no channel in common: {poorest} has {', '.join(own) or 'none'}"
        )
    return sorted(common)


def _usual_channels(path: Path) -> set[str]:
    """Return the channels that have a value in most of the hours that have any."""
    table = open_table(path, COLUMNS).in_memory()
    keys = [title.strip().lower() for title in table.header]
    names = {key.removesuffix("_c").removesuffix("_sd") for key in keys}
    counts = {
        name: sum(bool(text) for _, text in table.cells(channel_titles(name)[0]))
        for name in names
        if all(map(table.has, channel_titles(name)))
    }
    enough = _MIN_CHANNEL_SHARE * max(counts.values(), default=0)
    return {name for name, count in counts.items() if count and count >= enough}


def convert(channels: Sequence[str], labels: Mapping[str, Labels], work: tuple[Path, Path]) -> int:
    """Write a pump's part, and return how many hours it holds."""
    path, part = work
    table = open_table(path, COLUMNS).in_memory()
    time_s = read_times(table, "time").time_s
    flags = pl.col("flags").str.to_lowercase()
    if (time_s[~np.isnan(time_s)] % 3600).any():
        raise InputFileError(f"{path}: its times must be the starts of hours in UTC, as exported")
    statistics = {
        name: number_column(table, channel_titles(channel)[_ORDER.index(statistic)])
        for name, (channel, statistic) in statistics_of(channels).items()
    }
    columns = {name: number_column(table, name) for name in COLUMNS[1:]}
    columns["flags"] = text_column(table, "flags")
    measured = (pl.col("coverage") >= _MIN_COVERAGE) & ~flags.str.contains(_UNSOUND_ENERGY)
    own = labels.get(path.stem, Labels())
    hours = (
        pl.DataFrame({"hour_s": pl.Series(time_s, nan_to_null=True), **columns, **statistics})
        .filter(~flags.str.contains("frozen"))
        .select(
            pl.lit(path.stem).alias(DEVICE),
            pl.col("hour_s").cast(pl.Int64),
            pl.lit(1).alias("readings"),
            pl.lit(None, pl.String).alias(PERIOD),
            *(pl.lit(value, pl.String).alias(n) for n, value in zip(CATEGORIES, own, strict=False)),
            *statistics,
            load=pl.when(measured).then(pl.col("energy_kwh") / pl.col("coverage")),
        )
        .drop_nulls(["hour_s", *statistics])
        .unique("hour_s", keep="last")  # A later export knows more of an hour.
        .sort("hour_s")
    )
    if not len(hours):
        raise InputFileError(f"{path} has no hour with all of {', '.join(channels)}")
    if (hours["load"] < 0).any():
        raise InputFileError(f"{path} holds negative energy")
    write_part(hours, part)
    return len(hours)
