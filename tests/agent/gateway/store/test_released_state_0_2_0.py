"""Today's code on a state folder and a backup that release 0.2.0 wrote."""

import json
import shutil

import msgspec
import pytest
from pytest import approx  # noqa: PT013

from heatcast.bundles import bundle, signed
from heatcast.core.feeder_names import outlook_topic
from heatcast.gateway.health import status
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import (
    forecasts,
    identity,
    installed,
    local_view,
    outlooks,
    renames,
    salvage,
)
from support import ROOT, T0
from support.gateway import FORECAST_TOPIC
from support.maintenance import counting, dump

RELEASED = ROOT / "tests/released/0.2.0/gateway"
BUNDLE = ROOT / "tests/released/0.2.0/bundle"
SAVED_S = T0 + 90 * 60
GATEWAY_ID = "gw-1147ed4b"


@pytest.fixture
def gateway(new_gateway):
    gateway = new_gateway()
    shutil.copytree(RELEASED, gateway.folder, dirs_exist_ok=True)
    shutil.copytree(BUNDLE, gateway.folder / "state/models/3")
    return gateway


def assert_as_released(gateway):
    assert gateway.cli("export") == (RELEASED / "hours.csv").read_text()
    assert gateway.cli("export", "--daily") == (RELEASED / "days.csv").read_text()
    found = gateway.forecast("2026-01-15T00:00Z")
    released = json.loads((RELEASED / "forecast.json").read_text())
    assert (found["gateway_id"], found["sequence"], found["model"]) == (GATEWAY_ID, 2, "default-2")
    for month, released_month in zip(found["months"], released["months"], strict=True):
        assert month["energy_kwh"] == approx(released_month["energy_kwh"], abs=0.02)


def test_the_exports_and_the_monthly_energies_are_the_same(gateway):
    assert_as_released(gateway)


@pytest.mark.parametrize("keep_database", [True, False])
def test_the_backup_is_restored(gateway, keep_database):
    gateway.cli("forget", "--from", "2026-01-05", "--to", "2026-02-01", "--yes")
    if not keep_database:
        (gateway.folder / "state/heatcast.db").unlink()
    assert "p1 has 242 hours" in gateway.cli("restore", gateway.folder / "backup.db")
    assert_as_released(gateway)


def test_the_outbox_weather_rename_and_local_view_are_kept(gateway):
    state, topic = gateway.folder / "state", outlook_topic("t1")
    with salvage.open_or_salvage(state, ["p1"], SAVED_S) as database:
        assert identity.gateway_id(database, gateway.config) == GATEWAY_ID
        assert forecasts.last_issues(database) == {"p1": (1, SAVED_S, "live", 242)}
        (waiting,) = forecasts.waiting(database, after_id=0, limit=10)
        assert (waiting.topic, json.loads(waiting.payload)["sequence"]) == (FORECAST_TOPIC, 1)
        january = forecasts.last_forecast(database, "p1").months[0].energy_kwh
        assert forecasts.first_of_month(database, "p1", "2026-01").energy_kwh == january
        days = outlooks.stored(database, topic, SAVED_S).days
        assert (len(days), str(days[0].date), days[0].outdoor_temp_c) == (7, "2026-01-12", -4.5)
        record = outlooks.stored_record(database, topic)
        assert (str(record.start), len(record.outdoor_temp_c)) == ("2023-01-08", 1100)
        assert renames.read(database) == [
            renames.Rename("old", "p1", SAVED_S, ["uplink", "broker"])
        ]
        view = local_view.read(database, "p1")
        assert (view.months["2026-01"].mean, len(view.week.mean_kw)) == (1399.42, 168)
        assert [each.code for each in status.noted_daemon_problems(database)] == ["uplink_down"]
    assert salvage.damaged_folders(state) == []


def test_the_clock_and_the_counter_carry_on(gateway):
    with gateway.database() as database:
        clock = Pipeline(gateway.config, database).clock
    assert (clock.state.now_s, clock.state.since_s) == (SAVED_S, T0 - 7200)
    assert [(leap.to_s, leap.length_s) for leap in clock.leaps] == [(T0, 7200)]
    last_hour = gateway.replay(*counting(100, 120))[-1]
    assert (last_hour["energy_kwh"], last_hour["coverage"]) == (1.2, 1)


def test_a_rejected_signal_keeps_its_cure(gateway, monkeypatch):
    monkeypatch.setattr("time.time", lambda: SAVED_S)
    (pump,) = json.loads(gateway.cli("status", "--json", exit_code=2))["pumps"]
    assert pump["signals"] == json.loads((RELEASED / "signals.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("time", ["2026-01-05T00:00Z", "2026-01-11T00:00Z"])
def test_a_file_is_compared_with_both_earlier_imports(gateway, time):
    (path := gateway.folder / "more.csv").write_text(f"time,t\n{time},20\n")
    said = gateway.cli("import", path, "--column", "t=outdoor_temp", exit_code=1)
    assert "an earlier import gave other outdoor_temp" in said


def test_the_signed_update_is_still_valid_and_in_use(gateway):
    assert installed.read_installed(gateway.config) == installed.Installed(active=3, highest=3)
    assert installed.bundle_dir(gateway.config) == gateway.folder / "state/models/3"
    fields = {
        "format_version": 2,
        "version": 3,
        "manifest": (BUNDLE / bundle.MANIFEST_FILE).read_bytes(),
        "graph": (BUNDLE / bundle.GRAPH_FILE).read_bytes(),
        "hourly_graph": (BUNDLE / bundle.HOURLY_GRAPH_FILE).read_bytes(),
    }
    payload = (RELEASED / "update.signature").read_bytes() + msgspec.msgpack.encode(fields)
    assert signed.verify(payload, gateway.config.updates.public_key) == signed.Update(**fields)


def test_a_salvage_keeps_every_sound_row(gateway):
    before = dump(gateway)
    salvage.open_or_salvage(gateway.folder / "state", ["p1"], SAVED_S, known_damaged=True).close()
    assert dump(gateway) == before
