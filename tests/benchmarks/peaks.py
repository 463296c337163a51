"""Errors of a bundle's peaks on an hourly dataset, which it should not have been trained on.

    python tests/benchmarks/peaks.py DATASET BUNDLE

Forecasts are issued on the first of each month, and random feeders of several sizes are held
against their real highest hours:

1. in each run of three days of that month, given its coldest daily mean;
2. in the whole month, without its weather.

It also measures how alike two pumps' errors are.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.base.calendar import date_of, is_weekend, month_edges
from heatcast.forecast.hourly.loads import Groups, Loads, add_up, between_knots, knot_weights
from heatcast.forecast.hourly.peaks import SPELL_DAYS, Peaks
from heatcast_trainer.backtests import backtest
from heatcast_trainer.backtests.scoring import MIN_HISTORY_DAYS

SIZES = (1, 5, 20, 100)
FEEDERS = 60
SEASONS = {"Oct-Apr": (10, 11, 12, 1, 2, 3, 4), "May-Sep": (5, 6, 7, 8, 9)}


@dataclass
class Case:
    loads: Loads
    low_c: float
    high_c: float
    temp_c: np.ndarray  # of the month's days
    actual_kw: np.ndarray  # [day, hour]


def cases_of(model, device):
    found = {}
    for issued in backtest.issue_days(device):
        inputs = backtest.inputs_on(device, issued)
        first, end = month_edges(issued, 0, 1)
        month = device.history.between(first, end)
        seen_days = np.isfinite(inputs.past.history.daily_kwh).sum()
        whole = np.isnan(month.hourly_kw).sum() <= 1 and len(month.days) == end - first
        if whole and seen_days >= MIN_HISTORY_DAYS:
            sent = compose(model, inputs).response
            extremes_c = sent.site.low_c[0], sent.site.high_c[0]
            actual_kw = np.nan_to_num(month.hourly_kw)
            found[issued] = Case(Loads.of_response(sent), *extremes_c, month.temp_c, actual_kw)
    return found


def stacked(cases):
    return Loads(*map(np.array, zip(*(vars(case.loads).values() for case in cases), strict=True)))


def feeder_rows(cases, size):
    """For random feeders: the month's likely and real peak, and each spell's with its p90."""
    rng = np.random.default_rng(0)
    chosen = [cases[i] for _ in range(FEEDERS) for i in rng.choice(len(cases), size, replace=False)]
    peaks = Peaks.of(add_up(stacked(chosen), Groups.of([[1] * size] * FEEDERS)).with_rebound())
    day_kw = np.reshape([case.actual_kw for case in chosen], (FEEDERS, size, -1, 24)).sum(1).max(2)
    days = day_kw.shape[1]
    extremes_c = (np.full((FEEDERS, 1), c) for c in (cases[0].low_c, cases[0].high_c))
    months = np.column_stack([peaks.of_months(*extremes_c, np.array(days)), day_kw.max(axis=1)])
    spells = np.arange(days // SPELL_DAYS * SPELL_DAYS).reshape(-1, SPELL_DAYS)
    spell_c = np.tile(np.nanmin(cases[0].temp_c[spells], axis=1), (FEEDERS, 1))
    forecast_kw = [between_knots(kw, spell_c) for kw in (peaks.likely_kw, peaks.p90_kw)]
    return months, np.stack([*forecast_kw, day_kw[:, spells].max(axis=2)], -1).reshape(-1, 3)


def report_peaks(by_month):
    print("| Months | Pumps | Spell: error, bias, over p90 | Month: error, bias |")
    for season, numbers in SEASONS.items():
        for size in SIZES:
            rows = [
                feeder_rows(cases, size)
                for issued, cases in by_month.items()
                if date_of(issued).month in numbers and len(cases) >= size
            ]
            if rows:
                months, spells = map(np.concatenate, zip(*rows, strict=True))
                over = np.mean(spells[:, 2] > spells[:, 1])
                print(f"| {season} | {size} | {errors(spells)}, {over:.0%} | {errors(months)} |")


def errors(rows):
    miss = rows[:, 0] - rows[:, -1]
    return f"{np.abs(miss).sum() / rows[:, -1].sum():.1%}, {miss.sum() / rows[:, -1].sum():+.1%}"


def report_correlations(by_month):
    """The share of a total's variance that is there because its pumps' errors agree."""
    sums = defaultdict(float)
    for issued, cases in by_month.items():
        if len(cases) < 2 or date_of(issued).month not in SEASONS["Oct-Apr"]:
            continue
        loads, temp_c = stacked(cases), cases[0].temp_c
        kind = is_weekend(issued + np.arange(len(temp_c))).astype(int)
        expected_kw = np.einsum("dr,prdh->pdh", knot_weights(temp_c), loads.kw[:, :, kind])
        miss_kw = np.array([case.actual_kw for case in cases]) - expected_kw
        day_miss_kw = miss_kw.mean(axis=2, keepdims=True)
        for name, kw in (("day", day_miss_kw), ("hour", miss_kw - day_miss_kw)):
            sd_kw = np.sqrt((kw**2).mean(axis=(1, 2)))
            sums[name, "shared"] += (kw.sum(axis=0) ** 2).mean() - (sd_kw**2).sum()
            sums[name, "most"] += sd_kw.sum() ** 2 - (sd_kw**2).sum()
    for name in ("day", "hour") if sums else ():
        print(f"Correlation by {name}: {sums[name, 'shared'] / sums[name, 'most']:.3f}")


def observe(dataset, bundle):
    devices = read_dataset(Path(dataset)).devices
    by_month = defaultdict(list)
    for found in parallel_map(partial(cases_of, BundledModel(Path(bundle))), devices, "pumps"):
        for issued, case in found.items():
            by_month[issued].append(case)
    return by_month


if __name__ == "__main__":
    observed = observe(*sys.argv[1:])
    report_peaks(observed)
    report_correlations(observed)
