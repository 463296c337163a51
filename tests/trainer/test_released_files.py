"""The files in released/ were written by commit 924572a, from the made-up CSV files beside them.

The oil model's learners were cut short and narrowed, to keep it small.
"""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from heatcast.bundles.runtime import Graph
from heatcast_trainer.tasks.oil_temperature import Problem
from heatcast_trainer.virtual_meter.examples import Examples
from heatcast_trainer.virtual_meter.hour_files import open_hour_files
from support.trainer import prepare

RELEASED = Path(__file__).with_name("released")


def test_released_hours_can_be_learned_from():
    examples = Examples(open_hour_files(RELEASED))
    assert examples.device_ids == ["a", "b"]
    assert examples.readings.tolist() == [12, 12, 6] * 2
    assert examples.load.tolist() == [0.25] * 6


def test_prepare_writes_the_released_hours(tmp_path):
    prepare(RELEASED, out=tmp_path)
    now, released = open_hour_files(tmp_path), open_hour_files(RELEASED)
    assert now.summary == released.summary
    assert_frame_equal(now.parts[0].hours(), released.parts[0].hours(), abs_tol=1e-7)


def test_a_released_task_model_gives_its_predictions():
    folder = RELEASED / "oil"
    problem = Problem(folder / "series.csv")
    names = json.loads((folder / "model.json").read_text())["features"]
    features = problem.columns(list(problem.features.groups(problem.series)))[names]
    graph = Graph((folder / "model.onnx").read_bytes())
    expected = pl.read_csv(folder / "validation.csv")["prediction"].to_numpy()
    assert graph.run(features[problem.train_rows :].to_numpy())[:, 0] == pytest.approx(
        expected, abs=1e-4
    )
