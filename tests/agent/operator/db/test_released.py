"""The databases that each release wrote open whole, with today's schema and with later ones."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import inspect

from heatcast.core.errors import StoreError
from heatcast.operator.db import migrations, schema
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import ROOT, at
from support.fleet import deliver, forecast, heatcast, report

FIRST, SECOND = (ROOT / "tests" / "released" / name / "collector" for name in ("0.1.0", "0.2.0"))
CAPACITIES = FIRST / "capacities.csv"
WRITTEN_S = at("2026-03-10 12:00")


def copy_of(release, db, tmp_path):
    """A copy of the file, or its rows in PostgreSQL."""
    if "://" not in db:
        return shutil.copy(release / "fleet.db", db)
    copy = shutil.copy(release / "fleet.db", tmp_path)
    with closing(sqlite3.connect(copy)) as source, psycopg.connect(db) as target:
        target.execute((release / "schema.sql").read_text())
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            for row in source.execute(f"SELECT * FROM {table}"):
                target.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
    return db


@pytest.fixture
def released(db, tmp_path):
    return copy_of(FIRST, db, tmp_path)


@pytest.fixture
def steps(tmp_path, monkeypatch):
    """Adds a step after today's."""
    folder = shutil.copytree(migrations.STEPS_DIR, tmp_path / "steps")
    monkeypatch.setattr(migrations, "STEPS_DIR", folder)

    def add(script):
        (path := folder / f"{migrations.newest_version() + 1}.sql").write_text(script)
        return path

    return add


def recorded(name, release=FIRST):
    return json.loads((release / name).read_bytes())


def is_as_recorded(found, name):
    """Fields may be added, and the feeders' peaks have a new meaning. All else must be the same."""
    expected = recorded(name)
    if "feeders" in expected:
        for each in (found, expected):
            each["feeders"].sort(key=lambda feeder: feeder["feeder"])
        for feeder in expected["feeders"]:
            for part in (feeder, *feeder["months"]):
                for key in ("peak_kw", "headroom_kw", "verdict", "months_over", "profiles"):
                    part.pop(key, None)
    assert known_part(found, expected) == expected
    return True


def known_part(found, expected):
    if isinstance(expected, dict):
        return {key: known_part(found[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [known_part(*pair) for pair in zip(found, expected, strict=True)]
    return found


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
    assert is_as_recorded(json.loads(found), "report.json")


def test_the_page_gives_the_same_figures(released):
    assert is_as_recorded(served(released, "/api/report").json, "report.json")
    assert is_as_recorded(served(released, "/api/pumps/house-2").json, "house-2.json")
    assert [each["topic"] for each in served(released, "/api/set-aside").json] == [
        "heatcast/v1/house-6/forecast"
    ]
    for path in ("/", "/attention", "/feeder?name=T1", "/pump/house-5"):
        assert served(released, path).status_code == 200


def test_its_pumps_get_typical_shapes_and_a_higher_planning_peak(released):
    before = {feeder["feeder"]: feeder for feeder in recorded("report.json")["feeders"]}
    for feeder in served(released, "/api/report").json["feeders"]:
        old = before[feeder["feeder"]]
        normal_kw = feeder["profiles"]["normal"]["kw"]
        assert sum(normal_kw) == pytest.approx(sum(old["profiles"]["normal"]["kw"]), rel=0.05)
        assert max(normal_kw) > 1.2 * min(normal_kw)
        assert old["peak_kw"] < feeder["peak_kw"] < 2.5 * old["peak_kw"]


def test_collecting_goes_on(released):
    deliver(released, forecast("house-1", "T2"), forecast("new", "T2"))
    found = {feeder["feeder"]: feeder["pumps"] for feeder in report(released)["feeders"]}
    assert found == {"T1": 2, "T2": 2, "Trafo №4": 1}


def without_peaks(value):
    """Peaks and verdicts are worked out anew, and so are the hours of the forecast from 0.1."""
    if isinstance(value, list):
        return list(map(without_peaks, value))
    if not isinstance(value, dict):
        return value
    of_peaks = re.compile("peak|headroom|profiles|room_for|doubts|verdict|^week$")
    return {key: without_peaks(each) for key, each in value.items() if not of_peaks.search(key)}


def test_version_3_gives_the_same_report_and_track_record(db, tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: WRITTEN_S)
    command = "report", "--db", copy_of(SECOND, db, tmp_path), "--json"
    for name, options in (
        ("report.json", ["--capacities", SECOND / "capacities.csv"]),
        ("track-record.json", ["--track-record"]),
    ):
        found, expected = json.loads(heatcast(*command, *options)), recorded(name, SECOND)
        assert known_part(found, without_peaks(expected)) == without_peaks(expected)
        for now, then in zip(found["feeders"], expected["feeders"], strict=True):
            assert now.get("peak_kw", 0) == pytest.approx(then.get("peak_kw", 0), rel=0.12)


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=["0.1.0", "0.2.0"])
def test_the_steps_lead_to_the_tables_of_a_new_database(release, db, tmp_path):
    deliver(new := str(tmp_path / "new.db"))
    assert layout(copy_of(release, db, tmp_path)) == layout(new)


def test_steps_run_once_and_in_order_and_packed_forecasts_are_rebuilt(released, steps):
    steps("CREATE TABLE place (id TEXT);\nUPDATE stored_forecast SET numbers = message;\n")
    assert is_as_recorded(served(released, "/api/report").json, "report.json")
    steps("ALTER TABLE place ADD COLUMN shape BLOB;\n")
    assert layout(released)["place"][1] == {"id": str, "shape": bytes}
    with FleetDatabase(released) as database, database.transaction() as connection:
        assert connection.scalar(schema.about.select()) == migrations.newest_version()


def test_a_failed_upgrade_changes_nothing(released, steps):
    failing = steps("DROP TABLE claim;\nDROP TABLE absent;\n")
    with pytest.raises(StoreError, match="absent"):
        FleetDatabase(released)
    failing.unlink()
    assert is_as_recorded(served(released, "/api/report").json, "report.json")
