import numpy as np
from pytest import approx  # noqa: PT013

from heatcast.forecast.history import Hours, daily_history
from support import at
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
