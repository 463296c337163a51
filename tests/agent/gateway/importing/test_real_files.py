import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
from pytest import approx  # noqa: PT013


def load(gateway, path, *columns, options=()):
    return gateway.cli(
        "import", path, *(word for each in columns for word in ("--column", each)), *options
    )


def assert_forecasts_like_its_past(gateway, at, daily_kwh):
    forecast = gateway.forecast(at)
    assert (forecast["status"], forecast["basis"]["implausible"]) == ("live", None)
    assert sum(m["energy_kwh"]["mean"] for m in forecast["months"]) / 365 == approx(
        daily_kwh, rel=0.5
    )
    assert gateway.forecast()["status"] == "stale"


def test_a_meter_in_local_time(shared_data, new_gateway):
    gateway, path = new_gateway(), shared_data / "exports/meter-15min-local-time.csv"
    load(gateway, path, "Energy_kWh=energy:kWh", "daily_avgTmp=outdoor_temp:C")
    table = pd.read_csv(path)
    repeated = table.Timestamp.duplicated() & table.Timestamp.str.contains("-07-01 ")
    assert gateway.total_kwh() == approx(table.Energy_kWh[~repeated].sum(), rel=1e-6)
    assert_forecasts_like_its_past(gateway, "2023-08-01", 96 * table.Energy_kWh.mean())


def test_a_submeter_with_interval_ends(shared_data, new_gateway):
    gateway, path = new_gateway(), shared_data / "exports/submeter-15min-utc.csv"
    load(
        gateway,
        path,
        "kWh_heat_pump=energy:kWh",
        "hourly_avgtemp=outdoor_temp",
        options=["--stamps", "end"],
    )
    kwh = pd.read_csv(path).kWh_heat_pump
    assert gateway.total_kwh() == approx(kwh.sum(), rel=1e-6)
    assert gateway.hours()[0]["time"] == "2019-09-26T00:00:00Z"
    assert_forecasts_like_its_past(gateway, "2020-03-01", 96 * kwh.mean())


def test_the_vaillant_pair(shared_data, new_gateway):
    gateway = new_gateway(pump={"latitude": 51.5, "longitude": -2.6, "timezone": "Europe/London"})
    names = ["ConsumedElectricalEnergy:Heating", "ConsumedElectricalEnergy:DomesticHotWater"]
    energy, system = (
        shared_data / f"exports/vaillant-{part}-2024.csv" for part in ("energy", "system")
    )
    load(gateway, energy, *(f"{name}=energy:Wh" for name in names))
    assert "ignore the clock changes" in load(gateway, system, "OutdoorTemperature=outdoor_temp")
    kwh = pd.read_csv(energy, sep=";", comment="#")[names].sum().sum() / 1000
    assert gateway.total_kwh() == approx(kwh, rel=1e-5)
    assert gateway.forecast("2025-01-01")["basis"]["outdoor_temp_days"] >= 360
    assert_forecasts_like_its_past(gateway, "2025-01-01", kwh / 366)


def test_the_layouts_of_real_portals_and_loggers(shared_data):
    """The yardstick runs each small case through the command line, and knows its right values."""
    cases = sorted((shared_data.parent / "cases/files").iterdir())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, shared_data.parent / "tools/try_cases.py", *cases],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
