"""Measures how much a forecast model depends on each feature."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.daily.features import FEATURE_NAMES
from heatcast.forecast.daily.pump import Model
from heatcast_trainer.backtests.backtest import Fold
from heatcast_trainer.forecast.examples import build_examples
from heatcast_trainer.learners.base import Settings
from heatcast_trainer.learners.importance import shuffled_losses

# Each feature costs a pass over the rows, so a sample keeps the report quick.
_DEVICES = 48
_ROWS = 12_000


def permutation_importance(folds: Sequence[Fold]) -> dict[str, float]:
    """Return the share by which the tested devices' error grows when each feature is shuffled."""
    rng = np.random.default_rng(0)
    plain = 1e-12  # Without any rows, this gives a growth of zero.
    shuffled = np.full(len(FEATURE_NAMES), plain)
    for model, devices in folds:
        table = build_examples(devices[: _DEVICES // len(folds)], model.prior, seed=0).table
        table = table.where(rng.permutation(len(table)) < _ROWS // len(folds))
        if len(table):
            loss, losses = shuffled_losses(partial(_median, model), table, Settings())
            plain += loss
            shuffled += losses
    return dict(zip(FEATURE_NAMES, (shuffled / plain - 1).tolist(), strict=True))


def _median(model: Model, features: Floats) -> Floats:
    return model.predict(features)[:, 0]
