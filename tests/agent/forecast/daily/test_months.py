"""The shipped model, on made-up pumps whose right answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.forecast.daily.months import forecast_months
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import fit_pump
from support.pumps import CLIMATE, ZURICH, day, history, true_kwh

MODEL = BundledModel(default_bundle_dir())
PAST = history("2023-01-01", "2025-01-01")


def fitted(past=PAST):
    return fit_pump(MODEL, Site(47.4), past, CLIMATE, past.end_day)


def months(past=PAST):
    return forecast_months(fitted(past), ZURICH)


@pytest.mark.parametrize("factor", [0.1, 1, 8])
def test_a_steady_pump_of_any_size(factor):
    found = months(history("2023-01-01", "2025-01-01", factor))
    assert found.quantiles_kwh[0, 1] == approx(31 * factor * true_kwh(found.temp_c[0]), rel=0.07)
    assert found.quantiles_kwh[6, 1] == approx(31 * factor * 6.2, rel=0.2)


def test_a_pump_that_changes_is_followed_within_three_weeks():
    factor = np.where(PAST.days >= PAST.end_day - 21, 1.5, 1)
    changed = months(history("2023-01-01", "2025-01-01", factor))
    assert changed.mean_kwh[0] / months().mean_kwh[0] == approx(1.5, abs=0.15)


def test_a_pump_that_is_off_is_forecast_as_off():
    off = months(history("2023-01-01", "2025-01-01", 0))
    assert off.quantiles_kwh[:, 1].max() < 5
    assert off.mean_kwh.max() < 0.02 * months().mean_kwh.max()  # it may yet be switched on


def test_less_knowledge_gives_a_wider_range():
    def width(past):
        low, middle, high = months(past).quantiles_kwh.sum(axis=0)
        return (high - low) / middle

    no_sensor = replace(PAST, temp_c=np.full_like(PAST.temp_c, np.nan))
    assert width(PAST) < width(no_sensor)
    assert (
        width(PAST)
        < width(history("2024-12-10", "2025-01-01"))
        < width(PAST.between(PAST.end_day, PAST.end_day))
    )
    assert months(no_sensor).mean_kwh.sum() == approx(months().mean_kwh.sum(), rel=0.1)


def test_the_ladder_and_the_own_part_add_up_to_the_range():
    found = months()
    assert (np.diff(found.ladder_kwh[[0, 1, 2, 3, 9, 10, 11]]) < 0).all()
    weather_sd = (found.ladder_kwh[0, 1] - found.ladder_kwh[0, 5]) / 2.563
    total_sd = (found.quantiles_kwh[0, 2] - found.quantiles_kwh[0, 0]) / 2.563
    assert np.hypot(weather_sd, found.own_sd_kwh[0]) == approx(total_sd, rel=0.05)


def test_the_reasons_are_the_pumps_own_figures():
    reasons = forecast_months(fitted(), ZURICH).reasons
    assert reasons.base_kwh_per_day == approx(5, abs=1.5)
    assert reasons.kwh_per_degree_day == approx(3, rel=0.1)


def test_a_history_that_runs_past_the_issue_day_is_refused():
    with pytest.raises(ValueError, match="past the issue day"):
        fit_pump(MODEL, Site(47.4), PAST, CLIMATE, day("2024-06-01"))
