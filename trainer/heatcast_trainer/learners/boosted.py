"""Fits CatBoost, tunes it with Optuna, and exports it as plain tensor operators."""

import json
import math
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx
import optuna
from catboost import CatBoostRegressor, Pool

from heatcast.core.arrays import Floats
from heatcast_trainer.learners.base import Budget, Settings, Table, chosen_length
from heatcast_trainer.learners.graph import GraphBuilder

# Tuning starts here. Deeper trees and a faster rate fit the training pumps more closely, and so
# overfit sooner. `rsm` is the share of the features that each split may choose from.
_START = {"depth": 6, "learning_rate": 0.08, "l2_leaf_reg": 3.0, "rsm": 0.5}
_MAX_TREES = 800  # This bounds the time to fit, and the size of the model on a gateway.
_PATIENCE_TREES = 120  # Tuning stops after so many trees without a gain.


class Boosted:
    """Learns gradient-boosted trees with CatBoost."""

    def __init__(
        self, settings: Settings, trees: int = 300, borders: int = 32, **parameters: float
    ) -> None:
        self._settings = settings
        self._parameters = _START | parameters
        self._trees = trees
        self._borders = borders

    def tune(self, train: Table, valid: Table, budget: Budget) -> None:
        fitted: list[CatBoostRegressor] = []

        def loss(trial: optuna.Trial) -> float:
            trial.suggest_int("depth", 3, 7)
            trial.suggest_float("learning_rate", 0.03, 0.2, log=True)
            trial.suggest_float("l2_leaf_reg", 1, 100, log=True)
            trial.suggest_float("rsm", 0.2, 1)
            self._parameters = trial.params
            self.fit(train, budget, valid)
            (losses,) = self._model.get_evals_result()["validation"].values()
            trial.set_user_attr("trees", chosen_length(losses))
            fitted.append(self._model)
            return float(min(losses))

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=self._settings.seed, n_startup_trials=5)
        study = optuna.create_study(sampler=sampler)
        study.enqueue_trial(self._parameters)
        timeout_s = max(budget.left_s, 1) if math.isfinite(budget.left_s) else None
        study.optimize(loss, n_trials=1 + self._settings.trials, timeout=timeout_s)
        self._model = fitted[study.best_trial.number]
        self._parameters = study.best_params
        self._trees = study.best_trial.user_attrs["trees"]

    def fit(self, table: Table, budget: Budget, valid: Table | None = None) -> None:
        """Fit the trees. With `valid`, add trees for as long as they lower its loss."""
        trees = self._trees if valid is None else _MAX_TREES
        quantile = self._settings.quantile
        snapshot = budget.checkpoint(
            table, self._settings, self._parameters, trees, self._borders, valid and len(valid)
        )
        deadline = SimpleNamespace(after_iteration=lambda _progress: budget.left_s > 0)
        with TemporaryDirectory() as scratch:
            self._model = CatBoostRegressor(
                **self._parameters,
                iterations=trees,
                loss_function="RMSE" if quantile is None else f"Quantile:alpha={quantile}",
                border_count=self._borders,
                random_seed=self._settings.seed,
                allow_const_label=True,
                # CatBoost's sampling needs errors, and a constant target gives none.
                bootstrap_type=None if np.ptp(table.target) else "No",
                logging_level="Silent",
                train_dir=scratch,
            )
            self._model.fit(
                _pool(table),
                eval_set=None if valid is None else _pool(valid),
                early_stopping_rounds=_PATIENCE_TREES,
                callbacks=[deadline] if math.isfinite(budget.left_s) else None,
                save_snapshot=snapshot is not None,
                snapshot_file=snapshot and str(snapshot),
                snapshot_interval=30,
            )

    def predict(self, features: Floats) -> Floats:
        return np.asarray(self._model.predict(features.astype(np.float32), thread_count=1))

    def export(self, graph: GraphBuilder, features: str) -> str:
        """Add the trees to the graph as tensor operators, and return the prediction's name.

        Every level of a CatBoost tree asks one question, so a leaf's index is a binary number. This
        is a tenth of the size of CatBoost's own ONNX export, on disk and in memory.
        """
        with TemporaryDirectory() as scratch:
            self._model.save_model(f"{scratch}/model.json", format="json")
            dump = json.loads(Path(scratch, "model.json").read_text())
        trees = dump["oblivious_trees"]
        depth = max(1, *(len(tree["splits"] or ()) for tree in trees))
        columns = np.zeros((len(trees), depth), dtype=int)
        borders = np.full((len(trees), depth), np.inf)
        leaves = np.zeros((len(trees), 2**depth))
        for number, tree in enumerate(trees):
            for level, split in enumerate(tree["splits"] or ()):
                columns[number, level] = split["float_feature_index"]
                borders[number, level] = split["border"]
            leaves[number, : len(tree["leaf_values"])] = tree["leaf_values"]
        scale, (bias,) = dump["scale_and_bias"]

        # Trees share most of their questions, so each different one is asked once.
        (column, border), question = np.unique(
            [columns.ravel(), borders.ravel()], axis=1, return_inverse=True
        )
        # Rows go last: onnxruntime gathers whole rows of a matrix far faster than single cells.
        asked = graph.op("Gather", graph.op("Transpose", features), graph.ints(column))
        # NaN is greater than nothing, which is also CatBoost's default.
        answers = graph.as_float(graph.op("Greater", asked, graph.floats(border[:, None])))
        # The shape is [tree, level, row].
        bits = graph.op("Gather", answers, graph.ints(question.reshape(columns.shape)))
        leaf = graph.op("MatMul", graph.floats(2 ** np.arange(depth)), bits)  # [tree, row]
        leaf = graph.op("Cast", leaf, to=onnx.TensorProto.INT32)
        values = graph.op("GatherElements", graph.floats(scale * leaves), leaf, axis=1)
        total = graph.op("Transpose", graph.op("ReduceSum", values, graph.ints([0])))
        return graph.op("Add", total, graph.floats(bias))


def _pool(table: Table) -> Pool:
    return Pool(table.features.astype(np.float32), table.target, weight=table.weight)
