"""Checks each line of 5-minute rows: the usual ones with polars, and the rest more closely."""

import csv
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from zlib import crc32

import polars as pl

from heatcast.core.timestamps import PLAUSIBLE_S, DateOrder, date_orders, parse_time
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.tables.base.names import column_key
from heatcast.tables.columns.numbers import parse_number
from heatcast.tables.formats.header import is_filler
from heatcast_trainer.virtual_meter.dialect import Dialect
from heatcast_trainer.virtual_meter.layout import CHANNELS, DEVICE, LABELS, LOAD, RANGES, TIME

_ROW = pl.Schema(
    {"line": pl.Int64(), "time_s": pl.Int64()}
    | dict.fromkeys(RANGES, pl.Float64())
    | dict.fromkeys((DEVICE, *LABELS), pl.Categorical())
)
_SURPLUS = "#surplus"

# Each entry is a fault, its number of rows and the place of the first. A chunk does not know how
# many lines lie before it, so a line's place is its chunk's first byte plus its index in the chunk.
Faults = list[tuple[str, int, int]]


def check_chunk(dialect: Dialect, folder: Path, buckets: int, chunk: range) -> tuple[int, Faults]:
    """Write the good rows as Arrow files, and return the number of lines and their faults.

    All of a device's rows go to the same one of so many buckets.
    """
    with dialect.path.open("rb") as file:
        file.seek(chunk.start)
        content = file.read(len(chunk))
    lines = _read_quickly(dialect, content)
    unusual = lines["usual"].not_().arg_true()
    texts = content.split(b"\n") if len(unusual) else []
    reread = []
    bad_lines = defaultdict(list)
    for line in unusual:
        try:
            if row := _read_closely(dialect, texts[line].decode(errors="replace")):
                reread.append({"line": line, **row})
        except ValueError as fault:
            bad_lines[str(fault)].append(line)
    good = pl.concat([lines.filter("usual").select(*_ROW), pl.DataFrame(reread, _ROW)])
    bucket_of = {id: crc32(id.encode()) % buckets for id in good[DEVICE].unique()}
    good = good.with_columns(
        place=pl.col("line") + chunk.start,
        bucket=pl.col(DEVICE).replace_strict(bucket_of, return_dtype=pl.Int64),
    )
    for (bucket,), own in good.drop("line").partition_by("bucket", as_dict=True).items():
        (folder / f"bucket-{bucket}").mkdir(exist_ok=True)
        own.drop("bucket").write_ipc(folder / f"bucket-{bucket}" / f"{chunk.start}.arrow")
    return len(lines), [(fault, len(bad), chunk.start + bad[0]) for fault, bad in bad_lines.items()]


def _read_quickly(dialect: Dialect, content: bytes) -> pl.DataFrame:
    """Return a row for each line. Quotes are ignored, as a stray one would swallow lines."""
    names = (*dialect.columns, _SURPLUS)
    cells = pl.scan_csv(
        content.replace(b'"', b""),
        has_header=False,
        missing_columns="insert",
        extra_columns="ignore",
        separator=dialect.separator,
        schema={name: pl.Float64 if name in CHANNELS else pl.String for name in names},
        quote_char=None,
        decimal_comma=dialect.bare_decimal_comma,
        encoding="utf8-lossy",
        ignore_errors=True,
        truncate_ragged_lines=True,
    ).collect()
    cells = cells.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in (LOAD, *LABELS) if name not in names),
        pl.col(DEVICE).str.strip_chars(),
        time_s=_times_s(cells[TIME], dialect),
    )
    load_text = pl.col(LOAD).str.replace(",", ".") if dialect.bare_decimal_comma else pl.col(LOAD)
    load = load_text.cast(pl.Float64, strict=False)
    usual = pl.all_horizontal(
        *(pl.col(name).is_between(*RANGES[name]) for name in CHANNELS),
        pl.col("time_s").is_between(*PLAUSIBLE_S),
        load_text.is_null() | load.is_between(*RANGES[LOAD]),
        pl.col(DEVICE) != "",
        pl.col(_SURPLUS).is_null(),
        # Only a look at the line tells an empty last cell from a row that was cut short.
        pl.col(dialect.columns[-1]).is_not_null(),
    )
    return cells.with_columns(
        load,
        pl.col(DEVICE, *LABELS).cast(pl.Categorical),
        line=pl.int_range(pl.len()),
        usual=usual.fill_null(False),
    )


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
