import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.files.temperatures import ClimateSource
from heatcast.forecast.calendar import date_of
from heatcast.forecast.climate import built_in_climate, fit_climate
from heatcast.forecast.periods import day_grid, periods_under, weather_ladder
from heatcast.forecast.weather import Outlook, expected_weather, site_offset_c
from support.pumps import CLIMATE, day, history, weather_c

TODAY = day("2025-01-01")
NO_HISTORY = history("2025-01-01", "2025-01-02").between(TODAY, TODAY)


@pytest.mark.parametrize(
    ("place", "january_c", "july_c"),
    [
        ((52.2, 21.0), -1.5, 19.7),
        ((51.5, -0.1), 5.5, 18.5),
        ((62.2, 25.7), -7, 17),
        ((-37.8, 145), 21, 10),
    ],
    ids=["Warsaw", "London", "Jyväskylä", "Melbourne"],
)
def test_built_in_normals(place, january_c, july_c):
    normal_c = built_in_climate(*place).normal_c(np.array([day("2020-01-15"), day("2020-07-15")]))
    assert normal_c == approx([january_c, july_c], abs=2)


@pytest.mark.parametrize("corner", [(90, 180), (-90, -180)])
def test_the_grid_reaches_the_corners(corner):
    assert built_in_climate(*corner).normal_c(np.array([TODAY]))[0] < -15


def test_normals_follow_a_long_records_warming():
    days = np.arange(day("1960-01-01"), day("2020-01-01"))
    climate = fit_climate(days, 10 + 0.08 * (days - days[-1]) / 365.2425)
    assert climate.normal_c(days[-1:] + 3652) == approx([10.8], abs=0.15)


def test_a_climate_file_is_not_read_past_the_issue_day(tmp_path):
    days = np.arange(day("2020-01-01"), day("2026-01-01"))
    normals = []
    for later_c in (0, 15):
        rows = zip(days, weather_c(days) + later_c * (days >= TODAY), strict=True)
        (tmp_path / "c.csv").write_text(
            "date,outdoor_temp_c\n" + "".join(f"{date_of(d)},{c}\n" for d, c in rows)
        )
        normals.append(list(ClimateSource(tmp_path / "c.csv").on(TODAY, 0, 0).normal_c(days[:400])))
    assert normals[0] == normals[1]


def test_a_sensors_offset_is_learned_but_a_warm_fortnight_is_not():
    assert site_offset_c(history("2023-01-01", "2025-01-01", sensor_offset_c=3), CLIMATE)[
        0
    ] == approx(3, abs=0.7)
    assert (
        abs(site_offset_c(history("2024-12-18", "2025-01-01", sensor_offset_c=3), CLIMATE)[0]) < 0.5
    )


def test_an_outlook_fades_into_the_climate():
    days = TODAY + np.arange(40)
    outlook = Outlook(TODAY, days, CLIMATE.normal_c(days) - 10)
    plain, cold = (expected_weather(NO_HISTORY, CLIMATE, TODAY, each) for each in (None, outlook))
    index = TODAY - plain.first_day + np.array([0, 10, 39])
    assert (cold.temp_c - plain.temp_c)[index] == approx([-10, -5, 0], abs=0.01)
    assert (cold.felt_sd_c / plain.felt_sd_c)[index] == approx([0, 0.866, 1], abs=0.01)


def test_a_stale_outlook_is_ignored():
    outlook = Outlook(TODAY - 4, TODAY + np.arange(9), np.full(9, -20.0))
    plain, stale = (expected_weather(NO_HISTORY, CLIMATE, TODAY, each) for each in (None, outlook))
    assert (stale.outlook_days, list(stale.temp_c)) == (0, list(plain.temp_c))


def test_the_ladder_spreads_as_the_records_months_do():
    weather = expected_weather(NO_HISTORY, CLIMATE, TODAY)
    month = periods_under(weather, day_grid(np.array([TODAY + 100])), np.ones((1, 31)))
    rungs = weather_ladder(month, 0, np.array([0.0, 1.0]))
    days = np.arange(31 * 400) + day("1990-01-01")
    record_sd_c = (weather_c(days) - CLIMATE.normal_c(days)).reshape(-1, 31).mean(axis=1).std()
    assert np.diff(rungs.mean(rungs.felt_c))[0] == approx(record_sd_c, rel=0.12)
