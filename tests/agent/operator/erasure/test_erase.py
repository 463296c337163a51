"""After `heatcast erase`, nothing names the household, and its feeder looks no safer."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import LargeBinary, Text

from heatcast.core.message import forecast_topic, health_topic
from heatcast.operator.batch import run
from heatcast.operator.db import database, schema
from heatcast.operator.erasure.rows import GATEWAY_COLUMNS, PUMP_COLUMNS
from support import ROOT, eventually, meters
from support.fleet import NOW_S, announcing, deliver, forecast, heatcast, report

GONE, FORMER, GATEWAY = "meier-77", "meier-old", "meier-box"


def erase(db, *arguments, exit_code=0):
    return heatcast("erase", *arguments, "--db", db, "--yes", exit_code=exit_code)


def health(gateway_id, *troubled, **more):
    problems = [{"code": "no_readings", "pump_id": each} for each in troubled]
    message = {"schema": 1, "gateway_id": gateway_id, "online": True, "problems": problems}
    return health_topic(gateway_id), message | more


def household():
    return [
        forecast(FORMER, at_s=NOW_S - 60, gateway_id=GATEWAY),
        announcing((FORMER, GONE, NOW_S - 30), gateway_id=GATEWAY),
        forecast(GONE, gateway_id=GATEWAY),
        (forecast_topic(FORMER), b"{"),
        (forecast_topic("astray"), forecast(GONE, gateway_id=GATEWAY)),
    ]


def stored_bytes(db):
    """All of SQLite's files, or the files of PostgreSQL's database, which lack its log."""
    if "://" not in db:
        return b"".join(path.read_bytes() for path in Path(db).parent.glob("fleet.db*"))
    with psycopg.connect(db, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        (data,) = connection.execute("SHOW data_directory").fetchone()
        (file,) = connection.execute("SELECT pg_relation_filepath('pump')").fetchone()
    return b"".join(path.read_bytes() for path in Path(data, file).parent.iterdir())


def pump_ids(db):
    return [row.id for row in meters.read(db, schema.pump)]


def test_every_id_of_the_household_leaves_the_files_and_stays_out(db):
    deliver(db, forecast("other"), *household())
    if "://" in db:
        with psycopg.connect(db) as connection:
            connection.execute("ANALYZE")
    assert b"meier" in stored_bytes(db)
    assert "meier-77, meier-old" in erase(db, GONE)
    assert b"meier" not in stored_bytes(db)
    deliver(db, *household(), health(GATEWAY, GONE))
    assert b"meier" not in stored_bytes(db)
    assert (pump_ids(db), report(db)["set_aside"]) == (["other"], {"wrong_topic": 1})


def test_a_gateway_with_another_pump_stays(file_db):
    messages = forecast(GONE), forecast("other"), health("gw-1", GONE, "other", level="warning")
    deliver(file_db, *messages)
    assert "gw-1 stays" in erase(file_db, GONE)
    assert b"meier" not in stored_bytes(file_db)
    deliver(file_db, *messages)
    assert b"meier" not in stored_bytes(file_db)
    (gateway,) = report(file_db)["unwell_gateways"]
    assert [problem["pump_id"] for problem in gateway["problems"]] == ["other"]


def test_a_former_id_that_another_house_has_now_is_not_erased(file_db):
    deliver(file_db, *household()[:3], forecast(FORMER, gateway_id="neighbour"))
    erase(file_db, GONE)
    assert pump_ids(file_db) == [FORMER]
    assert GONE.encode() not in stored_bytes(file_db)


def test_a_house_that_began_with_the_same_id_is_not_erased(file_db):
    for gateway_id, pump_id in (GATEWAY, GONE), ("neighbour", "other"):
        rename = announcing((FORMER, pump_id, NOW_S - 30), gateway_id=gateway_id)
        deliver(file_db, rename, forecast(pump_id, gateway_id=gateway_id))
    erase(file_db, GONE)
    assert pump_ids(file_db) == ["other"]
    assert b"meier" not in stored_bytes(file_db)


def test_an_erased_gateway_may_serve_a_new_customer(file_db):
    deliver(file_db, *household())
    erase(file_db, FORMER)
    deliver(file_db, forecast("new", gateway_id=GATEWAY))
    deliver(file_db, health(GATEWAY, online=False))
    assert (pump_ids(file_db), len(report(file_db)["unwell_gateways"])) == (["new"], 1)


def test_nothing_goes_without_consent_or_with_a_wrong_id(file_db):
    deliver(file_db, *household())
    assert "Erase them for good?" in heatcast("erase", GONE, "--db", file_db, exit_code=1)
    assert "no pump 'meier-7'" in erase(file_db, GONE, "meier-7", exit_code=1)
    assert "only a gateway with the pumps meier-77" in erase(file_db, GATEWAY, exit_code=1)
    assert GONE in pump_ids(file_db)


def test_undo_lets_new_messages_in(file_db):
    deliver(file_db, forecast(GONE))
    assert "has not been erased" in erase(file_db, GONE, "--undo", exit_code=1)
    erase(file_db, GONE)
    erase(file_db, GONE, "--undo")
    deliver(file_db, forecast(GONE))
    assert pump_ids(file_db) == [GONE]


@pytest.mark.parametrize("named", ["T1", None, "unlisted", "T2"])
def test_the_feeder_does_not_turn_ok(file_db, tmp_path, named):
    """The gateway names the feeder, none, an unknown one, or one that --feeders corrects."""
    deliver(file_db, forecast("other"), forecast(GONE, named, gateway_id=GATEWAY))
    (capacities := tmp_path / "c.csv").write_text("feeder,capacity_kw\nT1,7\nT2,100\n")
    (feeders := tmp_path / "f.csv").write_text(f"pump_id,feeder\n{GONE},T1\n")
    moved = ["--feeders", feeders] * (named == "T2")

    def first(*options):
        found = report(file_db, "--capacities", capacities, *options)["feeders"]
        return next(feeder for feeder in found if feeder["feeder"] == "T1")

    assert first(*moved)["verdict"] in ("over", "unknown")
    erase(file_db, GONE, *moved)
    erase(file_db, GONE, *moved)  # A repeat adds no load.
    assert (first()["verdict"], first()["unaccounted_kw"]) == ("unknown", 8)
    assert "Erased pumps" in first()["doubts"][0]
    erase(file_db, "--drop-load", "T1" if moved else named or "")
    assert first()["verdict"] == "ok"


def test_a_tight_feeder_stays_tight(file_db, tmp_path):
    deliver(file_db, forecast("other"), forecast(GONE))
    (capacities := tmp_path / "c.csv").write_text("feeder,capacity_kw,other_load_kw\nT1,100,84\n")
    verdicts = [report(file_db, "--capacities", capacities)["feeders"][0]["verdict"]]
    for arguments in [GONE], ["--drop-load", "T1"]:
        erase(file_db, *arguments)
        verdicts.append(report(file_db, "--capacities", capacities)["feeders"][0]["verdict"])
    assert verdicts == ["tight", "tight", "ok"]


def test_a_retired_pump_leaves_no_load(file_db):
    deliver(file_db, forecast("other"), forecast(GONE))
    heatcast("retire", GONE, "--db", file_db)
    erase(file_db, GONE)
    assert meters.read(file_db, schema.erased_load) == []


def test_batch_does_not_bring_meters_back(file_db, tmp_path, one_process, monkeypatch):
    folder, listed = tmp_path / "meters", "meier 10/1"
    meters.write(folder, ["a", listed], "".join(map(meters.rows, ["a", listed, GONE])))
    (folder / f"readings_{GONE}.parquet").write_text("broken")
    meters.batch(folder, file_db, "--track-record", exit_code=3)
    erase(file_db, listed, GONE)
    assert b"meier" not in stored_bytes(file_db)
    assert [row.feeder for row in meters.read(file_db, schema.erased_load)] == ["", "t1"]
    assert "Errors, named above: 1." in meters.batch(folder, file_db, exit_code=3)
    assert b"meier" not in stored_bytes(file_db)

    gaps = run._gaps
    monkeypatch.setattr(run, "_gaps", lambda *given: erase(file_db, "a") and gaps(*given))
    assert "erased meanwhile" in meters.batch(folder, file_db, exit_code=1)
    assert pump_ids(file_db) == []


def test_a_reader_that_holds_the_log_makes_it_fail(file_db, monkeypatch):
    monkeypatch.setattr(database, "_TIMEOUT_S", 0.01)
    deliver(file_db, *household())
    with closing(sqlite3.connect(file_db)) as reader:
        reader.executescript("BEGIN; SELECT id FROM pump")
        assert "so erase again" in erase(file_db, GONE, exit_code=1)
        reader.rollback()
        erase(file_db, GONE)
        assert b"meier" not in stored_bytes(file_db)


def test_no_table_with_text_is_forgotten():
    """A new table needs a column that `erase` knows, or a reason to be listed here."""
    screened = {schema.rejected_message, schema.dataset_gap}
    impersonal = {schema.about, schema.erased, schema.erased_load, schema.service_part}
    impersonal |= {schema.weather_place, schema.feeder_place, schema.weather_quota}
    with_text = {
        table
        for table in schema.metadata.sorted_tables
        if any(isinstance(column.type, Text | LargeBinary) for column in table.c)
    }
    with_ids = {column.table for column in (*PUMP_COLUMNS, *GATEWAY_COLUMNS)}
    assert with_text - with_ids == screened | impersonal


def test_on_the_shipped_rules_beside_a_running_collector(new_broker, spawn, file_db):
    rules = ROOT / "deploy/mosquitto/heatcast.acl"
    broker = new_broker(f"allow_anonymous true\nacl_file {rules}")
    own = [(forecast_topic(GONE), forecast(GONE, gateway_id=GONE)), health(GONE)]

    def send(name, *messages):
        broker.client_options = ["-u", name]
        for topic, message in messages:
            broker.publish(topic, json.dumps(message), retain=True)
        broker.client_options = ["-u", "operator"]

    def collect():
        options = "--broker", broker.url, "--username", "operator", "--db", file_db
        process, log = spawn("collect", *options)
        eventually(lambda: "connected" in log())
        return process, log

    send(GONE, *own)
    process, _ = collect()
    eventually(lambda: meters.read(file_db, schema.gateway) and pump_ids(file_db))
    refused = erase(file_db, GONE, "--broker", broker.url, "--username", "weather", exit_code=1)
    assert "the database is unchanged: cannot clear" in refused
    assert pump_ids(file_db) == [GONE]

    erase(file_db, GONE, "--broker", broker.url, "--username", "operator")
    assert broker.retained("heatcast/#") is None
    process.kill()  # It leaves its log behind.
    assert b"meier" not in stored_bytes(file_db)
    send(GONE, *own)
    send("other", (forecast_topic("other"), forecast("other")))
    _, log = collect()
    eventually(lambda: "erased pumps still come" in log() and pump_ids(file_db))
    assert b"meier" not in stored_bytes(file_db)
