"""Finds the table in a CSV or Parquet file, and hands out its cells as text."""

import csv
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from heatcast.core.errors import InputFileError, reported_as
from heatcast.files.text import read_text

MAX_BYTES = 256 * 2**20  # the whole text is held in memory
_HEADER_SEARCH_LINES = 100  # room for the titles and notes above a header
_SEPARATORS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")

Cells = Iterator[tuple[int, str]]  # with their line numbers
Rows = Iterator[tuple[int, list[str]]]


def column_key(name: str) -> str:
    """Column names match whatever their case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


@dataclass(frozen=True)
class Table:
    """Cells are read afresh each time, so a long file costs little more than its text."""

    path: Path
    header: list[str]
    separator: str | None  # None in Parquet
    cells_at: Callable[[int], Cells]
    header_line: int = 0
    rows: Callable[[], Rows] | None = None  # None in Parquet

    def in_memory(self) -> "Table":
        """For a wide table, which would take long to read once for each column."""
        if self.rows is None:
            return self
        rows = [(line, list(map(sys.intern, row))) for line, row in self.rows()]
        return replace(self, cells_at=partial(_column, lambda: iter(rows)))

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.header)

    def cells(self, name: str) -> Cells:
        found = [i for i, title in enumerate(self.header) if column_key(title) == column_key(name)]
        if len(found) != 1:
            problem = f"{len(found)} columns named" if found else "no column"
            raise InputFileError(
                f"{self.path} has {problem} {name!r}; its columns are {', '.join(self.header)}"
            )
        return self.cells_at(found[0])


def open_table(path: Path, columns: Sequence[str], or_else: Sequence[str] = ()) -> Table:
    """Open the table whose header has `columns`, or else `or_else`, below any title lines."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return _open_parquet(path)
    refuse_packed(path)
    return table_in(path, read_text(path, MAX_BYTES), columns, or_else)


def refuse_packed(path: Path) -> None:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip"):
        raise InputFileError(f"{path}: save or unpack it as CSV")


def table_in(
    path: Path, text: str, columns: Sequence[str], or_else: Sequence[str] = (), left_out: int = 0
) -> Table:
    """`left_out` counts the file's lines between the header and the rows that `text` has."""
    header_line, separator, header = _find_header(path, text, columns, or_else)
    keys = [column_key(title) for title in header]

    def rows() -> Rows:
        lines = islice(_lines(text), header_line, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                line = header_line + left_out + reader.line_num
                if not "".join(row).strip() or row[0].startswith("#"):
                    continue
                if row[0].strip() == header[0] and list(map(column_key, row[: len(keys)])) == keys:
                    continue  # files that were joined repeat their header
                if len(row) > len(header) and "".join(row[len(header) :]).strip():
                    raise InputFileError(
                        f"{path}, line {line}: {len(row)} cells under {len(header)} column names. "
                        f"A value that holds {separator!r} needs quotes"
                    )
                yield line, row
        except csv.Error as error:
            line = header_line + left_out + reader.line_num
            raise InputFileError(f"{path}, line {line}: broken quoting ({error})") from error

    return Table(path, header, separator, partial(_column, rows), header_line, rows)


def _column(rows: Callable[[], Rows], index: int) -> Cells:
    return ((line, row[index].strip() if index < len(row) else "") for line, row in rows())


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _find_header(
    path: Path, text: str, columns: Sequence[str], or_else: Sequence[str]
) -> tuple[int, str, list[str]]:
    wanted = {column_key(name) for name in columns}
    instead = {column_key(name) for name in or_else}
    closest: list[str] = []
    closest_rank = (0, 0)
    for number, line in enumerate(islice(_lines(text), _HEADER_SEARCH_LINES), 1):
        for separator in _SEPARATORS:
            (row,) = csv.reader([line[:65536]], delimiter=separator, skipinitialspace=True)
            header = [title.strip() for title in row]
            while header and not header[-1]:
                header.pop()
            keys = set(map(column_key, header))
            found = wanted & keys
            if (found == wanted and len(header) > 1) or (instead and keys >= instead):
                return number, separator, header
            if (len(found), len(header)) > closest_rank and not line.startswith("#"):
                closest = header
                closest_rank = (len(found), len(header))
    if not closest:
        raise InputFileError(f"{path} is empty")
    missing = [name for name in columns if column_key(name) not in map(column_key, closest)]
    raise InputFileError(
        f"{path} has no column {', '.join(map(repr, missing or columns))}; "
        f"its columns seem to be {', '.join(closest)[:500]}"
    )


def _open_parquet(path: Path) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise InputFileError(f"{path}: reading Parquet needs heatcast's `parquet` extra") from error
    unreadable = (OSError, pyarrow.ArrowException)
    with reported_as(InputFileError, f"cannot read {path}: ", *unreadable):
        file = pyarrow.parquet.ParquetFile(path)
    header = file.schema_arrow.names

    def cells_at(index: int) -> Cells:
        batches = file.iter_batches(columns=[header[index]])
        texts = (t for batch in batches for t in batch[0].cast(pyarrow.string()).to_pylist())
        prefix = f"cannot read column {header[index]!r} of {path}: "
        with reported_as(InputFileError, prefix, *unreadable):
            yield from ((row, text or "") for row, text in enumerate(texts, 1))

    return Table(path, header, None, cells_at)
