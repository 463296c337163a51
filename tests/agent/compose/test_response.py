"""Load by temperature and hour, and the peaks that follow, for SIMULATED pumps."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import Inputs, Past
from heatcast.config.schema import Place
from heatcast.forecast.base.calendar import day_start_s, is_weekend
from heatcast.forecast.base.history import History
from heatcast.forecast.hourly.loads import TEMPS_C, Loads
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.forecast.weather.expected import Outlook
from support.pumps import CLIMATE, day, history, true_kwh

MODEL = BundledModel(default_bundle_dir())
ZURICH = Place(latitude=47.4, longitude=8.6, timezone="Europe/Zurich")
YEARS = history("2023-01-01", "2025-01-01")


def issue(past=YEARS, place=ZURICH, climate=CLIMATE, **inputs):
    issued_s = day_start_s(past.end_day, place.zone)
    known = Past(past, issued_s)
    forecast = compose(
        MODEL,
        Inputs(pump_id="p", place=place, issued_s=issued_s, past=known, climate=climate, **inputs),
    )
    # NumPy's floats pass for Python's everywhere, except in the encoder.
    return msgspec.json.decode(msgspec.json.encode(forecast), type=type(forecast))


def with_hours(past, hourly_kw):
    kwh = hourly_kw.sum(axis=1)
    return replace(past, hourly_kw=hourly_kw, daily_kwh=kwh, measured_kwh=kwh)


def day_kw(forecast, temp_c):
    return Loads.of_response(forecast.response).day_kw(np.array([temp_c]))[0]


@pytest.mark.parametrize("configured_c", [9, -12, np.float64(-12)])
def test_a_day_colder_than_any_design_day_puts_the_configured_one_in_doubt(configured_c):
    temp_c = YEARS.temp_c.copy()
    temp_c[380] = -24
    past = replace(YEARS, temp_c=temp_c)
    design = issue(past, design_temp_c=configured_c).response.site.design_cold
    assert design.temp_c == configured_c
    assert design.temp_c - 1.28 * design.sd_c == approx(-24, abs=1)


def test_profiles_keep_the_pumps_daily_pattern():
    shape = np.ones(24)
    shape[6], shape[12] = 3, 0  # hot water, and a utility's lock-out
    ground = msgspec.structs.replace(ZURICH, pump_type="ground")  # which stays on its line
    forecast = issue(
        history("2023-01-01", "2025-01-01", shape=shape / 25), ground, design_temp_c=-16
    )
    normal, cold = forecast.profiles.normal, forecast.profiles.design_cold
    assert (np.argmax(normal.kw), np.argmin(normal.kw)) == (6, 12)
    assert (normal.beyond_history, cold.beyond_history) == (False, True)
    assert sum(cold.kw) == approx(true_kwh(-16), rel=0.15)
    assert forecast.months[0].peak_kw == approx(true_kwh(-5) * 3 / 25, rel=0.15)
    assert (forecast.response.own_shape, forecast.response.site.design_cold.source) == (
        True,
        "configured",
    )


def test_winter_and_summer_and_weekends_keep_their_own_hours():
    hourly_kw = np.zeros((len(YEARS.days), 24))
    hourly_kw[YEARS.temp_c < 12] = 1
    hourly_kw[YEARS.temp_c >= 12, 3:9] = 4  # as much energy, in a quarter of the hours
    hourly_kw[is_weekend(YEARS.days), 20] += 2
    hourly_kw *= np.random.default_rng(0).lognormal(0, 0.03, hourly_kw.shape)
    forecast = issue(with_hours(YEARS, hourly_kw))
    assert day_kw(forecast, 0)[5] < 1.5 < 3.3 < day_kw(forecast, 21)[5]
    knot = list(TEMPS_C).index(2)
    response = forecast.response
    assert response.weekend_kw[knot][20] - response.weekday_kw[knot][20] > 1


@pytest.mark.parametrize(
    "past", [replace(YEARS, hourly_kw=YEARS.hourly_kw * np.nan), History.empty(YEARS.end_day)]
)
def test_a_pump_without_hours_gets_a_typical_shape_and_spread(past):
    forecast = issue(past)
    kw = day_kw(forecast, 0)
    assert not forecast.response.own_shape
    assert kw.max() > 1.1 * kw.mean()
    assert forecast.months[0].peak_kw > 1.3 * kw.max()


@pytest.mark.parametrize("issued", ["2025-01-01", "2024-07-01"])
def test_a_timer_keeps_its_full_power_in_summer(issued):
    past = YEARS.between(YEARS.first_day, day(issued))
    heating_kw = past.hourly_kw * np.random.default_rng(0).gamma(4, 0.25, past.hourly_kw.shape)
    forecast = issue(with_hours(past, heating_kw + 6 * (np.arange(24) == 22)))
    assert day_kw(forecast, 20)[22] == approx(6.2, rel=0.1)


@pytest.mark.parametrize(("days", "factor"), [(2, 0), (7, 0), (14, 0.4)])
def test_a_recent_drop_hardly_lowers_the_design_day(days, factor):
    dropped = YEARS.hourly_kw * np.where(YEARS.days >= YEARS.end_day - days, factor, 1)[:, None]
    usual, found = (issue(past) for past in (YEARS, with_hours(YEARS, dropped)))
    assert sum(found.profiles.design_cold.kw) > 0.8 * sum(usual.profiles.design_cold.kw)
    assert max(usual.response.rebound_kw[:10]) < 0.05 * day_kw(usual, -10).mean()


def test_an_outlook_of_hard_frost_raises_this_months_peak():
    days = YEARS.end_day + np.arange(10)
    usual, frosty = issue(), issue(outlook=Outlook(YEARS.end_day, days, np.full(10, -25.0)))
    assert frosty.months[0].peak_kw > true_kwh(-25) / 24 > 1.3 * usual.months[0].peak_kw
    assert frosty.months[2].peak_kw == usual.months[2].peak_kw


def test_a_month_that_is_nearly_over_does_not_wait_for_a_cold_day():
    mild = history("2023-01-01", "2024-12-31")
    mild.temp_c[-5:] = 8.8, 9.2, 8.9, 9.1, 9
    site = issue(mild).response.site
    assert site.low_c[0] > 5 > -2 > site.low_c[1]


def test_a_new_pump_in_a_mild_climate_peaks_in_winter():
    manchester = Place(latitude=53.5, longitude=-2.2, timezone="Europe/London")
    forecast = issue(History.empty(day("2025-01-01")), manchester, built_in_climate(53.5, -2.2))
    peaks_kw = [month.peak_kw for month in forecast.months]
    assert peaks_kw[6] < 0.85 * max(peaks_kw[:2])


@pytest.mark.parametrize("hourly", [True, False], ids=["hourly", "daily"])
@pytest.mark.parametrize(
    ("place", "summer"),
    [
        (Place(latitude=33.4, longitude=-112.1, timezone="America/Phoenix"), 6),
        (Place(latitude=-23.7, longitude=133.9, timezone="Australia/Darwin"), 0),
    ],
    ids=["north", "south"],
)
def test_a_pump_that_cools_peaks_on_a_summer_afternoon(place, summer, hourly):
    climate = built_in_climate(place.latitude, place.longitude)
    temp_c = climate.normal_c(YEARS.days) + np.random.default_rng(0).normal(0, 2, len(YEARS.days))
    afternoon = 1 + 0.7 * np.cos((np.arange(24) - 16) / 24 * 2 * np.pi)
    hourly_kw = 0.2 + np.outer(0.3 * np.maximum(temp_c - 22, 0), afternoon)
    past = replace(with_hours(YEARS, hourly_kw), temp_c=temp_c)
    forecast = issue(
        past if hourly else replace(past, hourly_kw=hourly_kw * np.nan), place, climate
    )
    month = YEARS.days.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
    # Without hours it must allow for a compressor that cycles, which this smooth one does not.
    most = 1.3 if hourly else 1.6
    assert 0.9 < forecast.months[summer].peak_kw / hourly_kw[month == summer].max() < most
    hot_c = forecast.response.site.design_hot.temp_c
    assert hot_c >= temp_c.max() - 0.05
    assert 14 <= day_kw(forecast, hot_c).argmax() <= 18


@pytest.mark.parametrize("factor", [0.01, 1, 30, 300])
def test_a_message_stays_under_16_kib_whatever_the_pumps_size(factor):
    names = {"gateway_id": "g" * 64, "feeder": "\N{SNOWMAN}" * 200}
    forecast = issue(history("2024-01-01", "2025-01-01", factor), audit_climate=CLIMATE, **names)
    assert len(msgspec.json.encode(forecast)) < 16 * 1024
