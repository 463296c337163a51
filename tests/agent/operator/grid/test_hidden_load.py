"""Load that the operator's tables may hide is refused, or is a doubt of that many kW."""

import math

import pandas as pd
import pytest
from openpyxl import Workbook

from heatcast.core.errors import InputFileError
from heatcast.operator.grid.tables import GridFiles

PLAIN = "feeder,capacity_kw\nT1,100"
STATED = "feeder,capacity_kw,other_load_kw\nT1,100,60"


@pytest.fixture
def hidden_kw(tmp_path):
    """Return a function that gives the kW of all doubts about T1."""

    def read(capacities=PLAIN, other_load=None):
        paths = {}
        for name, text in {"capacities": capacities, "other_load": other_load}.items():
            if text:
                paths[name] = tmp_path / f"{name}.csv"
                paths[name].write_text(text)
        return sum(doubt.kw for doubt in GridFiles(**paths).read().doubts_about("t1"))

    return read


def daily(*cells, titles="other_load_kw", feeder="T1"):
    rows = (f"{feeder},{hour},{cell}" for hour in range(24) for cell in cells)
    return "\n".join([f"feeder,hour,{titles}", *rows])


def dated(times, kw=10):
    return "\n".join(["feeder,time,other_load_kw", *(f"T1,{time},{kw}" for time in times)])


@pytest.mark.parametrize(
    ("title", "cell", "kw"),
    [
        ("base load", "ca. 70", 70),
        ("Grundlast", "~70", 70),
        ("shops", "60-70", 70),
        ("shops", "70?", 70),
        ("EV", "70", 70),
        ("EV", "two chargers of 35 kW", 35),
        ("EV (W)", "70000", 70),
        ("EV", "45000", 45000),  # This could be a spreadsheet's date.
        ("EV", "0.07 MW", 70),
        ("used", "70%", 70),
        ("current", "100 A", 70),
        ("base load", "high", math.inf),
        ("base load", "0", 0),
        ("base load", "n/a", 0),
        ("note EV", "70", 0),
        ("built", "1987", 0),
        ("postcode", "8001", 0),
        ("street", "Main Street 70", 0),
    ],
)
def test_an_unused_cell_counts_with_the_most_that_it_can_mean(hidden_kw, title, cell, kw):
    assert hidden_kw(f"feeder,capacity_kw,{title}\nT1,100,{cell}") == kw
    assert hidden_kw(other_load=daily(f"1,{cell}", titles=f"other_load_kw,{title}")) == kw


def test_a_cell_is_a_doubt_about_its_own_feeder_alone(hidden_kw):
    assert hidden_kw("feeder,capacity_kw,EV\nT1,100,\nT2,100,70") == 0
    assert hidden_kw(",feeder,capacity_kw\n0,T0,100\n1,T1,100") == 0  # This is pandas' index.


def test_a_workbooks_column_without_a_heading_counts(tmp_path):
    book = Workbook()
    book.active.append(["feeder", "capacity_kw"])
    book.active.append(["T1", 100, None, 70])
    book.save(tmp_path / "c.xlsx")
    (doubt,) = GridFiles(tmp_path / "c.xlsx").read().doubts_about("t1")
    assert (doubt.kw, "'#4' of c.xlsx" in doubt.text) == (70, True)


def test_rows_for_one_time_may_be_parts_of_a_sum(hidden_kw):
    assert hidden_kw(other_load=daily(20, 20, 20)) == 40
    assert hidden_kw(other_load=daily(30, 5)) == 5
    hours = pd.date_range("2025-01-14", periods=48, freq="h")
    assert hidden_kw(other_load=dated([*hours, *hours])) == 10


def test_quarter_hours_and_the_autumn_hour_are_no_repeats(hidden_kw):
    times = pd.date_range("2025-10-25", "2025-10-27", freq="15min", tz="Europe/Zurich")
    assert hidden_kw(other_load=dated(times.tz_localize(None))) == 0
    assert hidden_kw(other_load=dated(times)) == 0


@pytest.mark.parametrize(
    ("capacities", "cell", "kw"),
    [
        (PLAIN, 0, math.inf),
        (STATED, 0, 60),
        (STATED, 0.06, 59.94),
        (STATED, 15, 45),
        (STATED, 50, 0),
        (STATED.replace("60", "0"), 0, 0),
    ],
    ids=["zeros", "zeros against a number", "MW", "kWh a quarter hour", "agreeing", "truly none"],
)
def test_a_profile_far_below_the_stated_load_is_in_doubt(hidden_kw, capacities, cell, kw):
    assert hidden_kw(capacities, daily(cell)) == pytest.approx(kw)


def test_load_under_an_unlisted_name_may_be_this_feeders(hidden_kw):
    assert hidden_kw(STATED, daily(90, feeder="Tl")) == 30
    both = daily(50) + daily(90, feeder="T-01").removeprefix("feeder,hour,other_load_kw")
    assert hidden_kw(STATED, both) == 90
    assert hidden_kw(f"{STATED}\nT2,,", daily(90, feeder="T2")) == 0


def test_a_footnote_is_no_feeder(hidden_kw):
    assert hidden_kw(STATED, f"{daily(50)}\nSource: the control room") == 0


def test_a_capacity_that_may_be_in_watts_is_in_doubt(hidden_kw):
    assert hidden_kw("feeder,capacity_kw\nT1,100000") == 99900
    assert hidden_kw("feeder,capacity_mw\nT1,100") == 0


@pytest.mark.parametrize(
    ("capacities", "other_load", "cause"),
    [
        (f"{STATED}\nT1,100,30", None, "line 3: feeder 'T1' has two other loads"),
        (f"{STATED}\nT1,,30", None, "line 3: feeder 'T1' has other load in a second row"),
        (f"{STATED}\n,,30", None, "line 3: the feeder has no name"),
        (STATED.replace("60", "ca. 70"), None, "line 2: 'ca. 70'"),
        (f"{PLAIN},70", None, "line 2: 3 cells under 2 column names"),
        ("feeder,capacity_kw,\nT1,100,70", None, "each column a heading"),
        (PLAIN, daily("1,70"), "line 2"),
        (STATED, daily(), "no rows under its header"),
        (STATED, daily(""), "no load for the hour from 00:00"),
    ],
)
def test_load_that_has_no_place_is_refused(hidden_kw, capacities, other_load, cause):
    with pytest.raises(InputFileError, match=cause):
        hidden_kw(capacities, other_load)


@pytest.mark.parametrize("placeholder", ["?", "tbd", "0", "1.23E+17"])
def test_one_placeholder_cannot_stand_for_several_pumps(tmp_path, placeholder):
    (tmp_path / "f.csv").write_text("pump_id,feeder\n" + f"{placeholder},T1\n" * 2)
    with pytest.raises(InputFileError, match="stands for several pumps"):
        GridFiles(feeders=tmp_path / "f.csv").read()
