"""Forecasts a dataset of meter readings into the operator's database."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from heatcast.bundles.runtime import BundledModel
from heatcast.core.errors import HeatcastError
from heatcast.core.parallel import each_of_lists, each_result
from heatcast.core.timestamps import Clock, iso, moment_s
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.reader import read_climate
from heatcast.datasets.readings import Readings
from heatcast.operator.batch import losses
from heatcast.operator.batch.busiest_days import BusiestDays
from heatcast.operator.batch.device import BatchRun, unlisted_meter
from heatcast.operator.batch.device_weather import WeatherFinder, location_row, weather_finder
from heatcast.operator.batch.shares import ForecastTask, Outcome, forecast_share
from heatcast.operator.batch.sound_load import measured_days
from heatcast.operator.batch.spool import Spool
from heatcast.operator.batch.track_record import YearHindcast
from heatcast.operator.db import dataset_gaps, schema
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.dataset_gaps import DatasetGaps, UnlistedMeter
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.metered import kept_forecasts
from heatcast.operator.db.metered.batch_runs import (
    Row,
    check_not_erased,
    lock_pumps,
    stored_run,
    waiting_rows,
)
from heatcast.operator.views.fleet import UnusedForecast
from heatcast.tables.base.text import DEFAULT_ENCODING

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchOptions:
    """Holds the options of `heatcast batch` that say how a run goes."""

    track_record: bool = False
    partial: bool = False  # It goes on even if most devices have lost their readings.
    replace: bool = False  # It takes no notice of what earlier runs have stored.
    encoding: str = DEFAULT_ENCODING


@dataclass
class BatchSummary:
    """Holds the counts that `heatcast batch` prints at its end."""

    devices: int = 0
    without_readings: int = 0
    without_temperatures: int = 0  # of those that have readings
    newest_reading_s: int = 0
    errors: int = 0  # devices and files for which a feeder's load may be wrong
    unused: dict[str, UnusedForecast] = field(default_factory=dict)  # by the device's id
    hindcast_months: set[str] = field(default_factory=set)  # filled in the track record

    def error(self, text: str) -> None:
        """Log an error, and count it."""
        self.errors += 1
        log.error("%s", text)


def issue_time_s(text: str | None, devices: list[ListedDevice], now_s: float) -> int:
    """Return the time that `--at` names, or else now, in seconds since 1970."""
    if text is None:
        return int(now_s)
    at_s, *others = {moment_s(text, zone) for zone in {device.place.zone for device in devices}}
    if others:
        raise HeatcastError(f"--at: the devices' clocks differ, so add Z or an offset to {text}")
    if at_s > now_s:
        raise HeatcastError(f"--at: {text} is in the future")
    return int(at_s)


def run_batch(
    folder: Path,
    devices: list[ListedDevice],
    db: str,
    at_s: int,
    model_dir: Path,
    clock: Clock,
    options: BatchOptions,
) -> BatchSummary:
    """Forecast every listed device, and store all of the forecasts at once. Faults are logged."""
    run = BatchRun(at_s, model_dir.resolve(), BundledModel(model_dir).checksum)
    own_climate = read_climate(folder, devices[0].place.zone, options.encoding)
    with FleetDatabase(db, create=True) as database, TemporaryDirectory(prefix="heatcast-") as name:
        scratch = Path(name)
        with database.transaction() as connection:
            erased = Erased(connection)
        devices = _without_erased(devices, erased)
        zones = {device.id: device.place.zone for device in devices}
        readings = Readings(folder, zones, scratch, options.encoding, ignored=erased)
        results = _Results(database, devices, at_s, scratch, options)
        summary = results.summary
        for cause in readings.unreadable_files:
            summary.error(f"{cause}. Its readings are missing")
        for cause in readings.unlisted():
            summary.error(f"{cause}. It is on no feeder")

        weather_of = weather_finder(database, own_climate)
        tasks = _tasks(readings, devices, weather_of, at_s)
        forecast = partial(forecast_share, run, clock())
        with closing(each_of_lists(forecast, tasks, "forecasts", len(devices))) as found:
            results.gather(found, readings.unreadable_cells, clock())
        hindcast = None
        if options.track_record and summary.newest_reading_s:
            hindcast = YearHindcast(run, devices, summary.newest_reading_s, scratch / "hindcasts")
            hindcast.compute(readings, weather_of)
        results.save(_gaps(folder, devices, readings, at_s), clock)
        if hindcast:
            summary.hindcast_months = hindcast.save(database, summary.unused)
    return summary


def _tasks(
    readings: Readings, devices: list[ListedDevice], weather_of: WeatherFinder, at_s: int
) -> Iterator[ForecastTask]:
    for share in readings.shares():
        own = [devices[number] for number in share.devices]
        yield share, own, [weather_of(device, at_s) for device in own]


def _without_erased(devices: list[ListedDevice], erased: Erased) -> list[ListedDevice]:
    kept = [device for device in devices if device.id not in erased]
    if not kept:
        raise HeatcastError("every device in devices.csv has been erased")
    if count := len(devices) - len(kept):
        log.warning("erased devices are left out: %d. Delete them from the dataset too", count)
    return kept


class _Results:
    """Holds a run's results in files, so that the database is locked only briefly."""

    def __init__(
        self,
        database: FleetDatabase,
        devices: list[ListedDevice],
        at_s: int,
        scratch: Path,
        options: BatchOptions,
    ) -> None:
        self.summary = BatchSummary()
        self._database = database
        self._devices = devices
        self._at_s = at_s
        self._options = options
        self._forecasts: Spool[Row] = Spool(scratch / "forecasts")
        self._rows: Spool[list[tuple[str, Row]]] = Spool(scratch / "small rows")
        self._busiest = BusiestDays(measured_days(at_s), scratch / "loads")
        self._measured: Spool[Row] = Spool(scratch / "busiest days")

    def gather(self, results: Iterable[Outcome], cells: dict[str, str], now_s: float) -> None:
        """Take each device's result, unless it is worse than what is stored.

        `cells` has the devices' unreadable cells. Raises HeatcastError if most results are worse.
        """
        stored = losses.each_earlier(self._database, [device.id for device in self._devices])
        had_readings = lost = 0
        for device, newer, known in zip(self._devices, results, stored, strict=True):
            load = newer.measured
            earlier = losses.Earlier() if self._options.replace else known
            retired = known.stays_retired(newer)
            _log(self.summary, device, newer, cells.get(device.id))
            reason = losses.loss(earlier, newer, load.load, now_s)
            self._busiest.add(
                device, losses.combined(earlier, load, bool(reason), self._at_s), retired
            )
            had_readings += (matters := earlier.had_readings and not retired)
            if reason is None:
                self._forecasts.append(newer.forecast_row)
                self._rows.append(newer.rows)
                _count(self.summary, newer)
                continue
            self.summary.unused[device.id] = UnusedForecast(iso(self._at_s), reason, newer.findings)
            if matters:
                lost += 1
                self.summary.error(
                    f"device {device.id!r}: the newer readings {reason}. It keeps its earlier "
                    "forecast, unless you give --replace"
                )
        if 2 * lost > had_readings and not self._options.partial:
            raise HeatcastError(
                f"{lost:,} of {had_readings:,} devices have worse readings than before, so nothing "
                "was stored. Check the export. Give --partial to store the other devices, or "
                "--replace if the earlier readings were wrong"
            )

    def save(self, gaps: DatasetGaps, clock: Clock) -> None:
        """Store all of the results or none, so that no feeder shows part of its pumps."""
        for row in self._busiest.rows(self._database):
            self._measured.append(row)
        feeders = {each.id: each.feeder for each in self._devices}
        with (
            stored_run(self._database, self._forecasts, clock) as run,
            waiting_rows(self._database, self._small_rows()) as (connection, waiting),
        ):
            check_not_erased(Erased(connection), feeders)
            lock_pumps(connection)  # A collector then waits, and cannot deadlock.
            waiting.move(run, dataset_gaps.replace(connection, gaps), clock())
            kept_forecasts.save(connection, feeders, self.summary.unused)

    def _small_rows(self) -> Iterator[tuple[str, Row]]:
        """Yield all rows but the forecasts, each with its table's name."""
        for device in self._devices:
            yield schema.meter.name, {"pump": device.id, "whole_house": int(device.whole_house)}
            yield schema.pump_location.name, location_row(device)
        yield from chain.from_iterable(self._rows)
        yield from ((schema.measured.name, row) for row in self._measured)


def _gaps(folder: Path, devices: list[ListedDevice], readings: Readings, at_s: int) -> DatasetGaps:
    """Return the meters and the files that the run cannot count."""
    unlisted: list[UnlistedMeter] = []
    if count := len(list(readings.unlisted())):
        describe = partial(unlisted_meter, at_s, devices[0].place.location_only())
        unlisted += each_result(describe, readings.unlisted_rows(), "unlisted meters", count=count)
    ids = {device.id for device in devices}
    return DatasetGaps(str(folder.resolve()), ids, unlisted, readings.unreadable_files)


def _count(summary: BatchSummary, outcome: Outcome) -> None:
    """Add a forecast that will be stored to the summary."""
    summary.devices += 1
    summary.without_readings += not outcome.reading_s
    if outcome.reading_s and not outcome.has_temperatures:
        summary.without_temperatures += 1
    summary.newest_reading_s = max(summary.newest_reading_s, outcome.reading_s)


def _log(
    summary: BatchSummary, device: ListedDevice, result: Outcome, unreadable_cell: str | None
) -> None:
    """Log what was wrong with a device."""
    name = f"device {device.id!r}"
    if device.fault:
        summary.error(f"{name}: {device.fault}. It is counted, but its description is a guess")
    for text in result.errors:
        summary.error(f"{name}: {text}")
    if unreadable_cell:
        summary.error(f"{name}: {unreadable_cell}. Such cells count as gaps")
    for text in result.warnings:
        log.warning("%s: %s", name, text)
