"""A report as an Excel workbook. docs/spreadsheets.md describes its sheets."""

import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

from msgspec.structs import asdict
from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from heatcast.core.errors import HeatcastError
from heatcast.core.plural import counted
from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.render import columns, wording
from heatcast.operator.render.columns import Row
from heatcast.operator.views.fleet import PumpRow, Report

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_MAX_ROWS = 2**20 - 1  # what a sheet holds under its header
_MIN_WIDTH = 18  # in characters; a narrower column shows a time as ###
# What XML cannot hold is written as _x0001_, and so is the _ of text that already looks like that.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_TIMES = "local_time and week_over_at are in the feeder's time zone. All other times are in UTC."


def as_workbook(report: Report, pumps: Iterable[PumpRow], what_if: WhatIf) -> bytes:
    """The content of an .xlsx file."""
    feeders = report.feeders
    if sum(len(feeder.week) for feeder in feeders) > _MAX_ROWS:
        raise HeatcastError(
            f"the week of {len(feeders):,} feeders has more rows than a sheet holds; use the CSV"
        )
    sheets: dict[str, Iterable[Row]] = {
        "Feeders": map(columns.of_feeder, feeders),
        "Months": chain.from_iterable(map(columns.of_months, feeders)),
        "Week": chain.from_iterable(map(columns.of_hours, feeders)),
        "Pumps": map(asdict, pumps),
        "Unmatched": columns.of_unmatched(report.unmatched),
        "Notes": ({"note": note} for note in _notes(report)),
    }
    if assumed := wording.assumptions(what_if):
        # As the first sheet, it is what the workbook opens at.
        sheets = {"What if": [{"These figures are a scenario": assumed}], **sheets}
    book = Workbook(write_only=True)
    for title, rows in sheets.items():
        _fill(book.create_sheet(title), iter(rows))
    book.save(content := io.BytesIO())
    return content.getvalue()


def _notes(report: Report) -> list[str]:
    feeders = report.feeders
    doubts = wording.by_doubt(feeders)
    return [
        f"These figures are as of {report.generated_at}.",
        _TIMES,
        *(f"{counted(len(some), 'feeder')} in doubt: {why}" for why, some in doubts.items()),
        *wording.design_caveats(feeders),
        *wording.week_caveats(feeders),
        *wording.weather_lines(feeders),
        *wording.notes_beside_doubts(report),
    ]


def _fill(sheet: Any, rows: Iterator[Row]) -> None:
    """The first row's keys become a header that stays in view, and can sort and filter."""
    if (first := next(rows, None)) is None:
        return
    sheet.freeze_panes = "B2"
    header = [WriteOnlyCell(sheet, column) for column in first]
    for number, (column, cell) in enumerate(zip(first, header, strict=True), 1):
        cell.font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(number)].width = max(len(column) + 4, _MIN_WIDTH)
    sheet.append(header)
    last_row = 1
    for row in chain([first], rows):
        sheet.append([_cell(sheet, column, value) for column, value in row.items()])
        last_row += 1
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(first))}{last_row}"


def _cell(sheet: Any, column: str, value: object) -> object:
    """The column's name tells a time from text, so a feeder may be called 2027-01."""
    if not isinstance(value, str):
        return value
    if column.endswith(("_at", "time", "stale_since")):
        return datetime.fromisoformat(value).replace(tzinfo=None)  # Excel knows no time zones
    if column.endswith(("month", "flagged_since")):
        cell = WriteOnlyCell(sheet, datetime.strptime(value, "%Y-%m"))
        cell.number_format = "yyyy-mm"
        return cell
    return _text(sheet, value)


def _text(sheet: Any, text: str) -> Cell:
    cell = WriteOnlyCell(sheet, _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text))
    cell.data_type = "s"  # openpyxl takes =1+1 for a formula, and #N/A for an error
    cell.quotePrefix = True  # it stays text when someone edits the cell
    return cell
