"""Forecasts devices from their meter readings, as their gateways would. Workers run this."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

import msgspec
from threadpoolctl import ThreadpoolController

from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose_all
from heatcast.compose.inputs import Inputs
from heatcast.compose.latest_hours import latest_correction
from heatcast.core.errors import BundleError
from heatcast.core.message import Forecast
from heatcast.datasets.devices import Description, ListedDevice
from heatcast.datasets.hours import device_hours
from heatcast.datasets.readings import ReadingRows
from heatcast.forecast.hourly.from_messages import hourly_outlook
from heatcast.operator.batch.cases import DEVICE_FAULTS, Case, Prepared, results_of
from heatcast.operator.batch.device_weather import DeviceWeather
from heatcast.operator.batch.sound_load import sound_load
from heatcast.operator.db.dataset_gaps import UnlistedMeter
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.metered.measured import Measured
from heatcast.operator.db.packed import joined
from heatcast.operator.db.validate import Received, checked
from heatcast.operator.planning.households import household_kw


@dataclass(frozen=True)
class BatchRun:
    """Holds what all devices of a batch share: the issue time and the model."""

    at_s: int
    model_dir: Path
    model_checksum: str

    @contextmanager
    def model(self) -> Iterator[BundledModel]:
        """Yield the model, with NumPy kept to one thread, since its matrices are small."""
        with _thread_pools().limit(limits=1):
            yield _model(self.model_dir, self.model_checksum)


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
    with run.model() as model:
        cases = [Case(run.at_s, *each) for each in work]
        return results_of(cases, model.prior, partial(_results, model))


def _results(model: BundledModel, devices: list[Prepared]) -> list[DeviceResult]:
    forecasts = compose_all(model, [each.inputs for each in devices])
    received = list(map(_received, devices, forecasts))
    return list(map(_result, devices, received))


def _received(device: Prepared, forecast: Forecast) -> Received:
    """Return the forecast message, held to the same checks as one that a gateway sends."""
    payload = msgspec.json.encode(forecast)
    msgspec.json.decode(payload, type=Forecast)  # Only decoding checks the schema's limits.
    return checked(forecast, device.case.at_s, payload)


def _result(device: Prepared, received: Received) -> DeviceResult:
    case, read, inputs = device
    load = DayLoads.none()
    if received.sound_days:
        load = sound_load(read, inputs)
        received = _with_correction(received, inputs, case.weather)
    house_kw = household_kw(joined([received.packed]))[0] if case.device.whole_house else 0
    return DeviceResult(received, Measured(load, float(house_kw)), read.warnings, read.errors)


def unlisted_meter(at_s: int, place: Description, work: tuple[str, ReadingRows]) -> UnlistedMeter:
    """Return what the rows say of a meter that devices.csv lacks, taking it to be at `place`."""
    device_id, rows = work
    with suppress(*DEVICE_FAULTS):
        hours = device_hours(rows, ListedDevice(device_id, None, place), at_s).hours
        if (read := hours.coverage > 0).any():
            peak_kw = round(float(hours.energy_kwh.max()), 3)
            return UnlistedMeter(device_id, peak_kw, int(hours.start_s[read][-1]))
    return UnlistedMeter(device_id)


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
