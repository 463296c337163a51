"""Runs `task oil-temperature`, which predicts a transformer's oil temperature an hour ahead."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast_trainer.learners.average import Average
from heatcast_trainer.learners.base import Budget, Learner, Settings, Table
from heatcast_trainer.learners.boosted import Boosted
from heatcast_trainer.learners.linear import Linear
from heatcast_trainer.learners.networks import WideMlp
from heatcast_trainer.learners.neural import Neural
from heatcast_trainer.learners.wrappers import OnChange
from heatcast_trainer.tasks import results
from heatcast_trainer.tasks.oil import Features, Series, read_series

log = logging.getLogger(__name__)

_TRAIN_SHARE = 0.8
_MIN_ROWS = 200  # This is a little over a week, so that every weekday occurs.
_BLANKED_SHARE = 0.05  # of the values, in the test of a faulty logger
_HALF_LIFE_HOURS = 24 * 365 / 2  # A transformer's duty changes, so recent hours count more.
_LAG_1 = 0  # the column of the last temperature
_SHOWN_HOURS = 7 * 24


class Problem:
    """Holds the series as read, its split into training and test rows, and its features."""

    def __init__(self, path: Path) -> None:
        self.series = read_series(path)
        self.train_rows = int(_TRAIN_SHARE * len(self.series.hour))
        known = ~np.isnan(self.series.values[:, 0])
        if known[: self.train_rows].sum() < _MIN_ROWS or not known[self.train_rows :].any():
            raise InputFileError(
                f"{path} needs {_MIN_ROWS} temperatures in its first 80%, and some after that"
            )
        self.features = Features(self.series.head(self.train_rows))

    def columns(self, groups: list[str], series: Series | None = None) -> pl.DataFrame:
        """Return the features in these groups, of `series` or else of the problem's own."""
        found = self.features.groups(series or self.series)
        return pl.concat([found[name] for name in groups], how="horizontal").cast(pl.Float32)

    def table(self, features: Floats, start: int, end: int | None) -> Table:
        """Return the rows from `start` up to `end` that have a temperature."""
        target = self.features.in_range(self.series.values)[start:end, 0]
        hour = self.series.hour[start:end]
        recent = 0.5 ** ((hour[-1] - hour) / _HALF_LIFE_HOURS) if start == 0 else np.ones(len(hour))
        return Table(features[start:end], target, recent).where(~np.isnan(target))

    def inner_split(self, features: Floats) -> tuple[Table, Table]:
        """Split the training part into earlier rows to fit on and later rows to validate on."""
        known = np.flatnonzero(~np.isnan(self.series.values[: self.train_rows, 0]))
        cut = known[int(_TRAIN_SHARE * len(known))]
        return self.table(features, 0, cut), self.table(features, cut, self.train_rows)


def run(path: Path, out: Path, seed: int) -> dict[str, float]:
    """Write the task's files, and return each model's mean squared error on the test rows."""
    problem = Problem(path)
    settings = Settings(quantile=None, seed=seed)
    groups = chosen_groups(problem, settings)
    columns = problem.columns(groups)
    split = problem.train_rows
    features = columns.to_numpy()
    changes: dict[str, Learner] = {
        "linear_change": OnChange(Linear(settings), _LAG_1),
        "boosted_change": OnChange(Boosted(settings, borders=64, learning_rate=0.03), _LAG_1),
        "mlp_change": OnChange(Neural(WideMlp, settings), _LAG_1),
    }
    models = {"boosted_level": Boosted(settings, borders=254), **changes}
    for name, model in models.items():
        log.info("fitting %s", name)
        model.tune(*problem.inner_split(features), Budget())
        model.fit(problem.table(features, 0, split), Budget())
    final = models["final"] = Average(list(changes.values()))

    test = problem.table(features, split, None)
    blanked_features = problem.columns(groups, _blanked(problem.series, seed)).to_numpy()
    blanked = problem.table(blanked_features, split, None)
    errors = {"persistence": settings.loss(test, test.features[:, _LAG_1])}
    for name, model in models.items():
        errors[name] = settings.loss(test, model.predict(test.features))
    errors["persistence_blanked"] = settings.loss(blanked, blanked.features[:, _LAG_1])
    errors["final_blanked"] = settings.loss(blanked, final.predict(blanked.features))

    predicted = final.predict(features[split:]).astype(float)
    rows = pl.DataFrame({"date": problem.series.dates[split:], "prediction": predicted})
    results.write_csv(rows, out / "validation.csv")
    results.write_model(final, columns.columns, features[split:], out)
    importance = results.write_importance(final, columns.columns, test, out)
    shown = {name: error for name, error in errors.items() if not name.endswith("_blanked")}
    results.write_chart(shown, "test MSE, °C²", importance, partial(_draw, problem, predicted), out)
    results.write_json(errors, out / "metrics.json")
    return errors


def chosen_groups(problem: Problem, settings: Settings) -> list[str]:
    """Return the groups of features, less those that do not help on the training part's end."""

    def loss(groups: list[str]) -> float:
        train, valid = problem.inner_split(problem.columns(groups).to_numpy())
        model = OnChange(Average([Linear(settings), Boosted(settings, 150, depth=5)]), _LAG_1)
        model.fit(train, Budget())
        return settings.loss(valid, model.predict(valid.features))

    kept = list(problem.features.groups(problem.series.head(1)))
    best = loss(kept)
    for group in kept[1:]:
        others = [name for name in kept if name != group]
        if (without := loss(others)) < best:
            kept = others
            best = without
    log.info("feature groups: %s", ", ".join(kept))
    return kept


def _blanked(series: Series, seed: int) -> Series:
    """Return the series with random gaps, as from a faulty logger.

    Temperatures are blanked too, since past ones are inputs.
    """
    lost = np.random.default_rng(seed).random(series.values.shape) < _BLANKED_SHARE
    return replace(series, values=np.where(lost, np.nan, series.values))


def _draw(problem: Problem, predicted: Floats, axes: Axes) -> None:
    last = slice(-min(_SHOWN_HOURS, len(predicted)), None)
    time = problem.series.hour[last].astype("datetime64[h]")
    actual = problem.features.in_range(problem.series.values)[last, 0]
    axes.plot(time, actual, ".-", color="black", lw=0.6, label="measured")
    axes.plot(time, predicted[last], color=results.BLUE, label="final, an hour ahead")
    axes.set(ylabel="oil temperature, °C", title="The last hours of the test set")
    axes.margins(y=0.15)
    axes.legend(frameon=False, loc="upper left", ncols=2)
