import csv
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.datasets.reader import read_dataset
from heatcast_trainer.forecast import backtest
from support import SHARED
from support.pumps import day, write_simulated_fleet
from support.trainer import trainer


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return write_simulated_fleet(tmp_path_factory.mktemp("simulated"))


def test_a_seeded_run_repeats_and_the_agent_runs_its_bundle(fleet, tmp_path, new_gateway):
    for run, folder in enumerate(
        ["a", "b", "b"]
    ):  # the third resumes from the second's checkpoints
        trainer("train", fleet, "--out", tmp_path / folder, "--name", "mine", "--seed", 3)
        files = {file.name: file.read_bytes() for file in (tmp_path / folder).iterdir()}
        assert files == {file.name: file.read_bytes() for file in (tmp_path / "a").iterdir()}, run
    assert sorted(files) == ["MODEL_CARD.md", "manifest.json", "model.onnx"]
    assert new_gateway(forecast={"model": str(tmp_path / "a")}).forecast()["model"] == "mine"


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
