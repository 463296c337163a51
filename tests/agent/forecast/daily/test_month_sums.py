"""Months of a pump that draws 10 kWh a day in any weather, so that only the sums are at stake."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.forecast.base.calendar import (
    date_of,
    day_of,
    local_day,
    month_edges,
    month_name,
    waves,
)
from heatcast.forecast.daily.audit import MonthComparison, audited_month, compared
from heatcast.forecast.daily.features import FEATURE_NAMES
from heatcast.forecast.daily.months import Estimated, forecast_months
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import DailyEnergy, fit_pump
from heatcast.forecast.weather.expected import Outlook
from support import at
from support.by_hand import plain_climate, plain_history, plain_prior
from support.pumps import day

UTC = ZoneInfo("UTC")
NEW_YEAR = day("2024-01-01")
UNIT_KWH = 11.5


@dataclass
class FixedModel:
    output: tuple = (0, 0, 0)
    name = "fixed"
    prior = plain_prior()

    def predict(self, features):
        return np.tile(self.output, (len(features), 1))


def fitted(kwh=(), output=(0, 0, 0), today=NEW_YEAR):
    history = plain_history(today - len(kwh), kwh)
    return fit_pump(FixedModel(output), Site(47), history, plain_climate(), today)


def test_a_leap_year_has_a_longer_february():
    months = forecast_months(fitted(), UTC)
    assert months.mean_kwh == approx([310, 290, 310, 300, 310, 300, 310, 310, 300, 310, 300, 310])
    assert months.temp_c == approx([10] * 12)
    assert forecast_months(fitted(today=day("2025-02-01")), UTC).mean_kwh[0] == approx(280)


def test_on_the_leap_day_one_day_of_february_is_open():
    months = forecast_months(fitted([10] * 40, today=day("2024-02-29")), UTC)
    assert months.measured_kwh == approx([280] + [0] * 11)
    assert months.mean_kwh[:2] == approx([290, 310])
    assert month_name(months.edge_days[-1]) == "2025-02"


def test_months_in_a_half_hour_zone():
    adelaide = ZoneInfo("Australia/Adelaide")
    months = forecast_months(fitted(), adelaide)
    assert list(months.edges_s[[0, 4]]) == [at("2023-12-31 13:30"), at("2024-04-30 14:30")]
    assert months.mean_kwh[[3, 9]] == approx([300 + 10 / 24, 310 - 10 / 24])  # the clocks change
    assert local_day(at("2023-12-31 13:29"), adelaide) == NEW_YEAR - 1
    assert local_day(at("2023-12-31 13:30"), adelaide) == NEW_YEAR


def test_the_calendar():
    assert day_of(date_of(NEW_YEAR)) == NEW_YEAR
    assert list(month_edges(day("2024-03-31"), -1, 1)) == [day("2024-02-01"), day("2024-03-01")]
    assert waves("hour", 1 / 12) == approx({"hour_sin": 0.5, "hour_cos": np.sqrt(3) / 2})


def test_the_model_fills_gaps_and_the_future_but_leaves_measured_days():
    pump = fitted([10, np.nan, 10], output=(0.2, 0, 0), today=NEW_YEAR + 3)
    months = forecast_months(pump, UTC)
    assert months.mean_kwh[0] == approx(20 + 29 * (10 + 0.2 * UNIT_KWH))
    assert months.ladder_kwh[0] == approx([months.mean_kwh[0]] * 7)


def test_the_models_distances_become_the_percentiles():
    months = forecast_months(fitted(output=(0, 0.1, 0.2)), UTC)
    assert months.quantiles_kwh[0] == approx(310 + 31 * UNIT_KWH * np.array([-0.1, 0, 0.2]))
    # 25 equally likely outcomes have 0.975 of a normal distribution's standard deviation.
    even = forecast_months(fitted(output=(0, 0.1, 0.1)), UTC)
    assert even.own_sd_kwh[0] == approx(0.975 * 31 * 0.1 * UNIT_KWH / 1.2816, rel=0.001)


def test_a_load_has_two_spreads_and_is_never_negative():
    load = DailyEnergy(np.array([10.0]), lower_sd_kwh=np.array([4.0]), upper_sd_kwh=np.array([1.0]))
    assert load.at(np.array([-3, -0.5, 0.5]))[0] == approx([0, 8, 10.5])


def test_a_virtual_meters_error_widens_what_rests_on_it_and_keeps_the_mean():
    pump = fitted([10] * 10, today=NEW_YEAR + 10)
    months = forecast_months(pump, UTC, Estimated(share=0.5, this_month_kwh=40, relative_error=0.1))
    assert (months.measured_kwh[:2], months.estimated_kwh[:2]) == (approx([60, 0]), approx([40, 0]))
    assert months.mean_kwh[:2] == approx([310, 290])
    unmetered_kwh = np.array([40 + 210 / 2, 290 / 2])
    assert months.own_sd_kwh[:2] == approx(0.975 * 0.1 * unmetered_kwh, rel=0.005)


def test_three_years_are_kept_up_to_the_last_reading():
    pump = fitted([10] * 1200 + [np.nan] * 50)
    assert (pump.history.first_day, pump.history.end_day) == (NEW_YEAR - 50 - 1096, NEW_YEAR)


def audit(earlier_days, month_days):
    history = plain_history(NEW_YEAR - earlier_days, [10] * earlier_days + [15] * month_days)
    model = FixedModel((0, 0, 0.1))
    return compared(
        [audited_month(model, Site(47), history, plain_climate(), NEW_YEAR, NEW_YEAR + 31)]
    )[0]


def test_an_audit_needs_14_earlier_days_and_20_of_the_month():
    found = audit(14, 20)
    figures = found.days, found.used_kwh, found.expected_kwh, found.sd_kwh
    assert figures == (20, 300, approx(200), approx(20 * 1.15 / 1.281552))
    assert audit(13, 20) is None
    assert audit(14, 19) is None
    assert audit(14, 40).days == 31


@pytest.mark.parametrize(
    ("expected_kwh", "sd_kwh", "margin"), [(100, 1, 50), (1000, 1, 200), (100, 50, 90)]
)
def test_a_flag_needs_the_largest_of_three_margins(expected_kwh, sd_kwh, margin):
    assert not MonthComparison(
        30, expected_kwh + margin - 0.1, expected_kwh, sd_kwh, temps_c=[]
    ).flagged
    assert MonthComparison(
        30, expected_kwh + margin + 0.1, expected_kwh, sd_kwh, temps_c=[]
    ).flagged


def test_the_rest_of_a_month_gets_the_weather_of_its_open_days():
    class Thermometer(FixedModel):
        """Adds a hundredth of a unit for each degree."""

        def predict(self, features):
            return np.outer(features[:, FEATURE_NAMES.index("felt_temp_c")], [0.01, 0, 0])

    # The two departures cancel, and are over well before the last day, which is at 10 °C.
    history = plain_history(NEW_YEAR - 1, [10] * 31, temp_c=[-20, 40] + [10] * 29)
    pump = fit_pump(Thermometer(), Site(47), history, plain_climate(), NEW_YEAR + 30)
    assert forecast_months(pump, UTC).mean_kwh[0] == approx(310 + 0.1 * UNIT_KWH)


def test_a_history_may_include_part_of_today_and_an_outlook_is_used():
    history = plain_history(NEW_YEAR, [10])
    outlook = Outlook(NEW_YEAR, np.array([NEW_YEAR]), np.zeros(1))
    pump = fit_pump(FixedModel(), Site(47), history, plain_climate(), NEW_YEAR, outlook)
    assert (pump.history.end_day, pump.weather.outlook_days) == (NEW_YEAR + 1, 1)


def test_an_audit_ends_with_its_month():
    february = day("2024-02-01")
    history = plain_history(NEW_YEAR, [10] * 70)
    found = compared(
        [audited_month(FixedModel(), Site(47), history, plain_climate(), february, february + 29)]
    )[0]
    assert found.days == 29
