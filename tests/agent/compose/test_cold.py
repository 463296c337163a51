"""Efficiency, compressor limits and backup heaters in unseen cold, for SIMULATED pumps."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.bundles.runtime import BundledModel, default_bundle_dir
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import Inputs, Past
from heatcast.config.schema import Place
from heatcast.forecast.base.calendar import day_start_s
from heatcast.forecast.base.history import History
from heatcast.forecast.hourly.features import HourlyDays
from heatcast.forecast.hourly.loads import TEMPS_C, Loads, between_knots
from heatcast.forecast.hourly.own_hours import OwnHours
from heatcast.forecast.hourly.peaks import Peaks
from support.pumps import CLIMATE, history, true_kwh

MODEL = BundledModel(default_bundle_dir())
ZURICH = Place(latitude=47.4, longitude=8.6, timezone="Europe/Zurich", pump_type="air")
YEARS = history("2023-01-01", "2025-01-01")
SUMMER = history("2024-04-01", "2024-10-15")


def loads(past, design_temp_c=-12, **described):
    place = msgspec.structs.replace(ZURICH, **described)
    issued_s = day_start_s(past.end_day, place.zone)
    inputs = Inputs(
        pump_id="p",
        place=place,
        issued_s=issued_s,
        past=Past(past, issued_s),
        climate=CLIMATE,
        design_temp_c=design_temp_c,
    )
    return Loads.of_response(compose(MODEL, inputs).response)


def mean_kw(found, temp_c):
    return found.day_kw(np.array([temp_c])).mean()


def p90_kw(found, temp_c):
    return between_knots(Peaks.of(found).p90_kw, np.array([temp_c])).item()


def with_extra(past, days, kw):
    """With `kw` more in one hour of each of these days."""
    hourly_kw = past.hourly_kw.copy()
    hourly_kw[days, 6] += kw
    kwh = hourly_kw.sum(axis=1)
    return replace(past, hourly_kw=hourly_kw, daily_kwh=kwh, measured_kwh=kwh)


def test_after_a_mild_history_an_air_source_pump_bends_upward_more_than_a_ground_source_one():
    air, ground = (mean_kw(loads(SUMMER, pump_type=kind), -6) for kind in ("air", "ground"))
    assert air > 1.08 * ground
    assert ground == approx(true_kwh(-6) / 24, rel=0.2)


def test_its_own_winters_overrule_the_bend():
    assert mean_kw(loads(YEARS), -6) == approx(true_kwh(-6) / 24, rel=0.07)


@pytest.mark.parametrize("kind", ["air", "ground"])
def test_a_limit_that_is_only_guessed_does_not_leave_the_building_cold(kind):
    assert mean_kw(loads(YEARS, pump_type=kind, heater_kw=0), -20) > 0.95 * true_kwh(-20) / 24


def test_the_shared_error_starts_at_each_pumps_own_coldest_days():
    after_winters, after_summer = (
        dict(zip(TEMPS_C, loads(past).extrapolation_sd_kw, strict=True)) for past in (YEARS, SUMMER)
    )
    assert after_winters[-20] > after_winters[-10] > after_winters[-2] == 0
    assert after_summer[-10] > after_summer[-2] > 0


def test_a_heater_takes_what_the_compressor_cannot_make():
    without, heated = (loads(SUMMER, electric_kw=3, heater_kw=kw) for kw in (0, 9))
    assert mean_kw(heated, 10) == mean_kw(without, 10)
    assert mean_kw(without, -20) <= 3.01 < 6 < mean_kw(heated, -20)
    assert p90_kw(without, -20) == approx(3, rel=0.01)
    assert p90_kw(heated, -20) == approx(12, rel=0.01)


def test_a_nameplate_does_not_cap_a_pump_below_what_it_has_drawn():
    assert p90_kw(loads(YEARS, electric_kw=1, heater_kw=0), -12) >= YEARS.hourly_kw.max()


def test_an_unseen_heater_counts_for_more_the_colder_the_design_day_is():
    mild, harsh = (p90_kw(loads(SUMMER, design_c, electric_kw=3), -14) for design_c in (-8, -25))
    assert harsh > 1.15 * mild > 1.15 * p90_kw(loads(SUMMER, -25, electric_kw=3, heater_kw=0), -14)


def test_a_pump_is_never_planned_below_an_hour_of_milder_weather():
    past = with_extra(YEARS, [np.abs(YEARS.temp_c - 10).argmin()], 7)
    assert p90_kw(loads(past), -10) >= past.hourly_kw.max()


@pytest.mark.parametrize(
    ("days", "heater_kw"),
    [(YEARS.temp_c < -2, 5), (YEARS.days % 5 == 0, 0), (YEARS.temp_c == YEARS.temp_c.min(), 0)],
    ids=["in the cold", "in any weather", "once"],
)
def test_a_step_is_a_heater_if_it_comes_again_and_with_the_cold(days, heater_kw):
    days = days & ((YEARS.temp_c > 4) | (YEARS.days % 25 > 0))  # a little rarer in winter
    past = with_extra(YEARS, days, 5)
    own = OwnHours.of(HourlyDays(past.days, past.temp_c, past.hourly_kw))
    assert own.heater_kw == approx(heater_kw, abs=0.4)


def test_a_heater_that_has_shown_raises_the_mean_in_unseen_cold():
    heated = with_extra(YEARS, YEARS.temp_c < -2, 5)
    assert mean_kw(loads(heated), -14) > 1.2 * mean_kw(loads(YEARS), -14)


def test_without_readings_a_heat_output_means_a_third_of_an_electric_rating():
    none = History.empty(YEARS.end_day)
    heat, electric, large = (
        mean_kw(loads(none, **plate), 2)
        for plate in ({"heat_kw": 8}, {"electric_kw": 3}, {"electric_kw": 8})
    )
    assert heat == approx(electric, rel=0.05)
    assert large > 1.5 * heat
