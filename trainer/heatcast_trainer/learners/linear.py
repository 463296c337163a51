"""Fits ridge regression, by iteratively reweighted least squares if a quantile is asked for."""

import numpy as np

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Budget, Settings, Table
from heatcast_trainer.learners.encoder import Encoder
from heatcast_trainer.learners.graph import GraphBuilder

_PENALTIES = (1e-4, 1e-2, 1.0)  # from almost none to strong, on standardised features
_REWEIGHTINGS = 20  # More come closer to the exact quantile, at one solve each.


class Linear:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._penalty = _PENALTIES[0]

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        def loss(penalty: float) -> float:
            self._penalty = penalty
            self.fit(train, budget)
            return self._settings.loss(valid, self.predict(valid.features))

        self._penalty = min(_PENALTIES, key=loss)
        self.fit(train, budget)

    def fit(self, table: Table, budget: Budget) -> None:
        self._encoder = Encoder(table.features, self._settings.categories)
        design = np.column_stack([self._encoder(table.features), np.ones(len(table))])
        ridge = np.diag([self._penalty] * (design.shape[1] - 1) + [0])
        quantile = self._settings.quantile
        weight = table.weight
        for _ in range(_REWEIGHTINGS):
            weighted = design.T * (weight / weight.sum())
            self._terms = np.linalg.solve(weighted @ design + ridge, weighted @ table.target)
            if quantile is None:
                break
            miss = table.target - design @ self._terms
            distance = np.abs(miss) + 1e-3 * table.target.std() + 1e-12
            weight = table.weight * np.where(miss < 0, 1 - quantile, quantile) / distance

    def predict(self, features: Floats) -> Floats:
        return np.asarray(self._encoder(features) @ self._terms[:-1] + self._terms[-1])

    def export(self, graph: GraphBuilder, features: str) -> str:
        slopes = graph.floats(self._terms[:-1, None])
        intercept = graph.floats(self._terms[-1:])
        return graph.op("Gemm", self._encoder.export(graph, features), slopes, intercept)
