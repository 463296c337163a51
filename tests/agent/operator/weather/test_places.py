"""Which place's weather a feeder gets, and at what height."""

import shutil

import pytest

from support import ROOT
from support.fleet import deliver, forecast, heatcast, report
from support.weather import ARCHIVE, FORECAST, MET, SEASONAL

HERE = ("--latitude", 47.4, "--longitude", 8.6)

pytestmark = pytest.mark.usefixtures("one_process")


@pytest.fixture
def table(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


@pytest.fixture
def batch(table, tmp_path, file_db):
    """Forecasts devices without readings, from rows of id, feeder, latitude and height."""

    def run(*rows):
        header = "device_id,feeder,latitude,elevation_m,longitude,timezone"
        table("devices.csv", header, *(f"{row},8.6,UTC" for row in rows))
        table("readings.csv", "device_id,time,energy_kwh", "a,2026-01-01T00:00Z,1")
        heatcast("batch", tmp_path, "--db", file_db)

    return run


@pytest.fixture
def weather(sky, file_db):
    command = "weather", "--db", file_db, "--url", sky.url, "--once"
    return lambda *options, exit_code=0: heatcast(*command, *options, exit_code=exit_code)


def places(db, *options):
    """Return each feeder's latitude and height, or None if it has no outlook."""
    return {
        feeder["feeder"]: (at := feeder["weather"]) and (at["latitude"], at["elevation_m"])
        for feeder in report(db, *options)["feeders"]
    }


def test_both_services_get_the_height_in_whole_metres_if_it_is_known(sky, weather):
    for provider in ("open-meteo", "met-norway"):
        assert "Without a height: 1" in weather(*HERE, "--provider", provider)
        assert "height" not in weather(*HERE, "--provider", provider, "--elevation-m", 1203.4)
    names = {FORECAST: "elevation", ARCHIVE: "elevation", SEASONAL: "elevation", MET: "altitude"}
    for path, name in names.items():
        assert [request.query.get(name) for request in sky.asked(path)] == [None, "1200"]


def test_only_neighbours_of_like_height_share_a_place(file_db, batch, weather):
    batch("a,A,47.4,400", "b,B,47.41,440", "c,C,47.41,1000", "d,C,47.41,", "e,E,47.42,")
    assert "Places: 3" in weather()
    assert places(file_db) == {
        "A": (47.4, 400),
        "B": (47.4, 400),
        "C": (47.41, 1000),
        "E": (47.42, None),
    }
    cold_c = {each["feeder"]: each["design_cold"]["temp_c"] for each in report(file_db)["feeders"]}
    assert cold_c["A"] - cold_c["C"] == pytest.approx(3.9, abs=0.15)


def test_a_height_holds_wherever_the_location_comes_from(file_db, batch, weather, table):
    batch("a,A,40,400", "b,B,40,400", "c,C,40,700", "d,D,40,", "e,E,40,")
    header = "feeder,capacity_kw,latitude,longitude,elevation_m"
    path = table("capacities.csv", header, "A,99,50,8,", "B,99,,,0", "E,99,60,8,")
    weather(*HERE, "--elevation-m", 900, "--capacities", path)
    assert places(file_db) == {
        "A": (50, 400),
        "B": (47.4, 0),
        "C": (47.4, 700),
        "D": (47.4, 900),
        "E": (60, None),
    }
    assert {each["verdict"] for each in report(file_db, "--capacities", path)["feeders"][:3]} == {
        "ok"
    }


def test_the_weather_of_release_0_2_0_serves_until_a_height_is_known(sky, file_db, weather):
    def basis():
        return next(each for each in report(file_db)["feeders"] if each["feeder"] == "T1")[
            "weather"
        ]

    shutil.copy(ROOT / "tests/released/0.2.0/collector/fleet.db", file_db)
    before = basis()
    assert (before["elevation_m"], before["record_years"] > 0) == (None, True)
    there = "--latitude", before["latitude"], "--longitude", before["longitude"]
    weather(*there, "--provider", "met-norway")
    assert basis()["record_years"] == before["record_years"]
    weather(*there, "--provider", "met-norway", "--elevation-m", 800)
    after = basis()
    assert (after["elevation_m"], after["record_years"]) == (800, 0)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        (("--elevation-m", 400), [], "needs --latitude"),
        ((*HERE, "--elevation-m", "nan"), [], "--elevation-m: give metres"),
        (HERE, ["T1,12000"], "line 2: elevation_m: give metres"),
        (HERE, ["T1,400", "t1,500"], "two heights"),
    ],
)
def test_a_bad_height_is_named(sky, weather, table, options, rows, message):
    path = table("capacities.csv", "feeder,elevation_m", *rows)
    assert message in weather(*options, "--capacities", path, exit_code=1)
    assert not sky.requests


def test_feeders_of_the_operators_table_are_placed_by_their_pumps(file_db, batch, weather, table):
    batch("a,,47.4,", "b,Old,60,", "c,Old,60,", "d,Old,50,", "e,Gone,40,")
    deliver(file_db, forecast("gateway", None, at_s=1768190400))
    rows = "a,South", "B,North", "c,North", "e,Old", "gateway,Nowhere"
    option = "--feeders", table("feeders.csv", "pump_id,feeder", *rows)
    weather()
    assert [places(file_db, *option)[name] for name in ("South", "North")] == [
        (47.4, None),
        (60, None),
    ]
    assert "Feeders without a place: 1, such as 'Nowhere'" in weather(*option)
    assert places(file_db, *option) == {
        "South": (47.4, None),
        "North": (60, None),
        "Old": (40, None),
        "Nowhere": None,
    }
    # Batches and gateways still go by the feeders that they name themselves.
    assert places(file_db)["Gone"] == (40, None)
