"""A database of schema version 1 opens whole, with today's schema and with later ones."""

import json
import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import Column, MetaData, Table, Text, inspect

from heatcast.core.errors import StoreError
from heatcast.operator import migrations, schema
from heatcast.operator.database import FleetDatabase
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import ROOT, at
from support.fleet import deliver, forecast, heatcast, report

RELEASED = ROOT / "tests" / "released" / "collector"
CAPACITIES = RELEASED / "capacities.csv"
WRITTEN_S = at("2026-03-10 12:00")


@pytest.fixture
def released(db, tmp_path):
    """A copy of the file, or its rows in PostgreSQL."""
    if "://" not in db:
        return shutil.copy(RELEASED / "fleet.db", db)
    copy = shutil.copy(RELEASED / "fleet.db", tmp_path)
    with closing(sqlite3.connect(copy)) as source, psycopg.connect(db) as target:
        target.execute((RELEASED / "schema.sql").read_text())
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            for row in source.execute(f"SELECT * FROM {table}"):
                target.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
    return db


def recorded(name):
    return json.loads((RELEASED / name).read_bytes())


def served(db, path):
    return create_app(PageSettings(db, CAPACITIES), lambda: WRITTEN_S).test_client().get(path)


def layout(db):
    """Each table's key, and its columns with their types."""
    with FleetDatabase(db) as database, database.transaction() as connection:
        found = inspect(connection)
        return {
            table: (
                found.get_pk_constraint(table)["constrained_columns"],
                {each["name"]: each["type"].python_type for each in found.get_columns(table)},
            )
            for table in found.get_table_names()
        }


def test_report_gives_the_same_figures(released, monkeypatch):
    monkeypatch.setattr("time.time", lambda: WRITTEN_S)
    found = heatcast("report", "--db", released, "--capacities", CAPACITIES, "--json")
    assert json.loads(found) == recorded("report.json")


def test_the_page_gives_the_same_figures(released):
    assert served(released, "/api/report").json == recorded("report.json")
    assert served(released, "/api/pumps/house-2").json == recorded("house-2.json")
    assert [each["topic"] for each in served(released, "/api/set-aside").json] == [
        "heatcast/v1/house-6/forecast"
    ]
    for path in ("/", "/attention", "/feeder?name=T1", "/pump/house-5"):
        assert served(released, path).status_code == 200


def test_collecting_goes_on(released):
    deliver(released, forecast("house-1", "T2"), forecast("new", "T2"))
    found = {feeder["feeder"]: feeder["pumps"] for feeder in report(released)["feeders"]}
    assert found == {"T1": 2, "T2": 2, "Trafo №4": 1}


def test_the_steps_lead_to_the_tables_of_a_new_database(released, tmp_path):
    deliver(new := str(tmp_path / "new.db"))
    assert layout(released) == layout(new)


def test_steps_run_once_and_in_order_and_the_numbers_are_rebuilt(released, monkeypatch):
    later = MetaData()
    place = Table("place", later, Column("id", Text, primary_key=True), Column("name", Text))
    pump = Table("pump", later, Column("source", Text, nullable=False, server_default="gateway"))

    def add_places(connection):
        place.create(connection)
        connection.execute(schema.pump.update().values(numbers=b"of another layout"))

    def add_columns(connection):
        migrations.add_column(connection, place.c.name)
        migrations.add_column(connection, pump.c.source)

    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, add_places])
    assert served(released, "/api/report").json == recorded("report.json")
    migrations.STEPS.append(add_columns)
    with FleetDatabase(released) as database, database.transaction() as connection:
        assert connection.scalars(pump.select()).all() == ["gateway"] * 5
        assert connection.scalar(schema.about.select()) == migrations.newest_version()


def test_a_failed_upgrade_changes_nothing(released, monkeypatch):
    def fail_halfway(connection):
        connection.exec_driver_sql("DROP TABLE claim")
        connection.exec_driver_sql("DROP TABLE absent")

    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", [*migrations.STEPS, fail_halfway])
        with pytest.raises(StoreError, match="absent"):
            FleetDatabase(released)
    assert served(released, "/api/report").json == recorded("report.json")
