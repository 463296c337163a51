"""A unit that is wrong a thousandfold must not reach a forecast, and an odd but real pump must."""

import json

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.streams import configured_streams
from heatcast.core.timestamps import iso
from heatcast.demo.simulator import House, simulate
from heatcast.gateway.daemon.service import Daemon
from heatcast.gateway.health import status
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store import forecasts
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import T0, at
from support.fleet import deliver, heatcast, report
from support.gateway import ENERGY

NOW = "2026-01-15T00:00:00Z"
DAYS = 20
START_S = int(at("2026-01-14 23:00")) - DAYS * 86400
KWH = simulate(House(47.4, 8.6), START_S, DAYS * 24, seed=0).energy_kwh
STANDBY_KWH = np.full(len(KWH), 0.012)
CYCLING_KWH = np.where(np.arange(len(KWH)) % 3, 0.012, 2.5)
HOT_WATER_KWH = np.where(np.arange(len(KWH)) % 24, 0.012, 2.5)


def pump(new_gateway, values, unit="kWh", **options):
    gateway = new_gateway(ENERGY | {"unit": unit}, top='gateway_id = "g"', **options)
    readings = ({"ts": START_S + 3600 * hour, "v": v} for hour, v in enumerate(values.tolist()))
    gateway.replay(*((at(NOW) - T0, "e", reading) for reading in readings))
    return gateway


def year_kwh(forecast):
    return sum(month["energy_kwh"]["mean"] for month in forecast["months"])


def codes(gateway):
    found = json.loads(gateway.cli("status", "--json", exit_code=2))
    return {problem["code"] for problem in found["problems"]}


@pytest.mark.parametrize(
    ("values", "unit", "options", "reads"),
    [
        (KWH, "Wh", {}, "too_low"),
        (np.full(len(KWH), 3.0), "Wh", {}, "too_low"),
        (10 * CYCLING_KWH, "Wh", {"rated_kw": 30}, "too_low"),
        (1000 * CYCLING_KWH, "kWh", {}, "too_high"),  # only its standby is accepted
        (1000 * STANDBY_KWH, "kWh", {}, "too_high"),
        (1000 * KWH, "kWh", {"max_kw": 1e5}, "too_high"),
    ],
)
def test_a_pump_with_a_wrong_unit_counts_as_a_typical_one(
    new_gateway, values, unit, options, reads
):
    gateway = pump(new_gateway, values, unit, pump=options)
    forecast = gateway.forecast(NOW)
    assert forecast["basis"]["implausible"] == {"days": DAYS, "reads": reads, "ongoing": True}
    assert forecast["months"] == new_gateway(pump=options).forecast(NOW)["months"]
    assert "IMPLAUSIBLE: 20 days read far too" in gateway.cli("forecast", "--at", NOW)
    assert "implausible_readings" in codes(gateway)


@pytest.mark.parametrize(
    "values",
    [
        0 * KWH,
        STANDBY_KWH,
        np.diff(np.round(0.008 * np.arange(len(KWH) + 1), 2)),  # standby, in a counter's steps
        HOT_WATER_KWH,
        np.minimum(15 * KWH, 49),
        np.append(KWH[:72], STANDBY_KWH[72:]),
        np.append(KWH[:72], np.full(len(KWH) - 72, 9.0)),  # a stuck backup heater
    ],
)
def test_an_odd_but_real_pump_is_believed(new_gateway, values):
    forecast = pump(new_gateway, values).forecast(NOW)
    assert (forecast["basis"]["implausible"], forecast["history_days"]) == (None, DAYS)


def test_a_unit_that_changes_leaves_the_sound_days(new_gateway):
    sound = 15 * 24
    changed = pump(new_gateway, np.append(KWH[:sound], KWH[sound:] / 1000)).forecast(NOW)
    assert changed["basis"]["implausible"] == {"days": 5, "reads": "too_low", "ongoing": True}
    assert changed["months"] == pump(new_gateway, KWH[:sound]).forecast(NOW)["months"]


def test_the_warning_ends_with_a_sound_day(new_gateway):
    gateway = pump(new_gateway, np.append(KWH[:-24] / 1000, KWH[-24:]))
    assert gateway.forecast(NOW)["basis"]["implausible"]["ongoing"] is False
    assert "implausible_readings" not in codes(gateway)


def correct(gateway, unit):
    gateway.configure(ENERGY | {"unit": unit}, top='gateway_id = "g"')
    for _ in range(2):  # the second start must change nothing
        gateway.replay((at(NOW) - T0, "other", "0"))


def test_correcting_the_unit_repairs_the_history(new_gateway):
    gateway = pump(new_gateway, KWH, "Wh")
    correct(gateway, "kWh")
    assert gateway.total_kwh() == approx(KWH.sum(), rel=1e-4)
    right = pump(new_gateway, KWH).forecast(NOW)
    assert year_kwh(gateway.forecast(NOW)) == approx(year_kwh(right))


def test_the_daemon_repairs_the_history_and_a_pipeline_alone_does_not(new_gateway):
    gateway = pump(new_gateway, KWH, "Wh")
    before = gateway.hours()
    gateway.configure(ENERGY)
    with gateway.database() as database:
        Pipeline(gateway.config, database)
        assert gateway.hours() == before
        Daemon(gateway.config, database, lambda: at(NOW))
    assert gateway.total_kwh() == approx(KWH.sum(), rel=1e-4)


def test_correcting_the_opposite_mistake_sets_the_history_aside(new_gateway):
    gateway = pump(new_gateway, 1000 * CYCLING_KWH)
    correct(gateway, "Wh")
    assert gateway.forecast(NOW)["months"] == new_gateway().forecast(NOW)["months"]


@pytest.mark.parametrize(("factor", "unit", "new_unit"), [(1000, "Wh", "kWh"), (1, "kWh", "Wh")])
def test_following_a_device_to_another_unit_keeps_the_history(new_gateway, factor, unit, new_unit):
    gateway = pump(new_gateway, factor * KWH, unit)
    before = gateway.hours()
    correct(gateway, new_unit)
    assert gateway.hours() == before


def test_check_and_health_tell_of_it(new_gateway):
    gateway = pump(new_gateway, KWH, "Wh")
    assert "FAIL  p1: 20 days read far too little" in gateway.cli("check", exit_code=1)
    config, now_s = gateway.config, at(NOW)
    with gateway.database() as database:
        forecasts.save(database, Issuer(config, database).issue(config.pump[0], now_s), 0)
        own = status.gateway_status(config, configured_streams(config), database, [], now_s)
        shared = status.for_operator(own, config, database, now_s)
    assert "implausible_readings" in {problem.code for problem in shared.problems}


def test_the_operator_is_told(new_gateway, tmp_path):
    db = str(tmp_path / "fleet.db")
    deliver(db, pump(new_gateway, KWH, "Wh").forecast(NOW))
    assert [(p["pump_id"], p["implausible"]) for p in report(db)["implausible"]] == [
        ("p1", "too_low")
    ]
    assert "p1: reads far too little" in heatcast("report", "--db", db)
    page = create_app(PageSettings(db), lambda: at(NOW)).test_client()
    assert "with implausible readings" in page.get("/").text
    for path in ("/attention", "/pump/p1"):
        assert "reads far too little" in page.get(path).text


def test_batch_judges_meter_data_alike(tmp_path):
    db = tmp_path / "fleet.db"
    devices = "".join(f"{id},47.4,8.6,Europe/Zurich\n" for id in ("wrong", "unread"))
    (tmp_path / "devices.csv").write_text(f"device_id,latitude,longitude,timezone\n{devices}")
    rows = "".join(f"wrong,{iso(START_S + 3600 * n)},{kwh / 1000}\n" for n, kwh in enumerate(KWH))
    (tmp_path / "readings.csv").write_text(f"device_id,time,energy_kwh\n{rows}")
    heatcast("batch", tmp_path, "--db", db, "--at", NOW)
    found = report(db)
    assert found["implausible"][0]["year_kwh"] == found["stale"][0]["year_kwh"]
