"""Imports arrays, with no file in between."""

import math

import msgspec
import numpy as np

from heatcast.config.schema import Pump
from heatcast.core import units
from heatcast.gateway.importing.run import import_series
from heatcast.gateway.store import hours
from heatcast.gateway.store.database import Database
from heatcast.readings.hours.build import ImportOptions
from heatcast.readings.series import ColumnSpec, Series, SeriesChunk
from support import T0, at
from support.gateway import POWER, PUMP

NOW_S = at("2027-01-01")


def pump_at(**place):
    return msgspec.convert(PUMP | place | {"source": [POWER]}, Pump)


def series(target, after_s, written, cuts=(), first_s=T0, **fields):
    """A column "v" of values as they are written, at so many seconds after `first_s`."""
    spec = ColumnSpec.parse(f"v={target}")
    factor, offset = units.conversion(spec.signal, spec.unit)
    time_s = first_s + np.asarray(after_s, dtype=float)
    values = np.broadcast_to(np.asarray(written, dtype=float) * factor + offset, time_s.shape)
    chunks = list(map(SeriesChunk, np.split(time_s, cuts), np.split(values, cuts)))
    return Series(spec, lambda: iter(chunks), **fields)


class Store:
    def __init__(self, folder=None, **place):
        self.database, self.pump = Database(folder), pump_at(**place)

    def load(self, *all_series, overwrite=False, trust_units=False):
        options = ImportOptions(overwrite, 4000 * 86400, trust_units)
        return import_series(self.database, self.pump, all_series, options, NOW_S)

    def rows(self, first_s=T0):
        """(kWh, covered seconds, marks, °C) by the hour's number after `first_s`."""
        rows = hours.summaries(self.database, self.pump.id, 0, math.inf, self.pump.max_kw)
        return {round((start_s - first_s) / 3600): rest for start_s, *rest in rows}

    def kwh(self, first_s=T0):
        return {hour: row[0] for hour, row in self.rows(first_s).items() if row[1]}

    def temps_c(self):
        return {hour: row[3] for hour, row in self.rows().items()}
