"""Reading the capacities' tree and ratings, and leaving totals and footnotes out."""

import pytest

from heatcast.core.errors import InputFileError
from heatcast.operator.grid.tables import GridFiles
from support.fleet import deliver, forecast, heatcast

TREE = "feeder,parent,capacity_kw\n"


@pytest.fixture
def read(tmp_path):
    def read(**texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return GridFiles(**{name: tmp_path / f"{name}.csv" for name in texts}).read()

    return read


def test_ratings_become_kw(read):
    grid = read(
        capacities="feeder,capacity_kw,capacity_kva,capacity_mva,capacity_a,voltage_v,power_factor\n"
        "a,,400,,,,\nb,,400,,,,0.9\nc,,,,250,,\nd,,,,100,20000,1\ne,,,10,,,\nf,300,400,,,,\n"
    )
    expected = {"a": 380, "b": 360, "c": 164.545, "d": 3464.102, "e": 9500, "f": 300}
    assert grid.capacities_kw == pytest.approx(expected)


def test_parents_match_like_names_and_in_any_order(read):
    grid = read(capacities=TREE + "A, village ,5\nVillage,-,9\nB,VILLAGE,5\nC,n/a,5\n")
    assert grid.tree.parents == {"a": "village", "b": "village"}


def test_a_tree_may_be_deeper_than_pythons_stack(read):
    chain = "".join(f"n{n},n{n - 1},500,\n" for n in range(1, 3000))
    grid = read(capacities=f"{TREE[:-1]},other_load_kw\nn0,,9,\n{chain}A,n2999,5,3\n")
    assert (len(grid.tree.way_up("a")), grid.other_load("n0")) == (3001, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TREE + "A,Vilage,5\nVillage,,9\n", "line 2: the parent 'Vilage' of 'A' is not listed"),
        (TREE + "A,A,5\n", "'A' lies below itself"),
        (TREE + "Leaf,A,5\nA,B,5\nB,C,5\nC,A,5\n", "lies below itself: A, B, C"),
        (TREE + "A,B,5\nA,C,5\nB,,9\nC,,9\n", "line 3: feeder 'A' has two values of parent"),
        (TREE + "A,,5\n,A,\n", "line 3: the feeder has no name"),
        ("feeder,capacity_a\nA,0\n", "capacity_a must be above 0"),
        ("feeder,capacity_a,voltage_v\nA,250,0.4\n", "voltage_v must be from 100"),
        ("feeder,capacity_kva,power_factor\nA,250,95\n", "power_factor must be from 0.5 to 1"),
    ],
)
def test_a_faulty_tree_or_rating_is_refused_by_name(read, text, cause):
    with pytest.raises(InputFileError, match=cause):
        read(capacities=text)


@pytest.mark.parametrize(
    ("rows", "feeders"),
    [
        ("A,100,\nB,200,\nTotal,300,\n", "a b"),
        ("A,100,\nB,200,\nSumme:,250,\n* Ratings as of March,,\n", "a b"),
        ("A,100,\nB,200,\nTotal N,300,\nC,50,\nD,60,\nTotal S,110,\nTotal (all),410,\n", "a b c d"),
        ("A,,100\nB,400,\nTotal,400,100\n", "a b"),
        ("A,100,\nTotal,50,\n", "a total"),
        ("A,100,\nB,200,\nTotal-Depot,250,\n", "a b total-depot"),
    ],
)
def test_a_sum_of_capacities_is_no_feeder(read, rows, feeders):
    grid = read(capacities="feeder,capacity_kva,capacity_a\n" + rows)
    assert list(grid.names) == list(grid.capacities_kw) == feeders.split()


@pytest.mark.parametrize(
    ("rows", "further"),
    [
        ("Total,2\n", []),
        ("Total,2 pumps\nTotal pumps,\n", []),
        ("\n* Taken from the register of installers,\n", []),
        ("Source: GIS, March 2026\n", []),
        ("Haus am See 12,\nc,T1\n", ["Haus am See 12", "c"]),
        ("Haus am See 12,T2\n#7,T3\n", ["Haus am See 12", "#7"]),
        ("Total,T1\nWP: 3,T1\n", ["Total", "WP: 3"]),
    ],
)
def test_a_total_or_footnote_is_no_pump(read, rows, further):
    grid = read(feeders="pump_id,feeder\na,T1\nb,T1\n" + rows)
    assert list(grid.feeders) == ["a", "b", *further]


def test_the_report_names_the_rows_that_were_left_out(file_db, tmp_path):
    deliver(file_db, forecast("a"))
    (path := tmp_path / "grid.csv").write_text("feeder,capacity_kw\nT1,10\nT2,10\nTotal,20\n")
    text = heatcast("report", "--db", file_db, "--capacities", path)
    assert "Rows of grid.csv left out as totals or footnotes: Total" in text
