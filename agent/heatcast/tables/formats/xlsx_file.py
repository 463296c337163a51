"""Reads the table in an Excel workbook."""

import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from heatcast.core.errors import InputFileError, reported_as
from heatcast.tables.base.table import NumberedRows, Table, in_chunks
from heatcast.tables.base.text import read_bytes, refuse_over
from heatcast.tables.formats.header import SEARCH_LINES, find_header, is_filler

_MAX_PACKED_BYTES = 64 * 2**20
_MAX_UNPACKED_BYTES = 2**30  # a full sheet with twenty columns
_MAX_ROWS = 2**20  # Excel's own limit

# openpyxl warns of styles and extensions, which mean nothing here.
warnings.filterwarnings("ignore", module="openpyxl")


def workbook_table(path: Path, *choices: Sequence[str]) -> Table:
    """Return the table on the one visible sheet with its columns. Lines are the sheet's rows."""
    content = io.BytesIO(read_bytes(path, _MAX_PACKED_BYTES))
    # For a damaged workbook, openpyxl lets through whatever its XML and zip readers raise.
    with reported_as(InputFileError, f"cannot read {path} as a workbook: ", Exception):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
    refuse_over(path, unpacked, _MAX_UNPACKED_BYTES)
    with reported_as(InputFileError, f"cannot read {path} as a workbook: ", Exception):
        book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
    tables, faults = {}, []
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            try:
                tables[sheet.title] = _table(path, sheet, choices)
            except InputFileError as fault:
                faults.append(str(fault))
    if len(tables) > 1:
        sheets = " and ".join(map(repr, tables))
        raise InputFileError(f"{path} has such a table on the sheets {sheets}; save each by itself")
    if not tables:
        raise InputFileError(max(faults, key=len, default=f"{path} is empty"))
    return tables.popitem()[1]


def _table(path: Path, sheet: Any, choices: Sequence[Sequence[str]]) -> Table:
    sheet.reset_dimensions()  # Many programs state a wrong size, which would cut the table short.

    def all_rows() -> Iterator[list[str]]:
        with reported_as(InputFileError, f"cannot read {path}: ", Exception):
            for row in islice(sheet.values, _MAX_ROWS):
                yield list(map(_as_text, row))

    header = find_header(path, {None: list(islice(all_rows(), SEARCH_LINES))}, choices)
    width = len(header.titles)

    def rows() -> NumberedRows:
        for line, row in islice(enumerate(all_rows(), 1), header.line, None):
            if not is_filler(row[:width], header.titles):
                yield line, row + [""] * (width - len(row))

    return Table(path, header.titles, None, in_chunks(rows, width), header.line, header.divisors)


def _as_text(value: object) -> str:
    """Return a cell as text, with times rounded to the second.

    Excel keeps times as fractions of a day, which are not exact.
    """
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value) - datetime.min
    elif isinstance(value, datetime) and value.year <= 1900:  # a time of day of 24:00
        value = timedelta(days=1)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime):
        rounded = value + timedelta(seconds=0.5)
        return rounded.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
