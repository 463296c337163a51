"""Hindcasts a dataset's past twelve months for the track record, and stores the results.

Each month is forecast from what was known at its start, and is stored with what was measured.
Workers run `hindcast_device`; `YearHindcast` hands the devices out and stores what comes back.
"""

from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import bindparam

from heatcast.bundles.bundle import Manifest, read_manifest
from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.core.parallel import each_result
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.hours import device_hours
from heatcast.datasets.readings import ReadingRows, Readings
from heatcast.forecast.base.calendar import (
    date_of,
    day_start_s,
    index_in_year,
    local_day,
    month_edges,
    month_name,
)
from heatcast.forecast.base.history import MIN_HOUR_COVERAGE, History, Hours
from heatcast.operator.batch import device as meter_forecast
from heatcast.operator.batch.device import BatchRun
from heatcast.operator.batch.device_weather import DeviceWeather, weather_finder
from heatcast.operator.batch.spool import Spool
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.packed import (
    HOURLY_KW,
    MIN_COVERAGE,
    PACKED,
    TRACK_RECORD_MONTHS,
    as_hindcast,
)
from heatcast.operator.db.schema import hindcast
from heatcast.operator.views.track_record import TrainedOn
from heatcast.weather.files.climate import ClimateSource

# If readings stop this soon before a month's end, it is still the track record's last month.
_NEARLY_OVER_S = 3 * 86400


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


class YearHindcast:
    """Hindcasts the twelve months up to a dataset's newest reading.

    The results wait in the new file `spool` until they are saved.
    """

    def __init__(
        self, run: BatchRun, devices: list[ListedDevice], newest_reading_s: int, spool: Path
    ) -> None:
        end_s = min(run.at_s, newest_reading_s + _NEARLY_OVER_S)
        self._run = run
        self._devices = devices
        self._spool: Spool[list[MonthHindcast]] = Spool(spool)
        zones = {device.place.zone for device in devices}
        self._months = {zone: months_before(end_s, zone) for zone in zones}
        self._training = read_manifest(run.model_dir, Manifest).training_data
        self._dates: list[list[str]] = []  # of each device's first and last reading

    def compute(self, database: FleetDatabase, readings: Readings, climate: ClimateSource) -> None:
        """Forecast each device's months, each from what was known at its start, into the spool."""
        with database.transaction() as connection:
            weather_of = weather_finder(connection, climate)
            now = [weather_of(device, self._run.at_s) for device in self._devices]
            then = [
                {span: weather_of(device, span.start_s) for span in self._months[device.place.zone]}
                for device in self._devices
            ]

        def work() -> Iterator[DeviceTask]:
            for each in zip(self._devices, readings.by_device(), now, then, strict=True):
                device, rows, *_ = each
                if len(rows):
                    ends_s = rows["time_s"][[0, -1]].clip(*PLAUSIBLE_S).tolist()
                    self._dates.append(
                        [str(date_of(local_day(s, device.place.zone))) for s in ends_s]
                    )
                yield each

        hindcast_one = partial(hindcast_device, self._run)
        for months in each_result(hindcast_one, work(), "track record", count=len(self._devices)):
            self._spool.append(months)

    def save(self, database: FleetDatabase, kept: Container[str]) -> set[str]:
        """Replace the months of all devices but the `kept` ones. Return the months filled."""
        filled: set[str] = set()
        extent = len(self._dates), min(map(min, self._dates)), max(map(max, self._dates))
        earlier = hindcast.delete().where(
            hindcast.c.pump == bindparam("id"),
            hindcast.c.month.between(bindparam("first"), bindparam("last")),
        )
        with database.transaction(write=True) as connection:
            erased = Erased(connection)
            for device, months in zip(self._devices, self._spool, strict=True):
                if device.id in kept or device.id in erased:
                    continue
                first, *_, last = (month_name(m.first_day) for m in self._months[device.place.zone])
                connection.execute(earlier, {"id": device.id, "first": first, "last": last})
                rows = [
                    m._asdict() | {"trained_on": self._trained_on(m.month, extent)} for m in months
                ]
                if rows:
                    connection.execute(hindcast.insert(), rows)
                filled.update(each.month for each in months)
        return filled

    def _trained_on(self, month: str, extent: tuple[int, str, str]) -> TrainedOn | None:
        """Return what the model was trained on from this month or later, or None if nothing.

        A bundle lists no ids, so a dataset is recognised by its `extent`: the number of its
        devices, and its first and last date.
        """
        later = [data for data in self._training if data.last_day >= f"{month}-01"]
        if any((data.devices, data.first_day, data.last_day) == extent for data in later):
            return "these_readings"
        return "later_data" if later else None
