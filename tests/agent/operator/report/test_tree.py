"""Feeders under transformers and substations: their figures, verdicts and outputs."""

import csv
import io
import json
import random

import pytest
from python_calamine import CalamineWorkbook

from support import T0
from support.fleet import deliver, forecast, heatcast, real_forecast, report
from support.meters import HOURS, batch, rows, write
from support.page import sheet_rows

HEADER = "feeder,parent,capacity_kw,other_load_kw\n"
# Each pump peaks at 4 kW, and draws 2 kW otherwise. The two feeders' peaks do not coincide.
VILLAGE = HEADER + "Main,,1000,\nVillage,Main,{},\nA,Village,50,3\nB,Village,50,4\n"
NAMES = {"feeder", "parent", "limited_by", "room_limited_by"}
WORST_ON_THE_WAY_UP = {"verdict", "room_for_pumps", "sure_room", "over_in_year", "doubts"}


def options(tmp_path, **texts):
    for name, text in texts.items():
        (tmp_path / f"{name}.csv").write_text(text)
    return [x for name in texts for x in (f"--{name.replace('_', '-')}", tmp_path / f"{name}.csv")]


def by_name(db, *arguments):
    return {feeder["feeder"]: feeder for feeder in report(db, *arguments)["feeders"]}


@pytest.fixture
def village(file_db):
    hours = {"a1": 7, "a2": 7, "b1": 18, "b2": 18}
    deliver(file_db, *(forecast(id, id[0].upper(), peak_hour=hour) for id, hour in hours.items()))
    return file_db


def numbers_and_words(value, without, path=""):
    """Flattens JSON, so that `approx` can compare it."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    found = (numbers_and_words(v, without, f"{path}.{k}") for k, v in items if k not in without)
    return {name: each for part in found for name, each in part.items()}


@pytest.mark.usefixtures("one_process")
def test_a_parent_is_like_one_feeder_with_the_same_pumps(file_db, tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: T0)
    metered = {"m1": HOURS, "m2": HOURS[:-400], "m3": HOURS[900:]}
    readings = (rows(id, 0.5 + n, hours) for n, (id, hours) in enumerate(metered.items()))
    write(tmp_path / "meters", metered, "".join(readings))
    batch(tmp_path / "meters", file_db)
    sent = [forecast(f"g{n}", at_s=int(T0), kwh=300 * n + 300, peak_hour=3 * n) for n in range(6)]
    deliver(file_db, *sent, real_forecast("unread", at_s=int(T0)))
    pumps = [*metered, *(each["pump_id"] for each in sent), "unread", "listed1", "listed2"]

    compared = []
    for seed in range(6):
        rng = random.Random(seed)
        parents = {"n0": "", "n1": "n0"}
        parents |= {f"n{n}": f"n{rng.randrange(n)}" * (rng.random() < 0.9) for n in range(2, 9)}
        places = {id: rng.choice(list(parents)) for id in pumps}
        capacities = {name: rng.randint(10, 150) for name in parents}
        leaves = [name for name in parents if name not in parents.values()]
        flat = {name: rng.randint(0, 9) for name in leaves if rng.random() < 0.6}
        hourly = {n: [rng.randint(1, 9) for _ in range(24)] for n in leaves if n not in flat}
        added = rng.choice(list(parents))

        def figures(lines, places, hourly, added):
            files = {
                "capacities": HEADER + "".join(",".join(map(str, line)) + "\n" for line in lines),
                "feeders": "pump_id,feeder\n" + "".join(f"{p},{f}\n" for p, f in places.items()),
            }
            if hourly:
                files["other_load"] = "feeder,hour,other_load_kw\n" + "".join(
                    f"{name},{hour},{kw}\n"
                    for name in hourly
                    for hour, kw in enumerate(hourly[name])
                )
            what_if = "--once-in", 30, "--growth", 7, "--add", f"{added}=3"
            return by_name(file_db, *options(tmp_path, **files), *what_if)

        lines = [(n, parents[n], capacities[n], flat.get(n, "")) for n in rng.sample([*parents], 9)]
        in_tree = figures(lines, places, hourly, added)
        for parent in rng.sample(sorted(set(parents.values()) - {""}), 2):
            below = {parent}
            for name in parents:  # Parents come before their children.
                below |= {name} if parents[name] in below else set()
            flat_kw = sum(flat.get(name, 0) for name in below)
            by_hour = zip(*(hourly[name] for name in below & hourly.keys()), strict=True)
            day_kw = [flat_kw + sum(kw) for kw in by_hour]
            alone = figures(
                [("one", "", capacities[parent], "" if day_kw else flat_kw), ("rest", "", 999, 0)],
                {id: "one" if place in below else "rest" for id, place in places.items()},
                {"one": day_kw} if day_kw else {},
                "one" if added in below else "rest",
            )["one"]
            found = in_tree[parent]
            without = NAMES | WORST_ON_THE_WAY_UP if parents[parent] else NAMES
            expected = numbers_and_words(alone, without)
            assert numbers_and_words(found, without) == pytest.approx(expected, abs=0.0021)
            assert found["room_for_pumps"] <= alone["room_for_pumps"]
            compared.append(found)
    assert {"ok", "over"} <= {each["own_verdict"] for each in compared}
    for field in ("measured_peak_kw", "unaccounted_kw", "week_other_kw", "added_pumps"):
        assert any(each[field] for each in compared), field


def test_a_transformer_is_over_while_its_feeders_hold(village, tmp_path):
    found = by_name(village, *options(tmp_path, capacities=VILLAGE.format(18)))
    assert found["A"]["peak_kw"] == found["B"]["peak_kw"] == 8
    assert found["Village"]["peak_kw"] == pytest.approx(12, 0.05)
    assert found["Village"]["headroom_kw"] == pytest.approx(18 - 7 - found["Village"]["peak_kw"])
    fields = "verdict", "own_verdict", "limited_by", "room_for_pumps", "parent"
    assert [found["A"][name] for name in fields] == ["over", "ok", "Village", 0, "Village"]
    assert [found["Main"][name] for name in fields[:3]] == ["ok", "ok", "Main"]


def test_added_pumps_a_spell_and_growth_reach_the_parent(village, tmp_path):
    files = options(tmp_path, capacities=VILLAGE.format(30))
    found = by_name(village, *files, "--growth", 20, "--temp", -34)
    parent, feeder, room = found["Village"], found["B"], found["Village"]["room_for_pumps"]
    assert (feeder["verdict"], feeder["limited_by"]) == ("ok", "Village")
    assert (feeder["room_for_pumps"], feeder["over_in_year"]) == (room, parent["over_in_year"])
    assert (feeder["scenario"]["verdict"], feeder["scenario"]["own_verdict"]) == ("tight", "ok")
    for more, is_over in ((room, False), (room + 1, True)):
        sibling = by_name(village, *files, "--add", f"A={more}")["B"]
        assert (sibling["verdict"] == "over", sibling["added_pumps"]) == (is_over, 0)


@pytest.mark.parametrize(
    ("rows", "other_kw", "verdict", "doubt"),
    [
        ("V,,99,5\nA,V,50,3\nB,V,50,4\n", 5, "ok", ""),
        ("V,,99,\nA,V,50,3\nB,V,50,\n", None, "unknown", "V, which is above it, lacks"),
        ("V,,,\nA,V,50,3\nB,V,50,4\n", 7, "unknown", "V, which is above it, lacks"),
        ("V,,50,0\nA,V,50,30\nB,V,50,30\n", 0, "unknown", "V, which is above it, is in doubt"),
    ],
)
def test_a_parents_other_load(village, tmp_path, rows, other_kw, verdict, doubt):
    found = by_name(village, *options(tmp_path, capacities=HEADER + rows))
    assert (found["V"]["other_load_kw"], found["A"]["verdict"]) == (other_kw, verdict)
    assert "".join(found["A"]["doubts"]).startswith(doubt)


def test_every_output_follows_the_tree(village, tmp_path):
    files = options(tmp_path, capacities=VILLAGE.format(22), feeders="pump_id,feeder\nx,A\n")

    def output(*more):
        return heatcast("report", "--db", village, *files, *more, notes=False)

    text = output()
    names = [line[:11].rstrip() for line in text.splitlines()[1:5]]
    assert names == ["Main", "  Village", "    A", "    B"]
    assert "over at Village" in text.splitlines()[3]
    assert "Reinforce first\n  Village: " in text
    assert "counted as typical ones\n  A: 1\n\n" in text
    assert output("--week").splitlines()[1].startswith("Main")

    for more, column in (((), "mean_kwh"), (("--week",), "mean_kw")):
        table = list(csv.DictReader(io.StringIO(output("--csv", *more))))
        totals = [sum(float(r[column]) for r in table if r["parent"] == p) for p in ("", "Village")]
        assert totals[0] == pytest.approx(totals[1], rel=0.001)
    output("--xlsx", tmp_path / "plan.xlsx")
    header, *cells = sheet_rows(CalamineWorkbook.from_path(tmp_path / "plan.xlsx"), "Feeders")
    fields = "feeder", "parent", "verdict", "own_verdict", "limited_by"
    assert [[row[header.index(name)] for name in fields] for row in cells[:2]] == [
        ["Village", "Main", "over", "over", "Village"],
        ["A", "Village", "over", "ok", "Village"],
    ]
    resources = json.loads(output("--openadr", "event"))["resources"]
    assert {each["resourceName"] for each in resources} == {"Main", "Village", "A", "B"}
