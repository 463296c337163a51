"""XGBoost on the oil temperature task, with heatcast's own features and rows.

python tests/benchmarks/oil_peer.py ETT.csv
"""

import sys
from pathlib import Path

from xgboost import XGBRegressor

from heatcast_trainer.learners.base import Settings
from heatcast_trainer.tasks.oil_temperature import Problem

PEER = {"n_estimators": 50, "learning_rate": 0.015, "max_depth": 6, "min_child_weight": 4}
PEER |= {
    "subsample": 0.7,
    "colsample_bytree": 0.7,
    "gamma": 0.75,
    "reg_alpha": 0.1,
    "reg_lambda": 2,
}

if __name__ == "__main__":
    problem = Problem(Path(sys.argv[1]))
    every = list(problem.features.groups(problem.series))
    basic = [name for name in every if name not in ("earlier days", "input changes")]
    for title, groups in (("basic features", basic), ("all features", every)):
        features, split = problem.columns(groups).to_numpy(), problem.train_rows
        train, test = problem.table(features, 0, split), problem.table(features, split, None)
        peer = XGBRegressor(**PEER).fit(train.features, train.target - train.features[:, 0])
        predicted = test.features[:, 0] + peer.predict(test.features)
        print(f"On the change, {title}: MSE {Settings(quantile=None).loss(test, predicted):.4f}")
