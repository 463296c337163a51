"""Defines the signature's covariance: how a pump's load may depart from its fleet's shape.

Loads here are shares of the pump's size. For two days t and t' with terms x and x', d days apart,

    k = x·C·x' (1 + SHAPE_DRIFT drift)                       the pump's own shape, which may drift
      + L L' DRIFT_SD² drift                                 a slow change of level
      + L L' SWING_SD² exp(-d / SWING_DAYS)                  a few odd days or weeks
      + L L' SEASONAL_SD² exp(-s / SEASONAL_DAYS)            what recurs at this time of each year
      + H H' STEP_SD² P(a step before both t and t')         one lasting change in heating

where C is the covariance of shapes in the fleet, drift = drift_factor exp(-d / DRIFT_DAYS), s is
the distance in days between the two times of year, and L and H are as in `Points`.
A residual is a bin's load less the fleet's. signature.py has the equations that use k.

The constants are judgements, made with the backtests of both Swiss fleets in view. None is a fitted
estimate. A bundle's prior and model are trained on their results, so retrain after changing one.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.base.calendar import DAYS_PER_YEAR

# Each standard deviation is a share of the day's level. A larger one follows that kind of change
# sooner, but more often mistakes noise for change. Each span says how long such a change lasts.
SWING_SD, SWING_DAYS = 0.12, 10.0  # such as a holiday: mostly gone by next month
DRIFT_SD, DRIFT_DAYS = 0.12, 200.0  # mostly gone by next year
SEASONAL_SD, SEASONAL_DAYS = 0.07, 30.0  # a month informs the same month of other years
# This is one day's scatter, as a share of its level. With more, the fit keeps to the fleet's shape
# for longer.
DAILY_NOISE = 0.28
# This is added to the level, or summer days near zero load would count as exact and rule the fit.
NOISE_FLOOR = 0.12
# This share of the shape's variance drifts. With more, the fit forgets an earlier winter sooner.
SHAPE_DRIFT = 0.1
# Most pumps are steady, and a few get changed. A factor multiplies the drift's variance.
STEADY_FACTOR, DRIFTING_FACTOR = 0.3, 5.0
DRIFTING_SHARE = 0.3  # of pumps, before their readings are seen
# A step is a new setting, tenant or fault. The low rate asks for clear evidence, since most swings
# do not last.
STEP_SD, STEP_EVERY_DAYS = 0.4, 20_000
# A step counts in full from this load on. The shipped fleet reaches it at about 6 °C.
_FULL_HEATING_LOAD = 0.7


@dataclass(frozen=True)
class Bins:
    """Holds days averaged into bins: short bins for recent days, and weeks for earlier ones."""

    terms: Floats
    day: Floats
    kwh: Floats
    noise_days: Floats  # how many well-measured days the bin is worth


class Points(NamedTuple):
    """Holds days or bins with what the fleet's shape makes of them. Drift and steps leave it so."""

    terms: Floats
    day: Floats
    fleet: Floats  # the fleet's load
    shaped: Floats  # x·C
    level: Floats  # L, to which noise and changes scale: the fleet's load plus a floor
    heating: Floats  # H, the fleet's load faded out where it is low


@dataclass(frozen=True)
class Kernel:
    """Computes the covariance k of one pump. `terms` are [day, term] throughout."""

    shape_mean: Floats
    shape_covariance: Floats
    drift_factor: float = STEADY_FACTOR
    step_days: Floats = field(default_factory=lambda: np.zeros(1))
    # the probability of a step by each of `step_days`
    stepped_by_then: Floats = field(default_factory=lambda: np.zeros(1))

    def at(self, terms: Floats, day: Floats) -> Points:
        """Return the days with these terms as points."""
        fleet = terms @ self.shape_mean
        load = np.maximum(fleet, 0)
        # Steps count under a high load only, since most heating is switched off and on each year.
        heating = load * np.minimum(load / _FULL_HEATING_LOAD, 1) ** 2
        return Points(terms, day, fleet, terms @ self.shape_covariance, load + NOISE_FLOOR, heating)

    def between(self, days: Points, bins: Points) -> Floats:
        """Return the covariance k without noise, [day, bin]."""
        return self.total(*parts(days, bins), days, bins)

    def total(self, fixed: Floats, drifting: Floats, days: Points, bins: Points) -> Floats:
        """Return k from its `parts`, with this kernel's drift and step."""
        covariance = fixed + self.drift_factor * drifting
        if self.stepped_by_then[-1]:
            stepped = np.minimum(self._stepped(days)[:, None], self._stepped(bins))
            covariance += stepped * _outer(STEP_SD**2 * days.heating, bins.heating)
        return covariance

    def variance(self, days: Points) -> Floats:
        """Return each day's covariance with itself, without the cost of the whole matrix."""
        own_shape = np.vecdot(days.shaped, days.terms) * (1 + SHAPE_DRIFT * self.drift_factor)
        in_time = DRIFT_SD**2 * self.drift_factor + SWING_SD**2 + SEASONAL_SD**2
        step = (STEP_SD * days.heating) ** 2 * self._stepped(days)
        return np.asarray(own_shape + days.level**2 * in_time + step)

    def _stepped(self, days: Points) -> Floats:
        return np.interp(days.day, self.step_days, self.stepped_by_then)


def parts(days: Points, bins: Points) -> tuple[Floats, Floats]:
    """Return k without drift and step, and what each unit of a `drift_factor` adds to it."""
    apart = np.abs(days.day[:, None] - bins.day)
    years = apart * (1 / DAYS_PER_YEAR)
    swing = np.exp(apart * (-1 / SWING_DAYS))
    seasonal = np.exp(np.abs(years - np.rint(years)) * (-DAYS_PER_YEAR / SEASONAL_DAYS))
    own_shape, levels = days.shaped @ bins.terms.T, _outer(days.level, bins.level)
    return (
        own_shape + levels * (SWING_SD**2 * swing + SEASONAL_SD**2 * seasonal),
        np.exp(apart * (-1 / DRIFT_DAYS)) * (SHAPE_DRIFT * own_shape + DRIFT_SD**2 * levels),
    )


def _outer(column: Floats, row: Floats) -> Floats:
    return np.asarray(np.dot(column[:, None], row[None]))  # This is quicker than broadcasting.
