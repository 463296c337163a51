"""Writes a report as an Excel workbook. docs/reference/outputs.md describes its sheets."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from heatcast.core.errors import HeatcastError
from heatcast.core.plural import counted
from heatcast.core.timestamps import moment
from heatcast.forecast.hourly.week import WEEK_HOURS
from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.render import columns, tree, wording
from heatcast.operator.render.columns import Column
from heatcast.operator.render.notes import on_report
from heatcast.operator.render.scenario import as_asked
from heatcast.operator.views.fleet import PumpRow, Report

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_MAX_ROWS = 2**20 - 1  # what a sheet holds under its header
_MIN_WIDTH = 18  # in characters; a narrower column shows a time as ###
# What XML cannot hold is written as _x0001_, and so is the _ of text that already looks like that.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_TIMES = (
    "local_time, week_over_at and outlook_peak_at are in the feeder's time zone. All other times "
    "are in UTC."
)
_LEVELS = (
    "A parent's figures include all below it, so add up only the rows without a parent. Feeders "
    "share their parent's room. The rows whose own_verdict is over are the ones to reinforce."
)
_IN_SPELL = (
    "The feeders' order, verdicts, peaks, room and growth are for this spell. The columns that "
    "begin with worst_spell give them without it."
)


def as_workbook(report: Report, pumps: Iterable[PumpRow], what_if: WhatIf) -> bytes:
    """Return the content of an .xlsx file that holds the report."""
    report = as_asked(report)
    feeders = report.feeders
    beside = columns.WORST_SPELL if wording.asked_spell(what_if) else ()
    varying = [feeder for feeder in feeders if not feeder.is_flat]
    check_size(len(varying))
    sheets: dict[str, tuple[Sequence[Column], Iterable[object]]] = {
        "Feeders": ([*columns.in_files(columns.FEEDER), *beside], feeders),
        "Months": (columns.MONTH, chain.from_iterable(map(columns.month_rows, feeders))),
        "Week": (columns.HOUR, chain.from_iterable(map(columns.hour_rows, varying))),
        "Pumps": (columns.PUMP, pumps),
        "Unmatched": (columns.UNMATCHED, columns.unmatched_rows(report.unmatched)),
        "Notes": _lines("note", _notes(report)),
    }
    if report.requests:
        sheets = {"Requests": (columns.ANSWER, report.requests), **sheets}
    if assumed := wording.assumptions(what_if):
        # As the first sheet, it is what the workbook opens at.
        lines = [assumed, _IN_SPELL] if beside else [assumed]
        sheets = {"What if": _lines("These figures are a scenario", lines), **sheets}
    book = Workbook(write_only=True)
    for title, (layout, rows) in sheets.items():
        _fill(book.create_sheet(title), layout, iter(rows))
    book.save(content := io.BytesIO())
    return content.getvalue()


def check_size(feeders: int) -> None:
    """Raise HeatcastError unless a sheet holds the week of so many feeders."""
    if feeders * WEEK_HOURS > _MAX_ROWS:
        raise HeatcastError(
            f"the week of {feeders:,} feeders has more rows than a sheet holds; use the CSV"
        )


class _Line(NamedTuple):
    text: str


def _lines(heading: str, texts: Iterable[str]) -> tuple[list[Column], Iterable[_Line]]:
    """Return a sheet of one column."""
    return [Column(heading, "text")], map(_Line, texts)


def _notes(report: Report) -> list[str]:
    notes = on_report(report)
    return [
        f"These figures are as of {moment(report.generated_at)}.",
        _TIMES,
        *[_LEVELS] * tree.has_levels(report.feeders),
        *(f"{counted(len(some), 'feeder')} in doubt: {why}" for why, some in notes.doubts.items()),
        *notes.foreseen,
        *notes.design,
        *notes.week,
        *notes.weather,
        *notes.fleet,
    ]


def _fill(sheet: Any, layout: Sequence[Column], rows: Iterator[object]) -> None:
    """Write the rows under a header that stays in view, and can sort and filter."""
    if (first := next(rows, None)) is None:
        return
    sheet.freeze_panes = "B2"
    header = [WriteOnlyCell(sheet, column.name) for column in layout]
    for number, (column, cell) in enumerate(zip(layout, header, strict=True), 1):
        cell.font = Font(bold=True)
        width = max(len(column.name) + 4, _MIN_WIDTH)
        sheet.column_dimensions[get_column_letter(number)].width = width
    sheet.append(header)
    last_row = 1
    for row in chain([first], rows):
        sheet.append([_cell(sheet, column, column.value(row)) for column in layout])
        last_row += 1
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(layout))}{last_row}"


def _cell(sheet: Any, column: Column, value: object) -> object:
    if not isinstance(value, str):
        return value
    if column.kind == "time":
        return datetime.fromisoformat(value).replace(tzinfo=None)  # Excel knows no time zones
    if column.kind == "month":
        cell = WriteOnlyCell(sheet, datetime.strptime(value, "%Y-%m"))
        cell.number_format = "yyyy-mm"
        return cell
    return _text(sheet, value)


def _text(sheet: Any, text: str) -> Cell:
    cell = WriteOnlyCell(sheet, _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text))
    cell.data_type = "s"  # openpyxl takes =1+1 for a formula, and #N/A for an error
    cell.quotePrefix = True  # it stays text when someone edits the cell
    return cell
