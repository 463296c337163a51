"""Turns a device's sound readings of the last two years into its load on each day."""

import numpy as np

from heatcast.compose.inputs import Inputs
from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.timestamps import DAY_S
from heatcast.datasets.hours import DeviceHours
from heatcast.forecast.base.calendar import day_start_s
from heatcast.operator.db.metered.day_loads import HOURS, QUARTERS, DayLoads
from heatcast.readings.hours.aggregate import hour_pieces

_MEASURED_DAYS = 730
_PART_OF_AN_HOUR_S = 31 * 60  # Rows up to this long are kept by the quarter hour.


def measured_days(at_s: int) -> Ints:
    """Return the days of the two years before a time."""
    return np.arange(at_s // DAY_S - _MEASURED_DAYS, at_s // DAY_S + 1)


def sound_load(read: DeviceHours, inputs: Inputs) -> DayLoads:
    """Return the load on the days that have readings. The `inputs` must have been screened.

    A drop stays in, since the pump drew at least that much, and so do flat days, on which it may
    have run at its limit. Days that read far too high are gaps, but are listed, so that what an
    earlier run made of them does not fill them.
    """
    days = measured_days(int(inputs.issued_s))
    slots, slot, slot_kw = _slots(read)
    slot = slot - days[0] * slots
    start_s = days[0] * DAY_S + slot * (DAY_S // slots)
    kept = (slot >= 0) & ~_set_aside(start_s, inputs, ("too_low", "copied"))
    kw = np.full((len(days), slots), np.nan, np.float32)
    np.put(kw, slot[kept], slot_kw[kept])
    has_rows = ~np.isnan(kw).all(axis=1)
    np.put(kw, slot[kept & _set_aside(start_s, inputs, ("too_high",))], np.nan)
    history = inputs.past.history
    return DayLoads(
        days[has_rows], kw[has_rows], history.on(days[has_rows], history.temp_c, np.nan)
    )


def _slots(read: DeviceHours) -> tuple[int, Ints, Floats]:
    """Return the slots in a day, those since 1970 that have readings, and their mean kW.

    A slot that is partly a gap is not scaled up.
    """
    start_s, end_s, kw = read.load[:3]
    if not (end_s - start_s <= _PART_OF_AN_HOUR_S).any():
        known = read.hours.coverage > 0
        return HOURS, read.hours.start_s[known] // HOUR_S, read.hours.energy_kwh[known]
    row, quarter, piece_s = hour_pieces(4 * start_s, 4 * end_s)  # on a clock four times as fast
    first = np.flatnonzero(np.diff(quarter, prepend=-1))
    return QUARTERS, quarter[first], np.add.reduceat(kw[row] * piece_s / HOUR_S, first)


def _set_aside(time_s: Ints, inputs: Inputs, causes: tuple[str, ...]) -> Flags:
    """Flag the times on the local days that the screening has set aside for these causes."""
    flags = np.zeros(len(time_s), dtype=bool)
    history, zone = inputs.past.history, inputs.place.zone
    for found in inputs.past.findings:
        if found.cause in causes:
            first, last = np.array([found.first_day, found.last_day], "M8[D]").astype(int).tolist()
            span = history.between(first, last + 1)
            for day in span.days[span.covered_h == 0].tolist():
                edges_s = day_start_s(day, zone), day_start_s(day + 1, zone)
                flags[slice(*np.searchsorted(time_s, edges_s))] = True
    return flags
