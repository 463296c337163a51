"""Spans that are not use or weather, planted in a SIMULATED pump."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.bundles.runtime import BundledModel, default_bundle_dir
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import Inputs, Past
from heatcast.config.schema import Place
from heatcast.core.findings import described, summarised
from heatcast.core.message import Finding
from heatcast.forecast.base.calendar import date_of, day_start_s
from heatcast.readings.spans.screen import without_false_use, without_faulty_temperatures
from heatcast.weather.files.climate import DailyTemperatures
from support.fleet import deliver, heatcast, report
from support.pumps import CLIMATE, history

MODEL = BundledModel(default_bundle_dir())
PLACE = Place(latitude=47.4, longitude=8.6, timezone="Europe/Zurich")
_SMOOTH = history("2023-03-01", "2025-03-01")
AGO = _SMOOTH.end_day - _SMOOTH.days  # 1 for the last day


def with_hours(hourly_kw, **changes):
    kwh = hourly_kw.sum(axis=1)
    return replace(_SMOOTH, hourly_kw=hourly_kw, daily_kwh=kwh, measured_kwh=kwh, **changes)


KW = _SMOOTH.hourly_kw * np.random.default_rng(0).gamma(12, 1 / 12, _SMOOTH.hourly_kw.shape)
CLEAN = with_hours(KW)


def planted(days, kw):
    return with_hours(np.where(days[:, None], kw, KW))


def daily(past):
    return replace(past, hourly_kw=past.hourly_kw * np.nan)


def causes(screened):
    return [(each.cause, each.ongoing) for each in screened.findings]


def issue(past, known=None, **inputs):
    issued_s = day_start_s(past.end_day, PLACE.zone)
    inputs = {"past": known or Past(past, issued_s), "feeder": "T1"} | inputs
    return compose(
        MODEL, Inputs(pump_id="p", place=PLACE, issued_s=issued_s, climate=CLIMATE, **inputs)
    )


def january_kwh(forecast):
    return next(month for month in forecast.months if month.month[5:] == "01").energy_kwh.mean


def design_kw(forecast):
    return max(forecast.profiles.design_cold.kw)


USUAL = issue(CLEAN)
FAULTS = {
    "a week of zeros": (AGO <= 7, 0, "idle"),
    "standby": (AGO <= 45, 0.02, "idle"),
    "zeros in a summer with hot water": ((AGO > 200) & (AGO <= 230), 0, "idle"),
    "a lost ratio": (AGO <= 45, KW / 10, "drop"),
    "two lost phases": (AGO <= 45, KW / 3, "drop"),
    "one lost phase": (AGO <= 24, KW * 2 / 3, "drop"),
    "a flat estimate": (AGO <= 90, KW.mean(), "flat"),
    "last week's values": (AGO <= 14, KW[-21:-14][np.arange(len(KW)) % 7], "copied"),
    "last year's values": (AGO <= 30, np.roll(KW, 364, axis=0), "copied"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_a_gap_with_its_span_and_cause(fault):
    days, kw, cause = FAULTS[fault]
    found = issue(planted(days, kw))
    (finding,) = found.basis.findings
    assert (finding.cause, finding.ongoing) == (cause, days[-1])
    assert finding.hours == approx(24 * days.sum(), rel=0.15)
    assert abs(np.datetime64(finding.first_day).astype(int) - CLEAN.days[days][0]) <= 3
    assert january_kwh(found) == approx(january_kwh(USUAL), rel=0.07)
    assert design_kw(found) == approx(design_kw(USUAL), rel=0.12)


@pytest.mark.parametrize(
    "fault", ["a week of zeros", "two lost phases", "a flat estimate", "last year's values"]
)
def test_daily_totals_show_it_too(fault):
    days, kw, cause = FAULTS[fault]
    assert causes(without_false_use(daily(planted(days, kw)), CLIMATE)) == [(cause, True)]


@pytest.mark.parametrize(
    "past",
    [
        CLEAN,
        daily(replace(CLEAN, daily_kwh=CLEAN.daily_kwh.round())),
        planted(CLEAN.temp_c > 13, 0),
        planted(AGO <= 300, KW + 1),
        planted(AGO <= 5, 9),
        planted(AGO <= 60, np.minimum(KW * (np.arange(24) % 3 > 0), KW)),
    ],
    ids=["clean", "whole kWh", "off when mild", "a rise", "a stuck heater", "fewer hours"],
)
def test_real_use_stays(past):
    assert without_false_use(past, CLIMATE).findings == []


def test_daily_totals_that_were_spread_keep_their_days_and_lose_their_hours():
    found = without_false_use(planted(AGO > 0, KW.mean(axis=1, keepdims=True)), CLIMATE)
    assert causes(found) == [("spread", True)]
    assert found.history.daily_kwh == approx(CLEAN.daily_kwh)
    assert np.isnan(found.history.hourly_kw).all()


def test_with_nothing_but_monthly_totals_they_still_give_the_size():
    month = CLEAN.days.astype("datetime64[D]").astype("datetime64[M]")
    flat_kw = np.array([[KW[month == each].mean()] for each in month])
    found = issue(planted(AGO > 0, flat_kw))
    assert {each.cause for each in found.basis.findings} == {"flat", "spread"}
    assert january_kwh(found) == approx(january_kwh(USUAL), rel=0.15)


@pytest.mark.parametrize(("share", "days"), [(0, 120), (0.55, 60)], ids=["off", "saves"])
def test_a_real_change_reaches_the_months_but_the_peak_only_once_accepted(share, days, file_db):
    found = issue(planted(days >= AGO, share * KW))
    assert found.response.present_share == approx(share, abs=0.05)
    assert found.months[0].energy_kwh.mean / USUAL.months[0].energy_kwh.mean == approx(
        share, abs=0.15
    )
    assert design_kw(found) == approx(design_kw(USUAL), rel=0.12)

    deliver(file_db, msgspec.to_builtins(msgspec.structs.replace(found, gateway_id="g")))
    peaks_kw = []
    for command in (["accept"], ["accept", "--undo"], None):
        peaks_kw.append(report(file_db)["feeders"][0]["peak_kw"])
        if command:
            heatcast(*command, "p", "--db", file_db)
    assert peaks_kw[1] / peaks_kw[0] == approx(share, abs=0.08)
    assert peaks_kw[2] == peaks_kw[0]


@pytest.mark.parametrize(
    ("days", "temp_c", "cause"),
    [
        (AGO <= 30, 7.3, "temperature_stuck"),
        (AGO > 0, 0, "temperature_stuck"),
        ((AGO % 9 == 0) & (CLEAN.temp_c > 14), 0, "temperature_stuck"),
        (AGO <= 30, CLEAN.temp_c - 22.5, "temperature_unfit"),
        (AGO > 0, 21 + CLEAN.temp_c / 20, "temperature_unfit"),
        (AGO > 0, 32 + 1.8 * CLEAN.temp_c, "temperature_unfit"),
    ],
    ids=["stuck", "all zeros", "zero for none", "mixed with a placeholder", "indoors", "°F"],
)
def test_a_temperature_that_is_not_the_weather_is_a_gap(days, temp_c, cause):
    past = replace(CLEAN, temp_c=np.where(days, temp_c, CLEAN.temp_c))
    found = without_faulty_temperatures(past, CLIMATE)
    assert {each.cause for each in found.findings} == {cause}
    gaps = np.isnan(found.history.temp_c)
    assert gaps[days].all()
    assert gaps.sum() <= days.sum() + 13


def test_a_record_cold_spell_stays():
    temp_c = CLEAN.temp_c.copy()
    temp_c[-30:-23] = -12, -17, -20, -21.5, -19, -15, -11
    assert without_faulty_temperatures(replace(CLEAN, temp_c=temp_c), CLIMATE).findings == []


def test_the_places_record_fills_in_for_a_stuck_sensor():
    stuck = Past(replace(CLEAN, temp_c=0 * CLEAN.temp_c), None)
    record = DailyTemperatures(CLEAN.days, CLEAN.temp_c)
    found = issue(CLEAN, stuck.with_temps_from(record, CLEAN.end_day))
    assert january_kwh(found) == approx(january_kwh(USUAL))


def test_a_gateways_findings_do_not_say_on_which_days_the_home_was_empty():
    past = planted((AGO > 10) & (AGO <= 17), 0)
    (exact,), (sent,) = (issue(past, gateway_id=id).basis.findings for id in ("", "g"))
    assert (exact.first_day, exact.last_day) == ("2025-02-12", "2025-02-18")
    assert (sent.first_day, sent.last_day, sent.hours) == ("2025-02-01", "2025-02-28", 168)
    assert described(exact).startswith(
        "The readings of 7 days between 2025-02-12 and 2025-02-18 show no"
    )


def test_many_findings_of_a_cause_are_joined_without_losing_an_hour():
    many = [Finding("idle", *[str(date_of(20_000 + 30 * n))] * 2, 24) for n in range(40)]
    found = summarised(many, by_month=False)
    assert [each.hours for each in found] == [37 * 24, 24, 24, 24]
    assert (found[0].first_day, found[0].last_day) == (many[0].first_day, many[36].last_day)
