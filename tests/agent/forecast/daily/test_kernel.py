"""The covariance of a signature with one term, worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.forecast.daily.evidence import Evidence, normalised
from heatcast.forecast.daily.kernel import Bins, Kernel

# With the floor of 0.12, a term of 1 has a level of exactly 1.
KERNEL = Kernel(np.array([0.88]), np.array([[0.04]]), drift_factor=1)
STEPPED = replace(KERNEL, step_days=np.array([0, 10]), stepped_by_then=np.array([0, 0.5]))


def between(kernel, day, other_day, term=1.0, other_term=1.0):
    one = kernel.at(np.array([[term]]), np.array([day]))
    return kernel.between(one, kernel.at(np.array([[other_term]]), np.array([other_day]))).item()


def bins(*days):
    count = len(days)
    return Bins(np.ones((count, 1)), np.array(days), np.zeros(count), np.full(count, 4))


@pytest.mark.parametrize(
    ("apart", "shape", "drift", "swing", "seasonal"),
    [
        (0, 0.044, 0.0144, 0.0144, 0.0049),  # 0.04 (1 + 0.1), 0.12², 0.12², 0.07²
        (10, 0.043805, 0.013698, 0.005297, 0.003511),  # with e^-0.05, e^-1 and e^(-1/3)
        (182.62, 0.041605, 0.005778, 0, 0.000011),  # the opposite season
        (365.2425, 0.040644, 0.002319, 0, 0.0049),  # the same season again
    ],
)
def test_each_part_fades_at_its_own_pace(apart, shape, drift, swing, seasonal):
    expected = approx(shape + drift + swing + seasonal, abs=2e-6)
    assert between(KERNEL, 100, 100 + apart) == expected
    assert between(KERNEL, 100 + apart, 100) == expected


def test_changes_are_in_proportion_to_the_level_which_has_a_floor():
    assert between(KERNEL, 0, 0, 2, 3) == approx(6 * 0.044 + 1.88 * 2.76 * 0.0337)
    assert between(KERNEL, 0, 0, -1, -1) == approx(0.044 + 0.12**2 * 0.0337)


@pytest.mark.parametrize(
    ("day", "load", "heating", "probability"),
    [
        (0, 0.88, 0.88, 0),
        (5, 0.88, 0.88, 0.25),
        (99, 0.88, 0.88, 0.5),
        (99, 0.35, 0.35 / 4, 0.5),  # half of the full heating load counts a quarter
        (99, -0.35, 0, 0.5),
    ],
)
def test_a_step_ties_cold_days_that_both_follow_it(day, load, heating, probability):
    added = between(STEPPED, day, 20, load / 0.88) - between(KERNEL, day, 20, load / 0.88)
    assert added == approx(0.4**2 * probability * heating * 0.88)


def test_the_variance_is_the_diagonal_of_the_covariance():
    kernel = replace(STEPPED, drift_factor=3)
    terms, day = np.array([[0.3], [1], [2]]), np.array([0, 5, 50])
    points = kernel.at(terms, day)
    assert kernel.variance(points) == approx(np.diag(kernel.between(points, points)))


def test_four_days_have_a_quarter_of_the_noise():
    bin = replace(bins(0), terms=np.array([[2.0]]))
    variance = 4 * 0.044 + 1.88**2 * (0.0337 + 0.28**2 / 4)
    assert Evidence(KERNEL, bin).precision(KERNEL).item() == approx(1 / variance)


def test_a_large_residual_speaks_for_drift():
    # The bin's variance v is 0.08442 if steady and 0.1709 if drifting. With likelihoods of
    # v^-0.5 (1 + 0.5² / 4v)^-2.5, the odds are 3/7 * 0.70283 * 1.83312 = 0.55216.
    seen = replace(bins(0), kwh=np.array([13.8]))  # a residual of 0.5, at a size of 10
    kernel, probability = Evidence(KERNEL, seen).with_drift(10)
    assert probability == approx(0.55216 / 1.55216, abs=1e-5)
    assert kernel.drift_factor == approx(0.3 * (5 / 0.3) ** probability)


@pytest.mark.parametrize("residual", [[0, 3], [0, 0.1, 3, 3.2]])
def test_the_shortcut_for_steps_equals_trying_each_in_full(residual):
    residual, count = np.array(residual), len(residual)
    seen = bins(*[0, 7, 21, 23][:count])
    without = np.linalg.inv(Evidence(KERNEL, seen).precision(KERNEL))

    def likelihood(covariance):
        misfit = residual @ np.linalg.solve(covariance, residual)
        return np.linalg.det(covariance) ** -0.5 * (1 + misfit / 4) ** (-(count + 4) / 2)

    weights = [0]
    for first, gap_days in enumerate(np.diff(seen.day), start=1):
        step = np.where(np.arange(count) >= first, 0.4 * 0.88, 0)
        weights.append(gap_days / 20_000 * likelihood(without + np.outer(step, step)))
    kernel = Evidence(KERNEL, seen).with_step(KERNEL, residual)
    assert kernel.stepped_by_then == approx(
        np.cumsum(weights) / (sum(weights) + likelihood(without))
    )
    assert kernel.step_days == approx(seen.day)


@pytest.mark.parametrize("count", [1, 170])
def test_the_quick_likelihood_equals_the_plain_one(count):
    rng = np.random.default_rng(count)
    day, kwh = 7.0 * np.arange(count), rng.uniform(0, 20, count)
    seen = Bins(rng.uniform(0, 2, (count, 1)), day, kwh, np.full(count, 7))
    steady = replace(KERNEL, drift_factor=0.3)
    points = steady.at(seen.terms, day)
    covariance = steady.between(points, points) + np.diag((0.28 * points.level) ** 2 / 7)
    evidence = Evidence(steady, seen)
    assert evidence.precision(steady) @ covariance == approx(np.eye(count), abs=1e-10)
    residual = kwh / 10 - 0.88 * seen.terms[:, 0]
    misfit = residual @ np.linalg.solve(covariance, residual)
    plain = -(count + 4) / 2 * np.log1p(misfit / 4) - np.linalg.slogdet(covariance)[1] / 2
    assert evidence.steady.log_likelihood(10) == approx(plain)


def test_weights_too_small_for_a_float_still_give_probabilities():
    assert normalised(np.log([1, 3]) - 2000) == approx([0.25, 0.75])
