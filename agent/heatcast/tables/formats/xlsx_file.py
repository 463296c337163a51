"""Reads the table in an Excel workbook."""

import logging
from collections.abc import Sequence
from functools import cache
from itertools import chain, takewhile
from pathlib import Path

from openpyxl.utils import get_column_letter

from heatcast.core.errors import InputFileError
from heatcast.tables.base.table import NumberedRows, Table, columns_named, in_chunks
from heatcast.tables.formats.header import ALL_TIMES_OF_DAY, SEARCH_LINES, find_header, is_filler
from heatcast.tables.formats.workbook import Workbook

log = logging.getLogger(__name__)

EXCELS_LAST_ROW = 2**20
_CALCULATE = "a formula without a saved value. Open the workbook in Excel and save it"


def workbook_table(path: Path, *choices: Sequence[str], whole: bool = False) -> Table:
    """Return the table on the one visible sheet with its columns. Lines are the sheet's rows."""
    book = Workbook(path)
    tables, faults = {}, []
    for title in filter(book.visible.get, book.visible):
        try:
            tables[title] = _table(book, title, choices, whole)
        except InputFileError as fault:
            faults.append(str(fault))
    if len(tables) > 1:
        sheets = " and ".join(map(repr, tables))
        raise InputFileError(f"{path} has such a table on the sheets {sheets}; save each by itself")
    if not tables:
        hidden = ", ".join(repr(title) for title, visible in book.visible.items() if not visible)
        fault_text = max(faults, key=len, default=f"{path} is empty")
        raise InputFileError(fault_text + (hidden and f". Hidden sheets are not read: {hidden}"))
    return tables.popitem()[1]


def _table(book: Workbook, title: str, choices: Sequence[Sequence[str]], whole: bool) -> Table:
    path = book.path
    top = list(takewhile(lambda row: row.line <= SEARCH_LINES, book.rows(title)))
    cells = {row.line: row.cells for row in top}
    try:
        lines = [cells.get(line, []) for line in range(1, SEARCH_LINES + 1)]
        header = find_header(path, {None: lines}, choices)
    except InputFileError as fault:
        if any(row.uncalculated for row in top):
            raise InputFileError(f"{fault}. The sheet has {_CALCULATE}") from fault
        raise
    width, names = len(header.titles), set(chain(*choices))
    if whole:
        width = max(width, *(len(row.cells) for row in book.rows(title)))
    reads_all = ALL_TIMES_OF_DAY in names
    needed = {0, *(index for name in names for index in columns_named(header.titles, name))}
    warn_once = cache(log.warning)  # The rows are read many times.

    def rows() -> NumberedRows:
        first_formula: dict[int, int] = {}  # the line, by the column's index
        line = 0
        for line, row, uncalculated in book.rows(title):
            if line <= header.line:
                continue
            for index in uncalculated:
                first = first_formula.setdefault(index, line)
                text = f"{path}: cell {get_column_letter(index + 1)}{first} has {_CALCULATE}"
                if line > first and (reads_all or index in needed):  # One alone may be a total.
                    raise InputFileError(text)
                warn_once(f"{text}. Until then, such cells count as empty")
            if is_filler(row[:width], header.titles):
                continue
            for index in range(width, len(row)):
                if row[index].strip():
                    text = (
                        f"{path}: column {get_column_letter(index + 1)} has values but no heading"
                    )
                    if reads_all:
                        raise InputFileError(f"{text}, as in row {line}. Give it one, or clear it")
                    warn_once(f"{text}, and is not read")
            yield line, row + [""] * (width - len(row))
        if line == EXCELS_LAST_ROW:
            warn_once(f"{path} ends in Excel's last row, so Excel may have cut off the rest")

    return Table(
        path,
        header.titles + [""] * (width - len(header.titles)),
        None,
        in_chunks(rows, width),
        header.line,
        header.divisors,
        lines[: header.line],
    )
