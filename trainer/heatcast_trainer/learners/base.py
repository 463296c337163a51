"""Defines the interface that every learner has."""

import hashlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from heatcast.core.arrays import Flags, Floats
from heatcast_trainer.learners.graph import GraphBuilder


@dataclass(frozen=True)
class Table:
    """Holds the rows to learn from."""

    features: Floats  # NaN where unknown
    target: Floats
    weight: Floats

    def __len__(self) -> int:
        return len(self.target)

    def where(self, chosen: Flags) -> "Table":
        return Table(self.features[chosen], self.target[chosen], self.weight[chosen])


@dataclass(frozen=True)
class Settings:
    quantile: float | None = 0.5  # None learns the mean, by squared error
    seed: int = 0
    # This maps each column of category codes, which count from 0, to its number of categories.
    categories: Mapping[int, int] = field(default_factory=dict)
    trials: int = 0  # of Optuna, for CatBoost

    def loss(self, table: Table, predicted: Floats) -> float:
        """Return the weighted mean of the loss that these settings minimise."""
        miss = table.target - predicted
        each = miss**2 if self.quantile is None else pinball_loss(miss, self.quantile)
        return float(np.average(each, weights=table.weight))


@dataclass(frozen=True)
class Budget:
    """Says when a fit has to stop, and where it keeps its checkpoints."""

    deadline_s: float = math.inf  # on the monotonic clock
    checkpoints: Path | None = None

    @classmethod
    def of_minutes(cls, minutes: float | None) -> "Budget":
        return cls(time.monotonic() + 60 * (minutes or math.inf))

    @property
    def left_s(self) -> float:
        return max(self.deadline_s - time.monotonic(), 0)

    def share(self, fraction: float) -> "Budget":
        """Return a budget for this fraction of the time that is left."""
        return replace(self, deadline_s=time.monotonic() + fraction * self.left_s)

    def checkpoint(self, table: Table, *recipe: object) -> Path | None:
        """Return the path of a fit's checkpoint, or None if none are kept.

        It is named after the data and recipe, so that only the same fit resumes from it.
        """
        if self.checkpoints is None:
            return None
        digest = hashlib.sha256(repr(recipe).encode())
        for array in (table.features, table.target, table.weight):
            digest.update(np.ascontiguousarray(array).data)
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        return self.checkpoints.resolve() / f"{digest.hexdigest()[:20]}.checkpoint"


def pinball_loss(miss: Floats, quantile: float) -> Floats:
    """Return the loss that this quantile minimises. `miss` is the actual minus the prediction."""
    return miss * np.where(miss < 0, quantile - 1, quantile)


def chosen_length(losses: Sequence[float]) -> int:
    """Return how many steps to refit for: the most whose validation loss is near the lowest.

    Validation curves are flat and noisy near their minimum, and the refit has more rows to learn.
    """
    return 1 + int(np.flatnonzero(np.array(losses) <= 1.01 * min(losses))[-1])


class Learner(Protocol):
    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        """Choose settings, and how long to train, by the loss on `valid`. This is optional.

        Afterwards, the learner is fitted to `train`.
        """

    def fit(self, table: Table, budget: Budget) -> None:
        """Learn from scratch, with what `tune` chose."""

    def predict(self, features: Floats) -> Floats: ...

    def export(self, graph: GraphBuilder, features: str) -> str:
        """Add the ONNX nodes from `features` [row, column] to a prediction [row, 1]."""
