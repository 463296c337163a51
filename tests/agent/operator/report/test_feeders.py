"""A feeder's months and verdict, from numbers that can be added on paper."""

import numpy as np
import pytest

from heatcast.core.message import MAX_KW
from heatcast.forecast.base.calendar import month_after
from heatcast.forecast.hourly.loads import TEMPS_C
from heatcast.forecast.hourly.week import HourlyOutlook
from heatcast.operator.db.packed import PACKED
from heatcast.operator.planning.feeder_inputs import align_months, twelve_months
from heatcast.operator.planning.temperatures import FeederWeather
from heatcast.operator.planning.typical import Typical
from support import at
from support.fleet import assessed, inputs_of


def pumps(count=2, **each_month):
    packed = np.zeros(count, PACKED)
    packed["unit_kw"] = 1
    for name, value in each_month.items():
        packed["months"][name] = value
    return packed


def add_up(packed, capacity_kw=None, other_kw=None, temp_c=None):
    now_s = at("2026-03-01")
    inputs = inputs_of(packed, "2026-03", now_s, capacity_kw=capacity_kw, other_load=other_kw)
    return assessed(inputs, Typical(packed[:1]), now_s, temp_c, stale_pumps=1, flagged_pumps=2)


def steady(kw, count=2, **each_month):
    """Pumps that draw `kw`, by [knot, kind, hour], without any scatter."""
    packed = pumps(count, **each_month)
    packed["loads"]["kw"] = kw
    packed["loads"]["top_kw"] = packed["loads"]["kw"].max(axis=(2, 3))
    packed["loads"]["nameplate_kw"] = MAX_KW
    packed["design"]["temp_c"] = -10, 28
    return packed


HEATING_KW = np.maximum(16 - TEMPS_C, 0)[:, None, None] / 8  # 2 kW at 0 °C


def test_months_count_across_years():
    assert [month_after("2026-12", n) for n in (-12, 0, 1)] == ["2025-12", "2026-12", "2027-01"]


def test_a_leap_february_in_a_half_hour_zone():
    months = twelve_months("2028-02", (-5.5 * 3600,) * 12, 0)
    assert months[0] == ("2028-02", "2028-01-31T18:30:00Z", "2028-02-29T18:30:00Z", 29 * 24)
    assert [month.name for month in months[-2:]] == ["2028-12", "2029-01"]


def test_the_months_follow_the_clock_change_and_move_on_at_local_midnight():
    zurich = (-3600,) * 3 + (-7200,) * 7 + (-3600,) * 2
    midnight_s = at("2026-03-31 22:00")
    march = twelve_months("2025-11", zurich, midnight_s - 1)[0]
    assert (march.name, march.hours) == ("2026-03", 31 * 24 - 1)
    assert twelve_months("2025-11", zurich, midnight_s)[0].name == "2026-04"


def test_most_pumps_set_the_time_zone():
    packed = pumps(5, start_offset_s=[[-7200], [0], [-7200], [0], [0]])
    assert inputs_of(packed, "2026-03", 0).calendar[0].start == "2026-03-01T00:00:00Z"


@pytest.mark.parametrize(("first", "around"), [("2025-12", [10, 0]), ("2026-01", [11, 1])])
def test_a_month_that_has_run_out_takes_its_neighbours_spread(first, around):
    packed = pumps(mean_kwh=0.6, measured_kwh=0.5, estimated_kwh=0.1)
    old = packed["months"][0]
    old["mean_kwh"][around] = 0.1, 0.2
    old["own_sd_kwh"][around] = 1, 2
    old["quantiles_kwh"][around] = [1, 2, 3], [2, 3, 4]
    old["ladder_kwh"][around] = [[2], [5]]
    align_months(packed, [first, "2026-03"], "2026-03")
    # It is twice its neighbours together, and so is its spread.
    month = old[(around[0] + 1) % 12]
    assert month["own_sd_kwh"] == pytest.approx(6)
    assert month["quantiles_kwh"] == pytest.approx([6, 10, 14])
    assert month["ladder_kwh"] == pytest.approx([14] * 7)
    assert (month["mean_kwh"], month["measured_kwh"], month["estimated_kwh"]) == (0.6, 0, 0)
    assert (packed["months"][1]["measured_kwh"] == 0.5).all()


def test_between_months_without_energy_it_keeps_its_own_spread():
    packed = pumps(1, own_sd_kwh=7)
    align_months(packed, ["2026-01"], "2026-03")
    assert packed["months"]["own_sd_kwh"][0, 0] == 7


def test_a_months_energies_are_added():
    ladder_kwh = [500, 450, 400, 372, 350, 300, 250]
    packed = pumps(mean_kwh=372, measured_kwh=10.111, estimated_kwh=5, ladder_kwh=ladder_kwh)
    feeder = add_up(packed)
    march = feeder.months[0]
    assert (march.energy_kwh.p10, march.energy_kwh.p50, march.energy_kwh.p90) == (600, 744, 900)
    assert (march.energy_kwh.mean, march.measured_kwh, march.estimated_kwh) == (744, 20.22, 10)
    assert [month.mean_kw for month in feeder.months[:2]] == [1, 1.033]  # in 744 and 720 hours
    assert (feeder.pumps, feeder.stale_pumps, feeder.flagged_pumps) == (2, 1, 2)
    assert (feeder.capacity_kw, feeder.other_load_kw, feeder.verdict) == (None, None, "unknown")


def test_a_months_peak_is_that_of_its_coldest_day_and_the_plan_that_of_the_design_day():
    packed = steady(HEATING_KW, normal_c=8, low_c=8, high_c=8)
    packed["months"]["low_c"][:, 0] = -4
    feeder = add_up(packed, 5.5, 1)
    march, january = feeder.months[0], feeder.months[10]
    assert (march.peak_kw, january.peak_kw, feeder.peak_kw) == (2, 5, 6.5)
    assert (march.headroom_kw, january.headroom_kw, feeder.headroom_kw) == (2.5, -0.5, -2)
    assert (feeder.capacity_kw, feeder.other_load_kw, feeder.months_over) == (5.5, 1, ["2027-01"])


def test_a_months_last_evening_has_neither_its_mornings_nor_a_normal_day_to_come():
    kw = HEATING_KW + 4 * (np.arange(24) == 7)
    packed = steady(kw, count=1, normal_c=0, low_c=8, high_c=8)
    peaks_kw = []
    for now_s in (at("2026-03-31 06:00"), at("2026-03-31 19:00")):
        inputs = inputs_of(packed, "2026-03", now_s)
        feeder = assessed(inputs, Typical(packed[:1]), now_s)
        peaks_kw.append([month.peak_kw for month in feeder.months[:2]])
    assert peaks_kw == [[5, 5], [1, 5]]


def test_the_sds_of_the_load_and_of_the_design_day_add_in_squares():
    packed = steady(HEATING_KW, count=1)
    packed["loads"]["day_sd_kw"] = 0.375
    packed["design"]["sd_c"] = 4  # which is 0.5 kW
    feeder = add_up(packed, temp_c=-10)
    assert (feeder.likely_peak_kw, feeder.scenario.peak_kw) == (3.25, 3.25)
    assert feeder.scenario.peak_p90_kw == pytest.approx(3.25 + 1.2816 * 0.375, abs=0.001)
    assert feeder.peak_kw == pytest.approx(3.25 + 1.2816 * 0.625, abs=0.001)


def test_the_worse_of_the_cold_and_the_hot_spell_counts():
    feeder = add_up(steady(HEATING_KW + np.maximum(TEMPS_C - 23, 0)[:, None, None]))
    assert (feeder.peak_kw, feeder.profiles.planning.temp_c) == (10, 28)
    assert (feeder.profiles.design_cold.peak_kw, feeder.profiles.design_hot.peak_kw) == (6.5, 10)


def test_summer_timers_count_though_no_design_day_shows_them():
    kw = np.ones((len(TEMPS_C), 2, 24))
    kw[TEMPS_C == 19, :, 22] = 5
    planning = add_up(steady(kw)).profiles.planning
    assert (planning.temp_c, planning.peak_hour, planning.peak_kw) == (19, 22, 10)


def test_a_forecast_of_record_cold_raises_the_month_and_the_plan():
    packed = steady(HEATING_KW, normal_c=8, low_c=0, high_c=8)
    time_s = at("2026-02-24") + 3600.0 * np.arange(400)
    weather = FeederWeather(HourlyOutlook(at("2026-03-01"), time_s, np.full(400, -20)))
    inputs = inputs_of(packed, "2026-03", 0, capacity_kw=8, other_load=0, weather=weather)
    feeder = assessed(inputs, Typical(packed[:1]), at("2026-03-01 06:30"))
    assert [month.peak_kw for month in feeder.months[:2]] == [9, 4]
    assert (feeder.likely_peak_kw, feeder.week_over_at) == (9, "2026-03-01T07:00:00+00:00")

    # Cold that comes only after the week still counts for the month, as far as it is believed.
    later = HourlyOutlook(
        at("2026-03-01"), time_s, np.where(time_s > at("2026-03-08 12:00"), -20, 8)
    )
    inputs = inputs._replace(weather=FeederWeather(later))
    feeder = assessed(inputs, Typical(packed[:1]), at("2026-03-01"))
    assert (feeder.week_over_at, feeder.months[0].peak_kw > 6) == (None, True)


@pytest.mark.parametrize(
    ("other_kw", "headroom", "verdict", "months_over"),
    [
        (0.05, "0.7", "ok", 0),
        (0.65, "0.1", "ok", 0),
        (0.651, "0.099", "tight", 0),
        (0.7501, "0.0", "tight", 0),
        (0.751, "-0.001", "over", 12),
    ],
)
def test_the_verdicts_edges(other_kw, headroom, verdict, months_over):
    feeder = add_up(steady(0.25, count=1), 1, other_kw)
    assert (str(feeder.headroom_kw), feeder.verdict) == (headroom, verdict)
    assert len(feeder.months_over) == months_over
