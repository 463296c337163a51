"""What a backtest leaves in its folder, and what its report says."""

import re
from pathlib import Path

import polars as pl
import pytest

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.forecast.daily.features import FEATURE_NAMES
from heatcast_trainer.backtests import losses, scoring
from heatcast_trainer.backtests.feature_titles import TITLES
from heatcast_trainer.backtests.report import report_html, standing
from support.pumps import write_simulated_fleet
from support.trainer import trainer

RELEASED_BUNDLE = Path(__file__).parents[2] / "released" / "0.1.0" / "bundle"


pytestmark = pytest.mark.usefixtures("one_process")


def backtest(fleet, out, *options, model=None, exit_code=0):
    options = "--model", model or default_bundle_dir(), "--out", out, *options
    return trainer("backtest", fleet, *options, exit_code=exit_code)


def case(device, month, actual, p50, degree_days, history_days=400):
    key = {"device": device, "issued": f"{month}-01", "month": month, "lead": 1}
    ours = {"actual": actual, "p10": 0.0, "p50": p50, "p90": 2 * p50}
    rivals = dict.fromkeys(scoring.BASELINES, 5000.0) | {"degree days": degree_days}
    return key | {"history_days": history_days} | ours | rivals


def test_against_gives_each_bundle_the_figures_of_its_own_backtest(tmp_path):
    fleet = write_simulated_fleet(tmp_path / "fleet", devices=8, days=70)
    alone = backtest(fleet, tmp_path / "old", model=RELEASED_BUNDLE)
    output = backtest(fleet, tmp_path / "both", "--against", RELEASED_BUNDLE, exit_code=None)
    old, both = (pl.read_csv(tmp_path / name / "cases.csv") for name in ("old", "both"))
    assert scoring.of_other_bundle(both).select(old.columns).equals(old)
    assert not both["p50"].equals(old["p50"])
    ours, theirs = re.findall(r"^all .*", output, re.MULTILINE)
    assert theirs in alone
    assert ours not in alone

    errors = both.group_by("device").agg(scoring.error_kwh("against_p50")).sort("device")
    by_device = pl.read_csv(tmp_path / "both/by_device.csv")
    assert list(by_device["against_p50_error_kwh"]) == pytest.approx(
        errors["against_p50"].to_list(), abs=0.02
    )
    assert "<h3>Against the other bundle (" in (tmp_path / "both/report.html").read_text()


def test_losses_are_named_with_their_cases():
    rows = pl.DataFrame(
        [
            case("a", "2024-01", 1000.0, 1010.0, 1200.0),
            case("a", "2024-07", 100.0, 130.0, 110.0),
            case("<b>", "2024-07", 100.0, 150.0, 100.0),
        ]
    )
    lost = [each for each in losses.by_group(rows, "degree days") if each.is_lost]
    assert lost == [("Target months Jun-Aug", 2, 100, 40, 5)]
    assert losses.by_device(rows, "degree days") == [("<b>", 1, 100, 50, 0), ("a", 2, 550, 20, 105)]
    assert standing(rows, "degree days") == (
        "The model's error is 30.0 kWh a month, against 70.0. "
        "It loses in 1 of 4 groups of cases, and on 1 of 2 devices."
    )
    page = report_html(rows, {"like_days": 0.1}, "fleet", "")
    assert "<tr><th>Target months Jun-Aug<td>2<td>100.0<td>40.0<td>5.0" in page
    assert "<tr><th>&lt;b&gt;<td>1<td>100.0<td>50.0<td>0.0" in page
    assert "Departure in similar weather" in page


def test_a_baseline_is_scored_only_where_it_applies(tmp_path):
    said = backtest(write_simulated_fleet(tmp_path / "fleet", devices=1, days=430), tmp_path)
    cases = pl.read_csv(tmp_path / "cases.csv", infer_schema_length=None)
    applies = cases.drop_nulls("same month last year")
    assert set(applies["month"]) == {"2024-09", "2024-10"}
    error_kwh = (applies["same month last year"] - applies["actual"]).abs().mean()
    assert f"against {error_kwh:.1f}, in the {len(applies)} cases where that applies" in said


@pytest.mark.parametrize("winter_kwh", [900.0, 0.0])
def test_a_pump_that_is_off_gives_no_absurd_figure(winter_kwh):
    summer = case("a", "2024-07", 0.0, 30.0, 60.0, history_days=30)
    rows = pl.DataFrame([summer, case("a", "2025-01", winter_kwh, 1000.0, 800.0)])
    text = " ".join(re.findall(r">([^<]+)", report_html(rows, {"baseline": 0.1}, "fleet", "")))
    assert not re.search(r"\d{6}|\de\d|\bnan\b", text)


def test_every_feature_has_a_plain_name_of_its_own():
    assert list(TITLES) == list(FEATURE_NAMES)
    assert len(set(TITLES.values())) == len(TITLES)


def test_a_second_backtest_leaves_none_of_the_firsts_files(tmp_path):
    out = tmp_path / "out"
    backtest(write_simulated_fleet(tmp_path / "long", devices=1, days=70), out, "--hours")
    (out / "notes.csv").write_text("mine")
    first = {file.name: file.read_bytes() for file in out.iterdir()}
    assert len(first) == 6

    short = write_simulated_fleet(tmp_path / "short", devices=1, days=40)
    backtest(short, out, "--against", tmp_path, exit_code=1)  # which is no bundle
    assert {file.name: file.read_bytes() for file in out.iterdir()} == first
    assert "there is no report" in backtest(short, out)
    assert sorted(file.name for file in out.iterdir()) == ["forecasts.csv", "notes.csv"]
