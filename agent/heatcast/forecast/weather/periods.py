"""Defines periods: stretches of up to a month, each under one assumption about its weather."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heatcast.core.arrays import Floats, Ints
from heatcast.forecast.weather.expected import PERSISTENCE_DAYS, Weather

MAX_DAYS = 31
_POSITIONS = np.arange(MAX_DAYS)
# Smoothing makes felt temperatures persist about a day longer than daily means.
_CORRELATION = np.exp(-np.abs(_POSITIONS[:, None] - _POSITIONS) / (PERSISTENCE_DAYS + 1))


@dataclass(frozen=True)
class Periods:
    """Holds the days of some periods. Every array is [period, day of the period]."""

    days: Ints
    weight: Floats  # how much of each day belongs to the period
    felt_c: Floats
    felt_sd_c: Floats

    @cached_property
    def share(self) -> Floats:
        """Return each day's share of its period."""
        return np.asarray(self.weight / self.weight.sum(axis=1, keepdims=True))

    def mean(self, daily: Floats | Ints) -> Floats:
        """Average [period, day, ...] over each period's days."""
        if daily.shape[1] == 1:
            return daily[:, 0].astype(float, copy=False)
        return np.asarray(np.einsum("pd,pd...->p...", self.share, daily))


def joined(longer: Periods, single: Periods) -> Periods:
    """Return the `longer` periods and then the `single` days, padded with days of no weight."""
    length = longer.days.shape[1]
    padded = Periods(*(each.repeat(length, axis=1) for each in _columns(single)))
    padded.weight[:, 1:] = 0
    return Periods(*map(np.concatenate, zip(_columns(longer), _columns(padded), strict=True)))


def _columns(periods: Periods) -> tuple[NDArray[Any], ...]:
    return periods.days, periods.weight, periods.felt_c, periods.felt_sd_c


def day_grid(first_days: Ints) -> Ints:
    """Return `MAX_DAYS` days from each first day, [period, day]. Weights cut them to length."""
    return first_days[:, None] + _POSITIONS


def single_days(days: Ints, felt_c: Floats) -> Periods:
    """Return periods of one day each, at known felt temperatures."""
    shape = len(days), 1
    return Periods(days[:, None], np.ones(shape), felt_c[:, None], np.zeros(shape))


def periods_under(weather: Weather, days: Ints, weight: Floats) -> Periods:
    """Return the periods of `days`, [period, day], with the felt temperatures of `weather`."""
    index = days - weather.first_day
    felt_c, sd_c = (each.take(index, mode="clip") for each in (weather.felt_c, weather.felt_sd_c))
    return Periods(days, weight, felt_c, sd_c)


def weather_ladder(periods: Periods, offset_sd_c: float, rungs_z: Floats) -> Periods:
    """Repeat each period with its mean temperature fixed at each of `rungs_z` standard deviations.

    The days keep the variation that is left once the mean is given.
    """
    sd_c = periods.felt_sd_c
    offset_c = np.where(sd_c > 0, offset_sd_c, 0)  # A measured day has no unknown offset.
    covariance_with_mean = sd_c * ((periods.share * sd_c) @ _CORRELATION)
    covariance_with_mean += offset_c * periods.mean(offset_c)[:, None]
    mean_sd_c = np.sqrt(periods.mean(covariance_with_mean))
    step_c = covariance_with_mean / np.maximum(mean_sd_c, 1e-9)[:, None]
    left_sd_c = np.sqrt(np.maximum(sd_c**2 + offset_c**2 - step_c**2, 0))

    felt_c = periods.felt_c[:, None] + rungs_z[:, None] * step_c[:, None]
    return Periods(
        days=periods.days.repeat(len(rungs_z), axis=0),
        weight=periods.weight.repeat(len(rungs_z), axis=0),
        felt_c=felt_c.reshape(-1, MAX_DAYS),
        felt_sd_c=left_sd_c.repeat(len(rungs_z), axis=0),
    )
