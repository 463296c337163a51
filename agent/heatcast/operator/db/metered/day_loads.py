"""Holds measured load on a set of days, adds it up over pumps, and packs it for the database.

Days are those of UTC, so that pumps in any zone add up. A change to the packed form needs a step in
db/steps/.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints

HOURS, QUARTERS = 24, 96  # in a day
_GAP = 2**31 - 1  # among whole watts, which are negative for export


@dataclass(frozen=True)
class DayLoads:
    """Holds the load of a pump or a group. A longer interval gives each of its parts its mean."""

    days: Ints  # since 1970, in order
    kw: Floats  # [day, hour or quarter hour]; NaN is a gap
    temp_c: Floats  # each day's mean; NaN where unknown

    @classmethod
    def none(cls) -> "DayLoads":
        return cls(np.zeros(0, np.int64), np.zeros((0, HOURS)), np.zeros(0))

    @property
    def by_quarter(self) -> bool:
        return bool(self.kw.shape[1] == QUARTERS)

    @property
    def hourly_kw(self) -> Floats:
        """Return each hour's mean as [day, hour]. It is NaN if part of the hour is a gap."""
        if not self.by_quarter:
            return self.kw
        return np.asarray(self.kw.reshape(-1, HOURS, 4) @ np.full(4, 0.25, self.kw.dtype))

    @property
    def quarters_kw(self) -> Floats:
        """Return each quarter hour's mean as [day, quarter hour]."""
        return self.kw if self.by_quarter else self.kw.repeat(4, axis=1)

    def on(self, days: Ints) -> "DayLoads":
        """Return the load on those of the days that it has."""
        return self._rows(self._among(days))

    def _among(self, days: Ints) -> Flags:
        """Flag its days that are among these. It is several times as fast as `np.isin`."""
        days = np.sort(days)
        return np.asarray(days.searchsorted(self.days) < days.searchsorted(self.days, "right"))

    def _rows(self, rows: Flags | Ints) -> "DayLoads":
        return DayLoads(self.days[rows], self.kw[rows], self.temp_c[rows])

    def filled_from(self, other: "DayLoads") -> "DayLoads":
        """Return the load, with the other's on the days that it lacks."""
        other = other._rows(~other._among(self.days))
        if not len(other.days):
            return self
        fine = self.by_quarter or other.by_quarter
        kw = np.vstack([each.quarters_kw if fine else each.kw for each in (self, other)])
        days = np.append(self.days, other.days)
        return DayLoads(days, kw, np.append(self.temp_c, other.temp_c))._rows(days.argsort())

    def packed(self) -> bytes:
        """Return the load as bytes: a row for each day, with its number, temperature and watts."""
        values = np.column_stack([self.days, 10 * (self.temp_c + 100), 1000.0 * self.kw])
        whole = np.where(np.isnan(values), _GAP, values.round().clip(-_GAP, _GAP - 1)).astype("<i4")
        # Bytes of the same significance are alike, and so compress better side by side.
        planes = whole.view(np.uint8).reshape(-1, 4).T
        return bytes([self.kw.shape[1]]) + zlib.compress(planes.tobytes())

    @classmethod
    def unpacked(cls, stored: bytes) -> "DayLoads":
        planes = np.frombuffer(zlib.decompress(stored[1:]), np.uint8).reshape(4, -1)
        whole = np.frombuffer(planes.T.tobytes(), "<i4").reshape(-1, 2 + stored[0])
        values = np.where(whole == _GAP, np.nan, whole)
        return cls(whole[:, 0].astype(np.int64), values[:, 2:] / 1000, values[:, 1] / 10 - 100)


def total(loads: Iterable[DayLoads], days: Ints) -> DayLoads:
    """Return the sum of the loads, whose days must all be among `days`.

    A gap adds nothing, so the sum is a lower bound. It has no temperatures.
    """
    sums_kw = {HOURS: np.zeros((len(days), HOURS))}
    for load in loads:
        rows, slots = np.searchsorted(days, load.days), load.kw.shape[1]
        if slots not in sums_kw:
            sums_kw[slots] = np.zeros((len(days), slots))
        sums_kw[slots][rows] += np.where(np.isnan(load.kw), 0, load.kw)
    kw = sums_kw[HOURS]
    if QUARTERS in sums_kw:
        kw = sums_kw[QUARTERS] + kw.repeat(4, axis=1)
    return DayLoads(days, kw, np.full(len(days), np.nan))
