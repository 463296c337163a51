"""Wraps learners, to change what they learn or which rows they get."""

from dataclasses import dataclass, replace

import numpy as np

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Budget, Learner, Table
from heatcast_trainer.learners.graph import GraphBuilder


@dataclass
class _Wrapper:
    learner: Learner

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        self.learner.tune(self._inner(train), self._inner(valid), budget)

    def fit(self, table: Table, budget: Budget) -> None:
        self.learner.fit(self._inner(table), budget)

    def _inner(self, table: Table) -> Table:
        """Return the table that the wrapped learner learns from."""
        return table


@dataclass
class OnColumns(_Wrapper):
    """Sees only some of the columns."""

    columns: list[int]

    def _inner(self, table: Table) -> Table:
        return replace(table, features=table.features[:, self.columns])

    def predict(self, features: Floats) -> Floats:
        return self.learner.predict(features[:, self.columns])

    def export(self, graph: GraphBuilder, features: str) -> str:
        return self.learner.export(graph, graph.columns(features, self.columns))


@dataclass
class OnChange(_Wrapper):
    """Learns the target's distance from one of the columns, and adds that column back."""

    column: int

    def _inner(self, table: Table) -> Table:
        return replace(table, target=table.target - table.features[:, self.column])

    def predict(self, features: Floats) -> Floats:
        return features[:, self.column] + self.learner.predict(features)

    def export(self, graph: GraphBuilder, features: str) -> str:
        base = graph.columns(features, [self.column])
        return graph.op("Add", base, self.learner.export(graph, features))


class NonNegative(_Wrapper):
    """Clips the predictions at zero."""

    def predict(self, features: Floats) -> Floats:
        return np.maximum(self.learner.predict(features), 0)

    def export(self, graph: GraphBuilder, features: str) -> str:
        return graph.op("Relu", self.learner.export(graph, features))


class OnLog(_Wrapper):
    """Learns log(1 + target). That finds a typical value, so a gain turns it into a mean."""

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        super().tune(train, valid, budget)
        self._fit_gain(train)

    def fit(self, table: Table, budget: Budget) -> None:
        super().fit(table, budget)
        self._fit_gain(table)

    def _fit_gain(self, table: Table) -> None:
        typical = np.exp(self.learner.predict(table.features))
        self._gain = float(table.weight @ (1 + table.target) / (table.weight @ typical))

    def _inner(self, table: Table) -> Table:
        return replace(table, target=np.log1p(table.target))

    def predict(self, features: Floats) -> Floats:
        return self._gain * np.exp(self.learner.predict(features)) - 1

    def export(self, graph: GraphBuilder, features: str) -> str:
        typical = graph.op("Exp", self.learner.export(graph, features))
        return graph.op("Sub", graph.op("Mul", graph.floats(self._gain), typical), graph.floats(1))


@dataclass
class OnRows(_Wrapper):
    """Learns only from the rows in which a column is known, or only from the others."""

    column: int
    known: bool

    def _inner(self, table: Table) -> Table:
        return table.where(np.isnan(table.features[:, self.column]) != self.known)

    def predict(self, features: Floats) -> Floats:
        return self.learner.predict(features)

    def export(self, graph: GraphBuilder, features: str) -> str:
        return self.learner.export(graph, features)


@dataclass
class Either:
    """Uses one learner where a column is known, and another where it is not."""

    column: int
    known: Learner
    unknown: Learner

    def __post_init__(self) -> None:
        self.known = OnRows(self.known, self.column, known=True)

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        self.known.tune(train, valid, budget.share(0.5))
        self.unknown.tune(train, valid.where(np.isnan(valid.features[:, self.column])), budget)

    def fit(self, table: Table, budget: Budget) -> None:
        self.known.fit(table, budget.share(0.5))
        self.unknown.fit(table, budget)

    def predict(self, features: Floats) -> Floats:
        missing = np.isnan(features[:, self.column])
        return np.where(missing, self.unknown.predict(features), self.known.predict(features))

    def export(self, graph: GraphBuilder, features: str) -> str:
        missing = graph.op("IsNaN", graph.columns(features, [self.column]))
        answers = (each.export(graph, features) for each in (self.unknown, self.known))
        return graph.op("Where", missing, *answers)
