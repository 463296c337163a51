"""Builds training rows from a pump's past, a later period's real weather, and its use then.

Given the real temperatures, a learner has no reason to memorise what each winter was like.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import Device
from heatcast.forecast.base.history import HISTORY_DAYS
from heatcast.forecast.daily.features import FEATURE_NAMES, build_rows, pump_state
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.weather.expected import expected_weather
from heatcast.forecast.weather.periods import MAX_DAYS, day_grid, periods_under
from heatcast_trainer.forecast.augment import vary_installation, vary_past
from heatcast_trainer.learners.base import Table

# Rows from nearby days say much the same, so these trade little information for time and memory.
_ISSUE_EVERY_DAYS = 8
_MAX_ISSUES = 20_000
_PERIODS_PER_ISSUE = 8
_MAX_LEAD_DAYS = 335  # The last 30 days of the year ahead begin here.
# With less of a period measured, there would be more rows but noisier targets.
_MIN_MEASURED_SHARE = 0.8
_SHORT_PERIOD_SHARE = 0.15  # Short periods stand for the rest of a month, and for single days.
_LARGEST_TAUGHT_CHANGE = 1  # This is about a doubling, which one row in a hundred exceeds.


@dataclass(frozen=True)
class Examples:
    """Holds the training rows, with the device and the period that each comes from."""

    table: Table
    device: Ints
    first_day: Ints  # of the period that the target measures


def build_examples(devices: Sequence[Device], prior: FleetPrior, seed: int) -> Examples:
    """Return the training rows of all devices, from issue days spread over their histories."""
    days = sum(len(device.history.length_h) for device in devices)
    every_days = max(_ISSUE_EVERY_DAYS, days // _MAX_ISSUES)
    parts = parallel_map(partial(_device_rows, prior, every_days, seed), devices, "features")
    rows = np.vstack(parts)
    features = rows[:, :-3]
    target, weight, first_day = rows[:, -3:].T
    device = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return Examples(Table(features, target, weight), device, first_day.astype(np.int64))


def capped(table: Table) -> Table:
    """Return the rows for a median's learner, with their extreme changes cut back.

    A pump that wakes from idling can use fifty times its signature. That does not move a median,
    unless a tree's leaf holds only such rows. Every other pump in that leaf would then jump too.
    """
    limit = _LARGEST_TAUGHT_CHANGE
    return replace(table, target=np.clip(table.target, -limit, limit))


def _device_rows(prior: FleetPrior, every_days: int, seed: int, device: Device) -> Floats:
    """Return one device's training rows, [row, (features..., target, weight, first day)]."""
    rng = np.random.default_rng([seed, zlib.crc32(device.id.encode())])
    first_day = device.history.first_day
    last_issue = device.history.end_day - 10
    parts = [np.empty((0, len(FEATURE_NAMES) + 3))]
    for today in range(first_day + int(rng.integers(every_days)), last_issue, every_days):
        site, history = vary_installation(device.site, device.history, rng)
        lead_days = rng.integers(min(_MAX_LEAD_DAYS, last_issue - today), size=_PERIODS_PER_ISSUE)
        lead_days[0] = 0
        short_days = np.exp(rng.uniform(0, np.log(30), _PERIODS_PER_ISSUE)).astype(int)
        length = np.where(rng.random(_PERIODS_PER_ISSUE) < _SHORT_PERIOD_SHARE, short_days, 30)
        days = day_grid(today + lead_days)
        kwh = history.on(days, history.daily_kwh, np.nan)
        counted = (np.arange(MAX_DAYS) < length[:, None]) & ~np.isnan(kwh)
        usable = counted.sum(axis=1) >= _MIN_MEASURED_SHARE * length
        if not usable.any():
            continue

        past = vary_past(history.between(today - HISTORY_DAYS, today), today, rng)
        climate = device.climate(today)
        state = pump_state(site, past, expected_weather(past, climate, today), prior, today)
        real_weather = expected_weather(past, climate, today, known_future=history)
        periods = periods_under(real_weather, days[usable], counted[usable].astype(float))
        rows = build_rows(state, periods)
        change = (periods.mean(np.nan_to_num(kwh[usable])) - rows.baseline_kwh) / rows.unit_kwh
        # Errors count in kWh, but at full weight a few large pumps would teach everything.
        weight = np.sqrt(rows.unit_kwh)
        parts.append(np.column_stack([rows.features, change, weight, days[usable, 0]]))
    return np.vstack(parts)
