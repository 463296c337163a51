import time
from dataclasses import replace

import numpy as np
import pytest

from heatcast.bundles.runtime import Graph
from heatcast.core.errors import BundleError
from heatcast_trainer.learners import make_learner, neural
from heatcast_trainer.learners.base import Budget, Settings, Table, chosen_length
from heatcast_trainer.learners.graph import checked_export
from heatcast_trainer.learners.networks import Mlp
from heatcast_trainer.learners.wrappers import NonNegative
from support import ROOT

SETTINGS = Settings(categories={2: 3})


def table(rows, seed):
    """A slope, a value whose absence matters, and a category."""
    rng = np.random.default_rng(seed)
    x, sometimes = rng.normal(size=rows), np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows))
    code = rng.integers(3, size=rows)
    target = 100 + 2 * x + 3 * np.isnan(sometimes) + 4 * (code == 1) + rng.normal(0, 0.1, rows)
    return Table(np.column_stack([x, sometimes, code]), target, np.ones(rows))


TRAIN, VALID, TEST = table(3000, 0), table(300, 1), table(300, 2)


@pytest.fixture(autouse=True)
def _short_training(monkeypatch):
    monkeypatch.setattr(neural, "_MAX_ROUNDS", 4)


@pytest.mark.parametrize(
    "recipe", ["linear", "forest", "catboost", "mlp", "transformer", "linear+catboost"]
)
def test_each_learner_learns_and_exports(recipe):
    learner = make_learner(recipe, replace(SETTINGS, trials=1))
    learner.tune(TRAIN, VALID, Budget())
    learner.fit(TRAIN, Budget())
    assert np.abs(learner.predict(TEST.features) - TEST.target).mean() < 0.25 * TEST.target.std()

    serialized = checked_export(learner.export, learner.predict, TEST.features)
    odd = np.array([[1e9, np.nan, 77], [np.nan, 0.5, np.nan]])  # unseen and missing categories
    assert Graph(serialized).run(odd[:1])[:, 0] == pytest.approx(learner.predict(odd[:1]), rel=1e-5)
    assert Graph(serialized).run(odd)[:, 0] == pytest.approx(learner.predict(odd), rel=1e-5)
    assert str(ROOT).encode() not in serialized
    assert b".py" not in serialized


def test_export_fails_when_onnxruntime_disagrees():
    learner = make_learner("linear", SETTINGS)
    learner.fit(TRAIN, Budget())
    with pytest.raises(BundleError, match=r"differ by 0\.1"):
        checked_export(
            learner.export, lambda features: learner.predict(features) + 0.1, TEST.features
        )


@pytest.mark.parametrize("recipe", ["linear", "catboost", "mlp"])
def test_a_quantile_is_that_quantile(recipe):
    noisy = replace(TRAIN, target=TRAIN.target + np.random.default_rng(5).normal(0, 2, len(TRAIN)))
    learner = make_learner(recipe, replace(SETTINGS, quantile=0.9))
    learner.fit(noisy, Budget())
    assert np.mean(noisy.target < learner.predict(noisy.features)) == pytest.approx(0.9, abs=0.03)


def test_a_network_can_be_clipped_at_zero():
    learner = NonNegative(neural.Neural(Mlp, SETTINGS, rounds=2))
    learner.fit(replace(TRAIN, target=TRAIN.target - 102), Budget())
    assert learner.predict(TEST.features).min() == 0


def test_a_fit_that_ran_out_of_time_resumes_from_its_checkpoint(tmp_path):
    def predictions(budget):
        learner = neural.Neural(Mlp, SETTINGS, rounds=3)
        learner.fit(TRAIN, budget)
        return list(learner.predict(TEST.features))

    whole, cut_short = predictions(Budget()), predictions(Budget(time.monotonic(), tmp_path))
    assert cut_short != whole
    assert predictions(Budget(checkpoints=tmp_path)) == whole
    assert (
        predictions(Budget(time.monotonic(), tmp_path)) == whole
    )  # with no time, so from the file


def test_the_refit_goes_to_the_end_of_a_flat_minimum():
    assert chosen_length([2, 1.0, 1.005, 1.002, 1.1]) == 4
