"""Checks each line of 5-minute rows: the usual ones with polars, and the rest more closely."""

import csv
import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache, partial

import polars as pl

from heatcast.core.timestamps import PLAUSIBLE_S, DateOrder, date_orders, parse_time
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.tables.base.names import column_key
from heatcast.tables.columns.numbers import parse_number
from heatcast.tables.formats.header import is_filler
from heatcast_trainer.virtual_meter.dialect import Dialect
from heatcast_trainer.virtual_meter.layout import CHANNELS, DEVICE, LABELS, LOAD, RANGES, TIME

_ROW = pl.Schema(
    {"place": pl.Int64(), "time_s": pl.Int64(), DEVICE: pl.Categorical()}
    | dict.fromkeys(RANGES, pl.Float64())
    | dict.fromkeys(LABELS, pl.String())
)
_SURPLUS = "#surplus"

# Each entry is a fault, its number of rows and the place of the first. A chunk does not know how
# many lines lie before it, so a line's place is its chunk's first byte plus its index in the chunk.
Faults = list[tuple[str, int, int]]


def check_chunk(dialect: Dialect, chunk: range) -> tuple[pl.DataFrame, int, Faults]:
    """Return a chunk's good rows in order, its number of lines, and their faults."""
    with dialect.path.open("rb") as file:
        file.seek(chunk.start)
        content = file.read(len(chunk))
    lines = _read_quickly(dialect, content).with_columns(place=pl.int_range(pl.len()) + chunk.start)
    unusual = lines["usual"].not_().arg_true()
    if unusual.is_empty():
        return lines.select(*_ROW), len(lines), []
    texts = content.split(b"\n")
    reread = []
    bad = defaultdict(list)
    for line in unusual:
        try:
            if row := _read_closely(dialect, texts[line].decode(errors="replace")):
                reread.append({"place": chunk.start + line, **row})
        except ValueError as fault:
            bad[str(fault)].append(chunk.start + line)
    good = lines.filter("usual").select(*_ROW).merge_sorted(pl.DataFrame(reread, _ROW), "place")
    return good, len(lines), [(fault, len(places), places[0]) for fault, places in bad.items()]


def _read_quickly(dialect: Dialect, content: bytes) -> pl.DataFrame:
    """Return a row for each line, and whether it is `usual`: sound beyond doubt."""
    cells = _cells(dialect, content)
    cells = cells.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in (LOAD, *LABELS) if name not in cells),
        _ids(cells[DEVICE]),
        time_s=_times_s(cells[TIME], dialect),
    )
    load_text = pl.col(LOAD).str.replace(",", ".") if dialect.bare_decimal_comma else pl.col(LOAD)
    cells = cells.with_columns(
        load_text.cast(pl.Float64, strict=False),
        no_load=load_text.is_null(),
        whole=_is_whole(dialect, content, cells[dialect.columns[-1]]),
    )
    usual = pl.all_horizontal(
        *(pl.col(name).is_between(*RANGES[name]) for name in CHANNELS),
        pl.col("time_s").is_between(*PLAUSIBLE_S),
        pl.col("no_load") | pl.col(LOAD).is_between(*RANGES[LOAD]),
        pl.col(DEVICE) != "",
        pl.col(_SURPLUS).is_null(),
        "whole",
    )
    return cells.with_columns(usual=usual.fill_null(False))


def _cells(dialect: Dialect, content: bytes) -> pl.DataFrame:
    """Return each line's cells, with null for those that are empty, absent or not a number."""
    names = (*dialect.columns, _SURPLUS)
    scan = partial(
        pl.scan_csv,
        has_header=False,
        missing_columns="insert",
        extra_columns="ignore",
        separator=dialect.separator,
        schema={name: pl.Float64 if name in CHANNELS else pl.String for name in names},
        decimal_comma=dialect.bare_decimal_comma,
        encoding="utf8-lossy",
        ignore_errors=True,
        truncate_ragged_lines=True,
    )
    if b'"' not in content:
        return scan(content, quote_char=None).collect()
    # Quotes are dropped if a stray one would swallow lines, or polars would take one for text.
    if b' "' not in content:
        with suppress(pl.exceptions.PolarsError):
            cells = scan(content, null_values="").collect()
            if len(cells) == content.count(b"\n") + (not content.endswith(b"\n")):
                return cells
    return scan(content.replace(b'"', b""), quote_char=None).collect()


def _ids(texts: pl.Series) -> pl.Series:
    """Return the ids without spaces around them. Looking at each distinct one is quicker."""
    ids = texts.cast(pl.Categorical)
    distinct = ids.unique().cast(pl.String)
    tidy = distinct.equals(distinct.str.strip_chars())
    return ids if tidy else texts.str.strip_chars().cast(pl.Categorical)


def _is_whole(dialect: Dialect, content: bytes, last_cells: pl.Series) -> pl.Series:
    """Return whether each line has its last cell. Only its separators show an empty one."""
    if not last_cells.has_nulls():
        return last_cells.is_not_null()
    separator = dialect.separator.encode()
    unquoted = re.sub(rb'"[^"\n]*"', b"", content).split(b"\n")[: len(last_cells)]
    counts = pl.Series([line.count(separator) for line in unquoted])
    return last_cells.is_not_null() | (counts == len(dialect.columns) - 1)


def _times_s(texts: pl.Series, dialect: Dialect) -> pl.Series:
    usual = texts.str.to_datetime(dialect.time_format, strict=False, cache=False).dt.epoch("s")
    others = texts.filter(usual.is_null()).drop_nulls().unique()
    known = {text: _time_s(text, dialect.date_order) for text in others}
    return usual.fill_null(texts.replace_strict(known, default=None, return_dtype=pl.Int64))


@lru_cache(maxsize=2**18)  # two and a half years of 5-minute steps
def _time_s(text: str, order: DateOrder | None) -> int | None:
    with suppress(ValueError):
        return int(parse_time(text.strip(), order)[0])
    return None


def _read_closely(dialect: Dialect, line: str) -> dict[str, object] | None:
    """Return a line's row, or None if it is not meant as one. Raises ValueError with its fault."""
    try:
        (cells,) = csv.reader([line], delimiter=dialect.separator, skipinitialspace=True)
    except csv.Error:
        raise ValueError("the line is not CSV") from None
    if is_filler(cells):
        return None
    if len(cells) < len(dialect.columns) or "".join(cells[len(dialect.columns) :]).strip():
        raise ValueError(f"it does not have {len(dialect.columns)} cells")
    row = {name: cell.strip() for name, cell in zip(dialect.columns, cells, strict=False)}
    if column_key(row[TIME]) == column_key(TIME):
        return None  # Files that were joined repeat their header.
    if not row[DEVICE]:
        raise ValueError(f"{DEVICE} is empty")
    time_s = _time_s(row[TIME], dialect.date_order)
    if time_s is None or not PLAUSIBLE_S[0] <= time_s <= PLAUSIBLE_S[1]:
        if dialect.date_order is None and len(date_orders(row[TIME])) > 1:
            raise ValueError(f"{TIME} may have the day or the month first; write it as 2024-10-01")
        raise ValueError(f"{TIME} is not a clear time, such as 2024-10-01 00:05:00 UTC")
    numbers = {name: _number(dialect, name, row.get(name, "")) for name in RANGES}
    return {"time_s": time_s, **numbers} | {n: row.get(n) or None for n in (DEVICE, *LABELS)}


def _number(dialect: Dialect, name: str, text: str) -> float | None:
    if text.casefold() in NO_VALUE_WORDS:
        if name == LOAD:
            return None
        raise ValueError(f"{name} has no value")
    low, high = RANGES[name]
    with suppress(ValueError):
        if low <= (value := parse_number(text, dialect.decimal)) <= high:
            return value
    raise ValueError(f"{name} is not a number from {low:g} to {high:,.7g}")
