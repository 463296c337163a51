import json
import subprocess
import threading

import psycopg
import pytest

from heatcast.cli.common import broker_from
from heatcast.config.schema import Broker
from heatcast.core.errors import ConfigError, StoreError
from heatcast.core.message import forecast_topic
from heatcast.mqtt.visit import visit
from heatcast.operator.collect.collector import Collector
from heatcast.operator.db.database import FleetDatabase, open_when_there
from support import eventually
from support.fleet import NOW_S, forecast, report
from support.gateway import POWER


def publish(broker, messages):
    with visit("test", Broker(url=broker.url)) as link:
        for message in messages:
            topic = forecast_topic(message["pump_id"])
            assert link.publish_and_wait(topic, json.dumps(message).encode()) is None


def collect(spawn, broker, db, *options):
    process, log = spawn("collect", "--broker", broker.url, "--db", db, *options)
    eventually(lambda: "connected" in log())
    return process, log


def test_a_gateways_forecast_and_health_reach_the_report(broker, new_gateway, spawn, db):
    process, log = collect(spawn, broker, db)
    gateway = new_gateway(POWER, pump={"feeder": "T12-3"}, broker={"url": broker.url})
    gateway.start()
    (feeder,) = eventually(lambda: report(db)["feeders"])
    own = broker.retained(forecast_topic("p1"))
    assert (feeder["feeder"], feeder["pumps"]) == ("T12-3", 1)
    assert [m["energy_kwh"] for m in feeder["months"]] == [m["energy_kwh"] for m in own["months"]]
    gateway.stop()
    eventually(lambda: [each["online"] for each in report(db)["unwell_gateways"]] == [False])
    process.terminate()
    assert process.wait(30) == 0
    assert all(" INFO " in line for line in log().splitlines())


def test_nothing_is_lost_before_the_start_or_through_a_kill(broker, spawn, db):
    publish(broker, (forecast(f"p{n}") for n in range(600)))
    process, _ = collect(spawn, broker, db)
    process.kill()
    # The broker retains only the second, so the first has to come from the collector's session.
    publish(broker, [forecast("late", at_s=NOW_S - 1, gateway_id="gw-2"), forecast("late")])
    collect(spawn, broker, db)
    eventually(lambda: (found := report(db))["pumps"] == 601 and found["conflicts"])


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_default_mosquitto_gives_up_more_than_it_queues(broker, spawn, tmp_path, is_killed):
    publish(broker, (forecast(f"p{n}") for n in range(2500)))
    process, log = collect(spawn, broker, db := tmp_path / "fleet.db")
    if is_killed:
        process.kill()
        _, log = collect(spawn, broker, db)
    eventually(lambda: "nothing suggests any longer" in log())
    found = report(db)
    assert (found["pumps"], found["notes"], "WARNING" in log()) == (2500, [], False)


def test_a_broker_that_keeps_forecasts_back_is_found_out_until_it_gives_them(
    broker, spawn, tmp_path
):
    process, log = collect(spawn, broker, db := tmp_path / "fleet.db")
    broker.publish(forecast_topic("a"), forecast("a", sequence=40))  # as if it retained none
    eventually(lambda: "WARNING Some forecasts may be missing" in log())
    (capacities := tmp_path / "capacities.csv").write_text("feeder,capacity_kw\nT1,100\n")
    found = report(db, "--capacities", capacities)
    (note,), (feeder,) = found["notes"], found["feeders"]
    assert (feeder["verdict"], feeder["doubts"]) == ("unknown", [note])
    assert "stopped after 0 retained ones: raise its limit" in note
    process.terminate()
    process.wait(30)
    publish(broker, [forecast("a", sequence=41), forecast("b", sequence=40)])
    collect(spawn, broker, db)
    eventually(lambda: (found := report(db))["pumps"] == 2 and not found["notes"])
    assert report(db, "--capacities", capacities)["feeders"][0]["verdict"] == "ok"


def test_it_waits_for_a_database_that_is_away_at_the_start(broker, spawn, postgres):
    db = postgres.new_database()
    postgres.stop()
    try:
        started = [spawn("collect", "--broker", broker.url, "--db", db) for _ in range(2)]
        eventually(lambda: all("waiting for it" in log() for _, log in started))
        started[1][0].terminate()
        assert started[1][0].wait(30) == 0
        absent = ["--username", "u", "--password-file", "absent"]
        process, log = spawn("collect", "--broker", broker.url, "--db", db, *absent)
        assert (process.wait(60), "cannot read absent" in log()) == (1, True)
    finally:
        postgres.start()
    publish(broker, [forecast("a")])
    eventually(lambda: "connected" in started[0][1]() and report(db)["pumps"] == 1)


def test_it_does_not_wait_for_a_database_that_is_plainly_wrong(postgres, tmp_path):
    db = postgres.new_database()
    for location, cause in {
        f"{db}x": "does not exist",
        db.replace("heatcast@", "nobody:secret@"): 'role "nobody" does not exist',
        f"{db}?sslmode=perhaps": "invalid sslmode",
        f"{db}?colour=blue": "not a valid PostgreSQL URL",
        str(tmp_path / "absent" / "fleet.db"): "cannot create",
    }.items():
        with pytest.raises(StoreError, match=cause):
            open_when_there(location, threading.Event())


def test_bad_messages_and_rival_gateways_are_logged(broker, spawn, tmp_path):
    process, log = collect(spawn, broker, db := tmp_path / "fleet.db")
    for pump_id, payload in (("x", "{"), ("y", "x" * 1_500_000), ("z", forecast("b"))):
        broker.publish(forecast_topic(pump_id), payload)
    broker.publish(forecast_topic("a"), forecast("a"), forecast("a", gateway_id="gw-2"))
    eventually(lambda: report(db)["conflicts"])
    process.terminate()
    process.wait(30)
    assert report(db)["set_aside"] == {"invalid": 1, "oversized": 1, "wrong_topic": 1}
    assert "pump a is claimed by the gateways gw-1 and gw-2" in log()
    assert "set aside as oversized: heatcast/v1/y/forecast: 1,500,000 bytes" in log()


def test_it_outlasts_its_database(broker, spawn, postgres):
    _, log = collect(spawn, broker, db := postgres.new_database())
    postgres.stop()
    try:
        publish(broker, [forecast("a")])
        eventually(lambda: "retrying" in log())
    finally:
        postgres.start()
    eventually(lambda: report(db)["pumps"] == 1)


def test_it_logs_in_but_never_in_the_clear_to_another_machine(new_broker, spawn, tmp_path):
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", tmp_path / "users", "operator", "secret"], check=True
    )
    broker = new_broker(f"allow_anonymous false\npassword_file {tmp_path / 'users'}")
    (tmp_path / "password").write_text("secret\n")
    login = ["--username", "operator", "--password-file", tmp_path / "password"]
    collect(spawn, broker, tmp_path / "fleet.db", *login)
    with pytest.raises(ConfigError, match="would travel unencrypted"):
        broker_from({"url": "mqtt://grid.invalid", "username": "operator"})  # connects to nothing


def test_it_says_when_its_database_starts_afresh(tmp_path, caplog):
    def said():
        caplog.clear()
        with FleetDatabase(str(path), create=True) as database, caplog.at_level("INFO"):
            Collector(Broker(url="mqtt://127.0.0.1:1"), database, lambda: NOW_S)
        return "starts without any history" in caplog.text

    path = tmp_path / "fleet.db"
    assert [said(), said()] == [True, False]
    with FleetDatabase(str(path)) as database:
        path.write_bytes(b"")
        with pytest.raises(StoreError, match="is gone"):
            database.transaction(write=True)
    assert said()


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk_whatever_postgresqls_default(postgres, default, used):
    url = f"{postgres.new_database()}?options=-csynchronous_commit%3D{default}"
    with FleetDatabase(url, create=True) as database, database.transaction(True) as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == used


def test_it_warns_of_a_postgresql_that_never_syncs(postgres, caplog):
    with (
        FleetDatabase(url := postgres.new_database(), create=True) as database,
        psycopg.connect(url, autocommit=True) as server,
    ):
        assert database.syncs_commits()
        server.execute("ALTER SYSTEM SET fsync = off")
        try:
            server.execute("SELECT pg_reload_conf()")
            eventually(lambda: not database.syncs_commits())
            Collector(Broker(url="mqtt://127.0.0.1:1"), database, lambda: NOW_S)
        finally:
            server.execute("ALTER SYSTEM RESET fsync")
            server.execute("SELECT pg_reload_conf()")
    assert "has fsync turned off" in caplog.text
