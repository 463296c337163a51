import sqlite3
from contextlib import closing

import msgspec

from heatcast.gateway.store import streams
from heatcast.gateway.store.database import SCHEMA_VERSION
from heatcast.gateway.store.locks import sole_recorder
from support import ROOT, T0
from support.gateway import ENERGY

DAY_S = 86400


def hourly(first_s, count):
    return [
        (first_s + 3600 * n, "e", {"ts": T0 + first_s + 3600 * n, "v": 1}) for n in range(count)
    ]


def test_three_years_before_the_newest_reading_are_kept(new_gateway):
    hours = new_gateway(ENERGY).replay(
        *hourly(-1100 * DAY_S, 1), *hourly(-1080 * DAY_S, 1), *hourly(0, 200)
    )
    assert len(hours) == 201
    assert hours[0]["time"] == "2023-01-28T00:00:00Z"


def test_a_clock_that_leaps_years_ahead_prunes_nothing(new_gateway):
    assert len(new_gateway(ENERGY).replay(*hourly(0, 200), *hourly(4000 * DAY_S, 5))) == 205


def test_a_newer_schema_is_refused_and_left_alone(new_gateway):
    gateway = new_gateway(ENERGY)
    with gateway.database() as database:
        assert database.query("PRAGMA user_version") == [(SCHEMA_VERSION,)]
        database.query("PRAGMA user_version = 99")
    before = database.path.read_bytes()
    assert "schema version 99, from a newer heatcast" in gateway.cli("export", exit_code=1)
    assert database.path.read_bytes() == before


def test_a_version_1_database_opens_whole(new_gateway):
    gateway = new_gateway(ENERGY)
    hours = gateway.replay(*hourly(0, 30))
    path = gateway.folder / "state" / "heatcast.db"
    newer = path.rename(gateway.folder / "newer.db")
    with closing(sqlite3.connect(path)) as old:
        old.executescript((ROOT / "agent/heatcast/gateway/store/schema/1.sql").read_text())
        old.execute("ATTACH ? AS newer", [str(newer)])
        for table in ("setting", "stream", "stream_state", "stream_hour", "hour"):
            old.execute(f"INSERT INTO {table} SELECT * FROM newer.{table}")
        old.commit()
        old.execute("PRAGMA user_version = 1")
    assert gateway.hours() == hours
    assert len(gateway.replay(*hourly(30 * 3600, 1))) == 31
    with gateway.database() as database:
        assert database.query("PRAGMA user_version") == [(SCHEMA_VERSION,)]
        assert database.query("SELECT * FROM estimate") == []


def test_long_progress_is_stored_compressed_and_read_either_way(new_gateway):
    progress = msgspec.msgpack.encode([[1e9 + n, 5.0] for n in range(90)])
    with new_gateway(ENERGY).database() as database:
        streams.write_state(database, 1, streams.Tally(), progress)
        assert database.integer("SELECT length(progress) FROM stream_state") < len(progress) / 2
        assert streams.read_state(database, 1)[1] == progress
        database.query("UPDATE stream_state SET progress = ?", progress)  # as in version 2
        assert streams.read_state(database, 1)[1] == progress


def test_only_one_process_records(new_gateway):
    gateway = new_gateway(ENERGY)
    with sole_recorder(gateway.folder / "state"):
        assert "already running" in gateway.cli("replay", gateway.config_path, exit_code=1)
