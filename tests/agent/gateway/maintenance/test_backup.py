import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from heatcast.gateway.store import forecasts, identity, loss
from support import ROOT, eventually
from support.gateway import COUNTER, ENERGY, column
from support.maintenance import RELEASED, as_released, counting, dump, edit_id, exported


@pytest.fixture
def gateway(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(*counting(0, 120))
    return gateway


@pytest.fixture
def copy(gateway):
    gateway.cli("backup", path := gateway.folder / "copy.db")
    return path


def change(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(sql)


def gateway_id(gateway):
    with gateway.database() as database:
        return identity.gateway_id(database, gateway.config)


def test_a_backup_under_traffic_restores_to_the_same_hours(new_broker, new_gateway):
    broker = new_broker("allow_anonymous true\nmax_queued_messages 20000")
    gateway = new_gateway(ENERGY, broker={"url": broker.url})
    gateway.start()
    first_s, stop = (time.time() // 3600 - 20_000) * 3600, threading.Event()

    def publish():
        for start in range(0, 19_000, 50):
            hours = range(start, start + 50)
            broker.publish("e", *({"ts": first_s + 3600 * n, "v": 1 + n % 7} for n in hours))
            if stop.wait(0.05):
                return

    (traffic := threading.Thread(target=publish)).start()
    try:
        saved = []
        for number in range(3):
            saved.append(eventually(lambda: (n := len(gateway.hours())) > sum(saved[-1:]) and n))
            gateway.cli("backup", gateway.folder / f"{number}.db")
    finally:
        stop.set()
        traffic.join()
    gateway.stop()
    final = gateway.hours()
    assert column(final, "energy_kwh") == [1 + n % 7 for n in range(len(final))]
    for number, count in enumerate(saved):
        spare = new_gateway(ENERGY)
        spare.cli("restore", gateway.folder / f"{number}.db")
        assert len(hours := spare.hours()) >= count
        assert hours == final[: len(hours)]
        assert gateway_id(spare) == gateway_id(gateway)


def test_a_restore_can_be_undone_and_the_counter_carries_on(gateway, copy):
    then, content = gateway.hours(), copy.read_bytes()
    now = gateway.replay(*counting(121, 180))
    aside = Path(gateway.cli("restore", copy).split()[-1])
    assert (gateway.hours(), copy.read_bytes()) == (then, content)
    assert column(gateway.replay(*counting(170, 180)), "energy_kwh") == [1.2] * 3
    gateway.cli("restore", aside)
    assert gateway.hours() == now
    assert copy.stat().st_mode & 0o077 == 0


def test_a_backup_replaces_only_a_backup(gateway, copy):
    gateway.cli("backup", copy)
    before = dump(gateway)
    for name, cause in {
        "heatcast.toml": "is not a backup",
        "state/heatcast.db": "in use",
        "state/heatcast.db-wal": "in use",
        "nowhere/copy.db": "there is no folder",
    }.items():
        assert cause in gateway.cli("backup", gateway.folder / name, exit_code=1)
    assert dump(gateway) == before
    content = copy.read_bytes()
    (gateway.folder / "state/heatcast.db").unlink()
    assert "there is no database" in gateway.cli("backup", copy, exit_code=1)
    gateway.cli("status", exit_code=2)  # which starts a new one
    assert "all that is left" in gateway.cli("backup", copy, exit_code=1)
    assert copy.read_bytes() == content


FLAWS = {
    "is not a backup of": lambda path: path.write_bytes(b""),
    "or not a backup": lambda path: path.write_text("time,kwh\n" * 99),
    "damaged": lambda path: path.write_bytes(path.read_bytes()[:-2048]),
    "checksum": lambda path: change(path, "UPDATE hour SET energy_kwh = 2"),
    "newer heatcast": lambda path: change(path, "PRAGMA user_version = 99"),
    "of a heatcast gateway": lambda path: shutil.copy(
        ROOT / "tests/released/0.1.0/collector/fleet.db", path
    ),
    "cannot be read": lambda path: (
        change(path, "DELETE FROM setting WHERE key = 'backup'"),
        change(path, "UPDATE stream_hour SET data = x'00'"),
    ),
}


@pytest.mark.parametrize("cause", FLAWS)
def test_a_bad_copy_changes_nothing(gateway, copy, cause):
    FLAWS[cause](copy)
    before = dump(gateway)
    assert cause in gateway.cli("restore", copy, exit_code=1)
    assert dump(gateway) == before
    assert not any(path.is_dir() for path in (gateway.folder / "state").iterdir())


@pytest.mark.parametrize(
    ("pump", "cause"),
    [({"id": "p2"}, "none of the configured"), ({"latitude": 52}, "another site")],
)
def test_another_sites_backup_needs_force(new_gateway, copy, pump, cause):
    other = new_gateway(COUNTER, pump=pump)
    assert cause in other.cli("restore", copy, exit_code=1)
    assert ("rename p1 p2" in other.cli("restore", copy, "--force")) == ("id" in pump)
    assert len(dump(other)["hour"]) == 2


@pytest.mark.parametrize(
    "fate", ["deleted", "noticed", "emptied", "overwritten", "newer", "garbled"]
)
def test_a_database_that_cannot_be_used_is_replaced(gateway, copy, fate):
    hours, path = gateway.hours(), gateway.folder / "state/heatcast.db"
    if fate == "newer":
        change(path, "PRAGMA user_version = 99")
    elif fate == "garbled":
        change(path, "INSERT INTO setting VALUES ('renames', x'00')")
    elif fate in ("deleted", "noticed"):
        path.unlink()
    else:
        path.write_bytes(b"rubbish" * 999 * (fate == "overwritten"))
    if fate == "noticed":
        assert "heatcast restore" in gateway.cli("status", exit_code=2)
    old = path.read_bytes() if fate in ("overwritten", "newer", "garbled") else None
    shown = gateway.cli("restore", copy)
    assert (gateway.hours(), loss.notice(path.parent)) == (hours, None)
    assert old is None or Path(shown.split()[-1]).read_bytes() == old


def test_a_plain_copy_of_a_state_folder_brings_its_log(gateway):
    with gateway.database():  # while it is open, the log stays
        hours = gateway.replay(*counting(121, 180))
        shutil.copytree(gateway.folder / "state", gateway.folder / "plain")
    shutil.rmtree(gateway.folder / "state")
    gateway.cli("restore", gateway.folder / "plain/heatcast.db")
    assert gateway.hours() == hours


@pytest.mark.parametrize("plain", [False, True])
def test_the_releases_database_is_restored_without_its_old_forecast(new_gateway, plain):
    gateway = as_released(new_gateway())
    shutil.copy(gateway.folder / "state/heatcast.db", copy := gateway.folder / "old.db")
    if not plain:
        gateway.cli("backup", copy := gateway.folder / "new.db")
    with gateway.database() as database:
        database.query("UPDATE forecast SET sequence = 41")
    gateway.cli("forget", "--pump", "p1", "--from", "2026-01-01", "--to", "2026-02-01", "--yes")
    gateway.cli("restore", copy)
    for pump_id in ("p1", "p2"):
        assert gateway.cli("export", "--pump", pump_id) == (RELEASED / f"{pump_id}.csv").read_text()
    with gateway.database() as database:
        assert (forecasts.next_sequence(database, "p1"), forecasts.outbox_size(database)) == (42, 0)
    installed = "state/models/installed.json"
    assert (gateway.folder / installed).read_bytes() == (RELEASED / installed).read_bytes()


@pytest.mark.parametrize("configured", ["house", "p1"])
def test_a_backup_from_before_a_rename_goes_to_the_configured_id(gateway, copy, configured):
    before = exported(gateway), gateway_id(gateway)
    gateway.cli("rename", "p1", "house")
    edit_id(gateway, "p1", configured)
    gateway.cli("restore", copy)
    assert (exported(gateway), gateway_id(gateway)) == before
