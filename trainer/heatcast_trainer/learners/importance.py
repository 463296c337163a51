"""Measures how much a model depends on each feature."""

from collections.abc import Callable

import numpy as np

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Settings, Table


def shuffled_losses(
    predict: Callable[[Floats], Floats], table: Table, settings: Settings
) -> tuple[float, Floats]:
    """Return the loss as it is, and the losses with each column shuffled in turn."""
    rng = np.random.default_rng(settings.seed)
    losses = []
    for column in range(table.features.shape[1]):
        features = table.features.copy()
        features[:, column] = rng.permutation(features[:, column])
        losses.append(settings.loss(table, predict(features)))
    return settings.loss(table, predict(table.features)), np.array(losses)
