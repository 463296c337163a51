"""Works out from its first lines how a very large CSV file is written, and cuts it into chunks."""

import io
import re
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import DateOrder
from heatcast.tables.base.names import column_key
from heatcast.tables.columns.numbers import DecimalMark, decimal_mark
from heatcast.tables.columns.times import date_order
from heatcast.tables.formats.csv_file import table_in
from heatcast.tables.formats.opening import refuse_packed
from heatcast_trainer.virtual_meter.layout import CATEGORIES, CHANNELS, DEVICE, LOAD, PERIOD, TIME

# From 32 MiB, buffers come fresh from the system each time, which is slow.
CHUNK_BYTES = 30 * 2**20
_HEAD_BYTES = 2**20
_MAX_LINE_BYTES = 2**20
_SAMPLE_ROWS = 1000
# Polars reads these itself. Other times go through heatcast's slower `parse_time`.
_TIME_FORMATS = {"Z": "%Y-%m-%dT%H:%M:%SZ", "C": "%Y-%m-%d %H:%M:%S UTC"}  # by the last letter
_BARE_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_NEEDED = (DEVICE, TIME, *CHANNELS)
_KNOWN = {column_key(name): name for name in (*_NEEDED, LOAD, PERIOD, *CATEGORIES)}


@dataclass(frozen=True)
class Dialect:
    """Says how a CSV file of 5-minute rows is written."""

    path: Path
    header_line: int
    columns: tuple[str, ...]  # by the layout's names, where they have one
    separator: str
    decimal: DecimalMark
    date_order: DateOrder | None
    time_format: str  # the likeliest, for strptime
    in_order: bool  # by device or by time, as far as the first rows show

    @property
    def bare_decimal_comma(self) -> bool:
        """Return whether numbers have a decimal comma that needs no quotes."""
        return self.decimal == "comma" and self.separator != ","


def read_dialect(path: Path) -> Dialect:
    refuse_packed(path)
    with path.open("rb") as file:
        head = (file.read(_HEAD_BYTES) + _rest_of_line(path, file)).decode("utf-8-sig", "replace")
    if "\N{REPLACEMENT CHARACTER}" in head[:2]:  # as in the first bytes of UTF-16 and gzip
        raise InputFileError(f"{path} is not plain CSV in UTF-8; save or unpack it as that")
    if "\r" in head and "\n" not in head:
        raise InputFileError(f"{path} ends its lines with CR alone; save it with LF or CRLF")
    table = table_in(path, head, _NEEDED)
    assert table.separator is not None
    columns = tuple(_KNOWN.get(column_key(title), f"#{i}") for i, title in enumerate(table.header))
    if twice := {name for name in columns if columns.count(name) > 1}:
        raise InputFileError(f"{path} has two columns named {min(twice)}")
    # A damaged line must not stop this; it is reported with the other bad rows.
    header, *rows = head.split("\n")[table.header_line - 1 :]
    sound = (row for row in rows if _cell_count(row, table.separator) == len(columns))
    sample = table_in(path, "\n".join([header, *islice(sound, _SAMPLE_ROWS)]), _NEEDED)
    try:
        order = date_order(sample, sample.index(TIME))
    except InputFileError:
        order = None  # Each ambiguous date is then a bad row, with that as its cause.
    _, first_time = next(sample.cells(TIME), (0, ""))
    time_format = _TIME_FORMATS.get(first_time[-1:], _BARE_TIME_FORMAT)
    decimal = decimal_mark(sample, sample.index("t1"))
    ids, times = ([text for _, text in sample.cells(name)] for name in (DEVICE, TIME))
    in_order = _mostly_repeats(ids) or _mostly_repeats([text[:10] for text in times])
    return Dialect(
        path, table.header_line, columns, table.separator, decimal, order, time_format, in_order
    )


def _mostly_repeats(texts: list[str]) -> bool:
    return sum(a == b for a, b in pairwise(texts)) > 0.9 * len(texts)


def chunks_of(dialect: Dialect) -> list[range]:
    """Return the bytes below the header as ranges of whole lines."""
    size = dialect.path.stat().st_size
    with dialect.path.open("rb") as file:
        edges = [sum(map(len, islice(file, dialect.header_line)))]
        while edges[-1] < size:
            start = file.seek(min(edges[-1] + CHUNK_BYTES, size))
            edges.append(start + len(_rest_of_line(dialect.path, file)))
    if len(edges) == 1:
        raise InputFileError(f"{dialect.path} holds no rows")
    return [range(*ends) for ends in pairwise(edges)]


def _rest_of_line(path: Path, file: io.BufferedReader) -> bytes:
    rest = file.readline(_MAX_LINE_BYTES)
    if len(rest) == _MAX_LINE_BYTES:
        raise InputFileError(f"{path} has a line of over 1 MiB, at byte {file.tell():,}")
    return rest


def _cell_count(line: str, separator: str) -> int:
    unquoted = re.sub(r'"[^"]*"(?=\s*($|[,;\t|]))', "0", line.strip())
    return 0 if '"' in unquoted else unquoted.rstrip(separator).count(separator) + 1
