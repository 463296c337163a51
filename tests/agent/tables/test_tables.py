import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from heatcast.core.errors import InputFileError
from heatcast.operator.grid.tables import GridFiles
from heatcast.tables.base.names import stated_unit
from heatcast.tables.formats.opening import open_table


def names(tmp_path, text, streamed=False):
    (tmp_path / "t.csv").write_text(text)
    table = open_table(tmp_path / "t.csv", ["feeder", "kw"], streamed=streamed)
    return [name for _, name in table.cells("feeder")]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("streamed", [False, True])
def test_a_row_that_starts_with_a_hash_is_data_unless_it_reads_as_a_comment(tmp_path, streamed):
    rows = "#12 Mill Rd,1\n# 7 High St,2\n#North,3\n# T5,100\n#a remark\n#a remark,\n## x,1\nT1,4\n"
    found = names(tmp_path, f"feeder,kw\n{rows}", streamed)
    assert found == ["#12 Mill Rd", "# 7 High St", "#North", "T1"]


@pytest.mark.parametrize(
    "top", ["# feeder,kw", "# Columns: id, feeder, kw\nfeeder,kw", "Feeder,kW,12\nfeeder,kw"]
)
def test_the_header_is_told_from_what_mentions_its_names(tmp_path, top):
    assert names(tmp_path, f"{top}\nT1,4\n") == ["T1"]


@pytest.mark.parametrize(
    ("title", "signal", "unit"),
    [
        ("Active energy Wh (C)", "energy", "Wh"),
        ("Usage(Real energy in kilowatt-hours)", "counter", "kWh"),
        ("kWh_heat_pump", "energy", "kWh"),
        ("Last [kWh/h]", "power", "kW"),
        ("Last [kWh/h]", "energy", None),
        ("P (W)", "power", "W"),
        ("Phase W", "power", None),
        ("Whole house", "energy", None),
        ("Outside ℉", "outdoor_temp", "F"),
        ("Temp degF", "outdoor_temp", "F"),
        ("Sensor F", "outdoor_temp", None),
        ("TG (0,1 ºC)", "flow_temp", "0.1C"),
    ],
)
def test_the_unit_in_a_name(title, signal, unit):
    assert stated_unit(title, signal) == unit


def test_capacities_from_a_workbook_in_another_unit(tmp_path):
    rows = [["Our grid"], [], ["Feeder", "Capacity (MW)"], ["#12 Mill Rd", 0.25], [7, 0.1]]
    grid = GridFiles(workbook(tmp_path / "c.xlsx", Notes=[["none"]], Grid=rows)).read()
    found = {grid.names[key]: kw for key, kw in grid.capacities_kw.items()}
    assert found == {"#12 Mill Rd": 250, "7": 100}


def test_a_workbooks_dates_and_times(tmp_path):
    rows = [["a", "b"], [date(2025, 1, 2), time(0, 15)], [datetime(2025, 1, 2, 0, 59, 59, 999000)]]
    table = open_table(workbook(tmp_path / "t.xlsx", One=rows), ["a"])
    assert list(table.cells("a")) == [(2, "2025-01-02"), (3, "2025-01-02 01:00:00")]
    assert list(table.cells("b")) == [(2, "00:15:00"), (3, "")]


def test_no_sheet_is_passed_over_in_silence(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Jan=[["a", "b"], [1, 2]], Feb=[["a", "b"], [3, 4]])
    with pytest.raises(InputFileError, match="sheets 'Jan' and 'Feb'"):
        open_table(path, ["a"])


def test_what_is_no_workbook_is_named(tmp_path):
    (tmp_path / "text.xlsx").write_text("a,b\n1,2\n")
    with zipfile.ZipFile(tmp_path / "zip.xlsx", "w") as archive:
        archive.writestr("a.txt", "a")
    for name in ("text.xlsx", "zip.xlsx"):
        with pytest.raises(InputFileError, match="as a workbook"):
            open_table(tmp_path / name, ["a"])
