"""`backtest --against` says whether a model is better, on cases that neither has seen."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from heatcast import __version__
from heatcast.bundles import bundle
from heatcast.bundles.runtime import BundledModel
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.base.calendar import date_of
from heatcast_trainer.backtests import cold_spells, hourly_backtest, verdict
from heatcast_trainer.forecast import adapting
from heatcast_trainer.forecast.trained_on import TrainedOn, twins
from support import ROOT, SHARED
from support.pumps import write_simulated_fleet
from support.trainer import trainer

pytestmark = pytest.mark.usefixtures("one_process")
NO_HOURS = pl.DataFrame(
    schema={"device_id": pl.String}
    | dict.fromkeys(["actual_kw", "mean_kw", "against_mean_kw"], pl.Float64)
)


@pytest.fixture(scope="module")
def fleets(tmp_path_factory):
    """Four simulated pumps to train on, and eight others from the same months."""
    folder = tmp_path_factory.mktemp("fleets")
    every = write_simulated_fleet(folder / "every", devices=12, days=160)
    readings, devices = (
        pd.read_parquet(every / "readings.parquet"),
        pd.read_csv(every / "devices.csv"),
    )
    for name, some in (("own", devices[::3]), ("others", devices.drop(devices.index[::3]))):
        (folder / name).mkdir()
        some.to_csv(folder / name / "devices.csv", index=False)
        readings[readings.device_id.isin(some.device_id)].to_parquet(
            folder / name / "readings.parquet"
        )
    return folder


@pytest.fixture(scope="module")
def moved(fleets):
    trainer("train", fleets / "own", "--from", "shipped", "--out", fleets / "moved")
    return fleets / "moved"


def judge(out, *words, exit_code):
    return trainer("backtest", *words, "--against", "shipped", "--out", out, exit_code=exit_code)


def test_a_model_is_no_different_from_itself(fleets, tmp_path):
    said = judge(tmp_path, fleets / "others", "--model", "shipped", exit_code=3)
    assert said.splitlines()[-1].startswith("Verdict: default-3 is no different from default-3")
    assert said.count("+0.0% to +0.0%") == 3
    page = (tmp_path / "report.html").read_text()
    assert "<h1>Backtest of default-3 on others</h1>\n<p><strong>Verdict" in page


def test_a_model_is_not_judged_on_its_own_pumps(fleets, moved, tmp_path):
    assert "and there are 0" in judge(tmp_path, fleets / "own", "--model", moved, exit_code=1)
    alone = trainer("backtest", fleets / "own", "--model", moved, "--out", tmp_path)
    assert (
        "moved may have been trained on sim-0, sim-3, sim-6, sim-9. That flatters 40 of 40" in alone
    )
    both = judge(tmp_path, fleets / "own", fleets / "others", "--model", moved, exit_code=None)
    assert "40 of 120 cases are left out" in both
    assert pl.read_csv(tmp_path / "cases.csv")["device"].n_unique() == 8
    twice = judge(tmp_path, fleets / "own", fleets / "every", "--model", moved, exit_code=1)
    assert "in more than one dataset: sim-0" in twice


def test_a_device_is_known_by_its_id_or_its_readings(fleets, moved, tmp_path):
    own, other = (read_dataset(fleets / name).devices[0] for name in ("own", "others"))
    seen, last_day = TrainedOn(moved), date_of(own.history.end_day - 1)
    assert seen.last_day(replace(own, id="renamed")) == last_day
    assert seen.last_day(replace(other, id=own.id)) == last_day
    assert seen.last_day(other) == date.min
    rounded = replace(own.history, daily_kwh=own.history.daily_kwh.round())
    assert seen.last_day(copy := replace(own, id="copy", history=rounded)) == last_day
    assert twins([own, other, replace(copy, history=own.history)]) == {own.id, "copy"}
    # Without its list, a bundle may have seen any pump of those months.
    (shutil.copytree(moved, tmp_path / "bare") / bundle.DEVICES_FILE).unlink()
    assert TrainedOn(tmp_path / "bare").last_day(other) >= last_day
    assert TrainedOn(ROOT / "tests/released/0.2.0/bundle").last_day(other) == date.min


def test_a_model_trained_on_shuffled_targets_is_worse(fleets, tmp_path):
    path = shutil.copytree(fleets / "own", tmp_path / "shuffled") / "readings.parquet"
    rows = pd.read_parquet(path)
    rows.assign(energy_kwh=np.random.default_rng(0).permutation(rows.energy_kwh)).to_parquet(path)
    said = trainer("train", path.parent, "--learner", "catboost", "--out", tmp_path / "m")
    assert "4 devices are few" in said
    assert "Give --from shipped" in said
    said = judge(tmp_path, fleets / "others", "--model", tmp_path / "m", exit_code=4)
    assert said.splitlines()[-1].startswith("Verdict: m is worse than default-3 (on months")


def test_a_moved_model_keeps_its_start_and_says_so(fleets, moved):
    start = bundle.read_manifest(bundle.default_bundle_dir(), bundle.Manifest)
    manifest = bundle.read_manifest(moved, bundle.Manifest)
    assert (manifest.started_from, manifest.versions["heatcast"]) == (start.name, __version__)
    assert manifest.training_data[:-1] == start.training_data
    assert manifest.files["hourly.onnx"] == start.files["hourly.onnx"]
    assert TrainedOn(moved).keys.keys() == {each.sha256 for each in manifest.training_data}

    devices = read_dataset(fleets / "own").devices
    model = adapting.adapt(bundle.default_bundle_dir(), devices, seed=0)
    assert BundledModel(moved).predict(model.sample) == pytest.approx(
        model.predict(model.sample), abs=1e-4
    )
    assert model.share <= 4 / 24
    assert model.scores["unseen_devices_error"] <= model.scores["start_error"]
    words = "train", fleets / "own", "--from", "shipped", "--learner", "mlp", "--out", moved
    assert "keeps that bundle's learner" in trainer(*words, exit_code=1)


def test_a_small_fleet_is_judged_out_of_fold(fleets, tmp_path):
    said = judge(tmp_path, fleets / "others", "--from", "shipped", exit_code=None)
    assert "Verdict: the out-of-fold model (moved from default-3) is " in said
    assert "left out" not in said


def drawn_cases(rng, devices, bias, width=1.0):
    """Months and feeders' peaks, where both models err alike on each pump but for `bias`."""
    ids = [f"p{number}" for number in range(devices)]
    ours, theirs = (100 + rng.normal(each, 10, devices) for each in (bias, 0))
    months = {"device": ids, "actual": 100.0}
    for prefix, p50, half in (("", ours, 13 * width), ("against_", theirs, 13)):
        months |= {f"{prefix}p10": p50 - half, f"{prefix}p50": p50, f"{prefix}p90": p50 + half}
    members = cold_spells._dealt(devices)
    peaks = {"devices": [[ids[n] for n in row] for row in members], "actual_kw": 100.0}
    for prefix, kw in (("", ours), ("against_", theirs)):
        likely_kw = kw[members].mean(axis=1)
        peaks |= {f"{prefix}likely_kw": likely_kw, f"{prefix}p90_kw": likely_kw + 5}
    return pl.DataFrame(months), NO_HOURS, pl.DataFrame(peaks)


def test_chance_seldom_gives_a_verdict_and_a_bias_does():
    def verdicts(bias, trials):
        rng = np.random.default_rng(0)
        drawn = (drawn_cases(rng, 40, bias) for _ in range(trials))
        return [verdict.overall(verdict.scores(*each), each[0])[0] for each in drawn]

    assert verdicts(0, 60).count("no different") >= 54
    assert verdicts(20, 5) == ["worse"] * 5


def test_a_range_that_is_too_narrow_is_never_better():
    months, *_ = drawn_cases(np.random.default_rng(0), 200, 0, width=0.3)
    scores = [verdict.Score("Months", 200, 0.05, 0.1, -0.6, -0.4)]
    assert verdict.overall(scores, months)[0] == "no different"
    assert (
        verdict.overall([*scores, replace(scores[0], loss=0.2, low=0.1, high=2)], months)[0]
        == "worse"
    )


def yardstick(name, *words):
    command = [sys.executable, SHARED / "tools" / name, *words, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_weeks_and_peaks_agree_with_the_yardsticks(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(sys.executable).rpartition("/")[0], prepend=":")
    quebec, model = shared_data / "quebec", BundledModel(bundle.default_bundle_dir())
    devices = read_dataset(quebec).devices
    hours = hourly_backtest.issue_weeks([hourly_backtest.WeekTest(model, devices)], True, False)
    hours.write_parquet(tmp_path / "hours.parquet")
    expected = yardstick("score_hours.py", quebec, tmp_path / "hours.parquet")["one pump"]
    judged = hours.drop_nans("actual_kw")
    error = ((judged["mean_kw"] - judged["actual_kw"]) ** 2).mean() ** 0.5 / judged[
        "actual_kw"
    ].mean()
    assert (len(judged), 100 * error) == pytest.approx(
        (expected["cases"], expected["error_%"]), 0.01
    )

    spell = next(cold_spells.cold_spells(devices, {each.id: 0 for each in devices}))
    peaks = cold_spells.feeder_peaks({each.id: model for each in devices}, [spell])
    first, last = (str(date_of(spell.first_day + days)) for days in (0, 6))
    options = "--spell", first, last, "--history", "2020-01-01", first, "--size", "1"
    expected = yardstick("score_peaks.py", quebec, *options)[0]
    bias = 100 * (peaks["likely_kw"] / peaks["actual_kw"] - 1).median()
    assert (len(peaks), bias) == pytest.approx((expected["feeders"], expected["bias_%"]), abs=0.5)
