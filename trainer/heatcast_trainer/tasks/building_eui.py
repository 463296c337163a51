"""Runs `task building-eui`, which predicts a building's site energy use intensity in a new year."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast_trainer.learners.base import Budget, Settings, Table
from heatcast_trainer.tasks import buildings, results
from heatcast_trainer.tasks.building_models import further_models, plain_models
from heatcast_trainer.tasks.buildings import AREA, LAGS, STATE, TARGET, YEAR
from heatcast_trainer.tasks.results import BLUE, ORANGE

log = logging.getLogger(__name__)

# Two thirds of the rows are from this state, which the test year lacks.
_ABSENT_STATE = "state6"
_TEST_LIKE = pl.col(STATE).ne_missing(_ABSENT_STATE)
# Lower values of these two make the training rows more like the test year, and in effect fewer.
_ABSENT_STATE_WEIGHT = 0.3
_HALF_LIFE_YEARS = 3
_MIN_YEARS = 3  # to learn, to tune and to validate
_MIN_WITH_HISTORY = 20  # rows, for the learners that see only buildings with a history
_TRANSFORMER_MINUTES = 1.5  # for each tuning and each fit
# Lower limits would list more buildings for an audit, and more of them by chance.
_AUDIT_FACTOR = 1.5
_AUDIT_ERRORS = 2


class Problem:
    """Holds the buildings as read, and their features."""

    def __init__(self, rows: pl.DataFrame) -> None:
        own = buildings.own_features(rows)
        self.rows = rows
        self.own = own.columns  # the first of the columns
        self.columns = own.hstack(buildings.history_features(rows)).cast(pl.Float32)

    def where(self, condition: pl.Expr) -> Flags:
        """Flag the rows that meet the condition."""
        return self.rows.select(condition.fill_null(False)).to_series().to_numpy()

    def table(self, condition: pl.Expr, names: list[str] | None = None) -> Table:
        """Return the matching rows, weighted towards recent years and the test year's states."""
        chosen = self.where(condition & pl.col(TARGET).is_not_null())
        year, target = (self.rows[name].to_numpy()[chosen] for name in (YEAR, TARGET))
        weight = np.where(self.where(_TEST_LIKE)[chosen], 1, _ABSENT_STATE_WEIGHT)
        weight = weight * 0.5 ** ((year.max() - year) / _HALF_LIFE_YEARS)
        return Table(self.columns.select(names or pl.all()).to_numpy()[chosen], target, weight)


def run(
    train: Path, test: Path | None, out: Path, transformer: bool, trials: int, seed: int
) -> dict[str, float]:
    """Write the task's files, and return each model's RMSE on the last year's test-like rows.

    No model is tuned on that year.
    """
    known = buildings.read_buildings(train, with_target=True)
    unknown = None if test is None else buildings.read_buildings(test, with_target=False)
    problem = Problem(known)
    years = known.drop_nulls(TARGET)[YEAR].unique().sort()
    if len(years) < _MIN_YEARS:
        raise InputFileError(f"{train} needs {_MIN_YEARS} years: to learn, to tune and to validate")
    earlier = pl.col(YEAR) < years[-1]
    held_out = problem.where(pl.col(YEAR) == years[-1])
    if problem.columns.filter(problem.where(earlier))[LAGS[0]].count() < _MIN_WITH_HISTORY:
        raise InputFileError(f"{train}: too few buildings recur before its last year to learn from")

    settings = Settings(quantile=None, seed=seed, trials=trials)
    predicted = _compare_plain(problem, years[-2], years[-1], settings, transformer)
    features = problem.columns.to_numpy()[held_out]
    names = problem.columns.columns
    further = further_models(names, problem.own, seed)
    training = problem.table(earlier)
    for name, model in further.items():
        log.info("fitting %s", name)
        model.fit(training, Budget())
        predicted[name] = model.predict(features)

    rows = known.filter(held_out).with_columns(
        prediction=predicted["final"].astype(float),
        has_history=problem.columns.filter(held_out)[LAGS[0]].is_not_null(),
    )
    comparison = _comparison(rows, predicted)
    errors = dict(comparison.select("model", "test_like_rmse").iter_rows())
    results.write_csv(comparison, out / "comparison.csv")
    results.write_csv(rows.select("id", "prediction"), out / "validation.csv")
    results.write_csv(audit_candidates(rows), out / "audit.csv")
    final = further["final"]
    importance = results.write_importance(final, names, problem.table(~earlier), out)
    results.write_chart(errors, "test-like RMSE, kBtu/ft²", importance, partial(_draw, rows), out)
    if unknown is not None:
        log.info("refitting on all years")
        problem = Problem(pl.concat([known, unknown], how="diagonal"))
        final.fit(problem.table(pl.lit(True)), Budget())
        features = problem.columns.to_numpy()[len(known) :]
        submission = unknown.select("id", site_eui=final.predict(features).astype(float))
        results.write_csv(submission, out / "submission.csv")
    results.write_model(final, names, features, out)
    results.write_json(errors, out / "metrics.json")
    return errors


def _compare_plain(
    problem: Problem, tuning_year: float, last_year: float, settings: Settings, transformer: bool
) -> dict[str, Floats]:
    year = pl.col(YEAR)
    held_out = problem.where(year == last_year)
    predicted = {"mean": np.full(held_out.sum(), problem.table(year < last_year).target.mean())}
    counts = problem.columns.select(pl.col(buildings.CATEGORIES).max().fill_null(0) + 1).row(0)
    settings = replace(settings, categories=dict(enumerate(map(int, counts))))
    # A state that has only just joined gives errors so large that every fit would stop at once.
    settled = _TEST_LIKE & (year == tuning_year) & (year.min().over(STATE) < tuning_year - 1)
    tuning = settled if problem.where(settled).any() else year == tuning_year
    for suffix, names in (("", problem.own), ("_history", [*problem.own, *LAGS])):
        early, valid, train = (
            problem.table(rows, names) for rows in (year < tuning_year, tuning, year < last_year)
        )
        features = problem.columns[names].to_numpy()[held_out]
        for name, model in plain_models(settings, transformer).items():
            log.info("fitting %s%s", name, suffix)
            minutes = _TRANSFORMER_MINUTES if name == "transformer" else None
            model.tune(early, valid, Budget.of_minutes(minutes))
            model.fit(train, Budget.of_minutes(minutes))
            predicted[name + suffix] = model.predict(features)
        both = predicted[f"bagged{suffix}"] + predicted[f"boosted{suffix}"]
        predicted[f"bagged_and_boosted{suffix}"] = both / 2
    return predicted


def _comparison(rows: pl.DataFrame, predicted: dict[str, Floats]) -> pl.DataFrame:
    like = _TEST_LIKE | ~_TEST_LIKE.any()
    squared = (pl.col("prediction") - pl.col(TARGET)) ** 2
    return pl.concat(
        rows.with_columns(prediction=values.astype(float)).select(
            model=pl.lit(name),
            test_like_rmse=squared.filter(like).mean().sqrt(),
            whole_rmse=squared.mean().sqrt(),
        )
        for name, values in predicted.items()
    )


def audit_candidates(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the buildings that use far more than predicted, the largest excess first.

    The excess must be large both as a ratio and against the usual error of buildings that, like
    this one, have a history or have none.
    """
    excess = pl.col(TARGET) - pl.col("prediction")
    usual = (excess**2).mean().sqrt().over("has_history")
    far = (pl.col(TARGET) > _AUDIT_FACTOR * pl.col("prediction"), excess > _AUDIT_ERRORS * usual)
    return (
        rows.filter(*far)
        .drop_nulls(AREA)
        .select(
            "id",
            *(pl.col(buildings.as_written(name)).alias(name) for name in buildings.CATEGORIES),
            *(AREA, "has_history", TARGET, "prediction"),
            excess_kbtu=(excess * pl.col(AREA)).round(),
        )
        .sort("excess_kbtu", descending=True, maintain_order=True)
    )


def _draw(rows: pl.DataFrame, axes: Axes) -> None:
    for has_history, label, colour in (True, "with history", BLUE), (False, "new", ORANGE):
        some = rows.filter(has_history=has_history)
        axes.plot(some["prediction"], some[TARGET], ".", ms=2, alpha=0.4, color=colour, label=label)
    axes.axline((1, 1), (10, 10), color="black", lw=0.6)
    axes.set(xscale="log", yscale="log", xlabel="predicted, kBtu/ft²", ylabel="actual, kBtu/ft²")
    axes.set(xlim=(1, None), ylim=(1, None), title="The final model on the held-out year")
    axes.legend(frameon=False, markerscale=6)
