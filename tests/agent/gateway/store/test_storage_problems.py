"""A full disk and a lost database show in `status`. The full disks are simulated."""

import json
import resource
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from heatcast.gateway.store import salvage
from support import T0, eventually
from support.gateway import ENERGY, FORECAST_TOPIC

LOSSES = pytest.mark.parametrize(
    "lose", [lambda path: path.write_bytes(b""), lambda path: path.unlink()], ids=["empty", "gone"]
)


def levels(gateway):
    """By problem code."""
    found = json.loads(gateway.cli("status", "--json", exit_code=None))
    return {problem["code"]: problem["level"] for problem in found["problems"]}


def test_status_shows_a_daemon_that_cannot_even_note_its_problems(broker, new_gateway):
    gateway = new_gateway(ENERGY, broker={"url": broker.url})
    gateway.start()
    broker.wait_for(FORECAST_TOPIC)
    assert "store_failing" not in levels(gateway)
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, unlimited))
    broker.publish("e", {"ts": T0, "v": 1})
    eventually(lambda: levels(gateway).get("store_failing") == "critical")
    assert gateway.cli("status", exit_code=2).startswith("CRITICAL")
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    eventually(lambda: "store_failing" not in levels(gateway))


@pytest.mark.parametrize(
    ("free_mib", "expected"),
    [(0, {"disk_full": "critical"}), (31, {"disk_low": "warning"}), (32, {})],
)
def test_status_shows_a_full_disk_before_any_save_fails(
    new_gateway, monkeypatch, free_mib, expected
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mib * 2**20))
    assert levels(new_gateway(ENERGY)) == {"not_running": "critical"} | expected


def test_status_is_critical_without_room_to_open_the_database(new_gateway):
    gateway = new_gateway(ENERGY)
    gateway.database().close()
    result = subprocess.run(
        [sys.executable, "-B", "-m", "heatcast", "status", "--config", gateway.config_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "Is the disk full?" in result.stdout


@LOSSES
@pytest.mark.parametrize("first", ["daemon", "export"])
def test_a_lost_database_is_reported_until_its_notice_is_removed(new_gateway, caplog, lose, first):
    gateway = new_gateway(ENERGY)
    state = gateway.folder / "state"
    gateway.replay((3600, "e", {"ts": T0, "v": 1}))
    assert "database_lost" not in levels(gateway)
    lose(state / "heatcast.db")
    if first == "daemon":
        salvage.open_or_salvage(state, ["p1"], T0).close()
    else:
        gateway.cli("export", exit_code=None)
    assert "its history is lost" in caplog.text
    gateway.replay((7200, "e", {"ts": T0 + 3600, "v": 1}))
    assert levels(gateway)["database_lost"] == "warning"
    (state / "database-was-lost").unlink()
    assert "database_lost" not in levels(gateway)


@LOSSES
def test_a_database_lost_under_the_daemon_is_reported_and_replaced(broker, new_gateway, lose):
    gateway = new_gateway(ENERGY, broker={"url": broker.url})
    gateway.start()
    broker.wait_for(FORECAST_TOPIC)
    lose(gateway.folder / "state/heatcast.db")
    eventually(lambda: gateway.log().count("broker: connected") == 2)
    assert {"database_lost", "database_salvaged"} & set(levels(gateway))
    broker.publish("e", {"ts": T0, "v": 1})
    eventually(lambda: gateway.total_kwh() == 1)
