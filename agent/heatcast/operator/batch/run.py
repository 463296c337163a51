"""Forecasts a dataset of meter readings into the operator's database."""

import logging
import pickle
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from heatcast.bundles.runtime import BundledModel
from heatcast.core.parallel import each_result
from heatcast.core.timestamps import Clock
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.reader import read_climate
from heatcast.datasets.readings import Readings
from heatcast.operator.batch.device import BatchRun, DeviceResult, forecast_device, unlisted_meter
from heatcast.operator.batch.device_weather import remember_locations, weather_finder
from heatcast.operator.batch.hindcast import YearHindcast
from heatcast.operator.db import dataset_gaps, forecasts
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.dataset_gaps import DatasetGaps, UnlistedMeter
from heatcast.tables.base.text import DEFAULT_ENCODING

log = logging.getLogger(__name__)


@dataclass
class BatchSummary:
    """Holds the counts that `heatcast batch` prints at its end."""

    devices: int = 0
    without_readings: int = 0
    without_temperatures: int = 0  # of those that have readings
    newest_reading_s: int = 0
    errors: int = 0  # devices and files for which a feeder's load may be wrong
    hindcast_months: set[str] = field(default_factory=set)  # filled in the track record

    def error(self, text: str) -> None:
        """Log an error, and count it."""
        self.errors += 1
        log.error("%s", text)


def run_batch(
    folder: Path,
    devices: list[ListedDevice],
    db: str,
    at_s: int,
    model_dir: Path,
    clock: Clock,
    track_record: bool = False,
    encoding: str = DEFAULT_ENCODING,
) -> BatchSummary:
    """Forecast every listed device, and store all of the forecasts at once. Faults are logged."""
    run = BatchRun(at_s, model_dir.resolve(), BundledModel(model_dir).checksum)
    own_climate = read_climate(folder, devices[0].place.zone, encoding)
    summary = BatchSummary()
    with (
        FleetDatabase(db, create=True) as database,
        TemporaryDirectory(prefix="heatcast-") as scratch,
        # Forecasts wait in files, so that the database is locked only briefly.
        TemporaryFile() as forecast_spool,
        TemporaryFile() as hindcast_spool,
    ):
        zones = {device.id: device.place.zone for device in devices}
        readings = Readings(folder, zones, Path(scratch), encoding)
        for cause in readings.unreadable_files:
            summary.error(f"{cause}. Its readings are missing")
        for cause in readings.unlisted():
            summary.error(f"{cause}. It is on no feeder")

        with database.transaction() as connection:
            weather_of = weather_finder(connection, own_climate)
            weather = [weather_of(device, at_s) for device in devices]
        work = zip(devices, readings.by_device(), weather, strict=True)
        results = each_result(partial(forecast_device, run), work, "forecasts", count=len(devices))
        for device, result in zip(devices, results, strict=True):
            _count(summary, device, result, readings.unreadable_cells.get(device.id))
            pickle.dump(result.received, forecast_spool)
        hindcast = None
        if track_record and summary.newest_reading_s:
            hindcast = YearHindcast(run, devices, summary.newest_reading_s, hindcast_spool)
            hindcast.compute(database, readings, own_climate)
        forecast_spool.seek(0)
        gaps = _gaps(folder, devices, readings, at_s)
        # All or none is stored, so that no feeder shows part of its pumps.
        with database.transaction(write=True) as connection:
            forecasts.save_batch(
                connection, (pickle.load(forecast_spool) for _ in devices), clock()
            )
            remember_locations(connection, devices)
            houses = {each.id: each.whole_house for each in devices}
            forecasts.save_meters(connection, houses, dataset_gaps.replace(connection, gaps))
        if hindcast:
            summary.hindcast_months = hindcast.save(database)
    return summary


def _gaps(folder: Path, devices: list[ListedDevice], readings: Readings, at_s: int) -> DatasetGaps:
    """Return the meters and the files that the run cannot count."""
    unlisted: list[UnlistedMeter] = []
    if count := len(list(readings.unlisted())):
        describe = partial(unlisted_meter, at_s, devices[0].place.location_only())
        unlisted += each_result(describe, readings.unlisted_rows(), "unlisted meters", count=count)
    ids = {device.id for device in devices}
    return DatasetGaps(str(folder.resolve()), ids, unlisted, readings.unreadable_files)


def _count(
    summary: BatchSummary, device: ListedDevice, result: DeviceResult, unreadable_cell: str | None
) -> None:
    """Add a device to the summary, and log what was wrong with it."""
    reading_s = result.received.reading_s
    summary.devices += 1
    summary.without_readings += not reading_s
    if reading_s and not result.received.forecast.basis.outdoor_temp_days:
        summary.without_temperatures += 1
    summary.newest_reading_s = max(summary.newest_reading_s, reading_s)

    name = f"device {device.id!r}"
    if device.fault:
        summary.error(f"{name}: {device.fault}. It is counted, but its description is a guess")
    for text in result.errors:
        summary.error(f"{name}: {text}")
    if unreadable_cell:
        summary.error(f"{name}: {unreadable_cell}. Such cells count as gaps")
    for text in result.warnings:
        log.warning("%s: %s", name, text)
