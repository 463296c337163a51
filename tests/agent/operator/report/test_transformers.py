"""Hot spots in the report. The design days are at -10 °C and 28 °C."""

import pytest
from pytest import approx  # noqa: PT013

from heatcast.operator.planning import hot_spot
from support.fleet import deliver, forecast, heatcast, report
from support.page import page_of

HEADER = "feeder,parent,kind,capacity_kva,other_load_kw,max_hot_spot_c,capacity_a\n"
RATED_RISE_K = 60 + 10 + 1.2 * 23


@pytest.fixture
def feeders(file_db, tmp_path):
    deliver(file_db, forecast("a", "A"))

    def with_rows(rows, *options):
        (tmp_path / "capacities.csv").write_text(HEADER + rows)
        found = report(file_db, "--capacities", tmp_path / "capacities.csv", *options)
        return {each["feeder"]: each for each in found["feeders"]} | {"notes": found["notes"]}

    return with_rows


def test_at_rated_load_the_report_has_the_steady_state(feeders):
    found = feeders("A,,Transformer,40000,37997,,\nCable,,,400,380,,\nBlank,,transformer,400,,,\n")
    assert found["A"]["hot_spot_c"] == approx(-10 + RATED_RISE_K, abs=0.1)
    assert found["A"]["summer_hot_spot_c"] == approx(28 + RATED_RISE_K, abs=0.1)
    assert found["A"]["ageing_rate"] == approx(2 ** ((-10 + RATED_RISE_K - 98) / 6), abs=0.002)
    assert found["Cable"]["hot_spot_c"] is found["Blank"]["hot_spot_c"] is None


def test_the_nameplate_sets_the_verdict_unless_the_hot_spot_has_a_limit(feeders, file_db, tmp_path):
    def with_limit(max_c, fuse_a=""):
        rows = f"T,,transformer,100,,{max_c},{fuse_a}\nA,T,,900,0,,\n"
        return feeders(rows, "--add", "A=19")

    by_nameplate, by_heat, fused = with_limit(""), with_limit(120), with_limit(120, 150)
    assert (by_nameplate["T"]["capacity_kw"], by_nameplate["A"]["verdict"]) == (95, "over")
    assert by_heat["T"]["hot_spot_c"] == by_nameplate["T"]["hot_spot_c"] < 120
    assert by_heat["T"]["peak_kw"] < by_heat["T"]["capacity_kw"] <= 1.5 * 95
    assert by_heat["A"]["verdict"] in ("ok", "tight")
    assert with_limit(60)["T"]["capacity_kw"] < by_heat["T"]["capacity_kw"]
    assert fused["T"]["capacity_kw"] == approx(150 * 3**0.5 * 0.4 * 0.95, abs=0.01)

    with_limit(120)
    tables = {"capacities": tmp_path / "capacities.csv"}
    assert "against 95 kW by the nameplate" in page_of(file_db, "/feeder?name=T", **tables).text
    assert "T: Its hot spot" in heatcast(
        "report", "--db", file_db, "--capacities", *tables.values()
    )


def test_load_that_stays_in_summer_gets_nothing_from_the_cold(feeders):
    found = feeders("A,,transformer,400,390,120,\n", "--temp", -10)["A"]
    assert found["hot_spot_c"] < 120 < found["summer_hot_spot_c"]
    assert (found["verdict"], found["scenario"]["verdict"]) == ("over", "ok")


def test_without_the_extra_a_limit_is_refused_and_a_hot_spot_is_missed(
    feeders, monkeypatch, file_db, tmp_path
):
    monkeypatch.setattr(hot_spot, "is_installed", lambda: False)
    found = feeders("A,,transformer,400,10,,\n")
    assert (found["A"]["verdict"], found["A"]["hot_spot_c"]) == ("ok", None)
    assert "heatcast[thermal]" in found["notes"][0]
    (tmp_path / "limit.csv").write_text(HEADER + "A,,transformer,400,10,120,\n")
    command = "report", "--db", file_db, "--capacities", tmp_path / "limit.csv"
    assert "max_hot_spot_c of 'A' needs" in heatcast(*command, exit_code=1)
