"""The highest hour, against cases on paper and against drawing the hours at random."""

from dataclasses import replace

import numpy as np
import pytest

from heatcast.core.arrays import rows_of
from heatcast.core.message import MAX_KW
from heatcast.forecast.hourly.loads import TEMPS_C, Groups, Loads, add_up, between_knots
from heatcast.forecast.hourly.peaks import Peaks

KNOTS = len(TEMPS_C)


def pumps(count, kw, hour_sd_kw=0.0, day_sd_kw=0.0, extrapolation_sd_kw=0.0, top_kw=None):
    kw = np.broadcast_to(np.array(kw, float), (count, KNOTS, 2, 24))
    top_kw = kw.max(axis=(2, 3)) if top_kw is None else top_kw
    by_knot = (
        np.broadcast_to(each, (count, KNOTS))
        for each in (day_sd_kw, extrapolation_sd_kw, top_kw, 0, top_kw, MAX_KW)
    )
    return Loads.of_pumps(kw, np.broadcast_to(hour_sd_kw, (count, KNOTS, 24)), *by_knot)


def test_a_table_is_read_along_straight_lines_and_held_at_its_ends():
    assert between_knots(TEMPS_C, np.array([-70, -7.5, 2, 44, 50])).round(6).tolist() == [
        -60,
        -7.5,
        2,
        44,
        45,
    ]


def test_what_adds_plainly_and_what_in_squares():
    total = add_up(pumps(3, 1, 1, 1, 1, top_kw=3), Groups.of([[1], [1, 99]]))
    found = {name: values.reshape(2, -1)[:, 0].tolist() for name, values in vars(total).items()}
    assert found == {
        "kw": [1, 100],
        "hour_sd_kw": pytest.approx([1, (0.98 * 100 + 0.02 * 100**2) ** 0.5]),
        "day_sd_kw": pytest.approx([1, (0.87 * 100 + 0.13 * 100**2) ** 0.5]),
        "extrapolation_sd_kw": [1, 100],
        "top_kw": [3, 300],
        "rebound_kw": [0, 0],
        "single_pump_excess_kw": [2, 2],
        "single_pump_p90_excess_kw": [2, 2],
        "nameplate_kw": [MAX_KW, 100 * MAX_KW],
    }


@pytest.mark.parametrize("swing_kw", [0, 10, 50])
def test_a_spells_peak_agrees_with_drawing_its_hours(swing_kw):
    mean_kw = 100 + swing_kw * np.sin(np.arange(24) / 24 * 2 * np.pi)
    total = pumps(1, mean_kw, hour_sd_kw=8, top_kw=1000)
    none = np.zeros((1, KNOTS))
    peaks = Peaks.of(replace(total, single_pump_excess_kw=none, single_pump_p90_excess_kw=none))
    rng = np.random.default_rng(0)
    # One hour in five is a chance of its own, and the others stay at their mean.
    drawn_kw = mean_kw + rng.normal(0, 8, (20_000, 3, 24)) * (rng.random((20_000, 3, 24)) < 0.2)
    drawn_kw = drawn_kw.max(axis=(1, 2))
    found_kw = [peaks.likely_kw[0, 0], peaks.p90_kw[0, 0]]
    assert found_kw == pytest.approx(np.quantile(drawn_kw, [0.5, 0.9]), rel=0.02)


@pytest.mark.parametrize("hour_sd_kw", [0.1, 5])
def test_one_pump_peaks_near_its_own_top(hour_sd_kw):
    peaks = Peaks.of(pumps(1, 1, hour_sd_kw, top_kw=3))
    assert ((peaks.likely_kw >= 2.6) & (peaks.likely_kw <= 3) & (peaks.p90_kw >= 3)).all()


def test_nameplates_cap_the_p90_only_if_every_pump_has_them():
    loads = pumps(2, 2, day_sd_kw=2, top_kw=3)
    loads = replace(loads, nameplate_kw=np.repeat([[4], [MAX_KW]], KNOTS, axis=1))
    first_twice, both = Peaks.of(
        add_up(rows_of(loads, np.array([0, 0, 1])), Groups.of([[2], [1, 1]]))
    ).p90_kw
    assert first_twice.max() == 8 < both.min()


def test_a_clear_day_has_a_colder_night_but_keeps_its_energy_and_its_blocked_hours():
    kw = np.maximum(16 - TEMPS_C, 0)[:, None, None] / 8 * (np.arange(24) % 12 != 11)
    loads = pumps(1, kw, top_kw=100)
    usual, clear = (
        each.day_kw(np.array([[-6.0]]))[0, 0] for each in (loads, loads.on_clear_days())
    )
    assert (clear - usual)[[5, 11, 17]] == pytest.approx([1.5 / 8, 0, -1.5 / 8], abs=1e-6)
    assert clear.sum() == pytest.approx(usual.sum())


def test_a_longer_stretch_of_days_peaks_higher():
    peaks = Peaks.of(add_up(pumps(1, 1, hour_sd_kw=1, top_kw=5), Groups.of([[100]])))
    temps_c = np.zeros((1, 2))
    ((last_day_kw, month_kw),) = peaks.of_months(temps_c, temps_c, np.array([0.2, 30]))
    # One day against the sixteen in the middle of a month, at a scale of 0.48 * 17.26 kW.
    assert month_kw - last_day_kw == pytest.approx(8.286 * np.log(16), abs=0.01)
