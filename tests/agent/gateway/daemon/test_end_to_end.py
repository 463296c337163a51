import csv
import json
import subprocess
import sys
import time

import jsonschema
import pandas as pd
import pytest

from heatcast.bundles.bundle import default_bundle_dir
from support import ROOT, eventually
from support.gateway import ENERGY, FORECAST_TOPIC, OUTDOOR, POWER, STAMPED


def test_a_real_pump_from_mqtt_to_the_operator_equals_the_backtest(
    shared_data, new_broker, new_gateway, tmp_path
):
    fleet = shared_data / "swiss-pumps"
    readings = pd.read_parquet(
        fleet / "readings.parquet", filters=[("device_id", "==", "pump-002")]
    )
    sensors, operator = new_broker("allow_anonymous true\nmax_queued_messages 20000"), new_broker()
    gateway = new_gateway(
        ENERGY,
        OUTDOOR | {"topic": "e", "field": "c", "time_field": "ts"},
        pump={"climate": str(fleet / "climate.csv"), "pump_type": "air", "rated_kw": 3.8}
        | {"floor_area_m2": 287.5, "building_year": 1740},
        broker={"url": sensors.url},
        uplink={"url": operator.url},
        forecast={"every": "2s"},
    )
    gateway.start()
    rows = readings.itertuples()
    sensors.publish(
        "e", *({"ts": r.time.isoformat(), "v": r.energy_kwh, "c": r.outdoor_temp_c} for r in rows)
    )
    days = readings.time.dt.tz_convert("Europe/Zurich").dt.date.nunique()
    eventually(lambda: len(gateway.hours()) == len(readings))
    forecast = operator.wait_for(FORECAST_TOPIC, lambda found: found["history_days"] == days)
    gateway.stop()
    jsonschema.validate(forecast, json.loads((ROOT / "docs/forecast.schema.json").read_text()))
    assert forecast["status"] == "stale"  # the readings are from 2022
    assert sensors.retained(FORECAST_TOPIC) is None
    assert gateway.total_kwh() == pytest.approx(readings.energy_kwh.astype(float).sum())

    readings.to_parquet(tmp_path / "readings.parquet")
    for name in ("devices.csv", "climate.csv"):
        (tmp_path / name).symlink_to(fleet / name)
    command = ["backtest", tmp_path, "--model", default_bundle_dir(), "--out", tmp_path]
    subprocess.run([sys.executable, "-m", "heatcast_trainer", *command], check=True)
    with (tmp_path / "forecasts.csv").open() as file:
        backtest = list(csv.DictReader(file))
    for issued in ("2021-02-01", "2021-11-01", "2022-07-01"):
        expected = [
            float(row[f"p{p}_kwh"])
            for row in backtest
            if row["issued"] == issued
            for p in (10, 50, 90)
        ]
        found = [
            m["energy_kwh"][f"p{p}"]
            for m in gateway.forecast(issued)["months"]
            for p in (10, 50, 90)
        ]
        assert found == pytest.approx(expected, rel=0.001)


def test_a_healthy_run_logs_no_warning_and_a_restart_owes_nothing(broker, new_gateway):
    gateway = new_gateway(POWER, broker={"url": broker.url})
    gateway.start()
    first = broker.wait_for(FORECAST_TOPIC)
    assert (first["sequence"], first["status"]) == (1, "no_readings")
    gateway.stop()
    gateway.start()
    broker.publish("w", "1000")
    live = broker.wait_for(FORECAST_TOPIC, lambda found: found["status"] == "live")
    gateway.stop()
    assert live["basis"]["held_back_from"] is not None
    assert (live["sequence"], live["gateway_id"]) == (2, first["gateway_id"])
    assert all(" INFO " in line for line in gateway.log().splitlines())


def test_bad_payloads_do_not_stop_the_daemon(broker, new_gateway):
    gateway = new_gateway(OUTDOOR | STAMPED, broker={"url": broker.url})
    gateway.start()
    broker.publish(
        "out", *["{", "[" * 5000, "\x01\x02", '{"v": 1e999}'] * 50, {"ts": time.time(), "v": 4}
    )
    assert eventually(gateway.hours)[0]["outdoor_temp_c"] == 4
    gateway.stop()
    assert sum(gateway.skipped().values()) == 200
    assert gateway.log().count("WARNING") == 1


def test_the_demo():
    output = subprocess.run(
        [sys.executable, "-m", "heatcast", "demo"], capture_output=True, text=True
    )
    assert (output.returncode, output.stderr) == (0, "")
    assert "SIMULATED" in output.stdout
    assert output.stdout.count("█▒") >= 6
