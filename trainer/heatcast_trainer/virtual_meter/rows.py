"""Reads a chunk of 5-minute rows. polars takes the usual ones, and the rest get a closer look."""

import csv
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from heatcast.core.timestamps import PLAUSIBLE_S, DateOrder, date_orders, parse_time
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.files.columns import parse_number
from heatcast.files.table import column_key
from heatcast_trainer.virtual_meter.dialect import Chunk, Dialect
from heatcast_trainer.virtual_meter.layout import (
    CATEGORIES,
    CHANNELS,
    DEVICE,
    LOAD,
    PERIOD,
    SCALED_RANGE,
    TIME,
)

LABELS = (PERIOD, *CATEGORIES)
_ROW = pl.Schema(
    {"line": pl.Int64(), DEVICE: pl.String(), TIME: pl.Int64()}
    | dict.fromkeys((*CHANNELS, LOAD), pl.Float64())
    | dict.fromkeys(LABELS, pl.String())
)
_SURPLUS = "#surplus"
_QUICK_TIMES = ("%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ")
_MAX_LOAD = 1e6


@dataclass
class Skipped:
    """The rows that share a fault."""

    rows: int
    first_line: int


@dataclass
class Rows:
    good: pl.DataFrame  # in the file's order, with `line` counted from 0 in the chunk
    lines: int
    skipped: dict[str, Skipped] = field(default_factory=dict)

    def skip(self, fault: str, line: int, rows: int = 1) -> None:
        self.skipped.setdefault(fault, Skipped(0, line)).rows += rows


def read_rows(dialect: Dialect, chunk: Chunk) -> Rows:
    with dialect.path.open("rb") as file:
        file.seek(chunk.start)
        content = file.read(chunk.end - chunk.start)
    frame = _read_quickly(dialect, content)
    if frame["usual"].all():
        return Rows(frame.drop("usual"), len(frame))

    rows = Rows(frame.filter("usual").drop("usual"), len(frame))
    lines, rescued = content.split(b"\n"), []
    for line in frame.filter(~pl.col("usual"))["line"]:
        try:
            if row := _read_closely(dialect, lines[line].decode(errors="replace")):
                rescued.append((line, *row))
        except ValueError as fault:
            rows.skip(str(fault), line)
    if rescued:
        rows.good = pl.concat([rows.good, pl.DataFrame(rescued, _ROW, orient="row")]).sort("line")
    return rows


def _read_quickly(dialect: Dialect, content: bytes) -> pl.DataFrame:
    """One row for each line. Without quoting, a stray quote cannot swallow the lines after it."""
    names = (*dialect.columns, _SURPLUS, *[LOAD] * (LOAD not in dialect.columns))
    decimal_comma = dialect.decimal == "comma" and dialect.separator != ","
    used = [name for name in names if name in (*_ROW, dialect.columns[-1], _SURPLUS)]
    lines = pl.scan_csv(
        content.replace(b'"', b"") if b'"' in content else content,
        has_header=False,
        missing_columns="insert",
        extra_columns="ignore",
        separator=dialect.separator,
        schema={name: pl.Float64 if name in CHANNELS else pl.String for name in names},
        quote_char=None,
        decimal_comma=decimal_comma,
        encoding="utf8-lossy",
        ignore_errors=True,
        truncate_ragged_lines=True,
    )
    load = pl.col(LOAD).str.replace(",", ".", literal=True) if decimal_comma else pl.col(LOAD)
    frame = lines.select(*used, parsed_load=load.cast(pl.Float64, strict=False)).collect()
    frame = frame.with_columns(
        _times_s(frame[TIME], dialect.date_order), *(frame[name].rechunk() for name in CHANNELS)
    )
    # A column's least and greatest come far quicker than a test of each cell.
    doubtful = [name for name in CHANNELS if not _all_in_range(frame[name])]
    usual = pl.all_horizontal(
        *(pl.col(name).is_between(*SCALED_RANGE) for name in doubtful),
        pl.col(TIME).is_between(*PLAUSIBLE_S),
        pl.col(LOAD).is_null() | pl.col("parsed_load").is_between(0, _MAX_LOAD),
        pl.col(DEVICE).is_not_null(),
        pl.col(_SURPLUS).is_null(),
        # Only a look at the line tells an empty last cell from a row that was cut short.
        pl.col(dialect.columns[-1]).is_not_null(),
    )
    return frame.select(
        pl.int_range(pl.len()).alias("line"),
        *(DEVICE, TIME, *CHANNELS),
        pl.col("parsed_load").alias(LOAD),
        *(pl.col(n) if n in names else pl.lit(None, pl.String).alias(n) for n in LABELS),
        usual=usual.fill_null(False),
    )


def _all_in_range(values: pl.Series) -> bool:
    low, high = SCALED_RANGE
    numbers = values.to_numpy()  # empty cells become NaN
    return bool(low <= numbers.min(initial=low) and numbers.max(initial=high) <= high)


def _times_s(texts: pl.Series, order: DateOrder | None) -> pl.Series:
    for spelling in _QUICK_TIMES:
        if texts.head(10).str.to_datetime(spelling, strict=False).count():
            return texts.str.to_datetime(spelling, strict=False, cache=False).dt.epoch("s")
    known = {text: _time_s(text, order) for text in texts.drop_nulls().unique()}
    return texts.replace_strict(known, default=None, return_dtype=pl.Int64)


@lru_cache(maxsize=2**18)
def _time_s(text: str, order: DateOrder | None) -> int | None:
    with suppress(ValueError):
        return int(parse_time(text.strip(), order)[0])
    return None


def _read_closely(dialect: Dialect, line: str) -> tuple[object, ...] | None:
    """Return None for a line that is not meant as a row. Raise ValueError with a row's fault."""
    try:
        (cells,) = csv.reader([line], delimiter=dialect.separator, skipinitialspace=True)
    except csv.Error:
        raise ValueError("the line is not CSV") from None
    if not "".join(cells).strip() or line.startswith("#"):
        return None
    if len(cells) < len(dialect.columns) or "".join(cells[len(dialect.columns) :]).strip():
        raise ValueError(f"it does not have {len(dialect.columns)} cells")
    row = {name: cell.strip() for name, cell in zip(dialect.columns, cells, strict=False)}
    if column_key(row[TIME]) == column_key(TIME):
        return None  # files that were joined repeat their header
    if not row[DEVICE]:
        raise ValueError(f"{DEVICE} is empty")
    time_s = _time_s(row[TIME], dialect.date_order)
    if time_s is None or not PLAUSIBLE_S[0] <= time_s <= PLAUSIBLE_S[1]:
        if dialect.date_order is None and len(date_orders(row[TIME])) > 1:
            raise ValueError(f"{TIME} may have the day or the month first; write it as 2024-10-01")
        raise ValueError(f"{TIME} is not a clear time, such as 2024-10-01 00:05:00 UTC")

    def number(name: str, low: float, high: float) -> float:
        if row[name].casefold() in NO_VALUE_WORDS:
            raise ValueError(f"{name} has no value")
        with suppress(ValueError):
            if low <= (value := parse_number(row[name], dialect.decimal)) <= high:
                return value
        raise ValueError(f"{name} is not a number from {low:g} to {high:,.7g}")

    temps = [number(name, *SCALED_RANGE) for name in CHANNELS]
    load = None if row.get(LOAD, "").casefold() in NO_VALUE_WORDS else number(LOAD, 0, _MAX_LOAD)
    return row[DEVICE], time_s, *temps, load, *(row.get(name) or None for name in LABELS)
