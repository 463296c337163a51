"""The workbook is written by openpyxl, and read back here by calamine."""

import csv
import io
from datetime import date, datetime

import pytest
from python_calamine import CalamineWorkbook

from support.fleet import NOW_S, deliver, flagged, forecast, heatcast, report
from support.page import sheet_rows

NAMES = ["007", "-North", "=1+1", "#N/A", "2027-01", "1e3", "a\x07b\x1b", "a_x0041_", "Zürich Süd"]
NAMES += ["<r><t>rich</t></r>", "https://grid.example"]


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW_S)
    db = str(tmp_path / "fleet.db")
    deliver(db, *(forecast(f"00{number}", name) for number, name in enumerate(NAMES)))
    (tmp_path / "capacities.csv").write_text("feeder,capacity_kw,other_load_kw\n007,92.5,12.5\n")
    return "--db", db, "--capacities", tmp_path / "capacities.csv"


def sheets(path):
    book = CalamineWorkbook.from_path(path)
    tables = {name: sheet_rows(book, name) for name in book.sheet_names}
    return {
        name: [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        for name, rows in tables.items()
    }


def test_numbers_are_numbers_dates_are_dates_and_names_are_text(options, tmp_path):
    heatcast("report", *options, "--xlsx", tmp_path / "out.xlsx")
    book, expected = sheets(tmp_path / "out.xlsx"), report(*options[1:])["feeders"][0]
    for name, rows_each in (("Feeders", 1), ("Months", 12), ("Week", 168), ("Pumps", 1)):
        assert sorted(row["feeder"] for row in book[name]) == sorted(NAMES * rows_each)

    feeder, without_capacity, *_ = book["Feeders"]
    columns = "capacity_kw", "other_load_kw", "planning_peak_kw", "planning_headroom_kw", "verdict"
    assert [feeder[column] for column in columns] == [92.5, 12.5, 4, 76, "ok"]
    assert without_capacity["planning_headroom_kw"] == ""
    month = book["Months"][1]
    assert month["month"] == date.fromisoformat(f"{expected['months'][1]['month']}-01")
    assert month["mean_kwh"] == 1000
    # calamine gives a midnight as a date.
    hour = next(i for i, row in enumerate(book["Week"]) if isinstance(row["time"], datetime))
    assert f"{book['Week'][hour]['time'].isoformat()}Z" == expected["week"][hour]["time"]
    assert [(row["pump_id"], row["year_kwh"]) for row in book["Pumps"][:2]] == [
        ("000", 12000),
        ("001", 12000),
    ]
    assert any("climate alone" in row["note"] for row in book["Notes"])


def test_a_pumps_months_and_times_are_dates(tmp_path):
    at_s = 1_700_000_000
    deliver(db := str(tmp_path / "fleet.db"), forecast("a", at_s=at_s))
    heatcast("report", "--db", db, "--xlsx", tmp_path / "out.xlsx")
    (pump,) = sheets(tmp_path / "out.xlsx")["Pumps"]
    assert pump["issued_at"] == pump["stale_since"] == datetime(2023, 11, 14, 22, 13, 20)
    deliver(db, flagged(forecast("a"), 345))
    heatcast("report", "--db", db, "--xlsx", tmp_path / "out.xlsx")
    (pump,) = sheets(tmp_path / "out.xlsx")["Pumps"]
    assert pump["flagged_month"].day == pump["flagged_since"].day == 1


def test_the_csv_has_the_overviews_own_figures(options):
    row = next(csv.DictReader(io.StringIO(heatcast("report", *options, "--csv", notes=False))))
    columns = "planning_peak_kw", "planning_peak_hour", "planning_headroom_kw", "verdict"
    assert [row[column] for column in columns] == ["4.0", "7", "76.0", "ok"]


def test_a_fleet_without_pumps_gives_a_workbook_too(tmp_path):
    deliver(db := str(tmp_path / "fleet.db"))
    heatcast("report", "--db", db, "--xlsx", tmp_path / "out.xlsx")
    assert sheets(tmp_path / "out.xlsx")["Feeders"] == []


def test_a_failure_leaves_every_file_as_it_was(options, tmp_path, monkeypatch):
    def refusal(out, *more):
        return heatcast("report", *options, *more, "--xlsx", out, exit_code=1)

    def full_disk(_descriptor):
        raise OSError(28, "No space left on device")

    (out := tmp_path / "out.xlsx").write_bytes(b"former")
    assert "must end in .xlsx" in refusal(options[1])
    assert "which this report reads" in refusal(out, "--feeders", out)
    assert "No such file or directory" in refusal(tmp_path / "absent" / "out.xlsx")
    monkeypatch.setattr("os.fsync", full_disk)
    assert f"cannot write {out}: No space left" in refusal(out)
    assert out.read_bytes() == b"former"
    assert not list(tmp_path.glob(".out*"))
