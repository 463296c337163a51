"""Room for pumps, spells by their rarity, and growth."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from heatcast.operator.grid.what_if import MOST_PUMPS, WhatIf
from heatcast.operator.planning.hosting_capacity import room_for_pumps
from support import at
from support.fleet import deliver, forecast, heatcast, real_forecast, report, with_readings


@pytest.fixture
def ask(tmp_path):
    """The feeders by name. T1 has three pumps of the real model's, and T2 one of 4 kW."""
    db = str(tmp_path / "fleet.db")
    deliver(db, *(with_readings(real_forecast(f"p{n}")) for n in range(3)), forecast("q", "T2"))

    def feeders(*options, capacities="T1,90,10\nT2,3,0\nEmpty,50,0", run=report):
        (tmp_path / "c.csv").write_text(f"feeder,capacity_kw,other_load_kw\n{capacities}")
        found = run(db, "--capacities", tmp_path / "c.csv", *options)
        return {each["feeder"]: each for each in found["feeders"]} if run is report else found

    return feeders


def printed(exit_code=0):
    return lambda db, *options: heatcast("report", "--db", db, *options, exit_code=exit_code)


@pytest.mark.parametrize("hourly", [False, True])
@pytest.mark.parametrize("capacity_kw", [42, 47.5, 90, 2000])
def test_the_room_is_the_most_that_can_be_added(ask, tmp_path, capacity_kw, hourly):
    rows = "".join(f"T1,{hour},{2 + 8 * (hour == 18)}\n" for hour in range(24))
    (tmp_path / "o.csv").write_text(f"feeder,hour,other_load_kw\n{rows}")
    options = ["--other-load", tmp_path / "o.csv"] * hourly
    capacities = f"T1,{capacity_kw},10"
    room = ask(*options, capacities=capacities)["T1"]["room_for_pumps"]
    full, over = (
        ask(*options, "--add", f"t1={pumps}", capacities=capacities)["T1"]
        for pumps in (room, room + 1)
    )
    assert full["headroom_kw"] >= 0 > over["headroom_kw"]
    assert (full["room_for_pumps"], full["pumps"], full["added_pumps"]) == (0, 3, room)
    assert over["verdict"] == "over"


def test_no_room_where_it_is_over_and_none_known_without_a_capacity(ask):
    assert ask()["T2"]["room_for_pumps"] == 0
    assert ask(capacities="T1,90,10")["T2"]["room_for_pumps"] is None


def test_added_pumps_count_as_listed_ones_do(ask, tmp_path):
    (tmp_path / "f.csv").write_text("pump_id,feeder\nx,T1\ny,T1\nz,Empty\n")
    listed = ask("--feeders", tmp_path / "f.csv")
    added = ask("--add", "T1=1", "--add", "T1=1", "--add", "Empty=1")
    for name in ("T1", "Empty"):
        assert added[name]["peak_kw"] == listed[name]["peak_kw"]
        assert added[name]["months"] == listed[name]["months"]


def test_a_feeder_without_pumps_has_room(ask):
    empty = ask("--add", "Empty=0")["Empty"]
    assert (empty["peak_kw"], empty["verdict"]) == (approx(0, abs=0.01), "ok")
    assert empty["room_for_pumps"] > 3


@given(st.floats(-10, 1e4), st.floats(0, 9), st.floats(0, 30), st.floats(0, 100))
def test_the_search_finds_the_last_that_fits(headroom_kw, slope_kw, bend_kw, guess_kw):
    def left_kw(pumps):
        return headroom_kw - slope_kw * pumps - bend_kw * np.sqrt(pumps)

    given_kw = np.array([headroom_kw]), np.array([guess_kw])
    (room,) = room_for_pumps(*given_kw, lambda _, pumps: left_kw(pumps))
    assert room == max((left_kw(np.arange(MOST_PUMPS + 1)) >= 0).sum() - 1, 0)


def test_rarer_spells_are_harsher_and_ten_years_is_the_planning_peak(ask):
    feeders = [ask("--once-in", years)["T1"] for years in (2, 10, 20, 100)]
    spells = [each["scenario"] for each in feeders]
    assert (np.diff([each["temp_c"] for each in spells]) < 0).all()
    assert (np.diff([each["peak_p90_kw"] for each in spells]) >= 0).all()
    assert spells[2]["peak_p90_kw"] > spells[1]["peak_p90_kw"] == feeders[1]["peak_kw"]


def test_the_spell_of_twenty_years_by_hand(ask):
    # Its normal is 2 °C and its design day -10 °C. The Gumbel variate grows by 0.72.
    spell = ask("--once-in", 20)["T2"]["scenario"]
    assert spell["temp_c"] == approx(-10 - 0.72 * 0.2 * 12, abs=0.05)
    assert (spell["peak_p90_kw"], spell["verdict"]) == (approx(4 + 1.73 / 12, abs=0.01), "over")


@pytest.mark.parametrize(
    ("percent", "room", "is_over", "year"),
    [(10, 9, False, 2034), (100, 9, False, 2028), (10, 0, True, 2027), (0, 9, False, None)],
)
def test_the_year_in_which_ten_pumps_outgrow_their_room(percent, room, is_over, year):
    assert (
        WhatIf(growth_percent=percent).over_in_year(10, None, room, is_over, at("2027-03-01"))
        == year
    )


def test_the_table_answers_each_question(ask):
    text = ask("--once-in", "20", "--growth", "12,5 %", "--add", "T1=2", run=printed())
    for part in ("the worst spell of 20 years", "12.5% more pumps each year", "T1: 2", "3+2"):
        assert part in text
    years = {name: each["over_in_year"] for name, each in ask("--growth", 12.5).items()}
    assert years["T1"] > years["T2"] >= datetime.now(UTC).year - 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--add", "T9=1"], "no feeder 'T9'"),
        (["--add", "T1"], "FEEDER=N"),
        (["--add", "T1=-1"], "the number of added pumps must be a whole number"),
        (["--add", "T1=999999"], "at most 100,000"),
        (["--once-in", "1"], "from 2 to 100 years"),
        (["--once-in", "20", "--temp", "-5"], "not both"),
        (["--growth", "nan"], "from 0 to 100 %"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(ask, options, cause):
    assert cause in ask(*options, run=printed(exit_code=1))
