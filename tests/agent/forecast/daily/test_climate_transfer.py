"""The shipped prior in other climates: its rules by hand, and simulated pumps that test them."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.bundles.runtime import BundledModel, default_bundle_dir
from heatcast.forecast.daily.climate_transfer import NO_SHIFT, ClimateTransfer
from heatcast.forecast.daily.features import build_rows, pump_state
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.forecast.weather.expected import Seasons, expected_weather
from heatcast.forecast.weather.periods import single_days
from support.by_hand import NO_HINTS, plain_climate, plain_history, plain_prior
from support.pumps import day

ZURICH, MANCHESTER = (47.4, 8.5), (53.5, -2.2)
# Each with a day at the height of its summer.
HOT_PLACES = pytest.mark.parametrize(
    ("place", "summer"),
    [((37.4, -6.0), day("2025-08-01")), ((-32.0, 115.9), day("2025-02-01"))],
    ids=["Seville", "Perth"],
)


@pytest.fixture(scope="module")
def prior():
    return BundledModel(default_bundle_dir()).prior


def heats(temp_c):
    return 5 + 2 * np.maximum(16 - temp_c, 0) * (1 - 0.03 * temp_c)


def heats_and_cools(temp_c):
    return heats(temp_c) + 3 * np.maximum(temp_c - 21, 0)


def simulated(prior, place, today, days=0, true_kwh=heats):
    """A pump with this many daily readings, and no metadata."""
    climate = built_in_climate(*place)
    rng = np.random.default_rng(0)
    past = np.arange(today - days, today)
    anomaly = np.convolve(rng.normal(0, 0.6, days + 20), 0.78 ** np.arange(20), "valid")[:days]
    temp_c = climate.normal_c(past) + climate.daily_sd_c(past) * anomaly
    history = plain_history(today - days, true_kwh(temp_c) * rng.lognormal(0, 0.15, days), temp_c)
    history = replace(history, hourly_kw=np.full((days, 24), np.nan))
    weather = expected_weather(history, climate, today)
    return pump_state(Site(place[0]), history, weather, prior, today)


def kwh_at(state, felt_c, on=None):
    periods = single_days(np.array([on or state.today]), np.array([float(felt_c)]))
    return build_rows(state, periods).baseline_kwh[0]


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        (Seasons(0, 20), (0, 1, 0)),
        (Seasons(4, 20), (1 - np.exp(-1), 0.68, 0)),
        (Seasons(-4, 23), (1 - np.exp(-25 / 16), 1, 0.45)),
        (Seasons(20, 30), (1, 0.5, 0.9)),
    ],
)
def test_what_the_seasons_say(site, expected):
    fleet = replace(plain_prior(), seasons_c=(0, 20))
    assert astuple(ClimateTransfer.of(site, fleet)) == approx(expected)


def test_a_fleet_from_a_hot_climate_has_its_cooling_already():
    fleet = replace(plain_prior(), seasons_c=(5, 27))
    assert ClimateTransfer.of(Seasons(5, 29), fleet).cooling_probability == 0
    assert ClimateTransfer.of(Seasons(5, 18), fleet).cooling_probability == 0


def test_a_prior_without_seasons_is_the_same_everywhere():
    assert ClimateTransfer.of(Seasons(20, 30), plain_prior()) == NO_SHIFT
    assert NO_SHIFT.sized(plain_prior()) == plain_prior()


def test_abroad_the_size_is_less_sure_and_leans_on_the_hints():
    moved = ClimateTransfer(climate_distance=1, heating_share=0.5).sized(plain_prior())
    assert moved.log_size(NO_HINTS) == approx((np.log(5), 0.5))  # the hypotenuse of 0.4 and 0.3
    # At home this hint has a variance of 1 and says nothing. Now it shares 0.4² with the size.
    running = np.array([*NO_HINTS[:-1], 1])
    assert moved.log_size(running)[0] == approx(np.log(5) + 0.16 / 1.16)


def test_a_sensor_in_the_sun_does_not_make_the_summer_hot():
    history = plain_history(0, [10] * 365, temp_c=15)
    assert expected_weather(history, plain_climate("file"), 365).seasons == approx((10, 10))


@HOT_PLACES
def test_a_new_pump_in_a_hot_climate_is_expected_to_cool(prior, place, summer):
    state = simulated(prior, place, summer)
    rows = build_rows(state, single_days(np.array([summer]), np.array([34.0])))
    assert rows.baseline_kwh[0] > 4 * kwh_at(state, 20)
    assert state.signature.estimate(np.eye(8)[[-1]], np.array([summer])).sd_kwh > (
        0.4 * rows.baseline_kwh
    )


def test_a_new_pump_in_a_cool_climate_is_not(prior):
    state = simulated(prior, MANCHESTER, day("2025-08-01"))
    assert kwh_at(state, 28) < 0.2 * kwh_at(state, 0)


@HOT_PLACES
def test_a_winter_does_not_show_that_a_pump_will_not_cool(prior, place, summer):
    state = simulated(prior, place, summer - 182, 45)
    assert kwh_at(state, 30, summer) > 3 * kwh_at(state, 20, summer)


@HOT_PLACES
@pytest.mark.parametrize("true_kwh", [heats, heats_and_cools])
def test_three_weeks_of_summer_show_whether_it_cools(prior, place, summer, true_kwh):
    state = simulated(prior, place, summer, 21, true_kwh)
    cooling_kwh = heats_and_cools(30) - heats(30)
    assert kwh_at(state, 30) == approx(true_kwh(30), abs=cooling_kwh / 4)


@HOT_PLACES
@pytest.mark.parametrize("true_kwh", [heats, heats_and_cools])
def test_neither_cooling_nor_its_lack_is_taken_for_size(prior, place, summer, true_kwh):
    state = simulated(prior, place, summer, 45, true_kwh)
    assert kwh_at(state, 10, summer + 182) == approx(true_kwh(10), rel=0.35)


@pytest.mark.parametrize("place", [ZURICH, MANCHESTER], ids=["Zurich", "Manchester"])
@pytest.mark.parametrize("factor", [0.25, 30])
def test_a_small_or_large_pump_overrules_the_prior_in_three_weeks(prior, place, factor):
    state = simulated(prior, place, day("2025-02-01"), 21, lambda temp_c: factor * heats(temp_c))
    for felt_c in (-3, 5):
        # A year on, some of a small pump's shortfall is taken to have passed.
        assert 0.8 < kwh_at(state, felt_c, day("2026-01-15")) / (factor * heats(felt_c)) < 1.35


def test_a_pump_that_is_off_for_the_summer_keeps_its_size(prior):
    today = day("2025-08-01")
    new = simulated(prior, MANCHESTER, today)
    off = simulated(prior, MANCHESTER, today, 30, lambda temp_c: 0.5 + 0 * temp_c)
    assert off.signature.size_kwh == approx(new.signature.size_kwh, rel=0.2)
