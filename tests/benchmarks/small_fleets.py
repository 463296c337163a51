"""Compares training on a few pumps of another country from a bundle, and from nothing.

    python tests/benchmarks/small_fleets.py BUNDLE DATASET [DRAWS [SIZE...]]

BUNDLE must not have seen DATASET. Each draw trains on so many random pumps, and scores monthly
forecasts for those that the largest size leaves over. It prints the mean of the draws.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from heatcast.bundles.runtime import BundledModel
from heatcast.datasets.reader import read_dataset
from heatcast_trainer.backtests import backtest, scoring
from heatcast_trainer.forecast import training
from heatcast_trainer.learners.base import Budget


def scores(model, devices):
    found = scoring.summary(scoring.cases(backtest.issue_all(model, devices, False), False))["all"]
    return [found[name] for name in ("WAPE %", "pinball %", "in p10-p90 %")]


def main(bundle, dataset, draws=3, *sizes):
    devices, sizes = read_dataset(Path(dataset)).devices, list(map(int, sizes or (10, 40)))
    rows = defaultdict(list)
    for seed in range(int(draws)):
        drawn = [devices[index] for index in np.random.default_rng(seed).permutation(len(devices))]
        others = drawn[max(sizes) :]
        rows["The start"].append(scores(BundledModel(Path(bundle)), others))
        for size in sizes:
            for title, start in (("from the start", Path(bundle)), ("from nothing", None)):
                recipe = training.Recipe(seed=seed, start=start)
                model = training.train_monthly(drawn[:size], recipe, Budget())
                rows[f"{size} pumps, {title}"].append(scores(model, others))
    print("| Model | WAPE | Pinball | Inside | Each draw's WAPE, inside |")
    for title, found in rows.items():
        means = " | ".join(f"{mean:.2f}%" for mean in np.mean(found, axis=0))
        print(f"| {title} | {means} |", "; ".join(f"{w:.2f}, {i:.0f}" for w, _, i in found), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
