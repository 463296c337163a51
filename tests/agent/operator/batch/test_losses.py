"""Worse readings never replace better ones, and a run that has lost most of them stops."""

import time

import pytest

from heatcast.core.timestamps import iso
from heatcast.operator.db import schema
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import T0
from support.fleet import deliver, forecast, real_forecast, report
from support.meters import DAY_S, HOURS, ZURICH, batch, read, rows, stored, write

pytestmark = pytest.mark.usefixtures("one_process")

LATER_S = T0 + DAY_S
WORSE = {
    "are missing": "",
    "cannot be right": rows("a", 0.001),
    "show only 33% of the load": rows("a", 1 / 3),
    "cover only": rows("a", hours=HOURS[-240:]),
    "end on 2025-12": rows("a", hours=HOURS[: 45 * 24]),
}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "meters"


def run(folder, db, readings, *options, ids="ab", **keywords):
    write(folder, ids, readings)
    return batch(folder, db, *options, **keywords)


def test_a_pump_keeps_its_forecast_until_its_readings_are_back(folder, db, caplog):
    run(folder, db, rows("a") + rows("b"))
    before = stored(db)["a"]
    assert "so unchanged: 1" in run(folder, db, rows("b"), at_s=LATER_S, exit_code=3)
    assert "'a': the newer readings are missing" in caplog.text
    assert stored(db)["a"] == before
    assert stored(db)["b"]["issued_at"] == iso(LATER_S)
    assert [(p["pump_id"], p["finding"]) for p in report(db)["with_findings"]] == [("a", "worse")]
    page = create_app(PageSettings(db), time.time).test_client().get("/pump/a").text
    assert "are missing" in page

    run(folder, db, rows("a") + rows("b"), at_s=LATER_S)
    assert stored(db)["a"]["issued_at"] == iso(LATER_S)
    assert report(db)["with_findings"] == []


def test_a_run_that_lost_most_of_its_readings_stops(folder, file_db, caplog):
    run(folder, file_db, rows("a"), ids="a")
    before = stored(file_db), read(file_db, schema.measured)
    for reason, readings in WORSE.items():
        output = run(folder, file_db, readings, at_s=LATER_S, exit_code=1)
        assert "1 of 1 devices have worse readings" in output
        assert f"the newer readings {reason}" in caplog.text
        assert (stored(file_db), read(file_db, schema.measured)) == before


def test_the_options_store_the_rest_or_everything(folder, file_db):
    run(folder, file_db, rows("a"), ids="a")
    before = stored(file_db)["a"]
    run(folder, file_db, rows("a", 1 / 3) + rows("b"), "--partial", exit_code=3)
    assert stored(file_db)["a"] == before
    assert stored(file_db)["b"]["months"] == before["months"]
    run(folder, file_db, rows("a", 1 / 3) + rows("b"), "--replace")
    assert stored(file_db)["a"]["months"][1]["mean_kw"] < 0.5 * before["months"][1]["mean_kw"]
    assert report(file_db)["with_findings"] == []


def test_a_shorter_export_or_a_mended_one_replaces(folder, file_db):
    run(folder, file_db, rows("a", 2) + rows("b"))
    run(folder, file_db, rows("a") + rows("b", hours=HOURS[25 * 24 :]), at_s=LATER_S)
    assert {each["issued_at"] for each in stored(file_db).values()} == {iso(LATER_S)}


def test_a_kept_pump_moves_with_the_list_and_grows_quiet(folder, file_db):
    run(folder, file_db, rows("a"), ids="a")
    write(folder, [], "", f"a,{ZURICH},T2,\n")
    batch(folder, file_db, "--partial", at_s=T0 + 50 * DAY_S, exit_code=3)
    (feeder,) = report(file_db)["feeders"]
    assert feeder["feeder"] == "T2"
    assert any("without a reading for 45 days" in doubt["text"] for doubt in feeder["ledger"])


def test_no_readings_do_not_replace_those_of_a_silent_gateway(folder, db):
    deliver(db, forecast("a", at_s=T0 - 30 * DAY_S, history_days=400))
    run(folder, db, "", ids="a")
    assert [row.source for row in read(db, schema.pump)] == ["gateway"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_gateway_that_lost_its_history_keeps_its_forecast(db, step):
    known = forecast("a", at_s=T0)
    for message in [known, real_forecast("a", at_s=LATER_S, status="no_readings")][::step]:
        deliver(db, message)
    assert stored(db)["a"]["issued_at"] == known["issued_at"]
    deliver(db, forecast("a", at_s=LATER_S + DAY_S))
    assert stored(db)["a"]["issued_at"] == iso(LATER_S + DAY_S)
