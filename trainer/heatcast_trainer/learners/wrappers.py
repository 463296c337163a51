"""Learners that change what another one learns, or which rows it gets."""

from dataclasses import replace

import numpy as np

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Budget, Learner, Table
from heatcast_trainer.learners.graph import GraphBuilder


class _Wrapper:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        self._learner.tune(self._inner(train), self._inner(valid), budget)

    def fit(self, table: Table, budget: Budget) -> None:
        self._learner.fit(self._inner(table), budget)

    def _inner(self, table: Table) -> Table:
        raise NotImplementedError


class OnColumns(_Wrapper):
    def __init__(self, learner: Learner, columns: list[int]) -> None:
        super().__init__(learner)
        self._columns = columns

    def _inner(self, table: Table) -> Table:
        return replace(table, features=table.features[:, self._columns])

    def predict(self, features: Floats) -> Floats:
        return self._learner.predict(features[:, self._columns])

    def export(self, graph: GraphBuilder, features: str) -> str:
        chosen = graph.op("Gather", features, graph.ints(self._columns), axis=1)
        return self._learner.export(graph, chosen)


class OnChange(_Wrapper):
    """Learns the target's distance from one of the columns, and adds that column back."""

    def __init__(self, learner: Learner, column: int) -> None:
        super().__init__(learner)
        self._column = column

    def _inner(self, table: Table) -> Table:
        return replace(table, target=table.target - table.features[:, self._column])

    def predict(self, features: Floats) -> Floats:
        return features[:, self._column] + self._learner.predict(features)

    def export(self, graph: GraphBuilder, features: str) -> str:
        base = graph.op("Gather", features, graph.ints([self._column]), axis=1)
        return graph.op("Add", base, self._learner.export(graph, features))


class NonNegative(_Wrapper):
    def _inner(self, table: Table) -> Table:
        return table

    def predict(self, features: Floats) -> Floats:
        return np.maximum(self._learner.predict(features), 0)

    def export(self, graph: GraphBuilder, features: str) -> str:
        return graph.op("Relu", self._learner.export(graph, features))


class OnLog(_Wrapper):
    """Learns log(1 + target). That finds a typical value, so a gain turns it into a mean."""

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        super().tune(train, valid, budget)
        self._fit_gain(train)

    def fit(self, table: Table, budget: Budget) -> None:
        super().fit(table, budget)
        self._fit_gain(table)

    def _fit_gain(self, table: Table) -> None:
        typical = np.exp(self._learner.predict(table.features))
        self._gain = float(table.weight @ (1 + table.target) / (table.weight @ typical))

    def _inner(self, table: Table) -> Table:
        return replace(table, target=np.log1p(table.target))

    def predict(self, features: Floats) -> Floats:
        return self._gain * np.exp(self._learner.predict(features)) - 1

    def export(self, graph: GraphBuilder, features: str) -> str:
        typical = graph.op("Exp", self._learner.export(graph, features))
        return graph.op("Sub", graph.op("Mul", graph.floats(self._gain), typical), graph.floats(1))


class OnRows(_Wrapper):
    """Learns only from the rows in which a column is known, or only from the others."""

    def __init__(self, learner: Learner, column: int, known: bool) -> None:
        super().__init__(learner)
        self._column, self._known = column, known

    def _inner(self, table: Table) -> Table:
        return table.where(np.isnan(table.features[:, self._column]) != self._known)

    def predict(self, features: Floats) -> Floats:
        return self._learner.predict(features)

    def export(self, graph: GraphBuilder, features: str) -> str:
        return self._learner.export(graph, features)


class Either:
    """One learner answers where a column is known, and another where it is not."""

    def __init__(self, column: int, known: Learner, unknown: Learner) -> None:
        self._column, self._known, self._unknown = column, OnRows(known, column, True), unknown

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        self._known.tune(train, valid, budget.share(0.5))
        self._unknown.tune(train, valid.where(np.isnan(valid.features[:, self._column])), budget)

    def fit(self, table: Table, budget: Budget) -> None:
        self._known.fit(table, budget.share(0.5))
        self._unknown.fit(table, budget)

    def predict(self, features: Floats) -> Floats:
        missing = np.isnan(features[:, self._column])
        return np.where(missing, self._unknown.predict(features), self._known.predict(features))

    def export(self, graph: GraphBuilder, features: str) -> str:
        missing = graph.op(
            "IsNaN", graph.op("Gather", features, graph.ints([self._column]), axis=1)
        )
        answers = (each.export(graph, features) for each in (self._unknown, self._known))
        return graph.op("Where", missing, *answers)
