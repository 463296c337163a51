"""Fits a virtual meter: a learner for an hour's median load, and gains that make it a mean."""

import logging
from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.forecast.base.calendar import date_of, month_edges
from heatcast.virtual_meter.categories import CATEGORY_NAMES
from heatcast.virtual_meter.channels import roles_of
from heatcast_trainer.learners import make_learner
from heatcast_trainer.learners.average import Average
from heatcast_trainer.learners.base import Budget, Learner, Settings, Table
from heatcast_trainer.learners.boosted import Boosted
from heatcast_trainer.virtual_meter.examples import Examples
from heatcast_trainer.virtual_meter.hour_files import HourFiles
from heatcast_trainer.virtual_meter.validation import Gains, Validation, validate

log = logging.getLogger(__name__)

_EARLY_SHARE = 4 / 7  # October to January, of October to April
_MIN_DAYS = 14  # about a week on each side of the split
# These bound the time, whatever the fleet's size.
_TUNE_ROWS = 300_000
_VALID_ROWS = 50_000
_FIT_ROWS = 1_000_000
_CHUNK_ROWS = 4096  # The deadline is checked after predicting so many.
# Summer lies outside the training range, and mild hours are most like it. An hour counts e to the
# power of this times its outdoor temperature, in standard deviations. It was chosen on the
# simulated fleet of 600 devices.
_MILD_TILT = 0.6
_HIDDEN_CATEGORY_SHARE = 0.1  # Hiding values teaches the learner what to do with an unseen one.
_UNKNOWN_TOGETHER = (
    ("deviceType", "type_by_distributor"),
    ("x3",),
    ("voivodeship", "distributor", "type_by_distributor"),
    CATEGORY_NAMES,
)
# With so many hours, a device's gain is halfway from the fleet's to its own.
_GAIN_PRIOR_HOURS = 24
_NEW_DEVICE_SHARE = 0.2  # More would measure the error on new devices better, but tune on fewer.


@dataclass(frozen=True)
class Recipe:
    learner: str = "catboost"
    seed: int = 0
    trials: int = 0


@dataclass(frozen=True)
class TrainedVirtualMeter:
    recipe: Recipe
    examples: Examples
    learner: Learner
    gains: Gains
    validation: Validation


def train(files: HourFiles, recipe: Recipe, budget: Budget) -> TrainedVirtualMeter:
    """Tune on the earlier months, validate on the later ones, and refit on all."""
    examples = Examples(files)
    rng = np.random.default_rng(recipe.seed)
    learner = _learner(recipe, examples)
    weight = _weight(examples, roles_of(files.summary.channels).get("outdoor"))
    split_day = forward_split_day(examples.start_s)
    early = examples.start_s < 86400 * split_day
    count = len(examples.device_ids)
    # Most gateways serve a device that training never saw, so some are kept out to measure that.
    new = rng.permutation(count) < int(_NEW_DEVICE_SHARE * count)
    seen = early & ~new[examples.device]

    def draw(among: Flags, most: int) -> Ints:
        """Draw up to `most` rows in random order. Hours of more weight are likelier."""
        rows = np.flatnonzero(among)
        return rows[np.argsort(rng.exponential(size=len(rows)) / weight[rows])[:most]]

    def table(among: Flags, most: int) -> Table:
        rows = draw(among, most)
        features = examples.features[rows]
        for names in _UNKNOWN_TOGETHER:
            hidden = rng.random(len(rows)) < _HIDDEN_CATEGORY_SHARE
            for name in names:
                features[hidden, examples.names.index(name)] = np.nan
        # The learner gets the part of the weighting that the draw has not done.
        chance = -np.expm1(-weight[rows] * _draw_rate(weight[among], len(rows)))
        return Table(features, examples.load[rows], weight[rows] / chance)

    log.info("tuning %s on the hours before %s", recipe.learner, date_of(split_day))
    train_rows = table(seen if seen.any() else early, _TUNE_ROWS)
    learner.tune(train_rows, table(~early, _VALID_ROWS), tuning := budget.share(0.35))
    if not tuning.left_s:
        log.warning("--minutes ended the training early; more time would give a better meter")
    log.info("validating on the months since")
    gains = _gains(learner, examples, draw(early, _TUNE_ROWS), budget.share(0.08))
    validation = validate(learner, examples, split_day, gains, new, budget.share(0.15))
    log.info("refitting on all months")
    everything = np.ones(len(weight), dtype=bool)
    learner.fit(table(everything, _FIT_ROWS), budget.share(0.65))
    gains = _gains(learner, examples, draw(everything, _FIT_ROWS), budget.share(0.6))
    return TrainedVirtualMeter(recipe, examples, learner, gains, validation)


def forward_split_day(start_s: Ints) -> int:
    """Return the day on which validation begins: the first of a month, if the data allows."""
    first, end = int(start_s.min()) // 86400, int(start_s.max()) // 86400 + 1
    if end - first < _MIN_DAYS:
        raise InputFileError(f"training needs {_MIN_DAYS} days with a load, not {end - first}")
    day = round(first + _EARLY_SHARE * (end - first))
    edge = int(min(month_edges(day, 0, 1), key=lambda edge: abs(edge - day)))
    return edge if abs(edge - day) <= (end - first) / 6 else day


def _learner(recipe: Recipe, examples: Examples) -> Learner:
    categories = {examples.names.index(n): len(examples.vocabulary[n]) for n in CATEGORY_NAMES}
    settings = Settings(seed=recipe.seed, categories=categories, trials=recipe.trials)
    trees = Boosted(settings, trees=800, borders=128, depth=6, learning_rate=0.05)
    if recipe.learner == "catboost":
        return trees
    network = make_learner("transformer", settings)
    return network if recipe.learner == "transformer" else Average([trees, network])


def _weight(examples: Examples, outdoor: str | None) -> Floats:
    if outdoor is None:
        return examples.readings
    temp = examples.features[:, examples.names.index(f"{outdoor}_mean")].astype(float)
    z = np.clip((temp - temp.mean()) / (temp.std() or 1), -2.5, 2.5)
    return np.asarray(examples.readings * np.exp(_MILD_TILT * z))


def _draw_rate(weight: Floats, drawn: int) -> float:
    """Return the rate at which chances of 1 - exp(-rate * weight) draw that many rows."""
    rate = drawn / weight.sum()
    for _ in range(20):
        rate *= drawn / -np.expm1(-rate * weight).sum()
    return float(rate)


def _gains(learner: Learner, examples: Examples, rows: Ints, budget: Budget) -> Gains:
    """Return measured over predicted load. A device with few hours stays near the fleet's gain."""
    chunks: list[Floats] = []
    for chunk in np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS)):
        if chunks and not budget.left_s:
            break
        chunks.append(np.maximum(learner.predict(examples.features[chunk]), 0))
    predicted = np.concatenate(chunks)
    load, device = (each[rows[: len(predicted)]] for each in (examples.load, examples.device))
    if not predicted.sum() > 0.01 * load.sum():
        raise InputFileError("there is no load to learn: it is zero, or these channels miss it")
    fleet = float(load.sum() / predicted.sum())
    prior = _GAIN_PRIOR_HOURS * predicted.mean()
    own_load, own_predicted = (
        np.bincount(device, values, len(examples.device_ids)) for values in (load, predicted)
    )
    return Gains(fleet, (own_load + fleet * prior) / (own_predicted + prior))
