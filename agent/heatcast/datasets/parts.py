"""Reads one file of readings, CSV, Parquet or Excel, a chunk of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.findings import CAUSES
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.core.units import ENERGY, NO_VALUE_WORDS, OUTDOOR_TEMP
from heatcast.tables.base.table import Chunk as Cells
from heatcast.tables.base.table import Table
from heatcast.tables.base.text import text_chunks
from heatcast.tables.columns.numbers import NumberReader, in_standard_unit
from heatcast.tables.columns.times import Clocks, TimeReader
from heatcast.tables.formats.csv_file import table_in
from heatcast.tables.formats.opening import (
    PARQUET_ENDINGS,
    WORKBOOK_ENDINGS,
    open_table,
    refuse_packed,
)

_COLUMNS = ("device_id", "time", "energy_kwh", "outdoor_temp_c")
_NEEDED = _COLUMNS[:3]
_SIGNALS = {"energy_kwh": ENERGY, "outdoor_temp_c": OUTDOOR_TEMP}
_IF_UNREADABLE = {"time": "bad_time", "energy_kwh": "unreadable", "outdoor_temp_c": "out_of_range"}
# `heatcast import` writes these beside the others. A row without energy may note a fault.
IMPORTED_SCHEMA = pa.schema(
    {
        "device_id": pa.string(),
        "time": pa.timestamp("ms", "UTC"),
        "energy_kwh": pa.float64(),
        "outdoor_temp_c": pa.float64(),
        "duration_s": pa.int32(),
        "raw_kwh": pa.float64(),  # what the file gave, if `energy_kwh` is not that
        "counter_kwh": pa.float64(),  # a counter's first or last reading, for the next import
        "fault": pa.string(),
    },
    {"heatcast_format": "1"},
)
FAULTS = ("", *CAUSES)
_CHUNK_ROWS = 2**16  # of Parquet
_CHUNK_CHARACTERS = 2**23  # of CSV


@dataclass(frozen=True)
class Chunk:
    """Holds rows in the file's order. A cell that is empty or unreadable is NaN."""

    ids: pa.DictionaryArray
    fields: dict[str, Any]  # an array or one value, by its name in the rows' dtype
    offset_s: Floats  # from UTC, as each time states it, or NaN
    unreadable: dict[str, str]  # a cell of each device that has any


def read_chunks(path: Path, encoding: str, row_groups: range | None = None) -> Iterator[Chunk]:
    """Yield a file's rows in chunks, or raise InputFileError. Only Parquet has `row_groups`."""
    ending = path.suffix.lower()
    try:
        if ending in PARQUET_ENDINGS:
            yield from _parquet(path, row_groups)
        elif ending in WORKBOOK_ENDINGS:
            yield from _workbook(path)
        else:
            yield from _csv(path, encoding)
    except (OSError, pa.ArrowException) as error:
        raise InputFileError(f"cannot read {path}: {error}") from error


def has_readings(path: Path, encoding: str) -> bool:
    """Return whether a file has the columns of a dataset's readings."""
    try:
        return next(read_chunks(path, encoding), None) is not None
    except InputFileError:
        return False


def _parquet(path: Path, row_groups: range | None) -> Iterator[Chunk]:
    with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            return
        if (file.schema_arrow.metadata or {}).get(b"heatcast_format", b"1") != b"1":
            raise InputFileError(f"{path} was written by a newer heatcast; upgrade this one")
        table = open_table(path)
        titles = {index: table.header[index] for index in _indices(table).values()}
        imported = set(IMPORTED_SCHEMA.names) <= set(table.header)
        names = IMPORTED_SCHEMA.names if imported else list(titles.values())
        groups = row_groups or range(file.num_row_groups)
        first_row = 1 + sum(file.metadata.row_group(each).num_rows for each in range(groups.start))
        for batch in file.iter_batches(_CHUNK_ROWS, list(groups), names):
            rows = first_row + np.arange(len(batch))
            chunk = _chunk(table, rows, {index: batch[title] for index, title in titles.items()})
            if imported:
                chunk.fields.update(_imported_fields(batch, chunk.fields["kwh"]))
            yield chunk
            first_row += len(batch)


def _imported_fields(batch: pa.RecordBatch, kwh: Floats) -> dict[str, Any]:
    """Return what an import has added. A value that it rejected is judged anew, on all rows."""
    length_s, raw_kwh, counter_kwh = (
        np.asarray(batch[name].cast(pa.float64()))
        for name in ("duration_s", "raw_kwh", "counter_kwh")
    )
    fault = pc.index_in(batch["fault"].cast(pa.string()), pa.array(FAULTS)).fill_null(0)
    return {
        "kwh": np.where(np.isnan(raw_kwh), kwh, raw_kwh),
        "sound_kwh": kwh,
        "length_s": length_s,
        "counter_kwh": counter_kwh,
        "fault": fault.to_numpy(),
    }


def _workbook(path: Path) -> Iterator[Chunk]:
    table = open_table(path, _NEEDED)
    yield _chunk(table, *_all_cells(table))


def _csv(path: Path, encoding: str) -> Iterator[Chunk]:
    refuse_packed(path)
    chunks = text_chunks(path, _CHUNK_CHARACTERS, encoding)
    if not (first := next(chunks, "")).strip():
        return
    start = table_in(path, first, _NEEDED)
    *top, body = first.split("\n", start.header_line)
    if len(top) < start.header_line:
        return
    lines_read = 0
    for text in chain([body], chunks):
        table = table_in(path, "\n".join([*top, text]), _NEEDED, left_out=lines_read)
        yield _chunk(table, *_cells(table, text, start.header_line + lines_read + 1))
        lines_read += text.count("\n")


def _indices(table: Table) -> dict[str, int]:
    """Return the index in the file of each of our columns that it has."""
    return {name: table.index(name) for name in _COLUMNS if name in _NEEDED or table.has(name)}


def _cells(table: Table, body: str, first_line: int) -> tuple[Ints, dict[int, pa.Array]]:
    """Return the rows' line numbers, and each column as text. Arrow is fast but needs tidy rows."""
    names = list(map(str, range(len(table.header))))
    try:
        tidy = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=table.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        whole = len(tidy) == body.count("\n") + (not body.endswith("\n"))  # no quote is left open
        if whole and ' "' not in body and not body.startswith("#") and "\n#" not in body:
            columns = (column.combine_chunks() for column in tidy.columns)
            return first_line + np.arange(len(tidy)), dict(enumerate(columns))
    except pa.ArrowInvalid:
        pass
    return _all_cells(table.in_memory())


def _all_cells(table: Table) -> tuple[Ints, dict[int, pa.Array]]:
    lines = np.array([line for line, _ in table.cells_at(0)], dtype=np.int64)
    texts = {i: [text for _, text in table.cells_at(i)] for i in _indices(table).values()}
    return lines, {index: pa.array(column, pa.string()) for index, column in texts.items()}


def _chunk(table: Table, lines: Ints, columns: dict[int, pa.Array]) -> Chunk:
    indices = _indices(table)
    encoded = columns[indices.pop("device_id")].cast(pa.string()).fill_null("").dictionary_encode()
    ids = pa.DictionaryArray.from_arrays(encoded.indices, _as_text(encoded.dictionary), safe=False)
    unreadable: dict[str, str] = {}
    values = {"outdoor_temp_c": np.full(len(ids), np.nan)}
    fault = np.zeros(len(ids), np.uint8)
    for name, index in indices.items():
        column, title = columns[index], table.header[index]
        if (numbers := _typed(name, column)) is None:
            numbers, faulty = _parsed(table, index, name, _as_text(column), lines)
            fault[faulty] = FAULTS.index(_IF_UNREADABLE[name])
            for row in faulty.tolist():
                if (device_id := ids[row].as_py()) not in unreadable:
                    cell = f"{str(column[row])[:40]!r} in column {title!r}"
                    unreadable[device_id] = f"{table.path}, line {lines[row]}: cannot read {cell}"
        values[name] = (
            numbers if name == "time" else in_standard_unit(numbers, table, index, _SIGNALS[name])
        )
    clocks, kwh, temp_c = Clocks(*values["time"]), values["energy_kwh"], values["outdoor_temp_c"]
    time_s = clocks.time_s
    if (undated := ~((time_s >= PLAUSIBLE_S[0]) & (time_s <= PLAUSIBLE_S[1]))).any():
        fault[undated & ~np.isnan(kwh)] = FAULTS.index("bad_time")
        time_s, kwh, temp_c = (np.where(undated, np.nan, each) for each in (time_s, kwh, temp_c))
    fields = {"time_s": time_s, "kwh": kwh, "temp_c": temp_c, "fault": fault, "sound_kwh": kwh}
    return Chunk(
        ids, fields | {"length_s": np.nan, "counter_kwh": np.nan}, clocks.offset_s, unreadable
    )


def _as_text(column: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def _typed(name: str, column: pa.Array) -> Floats | None:
    """Return the values of a column that needs no parsing, or None for any other.

    Times come as two rows, which are those of `Clocks`.
    """
    kind = column.type
    if name == "time" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        seconds = column.cast(pa.timestamp("s", "UTC"), safe=False).cast(pa.int64())
        offset_s = np.full(len(column), 0 if getattr(kind, "tz", None) else np.nan)
        return np.array([seconds.cast(pa.float64(), safe=False), offset_s])
    if name == "time" or not (pa.types.is_floating(kind) or pa.types.is_null(kind)):
        return None
    return np.asarray(column.cast(pa.float64(), safe=False), dtype=float)


def _parsed(
    table: Table, index: int, name: str, texts: pa.Array, lines: Ints
) -> tuple[Floats, Ints]:
    """Return the values, and the unreadable rows. Cells repeat, so each is parsed only once."""
    encoded = texts.dictionary_encode()
    distinct, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    first_lines = lines[np.unique(codes, return_index=True)[1]].tolist()
    once = replace(
        table, chunks=lambda _: iter([Cells(first_lines, {index: distinct})] * bool(distinct))
    )
    values = (
        np.array(TimeReader(once, index).read_all())
        if name == "time"
        else NumberReader(once, index).read_all()
    )
    filled = np.array([text.casefold() not in NO_VALUE_WORDS for text in distinct], dtype=bool)
    faulty = np.isnan(np.atleast_2d(values)[0]) & filled
    return values[..., codes], np.flatnonzero(faulty[codes])
