import json

import jsonschema
import msgspec
import pytest
from pytest import approx  # noqa: PT013

from heatcast.core.message import Forecast, json_schema
from heatcast.demo.simulator import House, simulate
from heatcast.gateway.store import forecasts
from support import ROOT, T0, at
from support.gateway import COUNTER, ENERGY, NO_DELAY, OUTDOOR, POWER, STAMPED

SCHEMA = json.loads((ROOT / "docs" / "forecast.schema.json").read_text())
RUN = simulate(House(47.4, 8.6), int(T0 - 40 * 86400), 45 * 24, seed=0)
READINGS = list(
    zip((RUN.start_s - T0).tolist(), RUN.energy_kwh.tolist(), RUN.outdoor_c.tolist(), strict=True)
)


def winter(signal="energy", until_s=1e9, later_factor=1):
    messages, total_kwh = [], 0
    for after_s, kwh, temp_c in READINGS:
        after_s += 0 if signal == "energy" else 1200
        factor = later_factor if after_s >= 0 else 1
        total_kwh += factor * kwh
        value = {"energy": factor * kwh, "power": 1000 * factor * kwh, "counter": total_kwh}[signal]
        if after_s < until_s:
            messages.append((5e5, "e", {"ts": T0 + after_s, "v": value}))
            messages.append((5e5, "out", {"ts": T0 + after_s, "v": factor * temp_c}))
    return messages


def year_kwh(forecast):
    return sum(month["energy_kwh"]["mean"] for month in forecast["months"])


def test_the_published_schema_is_current():
    assert json_schema() == SCHEMA, "run `make schema`"


def test_the_message(new_gateway):
    gateway = new_gateway(ENERGY, OUTDOOR | STAMPED, pump={"feeder": "T12-3"}, forecast=NO_DELAY)
    gateway.replay(*winter())
    text = gateway.cli("forecast", "--json", "--at", "2026-01-12T00:00:00Z")
    forecast = json.loads(text)
    jsonschema.validate(forecast, SCHEMA)
    assert len(text) < 16 * 1024
    assert "latitude" not in text
    assert (forecast["feeder"], forecast["status"], forecast["history_days"]) == (
        "T12-3",
        "live",
        41,
    )
    january, march, october = (forecast["months"][index] for index in (0, 2, 9))
    assert (january["start"], january["end"]) == ("2025-12-31T23:00:00Z", "2026-01-31T23:00:00Z")
    assert [(at(m["end"]) - at(m["start"])) / 3600 for m in (march, october)] == [743, 745]
    assert march["mean_kw"] == approx(march["energy_kwh"]["mean"] / 743, abs=0.001)
    measured_kwh = sum(
        kwh for after_s, kwh, _ in READINGS if at(january["start"]) <= T0 + after_s < T0
    )
    assert january["measured_kwh"] == approx(measured_kwh, abs=0.01)
    assert forecast["last_month"]["coverage"] == approx((29 * 24 - 1) / 744, abs=0.001)
    for month in forecast["months"]:
        energy = month["energy_kwh"]
        assert month["measured_kwh"] <= energy["p10"] < energy["p50"] < energy["p90"]


def test_a_gap_in_this_month_is_estimated(new_gateway):
    whole, gapped = (new_gateway(ENERGY, OUTDOOR | STAMPED, forecast=NO_DELAY) for _ in range(2))
    whole.replay(*winter())
    gapped.replay(
        *(m for m in winter() if not (m[1] == "e" and -9 < (m[2]["ts"] - T0) / 86400 < -2))
    )
    expected, found = (each.forecast("2026-01-12")["months"][0] for each in (whole, gapped))
    assert found["measured_kwh"] < 0.5 * expected["measured_kwh"]
    assert found["energy_kwh"]["p50"] == approx(expected["energy_kwh"]["p50"], rel=0.05)


@pytest.mark.parametrize(
    "source", [ENERGY, POWER | STAMPED, COUNTER | STAMPED], ids=lambda s: s["signal"]
)
def test_readings_after_the_issue_time_change_nothing(new_gateway, source):
    found = []
    for options in ({}, {"later_factor": 2}, {"until_s": 0}):
        gateway = new_gateway(
            source | {"topic": "e"}, OUTDOOR | STAMPED, top='gateway_id = "g"', forecast=NO_DELAY
        )
        gateway.replay(*winter(source["signal"], **options))
        found.append(gateway.forecast("2026-01-12T00:00:00Z"))
    assert found[0] == found[1] == found[2]
    assert found[0]["history_days"] == 41


def test_without_readings_metadata_and_climate_stand_in(new_gateway):
    small = new_gateway(pump={"rated_kw": 2, "floor_area_m2": 90}).forecast()
    large = new_gateway(pump={"rated_kw": 9, "floor_area_m2": 300}).forecast()
    north = new_gateway(
        pump={"rated_kw": 2, "floor_area_m2": 90, "latitude": 63, "longitude": 26}
    ).forecast()
    jsonschema.validate(small, SCHEMA)
    assert (small["status"], small["history_days"]) == ("no_readings", 0)
    assert small["basis"]["rests_on"] == "fleet_prior"
    assert small["basis"]["metadata"] == ["rated_kw", "floor_area_m2"]
    assert 2000 < year_kwh(small) < year_kwh(large) / 1.5
    assert year_kwh(north) > 1.2 * year_kwh(small)


def test_last_month_stands_beside_its_first_forecast(new_gateway):
    gateway = new_gateway(ENERGY, OUTDOOR | STAMPED)
    gateway.replay(*winter())
    first, later = (gateway.forecast(day) for day in ("2025-12-10", "2025-12-20"))
    with gateway.database() as database:
        for each in (first, later):
            forecasts.save(database, msgspec.convert(each, Forecast), hours_added=0)
    last_month = gateway.forecast("2026-01-02")["last_month"]
    assert last_month["forecast"]["energy_kwh"] == first["months"][0]["energy_kwh"]
    december_kwh = sum(kwh for after_s, kwh, _ in READINGS if T0 + after_s < at("2025-12-31 23:00"))
    assert (last_month["month"], last_month["measured_kwh"]) == (
        "2025-12",
        approx(december_kwh, abs=0.01),
    )


def test_old_knowledge_is_called_stale(new_gateway):
    gateway = new_gateway(ENERGY, OUTDOOR | STAMPED)
    gateway.replay(*winter())
    forecast = gateway.forecast("2026-03-01")
    assert (forecast["status"], forecast["basis"]["last_reading_at"]) == (
        "stale",
        "2026-01-17T00:00:00Z",
    )
    text = gateway.cli("forecast", "--at", "2026-03-01")
    assert "STALE: the last reading is from 2026-01-17" in text
    assert f"{forecast['months'][11]['energy_kwh']['p50']:,.0f}" in text
