"""A report as CSV. Scripts may count columns, so new ones go at the end."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence

from heatcast.operator.render import columns as report_rows
from heatcast.operator.render.columns import Row
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import Report
from heatcast.tables.base.text import as_text

_MONTH_COLUMNS = (
    *("feeder", "pumps", "stale_pumps", "month", "mean_kwh", "p10_kwh", "p50_kwh", "p90_kwh"),
    *("mean_kw", "peak_kw", "headroom_kw", "normal_peak_kw", "design_cold_peak_kw"),
    *("design_cold_headroom_kw", "capacity_kw", "other_load_kw"),
    *("planning_peak_kw", "likely_peak_kw", "planning_headroom_kw", "verdict"),
    *("spell", "spell_temp_c", "design_temp_source", "unreported_pumps", "meter_data_pumps"),
    *("meter_data_issued_at", "meter_data_last_reading_at", "week_over_at", "week_rests_on"),
    *("scenario_temp_c", "scenario_peak_kw", "scenario_peak_p90_kw", "scenario_headroom_kw"),
    *("planning_peak_hour", "room_for_pumps", "added_pumps", "over_in_year", "implausible_pumps"),
    *("household_kw", "scenario_once_in_years", "scenario_verdict", "doubts"),
)
_HOUR_COLUMNS = (
    *("feeder", "local_time", "time", "temp_c", "mean_kw", "p10_kw", "p90_kw"),
    *("headroom_kw", "capacity_kw", "other_load_kw", "week_rests_on", "added_pumps", "doubts"),
)


def by_month(report: Report) -> str:
    """A row for each feeder and month."""
    return _written(_MONTH_COLUMNS, _with_feeders(report, report_rows.of_months))


def by_hour(report: Report) -> str:
    """A row for each feeder and hour of the week."""
    return _written(_HOUR_COLUMNS, _with_feeders(report, report_rows.of_hours))


def unmatched(report: Report) -> str:
    """A row for each name that matches nothing."""
    return _written(("name", "list"), map(_as_texts, report_rows.of_unmatched(report.unmatched)))


def _with_feeders(report: Report, rows_of: Callable[[Feeder], Iterable[Row]]) -> Iterator[Row]:
    """A column that a row lacks repeats the feeder's own."""
    for feeder in report.feeders:
        whole = _as_texts(report_rows.of_feeder(feeder))
        yield from ({**whole, **row, "feeder": whole["feeder"]} for row in rows_of(feeder))


def _as_texts(row: Row) -> Row:
    return {name: as_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()}


def _written(columns: Sequence[str], rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
