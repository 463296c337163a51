import sqlite3

import pytest

from heatcast.gateway.store import outlooks, salvage, streams
from support import T0, eventually
from support.gateway import ENERGY, FORECAST_TOPIC

HOURS = 2000


@pytest.fixture
def gateway(new_gateway):
    gateway = new_gateway(ENERGY)
    gateway.replay(*((0, "e", {"ts": T0 - 3600 * n, "v": 1}) for n in range(HOURS, 0, -1)))
    return gateway


def zero_a_page(content):
    at = len(content) // 2 // 2048 * 2048
    return content[:at] + bytes(2048) + content[at + 2048 :]


@pytest.mark.parametrize(
    ("damage", "least_hours"),
    [(zero_a_page, HOURS - 250), (lambda c: c[:-4096], HOURS - 250), (lambda c: b"junk" * 999, 0)],
    ids=["a page", "cut short", "all"],
)
def test_a_damaged_file_is_kept_and_salvaged(gateway, damage, least_hours):
    state = gateway.folder / "state"
    damaged = damage((state / "heatcast.db").read_bytes())
    (state / "heatcast.db").write_bytes(damaged)
    with salvage.open_or_salvage(state, ["p1"], T0) as database:
        assert database.query("PRAGMA integrity_check") == [("ok",)]
        ((hours,),) = database.query("SELECT count(*) FROM hour WHERE energy_kwh = 1")
    assert least_hours <= hours <= HOURS
    assert gateway.total_kwh() >= least_hours
    (aside,) = salvage.damaged_folders(state)
    assert (aside / "heatcast.db").read_bytes() == damaged
    assert "damaged database was salvaged" in gateway.cli("status", exit_code=2)


def test_a_sound_file_is_left_alone(gateway):
    salvage.open_or_salvage(gateway.folder / "state", ["p1"], T0).close()
    assert salvage.damaged_folders(gateway.folder / "state") == []


def test_damaged_text_is_damage_and_a_damaged_outlook_is_none(gateway):
    with gateway.database() as database:
        database.query("REPLACE INTO setting VALUES ('outlook t', ?)", b'{"schema": 3}')
        assert outlooks.stored(database, "t", T0) is None
        database.query("UPDATE stream SET grp = CAST(x'ff' AS TEXT)")
        with pytest.raises(sqlite3.Error):
            streams.roles(database, "p1")
        assert database.damaged
    salvage.open_or_salvage(gateway.folder / "state", ["p1"], T0, known_damaged=True).close()
    assert gateway.total_kwh() == HOURS


def test_damage_that_shows_while_running(gateway, broker):
    with gateway.database() as database:
        database.query("UPDATE stream_hour SET data = x'c1' WHERE start_s = ?", T0 - 3600)
    gateway.configure(ENERGY, broker={"url": broker.url})
    gateway.start()
    broker.publish("e", {"ts": T0 - 3600, "v": 5})
    eventually(lambda: "hours were salvaged" in gateway.log())
    eventually(lambda: gateway.total_kwh() == HOURS + 4)  # not acknowledged, so it came again
    broker.wait_for(FORECAST_TOPIC)
    gateway.stop()
