"""Writes a report, the track record and the models in use as CSV.

Each function gives the text some rows at a time, since a large fleet's would not fit in memory.
"""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import astuple

from heatcast.core.batching import in_parts
from heatcast.core.message import Forecast
from heatcast.operator.render import columns
from heatcast.operator.render.columns import Column
from heatcast.operator.views.feeder import Feeder
from heatcast.operator.views.fleet import GatewayModel, Models, PumpLoad, PumpMonth, Report
from heatcast.operator.views.track_record import TrackRecord, TrackRecordMonth, TrackRecordPeak
from heatcast.tables.base.text import as_text

Lines = Iterator[str]

_PEAK_NAMES = [f"peak_{name}" for name in TrackRecordPeak.__struct_fields__]
_TRACK_RECORD_NAMES = [
    "feeder",
    "feeder_pumps",
    *TrackRecordMonth.__struct_fields__[:-1],
    *_PEAK_NAMES,
]


def by_month(report: Report) -> Lines:
    """Return a row for each feeder and month."""
    return _by_feeder(report, columns.MONTH_CSV, columns.MONTH, columns.month_rows)


def by_hour(report: Report) -> Lines:
    """Return a row for each feeder and hour of the week."""
    return _by_feeder(report, columns.HOUR_CSV, columns.HOUR, columns.hour_rows)


def unmatched(report: Report) -> Lines:
    """Return a row for each name that matches nothing."""
    return _written(columns.UnmatchedRow._fields, columns.unmatched_rows(report.unmatched))


def timetabled(forecasts: Iterable[Forecast]) -> Lines:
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


def track_record(found: TrackRecord) -> Lines:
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


def models(found: Models) -> Lines:
    """Return a row for each gateway."""
    return _written(GatewayModel.__struct_fields__, map(astuple, found.gateways))


def pump_loads(loads: Iterable[PumpLoad]) -> Lines:
    """Return a row for each pump and hour of its planning day."""
    return _written(PumpLoad.__struct_fields__, map(astuple, loads))


def pump_months(months: Iterable[PumpMonth]) -> Lines:
    """Return a row for each pump and month."""
    return _written(PumpMonth.__struct_fields__, map(astuple, months))


def _by_feeder(
    report: Report,
    layout: Sequence[Column],
    own: Sequence[Column],
    rows_of: Callable[[Feeder], Iterable[object]],
) -> Lines:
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


def _written(names: Sequence[str], rows: Iterable[Iterable[object]]) -> Lines:
    cells = ([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    for some in in_parts(chain([names], cells)):
        csv.writer(text := io.StringIO()).writerows(some)
        yield text.getvalue()
