"""What an outlook is worth. The loads are real; the outlooks are SIMULATED from real temperatures.

    python tests/benchmarks/outlooks.py DATASET BUNDLE

All of the dataset's devices must share their weather, and the bundle should not have seen them.

1. How many of a feeder's hours lie inside p10 to p90, by the day of the week that is forecast.
2. The error of the coming month's energy, with and without an outlook.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from heatcast.bundles.runtime import BundledModel
from heatcast.compose.prediction import fit
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.base.calendar import date_of, day_start_s, month_edges
from heatcast.forecast.daily.months import forecast_months
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.loads import Groups, Loads, add_up
from heatcast.forecast.hourly.response import response
from heatcast.forecast.weather.expected import Outlook
from heatcast_trainer.backtests.backtest import inputs_on
from heatcast_trainer.backtests.hourly_backtest import issue_days
from heatcast_trainer.backtests.scoring import MIN_HISTORY_DAYS

SIZES = (5, 20, 100)
FEEDERS = 10
WEEK_DRAWS, MONTH_DRAWS = 10, 3
LEAD_DAYS = len(week.OUTLOOK_ERROR_C)
ERROR_PERSISTENCE = 0.6  # from one lead day to the next; assumed, not measured
DESIGN_COLD_C = -11  # at Dübendorf


def errors_c(issued, draw):
    z = np.random.default_rng([issued, draw]).normal(size=LEAD_DAYS)
    for lead in range(1, LEAD_DAYS):
        z[lead] = ERROR_PERSISTENCE * z[lead - 1] + np.sqrt(1 - ERROR_PERSISTENCE**2) * z[lead]
    return z * week.OUTLOOK_ERROR_C


def observe(model, device):
    history = device.history
    weeks, months = {}, {}
    for issued in issue_days(device):
        temp_c = history.on(issued + np.arange(-5, LEAD_DAYS), history.temp_c, np.nan)
        inputs = inputs_on(device, issued)
        seen_days = np.isfinite(inputs.past.history.daily_kwh).sum()
        if seen_days < MIN_HISTORY_DAYS or np.isnan(temp_c).any():
            continue
        pump = fit(model, inputs)
        actual_kw = history.between(issued, issued + 7).hourly_kw.ravel()
        if (
            np.isfinite(actual_kw).all()
            and history.between(issued, issued + 7).length_h.sum() == 168
        ):
            weeks[issued] = response(pump, DESIGN_COLD_C), actual_kw, temp_c
        month_kwh = history.between(*month_edges(issued, 0, 1)).daily_kwh
        if date_of(issued).day == 1 and len(month_kwh) >= 28 and np.isfinite(month_kwh).all():
            days = issued + np.arange(LEAD_DAYS)
            outlooks = [
                Outlook(issued, days, temp_c[5:] + errors_c(issued, n)) for n in range(MONTH_DRAWS)
            ]
            pumps = [pump, *(fit(model, replace(inputs, outlook=each)) for each in outlooks)]
            kwh = [forecast_months(each, device.place.zone).quantiles_kwh[0, 1] for each in pumps]
            months[issued] = [month_kwh.sum(), *kwh]
    return weeks, months


def inside(device, issued, pumps, size):
    """[outlook or none, day]: the share of random feeders' hours inside their range."""
    rng = np.random.default_rng(issued)
    chosen = [pumps[i] for _ in range(FEEDERS) for i in rng.choice(len(pumps), size, replace=False)]
    own, actual_kw, temps_c = zip(*chosen, strict=True)
    groups = Groups.of([[1] * size] * FEEDERS)
    loads = add_up(
        Loads(*map(np.array, zip(*(vars(each).values() for each in own), strict=True))), groups
    )
    actual_kw = groups.total(np.array(actual_kw))
    first_s = day_start_s(issued, device.place.zone)
    climate = device.climate(issued)

    def share(outlook):
        temps = (
            np.tile(each, (FEEDERS, 1)) for each in week.temperatures(first_s, climate, outlook)
        )
        found = week.week(loads, *week.local_hours(first_s, device.place.zone), *temps)
        holds = (found.p10_kw - 0.01 <= actual_kw) & (actual_kw <= found.p90_kw + 0.01)
        return holds.reshape(FEEDERS, 7, 24).mean(axis=(0, 2))

    def simulated(draw):
        hourly_c = (temps_c[0] + np.pad(errors_c(issued, draw), (5, 0))).repeat(24)
        middles_s = first_s + 3600 * (np.arange(len(hourly_c)) - 5 * 24 + 0.5)
        return week.HourlyOutlook(first_s, middles_s, hourly_c)

    return [np.mean([share(simulated(draw)) for draw in range(WEEK_DRAWS)], axis=0), share(None)]


def main(dataset, bundle):
    devices = read_dataset(Path(dataset)).devices
    weeks, months = defaultdict(list), defaultdict(list)
    for found in parallel_map(partial(observe, BundledModel(Path(bundle))), devices, "pumps"):
        for by_day, of_device in zip((weeks, months), found, strict=True):
            for issued, row in of_device.items():
                by_day[issued].append(row)
    for size in SIZES:
        rows = [
            inside(devices[0], day, pumps, size)
            for day, pumps in weeks.items()
            if len(pumps) >= size
        ]
        foreseen, blind = np.mean(rows, axis=0)
        print(
            f"{size} pumps, {len(rows)} weeks: {foreseen[0]:.1%} inside on the first day, "
            f"{foreseen[6]:.1%} on the seventh; {blind.mean():.1%} on the climate alone"
        )
    by_month = [np.array(rows) for rows in months.values()]
    for name, kwh in (
        ("one pump", np.vstack(by_month)),
        ("all pumps", np.array([m.sum(0) for m in by_month])),
    ):
        wape = np.abs(kwh[:, 1:] - kwh[:, :1]).sum(axis=0) / kwh[:, 0].sum()
        print(
            f"{name}, {len(kwh)} months: WAPE {wape[0]:.1%}, "
            f"and {wape[1:].mean():.1%} with an outlook"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
