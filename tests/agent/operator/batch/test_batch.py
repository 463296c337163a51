"""`heatcast batch`, from a folder of meter data to the operator's database."""

import gzip
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from distributed import LocalCluster, WorkerPlugin

from heatcast.core.timestamps import iso
from heatcast.operator.db import schema
from support import T0
from support.fleet import NOW_S, deliver, heatcast, real_forecast, report
from support.gateway import ENERGY, NO_DELAY, OUTDOOR, STAMPED
from support.meters import DAY_S, HEADER, HOURS, ZURICH, batch, read, rows, stored, write

pytestmark = pytest.mark.usefixtures("one_process")  # but for the tests of cores and clusters


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "meters").mkdir()
    return tmp_path / "meters"


def test_the_figures_are_a_gateways(new_gateway, folder, file_db):
    gateway = new_gateway(
        ENERGY, OUTDOOR | STAMPED, pump={"feeder": "T1", "design_temp_c": -15}, forecast=NO_DELAY
    )
    gateway.replay(
        *(
            (5e5, topic, {"ts": start_s, "v": value})
            for start_s, kwh, temp_c in HOURS
            for topic, value in (("e", kwh), ("out", temp_c))
        )
    )
    expected = json.loads(gateway.cli("forecast", "--json", "--at", iso(T0)))
    write(folder, [], rows("p1"), f"p1,{ZURICH},T1,-15\n")
    batch(folder, file_db)
    assert expected["last_month"]["audit"]
    no_gateway = {"gateway_id": "", "sequence": 0, "next_due_at": None, "earlier_months": []}
    assert stored(file_db)["p1"] == expected | no_gateway


def test_nothing_after_the_issue_time_is_used(folder, file_db, caplog):
    at_s = T0 + 1800  # halfway through a row
    write(folder, ["a"], rows("a", hours=[hour for hour in HOURS if hour[0] < T0]))
    batch(folder, file_db, at_s=at_s)
    expected = stored(file_db)
    write(folder, ["a"], rows("a", hours=[h if h[0] < T0 else (h[0], -1, 99) for h in HOURS]))
    batch(folder, file_db, at_s=at_s)
    assert not caplog.text
    assert stored(file_db) == expected


@pytest.mark.parametrize("readings", [None, "", HEADER])
def test_devices_without_readings_are_typical_pumps(folder, db, readings):
    write(folder, ["a", "b"])
    if readings is not None:
        (folder / "readings.csv").write_text(readings)
    assert "taken as typical pumps: 2" in batch(folder, db)
    (feeder,) = report(db)["feeders"]
    assert (feeder["feeder"], feeder["pumps"]) == ("T1", 2)
    assert feeder["peak_kw"] > 2


def test_ids_stay_as_the_utility_writes_them(folder, db):
    ids = ["007", "7", "CH 1018/0042", "Zähler_1"]
    write(folder, ids, "".join(rows(each, hours=HOURS[-200:]) for each in ids))
    batch(folder, db)
    assert {name: each["status"] for name, each in stored(db).items()} == dict.fromkeys(ids, "live")


def test_bad_devices_are_named_and_stay_on_their_feeder(folder, file_db, caplog):
    readings = rows("good") + rows("in-wh", 1000) + rows("at-sea") + rows("typo") + rows("42")
    write(
        folder,
        ["good", "in-wh", "typo", "0042"],
        readings + f"typo,{iso(T0 - 90 * DAY_S)},1.5 kWh,\n",
        "at-sea,147,8.6,Europe/Zurich,T1,\n",
    )
    assert "Errors, named above: 4" in batch(folder, file_db, exit_code=3)
    for expected in (
        "rows are over 500 kW (is it in Wh?)",
        "devices.csv, line 6: latitude: must be",
        f"line {5 * len(HOURS) + 2}: cannot read '1.5 kWh' in column 'energy_kwh'",
        "'42' has readings but is not in devices.csv, which has '0042'",
    ):
        assert expected in caplog.text
    found = stored(file_db)
    assert found["at-sea"]["months"] == found["good"]["months"]
    assert found["in-wh"]["months"] == found["0042"]["months"]
    (finding,) = found["in-wh"]["basis"]["findings"]
    assert (finding["cause"], finding["ongoing"]) == ("refused", True)
    assert report(file_db)["feeders"][0]["pumps"] == 5


def test_a_glitch_is_a_gap(folder, file_db, caplog):
    glitch = (HOURS[500][0], -3, HOURS[500][2])
    gap = (HOURS[500][0], float("nan"), HOURS[500][2])
    readings = [
        rows(name, hours=[*HOURS[:500], hour, *HOURS[501:]])
        for name, hour in (("a", glitch), ("b", gap))
    ]
    write(folder, ["a", "b"], "".join(readings))
    batch(folder, file_db)
    assert "'a': the readings of 1 hour are negative" in caplog.text
    found = stored(file_db)
    assert found["a"]["months"] == found["b"]["months"]
    assert [each["cause"] for each in found["a"]["basis"]["findings"]] == ["negative"]


def test_every_part_is_read_or_named(folder, file_db, caplog):
    write(folder, ["a", "b"])
    parts = folder / "readings"
    parts.mkdir()
    (parts / "a.csv").write_text(HEADER + rows("a") + rows("b", hours=HOURS[900:]))
    (parts / "b.csv.gz").write_bytes(
        gzip.compress((HEADER + rows("b", hours=HOURS[:900])).encode())
    )
    (parts / "_SUCCESS").touch()
    (parts / "c.xlsx").touch()
    (parts / "empty.csv").touch()
    (parts / "d.parquet").write_text("cut off")
    batch(folder, file_db, exit_code=3)
    assert "c.xlsx as a workbook" in caplog.text
    assert "d.parquet" in caplog.text
    assert "empty.csv holds no readings" in caplog.text
    found = stored(file_db)
    assert found["a"]["months"] == found["b"]["months"]


def test_a_run_that_fails_changes_nothing(folder, file_db):
    write(folder, ["a"], rows("a"))
    batch(folder, file_db)
    before = stored(file_db)
    (folder / "readings.csv").write_text("device_id,time,kw\na,2026-01-01,1\n")
    assert "has no column 'energy_kwh'" in batch(folder, file_db, exit_code=1)
    assert stored(file_db) == before


def test_running_again_replaces_even_later_forecasts(folder, db):
    write(folder, ["a"], rows("a"))
    batch(folder, db)
    write(folder, ["a"], rows("a", 2))
    batch(folder, db, at_s=T0 - 20 * DAY_S)
    forecast = stored(db)["a"]
    assert forecast["issued_at"] == iso(T0 - 20 * DAY_S)
    first = {"issued_at": forecast["issued_at"], "months": forecast["months"][:1]}
    assert [json.loads(row.message) for row in read(db, schema.first_forecast)] == [first]
    assert [row.month for row in read(db, schema.past_month)] == ["2025-11"]


@pytest.mark.parametrize("gateway_first", [True, False])
def test_only_a_live_gateway_outranks_meter_data(folder, db, gateway_first):
    def live(pump_id, **basis):
        message = real_forecast(pump_id, at_s=NOW_S - DAY_S)
        return message | {"basis": message["basis"] | basis}

    wrong = {"days": 9, "reads": "too_low", "ongoing": True}
    sent = [
        live("live", last_reading_at=iso(NOW_S - 11 * DAY_S)),  # it holds ten days back
        live("new", last_reading_at=None),
        live("back-after-a-year", last_reading_at=iso(NOW_S - 365 * DAY_S)),
        live("wrong-unit", last_reading_at=iso(NOW_S - DAY_S), implausible=wrong),
        real_forecast("silent", at_s=NOW_S - 4 * DAY_S),
        real_forecast("no-sensors", status="no_readings"),
        real_forecast("no-data-at-all", status="no_readings"),
    ]
    hours = [(NOW_S // 3600 * 3600 - 3600 * back, 1, 5) for back in range(1, 200)]
    ids = [each["pump_id"] for each in sent]
    write(folder, ids, "".join(rows(each, hours=hours) for each in ids[:-1]))
    steps = [lambda: deliver(db, *sent), lambda: batch(folder, db, at_s=NOW_S)]
    for step in steps if gateway_first else reversed(steps):
        step()
    assert {row.id: row.source for row in read(db, schema.pump)} == {
        "live": "gateway",
        "new": "meter",
        "back-after-a-year": "meter",
        "wrong-unit": "meter",
        "silent": "meter",
        "no-sensors": "meter",
        "no-data-at-all": "gateway",
    }
    assert report(db)["conflicts"] == []


def test_a_gateways_first_forecast_of_the_month_is_kept(folder, db):
    deliver(db, real_forecast("a", at_s=T0))
    write(folder, ["a"])
    batch(folder, db, at_s=T0 - DAY_S)
    assert [row.gateway_id for row in read(db, schema.first_forecast)] == ["gw-1"]


def test_a_time_without_a_zone_is_the_devices(folder, file_db):
    command = ["batch", folder, "--db", file_db, "--at"]
    write(folder, ["a"])
    assert "as of 2025-12-31 23:00 UTC" in heatcast(*command, "2026-01-01")
    assert "in the future" in heatcast(*command, "2099-01-01", exit_code=1)
    write(folder, ["a"], extra_rows="b,53,-2,Europe/London,T2,\n")
    assert "add Z or an offset" in heatcast(*command, "2026-01-01", exit_code=1)


def test_cores_and_a_cluster_that_loses_a_worker_give_the_same(folder, tmp_path):
    ids = [f"m{number}" for number in range(10)]
    write(folder, ids, "".join(rows(each, 1 + number) for number, each in enumerate(ids)))
    alone, cores, cluster = (str(tmp_path / name) for name in ("alone", "cores", "cluster"))
    batch(folder, alone)

    script = (
        "import sys; from heatcast.cli.main import main; main(standalone_mode=False)\n"
        "assert not {'torch', 'catboost', 'polars', 'heatcast_trainer'} & set(sys.modules)"
    )
    words = ["batch", folder, "--db", cores, "--at", iso(T0)]
    subprocess.run([sys.executable, "-c", script, *words], check=True)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as workers, workers.get_client() as client:

        class KillOneWorker(WorkerPlugin):
            """Once, when a worker holds a result that nobody has fetched."""

            def transition(self, key, start, finish, **_):
                if (start, finish) == ("executing", "memory"):
                    with suppress(FileExistsError):
                        (tmp_path / "killed").touch(exist_ok=False)
                        os.kill(os.getpid(), signal.SIGKILL)

        client.register_plugin(KillOneWorker())
        batch(folder, cluster, "--scheduler", workers.scheduler_address)
        assert (tmp_path / "killed").exists()
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert stored(alone) == stored(cores) == stored(cluster)
