"""The operator's figures, out of fold, on an hourly dataset.

    python tests/benchmarks/feeders.py DATASET [ALSO_TRAIN]

1. How often a random feeder's actual monthly total lies inside its p10 to p90.
2. How many months are flagged as they are, and with 40% added.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from heatcast.compose.prediction import fit
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.base.calendar import date_of
from heatcast.forecast.daily.audit import audited_month, compared
from heatcast.forecast.daily.months import forecast_months
from heatcast.forecast.hourly.loads import Groups
from heatcast.operator.planning import energy
from heatcast_trainer.backtests import backtest
from heatcast_trainer.backtests.scoring import MAX_SILENCE_DAYS, MIN_HISTORY_DAYS, MIN_MONTH_SHARE
from heatcast_trainer.forecast.training import Recipe
from heatcast_trainer.learners.base import Budget

SIZES = (5, 20, 100)
FEEDERS = 30
HEATING_MONTHS = (10, 11, 12, 1, 2, 3, 4)
ADDED = 1.4


def audit_month(*month, **more):
    return compared([audited_month(*month, **more)])[0]


def observe(model, device):
    """Each of a device's months and audits that can be judged."""
    history = device.history
    months, audits = [], []
    for issued in backtest.issue_days(device):
        pump = fit(model, backtest.inputs_on(device, issued))
        seen = pump.state.days.day
        if len(seen) < MIN_HISTORY_DAYS or issued - seen[-1] > MAX_SILENCE_DAYS:
            continue
        forecast = forecast_months(pump, device.place.zone)
        for lead, (first, end) in enumerate(
            zip(forecast.edge_days[:-1], forecast.edge_days[1:], strict=True)
        ):
            month = history.between(first, end)
            if np.isfinite(month.daily_kwh).sum() < MIN_MONTH_SHARE * (end - first):
                continue
            actual_kwh = np.nanmean(month.daily_kwh) * (end - first)
            months.append(
                (
                    (issued, lead),
                    [actual_kwh, forecast.own_sd_kwh[lead], *forecast.ladder_kwh[lead]],
                )
            )
            if lead:
                continue
            inside = (history.days >= first) & (history.days < end)
            raised = replace(history, daily_kwh=history.daily_kwh * np.where(inside, ADDED, 1))
            audit = partial(audit_month, model, device.site, climate=device.climate(issued))
            audits.append(
                (
                    date_of(issued).month,
                    len(seen),
                    *(audit(h, first_day=first, end_day=end) for h in (history, raised)),
                )
            )
    return months, audits


def random_feeders(keyed_rows, size):
    rng = np.random.default_rng(0)
    by_key = defaultdict(list)
    for key, row in keyed_rows:
        by_key[key].append(row)
    for key, rows in sorted(by_key.items()):
        if len(rows := np.array(rows)) >= size:
            for _ in range(FEEDERS):
                yield key, rows[rng.choice(len(rows), size, replace=False)]


def report_ranges(months):
    for size in SIZES:
        keys, feeders = zip(*random_feeders(months, size), strict=True)
        sums = np.sum(feeders, axis=1)
        own_sd_kwh = Groups.of([[1] * size]).total_sd(
            np.array(feeders)[..., 1].T, energy.OWN_CORRELATION
        )[0]
        low, middle, high = energy.quantiles(sums[:, 2:], own_sd_kwh, np.zeros(len(sums))).T
        actual = sums[:, 0]
        first = np.array(keys)[:, 1] == 0
        inside = (low <= actual) & (actual <= high)
        wape = np.abs(middle - actual).sum() / actual.sum()
        print(
            f"{size} pumps: {inside.mean():.1%} inside p10 to p90 ({inside[first].mean():.1%} at "
            f"lead 1), {np.mean(actual < low):.1%} below; WAPE {wape:.1%}"
        )


def report_audits(audits):
    def share(rows, column):
        flagged = [bool(row[column] and row[column].flagged) for row in rows]
        return f"{np.mean(flagged):.1%} of {len(rows)}"

    for title, least_days in (("any history", 0), ("a year of history", 330)):
        chosen = [(month, *pair) for month, seen, *pair in audits if seen >= least_days]
        heating = [each for each in chosen if each[0] in HEATING_MONTHS]
        print(
            f"{title}: flagged are {share(heating, 2)} raised heating months, {share(heating, 1)} "
            f"untouched ones, and {share(chosen, 1)} untouched months of any season"
        )


def observe_all(folds):
    found = [
        each
        for model, _, part in folds
        for each in parallel_map(partial(observe, model), part, "pumps")
    ]
    return [[row for each in found for row in each[kind]] for kind in range(2)]


def main(*folders, **recipe):
    tested, *others = (read_dataset(Path(folder)).devices for folder in folders)
    also = [device for devices in others for device in devices]
    observed = observe_all(backtest.fold_models(tested, also, Recipe(**recipe), Budget()))
    for report, rows in zip((report_ranges, report_audits), observed, strict=True):
        report(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
