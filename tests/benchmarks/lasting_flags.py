"""How flags last and end from month to month, on real pumps, with the default model.

    PYTHONPATH=tests python tests/benchmarks/lasting_flags.py ../shared/data/swiss-pumps

Each pump is followed as it is, and with 40% added from December to February to stand for a fault.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.last_month import last_month
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.base.calendar import date_of
from heatcast.forecast.daily.audit import standing_flag
from heatcast_trainer.backtests import backtest

EVERY_NTH_PUMP = 3
FAULTY_MONTHS, ADDED = (12, 1, 2), 1.4


def followed(model, device):
    """Each audited month's name, whether its own audit flags it, and whether a flag stands."""
    months = []
    for issued in backtest.issue_days(device):
        inputs = backtest.inputs_on(device, issued)
        months.append(month := last_month(model, replace(inputs, audit_climate=inputs.climate)))
        if month.audit:
            yield month.month, month.audit.flagged, bool(standing_flag(months, None))


def with_fault(device):
    history = device.history
    faulty = np.isin([date_of(day).month for day in history.days.tolist()], FAULTY_MONTHS)
    daily_kwh = history.daily_kwh * np.where(faulty, ADDED, 1)
    return replace(device, history=replace(history, daily_kwh=daily_kwh))


if __name__ == "__main__":
    bundled = BundledModel(default_bundle_dir())
    found = defaultdict(list)
    for each in read_dataset(Path(sys.argv[1])).devices[::EVERY_NTH_PUMP]:
        for _, *flags in followed(bundled, each):
            found["untouched, any month"].append(flags)
        for name, *flags in followed(bundled, with_fault(each)):
            found[f"with the fault, {name}"].append(flags)
    for title, rows in sorted(found.items()):
        alone, standing = np.mean(rows, axis=0)
        print(f"{title}: of {len(rows)}, its own audit flags {alone:.1%}; {standing:.1%} stand")
