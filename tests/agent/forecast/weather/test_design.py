from dataclasses import replace

import numpy as np
import pytest

from heatcast.forecast.base.history import History
from heatcast.forecast.weather.climate import COLD, HOT, built_in_climate, fit_climate
from heatcast.forecast.weather.design import season
from heatcast.forecast.weather.expected import expected_weather
from support.pumps import day, history, weather_c

TODAY = day("2025-06-01")
NO_DAYS = History.empty(TODAY)


def design(side, climate, past=NO_DAYS):
    return season(side, climate, past, expected_weather(past, climate, TODAY), TODAY).design


def with_weather(climate, spread_factor, shift_c=0.0, first="2023-06-01"):
    past = history(first, "2025-06-01")
    z = np.random.default_rng(0).normal(size=len(past.days))
    temp_c = (
        climate.normal_c(past.days) + shift_c + spread_factor * climate.daily_sd_c(past.days) * z
    )
    return replace(past, temp_c=temp_c)


@pytest.mark.parametrize("half_years", [0, 1], ids=["north", "south"])
def test_a_record_gives_the_median_of_its_decades_extremes(half_years):
    days = np.arange(365 * 200)
    temp_c = weather_c(days) - 0.04 * (days - 19000) / 365
    climate = fit_climate(days + 183 * half_years, temp_c)
    decades_c = temp_c.reshape(20, -1)
    cold, hot = design(COLD, climate), design(HOT, climate)
    assert (cold.source, hot.source) == ("record", "record")
    assert cold.temp_c == pytest.approx(np.median(decades_c.min(axis=1)), abs=0.8)
    assert hot.temp_c == pytest.approx(np.median(decades_c.max(axis=1)), abs=0.8)


def test_a_short_record_or_one_without_most_winters_is_a_guess():
    days = np.arange(day("2000-01-01"), day("2020-01-01"))
    few_winters = (days < day("2003-01-01")) | (np.abs(days % 365.25 - 183) < 120)
    assert design(COLD, fit_climate(days[:1500], weather_c(days[:1500]))).source == "guess"
    gapped = fit_climate(days[few_winters], weather_c(days)[few_winters])
    assert [design(side, gapped).source for side in (COLD, HOT)] == ["guess", "record"]


@pytest.mark.parametrize(
    ("place", "real_c"),
    [((59.3, 18.1), -20), ((53.5, -113.5), -37), ((39.9, 116.4), -13), ((35.7, 139.7), 1.5)],
    ids=["Stockholm", "Edmonton", "Beijing", "Tokyo"],
)
def test_a_guess_is_doubted_enough_to_reach_the_real_cold(place, real_c):
    guess = design(COLD, built_in_climate(*place))
    assert guess.source == "guess"
    assert guess.temp_c - 1.2816 * guess.sd_c < real_c


@pytest.mark.parametrize("place", [(59.3, 18.1), (-43.5, 172.6)], ids=["north", "south"])
@pytest.mark.parametrize("factor", [0.5, 1.5])
def test_the_sites_own_winters_correct_a_guess_and_narrow_it(place, factor):
    climate = built_in_climate(*place)
    year = TODAY + np.arange(365)
    midwinter = year[[climate.normal_c(year).argmin()]]
    (real_c,) = climate.normal_c(midwinter) + 2 - 3.2 * factor * climate.daily_sd_c(midwinter)
    learned = design(COLD, climate, with_weather(climate, factor, shift_c=2))
    assert learned.temp_c == pytest.approx(real_c, abs=1.5)
    assert learned.sd_c < 0.7 * factor * design(COLD, climate).sd_c


def test_a_guess_is_never_milder_than_what_the_site_has_seen():
    climate = built_in_climate(35.7, 139.7)
    past = with_weather(climate, 0.4)
    past.temp_c[200] = -15
    assert design(COLD, climate, past).temp_c == -15
