"""A verdict knows when it is incomplete."""

import pytest
from pytest import approx  # noqa: PT013

from support.fleet import NOW_S, deliver, forecast, heatcast, report


@pytest.fixture
def assess(tmp_path):
    def found(*messages, capacities="feeder,capacity_kw\nT1,100"):
        deliver(db := str(tmp_path / "fleet.db"), *messages)
        (tmp_path / "c.csv").write_text(capacities)
        options = "--capacities", tmp_path / "c.csv"
        return report(db, *options) | {"text": heatcast("report", "--db", db, *options)}

    return found


def scaled(message, factor):
    for month in message["months"]:
        month["energy_kwh"] = {name: kwh * factor for name, kwh in month["energy_kwh"].items()}
        month["ladder_kwh"] = [kwh * factor for kwh in month["ladder_kwh"]]
    for name in ("weekday_kw", "weekend_kw"):
        message["response"][name] = [
            [kw * factor for kw in day] for day in message["response"][name]
        ]
    return message


@pytest.mark.parametrize(
    ("factor", "kind", "verdict"),
    [(1000, "too_high", "unknown"), (0.001, "too_low", "ok"), (0, "too_low", "ok")],
)
def test_a_pump_of_an_impossible_size_is_named_and_counts_as_typical(assess, factor, kind, verdict):
    found = assess(forecast("a"), forecast("b"), scaled(forecast("odd"), factor))
    (feeder,) = found["feeders"]
    assert [(each["pump_id"], each["implausible"]) for each in found["implausible"]] == [
        ("odd", kind)
    ]
    assert (feeder["pumps"], feeder["implausible_pumps"], feeder["verdict"]) == (3, 1, verdict)
    assert feeder["months"][2]["energy_kwh"]["mean"] == 3000
    assert 12 <= feeder["peak_kw"] < 20
    assert "odd: reads far too" in found["text"]


def test_a_fleet_of_one_impossible_pump_has_the_models_own(assess):
    (feeder,) = assess(scaled(forecast("odd"), 0.001))["feeders"]
    assert 2 < feeder["peak_kw"] < 20


@pytest.mark.parametrize(
    ("title", "cell", "verdict"),
    [
        ("base_kw", "97", "unknown"),
        ("Other load (kVA)", "97 kVA", "unknown"),
        ("base_kw", "about 97", "unknown"),
        ("note base_kw", "97", "ok"),
        ("last overload", "in the winter of 2021", "ok"),
        ("last overload", "14.02.2021", "ok"),
        ("remarks", "", "ok"),
        ("Other load (kW)", "97", "over"),
    ],
)
def test_an_unused_column_of_numbers_must_be_settled(assess, title, cell, verdict):
    found = assess(forecast("a"), capacities=f"Feeder,Capacity (kW),{title}\nT1,100,{cell}")
    assert found["feeders"][0]["verdict"] == verdict
    assert (f"{title!r} of c.csv" in found["text"]) == (verdict == "unknown")


@pytest.mark.parametrize(
    ("name", "rows", "verdict"),
    [
        (None, "T1,7", "unknown"),
        ("T 1", "T1,7", "unknown"),
        (None, "T1,7\n,", "unknown"),
        ("T2", "T1,7\nT2,", "ok"),
        (None, "T1,100", "ok"),
    ],
    ids=["no feeder", "misspelt", "an empty row", "listed elsewhere", "would fit"],
)
def test_pumps_that_may_be_on_any_feeder_stop_an_ok(assess, name, rows, verdict):
    found = assess(forecast("a"), forecast("b", name), capacities=f"feeder,capacity_kw\n{rows}")
    assert found["feeders"][0]["verdict"] == verdict
    assert ("on no feeder that" in found["text"]) == (verdict == "unknown")


def test_the_terminal_gives_doubtful_room_and_growth_as_limits(assess, tmp_path):
    found = assess(forecast("a"), capacities="feeder,capacity_kw,base_kw\nT1,100,99")
    assert f"\u2264 {found['feeders'][0]['room_for_pumps']} " in found["text"]
    files = "--db", tmp_path / "fleet.db", "--capacities", tmp_path / "c.csv"
    assert "over 50 years" not in heatcast("report", *files, "--growth", 1)
    assert heatcast("report", *files, "--temp", -10).count("  in doubt") == 2


def test_a_datasets_own_column_of_ids_serves_for_feeders(assess, tmp_path):
    assess(forecast("a"))
    (tmp_path / "f.csv").write_text("device_id,feeder\na,T9")
    found = report(tmp_path / "fleet.db", "--feeders", tmp_path / "f.csv")
    assert [feeder["feeder"] for feeder in found["feeders"]] == ["T9"]


def test_a_doubt_does_not_hide_an_overload(assess):
    found = assess(forecast("a"), capacities="feeder,capacity_kw,base_kw\nT1,3,1")
    assert found["feeders"][0]["verdict"] == "over"


@pytest.mark.parametrize(
    ("days", "verdict"), [([90, 90, 0], "unknown"), ([90, 0, 0], "ok"), ([10, 10, 0], "ok")]
)
def test_a_feeder_of_long_silent_pumps_is_not_ok(assess, days, verdict):
    pumps = (forecast(f"p{n}", at_s=NOW_S - 86400 * each) for n, each in enumerate(days))
    found = assess(*pumps, capacities="feeder,capacity_kw\nT1,14")
    assert found["feeders"][0]["verdict"] == verdict
    assert ("2 pumps without a reading for 45 days may hide 2.5 kW: p0, p1." in found["text"]) == (
        verdict == "unknown"
    )


def test_a_blank_other_load_is_unknown_and_the_capacity_stays(assess):
    found = assess(forecast("a"), capacities="feeder,capacity_kw,other_load_kw\nT1,43,")
    fields = "capacity_kw", "other_load_kw", "headroom_kw", "room_for_pumps", "verdict"
    assert [found["feeders"][0][name] for name in fields] == [43, None, None, None, "unknown"]
    assert found["feeders"][0]["peak_kw"] == approx(4)


def test_all_unmatched_names_are_listed(assess):
    names = [f"X{number}" for number in range(148)]
    rows = "".join(f"{name},9\n" for name in names)
    found = assess(forecast("a"), capacities=f"feeder,capacity_kw\n{rows}")
    assert found["unmatched"]["feeders_without_pumps"] == names
    assert found["unmatched"]["feeders_without_capacity"] == ["T1"]


def test_a_gateway_of_version_0_1_is_rejected_and_its_pump_counts_as_typical(assess):
    old = forecast("old", "t1") | {"response": None}
    found = assess(forecast("a"), old, forecast("elsewhere", "T2") | {"response": None})
    counts = {f["feeder"]: (f["pumps"], f["unreported_pumps"]) for f in found["feeders"]}
    assert (counts, found["set_aside"]) == ({"T1": (1, 1), "T2": (0, 1)}, {"outdated": 2})
    assert found["feeders"][0]["months"][2]["energy_kwh"]["mean"] == 2000

    upgraded = assess(forecast("old", "t1"))
    assert [(f["pumps"], f["unreported_pumps"]) for f in upgraded["feeders"]] == [(2, 0), (0, 1)]


def test_an_outdated_pump_counts_once_where_the_operator_lists_it(tmp_path, file_db):
    deliver(file_db, forecast("a"), forecast("old", "T9") | {"response": None})
    (tmp_path / "f.csv").write_text("pump_id,feeder\nOLD,T1\n")
    (feeder,) = report(file_db, "--feeders", tmp_path / "f.csv")["feeders"]
    assert (feeder["feeder"], feeder["pumps"], feeder["unreported_pumps"]) == ("T1", 1, 1)
