"""Errors of the peak forecasts, out of fold, on an hourly dataset.

    python tests/benchmarks/peaks.py DATASET [ALSO_TRAIN]

1. The peak hour of 50 summed pumps on each winter month's coldest day. Profiles are issued on the
   first of the month, and are given only that day's mean temperature.
2. Each pump's own `peak_kw` for the month that starts at the issue.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from heatcast.datasets.reader import read_dataset
from heatcast.forecast import days
from heatcast.forecast.calendar import date_of, month_edges
from heatcast.issuing.compose import fit
from heatcast_trainer.forecast import backtest
from heatcast_trainer.forecast.scoring import MIN_HISTORY_DAYS
from heatcast_trainer.forecast.training import Recipe
from heatcast_trainer.learners.base import Budget

FEEDER_PUMPS, FEEDERS = 50, 200


def measure(folds):
    profiles, month_peaks = defaultdict(list), []
    for model, device, issued in (
        (m, d, i) for m, part in folds for d in part for i in backtest.issue_days(d)
    ):
        pump, edges = fit(model, backtest.inputs_on(device, issued)), month_edges(issued, 0, 1)
        month = device.history.between(*edges)
        if len(pump.state.days.day) < MIN_HISTORY_DAYS or np.isfinite(month.peak_kw).sum() < 25:
            continue
        (peak_kw,) = days.month_peaks_kw(pump, edges, days.coldest_days_kwh(pump, edges))
        month_peaks.append((peak_kw, np.nanmax(month.peak_kw)))
        coldest = np.nanargmin(month.temp_c)
        if date_of(issued).month in (12, 1, 2) and np.isfinite(month.hourly_kw[coldest]).all():
            day = int(month.days[coldest])
            profile = days.day_profile(pump, day, month.temp_c[coldest])
            profiles[day].append((profile.hourly_kw, month.hourly_kw[coldest]))

    rng, errors = np.random.default_rng(0), []
    for day, pumps in sorted(profiles.items()):
        if len(pumps) >= FEEDER_PUMPS:
            feeders = [rng.permutation(pumps)[:FEEDER_PUMPS] for _ in range(FEEDERS)]
            forecast_kw, actual_kw = np.sum(feeders, axis=1).max(axis=2).T
            errors.append(forecast_kw / actual_kw - 1)
            print(f"{date_of(day)}: {len(pumps)} pumps, median miss {np.median(errors[-1]):+.1%}")
    print(f"feeder peak: median error {np.median(np.abs(errors)):.1%}")
    forecast_kw, actual_kw = np.array(month_peaks).T
    wape = np.abs(forecast_kw - actual_kw).sum() / actual_kw.sum()
    print(f"monthly peak: WAPE {wape:.1%}, bias {forecast_kw.sum() / actual_kw.sum() - 1:+.1%}")


if __name__ == "__main__":
    tested, *others = (read_dataset(Path(folder)).devices for folder in sys.argv[1:])
    also = [device for devices in others for device in devices]
    measure(list(backtest.fold_models(tested, also, Recipe(), Budget())))
