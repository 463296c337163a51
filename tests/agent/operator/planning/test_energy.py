"""Small cases whose answers can be checked on paper."""

import numpy as np
import pytest

from heatcast.forecast.hourly.loads import Groups
from heatcast.operator.planning import energy


def quantiles(ladder_kwh, own_sd_kwh=0, known_kwh=0):
    arrays = (np.array(each, float) for each in (ladder_kwh, own_sd_kwh, known_kwh))
    return energy.quantiles(*arrays)


def test_own_errors_add_in_squares_apart_from_their_shared_part():
    # 0.95 * (9 + 16) + 0.05 * 49 = 26.2. A single error stays as it is.
    assert Groups.of([[1, 1]]).total_sd(np.array([[3, 5], [4, 0]]), energy.OWN_CORRELATION)[
        0
    ] == pytest.approx([26.2**0.5, 5])


def test_without_own_error_the_quantiles_are_the_rungs_at_90_50_and_10_percent():
    assert quantiles([900, 700, 600, 500, 450, 400, 100]) == pytest.approx([400, 500, 700])


def test_without_weather_the_error_is_lognormal():
    # With a deviation equal to the mean, the logarithm's is sqrt(ln 2) = 0.8326. The median is
    # 100 / sqrt(2), and p10 and p90 lie a factor of exp(1.2816 * 0.8326) = 2.907 from it.
    assert quantiles([100] * 7, 100) == pytest.approx([24.33, 70.71, 205.53], abs=0.01)


def test_what_is_measured_has_no_error():
    assert quantiles([500] * 7, 100, 400) == pytest.approx([424.33, 470.71, 605.53], abs=0.01)
    assert quantiles([399] * 7, 100, 400).tolist() == [400, 400, 400]


def test_each_month_has_its_own_relative_error_of_at_most_three():
    # The median is the mean over sqrt(1 + r * r), for a relative deviation r.
    medians = quantiles([[0.5] * 7, [100] * 7, [100] * 7], [0.375, 0, 1000], [0, 0, 0])[:, 1]
    assert medians == pytest.approx([0.5 / 1.25, 100, 100 / 10**0.5])
