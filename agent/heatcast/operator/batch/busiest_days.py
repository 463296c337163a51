"""Chooses the days of each pump's measured load that are worth keeping.

A feeder's own days make its highest hour exact. The whole dataset's days are kept for every pump,
so that another grouping's sum comes close.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.feeder_names import feeder_key
from heatcast.datasets.devices import ListedDevice
from heatcast.operator.batch.spool import Spool
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.metered import measured
from heatcast.operator.db.metered.day_loads import DayLoads, total
from heatcast.operator.db.metered.measured import Measured

_DATASET_DAYS = 8
_SEASONS = 8  # The busiest day of each serves new pumps, and groups that peak in summer.
_FEEDER_DAYS = 3  # The second and third serve once a pump is retired or moved.


class BusiestDays:
    """Gathers a run's loads on the `days` in the new file `path`, and cuts them down."""

    def __init__(self, days: Ints, path: Path) -> None:
        self._days = days
        self._loads: Spool[Measured] = Spool(path)
        self._devices: list[ListedDevice] = []
        self._counted: dict[str, list[int]] = defaultdict(list)  # indices, by feeder

    def add(self, device: ListedDevice, found: Measured, retired: bool) -> None:
        if not retired:
            self._counted[feeder_key(device.feeder)].append(len(self._devices))
        self._devices.append(device)
        self._loads.append(found)

    def rows(self, database: FleetDatabase) -> Iterator[dict[str, object]]:
        """Yield the row in `schema.measured` of each pump that has any days."""
        of_feeder: dict[str, Ints] = {}
        everything = total(self._feeder_totals(database, of_feeder), self._days)
        peak_kw = everything.hourly_kw.max(axis=1)
        seasons = np.array_split(np.arange(len(self._days)), _SEASONS)
        shared = [
            *_highest(self._days, peak_kw, _DATASET_DAYS),
            *(_highest(self._days[rows], peak_kw[rows], 1)[0] for rows in seasons),
        ]
        for device, found in zip(self._devices, self._loads, strict=True):
            own = _highest(found.load.days, np.fmax(found.load.hourly_kw, 0).max(axis=1), 1)
            if device.whole_feeder:  # Its highest quarter hour and its export may overload it too.
                kw = np.nan_to_num(found.load.kw)
                extremes_kw = kw.max(axis=1), -kw.min(axis=1)
                own = np.hstack([own, *(_highest(found.load.days, e, 1) for e in extremes_kw)])
            days = np.array([*shared, *of_feeder.get(feeder_key(device.feeder), ()), *own])
            if len((load := found.load.on(days)).days):
                yield measured.row_of(device.id, found._replace(load=load))

    def _feeder_totals(
        self, database: FleetDatabase, busiest: dict[str, Ints]
    ) -> Iterator[DayLoads]:
        """Yield each feeder's load, with that of other datasets, and note its `busiest` days."""
        with database.transaction() as connection:
            neighbours = measured.neighbours(connection, {device.id for device in self._devices})
            for key, indices in self._counted.items():
                others = measured.read(connection, neighbours.get(key, [])).values()
                own = (self._loads[index].load for index in indices)
                load = total(chain(own, (each.load.on(self._days) for each in others)), self._days)
                busiest[key] = np.append(
                    _highest(self._days, load.hourly_kw.max(axis=1), _FEEDER_DAYS),
                    _highest(self._days, load.kw.max(axis=1), 1),
                )
                yield load


def _highest(days: Ints, peak_kw: Floats, count: int) -> Ints:
    """Return so many of the days with the highest peaks. Of equal ones, the later come first."""
    return days[np.argsort(peak_kw, kind="stable")[::-1][:count]]
