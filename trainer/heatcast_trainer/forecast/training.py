"""Fits the forecast model: a learner for the median, and two small ones for its range."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from heatcast.bundles.runtime import shipped_hourly_model
from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast.datasets.reader import Device
from heatcast.forecast.daily.features import FEATURE_NAMES
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.daily.pump import HourlyModel
from heatcast_trainer.forecast.adapting import AdaptedModel, adapt
from heatcast_trainer.forecast.cold_prior import fit_priors
from heatcast_trainer.forecast.examples import Examples, build_examples, capped
from heatcast_trainer.forecast.hourly_training import TrainedHourly, train_hourly
from heatcast_trainer.learners import make_learner
from heatcast_trainer.learners.base import Budget, Learner, Settings, Table
from heatcast_trainer.learners.boosted import Boosted
from heatcast_trainer.learners.graph import GraphBuilder

log = logging.getLogger(__name__)

DEFAULT_LEARNER = "catboost+mlp"
MIN_DEVICES = 4  # one for each of the groups that are held out in turn
# With a smaller share, the earlier part of a two-year dataset holds no forecast from summer into
# winter.
_EARLY_SHARE = 0.8
_CATEGORIES = {"ground_source": 2}  # with the number of values
_SAMPLE_ROWS = 2000  # The ONNX export is checked on this many rows.


@dataclass(frozen=True)
class Recipe:
    """Holds the choices that, with the data, determine a model."""

    learner: str = DEFAULT_LEARNER
    seed: int = 0
    trials: int = 0
    features: tuple[str, ...] = FEATURE_NAMES
    start: Path | None = None  # a bundle to move, in place of training from nothing

    @property
    def columns(self) -> list[int]:
        return [FEATURE_NAMES.index(name) for name in self.features]


@dataclass(frozen=True)
class TrainedModel:
    """Holds a forecast model's prior and learners, before they are written as a bundle."""

    recipe: Recipe
    prior: FleetPrior
    learners: tuple[Learner, Learner, Learner]  # the median, and its distances to p10 and p90
    scores: dict[str, float]
    sample: Table = field(repr=False)  # of the training rows, with the recipe's columns
    name: str = "unsaved"
    own_hourly: TrainedHourly | None = None

    @property
    def hourly(self) -> HourlyModel:
        return self.own_hourly or shipped_hourly_model()

    def predict(self, features: Floats) -> Floats:
        return self.predict_own_columns(features[:, self.recipe.columns])

    def predict_own_columns(self, features: Floats) -> Floats:
        """Return what `predict` does, for features that hold only the recipe's columns."""
        return np.column_stack([learner.predict(features) for learner in self.learners])

    def export(self, graph: GraphBuilder, features: str) -> str:
        return graph.op("Concat", *(each.export(graph, features) for each in self.learners), axis=1)


def train(devices: Sequence[Device], recipe: Recipe, budget: Budget) -> TrainedModel | AdaptedModel:
    """Train the monthly model, and an hourly one if enough devices have hourly readings."""
    model = train_monthly(devices, recipe, budget)
    if isinstance(model, AdaptedModel):
        return model
    return replace(
        model,
        own_hourly=train_hourly(
            [device.screened() for device in devices], model.prior, recipe.seed
        ),
    )


def train_monthly(
    devices: Sequence[Device], recipe: Recipe, budget: Budget
) -> TrainedModel | AdaptedModel:
    """Fit the fleet prior, and then the monthly model's learners."""
    if recipe.start:
        return adapt(recipe.start, devices, recipe.seed)
    log.info("fitting the fleet prior to %d devices", len(devices))
    devices = [device.screened() for device in devices]
    prior = fit_priors(devices)
    return fit_learners(prior, build_examples(devices, prior, recipe.seed), recipe, budget)


def fit_learners(
    prior: FleetPrior, examples: Examples, recipe: Recipe, budget: Budget
) -> TrainedModel:
    """Tune the median, measure its errors on unseen devices, and fit the range to those."""
    table = replace(examples.table, features=examples.table.features[:, recipe.columns])
    present, device = np.unique(examples.device, return_inverse=True)
    if len(present) < MIN_DEVICES:
        raise InputFileError(
            f"training needs {MIN_DEVICES} devices with a month of readings, not {len(present)}; "
            "for so few, give --from shipped"
        )
    rng = np.random.default_rng(recipe.seed)
    group = rng.permutation(len(present))[device] % MIN_DEVICES
    categories = {i: _CATEGORIES[n] for i, n in enumerate(recipe.features) if n in _CATEGORIES}
    settings = Settings(seed=recipe.seed, categories=categories, trials=recipe.trials)
    median = make_learner(recipe.learner, settings)

    taught = capped(table)
    earlier, later = (taught.where(rows) for rows in _forward_split(examples, unseen=group == 0))
    log.info(
        "tuning %s on %d earlier rows, against %d later", recipe.learner, len(earlier), len(later)
    )
    median.tune(earlier, later, budget.share(0.3))

    # A model's errors on its own training pumps are too small to set a range by.
    log.info("measuring errors on unseen devices")
    miss = np.empty(len(table))
    for half, share in ((group < 2, 0.25), (group >= 2, 0.33)):
        median.fit(taught.where(~half), budget.share(share))
        miss[half] = table.target[half] - median.predict(table.features[half])

    log.info("fitting on all %d rows", len(table))
    median.fit(taught, budget.share(0.9))
    below = _fit_range(replace(table, target=-miss), settings)
    above = _fit_range(replace(table, target=miss), settings)

    scores = {
        "signature_error": float(np.average(np.abs(table.target), weights=table.weight)),
        "unseen_devices_error": float(np.average(np.abs(miss), weights=table.weight)),
    }
    sample = table.where(rng.permutation(len(table)) < _SAMPLE_ROWS)
    return TrainedModel(recipe, prior, (median, below, above), scores, sample)


def _fit_range(misses: Table, settings: Settings) -> Learner:
    """Fit a learner to the 90th percentile of the errors.

    This takes seconds, and a range cut short would be wrong, so it ignores the deadline.
    """
    learner = Boosted(replace(settings, quantile=0.9), trees=150, depth=4, learning_rate=0.12)
    learner.fit(misses, Budget())
    return learner


def _forward_split(examples: Examples, unseen: Flags) -> tuple[Flags, Flags]:
    """Flag the earlier periods of the seen devices, and the later periods of the unseen ones."""
    cut_day = np.quantile(examples.first_day, _EARLY_SHARE)
    earlier = ~unseen & (examples.first_day + 30 <= cut_day)
    later = unseen & (examples.first_day >= cut_day)
    if not (earlier.any() and later.any()):
        raise InputFileError(
            "the devices' readings overlap too little in time to validate a model; "
            "give --from shipped"
        )
    return earlier, later
