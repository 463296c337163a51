from zoneinfo import ZoneInfo

import numpy as np
import pytest

from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.loads import TEMPS_C, Loads
from support import at

FIRST_S = int(at("2026-03-26 23:00"))  # a Friday in Zurich, two days before the clocks change
TIME_S = week.surrounding_s(FIRST_S)
HOURS = week.local_hours(FIRST_S, ZoneInfo("Europe/Zurich"))
EVERY_HOUR = np.ones(len(TIME_S))


def loads(kw, hour_sd_kw=0.0):
    kw = np.broadcast_to(kw, (len(TEMPS_C), 2, 24))
    none = np.zeros(len(TEMPS_C))
    return Loads.of_pumps(kw, np.full((len(TEMPS_C), 24), hour_sd_kw), *[none] * 5, none + 100)


def outlook(age_days, days, temp_c=-10.0):
    issued_s = FIRST_S - 86400 * age_days
    time_s = issued_s + 3600.0 * np.arange(24 * days + 1)
    return week.HourlyOutlook(issued_s, time_s, np.full(len(time_s), temp_c))


def expected(outlook):
    temps = week.temperatures(FIRST_S, week.MonthlyNormals(np.full(12, 5), np.full(12, 4)), outlook)
    return [week.within_week(each)[12::24] for each in temps]


def test_timers_keep_local_time_across_a_weekend_and_a_clock_change():
    kw = np.zeros((2, 24))
    kw[0, 6], kw[1, 9] = 1, 2
    mean_kw = week.week(loads(kw), *HOURS, 0 * EVERY_HOUR, 0 * EVERY_HOUR).mean_kw
    found = {int(hour): round(mean_kw[hour]) for hour in np.flatnonzero(mean_kw)}
    assert found == {6: 1, 33: 2, 56: 2, 77: 1, 101: 1, 125: 1, 149: 1}


def test_an_hour_follows_the_day_around_it_and_not_the_afternoons_warmth():
    swing_c = 5 * np.sin(TIME_S / 86400 * 2 * np.pi)
    front_c = np.where(TIME_S >= FIRST_S + 48 * 3600, -10, 0)
    felt_c = week.felt_c(swing_c + front_c)
    assert felt_c[[35, 47, 59, 167]] == pytest.approx([0, -4.5, -9.125, -10], abs=1e-6)


def test_the_range_holds_the_weather_and_the_chance_in_squares():
    heating = loads(1000 - 10 * TEMPS_C[:, None, None], hour_sd_kw=40.0)
    found = week.week(heating, *HOURS, 0 * EVERY_HOUR, 3 * EVERY_HOUR)
    assert found.mean_kw == pytest.approx(1000)
    assert (found.p90_kw - found.p10_kw) / 2 == pytest.approx(1.2816 * 50, rel=0.005)


def test_a_small_load_has_a_range_that_starts_at_zero():
    found = week.week(loads(0.2, hour_sd_kw=1.0), *HOURS, 0 * EVERY_HOUR, 0 * EVERY_HOUR)
    assert (found.p10_kw == 0).all()
    assert (found.p90_kw > found.mean_kw).all()


def test_a_fresh_outlook_is_believed_with_its_measured_error():
    temp_c, sd_c = expected(outlook(0, days=16))
    assert (temp_c == -10).all()
    assert sd_c == pytest.approx([0.5, 0.7, 0.9, 1.1, 1.5, 2.0, 2.5], abs=0.02)


def test_an_old_or_a_short_outlook_fades_to_the_climate():
    for fading in (outlook(6, days=16), outlook(0, days=1)):
        temp_c, sd_c = expected(fading)
        assert (temp_c[0], (np.diff(temp_c) > 0).all(), temp_c[-1] > 1) == (-10, True, True)
        assert sd_c[-1] > 3.8
    assert np.array_equal(expected(outlook(13, days=30)), expected(None))


def test_months_are_joined_by_straight_lines():
    normals = week.MonthlyNormals(np.arange(12.0), np.ones(12))
    times_s = map(int, [at("2026-01-16"), at("2026-02-01"), at("2026-12-31 12:00")])
    first_c = [week.within_week(week.temperatures(s, normals, None)[0])[0] for s in times_s]
    assert first_c == pytest.approx([0, 0.5, 5.5], abs=0.2)
