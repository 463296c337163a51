"""Works out from its first lines how a very large CSV file is written, and cuts it into chunks."""

import io
import re
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import DateOrder
from heatcast.files.columns import DecimalMark, date_order, decimal_mark
from heatcast.files.table import column_key, refuse_packed, table_in
from heatcast_trainer.virtual_meter.layout import CATEGORIES, CHANNELS, DEVICE, LOAD, PERIOD, TIME

CHUNK_BYTES = 30 * 2**20  # from 32 MiB, buffers come fresh from the system each time, which is slow
_HEAD_BYTES = _MAX_LINE_BYTES = 2**20
_NEEDED = (DEVICE, TIME, *CHANNELS)
_KNOWN = {column_key(name): name for name in (*_NEEDED, LOAD, PERIOD, *CATEGORIES)}


@dataclass(frozen=True)
class Dialect:
    path: Path
    header_line: int
    columns: tuple[str, ...]  # by the layout's names, where they have one
    separator: str
    decimal: DecimalMark
    date_order: DateOrder | None


@dataclass(frozen=True)
class Chunk:
    """Whole lines."""

    number: int
    start: int
    end: int


def survey(path: Path) -> tuple[Dialect, list[Chunk]]:
    refuse_packed(path)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES) + _rest_of_line(path, file)
        if b"\0" in head[:8]:
            raise InputFileError(f"{path} is not plain CSV in UTF-8; save or unpack it as that")
        if b"\r" in head and b"\n" not in head:
            raise InputFileError(f"{path} ends its lines with CR alone; save it with LF or CRLF")
        dialect = _dialect(path, head.decode("utf-8-sig", "replace"))
        edges, size = (
            [sum(map(len, islice(io.BytesIO(head), dialect.header_line)))],
            file.seek(0, 2),
        )
        while edges[-1] < size:
            start = file.seek(min(edges[-1] + CHUNK_BYTES, size))
            edges.append(start + len(_rest_of_line(path, file)))
    return dialect, [Chunk(number, *ends) for number, ends in enumerate(pairwise(edges))]


def _rest_of_line(path: Path, file: io.BufferedReader) -> bytes:
    rest = file.readline(_MAX_LINE_BYTES)
    if len(rest) == _MAX_LINE_BYTES:
        raise InputFileError(f"{path} has a line of over 1 MiB, at byte {file.tell():,}")
    return rest


def _dialect(path: Path, head: str) -> Dialect:
    table = table_in(path, head, _NEEDED)
    assert table.separator is not None
    columns = [_KNOWN.get(column_key(title), f"#{i}") for i, title in enumerate(table.header)]
    if twice := {name for name in columns if columns.count(name) > 1}:
        raise InputFileError(f"{path} has two columns named {min(twice)}")
    # A damaged line must not stop the survey; it is reported with the other bad rows.
    lines = head.split("\n")
    header, *rows = lines[table.header_line - 1 :]
    sound = (row for row in rows if _cell_count(row, table.separator) == len(columns))
    sample = table_in(path, "\n".join([header, *islice(sound, 1000)]), _NEEDED)
    try:
        order = date_order(sample, TIME)
    except InputFileError:
        order = None  # each ambiguous date is then a bad row, with that as its cause
    return Dialect(
        path, table.header_line, tuple(columns), table.separator, decimal_mark(sample, "t1"), order
    )


def _cell_count(line: str, separator: str) -> int:
    unquoted = re.sub(r'"[^"]*"(?=\s*($|[,;\t|]))', "0", line.strip())
    return 0 if '"' in unquoted else unquoted.rstrip(separator).count(separator) + 1
