"""Requests to connect, and homes. Each known pump peaks at 4 kW."""

import math
from datetime import UTC, datetime

import pytest
from python_calamine import CalamineWorkbook

from heatcast.core.errors import HeatcastError
from heatcast.operator.grid.requests import read_requests
from heatcast.operator.report import ledger
from support.fleet import NOW_S, deliver, forecast, heatcast, report
from support.page import sheet_rows

NAMEPLATES = "request_id,feeder,heat_kw,electric_kw,heater_kw\n"


@pytest.fixture
def options(file_db, tmp_path, monkeypatch):
    """Writes the tables, for two pumps on A and one on B, and gives the options that name them."""
    pumps = [forecast("a1", "A"), forecast("a2", "A"), forecast("b1", "B")]
    for pump in pumps:  # Their steep peak is then not passed on to requested pumps.
        pump["response"]["own_shape"] = False
    monkeypatch.setattr(ledger, "_WITHOUT_HOURS", 0)  # That is no flaw of theirs here.
    deliver(file_db, *pumps)

    def write(capacities, requests="", more_columns=""):
        header = f"feeder,parent,capacity_kw,other_load_kw{more_columns}\n"
        (tmp_path / "capacities.csv").write_text(header + capacities)
        (tmp_path / "requests.csv").write_text(NAMEPLATES + requests)
        asked = ["--requests", tmp_path / "requests.csv"] if requests else []
        return ["--capacities", tmp_path / "capacities.csv", *asked]

    return write


def outcomes(found):
    return [(each["fits"], each["limited_by"], each["reason"]) for each in found["requests"]]


def by_name(found):
    return {each["feeder"]: each for each in found["feeders"]}


def test_each_request_that_fits_reserves_its_load_on_all_above_it(file_db, options):
    requests = "1,A,8,3,9\n2,b,8,3,9\n3,B,8,3,0\n"
    found = report(file_db, *options("T,,34,\nA,T,90,0\nB,T,90,0\n", requests))
    assert outcomes(found) == [(True, "T", None), (False, "T", "over"), (True, "T", None)]
    first, second, third = (each["headroom_kw"] for each in found["requests"])
    assert second < 0 < third < first < by_name(found)["T"]["headroom_kw"] == 22
    assert [each["request_id"] for each in found["requests"]] == ["1", "2", "3"]


def test_alone_on_a_feeder_a_pump_takes_its_nameplates(file_db, options):
    capacities = "C,,100,0\nD,,100,0\nE,,100,0\n"
    found = report(file_db, *options(capacities, "1,C,8,3,9\n2,D,8,3,0\n3,E,120,40,30\n"))
    taken_kw = [100 - each["headroom_kw"] for each in found["requests"]]
    assert taken_kw == pytest.approx([12, 3, 70], abs=0.1)


def test_as_many_typical_pumps_fit_as_there_is_room_for(file_db, options):
    requests = "".join(f"{number},A,,,\n" for number in range(8))
    found = report(file_db, *options("T,,45,\nA,T,90,0\nB,T,90,0\n", requests))
    room = by_name(found)["A"]["room_for_pumps"]
    assert 1 < room < 8
    assert [each["fits"] for each in found["requests"]] == [True] * room + [False] * (8 - room)


@pytest.mark.parametrize(
    ("above", "reason"),
    [("S,,11,", "over"), ("S,,,", "unknown"), ("S,,900,\nX,S,50,", "unknown")],
)
def test_nothing_fits_below_an_asset_that_is_over_or_unknown(file_db, options, above, reason):
    capacities = f"{above}\nT,S,500,\nA,T,90,0\nB,T,90,0\n"
    found = report(file_db, *options(capacities, "1,A,2,0.5,0\n2,B,,,\n"))
    assert outcomes(found) == [(False, "S", reason)] * 2


def test_nothing_fits_on_a_feeder_without_a_capacity(file_db, options):
    assert outcomes(report(file_db, *options("A,,90,0\n", "1,B,8,3,0\n"))) == [
        (False, "B", "unknown")
    ]


def test_what_is_left_must_cover_what_the_data_may_hide(file_db, options):
    tables = options("T,,40,0,25\nA,T,90,0,\nB,T,90,0,\n", "1,A,8,3,0\n", ",spare kW")
    found = report(file_db, *tables)
    assert by_name(found)["A"]["verdict"] == "ok"
    assert outcomes(found) == [(False, "T", "in_doubt")]
    assert 0 < found["requests"][0]["headroom_kw"] < found["requests"][0]["unaccounted_kw"]
    assert "but its data may hide 25" in heatcast("report", "--db", file_db, *tables)


def test_a_request_must_fit_the_scenario_and_the_worst_spell(file_db, options):
    tables = options("A,,13,0\nB,,90,0\n", "1,A,8,3,0\n2,A,8,3,0\n")

    def fits(*what_if):
        return [each["fits"] for each in report(file_db, *tables, *what_if)["requests"]]

    assert fits() == fits("--temp", 12) == [True, False]
    assert fits("--temp", -28) == fits("--add", "A=1") == [False, False]


def test_room_and_requests_end_with_the_homes(file_db, options):
    tables = options("T,,900,,\nA,T,400,0,3\nB,T,400,0,9\n", "1,A,,,\n2,A,8,3,0\n", ",homes")
    found = report(file_db, *tables)
    left = {name: (f["homes_left"], f["room_for_pumps"]) for name, f in by_name(found).items()}
    assert left == {"T": (9, 9), "A": (1, 1), "B": (8, 8)}
    assert outcomes(found) == [(True, "A", None), (False, "A", "no_homes_left")]


def test_growth_reaches_a_street_without_pumps_but_ends_with_its_homes(file_db, options):
    tables = options("New,,60,0,100\nFew,,60,0,3\nBlank,,60,0,\n", more_columns=",homes")
    found = by_name(report(file_db, *tables, "--growth", 2))
    years = math.log(1 - (found["New"]["room_for_pumps"] + 1) / 100) / math.log(0.98)
    year = datetime.fromtimestamp(NOW_S + years * 365.25 * 86400, UTC).year
    assert years > 2
    assert found["New"]["over_in_year"] == pytest.approx(year, abs=1)
    assert found["Few"]["over_in_year"] is found["Blank"]["over_in_year"] is None


def test_the_terminal_and_the_workbook_have_the_answers(file_db, options, tmp_path):
    command = "report", "--db", file_db, *options("A,,14,0\nB,,90,0\n", "=1,A,8,3,0\n007,A,8,3,9\n")
    *_, first, second = heatcast(*command).splitlines()
    assert first.split()[:6] == ["=1", "A", "described", "yes", "It", "leaves"]
    assert "no" in second.split()
    assert second.endswith("kW over its capacity.")
    heatcast(*command, "--xlsx", tmp_path / "out.xlsx")
    rows = sheet_rows(CalamineWorkbook.from_path(tmp_path / "out.xlsx"), "Requests")
    assert [row[:2] for row in rows] == [["request_id", "feeder"], ["=1", "A"], ["007", "A"]]
    assert "no place for --requests" in heatcast(*command, "--csv", exit_code=1)


def test_unknown_feeders_are_named(file_db, options):
    tables = options("A,,14,0\n", "1,A,,,\n2,Mill,,,\n3,Farm,,,\n")
    text = heatcast("report", "--db", file_db, *tables, exit_code=1)
    assert all(part in text for part in ("requests.csv, line 3", "'Mill'", "'Farm'"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NAMEPLATES + "1,A,,,\n1,B,,,", "line 3: request_id '1' is there twice"),
        (NAMEPLATES + ",A,,,", "line 2: request_id must be given"),
        (NAMEPLATES + "1,,8,,", "line 2: feeder must be given"),
        (NAMEPLATES + "1,A,8000,,", "line 2: heat_kw must be below 1000"),
        (NAMEPLATES + "1,A,0.008,,", "line 2: heat_kw must be in kW"),
        (NAMEPLATES + "1,A,8,0,", "line 2: electric_kw must be above 0"),
        (NAMEPLATES + "1,A,3,8,", "line 2: electric_kw must be from 0.375 to 3 for 3 kW of heat"),
        (NAMEPLATES + "1,A,80,3,", "line 2: electric_kw must be from 10 to 80"),
        (NAMEPLATES + "1,A,8,3,-9", "line 2: heater_kw must be at least 0"),
        (NAMEPLATES + "1,A,8,3,yes", "line 2.*'yes'"),
        ("request_id,feeder,rated_kw\n1,A,5000", "line 2: rated_kw must be in kW"),
        ("request_id,feeder,pump_type\n1,A,gas", "line 2: pump_type .*air"),
        ("request_id,feeder,haeter_kw\n1,A,9", "'haeter_kw' is not read. Name it heater_kw"),
        ("request_id,feeder,Backup (kW)\n1,A,9", "'Backup \\(kW\\)' is not read"),
    ],
)
def test_a_faulty_request_is_named(tmp_path, text, message):
    (tmp_path / "requests.csv").write_text(text)
    with pytest.raises(HeatcastError, match=message):
        read_requests(tmp_path / "requests.csv")


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = "Requests of May\n\nRequest ID;Feeder;Pump type;Heat kW;Heater kW\n07;A;Air;8,5;0\n;;;;"
    (tmp_path / "requests.csv").write_text(text, encoding="utf-8-sig")
    (request,) = read_requests(tmp_path / "requests.csv")
    pump = request.description
    assert (request.id, pump.pump_type, pump.heat_kw, pump.heater_kw) == ("07", "air", 8.5, 0)
