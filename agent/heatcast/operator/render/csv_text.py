"""Writes a report, the track record and the models in use as CSV."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import astuple

from heatcast.core.message import Forecast
from heatcast.operator.render import columns
from heatcast.operator.render.columns import Column
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import GatewayModel, Models, PumpLoad, PumpMonth, Report
from heatcast.operator.views.track_record import TrackRecord, TrackRecordMonth, TrackRecordPeak
from heatcast.tables.base.text import as_text

_PEAK_NAMES = [f"peak_{name}" for name in TrackRecordPeak.__struct_fields__]
_TRACK_RECORD_NAMES = [
    "feeder",
    "feeder_pumps",
    *TrackRecordMonth.__struct_fields__[:-1],
    *_PEAK_NAMES,
]


def by_month(report: Report) -> str:
    """Return a row for each feeder and month."""
    return _by_feeder(report, columns.MONTH_CSV, columns.MONTH, columns.month_rows)


def by_hour(report: Report) -> str:
    """Return a row for each feeder and hour of the week."""
    return _by_feeder(report, columns.HOUR_CSV, columns.HOUR, columns.hour_rows)


def unmatched(report: Report) -> str:
    """Return a row for each name that matches nothing."""
    return _written(columns.UnmatchedRow._fields, columns.unmatched_rows(report.unmatched))


def timetabled(forecasts: Iterable[Forecast]) -> str:
    """Return a row for each forecast and month."""
    fields = "pump_id", "feeder", "timetabled_at", "issued_at", "status", "model"
    rows = (
        [*(getattr(each, f) for f in fields), m.month, *astuple(m.energy_kwh), m.peak_kw]
        for each in forecasts
        for m in each.months
    )
    return _written(
        [*fields, "month", "mean_kwh", "p10_kwh", "p50_kwh", "p90_kwh", "peak_kw"], rows
    )


def track_record(found: TrackRecord) -> str:
    """Return a row for each feeder and past month."""
    no_peak = [None] * len(_PEAK_NAMES)
    rows = (
        [
            feeder.feeder,
            feeder.pumps,
            *astuple(month)[:-1],
            *(astuple(month.peak) if month.peak else no_peak),
        ]
        for feeder in found.feeders
        for month in feeder.months
    )
    return _written(_TRACK_RECORD_NAMES, rows)


def models(found: Models) -> str:
    """Return a row for each gateway."""
    return _written(GatewayModel.__struct_fields__, map(astuple, found.gateways))


def pump_loads(loads: Iterable[PumpLoad]) -> str:
    """Return a row for each pump and hour of its planning day."""
    return _written(PumpLoad.__struct_fields__, map(astuple, loads))


def pump_months(months: Iterable[PumpMonth]) -> str:
    """Return a row for each pump and month."""
    return _written(PumpMonth.__struct_fields__, map(astuple, months))


def _by_feeder(
    report: Report,
    layout: Sequence[Column],
    own: Sequence[Column],
    rows_of: Callable[[Feeder], Iterable[object]],
) -> str:
    """Return each feeder's rows. Columns that are not the rows' `own` repeat the feeder's."""
    own_places = [(layout.index(column), column) for column in own]

    def rows() -> Iterator[list[object]]:
        for feeder in report.feeders:
            cells = [None if column in own else column.value(feeder) for column in layout]
            for row in rows_of(feeder):
                for place, column in own_places:
                    cells[place] = column.value(row)
                yield cells

    return _written([column.name for column in layout], rows())


def _written(names: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(names)
    writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue()
