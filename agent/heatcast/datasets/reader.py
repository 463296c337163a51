"""Reads a whole dataset for the trainer, as the daily histories that the agent forecasts from."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from heatcast.bundles.bundle import TrainingData
from heatcast.config.schema import Place
from heatcast.core.errors import InputFileError
from heatcast.datasets.devices import ListedDevice, read_devices
from heatcast.datasets.hours import device_hours
from heatcast.datasets.layout import table_path
from heatcast.datasets.readings import ReadingRows, Readings
from heatcast.forecast.base.calendar import date_of, local_day
from heatcast.forecast.base.history import History, daily_history
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.weather.climate import Climate
from heatcast.readings.spans import screen
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.weather.files.climate import ClimateSource

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    id: str
    place: Place
    history: History
    climate_source: ClimateSource
    whole_feeder: bool = False

    @property
    def site(self) -> Site:
        return Site.of(self.place)

    def screened(self) -> "Device":
        """Return the device with gaps for the spans that are not real use or weather."""
        climate = self.climate(self.history.end_day)
        history = screen.without_faulty_temperatures(self.history, climate).history
        return replace(
            self, history=screen.without_false_use(history, climate, for_training=True).history
        )

    def climate(self, today: int) -> Climate:
        """Return the device's climate, as it was known on `today`."""
        return self.climate_source.on(today, self.place.latitude, self.place.longitude)


@dataclass(frozen=True)
class Dataset:
    devices: list[Device]
    summary: TrainingData


def read_climate(folder: Path, zone: ZoneInfo, encoding: str = DEFAULT_ENCODING) -> ClimateSource:
    """Return the dataset's climate.csv, or the built-in normals if it has none."""
    path = table_path(folder, "climate")
    return ClimateSource(path if path.exists() else None, zone, encoding)


def read_dataset(folder: Path, whole_feeders: bool = False) -> Dataset:
    """Read a dataset's pumps that have readings, and refuse it for any error.

    Meters of `whole_feeders` can test a model, but must never train one.
    """
    all_listed = read_devices(folder)
    climate = read_climate(folder, all_listed[0].place.zone)
    devices = []
    digest = hashlib.sha256()
    for listed, rows in _rows_by_device(folder, all_listed):
        if listed.whole_feeder and not whole_feeders:
            continue
        try:
            history = _history(rows, listed)
        except InputFileError as error:
            raise InputFileError(f"{folder}, device {listed.id!r}: {error}") from error
        if history is not None:
            devices.append(Device(listed.id, listed.place, history, climate, listed.whole_feeder))
            columns = (rows[name].tobytes() for name in ("time_s", "kwh", "temp_c"))
            digest.update(listed.id.encode() + b"".join(columns))
    if not devices:
        raise InputFileError(f"{folder} holds no readings")
    summary = TrainingData(
        name=folder.resolve().name,
        devices=len(devices),
        days=sum(int((device.history.covered_h > 0).sum()) for device in devices),
        first_day=str(date_of(min(device.history.first_day for device in devices))),
        last_day=str(date_of(max(device.history.end_day for device in devices) - 1)),
        sha256=digest.hexdigest(),
    )
    return Dataset(devices, summary)


def _rows_by_device(
    folder: Path, listed: list[ListedDevice]
) -> Iterator[tuple[ListedDevice, ReadingRows]]:
    if faults := [f"{each.fault} (device {each.id!r})" for each in listed if each.fault]:
        raise InputFileError(faults[0])
    with TemporaryDirectory(prefix="heatcast-") as scratch:
        readings = Readings(folder, {each.id: each.place.zone for each in listed}, Path(scratch))
        if faults := [*readings.unreadable_files, *readings.unreadable_cells.values()]:
            raise InputFileError(faults[0])
        if unlisted := next(readings.unlisted(), None):
            raise InputFileError(f"{folder}: {unlisted}")
        yield from zip(listed, readings.by_device(), strict=True)


def _history(rows: ReadingRows, device: ListedDevice) -> History | None:
    place = device.place
    hours, _, warnings, errors, _ = device_hours(rows, device)
    if errors:
        raise InputFileError(errors[0])
    for text in warnings:
        log.warning("device %r: %s", device.id, text)
    if not len(hours.start_s):
        return None
    first_day, last_day = (local_day(int(hours.start_s[end]), place.zone) for end in (0, -1))
    return daily_history(hours, place.zone, first_day, last_day + 1)
