import re
import zipfile
from datetime import date, datetime, time
from functools import reduce

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from heatcast.core.errors import InputFileError
from heatcast.operator.grid.tables import GridFiles
from heatcast.tables.formats.opening import open_table


def workbook(path, epoch=WINDOWS_EPOCH, **sheets):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def rewrite(path, *changes):
    """Replace patterns in a workbook's parts, to get what openpyxl does not write."""
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name).decode() for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, text in parts.items():
            new.writestr(
                name, reduce(lambda so_far, change: re.sub(*change, so_far), changes, text)
            )
    return path


def column(path, name, *others):
    return [text for _, text in open_table(path, [name, *others]).cells(name)]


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


def test_a_password_and_a_hidden_sheet_are_named(tmp_path):
    (tmp_path / "locked.xlsx").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504))
    with pytest.raises(InputFileError, match="has a password"):
        open_table(tmp_path / "locked.xlsx", ["a"])
    path = workbook(tmp_path / "t.xlsx", Data=[["a", "b"], [1, 2]])
    rewrite(path, ('(name="Data".*?)"visible"', r'\1"hidden"'))
    with pytest.raises(InputFileError, match="Hidden sheets are not read: 'Data'"):
        open_table(path, ["a"])


UNHEADED = [["Meter 7"], ["time", "kWh"], ["2025-01-02 00:00", 1], ["2025-01-02 01:00", 2, -3]]


@pytest.mark.parametrize("others", [[], ["kWh"]])
def test_a_column_without_a_heading_is_read_by_its_number(tmp_path, caplog, others):
    (tmp_path / "t.csv").write_text("\n".join(",".join(map(str, row)) for row in UNHEADED))
    for path in (workbook(tmp_path / "t.xlsx", One=UNHEADED), tmp_path / "t.csv"):
        assert column(path, "#3", *others) == ["", "-3"]
    assert not caplog.records


def test_a_column_without_a_heading_is_not_passed_over_in_silence(tmp_path, caplog):
    table = open_table(workbook(tmp_path / "t.xlsx", One=UNHEADED), ["kWh"], streamed=True)
    assert list(table.cells("kWh")) == list(table.cells("kWh")) == [(3, "1"), (4, "2")]
    (warning,) = caplog.messages
    assert "column C has values but no heading" in warning


def test_autumns_extra_hour_without_a_heading_stops_a_table_of_days(tmp_path):
    rows = [["day", "00:00", "01:00"], ["2025-10-25", 1, 1], ["2025-10-26", 1, 1, 1]]
    with pytest.raises(InputFileError, match="column D has values but no heading, as in row 3"):
        open_table(workbook(tmp_path / "t.xlsx", One=rows), ["*"])


@pytest.mark.parametrize(("line", "warnings"), [(2**20, 1), (2**20 + 1, 0)])
def test_rows_at_and_past_excels_last_are_read(tmp_path, caplog, line, warnings):
    path = workbook(tmp_path / "t.xlsx", One=[["a", "b"], [1, 2], [3, 4]])
    rewrite(path, ('r="([AB]?)3"', rf'r="\g<1>{line}"'))
    assert list(open_table(path, ["a"]).cells("b")) == [(2, "2"), (line, "4")]
    assert caplog.text.count("may have cut off the rest") == warnings


def test_a_strict_workbook_is_read(tmp_path):
    path = workbook(tmp_path / "t.xlsx", One=[["a", "b"], [111, 0.5], [222, 1], [333, 2]])
    rewrite(
        path,
        (
            r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006",
            r"purl.oclc.org/ooxml/\1",
        ),
        ("<workbook ", '<workbook conformance="strict" '),
        (r"<workbookPr\b", '<workbookPr dateCompatibility="0"'),
        ('t="n"><v>111', 't="d"><v>2025-01-02T00:14:59.99999979045242400'),
        ('t="n"><v>222', 't="d"><v>00:30:00.0000000000000'),
        ('t="n"><v>333', 't="d"><v>1899-12-30T00:45:00'),
    )
    assert column(path, "a") == ["2025-01-02 00:15:00", "00:30:00", "00:45:00"]


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_times_of_day_from_24_00_on(tmp_path, epoch):
    rows = [["a", "b"], [time(6)], [time(12)], [time(18)], [date(2025, 1, 2)]]
    path = workbook(tmp_path / "t.xlsx", epoch, One=rows)
    rewrite(path, (">0.5<", ">1<"), (">0.75<", f">{25 / 24}<"))
    assert column(path, "a") == ["06:00:00", "24:00:00", "25:00:00", "2025-01-02"]


FORMULAS = [["a", "b", "c"], ["x", 1, "=B2*2"], ["y", 2, "=B3*2"]]


@pytest.mark.parametrize("saved", ["", "<v/>", "<v>0</v>"])
def test_formulas_without_values_are_refused_where_they_are_needed(tmp_path, caplog, saved):
    path = rewrite(workbook(tmp_path / "t.xlsx", One=FORMULAS), ("</f>.*?</c>", f"</f>{saved}</c>"))
    with pytest.raises(InputFileError, match="cell C2 has a formula without a saved value"):
        column(path, "c")
    assert column(path, "b") == ["1", "2"]
    assert "count as empty" in caplog.text


def test_formulas_saved_by_excel_give_their_values(tmp_path, caplog):
    path = workbook(tmp_path / "t.xlsx", One=[*FORMULAS, ["z", 3, "=B4*2"]])
    rewrite(
        path,
        (' fullCalcOnLoad="1"', ""),
        ('"C2">.*?</c>', '"C2"><f>B2*2</f><v>2</v></c>'),
        ('"C3">.*?</c>', '"C3"><f>B3*0</f><v>0</v></c>'),
        ('"C4">.*?</c>', '"C4" t="str"><f>""</f><v></v></c>'),
    )
    assert column(path, "c") == ["2", "0", ""]
    assert not caplog.records


def test_one_total_without_a_value_is_a_gap(tmp_path, caplog):
    rows = [["a", "b"], ["x", 1], ["Total", "=SUM(B2:B2)"]]
    assert column(workbook(tmp_path / "t.xlsx", One=rows), "b") == ["1", ""]
    assert "cell B3 has a formula" in caplog.text
