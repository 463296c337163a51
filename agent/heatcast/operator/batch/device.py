"""Forecasts one device from its meter readings, as its gateway would. Workers run this."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
from threadpoolctl import ThreadpoolController

from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import Inputs, Past, screened
from heatcast.compose.latest_hours import latest_correction
from heatcast.core.aggregates import HOUR_S
from heatcast.core.errors import BundleError, HeatcastError, InputFileError
from heatcast.core.message import Finding, Forecast
from heatcast.datasets.devices import Description, ListedDevice
from heatcast.datasets.hours import device_hours, refusal_findings
from heatcast.datasets.readings import ReadingRows
from heatcast.forecast.base.calendar import local_day
from heatcast.forecast.base.history import HISTORY_DAYS, History, Hours, daily_history
from heatcast.forecast.hourly.from_messages import daily_outlook, hourly_outlook
from heatcast.operator.batch.device_weather import DeviceWeather
from heatcast.operator.batch.sound_load import sound_load
from heatcast.operator.db.dataset_gaps import UnlistedMeter
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.metered.measured import Measured
from heatcast.operator.db.packed import joined
from heatcast.operator.db.schema import NO_GATEWAY
from heatcast.operator.db.validate import Received, checked
from heatcast.operator.planning.households import household_kw


@dataclass(frozen=True)
class BatchRun:
    """Holds what all devices of a batch share: the issue time and the model."""

    at_s: int
    model_dir: Path
    model_checksum: str


@dataclass(frozen=True)
class DeviceResult:
    """Holds a device's checked forecast, and what was wrong with its readings."""

    received: Received
    measured: Measured  # on every day of the last two years that has sound readings
    warnings: Sequence[str] = ()  # on faulty rows that were few enough to count as gaps
    errors: Sequence[str] = ()  # on readings without which the forecast may be too low


def forecast_devices(
    run: BatchRun, work: Sequence[tuple[ListedDevice, ReadingRows, DeviceWeather]]
) -> list[DeviceResult]:
    """Return each device's forecast, and what its readings measured."""
    return [forecast_device(run, each) for each in work]


def forecast_device(
    run: BatchRun, work: tuple[ListedDevice, ReadingRows, DeviceWeather], measure: bool = True
) -> DeviceResult:
    """Return a device's forecast, from its readings if they can be used, and what they measured.

    It falls back on the metadata alone, and then on the location, so that a feeder loses no pump.
    """
    device, rows, weather = work
    bare = replace(device, place=device.place.location_only())
    refusal = None
    for described, used in ((device, rows), (device, rows[:0]), (bare, rows[:0])):
        try:
            read = device_hours(used, device, run.at_s)
            findings, errors = read.findings, read.errors
            if refusal:
                findings = refusal_findings(rows, device.place, run.at_s)
                errors = [f"{refusal}. It is forecast without its readings"]
            inputs = _inputs(run, described, read.hours, weather, findings)
            received = _forecast(run, inputs)
            load = DayLoads.none()
            if measure and received.sound_days:
                load = sound_load(read, inputs)
                received = _with_correction(received, inputs, weather)
            house_kw = household_kw(joined([received.packed]))[0] if device.whole_house else 0
            return DeviceResult(received, Measured(load, float(house_kw)), read.warnings, errors)
        except (InputFileError, ArithmeticError, ValueError) as error:
            refusal = refusal or str(error)
    raise HeatcastError(f"device {device.id!r} cannot be forecast: {refusal}")


def unlisted_meter(at_s: int, place: Description, work: tuple[str, ReadingRows]) -> UnlistedMeter:
    """Return what the rows say of a meter that devices.csv lacks, taking it to be at `place`."""
    device_id, rows = work
    with suppress(InputFileError, ArithmeticError, ValueError):
        hours = device_hours(rows, ListedDevice(device_id, None, place), at_s).hours
        if (read := hours.coverage > 0).any():
            peak_kw = round(float(hours.energy_kwh.max()), 3)
            return UnlistedMeter(device_id, peak_kw, int(hours.start_s[read][-1]))
    return UnlistedMeter(device_id)


def plausible_days(
    run: BatchRun, device: ListedDevice, hours: Hours, weather: DeviceWeather
) -> History:
    """Return the days that the device's forecast rests on. Implausible ones are gaps."""
    return _inputs(run, device, hours, weather).past.history


def _inputs(
    run: BatchRun,
    device: ListedDevice,
    hours: Hours,
    weather: DeviceWeather,
    findings: tuple[Finding, ...] = (),
) -> Inputs:
    """Return the screened inputs of a device's forecast.

    All weather enters here: the past days' temperatures, the climate and the outlook.
    """
    place = device.place
    today = local_day(run.at_s, place.zone)
    past = replace(_past(hours, place.zone, run.at_s), findings=findings)
    inputs = Inputs(
        pump_id=device.id,
        place=place,
        issued_s=run.at_s,
        past=past.with_temps_from(weather.record, today),
        climate=weather.climate,
        audit_climate=weather.audit_climate,
        outlook=daily_outlook(weather.outlook, place.zone) if weather.outlook else None,
        design_temp_c=place.design_temp_c,
        gateway_id=NO_GATEWAY,
        feeder=device.feeder,
        whole_feeder=device.whole_feeder,
    )
    with _thread_pools().limit(limits=1):
        return screened(inputs, _model(run.model_dir, run.model_checksum).prior)


def _past(hours: Hours, zone: ZoneInfo, at_s: int) -> Past:
    """Return the device's days as far back as a gateway reads them.

    That is `HISTORY_DAYS` before the last reading.
    """
    today = local_day(at_s, zone)
    measured_s = hours.start_s[hours.coverage > 0].tolist()
    last_reading_s = min(measured_s[-1] + HOUR_S, at_s) if measured_s else None
    oldest_day = (local_day(measured_s[-1], zone) if measured_s else today) - HISTORY_DAYS
    first_day = local_day(int(hours.start_s[0]), zone) if len(hours.start_s) else today
    return Past(daily_history(hours, zone, max(first_day, oldest_day), today + 1), last_reading_s)


def _forecast(run: BatchRun, inputs: Inputs) -> Received:
    """Return the forecast message, held to the same checks as one that a gateway sends."""
    with _thread_pools().limit(limits=1):  # the matrices are too small to gain from threads
        payload = msgspec.json.encode(compose(_model(run.model_dir, run.model_checksum), inputs))
    return checked(msgspec.json.decode(payload, type=Forecast), run.at_s, payload)


def _with_correction(received: Received, inputs: Inputs, weather: DeviceWeather) -> Received:
    """Return the forecast with what its latest readings say of the coming hours, if anything."""
    outlook = hourly_outlook(weather.outlook, inputs.place.zone) if weather.outlook else None
    found = latest_correction(received.forecast, inputs, outlook)
    return received._replace(correction=found.packed() if found else None)


@lru_cache(maxsize=1)
def _model(folder: Path, checksum: str) -> BundledModel:
    """Return the model in the folder, and raise BundleError unless it has this checksum.

    A cluster's worker outlives a batch, and the folder may hold another bundle by the next.
    """
    model = BundledModel(folder)
    if model.checksum != checksum:
        raise BundleError(f"a worker finds another model bundle in {folder}")
    return model


_thread_pools = cache(ThreadpoolController)  # cached, since finding the pools takes milliseconds
