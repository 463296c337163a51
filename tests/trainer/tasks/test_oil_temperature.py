import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from heatcast.bundles.runtime import Graph
from heatcast_trainer.learners import neural
from heatcast_trainer.tasks.oil_temperature import Problem
from support.trainer import read_csv, trainer


def write_series(path, hours=range(600), change=lambda rows: rows):
    rng, hours = np.random.default_rng(0), np.array(hours)
    load = 5 + np.sin(hours / 3.8) + rng.normal(0, 0.2, len(hours))
    rows = pl.DataFrame(
        {
            "date": [str(datetime(2020, 1, 1) + timedelta(hours=int(hour))) for hour in hours],
            "HUFL": load,
            "OT": 20 + np.cumsum(rng.normal(0, 0.1, len(hours))) + load,
        }
    )
    change(rows).write_csv(path)
    return Problem(path)


def every_feature(problem, series=None):
    return problem.columns(list(problem.features.groups(problem.series)), series)


def at_row(number, name, value):
    cell = pl.when(pl.int_range(pl.len()) == number).then(value).otherwise(name).alias(name)
    return lambda rows: rows.with_columns(cell)


@pytest.mark.parametrize("row", [1, 100, 480, 550])
def test_a_rows_features_know_nothing_of_that_row_or_later_ones(tmp_path, row):
    problem = write_series(tmp_path / "ett.csv")
    before, values = every_feature(problem), problem.series.values.copy()
    values[row:] += 1
    after = every_feature(problem, replace(problem.series, values=values))
    assert after.head(row + 1).equals(before.head(row + 1))
    assert after["lag_1"][row + 1] == pytest.approx(before["lag_1"][row + 1] + 1)


def test_the_test_part_sets_no_range_mean_or_offset(tmp_path):
    before = every_feature(write_series(tmp_path / "a.csv"))
    after = every_feature(write_series(tmp_path / "b.csv", change=at_row(480, "OT", -500)))
    assert after.head(481).equals(before.head(481))


@pytest.mark.parametrize("bad", [None, 9999.0])
def test_a_blank_or_wild_value_is_filled_forward(tmp_path, bad):
    problem = write_series(tmp_path / "ett.csv", change=at_row(500, "OT", bad))
    features = every_feature(problem)
    assert (
        features["lag_1"][501]
        == features["lag_1"][500]
        == np.float32(problem.series.values[499, 0])
    )
    assert features["lag_age"][500:503].to_list() == [0, 1, 0]
    assert features["HUFL"][0] == pytest.approx(problem.series.values[:480, 1].mean())


def test_first_lags_come_from_training_only_if_the_rows_follow_on(tmp_path):
    jump = at_row(479, "OT", pl.col("OT") + 3)
    following = write_series(tmp_path / "a.csv", change=jump)
    last_c = following.series.values[479, 0]
    assert every_feature(following)["lag_1"][480] == pytest.approx(last_c)
    apart = write_series(tmp_path / "b.csv", [*range(480), *range(600, 720)], jump)
    features = every_feature(apart)
    assert features["lag_1"][480] != pytest.approx(apart.series.values[479, 0], abs=0.5)
    assert features["lag_1"][481] == pytest.approx(apart.series.values[480, 0])


@pytest.mark.parametrize(
    ("hours", "change", "cause"),
    [
        (range(100), lambda rows: rows, "needs 200 temperatures"),
        (range(0, 1200, 2), lambda rows: rows, "rows must be hourly"),
        (
            [0, *range(599)],
            lambda rows: rows,
            "line 3: '2020-01-01 00:00:00' has two different rows",
        ),
        (range(600), lambda rows: rows.drop("OT"), "has no column 'OT'"),
    ],
)
def test_a_file_that_will_not_do(tmp_path, hours, change, cause):
    with pytest.raises(Exception, match=cause):
        write_series(tmp_path / "ett.csv", hours, change)


def test_a_constant_temperature_without_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(neural, "_MAX_ROUNDS", 1)
    write_series(tmp_path / "ett.csv", change=lambda rows: rows.select("date", OT=20.0))
    trainer("task", "oil-temperature", tmp_path / "ett.csv", "--out", tmp_path)
    assert pl.read_csv(tmp_path / "validation.csv")["prediction"].to_numpy() == pytest.approx(
        20, abs=0.1
    )


def test_etth1(shared_data, tmp_path):
    path = shared_data / "ett" / "ETTh1.csv"
    trainer("task", "oil-temperature", path, "--out", tmp_path)
    errors = json.loads((tmp_path / "metrics.json").read_text())
    assert round(errors["persistence"], 3) == 0.428
    assert errors["final"] <= 0.88 * errors["persistence"]
    assert errors["final"] < errors["final_blanked"] < errors["persistence_blanked"]

    rows, actual = read_csv(tmp_path / "validation.csv"), pl.read_csv(path).tail(3484)
    predicted = np.array([float(row["prediction"]) for row in rows])
    assert [row["date"] for row in rows] == actual["date"].to_list()
    assert ((actual["OT"] - predicted) ** 2).mean() == pytest.approx(errors["final"], rel=1e-4)
    names = json.loads((tmp_path / "model.json").read_text())["features"]
    features = every_feature(Problem(path))[names].tail(3484).to_numpy()
    exported = Graph((tmp_path / "model.onnx").read_bytes()).run(features)
    assert exported[:, 0] == pytest.approx(predicted, abs=1e-4)
