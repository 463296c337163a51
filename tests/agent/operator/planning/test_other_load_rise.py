"""Dated other load in weather that its rows never saw. The design day is at -10 °C."""

import math
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.weather_message import RecordMessage
from heatcast.forecast.hourly.week import MonthlyNormals
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.planning.other_load_rise import fit_rise
from heatcast.operator.weather import store
from heatcast.weather.place import PlaceWeather, Point
from support.fleet import deliver, forecast, report

NORMAL_C = [0, 2, 6, 10, 14, 18, 20, 19, 15, 10, 5, 1]
NORMALS = MonthlyNormals(np.array(NORMAL_C, float), np.full(12, 3.0))
DAYS = np.arange(365) + (date(2025, 1, 1) - date(1970, 1, 1)).days
TEMPS_C = np.maximum(NORMALS.at(DAYS * 86400)[0] + 4 * np.sin(DAYS / 2), -3)
COLD_C = np.array([-10.0])


def heated_kw(temp_c):
    return 20 + 2 * np.maximum(15 - temp_c, 0)


def in_the_cold(daily_kw, days=slice(None), record=(DAYS, TEMPS_C)):
    """Return the counted load on the design day, and the most that it may be."""
    rise = fit_rise(DAYS[days], daily_kw[days], NORMALS, record)
    counted_kw = daily_kw[:31][days].max() * rise.factors(COLD_C)[0, 0]
    return counted_kw, counted_kw * (1 + rise.doubt_share(COLD_C)[0])


def test_recorded_weather_gives_the_true_line():
    assert in_the_cold(heated_kw(TEMPS_C)) == approx((70, 70), rel=0.01)


def test_without_a_record_the_seasons_show_the_rise_and_the_doubt_covers_the_rest():
    counted_kw, most_kw = in_the_cold(heated_kw(TEMPS_C), record=None)
    assert heated_kw(-3) + 5 < counted_kw < 70 <= most_kw < 85


@pytest.mark.parametrize("record", [None, (DAYS, TEMPS_C)])
def test_load_that_ignores_the_weather_neither_rises_nor_is_doubted_much(record):
    daily_kw = np.random.default_rng(0).normal(40, 2, 365)
    counted_kw, most_kw = in_the_cold(daily_kw, record=record)
    assert counted_kw == daily_kw[:31].max()
    assert most_kw < 1.03 * counted_kw


@pytest.mark.parametrize("record", [None, (DAYS, TEMPS_C)])
@pytest.mark.parametrize("days", [1, 3, 7, 14])
def test_a_few_days_never_rule_out_the_true_load(days, record):
    for first in range(0, 31 - days, 4):
        assert in_the_cold(heated_kw(TEMPS_C), slice(first, first + days), record)[1] > 69.5


def test_a_summer_says_nothing_of_the_cold():
    rise = fit_rise(DAYS[180:230], np.full(50, 20.0), NORMALS, None)
    assert rise.doubt_share(COLD_C)[0] == math.inf


@pytest.fixture
def assess(tmp_path):
    """Return a function that judges a pump of 4 kW beside some days of the heated load."""
    message = forecast("p")
    first = int(message["months"][0]["month"][5:]) - 1
    normal_c = np.roll(NORMAL_C, -first).tolist()
    site = dict.fromkeys(("normal_c", "low_c", "high_c"), normal_c) | {"sd_c": [3] * 12}
    message["response"]["site"] |= site
    deliver(db := str(tmp_path / "fleet.db"), message)

    def feeder(capacity_kw, daily_kw, *options):
        times = pd.date_range("2025-01-01", periods=24 * len(daily_kw), freq="h")
        rows = {"feeder": "T1", "time": times, "other_load_kw": np.repeat(daily_kw, 24).round(1)}
        pd.DataFrame(rows).to_csv(tmp_path / "o.csv", index=False)
        (tmp_path / "c.csv").write_text(f"feeder,capacity_kw\nT1,{capacity_kw}\n")
        files = "--capacities", tmp_path / "c.csv", "--other-load", tmp_path / "o.csv"
        return report(db, *files, *options)["feeders"][0]

    return feeder


def test_the_verdict_and_a_scenario_meet_the_risen_load(assess, tmp_path):
    record = RecordMessage(1, date(2025, 1, 1), TEMPS_C.round(1).tolist())
    with FleetDatabase(f"{tmp_path}/fleet.db") as db, db.transaction(write=True) as connection:
        store.assign(connection, {store.EVERY_FEEDER: Point(47, 8)})
        store.save(connection, PlaceWeather(Point(47, 8), record=record))
    feeder = assess(72, heated_kw(TEMPS_C[:120]), "--temp", -20)  # Its rows reach 56 kW.
    assert (feeder["verdict"], feeder["other_load_kw"]) == ("over", approx(70, abs=0.5))
    assert feeder["scenario"]["other_load_kw"] == approx(90, abs=0.5)


def test_one_day_does_not_stand_for_a_winter(assess):
    feeder = assess(65, np.array([40.0]))
    assert (feeder["verdict"], feeder["headroom_kw"]) == ("unknown", approx(21, abs=0.01))
    assert "kW higher in harsh weather than its rows show" in feeder["doubts"][0]
    assert assess(65, np.full(90, 40.0))["verdict"] == "ok"


def test_a_winter_of_zeros_is_a_dead_meter(assess):
    feeder = assess(65, np.concatenate([np.zeros(160), np.full(40, 20.0)]))
    assert (feeder["verdict"], feeder["other_load_kw"]) == ("unknown", approx(20, abs=0.01))
