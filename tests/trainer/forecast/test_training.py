import csv
import json
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from joblib import parallel_config

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.daily.features import FEATURE_NAMES
from heatcast_trainer.backtests import backtest, hourly_backtest
from heatcast_trainer.forecast import hourly_training
from heatcast_trainer.forecast.examples import Examples
from heatcast_trainer.forecast.training import Recipe, TrainedModel, fit_learners
from heatcast_trainer.learners.base import Budget, Table
from heatcast_trainer.learners.graph import checked_export
from support import SHARED
from support.pumps import day, write_simulated_fleet
from support.trainer import trainer


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return write_simulated_fleet(tmp_path_factory.mktemp("simulated"))


def test_a_seeded_run_repeats_and_the_agent_runs_its_bundle(tmp_path, new_gateway):
    fleet = write_simulated_fleet(tmp_path / "fleet", devices=5, days=150)
    # The third run resumes from the second's checkpoints.
    for run, folder in enumerate(["a", "b", "b"]):
        trainer("train", fleet, "--out", tmp_path / folder, "--name", "mine", "--seed", 3)
        files = {file.name: file.read_bytes() for file in (tmp_path / folder).iterdir()}
        assert files == {file.name: file.read_bytes() for file in (tmp_path / "a").iterdir()}, run
    assert sorted(files) == ["MODEL_CARD.md", "devices.json", "manifest.json", "model.onnx"]
    assert new_gateway(forecast={"model": str(tmp_path / "a")}).forecast()["model"] == "mine"


def test_a_few_extreme_rows_do_not_multiply_the_forecast_of_pumps_like_them():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, len(FEATURE_NAMES)))
    target = 0.2 * features[:, 1] + rng.normal(0, 0.05, 2000)
    features[:8, 0], target[:8] = np.nan, 50
    examples = Examples(
        Table(features, target, np.ones(2000)), np.arange(2000) % 8, rng.integers(700, size=2000)
    )
    model = fit_learners(None, examples, Recipe("catboost"), Budget())
    features[:, 0] = np.nan
    assert model.predict(features)[:, 0].max() < 2


def test_an_out_of_fold_backtest_forecasts_every_device_each_month(fleet, tmp_path):
    trainer("backtest", fleet, "--out", tmp_path, "--learner", "linear")
    with (tmp_path / "forecasts.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (
        len({(row["device_id"], row["issued"], row["month"]) for row in rows})
        == len(rows)
        == 8 * 13 * 12
    )
    assert all(
        0 <= float(row["p10_kwh"]) <= float(row["p50_kwh"]) <= float(row["p90_kwh"]) for row in rows
    )


def test_weeks_are_forecast_by_models_that_saw_neither_the_pump_nor_the_month(
    tmp_path, monkeypatch
):
    devices = read_dataset(write_simulated_fleet(tmp_path / "sim", devices=3, days=300)).devices
    monkeypatch.setattr(hourly_training, "MIN_HOURLY_DEVICES", 2)
    seen_days = []

    def train_hourly(rest, *others):
        seen_days.append(
            {d for each in rest for d in each.history.days[each.history.covered_h > 0]}
        )
        return hourly_training.train_hourly(rest, *others)

    monkeypatch.setattr(hourly_backtest, "train_hourly", train_hourly)
    no_change = SimpleNamespace(predict=lambda features: 0 * features[:, 0])
    model = TrainedModel(Recipe(), None, [no_change] * 3, {}, None)
    weeks = []
    with parallel_config("sequential"):
        for test in hourly_backtest.held_out_tests(model, devices[:2], devices[2:]):
            weeks.append(hourly_backtest.issue_weeks([test], known_weather=True, every_day=False))
            assert not seen_days[-1] & set(weeks[-1]["time"].dt.epoch("d")) - {
                day(issued) - 1
                for issued in weeks[-1]["issued"]  # midnight is earlier in UTC
            }
    assert sum(map(len, weeks)) == 19 * 168
    # The hourly model survives its export.
    own = test.model.own_hourly
    assert checked_export(own.export, own.predict, own.sample)


def test_a_week_from_every_day_for_one_large_device(tmp_path):
    fleet = write_simulated_fleet(tmp_path / "one", devices=1, days=75)
    readings = pl.read_parquet(fleet / "readings.parquet").with_columns(pl.col("energy_kwh") * 50)
    readings.write_parquet(fleet / "readings.parquet")
    options = "--hours", "--every-day", "--known-weather", "--model", default_bundle_dir()
    trainer("backtest", fleet, "--out", tmp_path, *options)
    hours = pl.read_parquet(tmp_path / "hours.parquet")
    assert (hours["issued"].n_unique(), len(hours)) == (74, 74 * 168)
    late = hours.filter(pl.col("issued") >= "2023-11").join(readings, on="time")
    assert late["energy_kwh"].mean() > 20
    assert (late["mean_kw"] - late["energy_kwh"]).abs().sum() < 0.4 * late["energy_kwh"].sum()


def test_the_shipped_model_beats_the_weeks_baseline_in_another_country(shared_data, tmp_path):
    quebec = shared_data / "quebec"
    options = "--hours", "--known-weather", "--model", default_bundle_dir()
    trainer("backtest", quebec, "--out", tmp_path, *options)
    command = [sys.executable, SHARED / "tools/score_hours.py", quebec, tmp_path / "hours.parquet"]
    scores = json.loads(
        subprocess.run([*command, "--json"], capture_output=True, check=True).stdout
    )
    assert max(scores[name]["ratio"] for name in ("one pump", "feeders")) < 0.95


def test_the_scores_agree_with_the_yardstick(shared_data, tmp_path):
    homes = shared_data / "swiss-homes"
    output = trainer("backtest", homes, "--model", default_bundle_dir(), "--out", tmp_path)
    command = [
        sys.executable,
        SHARED / "tools/score.py",
        homes,
        tmp_path / "forecasts.csv",
        "--json",
    ]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["all"]
    (line,) = (line for line in output.splitlines() if line.startswith("all "))
    assert [float(cell) for cell in line.split()[1:]] == pytest.approx(
        list(expected.values()), abs=0.1
    )
    assert expected["ratio"] < 0.8


def test_the_report_loads_nothing_and_names_stay_text(tmp_path):
    fleet = write_simulated_fleet(tmp_path / "<b>fleet", devices=1, days=100, prefix="<script>$x^$")
    trainer("backtest", fleet, "--model", default_bundle_dir(), "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 9
    assert "&lt;script&gt;$x^$-0" in page
    assert not re.search(r'<script|<b>|src=|href="[^#]|url\([^#]', page)


def test_no_device_is_in_its_own_fold_even_through_also_train(fleet):
    devices = read_dataset(fleet).devices
    folds = [
        [{d.id for d in part} for part in fold]
        for fold in backtest.split_by_device(devices, devices, 0)
    ]
    assert all(not training & tested for training, tested in folds)
    assert sorted(name for _, tested in folds for name in tested) == [
        device.id for device in devices
    ]


def test_a_backtest_sees_nothing_after_the_issue(fleet):
    device, model = read_dataset(fleet).devices[0], BundledModel(default_bundle_dir())
    history, cut = device.history, day("2024-03-01")
    factor = np.where(history.days >= cut, 3, 1)
    changed = replace(
        history,
        hourly_kw=history.hourly_kw * factor[:, None],
        **{
            name: getattr(history, name) * factor
            for name in ("measured_kwh", "daily_kwh", "temp_c")
        },
    )
    before, after = (
        backtest.issue_all(model, [replace(device, history=h)], False) for h in (history, changed)
    )
    same = [a.months == b.months for a, b in zip(before, after, strict=True)]
    assert same == [issue.day <= cut for issue in before]


def test_too_little_data_is_named(tmp_path):
    fleet = write_simulated_fleet(tmp_path / "autumn", devices=2, days=40)
    assert "training needs winters" in trainer("train", fleet, "--out", tmp_path / "b", exit_code=1)
    assert "unknown learner 'x'" in trainer(
        "train", fleet, "--out", tmp_path, "--learner", "x", exit_code=1
    )
