"""Averages the predictions of several learners."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Budget, Learner, Table
from heatcast_trainer.learners.graph import GraphBuilder


@dataclass
class Average:
    members: list[Learner]

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        for member, share in self._shares(budget):
            member.tune(train, valid, share)

    def fit(self, table: Table, budget: Budget) -> None:
        for member, share in self._shares(budget):
            member.fit(table, share)

    def predict(self, features: Floats) -> Floats:
        return np.asarray(np.mean([member.predict(features) for member in self.members], axis=0))

    def export(self, graph: GraphBuilder, features: str) -> str:
        return graph.op("Mean", *(member.export(graph, features) for member in self.members))

    def _shares(self, budget: Budget) -> Iterator[tuple[Learner, Budget]]:
        """Yield each member with its budget. Time that one leaves unused goes to those after it."""
        for done, member in enumerate(self.members):
            yield member, budget.share(1 / (len(self.members) - done))
