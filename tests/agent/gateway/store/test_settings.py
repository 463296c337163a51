"""The `setting` table's keys, their stored form, and their way through a salvage."""

import importlib
import pkgutil
import sqlite3

import pytest

import heatcast.gateway
from heatcast.gateway.store import salvage
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting
from support import T0

MODULES = pkgutil.walk_packages(heatcast.gateway.__path__, "heatcast.gateway.")
DECLARED = {
    value
    for module in MODULES
    for value in vars(importlib.import_module(module.name)).values()
    if isinstance(value, Setting)
}
# Each key, with a value in the form that release 0.2.0 stores.
TIME = b"\xcbA\xdaY\x07X\x00\x00\x00"
STORED = {
    "audit {}": b'["f0",{"days":31,"expected_kwh":9.0,"excess_kwh":1.5,"flagged":false}]',
    "backup": b'{"format_version":1,"made_s":1.5,"places":{"p1":[47.4,8.6]},"sha256":"f0"}',
    "clock": b"\x93" + 3 * TIME,
    "clock leaps": b"\x91\x92\x92" + TIME + b"\xc4\x01\x80" + TIME,
    "daemon problems": b'[{"code":"a","level":"warning","text":"b","pump_id":null}]',
    "fetched {}": b'{"schema":1,"server":"a","expires_s":1.5,"last_modified":null,'
    b'"seasonal_day":2,"record_day":3}',
    "former gateway {}": b'"0badc0de"',
    "gateway": b'["0badc0de",["p1"]]',
    "gateway name {}": b'"house-7"',
    "next sequence {}": b"42",
    "outlook {}": b'{"schema":1,"issued_at":"2026-01-11T22:00:00Z",'
    b'"days":[{"date":"2026-01-12","outdoor_temp_c":-4.5}]}',
    "own view {}": b'{"implausible":{"days":5,"reads":"too_low","ongoing":true}}',
    "past months {}": b'[{"month":"2025-12","measured_kwh":9.5,"coverage":1.0,"forecast":null,'
    b'"estimated_kwh":0.0,"audit":null}]',  # Release 0.2.0 lacks this one.
    "preset of group {}": b'"tasmota"',  # Release 0.2.0 lacks this one.
    "record {}": b'{"schema":1,"start":"2023-01-08","outdoor_temp_c":[1.5,null],"providers":[]}',
    "renames": b'[{"old":"a","new":"b","at_s":1,"uncleared":[],"interim_gateway_id":null}]',
    "session": b'"0badc0de"',
    "statistics until {}": b"1768176000",
    "unit checked {}": b"true",
    "weather quota {}": b'{"schema":1,"paused_until_s":0.0,"used":{"60":[120,1.5]}}',
}


def salvaged(folder, values):
    with Database(folder) as database:
        for key, value in values.items():
            database.query("INSERT INTO setting VALUES (?, ?)", key, value)
    return salvage.open_or_salvage(folder, [], T0, known_damaged=True)


def test_each_key_is_declared_once():
    assert sorted(setting.key for setting in DECLARED) == sorted(STORED)


@pytest.mark.parametrize("setting", sorted(DECLARED, key=lambda s: s.key), ids=lambda s: s.key)
def test_a_stored_value_is_read_and_written_as_it_was(setting):
    row = (setting.key.format("p1"), STORED[setting.key])
    with Database(None) as old, Database(None) as new:
        old.query("INSERT INTO setting VALUES (?, ?)", *row)
        setting.of("p1").write(new, setting.of("p1").read(old))
        assert new.query("SELECT * FROM setting") == [row]


def test_a_salvage_keeps_every_sound_value(tmp_path):
    values = {key.format("p1"): value for key, value in STORED.items()} | {"unknown": b"\xff"}
    with salvaged(tmp_path, values) as database:
        assert dict(database.query("SELECT * FROM setting")) == values


@pytest.mark.parametrize("damaged", [b"\x00", b"\xff\xfe", b"[[null]]", 1.5])
def test_after_a_salvage_every_damaged_value_reads_as_absent(tmp_path, damaged):
    with salvaged(tmp_path, {key.format("p1"): damaged for key in STORED}) as database:
        assert {setting.of("p1").read(database) for setting in DECLARED} == {None}
        assert not database.damaged


def test_only_an_essential_value_makes_the_database_count_as_damaged():
    with Database(None) as database:
        Setting("key", str).write(database, "no number")
        assert (Setting("key", int).read(database), database.damaged) == (None, False)
        with pytest.raises(sqlite3.DatabaseError, match="a stored value is damaged"):
            Setting("key", int, essential=True).read(database)
        assert database.damaged
