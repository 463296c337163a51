"""How much a model leans on each feature."""

from collections.abc import Sequence

import numpy as np

from heatcast.forecast.features import FEATURE_NAMES
from heatcast_trainer.forecast.backtest import Fold
from heatcast_trainer.forecast.examples import build_examples
from heatcast_trainer.learners.base import Settings

_DEVICES, _ROWS = 48, 12_000


def permutation_importance(folds: Sequence[Fold]) -> dict[str, float]:
    """The share by which the error on the tested devices grows when a feature is shuffled."""
    rng, loss = np.random.default_rng(0), Settings().loss
    plain, shuffled = 1e-12, np.full(len(FEATURE_NAMES), 1e-12)
    for model, devices in folds:
        table = build_examples(devices[: _DEVICES // len(folds)], model.prior, seed=0).table
        table = table.where(rng.permutation(len(table)) < _ROWS // len(folds))
        if not len(table):
            continue
        plain += loss(table, model.predict(table.features)[:, 0])
        for column in range(len(FEATURE_NAMES)):
            features = table.features.copy()
            features[:, column] = rng.permutation(features[:, column])
            shuffled[column] += loss(table, model.predict(features)[:, 0])
    return dict(zip(FEATURE_NAMES, (shuffled / plain - 1).tolist(), strict=True))
