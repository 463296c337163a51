import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.forecast.base.calendar import date_of
from heatcast.forecast.weather.climate import built_in_climate, covers_the_year, fit_climate
from heatcast.forecast.weather.expected import Outlook, expected_weather, site_offset_c
from heatcast.forecast.weather.periods import Periods, day_grid, periods_under, weather_ladder
from heatcast.weather.files.climate import ClimateSource
from support.by_hand import plain_climate, plain_history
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


@pytest.mark.parametrize(("place", "winter"), [((52.2, 21.0), 0), ((-37.8, 145), 1)])
def test_built_in_weather_varies_most_in_the_local_winter(place, winter):
    climate = built_in_climate(*place)
    assert climate.source == "built-in"
    swing_c = np.hypot(*climate.mean_terms_c[1:3])
    sd_c = climate.daily_sd_c(np.array([day("2025-01-16"), day("2025-07-17")]))
    assert sd_c[[winter, 1 - winter]] == approx([0.43 * swing_c, 0.32 * swing_c], abs=0.001)


@pytest.mark.parametrize(("place", "sd_c"), [((1.3, 103.8), [1.2, 1.5]), ((62, 129.7), [3.5, 6.5])])
def test_built_in_variability_has_limits(place, sd_c):
    found_c = built_in_climate(*place).daily_sd_c(TODAY + np.arange(365))
    assert [found_c.min(), found_c.max()] == approx(sd_c, abs=0.001)


def test_the_grid_is_interpolated_between_its_points():
    corners = [built_in_climate(y, x).mean_terms_c for y in (45.75, 46.5) for x in (7.5, 8.25)]
    weights = np.array([2 * 1, 2 * 2, 1 * 1, 1 * 2]) / 9  # a third north, two thirds east
    assert built_in_climate(46, 8).mean_terms_c == approx(weights @ corners)


def test_a_record_of_27_years_gives_its_own_trend_half_of_the_weight():
    days = np.arange(9781)
    climate = fit_climate(days, 10 + 2 * (-1) ** days)
    assert climate.warming_c_per_year == approx(0.02, abs=1e-4)
    assert climate.normal_c(days[4890:4891]) == approx([10], abs=0.02)
    assert climate.daily_sd_c(days[:1]) == approx([2 * np.sqrt(np.pi / 2)], abs=0.01)


def test_a_record_needs_twenty_days_of_every_month():
    assert covers_the_year(np.arange(day("2024-01-12"), day("2024-12-21")))
    assert not covers_the_year(np.arange(day("2024-01-13"), day("2024-12-21")))
    assert not covers_the_year(np.arange(day("2024-01-01"), day("2024-12-01")))


def test_the_sites_offset_by_hand():
    # Without readings it is the prior: 0.9 of 0.7 ± 1.3, and 0.1 of 0 ± 4.
    assert site_offset_c(NO_HISTORY, plain_climate("built-in")) == approx((0.63, 1.7791), abs=1e-4)
    # 24 days are 4 spells, so their mean has a variance of 2² / 4 + 0.4² = 1.16. At 3 °C over the
    # normal, the priors become 2.0639 ± 0.8294 and 2.7972 ± 1.04. Their weights are in the ratio
    # of 0.9 e^-0.9281 / √2.85 to 0.1 e^-0.2622 / √17.16.
    warm = plain_history(0, [1] * 24, temp_c=13)
    variance = 0.9190 * 0.8294**2 + 0.0810 * 1.04**2 + 0.9190 * 0.0810 * (2.7972 - 2.0639) ** 2
    expected = (0.9190 * 2.0639 + 0.0810 * 2.7972, np.sqrt(variance))
    assert site_offset_c(warm, plain_climate("built-in")) == approx(expected, abs=0.001)


def test_a_cold_day_is_felt_for_days_and_fades_into_the_future():
    # The two departures cancel, so the site has no offset.
    past = plain_history(TODAY - 40, [1] * 40, temp_c=[18] + [10] * 38 + [2])
    weather = expected_weather(past, plain_climate(), TODAY)
    yesterday = TODAY - 1 - weather.first_day
    assert weather.temp_c[yesterday + np.array([0, 4])] == approx([2, 10 - 8 / np.e])
    assert weather.felt_c[[0, 1, yesterday]] == approx([18, 10 + 0.45 * 8, 10 - 0.55 * 8])
    assert weather.felt_sd_c[yesterday] == 0
    assert weather.felt_sd_c[yesterday + 4] / weather.felt_sd_c[-1] == approx(np.sqrt(1 - np.e**-2))


def test_todays_temperature_is_ignored_unless_the_future_is_known():
    past = plain_history(TODAY - 1, [1, 1], temp_c=[10, 0])
    assert expected_weather(past, plain_climate(), TODAY).temp_c[31] > 9
    assert expected_weather(past, plain_climate(), TODAY, known_future=past).temp_c[31] == approx(0)


@pytest.mark.parametrize(("source", "share_of_offset"), [("file", 1), ("built-in", 0)])
def test_an_outlook_gains_the_sensors_bias_but_not_the_grids(source, share_of_offset):
    warm = plain_history(TODAY - 100, [1] * 100, temp_c=13)
    outlook = Outlook(TODAY, TODAY + np.arange(-1, 2), np.zeros(3))
    weather = expected_weather(warm, plain_climate(source), TODAY, outlook)
    assert weather.temp_c[99:101] == approx([13, share_of_offset * weather.offset_c])
    assert (weather.outlook_days, weather.offset_c > 2) == (2, True)


@pytest.mark.parametrize(("age_days", "used_days"), [(-1, 0), (3, 1)])
def test_an_outlook_counts_from_its_issue_for_three_days(age_days, used_days):
    outlook = Outlook(TODAY - age_days, np.array([TODAY]), np.zeros(1))
    assert expected_weather(NO_HISTORY, CLIMATE, TODAY, outlook).outlook_days == used_days


def test_a_rung_moves_the_open_days_and_leaves_measured_ones():
    # One measured day and two open ones. With the offset, each of those has a variance of
    # 3² + 4² = 25, and their covariance is 3² e^-0.2 + 4² = 23.369.
    weight, sd_c = np.zeros((2, 1, 31))
    weight[0, :3], sd_c[0, 1:3] = 1, 3
    periods = Periods(day_grid(np.array([0])), weight, np.full((1, 31), 10.0), sd_c)
    rung = weather_ladder(periods, 4, np.array([-2.0]))
    step_c = np.sqrt((25 + 23.369) / 2)
    assert rung.felt_c[0, :3] == approx([10, 10 - 2 * step_c, 10 - 2 * step_c], abs=0.001)
    assert rung.felt_sd_c[0, :3] == approx([0, *[np.sqrt(25 - step_c**2)] * 2], abs=0.001)
