"""Reads the table in a CSV file."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from heatcast.core.errors import InputFileError
from heatcast.tables.base.table import NumberedRows, Table, in_chunks
from heatcast.tables.base.text import decoded_chunks, file_codec
from heatcast.tables.formats.header import SEARCH_LINES, find_header, is_filler

MAX_STREAMED_BYTES = 2**31  # a row a minute, with thirty columns, for ten years
_SEPARATORS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def table_in(path: Path, text: str, *choices: Sequence[str], left_out: int = 0) -> Table:
    """Return the table in a file's `text`.

    `left_out` counts the file's lines between the header and the rows that `text` has.
    """
    return _table(path, lambda: (match[0] for match in _LINE.finditer(text)), choices, left_out)


def streamed_table(path: Path, encoding: str, *choices: Sequence[str]) -> Table:
    """Return a table that is read from the disk each time."""
    codec = file_codec(path, encoding, MAX_STREAMED_BYTES)

    def lines() -> Iterator[str]:
        return chain.from_iterable(map(io.StringIO, decoded_chunks(path, 2**18, codec)))

    return _table(path, lines, choices, 0)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # With the wrong separator, a long line is one oversized cell.
        return [line[:1000]]


def _table(
    path: Path, lines: Callable[[], Iterator[str]], choices: Sequence[Sequence[str]], left_out: int
) -> Table:
    top = list(islice(lines(), SEARCH_LINES))
    tops: dict[str | None, list[list[str]]] = {
        mark: [_cells(line, mark) for line in top] for mark in _SEPARATORS
    }
    header_line, separator, titles, divisors = find_header(path, tops, choices)
    width, above = len(titles), header_line + left_out
    unusual = {"", " ", "#", titles[0][:1]}  # as a row's first character

    def rows() -> NumberedRows:
        body = islice(lines(), header_line, None)
        reader = csv.reader(body, delimiter=str(separator), skipinitialspace=True, strict=True)
        line = above  # on which the last whole row ended
        try:
            for row in reader:
                line = above + reader.line_num
                if len(row) != width or row[0][:1] in unusual:
                    if is_filler(row, titles):
                        continue
                    if "".join(row[width:]).strip():
                        raise InputFileError(
                            f"{path}, line {line}: {len(row)} cells under "
                            f"{width} column names. A value that holds {separator!r} needs quotes, "
                            "and each column a heading"
                        )
                    row += [""] * (width - len(row))
                yield line, row
        except csv.Error as error:  # An open quote is noticed only at the end of the file.
            raise InputFileError(f"{path}, line {line + 1}: broken quoting ({error})") from error

    return Table(
        path,
        titles,
        separator,
        in_chunks(rows, width),
        header_line,
        divisors,
        tops[separator][:header_line],
    )
