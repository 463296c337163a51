"""Hourly sums of each chunk, kept on disk in order of device, and their merging into hours.

Memory thus stays bounded, however large the file and whatever the order of its rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from heatcast.virtual_meter.channels import statistics_of
from heatcast_trainer.virtual_meter.dialect import Chunk, Dialect
from heatcast_trainer.virtual_meter.layout import CHANNELS, DEVICE, LOAD, PERIOD, TIME, TRAIN
from heatcast_trainer.virtual_meter.rows import LABELS, Rows, Skipped, read_rows

REPEATED = "it repeats the device and minute of an earlier row"
_KEY = (DEVICE, "hour_s")
_STATISTICS = statistics_of(CHANNELS)
_LEAST, _GREATEST, _SPREADS = (
    {name: channel for name, (channel, statistic) in _STATISTICS.items() if statistic == wanted}
    for wanted in ("min", "max", "sd")
)
# Until the end, the columns of standard deviations hold sums of squares.
_SUMS = ("readings", "load_readings", "minutes", *CHANNELS, *_SPREADS, LOAD)
_RECORD = np.dtype(
    [("hour_s", "i8"), ("minutes", "u8")]
    + [(name, "f8") for name in (*CHANNELS, *_SPREADS, LOAD, *_LEAST, *_GREATEST)]
    + [(name, "i4") for name in ("readings", "load_readings", "chunk")],
    align=True,
)
# Each minute has a bit. A sum of such bits has one set for each row, unless a minute repeats.
_MINUTE_BIT = pl.lit(pl.Series(2 ** np.arange(60, dtype=np.uint64))).gather(pl.col(TIME) // 60 % 60)
_HAS_REPEATS = pl.col("minutes").bitwise_count_ones() < pl.col("readings")


class Run(NamedTuple):
    """Consecutive records that share their texts, which the file therefore leaves out."""

    records: int
    device_id: str
    labels: tuple[str | None, ...]


@dataclass(frozen=True)
class Partial:
    path: Path
    runs: list[Run]  # in order of device
    rows: int
    lines: int
    skipped: dict[str, Skipped]


@dataclass(frozen=True)
class Piece:
    path: Path
    first_record: int
    runs: list[Run]


def sum_chunk(dialect: Dialect, folder: Path, work: tuple[Chunk, pl.DataFrame | None]) -> Partial:
    """The frame, if any, has the minutes that earlier chunks have `taken` of each hour."""
    chunk, taken = work
    rows = read_rows(dialect, chunk)
    rows.good = rows.good.with_columns(hour_s=pl.col(TIME) // 3600 * 3600, minutes=_MINUTE_BIT)
    sums = _sums(rows.good)
    ids = sums[DEVICE].unique().cast(pl.String)
    # These faults are rare, so it is quickest to look for them in the sums.
    untidy = (ids != ids.str.strip_chars()).any()
    if untidy or taken is not None or sums.select(_HAS_REPEATS.any()).item():
        sums = _sums(_first_readings(rows, taken))
    path = folder / f"{chunk.number}.sums"
    records = np.empty(len(sums), _RECORD)
    for name in _RECORD.names or ():
        records[name] = chunk.number if name == "chunk" else sums[name].to_numpy()
    records.tofile(path)
    texts = sums.select(pl.struct(DEVICE, *LABELS).rle().struct.unnest()).unnest("value")
    runs = [Run(count, id, tuple(labels)) for count, id, *labels in texts.iter_rows()]
    return Partial(path, runs, int(sums["readings"].sum()), rows.lines, rows.skipped)


def _first_readings(rows: Rows, taken: pl.DataFrame | None) -> pl.DataFrame:
    good = rows.good.with_columns(pl.col(DEVICE).str.strip_chars())
    first = pl.struct(*_KEY, "minutes").is_first_distinct()
    if taken is not None:
        good = good.join(taken, _KEY, how="left", maintain_order="left")
        first &= (pl.col("minutes") & pl.col("taken").fill_null(0)) == 0
    good = good.with_columns(first=first)
    if len(repeated := good.filter(~pl.col("first"))["line"]):
        rows.skip(REPEATED, repeated[0], len(repeated))
    return good.filter("first")


def _sums(rows: pl.DataFrame) -> pl.DataFrame:
    """In order of device."""
    sums = _sum_runs(rows)
    ids = pl.Enum(sums[DEVICE].unique().sort())
    return _join_up(sums.cast({DEVICE: ids})).sort(_KEY)


def _sum_runs(rows: pl.DataFrame) -> pl.DataFrame:
    """An hour's rows mostly follow one another, and such runs add up far quicker than groups."""
    is_first = pl.any_horizontal(pl.col(_KEY).ne_missing(pl.col(_KEY).shift()))
    starts = rows.select(is_first.arg_true()).to_series().to_numpy().astype(np.int64)
    added = {name: rows[name].to_numpy() for name in ("minutes", *CHANNELS)}
    added |= {name: np.square(added[channel]) for name, channel in _SPREADS.items()}
    added[LOAD] = rows[LOAD].fill_null(0).to_numpy()
    added["load_readings"] = rows[LOAD].is_not_null().cast(pl.Int32).to_numpy()
    sums = {name: np.add.reduceat(values, starts) for name, values in added.items()}
    sums |= {name: np.minimum.reduceat(added[of], starts) for name, of in _LEAST.items()}
    sums |= {name: np.maximum.reduceat(added[of], starts) for name, of in _GREATEST.items()}
    sums["readings"] = np.diff(starts, append=len(rows))
    return rows.select(*_KEY, *LABELS)[starts].hstack(pl.DataFrame(sums))


def _join_up(sums: pl.DataFrame) -> pl.DataFrame:
    """One row for each device and hour. Most have only one already."""
    key = pl.col(DEVICE).to_physical().cast(pl.Int64) * 2**33 + pl.col("hour_s")
    whole = sums.select(key.is_unique()).to_series()
    if whole.all():
        return sums
    joined = (
        sums.filter(~whole)
        .group_by(_KEY)
        .agg(
            pl.col(*_SUMS).sum(),
            pl.col(*LABELS).first(),
            pl.col(*_GREATEST).max(),
            pl.col(*_LEAST).min(),
        )
    )
    return pl.concat([sums.filter(whole), joined.select(sums.columns)])


def merge(pieces: Sequence[Piece]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the hours, and the minutes that chunks must leave out before those hours are right."""
    runs = [run for piece in pieces for run in piece.runs]
    schema = {DEVICE: pl.Enum(sorted({run.device_id for run in runs}))}
    texts = pl.DataFrame(
        [(run.device_id, *run.labels) for run in runs],
        schema | dict.fromkeys(LABELS, pl.String()),
        orient="row",
    )
    parts = texts[np.repeat(range(len(runs)), [run.records for run in runs])].hstack(
        pl.DataFrame(np.concatenate([_read(piece) for piece in pieces]))
    )
    sums = _join_up(parts.drop("chunk"))
    readings, period = pl.col("readings"), pl.col(PERIOD).str.strip_chars().str.to_lowercase()
    has_load = (pl.col("load_readings") > 0) & (period.fill_null(TRAIN) == TRAIN)
    variances = (
        pl.col(name) / readings - (pl.col(of) / readings) ** 2 for name, of in _SPREADS.items()
    )
    hours = sums.sort(_KEY).select(
        *(DEVICE, "hour_s", readings, period, *LABELS[1:]),
        *((pl.col(name) / readings).alias(f"{name}_mean") for name in CHANNELS),
        *(*_LEAST, *_GREATEST),
        *(variance.clip(0).sqrt() for variance in variances),
        load=pl.when(has_load).then(pl.col(LOAD) / pl.col("load_readings")),
    )
    clashing = parts.select(*_KEY, "chunk", "minutes").join(
        sums.select(*_KEY, repeats=_HAS_REPEATS).filter("repeats"), _KEY, "semi"
    )
    return hours, _taken(clashing.cast({DEVICE: pl.String}))


def _read(piece: Piece) -> np.ndarray:
    count = sum(run.records for run in piece.runs)
    return np.fromfile(piece.path, _RECORD, count, offset=piece.first_record * _RECORD.itemsize)


def _taken(clashing: pl.DataFrame) -> pl.DataFrame:
    clashing = clashing.sort(*_KEY, "chunk")
    taken = clashing.with_columns(taken=pl.col("minutes").shift(fill_value=0).over(_KEY))
    # A running OR within each hour, in doubling steps.
    for step in 2 ** np.arange(int(clashing["chunk"].n_unique()).bit_length()):
        earlier = pl.col("taken").shift(int(step), fill_value=0).over(_KEY)
        taken = taken.with_columns(pl.col("taken") | earlier)
    return taken.filter((pl.col("taken") & pl.col("minutes")) != 0).drop("minutes")
