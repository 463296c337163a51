"""A batch stores all of its results or none, and lets the collector write meanwhile."""

import time

import pytest

from heatcast.operator.db import schema
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.metered import batch_runs
from support import T0
from support.fleet import deliver, forecast, report
from support.meters import DAY_S, batch, read, rows, stored, write

IDS = ["a", "b", "c"]


@pytest.fixture
def meters(tmp_path, one_process, monkeypatch):
    monkeypatch.setattr(batch_runs, "_FORECASTS_AT_A_TIME", 1)
    write(tmp_path / "meters", IDS, "".join(map(rows, IDS)))
    return tmp_path / "meters"


def between_parts(monkeypatch, act):
    """Calls `act` whenever a run is about to store some more rows."""

    def in_parts(items, *size, real=batch_runs.in_parts):
        for some in real(items, *size):
            if size:
                act()
            yield some

    monkeypatch.setattr(batch_runs, "in_parts", in_parts)


def test_the_collector_writes_and_readers_see_one_run_or_the_other(db, meters, monkeypatch):
    def collect_and_look():
        deliver(db, forecast(f"gateway-{len(seen)}"))
        seen.append({each["issued_at"] for id, each in stored(db).items() if id in IDS})

    monkeypatch.setattr("heatcast.operator.db.database._TIMEOUT_S", 1)
    batch(meters, db, at_s=T0 - DAY_S)
    seen = []
    between_parts(monkeypatch, collect_and_look)
    batch(meters, db)
    assert len(seen) > 2 * len(IDS)
    assert {len(times) for times in seen} == {1}
    assert seen[0] != seen[-1]
    assert len(stored(db)) == len(read(db, schema.stored_forecast)) == len(IDS) + len(seen)


def test_a_run_that_fails_at_the_very_end_changes_nothing(db, meters, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    batch(meters, db, at_s=T0 - DAY_S)
    before = [read(db, table) for table in schema.metadata.sorted_tables]
    monkeypatch.setattr("heatcast.operator.db.metered.kept_forecasts.save", fail)
    batch(meters, db, exit_code=1)
    assert [read(db, table) for table in schema.metadata.sorted_tables] == before


@pytest.mark.parametrize(("age_s", "left"), [(60, 1), (7200, 0)])
def test_only_a_dead_runs_forecasts_are_cleared_away(db, meters, age_s, left):
    with FleetDatabase(db, create=True) as database, database.transaction(True) as connection:
        connection.execute(schema.batch_run.insert().values(id=7, alive_s=int(time.time()) - age_s))
        half_done = {"pump": "a", "run": 7, "numbers": b"", "message": b""}
        connection.execute(schema.stored_forecast.insert(), half_done)
    batch(meters, db)
    assert [row.run for row in read(db, schema.stored_forecast)].count(7) == left
    assert report(db)["pumps"] == len(IDS)
