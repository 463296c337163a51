"""Small cases whose answers can be checked on paper."""

import numpy as np
import pytest

from heatcast.operator import totals


def quantiles(ladder_kwh, own_sd_kwh=0, known_kwh=0):
    arrays = (np.array(each, float) for each in (ladder_kwh, own_sd_kwh, known_kwh))
    return totals.quantiles(*arrays)


def profile(mean_kw, peak_kw):
    return [peak_kw, 2 * mean_kw - peak_kw] + [mean_kw] * 22


def peaks_kw(coldest_day_kw, own_peak_kw, profiles_kw):
    return totals.month_peaks_kw(*map(np.array, (coldest_day_kw, own_peak_kw, profiles_kw)))


# The peak hour is twice the mean on a day of 10 kW, and 1.5 times on a day of 20 kW.
PROFILES = [profile(10, 20), profile(20, 30)]


def test_own_errors_add_in_squares_apart_from_their_shared_part():
    # 0.95 * (9 + 16) + 0.05 * 49 = 26.2. A single error stays as it is.
    assert totals.own_sd(np.array([[3, 5], [4, 0]])) == pytest.approx([26.2**0.5, 5])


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


@pytest.mark.parametrize("profiles_kw", [PROFILES, PROFILES[::-1]])
def test_a_peak_is_the_shaped_day_plus_chance_in_squares(profiles_kw):
    # The months' days of 4, 10, 15 and 40 kW are shaped by 2, 2, 1.75 and 1.5. The two pumps'
    # own peaks lie 3 and 4 kW above their shaped loads, which adds 5 kW.
    day_kw = [[2, 5, 7, 20], [2, 5, 8, 20]]
    own_kw = [[7, 13, 15.25, 33], [8, 14, 18, 34]]
    assert peaks_kw(day_kw, own_kw, profiles_kw) == pytest.approx([13, 25, 31.25, 65])


def test_a_pump_below_its_shaped_load_adds_no_chance():
    # Shaped loads of 5 kW each; two pumps add 3 and 4 kW in squares.
    assert peaks_kw([[2.5]] * 4, [[4.5], [5], [8], [9]], PROFILES) == pytest.approx([25])


def test_a_peak_is_at_most_the_pumps_own_peaks_together():
    assert peaks_kw([[5, 5], [5, 5]], [[6, 10], [7, 10]], PROFILES) == pytest.approx([13, 20])


def test_small_and_empty_profiles():
    day_kw, own_kw = [[0.05], [0.05]], [[0.13], [0.14]]
    assert peaks_kw(day_kw, own_kw, np.array(PROFILES) / 100) == pytest.approx([0.25])
    assert peaks_kw([[1], [1]], [[4], [5]], np.zeros((2, 24))) == pytest.approx([2 + 5])
