"""Adds up the load that pumps' meters have shown, in a form that can be added up again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from heatcast.core.arrays import Floats, ratio
from heatcast.operator.db.metered.day_loads import DayLoads, total


@dataclass(frozen=True, eq=False)
class MeasuredSum:
    """Holds a group's load on the days on which any of its pumps was read. A gap adds nothing."""

    load: DayLoads
    # These are [day, column], over the pumps that were read on that day. The columns are their
    # number, the number and the sum of their temperatures, and their forecasts' mean kW by knot.
    _read: Floats

    @classmethod
    def of(cls, loads: Sequence[DayLoads | None], level_kw: Floats) -> "MeasuredSum | None":
        """Return the sum of those pumps' loads that are known. `level_kw` is [pump, knot]."""
        known = [number for number, load in enumerate(loads) if load and len(load.days)]
        if not known:
            return None
        own = [load for load in loads if load and len(load.days)]
        temp_c = np.concatenate([load.temp_c for load in own])
        has_temp = ~np.isnan(temp_c)
        by_day_kw = level_kw[known].repeat([len(load.days) for load in own], axis=0)
        read = np.column_stack([np.ones(len(temp_c)), has_temp, np.nan_to_num(temp_c), by_day_kw])
        return cls._summed(own, read)

    @classmethod
    def of_parts(cls, parts: Sequence["MeasuredSum"]) -> "MeasuredSum | None":
        """Return the sum of some sums, or None if there are none."""
        if len(parts) < 2:
            return parts[0] if parts else None
        return cls._summed([part.load for part in parts], np.vstack([p._read for p in parts]))

    @classmethod
    def _summed(cls, loads: Sequence[DayLoads], read: Floats) -> "MeasuredSum":
        """Add the loads up. `read` has a row for each day of each of them."""
        all_days = np.concatenate([load.days for load in loads])
        order = all_days.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(all_days[order], prepend=-1))
        read = np.add.reduceat(read[order], starts, dtype=float)
        days = all_days[order[starts]]
        # Single precision holds a watt in 8 MW, in half of the memory.
        kw = total(loads, days).kw.astype(np.float32)
        return cls(DayLoads(days, kw, ratio(read[:, 2], read[:, 1])), read.astype(np.float32))

    def exact_load(self) -> DayLoads:
        """Return the load in whole watts, without the noise of single precision."""
        return replace(self.load, kw=self.load.kw.astype(float).round(3))

    def unread_kw(self, day: int, pumps: float, level_kw: Floats) -> Floats:
        """Return the mean kW by knot of the pumps that were not read on a day, from that of all."""
        read = self._read[self.load.days.searchsorted(day)]
        return np.asarray((level_kw - read[3:]) * (read[0] < pumps))
