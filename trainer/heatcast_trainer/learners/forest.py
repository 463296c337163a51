"""Fits bagged trees. They always learn the mean, whatever quantile is asked for."""

from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Budget, Settings, Table
from heatcast_trainer.learners.graph import GraphBuilder

_TREES_AT_A_TIME = 10  # The deadline is checked after so many.
_MAX_ROWS_PER_TREE = 30_000  # This bounds a tree's size, and the time to grow it.


class Forest:
    _forest: RandomForestRegressor

    def __init__(
        self, settings: Settings, trees: int = 60, leaf_rows: tuple[int, ...] = (20, 60)
    ) -> None:
        """Set up a forest, whose `tune` chooses among `leaf_rows`.

        A forest of one is a plain tree, on all of the data.
        """
        self._settings = settings
        self._trees = trees
        self._choices = leaf_rows
        self._leaf_rows = leaf_rows[0]

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        tried = []
        for leaf_rows in self._choices:
            self._leaf_rows = leaf_rows
            self.fit(train, budget.share(0.5))
            loss = self._settings.loss(valid, self.predict(valid.features))
            tried.append((loss, self._leaf_rows, self._forest))
        _, self._leaf_rows, self._forest = min(tried)

    def fit(self, table: Table, budget: Budget) -> None:
        bagged = self._trees > 1
        self._forest = RandomForestRegressor(
            min_samples_leaf=self._leaf_rows,
            max_features=0.3 if bagged else 1.0,
            bootstrap=bagged,
            max_samples=min(len(table), _MAX_ROWS_PER_TREE) if bagged else None,
            n_jobs=-1,
            random_state=self._settings.seed,
            warm_start=True,
        )
        for trees in range(0, self._trees, _TREES_AT_A_TIME):
            self._forest.set_params(n_estimators=min(trees + _TREES_AT_A_TIME, self._trees))
            self._forest.fit(table.features, table.target, table.weight)
            if not budget.left_s:
                break
        self._forest.set_params(n_jobs=1)  # Threads would add the trees up in varying order.

    def predict(self, features: Floats) -> Floats:
        return np.asarray(self._forest.predict(features))

    def export(self, graph: GraphBuilder, features: str) -> str:
        trees = [estimator.tree_ for estimator in self._forest.estimators_]
        lists: dict[str, list[Any]] = defaultdict(list)
        for number, tree in enumerate(trees):
            leaf = tree.children_left < 0
            # Rounded down, a threshold splits float32 inputs exactly as the float64 one did.
            threshold = tree.threshold.astype(np.float32)
            below = np.nextafter(threshold, np.float32(-np.inf))
            columns = {
                "nodes_treeids": np.full(tree.node_count, number),
                "nodes_nodeids": np.arange(tree.node_count),
                "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
                "nodes_featureids": np.maximum(tree.feature, 0),
                "nodes_values": np.where(threshold > tree.threshold, below, threshold),
                "nodes_truenodeids": np.maximum(tree.children_left, 0),
                "nodes_falsenodeids": np.maximum(tree.children_right, 0),
                "nodes_missing_value_tracks_true": tree.missing_go_to_left,
                "target_treeids": np.full(leaf.sum(), number),
                "target_nodeids": np.flatnonzero(leaf),
                "target_ids": np.zeros(leaf.sum(), dtype=int),
                "target_weights": tree.value[leaf, 0, 0] / len(trees),
            }
            for name, values in columns.items():
                lists[name] += values.tolist()
        return graph.op(
            "TreeEnsembleRegressor", features, domain="ai.onnx.ml", n_targets=1, **lists
        )
