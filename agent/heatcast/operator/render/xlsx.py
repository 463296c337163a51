"""Writes a report as an Excel workbook. docs/reference/outputs.md describes its sheets."""

import io
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from heatcast.core.errors import HeatcastError, reported_as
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
_FORMATS: dict[str, dict[str, object]] = {
    "header": {"bold": True},
    "time": {"num_format": "yyyy-mm-dd h:mm:ss"},
    "month": {"num_format": "yyyy-mm"},
    "text": {"quote_prefix": True},  # It stays text when someone edits the cell.
}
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
    prefix = "cannot write the workbook's temporary files (TMPDIR names another place): "
    with (
        reported_as(HeatcastError, prefix, OSError, FileCreateError),
        TemporaryDirectory(prefix="heatcast-") as scratch,
    ):
        book = Workbook(content := io.BytesIO(), {"constant_memory": True, "tmpdir": scratch})
        formats = {kind: book.add_format(each) for kind, each in _FORMATS.items()}
        for title, (layout, rows) in sheets.items():
            _fill(book.add_worksheet(title), formats, layout, rows)
        book.close()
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


def _fill(
    sheet: Any, formats: dict[str, Any], layout: Sequence[Column], rows: Iterable[object]
) -> None:
    """Write the rows under a header that stays in view, and can sort and filter."""
    number = 0
    for number, row in enumerate(rows, 1):
        if number > _MAX_ROWS:
            raise HeatcastError(f"{sheet.name} has more rows than a sheet holds; use the CSV")
        for place, column in enumerate(layout if number == 1 else ()):
            sheet.write_string(0, place, column.name, formats["header"])
            sheet.set_column(place, place, max(len(column.name) + 4, _MIN_WIDTH))
        for place, column in enumerate(layout):
            if not isinstance(value := column.value(row), str):
                sheet.write(number, place, value)
            elif column.kind in ("time", "month"):
                sheet.write_datetime(number, place, _moment(value), formats[column.kind])
            else:  # `write` would take =1+1 for a formula, and an address for a link.
                sheet.write_string(number, place, value, formats["text"])
    if number:
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, number, len(layout) - 1)


def _moment(text: str) -> datetime:
    """Return a time or a month's start without its zone, since Excel knows none."""
    return datetime.fromisoformat(text if "T" in text else f"{text}-01").replace(tzinfo=None)
