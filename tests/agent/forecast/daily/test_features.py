"""Features of a pump whose lasting signature is 10 kWh on every day."""

from dataclasses import astuple

import numpy as np
from pytest import approx  # noqa: PT013

from heatcast.forecast.daily.features import FEATURE_NAMES, build_rows, pump_state
from heatcast.forecast.daily.prior import FleetPrior, Site, running_kw
from heatcast.forecast.weather.expected import Seasons, Weather
from heatcast.forecast.weather.periods import Periods
from support.by_hand import plain_history, plain_prior

TODAY = 400
UNIT_KWH = 11.5  # the signature, plus 0.15 of the size
NORTH = Site(47)


def state(kwh, felt_c=10.0, site=NORTH, end_day=TODAY):
    history = plain_history(end_day - len(kwh), kwh)
    felt_c = np.zeros(len(kwh)) + felt_c
    known = np.zeros(len(kwh))
    weather = Weather(history.first_day, felt_c, felt_c, known, 0, 0, 0, 0, Seasons(10, 10))
    return pump_state(site, history, weather, plain_prior(), TODAY)


def one_day(day=TODAY, felt_c=10.0):
    return Periods(np.array([[day]]), np.ones((1, 1)), np.array([[felt_c]]), np.zeros((1, 1)))


def check(state, periods, **expected):
    found = dict(zip(FEATURE_NAMES, build_rows(state, periods).features[0], strict=True))
    assert {name: found[name] for name in expected} == approx(expected, abs=1e-4, nan_ok=True)


def test_the_period():
    # Days 415 and 417, weighed 3 to 1, centre on day 415.5: 60.26 days after the solstice.
    days, weight = np.array([[415, 417]]), np.array([[0.75, 0.25]])
    periods = Periods(days, weight, np.array([[16.0, -40]]), np.zeros((1, 2)))
    check(state([]), periods, felt_temp_c=2, heating_on=0.625, darkness=0.5092, late_winter=0.8606)
    check(state([]), periods, lead_days=np.log(16.5), period_days=np.log(2))
    check(state([], site=Site(-47)), periods, darkness=-0.5092, late_winter=-0.8606)
    check(state([]), one_day(TODAY - 3), lead_days=0)


def test_the_signatures_estimate_is_given_in_units():
    pump, periods = state([10] * 20 + [20] * 10), one_day()
    signature = pump.signature
    estimate = signature.estimate(np.eye(1, 8), np.array([TODAY]))
    kwh, rows = estimate.kwh[0], build_rows(pump, periods)
    assert (rows.baseline_kwh[0], rows.unit_kwh[0]) == approx((kwh, kwh + 1.5))
    above = (kwh - 10) / (kwh + 1.5)
    check(pump, periods, baseline_vs_steady=above, baseline_vs_fleet=above, base_load=1)
    check(pump, periods, baseline=np.sqrt(kwh / 10), baseline_sd=estimate.sd_kwh[0] / (kwh + 1.5))
    check(pump, periods, noisiness=np.log(signature.noisiness), size_sd=signature.size_sd)


def test_the_own_past():
    pump = state([0, 0.2, np.nan, 23.8, 40], felt_c=[7.5, 8, 0, 17, 17.5], end_day=TODAY - 2)
    check(pump, one_day(), last_day=2, mean_day=np.sqrt(1.6), idle_share=0.25, temp_known_share=1)
    check(pump, one_day(), history_days=np.log(5), gap_days=np.log(3))
    check(pump, one_day(), cold_days=np.log(2), warm_days=np.log(2), colder_than_lately_c=2.5)


def test_counts_stop_growing_and_only_the_last_weeks_are_lately():
    pump = state([0] * 371 + [10] * 29, felt_c=[0] * 380 + [21] * 20)
    check(pump, one_day(felt_c=0), history_days=np.log(366), like_days_seen=np.log(31))
    check(pump, one_day(), cold_days=np.log(61), idle_share=1 / 30, colder_than_lately_c=10)
    check(state([10] * 70, felt_c=20), one_day(), warm_days=np.log(61))


def test_today_is_no_part_of_the_past():
    check(state([10, 90], end_day=TODAY + 1), one_day(), last_day=1)


def test_recent_days_against_the_signature():
    pump = state([10] * 99 + [10 + UNIT_KWH])
    check(pump, one_day(), last_7_days=1 / 7, last_30_days=1 / 30, last_90_days=1 / 90)
    check(state([10 + UNIT_KWH], end_day=TODAY - 7), one_day(), last_7_days=np.nan, last_30_days=1)


def test_last_year_needs_ten_days_within_fifteen_of_the_date():
    pump = state([10 + UNIT_KWH] + [10] * 9, end_day=30)  # days 20 to 29
    check(pump, one_day(35 + 365), last_year=0.1)
    check(pump, one_day(36 + 365), last_year=np.nan)


def test_like_days_fade_with_age_and_with_the_gap_in_temperature():
    pump = state([0, 10], felt_c=[14, 10])
    idle, busy = np.exp(-2 - 2 / 365), np.exp(-1 / 365)
    share = idle / (idle + busy)
    check(pump, one_day(), like_days=-10 * share / UNIT_KWH, like_days_idle=share)
    check(pump, one_day(), like_days_seen=np.log(1 + idle + busy))
    check(pump, one_day(felt_c=8), like_days=np.nan, like_days_idle=np.nan)


def test_the_site():
    pump = state([48] * 3, site=Site(47, "ground", 4, 100, 1980))
    check(pump, one_day(), ground_source=1, modernity=0.2, size_vs_rated=np.log(2.5))
    check(pump, one_day(), size_vs_area=np.log(0.1), size_vs_running_kw=np.log(5))
    check(
        state([], site=Site(47, "air", building_year=1900)), one_day(), ground_source=0, modernity=0
    )
    check(
        state([], site=Site(47, building_year=2030)), one_day(), ground_source=np.nan, modernity=1
    )


def test_running_power_needs_three_days_on_which_the_pump_ran():
    assert running_kw(plain_history(0, [24, 48, 72, 6])) == approx(2.8)
    assert np.isnan(running_kw(plain_history(0, [24, 48, 6])))


def test_a_hint_moves_the_size_by_at_most_four_of_its_standard_deviations():
    prior = FleetPrior([1, 3], [[4, 1], [1, 0.5]], [], [])  # a slope of 1/4
    assert prior.log_size(np.array([np.nan])) == approx((3, np.sqrt(0.5)))
    assert prior.log_size(np.array([3])) == approx((3.5, 0.5))
    assert prior.log_size(np.array([99])) == approx((5, 0.5))
    assert prior.log_size(np.array([-99])) == approx((1, 0.5))


def test_a_periods_features_do_not_depend_on_the_other_periods():
    pump, periods = state([0, 10, 12], felt_c=[14, 10, 9]), [one_day(), one_day(TODAY + 50, 13)]
    together = Periods(*map(np.vstack, zip(*map(astuple, periods), strict=True)))
    alone = np.vstack([build_rows(pump, period).features for period in periods])
    assert build_rows(pump, together).features == approx(alone, nan_ok=True)
