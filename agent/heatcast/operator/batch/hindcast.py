"""Hindcasts devices' past twelve months for the track record. Workers run this.

Each month is forecast from what was known at its start, and is given with what was measured.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.bundles.runtime import BundledModel
from heatcast.compose import figures
from heatcast.compose.prediction import predict
from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.hours import device_hours
from heatcast.datasets.readings import ReadingRows
from heatcast.forecast.base.calendar import (
    day_start_s,
    local_day,
    month_edges,
    month_name,
)
from heatcast.forecast.base.history import MIN_HOUR_COVERAGE, History, Hours
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.operator.batch.cases import DEVICE_FAULTS, Case, Prepared, prepared, results_of
from heatcast.operator.batch.device import BatchRun
from heatcast.operator.batch.device_weather import DeviceWeather
from heatcast.operator.db.packed import (
    HOURLY_KW,
    MIN_COVERAGE,
    TRACK_RECORD_MONTHS,
    as_hindcast,
)


class MonthSpan(NamedTuple):
    """Holds the bounds of a local calendar month, as days and as seconds since 1970."""

    first_day: int
    end_day: int
    start_s: int
    end_s: int


# A task is a device, its readings, today's weather, and each month's as known at its start.
DeviceTask = tuple[ListedDevice, ReadingRows, DeviceWeather, dict[MonthSpan, DeviceWeather]]


class MonthHindcast(NamedTuple):
    """Holds a row of `schema.hindcast`, without the columns that the whole run shares."""

    pump: str
    month: str
    forecast: bytes
    measured_kwh: float
    coverage: float
    first_hour_s: int
    hourly_kw: bytes | None


def months_before(end_s: float, zone: ZoneInfo) -> list[MonthSpan]:
    """Return the last twelve local months that have ended by `end_s`."""
    edges = month_edges(local_day(end_s, zone), -TRACK_RECORD_MONTHS, TRACK_RECORD_MONTHS).tolist()
    return [
        MonthSpan(first, end, day_start_s(first, zone), day_start_s(end, zone))
        for first, end in pairwise(edges)
    ]


class _MeasuredMonth(NamedTuple):
    """Holds a month's case as of its start, and what was then measured."""

    case: Case
    row: MonthHindcast  # without its forecast and its hours
    kw: Floats  # in each hour


class _Forecast(NamedTuple):
    packed: bytes  # a HINDCAST
    unit_kw: float


def hindcast_devices(run: BatchRun, tasks: Sequence[DeviceTask]) -> list[list[MonthHindcast]]:
    """Return each device's hindcasts of the measured months that have earlier readings."""
    with run.model() as model:
        measured = [_measured_months(run.at_s, model.prior, task) for task in tasks]
        cases = [month.case for months in measured for month in months]
        forecasts = iter(results_of(cases, model.prior, partial(_first_months, model)))
    return [[_completed(month, next(forecasts)) for month in months] for months in measured]


def _measured_months(at_s: int, prior: FleetPrior, task: DeviceTask) -> list[_MeasuredMonth]:
    """Return the months to hindcast.

    Faulty readings leave months out. The device's own forecast has already named the fault.
    """
    device, rows, weather, months = task
    try:
        read = device_hours(rows, device, at_s)
        (now,) = prepared([Case(at_s, device, rows, weather)], [read], prior)
    except DEVICE_FAULTS:
        return []
    days, found = now.inputs.past.history, []
    for span, weather_then in months.items():
        month = days.between(span.first_day, span.end_day)
        coverage = min(month.covered_h.sum() * HOUR_S / (span.end_s - span.start_s), 1)
        if coverage < MIN_COVERAGE or not days.between(0, span.first_day).covered_h.any():
            continue
        first_hour_s = -(-span.start_s // HOUR_S) * HOUR_S
        kw = _hourly_kw(read.hours, month, device.place.zone, first_hour_s, span.end_s)
        row = MonthHindcast(
            pump=device.id,
            month=month_name(span.first_day),
            forecast=b"",
            measured_kwh=round(float(month.measured_kwh.sum()), 2),
            coverage=float(coverage),
            first_hour_s=first_hour_s,
            hourly_kw=None,
        )
        found.append(_MeasuredMonth(Case(span.start_s, device, rows, weather_then), row, kw))
    return found


def _first_months(model: BundledModel, cases: list[Prepared]) -> list[_Forecast]:
    pumps = predict(model, [each.inputs for each in cases], month_count=1)
    sent = list(map(figures.response, pumps))
    months = figures.months(pumps, figures.planned_loads(pumps))
    return [
        _Forecast(as_hindcast(month, each), each.whole_feeder.unit_kw if each.whole_feeder else 1)
        for (month,), each in zip(months, sent, strict=True)
    ]


def _completed(month: _MeasuredMonth, forecast: _Forecast) -> MonthHindcast:
    # A hindcast has no unit, so a meter of over 6 MW is compared by its energy alone.
    by_the_hour = np.isfinite(month.kw).mean() >= MIN_COVERAGE and forecast.unit_kw == 1
    hourly_kw = month.kw.astype(HOURLY_KW).tobytes() if by_the_hour else None
    return month.row._replace(forecast=forecast.packed, hourly_kw=hourly_kw)


def _hourly_kw(hours: Hours, month: History, zone: ZoneInfo, first_s: int, end_s: int) -> Floats:
    """Return the measured kW in each hour from `first_s` to `end_s`.

    An hour is NaN in a gap, in a reading of several hours, and on a day for which `month` has no
    energy.
    """
    inside = slice(*hours.start_s.searchsorted([first_s, end_s]))
    start_s, coverage = hours.start_s[inside], hours.coverage[inside]
    known = (coverage >= MIN_HOUR_COVERAGE) & ~hours.spread[inside]
    for day in month.days[month.covered_h == 0].tolist():
        known &= (start_s < day_start_s(day, zone)) | (start_s >= day_start_s(day + 1, zone))
    kw = np.full(len(range(first_s, end_s, HOUR_S)), np.nan)
    kw[(start_s[known] - first_s) // HOUR_S] = hours.energy_kwh[inside][known] / coverage[known]
    return kw
