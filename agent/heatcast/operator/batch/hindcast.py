"""Hindcasts a device's past twelve months for the track record. Workers run this.

Each month is forecast from what was known at its start, and is given with what was measured.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.hours import device_hours
from heatcast.datasets.readings import ReadingRows
from heatcast.forecast.base.calendar import (
    day_start_s,
    index_in_year,
    local_day,
    month_edges,
    month_name,
)
from heatcast.forecast.base.history import MIN_HOUR_COVERAGE, History, Hours
from heatcast.operator.batch import device as meter_forecast
from heatcast.operator.batch.device import BatchRun
from heatcast.operator.batch.device_weather import DeviceWeather
from heatcast.operator.db.packed import (
    HOURLY_KW,
    MIN_COVERAGE,
    PACKED,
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


def hindcast_devices(run: BatchRun, tasks: Sequence[DeviceTask]) -> list[list[MonthHindcast]]:
    """Return each device's hindcasts."""
    return [hindcast_device(run, task) for task in tasks]


def hindcast_device(run: BatchRun, work: DeviceTask) -> list[MonthHindcast]:
    """Return a hindcast of each month that was measured, and that has readings before it.

    Faulty readings leave months out. The device's own forecast has already named the fault.
    """
    found: list[MonthHindcast] = []
    with suppress(InputFileError, ArithmeticError, ValueError):
        found += _hindcasts(run, *work)
    return found


def _hindcasts(
    run: BatchRun,
    device: ListedDevice,
    rows: ReadingRows,
    weather: DeviceWeather,
    months: dict[MonthSpan, DeviceWeather],
) -> Iterator[MonthHindcast]:
    hours = device_hours(rows, device, run.at_s).hours
    days = meter_forecast.plausible_days(run, device, hours, weather)
    for span, weather_then in months.items():
        month = days.between(span.first_day, span.end_day)
        coverage = min(month.covered_h.sum() * HOUR_S / (span.end_s - span.start_s), 1)
        if coverage < MIN_COVERAGE or not days.between(0, span.first_day).covered_h.any():
            continue
        then = replace(run, at_s=span.start_s)
        result = meter_forecast.forecast_device(
            then, (device, rows, replace(weather_then, audit_climate=None)), measure=False
        )
        packed = np.frombuffer(result.received.packed, PACKED)[0]
        name = month_name(span.first_day)
        first_hour_s = -(-span.start_s // HOUR_S) * HOUR_S
        kw = _hourly_kw(hours, month, device.place.zone, first_hour_s, span.end_s)
        # A hindcast has no unit, so a meter of over 6 MW is compared by its energy alone.
        by_the_hour = np.isfinite(kw).mean() >= MIN_COVERAGE and packed["unit_kw"] == 1
        yield MonthHindcast(
            pump=device.id,
            month=name,
            forecast=as_hindcast(packed, index_in_year(name)),
            measured_kwh=round(float(month.measured_kwh.sum()), 2),
            coverage=float(coverage),
            first_hour_s=first_hour_s,
            hourly_kw=kw.astype(HOURLY_KW).tobytes() if by_the_hour else None,
        )


def _hourly_kw(hours: Hours, month: History, zone: ZoneInfo, first_s: int, end_s: int) -> Floats:
    """Return the measured kW in each hour from `first_s` to `end_s`.

    An hour is NaN in a gap, in a reading of several hours, and on a day for which `month` has no
    energy.
    """
    inside = (hours.start_s >= first_s) & (hours.start_s < end_s)
    known = inside & (hours.coverage >= MIN_HOUR_COVERAGE) & ~hours.spread
    for day in month.days[month.covered_h == 0].tolist():
        before, after = day_start_s(day, zone), day_start_s(day + 1, zone)
        known &= (hours.start_s < before) | (hours.start_s >= after)
    kw = np.full(len(range(first_s, end_s, HOUR_S)), np.nan)
    slots = (hours.start_s[known] - first_s) // HOUR_S
    kw[slots] = hours.energy_kwh[known] / hours.coverage[known]
    return kw
