"""Defines the signature's covariance: how a pump's load may depart from its fleet's shape.

Loads here are shares of the pump's size. For two days t and t' with terms x and x', d days apart,

    k = x·C·x' (1 + SHAPE_DRIFT drift)                       the pump's own shape, which may drift
      + L L' DRIFT_SD² drift                                 a slow change of level
      + L L' SWING_SD² exp(-d / SWING_DAYS)                  a few odd days or weeks
      + L L' SEASONAL_SD² exp(-s / SEASONAL_DAYS)            what recurs at this time of each year
      + H H' STEP_SD² P(a step before both t and t')         one lasting change in heating

where C is the covariance of shapes in the fleet, drift = drift_factor exp(-d / DRIFT_DAYS), s is
the distance in days between the two times of year, L is `Kernel.level` and H is `Kernel._heating`.
A residual is a bin's load less the fleet's. signature.py has the equations that use k.

The constants are judgements, made with the backtests of both Swiss fleets in view. None is a fitted
estimate. A bundle's prior and model are trained on their results, so retrain after changing one.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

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
# The fleet's scatter counts as this many bins beside a pump's own, which soon outweigh it.
NOISE_PRIOR_BINS = 4


@dataclass(frozen=True)
class Bins:
    """Holds days averaged into bins: short bins for recent days, and weeks for earlier ones."""

    terms: Floats
    day: Floats
    kwh: Floats
    noise_days: Floats  # how many well-measured days the bin is worth

    @cached_property
    def time_covariances(self) -> tuple[Floats, Floats]:
        """Return the bins' `_time_covariances`, cached since all kernels of a fit share them."""
        return _time_covariances(self.day, self.day)


def _time_covariances(day: Floats, other_day: Floats) -> tuple[Floats, Floats]:
    """Return the drift's correlation and the swing plus seasonal covariance, [day, other day]."""
    apart = np.abs(day[:, None] - other_day)
    apart_in_year = np.abs(apart - DAYS_PER_YEAR * np.rint(apart / DAYS_PER_YEAR))
    swing = SWING_SD**2 * np.exp(-apart / SWING_DAYS)
    seasonal = SEASONAL_SD**2 * np.exp(-apart_in_year / SEASONAL_DAYS)
    return np.exp(-apart / DRIFT_DAYS), swing + seasonal


@dataclass(frozen=True)
class Kernel:
    """Computes the covariance k of one pump. `terms` are [day, term] throughout."""

    shape_mean: Floats
    shape_covariance: Floats
    drift_factor: float = STEADY_FACTOR
    step_days: Floats = field(default_factory=lambda: np.zeros(1))
    # the probability of a step by each of `step_days`
    stepped_by_then: Floats = field(default_factory=lambda: np.zeros(1))

    def level(self, terms: Floats) -> Floats:
        """Return the level L, to which noise and changes scale: the fleet's load plus a floor."""
        return np.maximum(terms @ self.shape_mean, 0) + NOISE_FLOOR

    def between(self, terms: Floats, day: Floats, bins: Bins) -> Floats:
        """Return the covariance k without noise, [day, bin]."""
        return self._covariance(terms, day, bins, _time_covariances(day, bins.day))

    def _covariance(
        self, terms: Floats, day: Floats, bins: Bins, in_time: tuple[Floats, Floats]
    ) -> Floats:
        lasting, passing = in_time
        drift = self.drift_factor * lasting
        own_shape = terms @ self.shape_covariance @ bins.terms.T
        levels = self.level(terms)[:, None] * self.level(bins.terms)
        covariance = own_shape * (1 + SHAPE_DRIFT * drift) + levels * (
            DRIFT_SD**2 * drift + passing
        )
        if self.stepped_by_then[-1]:
            stepped = np.minimum.outer(self._step_variance(day), self._step_variance(bins.day))
            covariance += stepped * (self._heating(terms)[:, None] * self._heating(bins.terms))
        return np.asarray(covariance)

    def variance(self, terms: Floats, day: Floats) -> Floats:
        """Return each day's covariance with itself, without the cost of the whole matrix."""
        own_shape = np.sum((terms @ self.shape_covariance) * terms, axis=1)
        in_time = DRIFT_SD**2 * self.drift_factor + SWING_SD**2 + SEASONAL_SD**2
        own_shape *= 1 + SHAPE_DRIFT * self.drift_factor
        return np.asarray(
            own_shape
            + self.level(terms) ** 2 * in_time
            + self._heating(terms) ** 2 * self._step_variance(day)
        )

    def precision(self, bins: Bins) -> Floats:
        """Return the inverse of the bins' covariance, noise included."""
        noise = (DAILY_NOISE * self.level(bins.terms)) ** 2 / bins.noise_days
        covariance = self._covariance(bins.terms, bins.day, bins, bins.time_covariances)
        return np.linalg.inv(covariance + np.diag(noise)).astype(float)

    def with_drift(self, bins: Bins, precision: Floats, residual: Floats) -> tuple["Kernel", float]:
        """Return this steady kernel blended with a drifting one, and the probability of drift."""
        prior = np.array([1 - DRIFTING_SHARE, DRIFTING_SHARE])
        precisions = np.array(
            [precision, replace(self, drift_factor=DRIFTING_FACTOR).precision(bins)]
        )
        evidence = np.log(prior) + 0.5 * np.linalg.slogdet(precisions).logabsdet
        misfits = precisions @ residual @ residual
        steady, drifting = normalised(evidence + log_fit(misfits, len(residual)))
        factor = STEADY_FACTOR**steady * DRIFTING_FACTOR**drifting
        return replace(self, drift_factor=float(factor)), float(drifting)

    def with_step(self, bins: Bins, residual: Floats) -> "Kernel":
        """Return the kernel with the probability of a step before each bin.

        Each step is weighed against none, as a rank-one change of the covariance.
        """
        count = len(residual)
        if count < 2:
            return self
        precision = self.precision(bins)
        # The shape is [step, bin]. A step before the first bin would only be another size.
        steps = STEP_SD * np.triu(np.tile(self._heating(bins.terms), (count, 1)))[1:]
        growth = 1 + np.sum((steps @ precision) * steps, axis=1)  # the factor on the determinant
        misfit = residual @ precision @ residual
        misfits = misfit - (steps @ precision @ residual) ** 2 / growth
        prior = np.diff(bins.day) / STEP_EVERY_DAYS
        evidence = np.log(prior) - 0.5 * np.log(growth) + log_fit(misfits, count)
        # The first entry is for no step.
        probability = normalised(np.append(log_fit(misfit, count), evidence))
        stepped_by_then = np.cumsum(probability) - probability[0]
        return replace(self, step_days=bins.day, stepped_by_then=stepped_by_then)

    def _heating(self, terms: Floats) -> Floats:
        """Return H, the fleet's load faded out where it is low.

        Steps count under a high load only, since most heating is switched off and on each year.
        """
        load = np.maximum(terms @ self.shape_mean, 0)
        return np.asarray(load * np.minimum(load / _FULL_HEATING_LOAD, 1) ** 2)

    def _step_variance(self, day: Floats) -> Floats:
        return np.asarray(STEP_SD**2 * np.interp(day, self.step_days, self.stepped_by_then))


def log_fit(misfit: Floats, count: int) -> Floats:
    """Return a Student's t log likelihood, so that a noisy pump is not taken to be changing."""
    return np.asarray(-0.5 * (count + NOISE_PRIOR_BINS) * np.log1p(misfit / NOISE_PRIOR_BINS))


def normalised(log_weight: Floats) -> Floats:
    """Return probabilities in proportion to exp(`log_weight`)."""
    weight = np.exp(log_weight - log_weight.max())
    return np.asarray(weight / weight.sum())
