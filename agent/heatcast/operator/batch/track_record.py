"""Hands out a dataset's hindcasts for the track record, and stores what comes back."""

from collections.abc import Container, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from sqlalchemy import bindparam

from heatcast.bundles.bundle import Manifest, read_manifest
from heatcast.core.batching import in_parts
from heatcast.core.parallel import each_of_lists
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.datasets.devices import ListedDevice
from heatcast.datasets.readings import Readings
from heatcast.forecast.base.calendar import (
    date_of,
    local_day,
    month_name,
)
from heatcast.operator.batch.device import BatchRun
from heatcast.operator.batch.device_weather import WeatherFinder
from heatcast.operator.batch.hindcast import (
    MonthHindcast,
    months_before,
)
from heatcast.operator.batch.shares import HindcastTask, hindcast_share
from heatcast.operator.batch.spool import Spool
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.schema import hindcast
from heatcast.operator.views.track_record import TrainedOn

# If readings stop this soon before a month's end, it is still the track record's last month.
_NEARLY_OVER_S = 3 * 86400
_PUMPS_AT_A_TIME = 50  # They take three megabytes.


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

    def compute(self, readings: Readings, weather_of: WeatherFinder) -> None:
        """Forecast each device's months, each from what was known at its start, into the spool."""

        def tasks() -> Iterator[HindcastTask]:
            for share in readings.shares():
                devices = [self._devices[number] for number in share.devices]
                now = [weather_of(device, self._run.at_s) for device in devices]
                then = [
                    {span: weather_of(each, span.start_s) for span in self._months[each.place.zone]}
                    for each in devices
                ]
                yield share, devices, now, then

        work = partial(hindcast_share, self._run)
        with closing(each_of_lists(work, tasks(), "track record", len(self._devices))) as found:
            for device, (months, ends_s) in zip(self._devices, found, strict=True):
                self._spool.append(months)
                if ends_s:
                    days = (local_day(s, device.place.zone) for s in np.clip(ends_s, *PLAUSIBLE_S))
                    self._dates.append([str(date_of(day)) for day in days])

    def save(self, database: FleetDatabase, kept: Container[str]) -> set[str]:
        """Replace the months of all devices but the `kept` ones. Return the months filled."""
        filled: set[str] = set()
        extent = len(self._dates), min(map(min, self._dates)), max(map(max, self._dates))
        earlier = hindcast.delete().where(
            hindcast.c.pump == bindparam("id"),
            hindcast.c.month.between(bindparam("first"), bindparam("last")),
        )
        # Each pump's months stand alone, so the collector may write in between.
        for some in in_parts(zip(self._devices, self._spool, strict=True), _PUMPS_AT_A_TIME):
            with database.transaction(write=True) as connection:
                erased = Erased(connection)
                for device, months in some:
                    if device.id in kept or device.id in erased:
                        continue
                    spans = self._months[device.place.zone]
                    first, *_, last = (month_name(span.first_day) for span in spans)
                    connection.execute(earlier, {"id": device.id, "first": first, "last": last})
                    rows = [
                        m._asdict() | {"trained_on": self._trained_on(m.month, extent)}
                        for m in months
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
