import gzip
import json

import numpy as np
import polars as pl
import pytest

from heatcast.bundles.runtime import Graph
from heatcast.core.errors import InputFileError
from heatcast_trainer.learners import boosted, neural
from heatcast_trainer.learners.base import Budget
from heatcast_trainer.tasks import buildings
from heatcast_trainer.tasks.building_eui import Problem
from heatcast_trainer.tasks.building_models import further_models
from heatcast_trainer.tasks.buildings import LAGS, TARGET, YEAR, read_buildings
from support.trainer import trainer

WEATHER = [*buildings.DETAILED_WEATHER, "ELEVATION", "cooling_degree_days", "heating_degree_days"]
USUAL = {"State_Factor": "State_1", "building_class": "Commercial", "facility_type": "Office"}
USUAL |= {"floor_area": 1000.0, "year_built": 1950, "energy_star_rating": 50}


def table(*rows):
    filled = [USUAL | dict.fromkeys(WEATHER, 1) | {"id": n} | row for n, row in enumerate(rows)]
    return pl.DataFrame(filled, infer_schema_length=None)


def problem(tmp_path, rows):
    rows.write_csv(tmp_path / "train.csv")
    return Problem(read_buildings(tmp_path / "train.csv", with_target=True))


def town():
    """Sixty more buildings each year, which keep their level."""
    rng = np.random.default_rng(0)
    level = rng.lognormal(4, 0.4, 300)
    return table(
        *(
            {YEAR: year, "floor_area": 1000.0 + n, TARGET: level[n] * rng.lognormal(0, 0.05)}
            | {"facility_type": f"=kind {n % 3}", "State_Factor": f"State_{5 + n % 2}"}
            for year in range(1, 6)
            for n in range(60 * year)
        )
    )


def test_lags_by_hand(tmp_path):
    rows = [
        {YEAR: 1, TARGET: 10},
        {YEAR: 2, TARGET: 20},
        {YEAR: 2, TARGET: 60},
        {YEAR: 5, TARGET: 7},
    ]
    rows += [{YEAR: 5, TARGET: 7, "year_built": 0}, {YEAR: 5, TARGET: 7, "floor_area": 1010}]
    columns = problem(tmp_path, table(*rows)).columns
    assert columns.select(LAGS).rows() == [
        (None, None, 0, None),
        (10, 10, 1, 1),  # two rows of one year do not see each other
        (10, 10, 1, 1),
        (40, 30, 3, 3),
        (None, None, 0, None),
        (None, None, 0, None),
    ]
    assert (columns["year_built"][4], columns["same_type_and_size"][4]) == (None, 40)
    assert columns["nearest_in_size"][5] == 40
    assert YEAR not in columns


@pytest.mark.parametrize("year", [1, 3, 5])
def test_a_rows_features_know_nothing_of_its_target_or_later_years(tmp_path, year):
    rows, later = town(), pl.col(YEAR) > year
    changed = rows.with_columns(
        pl.when(pl.col(YEAR) >= year).then(999).otherwise(TARGET).alias(TARGET),
        pl.when(later).then(pl.lit("Airport")).otherwise("facility_type").alias("facility_type"),
        pl.when(later).then(1).otherwise("energy_star_rating").alias("energy_star_rating"),
    )
    before, after = (problem(tmp_path, each).columns for each in (rows, changed))
    count = len(rows.filter(~later))
    assert after.head(count).equals(before.head(count))
    assert after.equals(before) == (year == 5)


def test_from_packed_csv_to_submission_audit_and_onnx(tmp_path, monkeypatch):
    monkeypatch.setattr(neural, "_MAX_ROUNDS", 2)
    monkeypatch.setattr(boosted, "_MAX_TREES", 60)
    rows = town()
    train, test = rows.filter(pl.col(YEAR) < 5), rows.filter(pl.col(YEAR) == 5)
    wasteful = train.filter(pl.col(YEAR) == 4)["id"][7]
    train = train.with_columns(pl.col(TARGET) * pl.when(id=wasteful).then(4).otherwise(1))
    (tmp_path / "train.csv.gz").write_bytes(gzip.compress(train.write_csv().encode()))
    test.drop(TARGET).write_csv(tmp_path / "test.csv", separator=";")
    files = [tmp_path / "train.csv.gz", "--test", tmp_path / "test.csv"]
    trainer("task", "building-eui", *files, "--out", tmp_path, "--trials", 0)

    errors = json.loads((tmp_path / "metrics.json").read_text())
    validation = pl.read_csv(tmp_path / "validation.csv").join(train, "id")
    like = validation.filter(pl.col("State_Factor") != "State_6")
    assert len(validation) == 240
    assert errors["final"] == pytest.approx(
        ((like["prediction"] - like[TARGET]) ** 2).mean() ** 0.5
    )
    assert max(errors["final"], errors["bagged_history"]) < 0.7 * errors["mean"]
    assert pl.read_csv(tmp_path / "audit.csv").select("id", "facility_type").row(0) == (
        wasteful,
        "'=kind 1",
    )

    submission = pl.read_csv(tmp_path / "submission.csv")
    assert (submission.columns, submission["id"].to_list()) == (
        ["id", TARGET],
        test["id"].to_list(),
    )
    features = problem(tmp_path, pl.concat([train, test])).columns.tail(len(test)).to_numpy()
    exported = Graph((tmp_path / "model.onnx").read_bytes()).run(features)
    assert exported[:, 0] == pytest.approx(submission[TARGET].to_numpy(), rel=1e-4)


@pytest.mark.parametrize(
    ("row", "cause"),
    [({"id": 0}, "line 3: id is used twice"), ({"floor_area": 0}, "floor_area must be above 0")],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputFileError, match=cause):
        problem(tmp_path, table({YEAR: 1, TARGET: 1}, {YEAR: 1, TARGET: 1} | row))


def test_wids(shared_data):
    real = Problem(read_buildings(shared_data / "wids" / "train.csv.gz", with_target=True))
    train = real.table(pl.col(YEAR) < 6)
    like = real.table((pl.col(YEAR) == 6) & (pl.col("State_Factor") != "state6"))
    final = further_models(real.columns.columns, real.own, seed=0)["final"]
    final.fit(train, Budget())
    assert len(like) == 9432
    assert round(np.mean((like.target - train.target.mean()) ** 2) ** 0.5, 2) == 64.88
    assert np.mean((like.target - final.predict(like.features)) ** 2) ** 0.5 < 25.99
