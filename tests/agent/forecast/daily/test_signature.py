"""The signature's terms and its fit, worked out by hand."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.forecast.daily.signature import Days, Term, fit_signature, signature_terms
from support.by_hand import NO_HINTS, plain_prior
from support.pumps import day

MIDWINTER = -10  # 22 December 1969


def terms(felt_c, day=MIDWINTER, latitude=47, sd_c=0):
    return signature_terms(np.array(felt_c), np.array(sd_c), np.array(day), latitude, 0)


def fitted(kwh, prior, days=None, felt_c=10, temp_measured=True):
    count = len(kwh)
    days = np.arange(count) if days is None else np.array(days)
    felt_c = np.zeros(count) + felt_c
    seen = Days(days, np.array(kwh), felt_c, np.full(count, temp_measured), terms(felt_c, days))
    return fit_signature(seen, prior, NO_HINTS)


@pytest.mark.parametrize(
    ("felt_c", "expected"),
    [
        # d degrees past a limit count ln(1 + e^(d/2)) / 8, which is ln 2 / 8 = 0.0866 at the limit.
        (-12, [1, 1.75, 1, 1, 1, 0, 1, 0]),
        (4, [1, 0.7503, 0.0866, 0.9975, 0.9975, 0, 1, 0]),
        (16, [1, 0.0866, 0.0003, 0.5, 0.5, 0, 1, 0.0061]),
        (22, [1, 0.0061, 0, 0.0474, 0.0474, 0, 1, 0.0866]),
        (38, [1, 0, 0, 0, 0, 0, 1, 1]),
    ],
)
def test_the_terms_at_midwinter(felt_c, expected):
    assert terms(felt_c) == approx(expected, abs=1e-4)


def test_only_the_heating_terms_grow_with_the_lift():
    given = np.array([-10.0, 0.0]), np.zeros(2), np.zeros(2, int), 47
    bent, straight = (signature_terms(*given, loss) for loss in (0.03, 0))
    assert (bent / straight)[0] == pytest.approx([1, 1.3, 1.3, 1.3, 1.3, 1.3, 1, 1])
    assert bent[1] == pytest.approx(straight[1])


def test_an_uncertain_temperature_widens_the_bends():
    # The width is the hypotenuse of 2 and 2.55 / 1.7 = 1.5.
    assert terms(16, sd_c=2.55)[Term.HEATING] == approx(2.5 * np.log(2) / 16)


@pytest.mark.parametrize(
    ("date", "latitude", "expected"),
    [
        ("2025-03-22", 47, [0, 0.5, 0]),
        ("2025-06-21", 47, [-0.5, 0, -1]),
        ("2025-06-21", 0, [-0.5, 0, -1]),
        ("2025-06-21", -38, [0.5, 0, 1]),
        ("2025-09-21", -38, [0, 0.5, 0]),
    ],
)
def test_the_south_has_its_winter_in_june(date, latitude, expected):
    seasonal = terms(16, day(date), latitude)[[Term.DARK_HEATING, Term.LATE_HEATING, Term.DARKNESS]]
    assert seasonal == approx(expected, abs=0.02)


def test_one_day_moves_the_signature_part_of_the_way():
    # The residual is 13.8 / 10 - 0.88 = 0.5. As in test_kernel.py, that gives drifting a
    # probability of 0.31436 and the drift a factor of 0.72647. So the day's own variance is
    # 0.04 * 1.072647 + 0.0144 * 0.72647 + 0.0144 + 0.0049, and its noise is 0.28².
    own, total = 0.072667, 0.072667 + 0.0784
    signature = fitted([13.8], plain_prior(base=0.88, base_variance=0.04))
    assert signature.drift_probability == approx(0.31436, abs=1e-5)
    assert signature.step_probability == 0
    assert signature.noisiness == approx(np.sqrt((0.5**2 / total + 4) / 5), abs=1e-5)
    assert signature.shape_covariance[0, 0] == approx(0.04 - 0.04**2 / total, abs=1e-5)

    estimate = signature.estimate(terms([10], [0]), np.array([0]))
    assert estimate.fleet_kwh == approx([8.8])
    assert estimate.kwh == approx([8.8 + 5 * own / total], abs=1e-4)
    assert estimate.steady_kwh == approx([8.8 + 5 * 0.04 / total], abs=1e-4)
    assert estimate.sd_kwh == approx([10 * np.sqrt(own - own**2 / total)], abs=1e-4)


@pytest.mark.parametrize(
    ("days", "temp_measured", "worth"),
    [
        ([0], False, [0.1]),
        ([0, 1, 2, 3, 4], True, [1, 2, 2]),
        ([0, 1, 7, 8, 9, 35], True, [1, 2, 2, 1]),  # aged 35; 34 and 28; 27 and 26; 0
    ],
)
def test_recent_days_form_pairs_and_older_ones_weeks(days, temp_measured, worth):
    signature = fitted([10] * len(days), plain_prior(), days, temp_measured=temp_measured)
    assert signature._bins.noise_days == approx(worth)


def test_without_readings_the_size_is_the_priors():
    signature = fitted([], plain_prior(log_size_sd=0.5))
    assert signature.size_kwh == approx(10)
    # Student's t with 7 degrees of freedom has a variance of 7/5.
    assert signature.size_sd == approx(0.5 * np.sqrt(7 / 5), rel=0.002)


@pytest.mark.parametrize(("kwh", "temp_measured"), [(30, True), (30, False), (0, True)])
def test_the_size_is_the_mean_of_its_posterior(kwh, temp_measured):
    # One day, at a level of 1: the steady kernel's variance, and its noise.
    variance = 0.3 * 0.0144 + 0.0144 + 0.0049 + 0.28**2 / (1 if temp_measured else 0.1)
    information = 0.88**2 / variance
    z = np.linspace(-12, 12, 5001)
    size = 10 * np.exp(0.5 * z)
    misfit = information * (max(kwh / 0.88, 0.3) / size - 1) ** 2
    weight = (1 + z**2 / 7) ** -4 * np.exp(-misfit / 2) / size ** (information / 10)
    signature = fitted([kwh], plain_prior(0.88, log_size_sd=0.5), temp_measured=temp_measured)
    assert np.log(signature.size_kwh) == approx(np.average(np.log(size), weights=weight), abs=0.002)


def test_a_lasting_rise_is_taken_for_a_step():
    prior = plain_prior(base_variance=0.04)
    assert fitted([10] * 330, prior).step_probability < 0.01
    assert fitted([10] * 300 + [18] * 30, prior).step_probability > 0.99
