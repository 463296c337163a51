"""Compares a device's readings with those of its stored forecast, so that worse ones replace none.

The thresholds are judgements. They let a shorter export or a mended factor of two through.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Row

from heatcast.core.arrays import Ints
from heatcast.core.batching import in_parts
from heatcast.core.plural import counted
from heatcast.core.timestamps import DAY_S, iso
from heatcast.operator.batch.shares import Outcome
from heatcast.operator.batch.sound_load import measured_days
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.metered import kept_forecasts, measured
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.metered.measured import Measured

_ENOUGH_DAYS = 365  # More make a forecast little better.
_LEAST_SHARE_OF_DAYS = 0.5
_LEAST_SHARE_OF_LOAD = 0.4  # One phase of three, or kWh of a quarter hour taken for kW, give less.
_MOST_DAYS_BEHIND = 31


class Earlier(NamedTuple):
    """Holds what the database knows of a device before a run."""

    forecast: Row[Any] | None = None  # as `kept_forecasts.stored` gives it
    measured: Measured | None = None

    def stays_retired(self, newer: Outcome) -> bool:
        row = self.forecast
        return bool(row and row.retired and newer.reading_s <= row.retired_s)

    @property
    def had_readings(self) -> bool:
        """Return whether an earlier batch had sound readings of it."""
        row = self.forecast
        return bool(self.measured or (row and row.source == "meter" and row.sound_days))


def each_earlier(database: FleetDatabase, pump_ids: Sequence[str]) -> Iterator[Earlier]:
    """Yield what is stored of each of the pumps."""
    for some in in_parts(pump_ids):
        with database.transaction() as connection:
            forecasts, loads = (
                kept_forecasts.stored(connection, some),
                measured.read(connection, some),
            )
        yield from (Earlier(forecasts.get(pump_id), loads.get(pump_id)) for pump_id in some)


def loss(earlier: Earlier, newer: Outcome, load: DayLoads, now_s: float) -> str | None:
    """Return what makes the newer readings worse than the earlier ones, or None if nothing does.

    The text completes "The newer readings ...".
    """
    if (old := earlier.forecast) is None:
        return None
    if earlier.measured and (share := _share(load, earlier.measured.load)) < _LEAST_SHARE_OF_LOAD:
        return f"show only {share:.0%} of the load that was measured on the same days"
    if old.source == "gateway" and old.status == "live" and now_s <= old.silent_s:
        # A live gateway's forecast ranks by its own rule, so only the meter's past counts here.
        return _fault(newer) if earlier.measured else None
    # A run with an earlier issue time cannot have the days that came after it.
    later_days = max(old.reading_s - newer.issued_s, 0) // DAY_S
    if old.sound_days <= later_days:
        return _fault(newer) if old.reading_s and not (later_days or newer.reading_s) else None
    if fault := _fault(newer):
        return fault
    if newer.sound_days < _LEAST_SHARE_OF_DAYS * min(old.sound_days - later_days, _ENOUGH_DAYS):
        return f"cover only {counted(newer.sound_days, 'day')}, and not {old.sound_days:,}"
    if newer.reading_s + _MOST_DAYS_BEHIND * DAY_S < old.reading_s <= newer.issued_s:
        return f"end on {iso(newer.reading_s)[:10]}, and not on {iso(old.reading_s)[:10]}"
    return None


def _fault(newer: Outcome) -> str | None:
    if newer.sound_days:
        return None
    return "cannot be right" if newer.reading_s or newer.findings else "are missing"


def combined(earlier: Earlier, newer: Measured, is_worse: bool, at_s: int) -> Measured:
    """Return the measured load up to `at_s`, from the newer readings and the stored ones.

    So an export that has lost a cold spell, or has only its daily totals, does not undo it.
    """
    if earlier.measured is None or earlier.forecast is None:
        return newer
    days = measured_days(at_s)
    old = earlier.measured.load.on(days[:-1] if earlier.forecast.issued_s > at_s else days)
    if is_worse:
        return earlier.measured._replace(load=old.filled_from(newer.load))
    finer = old.on(np.setdiff1d(_level_days(newer.load.on(old.days)), _level_days(old)))
    return newer._replace(load=finer.filled_from(newer.load).filled_from(old))


def _share(load: DayLoads, old: DayLoads) -> float:
    """Return the load as a share of the old one, in the hours that both have, or 1 without any."""
    now_kw, old_kw = load.on(old.days).hourly_kw, old.on(load.days).hourly_kw
    now_kw, old_kw = np.abs(now_kw), np.abs(old_kw)
    both = np.isfinite(now_kw + old_kw)
    return float(now_kw[both].sum() / old_kw[both].sum()) if old_kw[both].any() else 1.0


def _level_days(load: DayLoads) -> Ints:
    """Return the days that have one load for most of their hours, as a daily total gives."""
    return load.days.compress((np.abs(np.diff(load.hourly_kw)) < 1e-4).sum(axis=1) >= 22)
