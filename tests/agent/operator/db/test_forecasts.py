import json
import random
import sqlite3

import pytest
from sqlalchemy import select

from heatcast.core.errors import StoreError
from heatcast.core.message import forecast_topic, health_topic
from heatcast.core.timestamps import iso
from heatcast.demo.broker import free_port
from heatcast.operator.db import forecasts, rejected, schema
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.grid.tables import Grid
from heatcast.operator.report.fleet import Fleet
from support import at
from support.fleet import NOW_S, deliver, flagged, forecast, heatcast, report
from support.page import page_of

DAY_S = 86400
TOPIC = forecast_topic("a")


def contents(db):
    with FleetDatabase(db) as database, database.transaction() as connection:
        names = ("pump", "first_forecast", "past_month", "claim", "stored_forecast")
        tables = (schema.metadata.tables[name] for name in names)
        kept = ([column for column in table.c if column.name != "stamp"] for table in tables)
        return [sorted(connection.execute(select(*columns))) for columns in kept]


def detail(db, pump_id):
    with FleetDatabase(db) as database, database.transaction() as connection:
        return Fleet(connection, Grid(), NOW_S).pump(pump_id)


def on(day, **changes):
    return forecast("a", at_s=at(day), **changes)


def test_the_latest_and_each_months_first_are_kept(db):
    february = flagged(on("2026-02-20", kwh=2200), 300)
    deliver(
        db,
        february,
        on("2026-01-20", kwh=1200),
        on("2026-01-02", kwh=1100),
        on("2026-02-02", kwh=2100),
    )
    found = detail(db, "a")
    assert found.forecast.months[0].energy_kwh.mean == 2200
    assert [(m.month, m.forecast.energy_kwh.p50, m.measured_kwh) for m in found.past] == [
        ("2026-01", 1100, 800)
    ]
    firsts = [json.loads(row[-1])["issued_at"][:10] for row in contents(db)[1]]
    assert firsts == ["2026-01-02", "2026-02-02"]


def test_order_and_repeats_make_no_difference(db, tmp_path):
    messages = [
        on(day, kwh=1000 + number, sequence=sequence, gateway_id=gateway)
        for number, (day, sequence, gateway) in enumerate(
            (day, sequence, gateway)
            for day in ("2026-01-02", "2026-01-20", "2026-02-02")
            for sequence in (1, 2)
            for gateway in ("gw-1", "gw-2")
        )
    ]
    deliver(str(tmp_path / "in-order.db"), *messages)
    shuffled = random.Random(0).sample(messages * 3, 36)
    deliver(db, *shuffled[:20])
    deliver(db, *shuffled[20:])
    assert contents(db) == contents(str(tmp_path / "in-order.db"))


def test_a_replacement_gateway_does_not_wipe_last_month(db):
    deliver(db, flagged(on("2026-02-02"), 400), on("2026-02-03", gateway_id="gw-new"))
    assert [(month.measured_kwh, month.audit.flagged) for month in detail(db, "a").past] == [
        (900, True)
    ]


def test_a_restarted_sequence_does_not_hide_a_newer_forecast(db):
    deliver(db, on("2026-01-02", sequence=900), on("2026-01-03", sequence=1))
    assert detail(db, "a").forecast.sequence == 1


def test_two_gateways_for_one_id_are_reported_until_one_has_long_been_quiet(db):
    def claimed(pump_id, *days_ago):
        for number, days in enumerate(days_ago, 1):
            deliver(db, forecast(pump_id, at_s=NOW_S - days * DAY_S, gateway_id=f"gw-{number}"))

    claimed("a", 6, 0)
    claimed("replaced", 8, 0)
    claimed("long-silent", 200, 199)
    (conflict,) = report(db)["conflicts"]
    assert (conflict["pump_id"], conflict["gateways"]) == ("a", ["gw-1", "gw-2"])
    assert [tuple(claim.values()) for claim in conflict["claims"]] == [
        ("gw-2", "T1", iso(NOW_S), True),
        ("gw-1", "T1", iso(NOW_S - 6 * DAY_S), False),
    ]
    assert report(db)["pumps"] == 3


def changed(change):
    message = forecast("a", kwh=5000, sequence=2)
    change(message)
    return message


@pytest.mark.parametrize(
    ("reason", "topic", "payload"),
    [
        ("invalid", TOPIC, b"{"),
        ("invalid", TOPIC, b"\xff\x00"),
        ("invalid", TOPIC, b'{"x":' + b"[" * 16000),
        ("invalid", TOPIC, lambda m: m.update(schema=2)),
        ("invalid", TOPIC, lambda m: m.update(feeder="a\0b")),
        ("invalid", TOPIC, lambda m: m.update(sequence=2**63)),
        ("invalid", TOPIC, lambda m: m.update(gateway_id="<b>")),
        ("invalid", TOPIC, lambda m: m.update(issued_at="2026-13-45T00:00:00Z")),
        ("invalid", TOPIC, lambda m: m.update(issued_at=iso(NOW_S - 40 * DAY_S))),
        ("invalid", TOPIC, lambda m: m.update(ladder_percentiles=[1, 2, 3, 4, 5, 6, 7])),
        ("invalid", TOPIC, lambda m: m["months"].reverse()),
        ("invalid", TOPIC, lambda m: m["months"][3]["ladder_kwh"].pop()),
        ("invalid", TOPIC, lambda m: m["months"][3]["energy_kwh"].update(p10=1e6)),
        ("invalid", TOPIC, lambda m: m["months"][3].update(own_sd_kwh=1e300)),
        ("invalid", TOPIC, lambda m: m["months"][3].update(peak_kw=-1)),
        ("invalid", TOPIC, lambda m: m["months"][11].update(end=m["months"][11]["start"])),
        ("invalid", TOPIC, lambda m: m.update(history_days=10**400)),
        ("invalid", TOPIC, lambda m: m["last_month"].update(estimated_kwh=1e308)),
        ("oversized", TOPIC, lambda m: m.update(padding="x" * 32768)),
        ("future", TOPIC, lambda m: m.update(issued_at=iso(NOW_S + 3600))),
        ("wrong_topic", forecast_topic("b"), lambda m: None),
        ("wrong_topic", health_topic("gw-1"), {"schema": 1, "gateway_id": "gw-2", "online": False}),
        ("invalid", health_topic("gw-1"), {"schema": 1}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_counted_and_rejected(db, reason, topic, payload):
    deliver(db, forecast("a"))
    before, bad = contents(db), (topic, changed(payload) if callable(payload) else payload)
    deliver(db, bad)
    deliver(db, bad)
    assert (contents(db), report(db)["set_aside"]) == (before, {reason: 1})


def test_only_so_many_rejected_messages_are_kept(db, monkeypatch):
    monkeypatch.setattr(rejected, "_KEPT_TOPICS", 6)
    monkeypatch.setattr(rejected, "_KEPT_PAYLOADS", 2)
    deliver(db, *((forecast_topic(f"p{n}"), b"?") for n in range(10)))
    with FleetDatabase(db) as database, database.transaction() as connection:
        payloads = connection.exec_driver_sql("SELECT payload FROM set_aside").scalars()
        assert sorted(payloads) == [b""] * 4 + [b"?"] * 2


def test_a_silent_pump_counts_until_it_is_retired_and_again_once_it_speaks(db):
    def state():
        found = report(db)
        (feeder,) = found["feeders"]
        kwh = {month["energy_kwh"]["mean"] for month in feeder["months"]}
        return (
            feeder["pumps"],
            kwh,
            [(p["pump_id"], p["state"]) for p in found["stale"] + found["retired"]],
        )

    deliver(db, old := forecast("old", at_s=NOW_S - 500 * DAY_S, kwh=700), forecast("new"))
    assert state() == (2, {1700}, [("old", "silent")])
    assert "no pump 'typo'" in heatcast("retire", "old", "typo", "--db", db, exit_code=1)
    assert state()[0] == 2
    heatcast("retire", "old", "--db", db)
    deliver(db, old)  # the retained one, after a reconnect
    assert state() == (1, {1000}, [("old", "retired")])
    heatcast("retire", "old", "--undo", "--db", db)
    assert state()[0] == 2
    with FleetDatabase(db) as database:
        forecasts.retire(database, ["old"], NOW_S - 10)
    deliver(db, forecast("old", at_s=NOW_S - 5, status="stale"))  # its gateway is still running
    assert state() == (1, {1000}, [("old", "retired")])
    deliver(db, forecast("old", kwh=800))
    assert state() == (2, {1800}, [])


def test_a_retired_pump_returns_though_its_readings_are_held_back(db):
    def states_after(days_ago):
        message = forecast("a", at_s=NOW_S - days_ago * DAY_S)
        message["basis"]["last_reading_at"] = iso(NOW_S - 9 * DAY_S)
        deliver(db, message)
        found = report(db)
        return [pump["state"] for pump in found["stale"] + found["retired"]]

    states_after(days_ago=5)
    with FleetDatabase(db) as database:
        forecasts.retire(database, ["a"], NOW_S - 4 * DAY_S)
    assert states_after(days_ago=2) == ["retired"]  # `live` may rest on readings from before
    assert report(db)["retired"][0]["returns_at"] == iso(NOW_S - DAY_S)
    page = page_of(db, "/pump/a").text
    assert f"first live forecast after {iso(NOW_S - DAY_S)[:10]}" in page
    assert states_after(days_ago=0) == []


@pytest.mark.parametrize(("status", "days_ago"), [("live", 4), ("stale", 1)])
def test_a_pump_that_was_not_live_when_retired_counts_as_soon_as_it_is(db, status, days_ago):
    deliver(db, forecast("a", at_s=NOW_S - days_ago * DAY_S, status=status))
    with FleetDatabase(db) as database:
        forecasts.retire(database, ["a"], NOW_S - 60)
    assert report(db)["pumps"] == 0
    message = forecast("a")
    message["basis"]["last_reading_at"] = iso(NOW_S - 4 * DAY_S)
    deliver(db, message)
    assert report(db)["pumps"] == 1


def test_a_gateways_latest_health_is_kept(db):
    offline = {"schema": 1, "gateway_id": "gw-1", "online": False}
    deliver(db, forecast("a"), (health_topic("gw-1"), offline))
    assert report(db)["unwell_gateways"] == [offline | {"offline_since": iso(NOW_S)}]
    deliver(db, (health_topic("gw-1"), offline | {"online": True, "level": "ok"}))
    assert report(db)["unwell_gateways"] == []


def test_a_database_that_would_keep_nothing_is_an_error(tmp_path):
    for location in ("", ":memory:"):
        with pytest.raises(StoreError, match="must be a file"):
            FleetDatabase(location, create=True)
    with FleetDatabase(str(tmp_path / "fleet.db"), create=True) as database:
        (tmp_path / "fleet.db").unlink()
        with pytest.raises(StoreError, match="is gone"):
            forecasts.save(database, [], NOW_S)


def test_postgresql_must_speak_utf8_and_answer_in_time(postgres, monkeypatch):
    with pytest.raises(StoreError, match="encoding UTF8"):
        FleetDatabase(postgres.new_database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"), True)
    monkeypatch.setattr("heatcast.operator.db.database._TIMEOUT_S", 1)
    db = postgres.new_database()
    with FleetDatabase(db, True) as other, other.transaction(write=True) as connection:
        connection.exec_driver_sql("LOCK TABLE pump IN SHARE MODE")
        with pytest.raises(StoreError, match="statement timeout"):
            deliver(db, forecast("a"))


def test_a_newer_schema_is_refused(db):
    with FleetDatabase(db, create=True) as database, database.transaction(write=True) as connection:
        connection.exec_driver_sql("UPDATE heatcast_store SET version = 99")
    with pytest.raises(StoreError, match="version 99, from a newer heatcast"):
        FleetDatabase(db, create=True)


def test_other_files_are_neither_made_nor_changed(tmp_path):
    assert "there is no database" in heatcast("report", "--db", tmp_path / "typo.db", exit_code=1)
    sqlite3.connect(other := tmp_path / "other.db", isolation_level=None).execute(
        "CREATE TABLE t (x)"
    )
    before = other.read_bytes()
    with pytest.raises(StoreError, match="is not a database of `heatcast collect`"):
        FleetDatabase(str(other), create=True)
    assert (list(tmp_path.iterdir()), other.read_bytes()) == ([other], before)


@pytest.mark.parametrize(
    "start",
    [
        "postgresql://u:secret",
        "postgresql://u:secret%zz",
        "mysql://u:secret",
        "postgresql://u:secret/x",
        "postgresql:/u:secret",
        "password=secret ",
    ],
)
def test_an_error_never_shows_the_password(start):
    url = f"{start}@127.0.0.1:{free_port()}/x"
    assert "secret" not in heatcast("report", "--db", url, exit_code=1)


def test_a_reader_sees_one_moment_and_does_not_hold_up_the_collector(db):
    deliver(db, forecast("a"))
    with FleetDatabase(db) as database, database.transaction() as connection:
        assert Fleet(connection, Grid(), NOW_S).report().pumps == 1
        deliver(db, forecast("b"))
        assert Fleet(connection, Grid(), NOW_S).report().pumps == 1
    assert report(db)["pumps"] == 2


def test_sqlite_syncs_each_commit_to_disk(tmp_path):
    db = str(tmp_path / "fleet.db")
    with FleetDatabase(db, create=True) as database, database.transaction() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
