"""A feeder's months and verdict, from numbers that can be added on paper."""

import numpy as np
import pytest

from heatcast.operator import feeders
from heatcast.operator.calendar import month_after, twelve_months
from heatcast.operator.grid import Capacity
from heatcast.operator.numbers import NUMBERS
from heatcast.operator.views import Day
from support import at

UTC = (0.0,) * 12


def pumps(count=2, **each_month):
    numbers = np.zeros(count, NUMBERS)
    for name, value in each_month.items():
        numbers["months"][name] = value
    return numbers


def add_up(numbers, capacity=None):
    return feeders.add_up("T1", numbers, twelve_months("2026-03", UTC, 0), capacity, 1, 2)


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
    numbers = pumps(5, start_offset_s=[[-7200], [0], [-7200], [0], [0]])
    assert feeders.line_up(numbers, ["2026-03"] * 5, 0)[0].start == "2026-03-01T00:00:00Z"


@pytest.mark.parametrize(("first", "around"), [("2025-12", [10, 0]), ("2026-01", [11, 1])])
def test_a_month_that_has_run_out_takes_its_neighbours_spread(first, around):
    numbers = pumps(mean_kwh=0.6, measured_kwh=0.5, estimated_kwh=0.1)
    old = numbers["months"][0]
    old["mean_kwh"][around] = 0.1, 0.2
    old["own_sd_kwh"][around] = 1, 2
    old["quantiles_kwh"][around] = [1, 2, 3], [2, 3, 4]
    old["ladder_kwh"][around] = [[2], [5]]
    feeders.line_up(numbers, [first, "2026-03"], 0)
    # It is twice its neighbours together, and so is its spread.
    month = old[(around[0] + 1) % 12]
    assert month["own_sd_kwh"] == pytest.approx(6)
    assert month["quantiles_kwh"] == pytest.approx([6, 10, 14])
    assert month["ladder_kwh"] == pytest.approx([14] * 7)
    assert (month["mean_kwh"], month["measured_kwh"], month["estimated_kwh"]) == (0.6, 0, 0)
    assert (numbers["months"][1]["measured_kwh"] == 0.5).all()


def test_between_months_without_energy_it_keeps_its_own_spread():
    numbers = pumps(1, own_sd_kwh=7)
    feeders.line_up(numbers, ["2026-01"], at("2026-03-10"))
    assert numbers["months"]["own_sd_kwh"][0, 0] == 7


def test_a_months_energies_are_added():
    ladder_kwh = [500, 450, 400, 372, 350, 300, 250]
    numbers = pumps(mean_kwh=372, measured_kwh=10.111, estimated_kwh=5, ladder_kwh=ladder_kwh)
    feeder = add_up(numbers)
    march = feeder.months[0]
    assert (march.energy_kwh.p10, march.energy_kwh.p50, march.energy_kwh.p90) == (600, 744, 900)
    assert (march.energy_kwh.mean, march.measured_kwh, march.estimated_kwh) == (744, 20.22, 10)
    assert [month.mean_kw for month in feeder.months[:2]] == [1, 1.033]  # in 744 and 720 hours
    assert (feeder.pumps, feeder.stale_pumps, feeder.flagged_pumps) == (2, 1, 2)
    assert (feeder.capacity_kw, feeder.other_load_kw, feeder.verdict) == (None, 0, "unknown")


def test_the_summed_profiles_shape_a_months_peak():
    numbers = pumps(coldest_day_kw=1, peak_kw=2)
    numbers["normal_kw"] = [2, 0] + [1] * 22  # the peak hour is twice the mean
    numbers["design_cold_kw"] = [3, 1] + [2] * 22  # and here 1.5 times
    numbers["months"]["coldest_day_kw"][:, 0] = 2
    numbers["months"]["peak_kw"][:, 0] = 4
    feeder = add_up(numbers, Capacity(8, 1))
    # March: 2 kW * 2. January: 4 kW * 1.5, and 1 kW more by chance from each pump, in squares.
    march, january = feeder.months[0], feeder.months[10]
    assert (march.peak_kw, january.peak_kw, feeder.peak_kw) == (4, 7.414, 7.414)
    assert (march.headroom_kw, january.headroom_kw, feeder.headroom_kw) == (3, -0.414, -0.414)
    assert (feeder.capacity_kw, feeder.other_load_kw, feeder.months_over) == (8, 1, ["2027-01"])


@pytest.mark.parametrize("name", ["normal", "design_cold"])
def test_either_day_can_set_the_peak(name):
    numbers = pumps()
    numbers[f"{name}_kw"][:, 7] = 1.1111
    feeder = add_up(numbers, Capacity(10.0004, 0))
    assert getattr(feeder.profiles, name) == Day([0] * 7 + [2.222] + [0] * 16, 2.222, 7, 7.778)
    assert feeder.peak_kw == 2.222


@pytest.mark.parametrize(
    ("peak_kw", "headroom", "verdict", "months_over"),
    [
        (0.2, "0.7", "ok", 0),
        (0.8, "0.1", "ok", 0),
        (0.801, "0.099", "tight", 0),
        (0.9, "0.0", "tight", 0),
        (0.901, "-0.001", "over", 12),
    ],
)
def test_the_verdicts_edges(peak_kw, headroom, verdict, months_over):
    feeder = add_up(pumps(1, peak_kw=peak_kw), Capacity(1, 0.1001))
    assert (str(feeder.headroom_kw), feeder.verdict) == (headroom, verdict)
    assert len(feeder.months_over) == months_over
