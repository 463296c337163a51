"""What an operator reads of the week and the planning peak, in each format.

Two pumps draw 2 kW at 2 °C and 4 kW at -10 °C, and 4 kW more from 07:00 to 08:00.
"""

import csv
import io
import json
import re
from datetime import UTC, datetime

import pytest
from openadr3 import Report

from heatcast.core.weather_message import OutlookDay, OutlookHours, OutlookMessage
from heatcast.demo.cold_snap import store_cold_snap
from heatcast.demo.grid import PUMPS, write_tables
from heatcast.demo.simulator import House
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.weather import store
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from heatcast.weather.place import PlaceWeather, Point
from support import at
from support.fleet import deliver, forecast, heatcast, real_forecast, report, store_as_from_0_1

# A Wednesday. Zurich's clocks go forward on the Sunday after it.
NOW_S = int(at("2026-03-25 11:30"))
CLIMATE_ALONE = "rests on the climate alone"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW_S)


@pytest.fixture
def settings(tmp_path):
    deliver(db := str(tmp_path / "fleet.db"), *(forecast(id, "=T1", NOW_S) for id in "ab"))
    (tmp_path / "capacities.csv").write_text("feeder,capacity_kw,other_load_kw\n=T1,10,3\n")
    return PageSettings(db, tmp_path / "capacities.csv")


def store_frost(settings, issued_s=NOW_S):
    """From 2 °C down to -10 °C, on Sunday at 09:30 UTC if it is issued now."""
    start = datetime.fromtimestamp(issued_s, UTC)
    hours = OutlookHours(start, [2] * 94 + [-10] * 290)
    outlook = OutlookMessage(1, start, [OutlookDay(start.date(), 2)], hours)
    with FleetDatabase(settings.db) as database, database.transaction(write=True) as connection:
        store.assign(connection, {store.EVERY_FEEDER: Point(47, 8)})
        store.save(connection, PlaceWeather(Point(47, 8), outlook))


def printed(settings, *options, **how):
    tables = ["--capacities", settings.capacities]
    tables += ["--feeders", settings.feeders] if settings.feeders else []
    return heatcast("report", "--db", settings.db, *tables, *options, **how)


def served(settings, path):
    return create_app(settings, lambda: NOW_S).test_client().get(path)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_the_warning_names_the_local_day_and_hour_everywhere(settings):
    store_frost(settings)
    texts = [printed(settings), printed(settings, "--week")]
    texts += [served(settings, path).text for path in ("/", "/attention", "/feeder?name==T1")]
    for text in texts:
        assert "Mon 30 Mar, 07:00" in text
        assert "within the week" in text
        assert CLIMATE_ALONE not in text
    assert rows_of(printed(settings, "--csv"))[0]["week_over_at"] == "2026-03-30T07:00:00+02:00"


def test_the_weeks_table_has_each_days_busiest_hour(settings):
    store_frost(settings)
    days = [line.split() for line in printed(settings, "--week").splitlines()[1:9]]
    assert [day[1] for day in days] == ["Wed", "Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"]
    assert days[1][4:] == ["07:00", "2.0", "6.0", "6.0", "1.0"]
    assert [day[-1] == "over" for day in days] == [False] * 5 + [True] * 3


@pytest.mark.parametrize("age_days", [None, 13])
def test_a_week_without_a_usable_outlook_says_so(settings, age_days):
    if age_days:
        store_frost(settings, NOW_S - age_days * 86400)
    for options in ([], ["--week"], ["--week", "--openadr", "event"]):
        assert CLIMATE_ALONE in printed(settings, *options)
    for path in ("/", "/feeder?name==T1"):
        assert CLIMATE_ALONE in served(settings, path).text
    assert "not expected" not in served(settings, "/").text
    assert rows_of(printed(settings, "--week", "--csv"))[0]["week_rests_on"] == "climate"


def test_the_weeks_csv_has_the_apis_hours_and_follows_the_clocks(settings):
    store_frost(settings)
    rows = rows_of(printed(settings, "--week", "--csv", notes=False))
    assert rows == rows_of(served(settings, "/week.csv").text)
    week = served(settings, "/api/report").json["feeders"][0]["week"]
    assert [{name: row[name] for name in week[0]} for row in rows] == [
        {name: str(value) for name, value in hour.items()} for hour in week
    ]
    assert (len(rows), rows[0]["feeder"]) == (168, "'=T1")
    assert [row["local_time"] for row in rows[84:86]] == [
        "2026-03-29T01:00:00+01:00",
        "2026-03-29T03:00:00+02:00",
    ]
    first_over = next(row for row in rows if float(row["headroom_kw"]) < 0)
    assert first_over["local_time"] == "2026-03-30T07:00:00+02:00"


def test_a_forecast_that_names_no_time_zone_keeps_its_offset(settings):
    old = real_forecast("c", "old", NOW_S, "Asia/Kolkata")
    store_as_from_0_1(settings.db, old)
    rows = [
        row
        for row in rows_of(printed(settings, "--week", "--csv", notes=False))
        if row["feeder"] == "old"
    ]
    assert (rows[0]["local_time"], rows[0]["headroom_kw"]) == ("2026-03-25T17:30:00+05:30", "")
    for path in ("/feeder?name=old", "/pump/c"):
        assert served(settings, path).status_code == 200


def test_the_weeks_openadr_body_fits_the_published_model(settings):
    store_frost(settings)
    parsed = Report.from_raw(
        json.loads(printed(settings, "--week", "--openadr", "event", notes=False))
    )
    types = [each.payload_type for each in parsed.payload_descriptors]
    assert types == ["USAGE_FORECAST", "USAGE_FORECAST_P10", "USAGE_FORECAST_P90"]
    week = report(settings.db)["feeders"][0]["week"]
    for interval, hour in zip(parsed.resources[0].intervals, week, strict=True):
        edges_s = [edge.timestamp() for edge in interval.interval_period.period]
        assert edges_s == [at(hour["time"]), at(hour["time"]) + 3600]
        assert [each.type for each in interval.payloads] == types
        kwh = [each.values[0] for each in interval.payloads]
        assert kwh == [hour["mean_kw"], hour["p10_kw"], hour["p90_kw"]]


def test_the_monthly_csv_keeps_its_released_columns_first(settings):
    row = rows_of(printed(settings, "--csv"))[0]
    assert ",".join(row).startswith(
        "feeder,pumps,stale_pumps,month,mean_kwh,p10_kwh,p50_kwh,p90_kwh,mean_kw,peak_kw,"
        "headroom_kw,normal_peak_kw,design_cold_peak_kw,design_cold_headroom_kw,capacity_kw,"
        "other_load_kw,"
    )
    names = "planning_peak_kw", "planning_headroom_kw", "verdict", "spell", "spell_temp_c"
    assert [row[name] for name in names] == ["8.0", "-1.0", "over", "cold", "-10.0"]
    assert (row["design_temp_source"], row["scenario_headroom_kw"]) == ("record", "")


def test_a_scenario_shows_in_the_table_the_csv_and_the_api(settings):
    table = printed(settings, "--temp", -28)
    assert re.search(
        r"three days at -28 °C\n.*\n=T1 +over capacity .* 11\.0 +11\.0 .* -4\.0 ", table
    )
    rows = rows_of(printed(settings, "--temp", -28, "--csv"))
    assert rows == rows_of(served(settings, "/report.csv?temp=-28").text)
    assert (rows[0]["scenario_temp_c"], rows[0]["scenario_headroom_kw"]) == ("-28.0", "-4.0")
    scenario = served(settings, "/api/report?temp=-28").json["feeders"][0]["scenario"]
    assert scenario == served(settings, "/api/feeder?name==T1&temp=-28").json["feeder"]["scenario"]
    assert scenario["peak_kw"] == pytest.approx(11, abs=0.01)
    assert "no place for" in printed(settings, "--temp", 0, "--week", exit_code=1)


@pytest.mark.parametrize("text", ["nan", "inf", "-61", "cold"])
def test_a_temperature_that_is_none_is_refused(settings, text):
    assert "from -60 to 45 °C" in printed(settings, "--temp", text, exit_code=1)
    answer = served(settings, f"/api/report?temp={text}")
    assert (answer.status_code, list(answer.json)) == (400, ["error"])


@pytest.mark.parametrize("capacity_kw", [10.999, 11, 11.001, 2])
def test_the_chart_is_red_exactly_when_the_verdict_is_over(settings, capacity_kw):
    settings.capacities.write_text(f"feeder,capacity_kw,other_load_kw\n=T1,{capacity_kw},3\n")
    page = served(settings, "/feeder?name==T1").text
    chart = page.split('id="planning"')[1].split("</svg>")[0]
    assert ('class="excess"' in chart) == ("over capacity" in page) == (capacity_kw < 11)


def test_the_guess_that_counts_is_that_of_the_spell_that_sets_the_peak(settings):
    assert "guess" not in printed(settings) + served(settings, "/").text
    cooling = forecast("c", "south", NOW_S)
    response = cooling["response"]
    response["weekday_kw"][-3:] = [[9] * 24] * 3  # from 28 °C up
    response["top_kw"][-3:] = [9] * 3
    response["site"]["design_hot"]["source"] = "guess"
    deliver(settings.db, cooling)
    for text, space in ((printed(settings), " "), (served(settings, "/").text, "\u00a0")):
        assert f"hot, 28{space}°C (guess)" in text
        assert "a guess for 1 of 2 feeders" in text
    assert "heatcast weather</code>, replaces" in served(settings, "/feeder?name=south").text


def test_a_feeder_may_have_only_unreported_pumps(settings, tmp_path):
    (tmp_path / "feeders.csv").write_text("pump_id,feeder\nx,T2\ny,T2\nz,T2\n")
    settings = PageSettings(settings.db, settings.capacities, tmp_path / "feeders.csv")
    assert re.search(r"\nT2 +no capacity +0\+3 ", printed(settings))
    for path in ("/", "/feeder?name=T2"):
        assert "+ 3 unreported" in served(settings, path).text
    assert rows_of(served(settings, "/report.csv").text)[-1]["unreported_pumps"] == "3"


def test_pumps_from_meter_data_show_their_age_and_are_not_silent(settings, tmp_path):
    (folder := tmp_path / "meters").mkdir()
    (folder / "devices.csv").write_text(
        "device_id,latitude,longitude,timezone,feeder\nm,47.4,8.6,UTC,T2\n"
    )
    days = "".join(f"m,2026-03-{day:02}T00:00Z,30,2\n" for day in range(1, 10))
    (folder / "readings.csv").write_text(f"device_id,time,energy_kwh,outdoor_temp_c\n{days}")
    heatcast("batch", folder, "--db", settings.db, "--at", "2026-03-20T00:00Z")
    paths = "/", "/feeder?name=T2", "/pump/m"
    for text in (printed(settings), *(served(settings, path).text for path in paths)):
        assert re.search(r"(?is)from meter data.*\b5 days ago.*\b15 days ago", text)
        assert "silent" not in text
        assert "Gateway" not in text


@pytest.mark.parametrize("day", ["2026-01-20", "2026-04-20", "2026-07-20", "2026-10-20"])
def test_the_demos_cold_snap_shows_in_any_season(tmp_path, monkeypatch, day):
    now_s = int(at(day))
    monkeypatch.setattr("time.time", lambda: now_s)
    pumps = [(f"{name}-{n}", name) for name, count in PUMPS.items() for n in range(count)]
    deliver(db := str(tmp_path / "fleet.db"), *(real_forecast(*pump, now_s) for pump in pumps))
    store_cold_snap(db, House(), now_s)
    capacities, feeders = write_tables(db, tmp_path, now_s)
    found = report(db, "--capacities", capacities, "--feeders", feeders)["feeders"]
    not_ok = {each["feeder"]: each["own_verdict"] for each in found if each["own_verdict"] != "ok"}
    assert not_ok == {"T12-1": "over", "T12-2": "unknown", "T14": "over"}
    soon = {each["feeder"]: each["week_over_at"] for each in found if each["week_over_at"]}
    assert soon.keys() <= {"T12-1", "T14"}
    assert 2 < (at(soon["T12-1"]) - now_s) / 86400 < 6
