"""Reads one file of readings, CSV or Parquet, a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.files.columns import read_numbers, read_times
from heatcast.files.table import Table, column_key, refuse_packed, table_in
from heatcast.files.text import text_blocks

_COLUMNS = ("device_id", "time", "energy_kwh", "outdoor_temp_c")
_NEEDED = _COLUMNS[:3]
_BLOCK_ROWS = 2**18  # of Parquet
_BLOCK_CHARACTERS = 2**23  # of CSV


@dataclass(frozen=True)
class Block:
    """Rows in the file's order. A cell that is empty or unreadable is NaN."""

    ids: pa.Array
    time_s: Floats
    kwh: Floats
    temp_c: Floats
    unreadable: dict[str, str] = field(default_factory=dict)  # a cell of each device that has any


def read_blocks(path: Path) -> Iterator[Block]:
    """Raises InputFileError."""
    try:
        yield from _parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _csv(path)
    except (OSError, pa.ArrowException) as error:
        raise InputFileError(f"cannot read {path}: {error}") from error


def _parquet(path: Path) -> Iterator[Block]:
    with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            return
        titles = _titles(path, file.schema_arrow.names)
        first_row = 1
        for batch in file.iter_batches(_BLOCK_ROWS, columns=list(titles.values())):
            rows = first_row + np.arange(len(batch))
            yield _block(path, None, rows, {name: batch[title] for name, title in titles.items()})
            first_row += len(batch)


def _csv(path: Path) -> Iterator[Block]:
    refuse_packed(path)
    blocks = text_blocks(path, _BLOCK_CHARACTERS)
    if not (first := next(blocks)).strip():
        return
    start = table_in(path, first, _NEEDED)
    titles = _titles(path, start.header)
    *top, body = first.replace("\r\n", "\n").replace("\r", "\n").split("\n", start.header_line)
    if len(top) < start.header_line:
        return
    lines_read = 0
    for text in chain([body], blocks):
        table = table_in(path, "\n".join([*top, text]), _NEEDED, left_out=lines_read)
        lines, cells = _cells(table, text, start.header_line + lines_read + 1)
        columns = {name: cells[table.header.index(title)] for name, title in titles.items()}
        yield _block(path, table.separator, lines, columns)
        lines_read += text.count("\n")


def _titles(path: Path, header: list[str]) -> dict[str, str]:
    """How the file spells each of our columns that it has."""
    titles = {}
    for name in _COLUMNS:
        found = [title for title in header if column_key(title) == column_key(name)]
        if len(found) > 1 or (not found and name in _NEEDED):
            problem = f"{len(found)} columns named" if found else "no column"
            raise InputFileError(f"{path} has {problem} {name}; it has {', '.join(header)}")
        if found:
            titles[name] = found[0]
    return titles


def _cells(table: Table, body: str, first_line: int) -> tuple[Ints, list[pa.Array]]:
    """The rows' line numbers, and each column as text. Arrow is fast, but needs tidy rows."""
    names = list(map(str, range(len(table.header))))
    try:
        tidy = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=table.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        whole = len(tidy) == body.count("\n") + (not body.endswith("\n"))  # no quote is left open
        if whole and ' "' not in body:
            return first_line + np.arange(len(tidy)), [c.combine_chunks() for c in tidy.columns]
    except pa.ArrowInvalid:
        pass
    table = table.in_memory()
    lines = np.array([line for line, _ in table.cells_at(0)], dtype=np.int64)
    texts = ([text for _, text in table.cells_at(index)] for index in range(len(names)))
    return lines, [pa.array(column, pa.string()) for column in texts]


def _block(path: Path, separator: str | None, lines: Ints, columns: dict[str, pa.Array]) -> Block:
    ids = _as_text(columns["device_id"])
    unreadable: dict[str, str] = {}
    values = []
    for name in _COLUMNS[1:]:
        column = columns.get(name, pa.nulls(len(ids)))
        if (numbers := _typed(name, column)) is None:
            numbers, faulty = _parsed(path, separator, name, _as_text(column), lines)
            for row in faulty.tolist():
                if (device_id := ids[row].as_py()) not in unreadable:
                    cell = f"{str(column[row])[:40]!r} in column {name!r}"
                    unreadable[device_id] = f"{path}, line {lines[row]}: cannot read {cell}"
        values.append(numbers)
    time_s, kwh, temp_c = values
    return Block(ids, time_s, kwh, temp_c, unreadable)


def _as_text(column: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def _typed(name: str, column: pa.Array) -> Floats | None:
    """The values of a column that needs no parsing."""
    kind = column.type
    if name == "time" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        column = column.cast(pa.timestamp("s", "UTC"), safe=False).cast(pa.int64())
    elif name == "time" or not (pa.types.is_floating(kind) or pa.types.is_null(kind)):
        return None
    return np.asarray(column.cast(pa.float64(), safe=False), dtype=float)


def _parsed(
    path: Path, separator: str | None, name: str, texts: pa.Array, lines: Ints
) -> tuple[Floats, Ints]:
    """The values, and the rows that cannot be read. Cells repeat, so each is parsed only once."""
    encoded = texts.dictionary_encode()
    distinct, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    first_lines = lines[np.unique(codes, return_index=True)[1]].tolist()
    table = Table(path, [name], separator, lambda _: zip(first_lines, distinct, strict=True))
    values = (read_times if name == "time" else read_numbers)(table, name).values
    filled = np.array([text.casefold() not in NO_VALUE_WORDS for text in distinct], dtype=bool)
    return values[codes], np.flatnonzero((np.isnan(values) & filled)[codes])
