"""Weighs what a pump's bins say of its size, its drift and a step. kernel.py has the terms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.daily.kernel import (
    DAILY_NOISE,
    DRIFTING_FACTOR,
    DRIFTING_SHARE,
    STEADY_FACTOR,
    STEP_EVERY_DAYS,
    STEP_SD,
    Bins,
    Kernel,
    parts,
)

# The fleet's scatter counts as this many bins beside a pump's own, which soon outweigh it.
NOISE_PRIOR_BINS = 4


class Misfit(NamedTuple):
    """Holds the products x·P·y of the fleet's load and the bins' kWh, under a precision P."""

    fleet_fleet: float
    fleet_kwh: float
    kwh_kwh: float
    bins: int
    log_determinant: float  # of the covariance

    def log_likelihood(self, size_kwh: Floats | float) -> Floats:
        """Return the residuals' log likelihood for a pump of this size, up to a constant."""
        misfit = self.kwh_kwh / size_kwh**2 - 2 * self.fleet_kwh / size_kwh + self.fleet_fleet
        return _log_fit(misfit, self.bins) - 0.5 * self.log_determinant


class Evidence:
    """Holds the bins' covariance under a kernel, in the parts that drift and steps leave alone."""

    def __init__(self, kernel: Kernel, bins: Bins) -> None:
        self.kernel, self.bins = kernel, bins
        self.points = points = kernel.at(bins.terms, bins.day)
        self._fixed, self._drifting = parts(points, points)
        noise = (DAILY_NOISE * points.level) ** 2 / bins.noise_days
        self._fixed.flat[:: len(noise) + 1] += noise
        self.steady, self._drifts = self._misfits()

    def precision(self, kernel: Kernel) -> Floats:
        """Return the inverse covariance, noise included, with this kernel's drift and step."""
        return np.linalg.inv(kernel.total(self._fixed, self._drifting, self.points, self.points))

    def with_drift(self, size_kwh: float) -> tuple[Kernel, float]:
        """Return a blend of the steady kernel and a drifting one, and the probability of drift."""
        fits = [each.log_likelihood(size_kwh) for each in (self.steady, self._drifts)]
        steady, drifting = normalised(np.log([1 - DRIFTING_SHARE, DRIFTING_SHARE]) + fits).tolist()
        factor = STEADY_FACTOR**steady * DRIFTING_FACTOR**drifting
        return replace(self.kernel, drift_factor=factor), drifting

    def with_step(self, kernel: Kernel, residual: Floats) -> Kernel:
        """Return the kernel with the probability of a step before each bin.

        Each step is weighed against none, as a rank-one change of the covariance.
        """
        count, day = len(residual), self.bins.day
        if count < 2:
            return kernel
        precision = self.precision(kernel)
        # The shape is [step, bin]. A step before the first bin would only be another size.
        steps = np.where(day[1:, None] <= day, STEP_SD * self.points.heating, 0)
        growth = 1 + np.vecdot(steps @ precision, steps)  # the factor on the determinant
        weights = precision @ residual
        misfit = residual @ weights
        misfits = misfit - (steps @ weights) ** 2 / growth
        prior = (day[1:] - day[:-1]) / STEP_EVERY_DAYS
        evidence = np.log(prior) - 0.5 * np.log(growth) + _log_fit(misfits, count)
        # The first entry is for no step.
        probability = normalised(np.concatenate([[_log_fit(misfit, count)], evidence]))
        stepped_by_then = probability.cumsum() - probability[0]
        return replace(kernel, step_days=day, stepped_by_then=stepped_by_then)

    def _misfits(self) -> list[Misfit]:
        """Return the misfits of a steady pump and of a drifting one, without a step.

        With the two vectors as further rows of the covariance, the same rows of its Cholesky factor
        hold them whitened. That is far quicker than an inverse. The corner only has to be
        large enough to keep the matrix positive definite.
        """
        count = len(self.bins.kwh)
        bordered = np.zeros((2, count + 2, count + 2))
        for row, drift_factor in enumerate((STEADY_FACTOR, DRIFTING_FACTOR)):
            bordered[row, :count, :count] = self._fixed + drift_factor * self._drifting
        bordered[:, count:, :count] = self.points.fleet, self.bins.kwh
        bordered[:, count, count] = bordered[:, count + 1, count + 1] = 1e100
        factors = np.linalg.cholesky(bordered)
        whitened = factors[:, count:, :count]
        log_roots = np.log(factors.diagonal(0, 1, 2)[:, :count]).sum(axis=1).tolist()
        return [
            Misfit(of_fleet[0], of_fleet[1], of_kwh[1], count, 2 * log_root)
            for (of_fleet, of_kwh), log_root in zip(
                (whitened @ whitened.mT).tolist(), log_roots, strict=True
            )
        ]


def _log_fit(misfit: Floats | float, count: int) -> Floats:
    """Return a Student's t log likelihood, so that a noisy pump is not taken to be changing."""
    return np.asarray(-0.5 * (count + NOISE_PRIOR_BINS) * np.log1p(misfit / NOISE_PRIOR_BINS))


def normalised(log_weight: Floats) -> Floats:
    """Return probabilities in proportion to exp(`log_weight`)."""
    weight = np.exp(log_weight - log_weight.max())
    return np.asarray(weight / weight.sum())
