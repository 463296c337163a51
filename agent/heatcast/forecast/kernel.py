"""How a pump's load may depart from its fleet's shape: the signature's covariance.

Loads here are shares of the pump's size. A "surprise" is a block's load less the fleet's.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.calendar import DAYS_PER_YEAR

# Standard deviations, as shares of the load that is expected on the day.
DAILY_NOISE = 0.28
STRAY_SD, STRAY_DAYS = 0.12, 10.0
DRIFT_SD, DRIFT_DAYS = 0.12, 200.0
HABIT_SD, HABIT_DAYS = 0.07, 30.0
# Even a pump at rest is uncertain by this share of its size.
NOISE_FLOOR = 0.12
SHAPE_DRIFT = 0.1
# (prior weight, factor on the drift's variance): most pumps are steady, a few get changed.
REGIMES = ((0.7, 0.3), (0.3, 5.0))
# A new setting, tenant or fault. The low rate asks for clear evidence: most swings do not last.
STEP_SD, STEP_EVERY_DAYS = 0.4, 20_000
_FULL_HEATING_LOAD = 0.7


@dataclass(frozen=True)
class Blocks:
    """Days averaged into blocks: short ones lately, weeks before."""

    terms: Floats
    day: Floats
    kwh: Floats
    noise_days: Floats  # how many well-measured days the block is worth


@dataclass(frozen=True)
class Kernel:
    shape_mean: Floats
    shape_covariance: Floats
    drift_factor: float
    step_days: Floats = field(default_factory=lambda: np.zeros(1))
    stepped_by_then: Floats = field(default_factory=lambda: np.zeros(1))  # a probability

    def level(self, terms: Floats) -> Floats:
        return np.maximum(terms @ self.shape_mean, 0) + NOISE_FLOOR

    def between(self, terms: Floats, day: Floats, other_terms: Floats, other_day: Floats) -> Floats:
        apart = np.abs(day[:, None] - other_day)
        in_season = np.abs((apart + DAYS_PER_YEAR / 2) % DAYS_PER_YEAR - DAYS_PER_YEAR / 2)
        drift = self.drift_factor * np.exp(-apart / DRIFT_DAYS)
        in_time = (
            DRIFT_SD**2 * drift
            + STRAY_SD**2 * np.exp(-apart / STRAY_DAYS)
            + HABIT_SD**2 * np.exp(-in_season / HABIT_DAYS)
        )
        own_shape = terms @ self.shape_covariance @ other_terms.T
        levels = np.outer(self.level(terms), self.level(other_terms))
        stepped = np.minimum.outer(self._step_variance(day), self._step_variance(other_day))
        step = stepped * np.outer(self._heating(terms), self._heating(other_terms))
        return own_shape * (1 + SHAPE_DRIFT * drift) + levels * in_time + step

    def variance(self, terms: Floats, day: Floats) -> Floats:
        own_shape = np.sum((terms @ self.shape_covariance) * terms, axis=1)
        in_time = DRIFT_SD**2 * self.drift_factor + STRAY_SD**2 + HABIT_SD**2
        own_shape *= 1 + SHAPE_DRIFT * self.drift_factor
        return np.asarray(
            own_shape
            + self.level(terms) ** 2 * in_time
            + self._heating(terms) ** 2 * self._step_variance(day)
        )

    def precision(self, blocks: Blocks) -> Floats:
        noise = (DAILY_NOISE * self.level(blocks.terms)) ** 2 / blocks.noise_days
        covariance = self.between(blocks.terms, blocks.day, blocks.terms, blocks.day)
        return np.linalg.inv(covariance + np.diag(noise)).astype(float)

    def with_drift(self, blocks: Blocks, surprise: Floats) -> tuple["Kernel", float]:
        """Weigh the regimes. Also return the probability of the fastest."""
        weights, factors = np.array(REGIMES).T
        precisions = np.array([replace(self, drift_factor=f).precision(blocks) for f in factors])
        evidence = np.log(weights) + 0.5 * np.linalg.slogdet(precisions)[1]
        odds = normalised(evidence + _log_fit(precisions @ surprise @ surprise, len(surprise)))
        return replace(self, drift_factor=float(np.exp(odds @ np.log(factors)))), float(odds[-1])

    def with_step(self, blocks: Blocks, surprise: Floats) -> "Kernel":
        """Weigh a step before each block against none. Each is a rank-one change of covariance."""
        if len(surprise) < 2:
            return self
        precision = self.precision(blocks)
        steps = STEP_SD * np.triu(np.tile(self._heating(blocks.terms), (len(surprise), 1)))[1:]
        growth = 1 + np.sum((steps @ precision) * steps, axis=1)
        misfit = surprise @ precision @ surprise
        misfits = misfit - (steps @ precision @ surprise) ** 2 / growth
        prior = np.diff(blocks.day) / STEP_EVERY_DAYS
        evidence = np.log(prior) - 0.5 * np.log(growth) + _log_fit(misfits, len(surprise))
        odds = normalised(np.append(_log_fit(misfit, len(surprise)), evidence))
        return replace(self, step_days=blocks.day, stepped_by_then=np.cumsum(odds) - odds[0])

    def _heating(self, terms: Floats) -> Floats:
        """Steps count in cold weather only: most heating is switched off and on each year."""
        load = np.maximum(terms @ self.shape_mean, 0)
        return np.asarray(load * np.minimum(load / _FULL_HEATING_LOAD, 1) ** 2)

    def _step_variance(self, day: Floats) -> Floats:
        return np.asarray(STEP_SD**2 * np.interp(day, self.step_days, self.stepped_by_then))


def _log_fit(misfit: Floats, count: int) -> Floats:
    """The noise's scale is integrated out, so a noisy pump does not pass for a changing one."""
    return np.asarray(-0.5 * (count + 4) * np.log1p(misfit / 4))


def normalised(log_weight: Floats) -> Floats:
    weight = np.exp(log_weight - log_weight.max())
    return np.asarray(weight / weight.sum())
