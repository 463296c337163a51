import json
import re
import shutil
import time

import jsonschema
import polars as pl
import pytest

from heatcast.bundles import bundle
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest
from heatcast.compose import prediction
from heatcast.config.virtual_meter import virtual_meter_notes
from heatcast.forecast.daily.months import Estimated
from heatcast.gateway.issuing.estimator import Estimator
from heatcast.gateway.issuing.inputs import InputReader
from heatcast.gateway.store import estimates
from heatcast_trainer.virtual_meter.hour_files import open_hour_files
from support import ROOT, T0, at, eventually
from support.gateway import ENERGY, FORECAST_TOPIC, NO_DELAY, OUTDOOR, column
from support.trainer import CHANNEL_SOURCES, as_messages, as_payload, changed, read_csv, trainer

SCALE_KW = 11
MAY_5 = "2025-05-05T00:00:00Z"


@pytest.fixture(scope="module")
def rows(meter_fleet):
    """One device, from 28 April to 4 May."""
    every = read_csv(meter_fleet / "data.csv")
    own = (row for row in every if row["deviceId"] == every[-1]["deviceId"])
    return [row for row in own if "2025-04-28" <= row["timedate"] < "2025-05-05"]


@pytest.fixture
def meter(meter_fleet, meter_bundle, rows):
    def section(learner="catboost"):
        (part,), row = open_hour_files(meter_fleet).parts, rows[0]
        return {"model": str(meter_bundle(learner)), "scale_kw": SCALE_KW} | {
            "device_id": row["deviceId"],
            "device_type": int(row["deviceType"]),
            "x3": int(row["x3"]),
            "voivodeship": part.voivodeships[row["deviceId"]],
        }

    return section


@pytest.mark.parametrize("learner", ["catboost", "transformer"])
def test_over_mqtt_a_pump_without_power_gets_a_forecast_and_the_trainers_estimates(
    learner, meter, rows, meter_fleet, new_broker, new_gateway, tmp_path
):
    broker = new_broker("allow_anonymous true\nmax_queued_messages 20000")
    sections = {"meter": meter(learner), "broker": {"url": broker.url}, "forecast": {"every": "2s"}}
    gateway = new_gateway(*CHANNEL_SOURCES, **sections)
    gateway.start()
    broker.publish("row", *map(as_payload, rows))
    forecast = broker.wait_for(FORECAST_TOPIC, lambda f: f["basis"]["last_reading_at"] == MAY_5)
    eventually(
        lambda: sum(s["accepted"] for s in status(gateway)["pumps"][0]["signals"]) == 13 * len(rows)
    )
    assert "no_energy" not in [problem["code"] for problem in status(gateway)["problems"]]
    gateway.stop()
    jsonschema.validate(forecast, json.loads((ROOT / "docs/forecast.schema.json").read_text()))
    assert forecast["basis"]["rests_on"] == "part_of_a_year"
    found = forecast["basis"]["virtual_meter"]
    assert (found["estimated_share"], found["trained_on_simulation"]) == (1, True)

    options = ["--model", meter(learner)["model"], "--hourly", tmp_path / "hourly.csv"]
    trainer("meter", "predict", meter_fleet, "--out", tmp_path / "months.csv", *options)
    theirs = pl.read_csv(tmp_path / "hourly.csv").filter(deviceId=rows[0]["deviceId"])
    theirs = theirs.filter(pl.col("time") < MAY_5)
    ours = [hour for hour in gateway.hours() if hour["time"] >= "2025-05"]
    assert column(ours, "time") == theirs["time"].to_list()
    assert column(ours, "estimated_kwh") == pytest.approx(
        list(SCALE_KW * theirs["prediction"]), abs=1e-4
    )
    assert theirs["prediction"].std() > 0.001
    assert {(h["energy_kwh"], h["coverage"], h["flags"]) for h in ours} == {(None, 0, "estimated")}


def status(gateway):
    return json.loads(gateway.cli("status", "--json", exit_code=None))


def test_estimates_are_told_apart_and_widen_the_range(meter, rows, new_gateway, monkeypatch):
    gateway = new_gateway(
        *CHANNEL_SOURCES,
        meter=meter() | {"device_id": "new"},
        pump={"timezone": "UTC"},
        forecast=NO_DELAY,
    )
    hours = gateway.replay(*as_messages(rows))
    forecast = gateway.forecast(MAY_5)
    may, april = forecast["months"][0], forecast["last_month"]
    for month, name in ((may, "2025-05"), (april, "2025-04")):
        kwh = sum(hour["estimated_kwh"] for hour in hours if hour["time"].startswith(name))
        assert month["estimated_kwh"] == pytest.approx(kwh, abs=0.01)
    assert (forecast["status"], may["measured_kwh"], april["measured_kwh"]) == ("live", 0, None)
    assert "SIMULATED" in gateway.cli("forecast")

    monkeypatch.setattr(prediction, "Estimated", lambda *_: Estimated())
    for wide, narrow in zip(forecast["months"], gateway.forecast(MAY_5)["months"], strict=True):
        assert wide["own_sd_kwh"] > narrow["own_sd_kwh"]
        assert wide["energy_kwh"]["mean"] == pytest.approx(narrow["energy_kwh"]["mean"], abs=0.011)
    wide, narrow = may["energy_kwh"], gateway.forecast(MAY_5)["months"][0]["energy_kwh"]
    assert wide["p90"] - wide["p10"] > narrow["p90"] - narrow["p10"]


def test_a_forecast_uses_no_later_estimate(meter, rows, new_gateway):
    early, whole = (
        new_gateway(*CHANNEL_SOURCES, meter=meter(), top='gateway_id = "g"', forecast=NO_DELAY)
        for _ in "12"
    )
    early.replay(*as_messages(row for row in rows if row["timedate"] < "2025-05-02"))
    whole.replay(*as_messages(rows))
    assert early.forecast("2025-05-02T00:00Z") == whole.forecast("2025-05-02T00:00Z")


def test_estimates_of_the_unfinished_block_are_held_back(meter, rows, new_gateway):
    early, whole = (
        new_gateway(*CHANNEL_SOURCES, meter=meter(), top='gateway_id = "g"') for _ in "12"
    )
    early.replay(*as_messages(row for row in rows if row["timedate"] < "2025-05-03"))
    whole.replay(*as_messages(rows))
    forecast = whole.forecast(MAY_5)
    assert forecast == early.forecast(MAY_5)
    assert forecast["months"][0]["estimated_kwh"] == 0 < forecast["last_month"]["estimated_kwh"]


def test_a_stall_that_shows_in_the_unfinished_block_takes_no_estimate_from_the_operator(
    meter_bundle, new_gateway, tmp_path
):
    manifest = bundle.read_manifest(meter_bundle("catboost"), VirtualMeterManifest)
    folder = changed(
        meter_bundle("catboost"),
        tmp_path / "meter",
        VirtualMeterManifest,
        channels=[*manifest.channels, "outdoor_temp"],
    )
    usual = {name: sum(ends) / 2 for name, ends in manifest.input_ranges.items()}
    block_s = at("2026-01-07 23:00")

    def home(steady_h):
        """Its outdoor temperature stands still from 11 hours before the block."""
        section = {"model": str(folder), "scale_kw": SCALE_KW}
        gateway = new_gateway(*CHANNEL_SOURCES, OUTDOOR, meter=section, top='gateway_id = "g"')
        messages = []
        for hour in range(-72, 48):
            time_s = block_s + 3600 * hour
            temp_c = 4.5 if -11 <= hour < steady_h - 11 else 5 + hour % 2
            messages.append((time_s - T0, "row", usual | {"ts": time_s}))
            messages += [(time_s - T0 + after_s, "out", temp_c) for after_s in (0, 1800)]
        gateway.replay(*messages)
        return gateway

    sound, stalled = home(11), home(40)
    assert sound.forecast("2026-01-12") == stalled.forecast("2026-01-12")
    later = [each.forecast("2026-01-16")["months"][0]["estimated_kwh"] for each in (sound, stalled)]
    assert later[0] > later[1] > 0


def test_a_signal_on_another_scale_gives_gaps_and_is_named(meter, rows, new_gateway, broker):
    def gateway_with(scale):
        sources = [s | {"scale": scale} if s["signal"] == "t5" else s for s in CHANNEL_SOURCES]
        return new_gateway(*sources, meter=meter(), broker={"url": broker.url})

    right, wrong = gateway_with(1), gateway_with(100)
    assert all(column(right.replay(*as_messages(rows[:99])), "estimated_kwh"))
    assert not any(column(wrong.replay(*as_messages(rows[:99])), "estimated_kwh"))
    assert wrong.forecast(MAY_5)["status"] == "no_readings"

    broker.publish("row", as_payload(rows[0]) | {"ts": time.time()}, retain=True)
    assert "All is well" in right.cli("check", "--seconds", 2)
    said = wrong.cli("check", "--seconds", 2, exit_code=1)
    assert re.search(r"FAIL .* It reads \d\d.*trained on t5 from 0\.\d+ to .*`scale`", said)


def test_reading_the_inputs_leaves_the_estimates_to_their_own_step(meter, rows, new_gateway):
    gateway = new_gateway(*CHANNEL_SOURCES, meter=meter())
    gateway.replay(*as_messages(rows))
    config = gateway.config
    with gateway.database() as database:
        database.query("DELETE FROM estimate")
        database.query("DELETE FROM estimate_progress")
        estimator = Estimator(database, None)

        def estimated_share():
            database.query("PRAGMA query_only = ON")
            stored = InputReader(config, database, "g", estimator).read(*config.pump, T0)
            database.query("PRAGMA query_only = OFF")
            return stored.latest.past.estimated_share

        assert estimated_share() == 0
        estimator.update(*config.pump, T0)
        assert estimated_share() == 1


def test_late_readings_and_a_new_scale_renew_the_estimates(meter, rows, new_gateway):
    late, whole = (new_gateway(*CHANNEL_SOURCES, meter=meter()) for _ in "12")
    expected = column(whole.replay(*as_messages(rows[:300])), "estimated_kwh")
    assert column(late.replay(*as_messages(rows[:300:2])), "estimated_kwh") != expected
    assert column(late.replay(*as_messages(rows[1:300:2])), "estimated_kwh") == expected
    late.configure(*CHANNEL_SOURCES, meter=meter() | {"scale_kw": SCALE_KW / 2})
    assert column(late.hours(), "estimated_kwh") == pytest.approx(
        [kwh / 2 for kwh in expected], abs=1e-6
    )
    late.configure(*CHANNEL_SOURCES)
    assert set(column(late.hours(), "estimated_kwh")) == {None}
    assert late.forecast(MAY_5)["status"] == "no_readings"


def test_an_hour_that_changes_while_it_is_estimated_comes_up_again(rows, new_gateway):
    gateway, until_s = new_gateway(*CHANNEL_SOURCES), int(at(MAY_5))
    gateway.replay(*as_messages(rows[:99]))
    with gateway.database() as database:
        span = estimates.claim(database, "p1", b"basis", until_s, 720)
        gateway.replay(*as_messages(rows[99:100]))
        estimates.save(database, "p1", b"basis", span, {})
        again = estimates.claim(database, "p1", b"basis", until_s, 720)
        assert again.start == as_payload(rows[99])["ts"] // 3600 * 3600
        estimates.save(database, "p1", b"basis", again, {})
        assert estimates.claim(database, "p1", b"basis", until_s, 720) is None


def test_a_measurement_wins_and_a_missing_channel_leaves_a_gap(meter, rows, new_gateway, tmp_path):
    gateway = new_gateway(*CHANNEL_SOURCES, ENERGY, meter=meter())
    first = as_payload(rows[0])
    start_s = first["ts"] // 3600 * 3600
    hours = gateway.replay(
        (start_s - T0, "row", first | {"ts": start_s}),
        (start_s - T0 + 3600, "e", {"ts": start_s, "v": 7}),
        (start_s - T0 + 3600, "row", first | {"ts": start_s + 3600}),
        (start_s - T0 + 7200, "row", first | {"ts": start_s + 7200, "t5": None}),
    )
    assert column(hours, "flags") == ["", "estimated", ""]
    assert column(hours, "energy_kwh") == [7, None, None]
    assert "Wrote 1 hour to" in gateway.cli("export", "--dataset", tmp_path / "dataset")


def test_a_meter_that_cannot_work_is_named_in_the_configuration(meter, new_gateway, tmp_path):
    def error(sources, section):
        return new_gateway(*sources, meter=section).cli("forecast", exit_code=1)

    unscaled = {"model": meter()["model"]}
    assert "pump[0].meter.scale_kw: is required; this bundle gives x2" in error(
        CHANNEL_SOURCES, unscaled
    )
    assert "is it in W?" in error(CHANNEL_SOURCES, meter() | {"scale_kw": 11000})
    assert "needs a source for t12, t13" in error(CHANNEL_SOURCES[:11], meter())
    assert "there is no bundle in" in error(CHANNEL_SOURCES, {"model": "nowhere"})
    forecaster = {"model": str(ROOT / "exported_models/default")}
    assert "this needs 'virtual-meter'" in error(CHANNEL_SOURCES, forecaster)


def test_what_the_bundle_does_not_know_is_noted(meter, new_gateway):
    def notes(**changes):
        return virtual_meter_notes(
            new_gateway(*CHANNEL_SOURCES, meter=meter() | changes).config.pump[0]
        )

    assert notes() == ["it was trained on SIMULATED data"]
    _, device, region = notes(device_id="typo", voivodeship="Mazovia")
    assert "never saw the device 'typo'" in device
    assert region.startswith("voivodeship counts as unknown; it knows ")


def test_a_damaged_bundle_costs_no_readings(meter, rows, new_gateway, tmp_path):
    bundle = shutil.copytree(meter()["model"], tmp_path / "bundle")
    (bundle / "manifest.json").write_text("{")
    gateway = new_gateway(*CHANNEL_SOURCES, meter=meter() | {"model": str(bundle)})
    assert gateway.replay(*as_messages(rows[:1]))[0]["t1"] == float(rows[0]["t1"])
    assert "is damaged" in gateway.cli("forecast", exit_code=1)


def test_the_trainer_refuses_hours_on_another_scale(meter_fleet, meter_bundle, tmp_path):
    ranges = {"t5": (25.0, 55.0)}
    changed(meter_bundle("catboost"), tmp_path / "m", VirtualMeterManifest, input_ranges=ranges)
    words = "meter", "predict", meter_fleet, "--model", tmp_path / "m", "--out", tmp_path / "p.csv"
    assert "trained on t5 from 25 to 55" in trainer(*words, exit_code=1)
