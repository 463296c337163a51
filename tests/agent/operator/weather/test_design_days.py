"""Whose design temperatures a feeder is planned for, and when they withhold an "ok"."""

import pytest

from heatcast.core.timestamps import iso
from support import T0
from support.fleet import deliver, forecast, heatcast, report
from support.weather import archived_c

RECORD_C = -13.0  # the mock's coldest day in ten years, at sea level
WINTER_C = -5  # and its coldest normal

pytestmark = pytest.mark.usefixtures("one_process")


@pytest.fixture
def fetch(sky, file_db):
    here = "--latitude", 47.4, "--longitude", 8.6
    return lambda: heatcast("weather", "--db", file_db, "--url", sky.url, "--once", *here)


@pytest.fixture
def feeder(sky, file_db, tmp_path):
    def with_capacity(kw, *options, name="T1"):
        (path := tmp_path / "capacities.csv").write_text(f"feeder,capacity_kw\nT1,{kw}\nT2,{kw}\n")
        found = report(file_db, "--capacities", path, *options)["feeders"]
        return next(each for each in found if each["feeder"] == name)

    return with_capacity


def pump(pump_id, temp_c, source, winter_c=WINTER_C):
    """Its peak is 3 kW at 2 °C, and 1 kW more for every 12 °C below that."""
    message = forecast(pump_id, at_s=T0)
    site = message["response"]["site"]
    site["design_cold"] = {"temp_c": temp_c, "sd_c": 0, "source": source}
    site["design_hot"]["source"] = "record" if source == "record" else "guess"
    site["normal_c"] = [winter_c] * 12
    return message


def test_a_datasets_own_climate_outlasts_fetched_weather(sky, file_db, tmp_path, fetch, feeder):
    days = range(int(T0 // 86400) - 3650, int(T0 // 86400))
    rows = "".join(f"{iso(86400 * day)[:10]},{archived_c(day) - 6:.1f}\n" for day in days)
    (tmp_path / "climate.csv").write_text(f"date,outdoor_temp_c\n{rows}")
    (tmp_path / "devices.csv").write_text(
        "device_id,feeder,latitude,longitude,timezone\na,T1,47.4,8.6,UTC\n"
    )
    (tmp_path / "readings.csv").write_text("device_id,time,energy_kwh\na,2026-01-01T00:00Z,1\n")
    heatcast("batch", tmp_path, "--db", file_db)
    before = feeder(capacity_kw := 0.98 * feeder(100)["peak_kw"])
    fetch()
    after = feeder(capacity_kw)
    assert after["design_cold"] == before["design_cold"]
    assert (after["verdict"], after["week_rests_on"]) == ("over", "outlook")
    # Once the outlook has faded, the week is back at the file's normals.
    sky.now_s += 20 * 86400
    assert feeder(capacity_kw)["week"][100]["temp_c"] < WINTER_C - 3


@pytest.mark.parametrize(
    ("designs", "expected_c"),
    [
        ([(-20, "record")], -20),
        ([(-8, "record")], -8),
        ([(-20, "record"), (-8, "guess")], -20),
        ([(-20, "guess")], RECORD_C),
        ([(-20, "configured")], -20),
        ([(-24, "configured"), (-8, "guess")], (RECORD_C - 24) / 2),
        ([(-24, "configured"), (-20, "record")], -22),
    ],
)
def test_fetched_weather_replaces_only_guesses(file_db, fetch, feeder, designs, expected_c):
    deliver(file_db, *(pump(f"p{number}", *each) for number, each in enumerate(designs)))
    fetch()
    assert feeder(100)["design_cold"]["temp_c"] == pytest.approx(expected_c, abs=0.11)


def test_a_feeder_without_forecasts_does_not_borrow_the_fleets_record(file_db, fetch, feeder):
    deliver(file_db, pump("a", -8, "record"))
    fetch()
    assert feeder(100, "--add", "T2=1", name="T2")["design_cold"]["temp_c"] == RECORD_C


def test_a_guess_withholds_an_ok_unless_a_much_colder_day_fits(file_db, feeder):
    deliver(file_db, pump("a", -10, "guess"))
    # The peak is 4 kW at the guess, and 4.46 kW at -15.5 °C.
    assert [feeder(kw)["verdict"] for kw in (3.9, 4.2, 4.45, 4.5)] == [
        "over",
        "unknown",
        "unknown",
        "ok",
    ]
    assert "5.5 °C harsher would add 0.5 kW" in feeder(4.45)["doubts"][0]
    assert feeder(3.9)["doubts"] == []
    assert feeder(4.45, "--temp", -10)["scenario"]["verdict"] == "ok"
    assert feeder(4.55, "--once-in", 50)["scenario"]["verdict"] == "unknown"
    note = heatcast("report", "--db", file_db)
    assert ("too low" in note, "wider" in note) == (True, False)


@pytest.mark.parametrize(
    ("design", "capacity_kw", "verdicts"),
    [
        ((-5, "record"), 4.1, ["ok", "unknown"]),
        ((-5, "record"), 4.5, ["ok", "ok"]),
        ((-5, "configured"), 4.4, ["ok", "ok"]),
        ((-24, "guess", WINTER_C - 10), 5, ["over", "unknown"]),
        ((-24, "guess"), 5, ["over", "ok"]),
    ],
)
def test_climates_that_disagree_withhold_an_ok_if_the_harsher_overloads(
    file_db, fetch, feeder, design, capacity_kw, verdicts
):
    deliver(file_db, pump("a", *design))
    before = feeder(capacity_kw)
    fetch()
    after = feeder(capacity_kw)
    assert [before["verdict"], after["verdict"]] == verdicts
    assert ("disagree" in "".join(after["doubts"])) == (verdicts[1] == "unknown")
