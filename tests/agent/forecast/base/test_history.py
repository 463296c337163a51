from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.forecast.base.history import Hours, daily_history
from support import at
from support.by_hand import plain_history
from support.pumps import ZURICH, day


def one_day(date, start, kwh, temp_c=None):
    count = len(kwh)
    kwh, never = np.array(kwh, dtype=float), np.zeros(count, dtype=bool)
    temp_c = np.full(count, np.nan) if temp_c is None else np.array(temp_c, dtype=float)
    hours = Hours(
        int(at(start)) + 3600 * np.arange(count), kwh, np.ones(count), temp_c, never, never
    )
    return daily_history(hours, ZURICH, day(date), day(date) + 1)


def test_a_mostly_covered_day_is_scaled_up_and_a_poorly_covered_one_is_a_gap():
    assert one_day("2025-01-02", "2025-01-01 23:00", [2] * 18).daily_kwh == [48]
    assert np.isnan(one_day("2025-01-02", "2025-01-01 23:00", [2] * 10).daily_kwh[0])


def test_the_short_day_in_spring_keeps_its_local_hours():
    history = one_day("2025-03-30", "2025-03-29 23:00", range(23))
    assert (history.length_h, history.measured_kwh) == ([23], [253])
    assert history.hourly_kw[0, :5] == approx([0, 1, np.nan, 2, 3], nan_ok=True)


def test_a_few_hours_of_temperature_are_not_a_daily_mean():
    assert np.isnan(one_day("2025-01-02", "2025-01-02 11:00", [1] * 3, [9] * 3).temp_c[0])
    assert one_day("2025-01-02", "2025-01-01 23:00", [1], [9]).temp_c == [9]


def test_the_last_reading_of_an_hourly_sensor_is_no_daily_mean():
    start_s, never = int(at("2025-01-01 23:00")) + 3600 * np.arange(25), np.zeros(25, dtype=bool)
    hours = Hours(start_s, np.ones(25), np.ones(25), np.full(25, 9.0), never, never)
    history = daily_history(hours, ZURICH, day("2025-01-02"), day("2025-01-04"))
    assert history.temp_c == approx([9, np.nan], nan_ok=True)


def steady_hours(start, count):
    """1 kWh and 9 °C in each hour."""
    start_s, never = int(at(start)) + 3600 * np.arange(count), np.zeros(count, dtype=bool)
    return Hours(start_s, np.ones(count), np.ones(count), np.full(count, 9.0), never, never)


def test_the_leap_day_in_a_half_hour_zone():
    # Midnight is at 18:30 UTC. The hour from 18:00 starts on the day before, and belongs to it.
    hours = replace(steady_hours("2024-02-28 18:00", 50), energy_kwh=np.arange(50.0))
    history = daily_history(hours, ZoneInfo("Asia/Kolkata"), day("2024-02-29"), day("2024-03-02"))
    assert list(history.measured_kwh) == [300, 876]  # 1 + ... + 24, and 25 + ... + 48
    assert list(history.hourly_kw[0]) == list(range(1, 25))
    assert list(history.peak_kw) == [24, 48]


def test_the_long_day_in_autumn_is_scaled_to_24_hours():
    history = one_day("2025-10-26", "2025-10-25 22:00", range(25))
    assert (history.length_h, history.measured_kwh, history.daily_kwh) == ([25], [300], [288])
    assert list(history.hourly_kw[0, 2:]) == list(range(3, 25))


def test_an_hour_is_scaled_up_from_three_quarters():
    hours = replace(steady_hours("2025-01-01 23:00", 3), coverage=np.array([1, 0.75, 0.7]))
    history = daily_history(hours, ZURICH, day("2025-01-02"), day("2025-01-03"))
    assert history.hourly_kw[0, :3] == approx([1, 4 / 3, np.nan], nan_ok=True)
    assert history.covered_h == approx([2.45])


@pytest.mark.parametrize(("spread_hours", "daily_kwh"), [(9, 24), (10, np.nan)])
def test_energy_spread_over_days_counts_in_totals_only(spread_hours, daily_kwh):
    spread = np.arange(24) < spread_hours
    hours = replace(
        steady_hours("2025-01-01 23:00", 24),
        energy_kwh=np.where(spread, 2.0, 1.0),
        spread=spread,
        spread_over_days=spread,
    )
    history = daily_history(hours, ZURICH, day("2025-01-02"), day("2025-01-03"))
    assert history.measured_kwh == [24 + spread_hours]
    assert history.daily_kwh == approx([daily_kwh], nan_ok=True)
    assert list(np.isnan(history.hourly_kw[0])) == list(spread)


@pytest.mark.parametrize(
    ("known_hours", "expected_c"),
    [
        ([6, 18], [12, np.nan]),
        ([6, 17], [np.nan, np.nan]),
        ([6, 30], [np.nan, 30]),  # only the second shows that the source is daily
        ([24], [np.nan, 24]),
        ([0, 1], [np.nan, np.nan]),
    ],
)
def test_which_temperatures_make_a_daily_mean(known_hours, expected_c):
    temp_c = np.where(np.isin(np.arange(48), known_hours), np.arange(48), np.nan)
    hours = replace(steady_hours("2025-01-01 23:00", 48), temp_c=temp_c)
    history = daily_history(hours, ZURICH, day("2025-01-02"), day("2025-01-04"))
    assert history.temp_c == approx(expected_c, nan_ok=True)


def test_looking_beyond_a_history():
    history = plain_history(10, [1, 2, 3])
    assert list(history.on(np.arange(8, 15), history.daily_kwh, -1)) == [-1, -1, 1, 2, 3, -1, -1]
    assert list(history.between(11, 99).daily_kwh) == [2, 3]
    assert list(history.between(0, 12).days) == [10, 11]
    assert (history.between(0, 9).first_day, history.between(0, 9).end_day) == (9, 9)


def test_days_without_readings_keep_their_rows_and_later_hours_are_left_out():
    hours = steady_hours("2025-01-01 23:00", 25)
    short = daily_history(hours, ZURICH, day("2025-01-02"), day("2025-01-03"))
    assert list(short.measured_kwh) == [24]
    long = daily_history(hours, ZURICH, day("2025-01-01"), day("2025-01-05"))
    assert list(long.measured_kwh) == [0, 24, 1, 0]
    assert long.temp_c == approx([np.nan, 9, np.nan, np.nan], nan_ok=True)
