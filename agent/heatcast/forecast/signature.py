"""The energy signature: a pump's daily kWh as a function of weather and season.

It is a Gaussian process over blocks of days. The mean is the fleet's shape times the pump's size.
The covariance lets the pump have its own shape, drift slowly, stray for a few weeks, and change in
one step, so that recent behaviour counts most for the near future.
"""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.forecast.calendar import winter_angle
from heatcast.forecast.history import History
from heatcast.forecast.kernel import REGIMES, Blocks, Kernel, normalised
from heatcast.forecast.prior import FleetPrior
from heatcast.forecast.weather import Weather

HEATING_LIMIT_C = 16.0
LIMIT_WIDTH_C = 2.0
FROST_C = 4.0
COOLING_LIMIT_C = 22.0
# The terms of a day at 0 °C, without a season: they define a pump's size.
SIZE_TERMS = np.array([1.0, 1.0, 0.3, 1.0, 0.0, 0.0, 0.0, 0.0])

_RECENT_DAYS, _RECENT_BLOCK_DAYS, _BLOCK_DAYS = 28, 2, 7
_SMALLEST_SIZE_KWH = 0.3
_SIZE_GRID_Z = np.linspace(-12, 12, 241)


def signature_terms(felt_c: Floats, felt_sd_c: Floats, days: Ints, latitude: float) -> Floats:
    """The functions that a signature adds up, [..., term], averaged over uncertain temperatures."""
    # A logistic curve of width w has the spread of a normal one of sd 1.7 w.
    width_c = np.hypot(LIMIT_WIDTH_C, felt_sd_c / 1.7)

    def degrees(excess_c: Floats) -> Floats:
        return np.asarray(width_c * np.logaddexp(0, excess_c / width_c) / HEATING_LIMIT_C)

    heating = degrees(HEATING_LIMIT_C - felt_c)
    heating_on = (1 + np.tanh((HEATING_LIMIT_C - felt_c) / (2 * width_c))) / 2
    angle = winter_angle(days, latitude)
    darkness, late_winter = np.cos(angle), np.sin(angle)
    terms = [
        np.ones_like(heating),
        heating,
        degrees(FROST_C - felt_c),
        heating_on,
        heating_on * darkness,
        heating_on * late_winter,
        darkness,
        degrees(felt_c - COOLING_LIMIT_C),
    ]
    return np.stack(terms, axis=-1)


@dataclass(frozen=True)
class Estimate:
    """Daily kWh for some periods."""

    kwh: Floats
    sd_kwh: Floats
    steady_kwh: Floats  # from the lasting shape alone
    fleet_kwh: Floats  # of an average pump of this size


@dataclass(frozen=True)
class Signature:
    size_kwh: float
    size_sd: float  # of log size
    noisiness: float  # scatter, against the fleet's
    change_odds: float  # the probability of the drifting regime
    step_odds: float  # the probability of a step
    shape: Floats
    shape_covariance: Floats
    _kernel: Kernel
    _blocks: Blocks
    _precision: Floats
    _pull: Floats

    def estimate(self, terms: Floats, day: Floats) -> Estimate:
        kernel = self._kernel
        towards = kernel.between(terms, day, self._blocks.terms, self._blocks.day)
        fleet = terms @ kernel.shape_mean
        variance = kernel.variance(terms, day) - np.sum(
            (towards @ self._precision) * towards, axis=1
        )
        return Estimate(
            kwh=self.size_kwh * np.maximum(fleet + towards @ self._pull, 0),
            sd_kwh=self.size_kwh * np.sqrt(np.maximum(variance, 0)),
            steady_kwh=self.steady_kwh(terms),
            fleet_kwh=self.size_kwh * fleet,
        )

    def steady_kwh(self, terms: Floats) -> Floats:
        return self.size_kwh * np.maximum(terms @ self.shape, 0)


@dataclass(frozen=True)
class Days:
    """The days that a signature learns from, with the weather that they had."""

    day: Ints
    kwh: Floats
    felt_c: Floats
    temp_measured: Flags
    terms: Floats


def usable_days(history: History, weather: Weather, latitude: float, today: int) -> Days:
    usable = ~np.isnan(history.daily_kwh) & (history.days < today)
    day = history.days[usable]
    felt_c, sd_c = (a[day - weather.first_day] for a in (weather.felt_c, weather.felt_sd_c))
    terms = signature_terms(felt_c, sd_c, day, latitude)
    return Days(day, history.daily_kwh[usable], felt_c, sd_c == 0, terms)


def fit_signature(days: Days, prior: FleetPrior, hints: Floats) -> Signature:
    blocks = _blocks(days)
    shape_mean, shape_covariance = np.array(prior.shape_mean), np.array(prior.shape_covariance)
    fleet = blocks.terms @ shape_mean
    steady = Kernel(shape_mean, shape_covariance, REGIMES[0][1])
    size_kwh, size_sd = _size(fleet, blocks.kwh, steady.precision(blocks), *prior.log_size(hints))
    surprise = blocks.kwh / size_kwh - fleet
    kernel, change_odds = steady.with_drift(blocks, surprise)
    kernel = kernel.with_step(blocks, surprise)
    precision = kernel.precision(blocks)

    pull = precision @ surprise
    gain = shape_covariance @ blocks.terms.T
    return Signature(
        size_kwh=size_kwh,
        size_sd=size_sd,
        noisiness=float(np.sqrt((surprise @ pull + 4) / (len(fleet) + 4))),
        change_odds=change_odds,
        step_odds=float(kernel.stepped_by_then[-1]),
        shape=shape_mean + gain @ pull,
        shape_covariance=shape_covariance - gain @ precision @ gain.T,
        _kernel=kernel,
        _blocks=blocks,
        _precision=precision,
        _pull=pull,
    )


def _blocks(days: Days) -> Blocks:
    age = days.day.max(initial=0) - days.day
    label = np.where(
        age < _RECENT_DAYS, age // _RECENT_BLOCK_DAYS, _RECENT_DAYS + age // _BLOCK_DAYS
    )
    starts = np.flatnonzero(np.diff(label, prepend=-1))
    count = np.diff(starts, append=len(label))

    def mean(values: Floats) -> Floats:
        return np.asarray((np.add.reduceat(values, starts).T / count).T)

    # Without its own temperature, a block's scatter is mostly weather.
    worth = 0.1 + 0.9 * mean(days.temp_measured.astype(float))
    return Blocks(mean(days.terms), mean(days.day.astype(float)), mean(days.kwh), count * worth)


def _size(
    fleet: Floats, kwh: Floats, precision: Floats, log_mean: float, log_sd: float
) -> tuple[float, float]:
    """Weigh the prior size against the size that scales the fleet's shape onto the readings."""
    log_size = log_mean + log_sd * _SIZE_GRID_Z
    log_weight = -4 * np.log1p(_SIZE_GRID_Z**2 / 7)  # Student's t: real fleets have outliers
    if len(kwh):
        information = float(fleet @ precision @ fleet)
        fitted_kwh = max(fleet @ precision @ kwh / information, _SMALLEST_SIZE_KWH)
        misfit = information * (fitted_kwh / np.exp(log_size) - 1) ** 2
        log_weight = log_weight - 0.5 * misfit - min(information / 10, 1) * log_size
    weight = normalised(log_weight)
    mean = np.average(log_size, weights=weight)
    return float(np.exp(mean)), float(np.sqrt(np.average((log_size - mean) ** 2, weights=weight)))
