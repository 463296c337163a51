"""Compares the learners, and what each feature group adds, out of fold.

    python tests/benchmarks/learners.py DATASET OTHER_FLEET [learners|groups|LEARNER]

Each fold's model is scored on its unseen devices, and on a share of the other fleet, which it never
saw. Figures are WAPE over that of degree days.
"""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

from heatcast.bundles.runtime import shipped_hourly_model
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.daily.features import FEATURE_GROUPS, FEATURE_NAMES
from heatcast_trainer.backtests import backtest, scoring
from heatcast_trainer.forecast.cold_prior import fit_priors
from heatcast_trainer.forecast.examples import build_examples
from heatcast_trainer.forecast.training import Recipe, fit_learners
from heatcast_trainer.learners import NAMES
from heatcast_trainer.learners.base import Budget
from heatcast_trainer.learners.graph import checked_export

MINUTES_PER_FOLD = 2


@dataclass
class SignatureAlone:
    prior: object
    name = "signature"

    @property
    def hourly(self):
        return shipped_hourly_model()

    def predict(self, features):
        return np.zeros((len(features), 3))


def recipes(kind):
    if kind == "groups":
        without = {
            f"without {group}": Recipe(features=tuple(n for n in FEATURE_NAMES if n not in names))
            for group, names in FEATURE_GROUPS.items()
        }
        return {"all features": Recipe(), **without}
    if kind != "learners":
        return {kind: Recipe(kind)}
    named = {name: Recipe(name) for name in (*NAMES, "catboost+mlp")}
    return {"signature alone": None, **named, "catboost, 10 trials": Recipe("catboost", trials=10)}


def main(dataset, other_fleet, kind="learners"):
    own, other = (read_dataset(Path(folder)).devices for folder in (dataset, other_fleet))
    folds = []
    for number, (training, tested) in enumerate(backtest.split_by_device(own, [], seed=0)):
        training = [device.screened() for device in training]
        prior = fit_priors(training)
        pumps = tested, other[number :: backtest.FOLDS]
        folds.append((prior, build_examples(training, prior, seed=0), pumps))

    print("| Model | Unseen devices | Lead 1 | Other fleet | kB | Seconds to fit |")
    for name, recipe in recipes(kind).items():
        found, fit_s = ([], []), 0
        for prior, examples, pumps in folds:
            began_s = time.monotonic()
            budget = Budget(began_s + 60 * MINUTES_PER_FOLD)
            model = (
                fit_learners(prior, examples, recipe, budget) if recipe else SignatureAlone(prior)
            )
            fit_s += (time.monotonic() - began_s) / len(folds)
            for results, part in zip(found, pumps, strict=True):
                results += backtest.issue_all(model, part, known_weather=False)
        unseen, elsewhere = (scoring.summary(scoring.cases(part, False)) for part in found)
        graph = recipe and checked_export(
            model.export, model.predict_own_columns, model.sample.features
        )
        ratios = " | ".join(
            f"{r['ratio']:.3f}" for r in (unseen["all"], unseen["lead 1"], elsewhere["all"])
        )
        print(f"| {name} | {ratios} | {len(graph or b'') / 1000:.0f} | {fit_s:.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
