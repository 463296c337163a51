"""Fits the hourly model: a learner for an hour's mean, and two for its scatter."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import Device
from heatcast.forecast.base.calendar import is_weekend
from heatcast.forecast.base.history import HISTORY_DAYS
from heatcast.forecast.daily.features import pump_state
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.features import HourRows, hour_rows, hourly_days
from heatcast.forecast.weather.expected import expected_weather
from heatcast_trainer.forecast.augment import vary_installation, vary_past
from heatcast_trainer.learners.base import Budget, Settings, Table
from heatcast_trainer.learners.boosted import Boosted
from heatcast_trainer.learners.graph import GraphBuilder

log = logging.getLogger(__name__)

# With fewer devices, a model would learn a few houses' timers as the typical shape.
MIN_HOURLY_DEVICES = 20
# These bound the time and memory of training, whatever the size of the fleet.
_MAX_ISSUES = 5_000
_MAX_ROWS = 250_000
_ISSUE_EVERY_DAYS = 8
# Each issue gives rows for days of its first week, and for later ones, which the peaks rest on.
_SOON_DAYS = 4
_LATER_DAYS = 3
# One wild error must not set the scatter of all the rows that share its leaf.
_MOST_FACTOR = 100
_SAMPLE_ROWS = 2000  # The ONNX export is checked on this many rows.


@dataclass(frozen=True)
class TrainedHourly:
    """Holds the hourly model's learners, and a sample of features to check its export on."""

    learners: tuple[Boosted, ...]  # the mean, and the variances of an hour and of its day
    coldest_c: float
    sample: Floats = field(repr=False)

    def predict(self, features: Floats) -> Floats:
        return np.column_stack([learner.predict(features) for learner in self.learners])

    def export(self, graph: GraphBuilder, features: str) -> str:
        return graph.op("Concat", *(each.export(graph, features) for each in self.learners), axis=1)


@dataclass(frozen=True)
class _Days:
    features: Floats
    rows: HourRows
    actual_kw: Floats
    temp_c: Floats


def train_hourly(devices: Sequence[Device], prior: FleetPrior, seed: int) -> TrainedHourly | None:
    """Fit the hourly model, or return None if too few devices have hourly readings.

    It ignores any time budget.
    """
    hourly = [device for device in devices if (~np.isnan(device.history.peak_kw)).sum() >= 30]
    if len(hourly) < MIN_HOURLY_DEVICES:
        log.info(
            "an hourly model needs %d devices with hourly readings, not %d; the shipped one serves",
            *(MIN_HOURLY_DEVICES, len(hourly)),
        )
        return None
    every_days = max(_ISSUE_EVERY_DAYS, sum(len(d.history.days) for d in hourly) // _MAX_ISSUES)
    found = parallel_map(partial(_device_days, prior, every_days, seed), hourly, "hours")
    parts = [part for of_device in found for part in of_device]
    rows = HourRows(
        *map(np.concatenate, zip(*(vars(part.rows).values() for part in parts), strict=True))
    )
    features = np.ascontiguousarray(np.concatenate([part.features for part in parts]))
    chosen = np.random.default_rng(seed).permutation(len(features)) < _MAX_ROWS

    def fitted(target: Floats, weight: Floats, trees: int, depth: int) -> Boosted:
        by_row = (
            np.broadcast_to(each, rows.baseline_kw.shape).ravel() for each in (target, weight)
        )
        learner = Boosted(Settings(quantile=None, seed=seed), trees, depth=depth, l2_leaf_reg=30)
        learner.fit(Table(features, *by_row).where(chosen), Budget())
        return learner

    def fitted_factor(miss_kw: Floats, variance: Floats, trees: int, depth: int) -> Boosted:
        factor = np.minimum(miss_kw**2 / variance, _MOST_FACTOR)
        return fitted(factor, variance / rows.unit_kw, trees, depth)

    log.info("fitting the hourly model on %d rows", chosen.sum())
    miss_kw = np.concatenate([part.actual_kw for part in parts]) - rows.baseline_kw
    day_miss_kw = miss_kw.mean(axis=-1, keepdims=True)
    miss_kw -= day_miss_kw
    # Errors count in kW, but at full weight a few large pumps would teach everything.
    mean = fitted(miss_kw / rows.unit_kw, rows.unit_kw, trees=200, depth=6)
    # So few trees err about as much on their training rows as on new ones.
    miss_kw -= mean.predict(features).reshape(miss_kw.shape) * rows.unit_kw
    learners = (
        mean,
        fitted_factor(miss_kw, rows.hour_variance, trees=80, depth=5),
        fitted_factor(day_miss_kw, rows.day_variance, trees=30, depth=3),
    )
    coldest_c = min(float(part.temp_c.min()) for part in parts)
    return TrainedHourly(learners, coldest_c, features[chosen][:_SAMPLE_ROWS])


def _device_days(prior: FleetPrior, every_days: int, seed: int, device: Device) -> list[_Days]:
    """Return a device's training days for many issue times, with the weather that they had."""
    rng = np.random.default_rng([seed, zlib.crc32(device.id.encode()), 1])
    first_day, end_day = device.history.first_day, device.history.end_day
    whole = ~np.isnan(device.history.hourly_kw.sum(axis=1) + device.history.temp_c)
    whole_days = device.history.days[whole]
    felt_c = felt_by_day_c(device)
    parts = []
    for today in range(first_day + int(rng.integers(every_days)), end_day, every_days):
        lead_days = whole_days - today
        soon = rng.permutation(whole_days[(lead_days >= 0) & (lead_days < 7)])[:_SOON_DAYS]
        later = rng.permutation(whole_days[(lead_days >= 7) & (lead_days < 365)])[:_LATER_DAYS]
        if not len(day := np.concatenate([soon, later])):
            continue
        site, history = vary_installation(device.site, device.history, rng)
        past = vary_past(history.between(today - HISTORY_DAYS, today), today, rng)
        weather = expected_weather(past, device.climate(today), today)
        state = pump_state(site, past, weather, prior, today)
        row = day - first_day
        weekend = is_weekend(day)[:, None]
        features, rows = hour_rows(state, hourly_days(state, past), day, felt_c[row], weekend)
        parts.append(_Days(features, rows, history.hourly_kw[row, None], felt_c[row]))
    return parts


def felt_by_day_c(device: Device) -> Floats:
    """Return each day's mean of the °C at which a week's forecast would look up its hours."""
    history = device.history
    weather = expected_weather(history, device.climate(history.end_day), history.end_day)
    hourly_c = weather.temp_c[history.days - weather.first_day].repeat(24)
    padded_c = np.pad(hourly_c, (week.HOURS_BEFORE, week.HOURS_AFTER), "edge")
    return np.asarray(week.felt_c(padded_c).reshape(-1, 24).mean(axis=1))
