"""What a batch could not count stays known until its dataset is mended."""

import pytest

from heatcast.operator.db import dataset_gaps, forecasts
from heatcast.operator.db.database import FleetDatabase
from support import T0
from support.meters import DAY_S, HOURS, batch, rows, write
from support.page import page_of

pytestmark = pytest.mark.usefixtures("one_process")
WEEK = [hour for hour in HOURS if T0 - 7 * DAY_S <= hour[0] < T0]


def gaps(db):
    with FleetDatabase(db) as database, database.transaction() as connection:
        return dataset_gaps.read(connection)


def unlisted(db):
    return [[meter.id for meter in each.unlisted] for each in gaps(db)]


def run(folder, db, listed, read, exit_code=3):
    write(folder, listed, "".join(rows(each, hours=WEEK) for each in read))
    batch(folder, db, exit_code=exit_code)


def test_unlisted_meters_and_unreadable_files_are_kept(tmp_path, db):
    folder = tmp_path / "meters"
    spike = [*WEEK[:50], (WEEK[50][0], 400, 0), *WEEK[51:]]
    write(folder, ["a"], rows("a") + rows("large", 3, spike) + rows("in-wh", 1000, WEEK))
    (folder / "readings-2.parquet").write_text("cut off")
    batch(folder, db, exit_code=3)
    (found,) = gaps(db)
    peak_kw = 3 * max(kwh for _, kwh, _ in WEEK[:50] + WEEK[51:])
    assert {meter.id: meter.peak_kw for meter in found.unlisted} == {
        "large": pytest.approx(peak_kw),
        "in-wh": None,
    }
    assert (found.folder, found.pump_ids) == (str(folder), {"a"})
    assert ["readings-2.parquet" in text for text in found.unreadable_files] == [True]


def test_only_a_run_of_the_same_devices_replaces_them(tmp_path, db):
    run(tmp_path / "north", db, "abc", "abcx")
    run(tmp_path / "north", db, "de", "dey")  # another dataset, by way of the same folder
    run(tmp_path / "mended", db, "a", "a", exit_code=0)
    assert unlisted(db) == [["x"], ["y"]]
    run(tmp_path / "north-next-month", db, "abc", "abcz")
    assert unlisted(db) == [["y"], ["z"]]
    run(tmp_path / "north", db, "d", "d", exit_code=0)
    assert unlisted(db) == [["z"]]


def test_a_meter_is_no_gap_while_it_counts_as_a_pump(tmp_path, file_db):
    def retire(pump_id, at_s):
        with FleetDatabase(file_db) as database:
            forecasts.retire(database, [pump_id], at_s)

    run(tmp_path / "north", file_db, "a", "axyz")
    write(tmp_path / "south", "xy")
    batch(tmp_path / "south", file_db, at_s=T0 - 3 * DAY_S)
    assert unlisted(file_db) == [["z"]]
    assert "devices.csv does not list it" in page_of(file_db, "/?q=z", T0).text
    retire("x", T0 - 2 * DAY_S)  # but it has been read since
    retire("y", T0)
    assert unlisted(file_db) == [["x", "z"]]
    retire("a", T0)
    assert unlisted(file_db) == []
