"""Audit flags from month to month."""

import re
from itertools import permutations

import numpy as np
import pytest
from joblib import parallel_config

from heatcast.core.message import RESPONSE_TEMPS_C, forecast_topic, health_topic
from heatcast.core.timestamps import iso
from heatcast.demo.simulator import House, simulate
from heatcast.forecast.base.calendar import month_after
from support import T0, at, eventually
from support.fleet import announcing, deliver, forecast, heatcast, report
from support.gateway import ENERGY, OUTDOOR
from support.page import page_of, table_rows

USUAL_KWH = [max(20 - temp_c, 0) for temp_c in RESPONSE_TEMPS_C]


@pytest.fixture(autouse=True)
def _in_summer(monkeypatch):
    monkeypatch.setattr("time.time", lambda: at("2026-07-02"))


def audited(month, daily_kwh, expected_kwh, temp_c=0, days=30, pump_id="a", **changes):
    """The forecast that follows a month. Before any fault, a day at 0 °C took 20 kWh."""
    message = forecast(pump_id, at_s=at(f"{month_after(month, 1)}-02"), **changes)
    is_flagged = daily_kwh > 1.2 * expected_kwh
    usual = [kwh + expected_kwh - (20 - temp_c) for kwh in USUAL_KWH]
    audit = {
        "days": days,
        "expected_kwh": days * expected_kwh,
        "excess_kwh": days * (daily_kwh - expected_kwh),
        "flagged": is_flagged,
        "temps_c": [temp_c],
        "usual_daily_kwh": usual if is_flagged else None,
    }
    message["last_month"] |= {"measured_kwh": 30 * daily_kwh, "coverage": 1, "audit": audit}
    return message


def flags(db):
    return [
        (p["flagged_since"], p["flagged_month"], p["excess_kwh"]) for p in report(db)["flagged"]
    ]


def test_a_fault_stays_flagged_until_use_is_normal_for_the_weather(db):
    deliver(db, audited("2026-04", 40, 20))
    deliver(db, audited("2026-05", 30, 30, temp_c=10))  # less, but only as it is milder
    assert flags(db) == [("2026-04", "2026-05", 620)]
    assert "a: 620 kWh too much in 2026-05, flagged since 2026-04" in heatcast("report", "--db", db)
    deliver(db, audited("2026-06", 11, 30, temp_c=10))
    assert flags(db) == []


def test_the_pumps_page_holds_each_month_against_one_baseline(db):
    deliver(db, audited("2026-05", 40, 20, days=31), audited("2026-06", 38, 42, days=25))
    page = page_of(db, "/pump/a", now_s=at("2026-07-02")).text
    assert re.search("used 540 kWh more than its own past before 2026-05.* is 600 kWh", page)
    assert [row[-2:] for row in table_rows(page, "past")] == [["600", "540"], ["620", "620"]]


def test_the_order_of_messages_makes_no_difference(tmp_path):
    months = audited("2026-04", 40, 20), audited("2026-05", 40, 40), audited("2026-06", 41, 40)
    for number, messages in enumerate(permutations(months)):
        for message in messages:
            deliver(db := str(tmp_path / f"{number}.db"), message)
        assert flags(db) == [("2026-04", "2026-06", 630)]


def test_the_excess_is_the_whole_months(db):
    deliver(db, audited("2026-06", 44, 20, days=22))
    assert flags(db) == [("2026-06", "2026-06", 720)]


def test_a_replacement_gateway_keeps_the_flag_and_can_end_it(db):
    deliver(db, audited("2026-03", 40, 20))
    for day in ("2026-04-10", "2026-05-10"):
        deliver(db, forecast("a", at_s=at(day), gateway_id="gw-new"))
    assert flags(db) == [("2026-03", "2026-03", 620)]
    deliver(db, audited("2026-05", 20, 20, gateway_id="gw-new"))
    assert flags(db) == []


def test_a_renamed_pump_keeps_its_flag(db):
    renamed = [{"old": "a", "new": "b", "at": "2026-06-01T00:00:00Z"}]
    health = {"schema": 1, "gateway_id": "gw-1", "online": True, "renamed": renamed}
    deliver(db, audited("2026-04", 40, 20), (health_topic("gw-1"), health))
    deliver(db, audited("2026-05", 40, 40, pump_id="b"))
    assert flags(db) == [("2026-04", "2026-05", 620)]


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize("health_first", [False, True])
def test_a_flag_and_its_acceptance_follow_two_renames(db, accepted, health_first):
    deliver(db, audited("2026-04", 40, 20))
    if accepted:
        heatcast("accept", "a", "--db", db)
    for old, new, day in (("a", "b", "2026-05-20"), ("b", "c", "2026-06-01")):
        month = month_after(day[:7], -1)
        later = audited(month, 40, 30 if new == "c" else 20, pump_id=new)
        later["issued_at"] = iso(at(day) + 86400)
        for message in [later, announcing((old, new, at(day)))][:: -1 if health_first else 1]:
            deliver(db, message)
    assert flags(db) == ([] if accepted else [("2026-04", "2026-05", 620)])
    for command in ("accept", "retire"):
        assert "'a' is now called 'c'" in heatcast(command, "a", "--db", db, exit_code=1)
    heatcast("accept", "c", "--undo", "--db", db)
    deliver(db, audited("2026-04", 40, 20))  # a repeat must not bring the acceptance back
    assert flags(db) == [("2026-04", "2026-05", 620)]
    assert [row[0] for row in table_rows(page_of(db, "/pump/a").text, "past")] == [
        "2026-05",
        "2026-04",
    ]


def test_an_accepted_level_is_normal_until_a_further_rise(db):
    deliver(db, audited("2026-04", 40, 20), forecast("b", at_s=at("2026-07-01")))
    assert "'b' is not flagged" in heatcast("accept", "a", "b", "--db", db, exit_code=1)
    assert len(flags(db)) == 1
    heatcast("accept", "a", "--db", db)
    assert flags(db) == []
    deliver(db, audited("2026-05", 40, 30))  # its gateway has learned only half of it
    assert flags(db) == []
    heatcast("accept", "a", "--undo", "--db", db)
    assert flags(db) == [("2026-04", "2026-05", 620)]
    heatcast("accept", "a", "--db", db)
    deliver(db, audited("2026-06", 55, 40))
    assert flags(db) == [("2026-06", "2026-06", 450)]


def test_a_flag_of_version_0_1_stands_until_use_falls(db):
    found = []
    for message in (
        audited("2026-04", 40, 20),
        audited("2026-05", 40, 40),
        audited("2026-06", 20, 38),
    ):
        message["last_month"]["audit"] |= {"temps_c": None, "usual_daily_kwh": None}
        deliver(db, message)
        found.append(len(report(db)["flagged"]))
    assert found == [1, 1, 0]


def test_the_flag_of_a_long_silent_pump_expires(db):
    deliver(db, audited("2026-01", 40, 20))
    found = report(db)
    assert (found["flagged"], found["feeders"][0]["flagged_pumps"]) == ([], 0)
    assert "a: silent since 2026-02-02" in heatcast("report", "--db", db)


def faulty_hours():
    """A heater of 1 kW is stuck on in January and February."""
    run = simulate(House(47.4, 8.6), int(at("2025-09-01")), 24 * 215, seed=0)
    stuck = (run.start_s >= at("2026-01-01")) & (run.start_s < at("2026-03-01"))
    return zip(
        run.start_s.tolist(), np.round(run.energy_kwh + stuck, 3), run.outdoor_c, strict=True
    )


MONTH_BY_MONTH = {
    "2026-02-02": [("2026-01", "2026-01", pytest.approx(744, rel=0.2))],
    "2026-03-02": [("2026-01", "2026-02", pytest.approx(672, rel=0.2))],
    "2026-04-02": [],
}


def test_a_gateways_flag_outlasts_the_month(new_gateway, broker, spawn, tmp_path, monkeypatch):
    gateway = new_gateway(ENERGY, OUTDOOR | {"topic": "e", "field": "c", "time_field": "ts"})
    gateway.replay(*((s - T0 + 3600, "e", {"ts": s, "v": v, "c": c}) for s, v, c in faulty_hours()))
    _, log = spawn("collect", "--broker", broker.url, "--db", db := tmp_path / "fleet.db")
    eventually(lambda: "connected" in log())
    for day, expected in MONTH_BY_MONTH.items():
        monkeypatch.setattr("time.time", lambda day=day: at(day))
        message = gateway.forecast(day)
        broker.publish(forecast_topic("p1"), message, retain=True)
        eventually(lambda sent=message: report(db)["newest_issued_at"] == sent["issued_at"])
        assert flags(db) == expected


def test_a_flag_from_meter_data_outlasts_the_month(tmp_path):
    (folder := tmp_path / "meters").mkdir()
    (folder / "devices.csv").write_text(
        "device_id,latitude,longitude,timezone\na,47.4,8.6,Europe/Zurich\n"
    )
    rows = "".join(f"a,{iso(s)},{kwh},{temp_c:.1f}\n" for s, kwh, temp_c in faulty_hours())
    (folder / "readings.csv").write_text(f"device_id,time,energy_kwh,outdoor_temp_c\n{rows}")
    for day in (*MONTH_BY_MONTH, "2026-03-02"):
        with parallel_config("sequential"):
            heatcast("batch", folder, "--db", db := tmp_path / "fleet.db", "--at", iso(at(day)))
        assert flags(db) == MONTH_BY_MONTH[day]
