"""Chooses the constants of the week's correction, with each fleet left out in turn.

    python tests/benchmarks/correction.py DATA

It prints the error with the correction, as a share of that without, on the first and seventh day.
The shipped model forecasts from each 1st and 16th, and knows the weather.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.compose.inputs import screened
from heatcast.compose.latest_hours import latest_misses, measured_outlook
from heatcast.compose.own_week import Lookup
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.hourly import correction
from heatcast.forecast.hourly.week import WEEK_HOURS, local_times
from heatcast_trainer.backtests.backtest import inputs_on
from heatcast_trainer.backtests.hourly_backtest import issue_days

METERS = {"britain-pumps": 20, "iowa-transformers": 12, "quebec": 1, "swiss-pumps": 20}
MOST_METERS = {"swiss-pumps": 80}
TRIED = {
    "_DAILY_SHARE": (0.5, 0.7, 0.9),
    "_DAILY_MEMORY_H": (36.0, 60.0, 100.0),
    "_PATTERN_FADE_H": (150.0, 300.0, 600.0),
    "_LATEST_SHARE": (0.5, 0.7, 0.9),
    "_LATEST_MEMORY_H": (1.0, 2.0, 4.0),
    "_LATEST_FADE_H": (5.0, 8.0, 14.0),
    "_WEEKLY_SHARE": (0.1, 0.17, 0.25),
    "_WEEKLY_SHARE_PER_CORRELATION": (0.0, 0.6, 1.0),
    "_LARGEST_MISS_SDS": (1.0, 1.5, 3.0),
}


def forecasts(devices):
    """Yield the number of each device, with its inputs and forecast on each issue day."""
    model = BundledModel(default_bundle_dir())
    for number, device in enumerate(devices):
        for day in issue_days(device):
            inputs = screened(inputs_on(device, day), model.prior)
            yield number, inputs, compose(model, inputs)


def cases(devices, issued, meters):
    """Return each meter-week's past misses, its coming ones, and the number of its feeder-week."""
    rows, feeders = [], {}
    for number, inputs, forecast in issued:
        history, zone, today = devices[number].history, inputs.place.zone, inputs.today
        outlook = measured_outlook(forecast, history.between(today - 5, today + 9), zone)
        latest = latest_misses(forecast, inputs, outlook)
        if not latest or latest.end_s != inputs.issued_s or today + 8 > history.end_day:
            continue
        day, hour = local_times(latest.end_s, zone, WEEK_HOURS)
        coming_kw = history.hourly_kw[day - history.first_day, hour]
        coming_kw -= Lookup(forecast).hours(latest.end_s, outlook)[1].mean_kw
        if forecast.history_days >= 14:
            feeder = feeders.setdefault((number // meters, today), len(feeders))
            rows.append((latest.kw, coming_kw, feeder))
    return tuple(map(np.array, zip(*rows, strict=True)))


def shares(fleet, constants):
    """Return the share of each day's error that is left."""
    past_kw, coming_kw, feeder = fleet
    with patch.multiple(correction, **constants):
        left_kw = coming_kw - correction.carried_on_kw(past_kw)[:, :WEEK_HOURS]
    order = feeder.argsort()
    starts = np.flatnonzero(np.diff(feeder[order], prepend=-1))
    after, before = (
        np.abs(np.add.reduceat(np.nan_to_num(kw[order]), starts)).reshape(-1, 7, 24).sum((0, 2))
        for kw in (left_kw, coming_kw)
    )
    return after / before


def choose(fleets):
    """Try each constant's values with the others at their middle one, and take the best of each."""
    middle = {name: values[1] for name, values in TRIED.items()}

    def loss(fleet, constants):  # The first day counts as much as the whole week.
        left = shares(fleet, middle | constants)
        return left[0] + left.mean()

    losses = {
        key: np.array([[loss(fleet, {name: v}) for v in values] for name, values in TRIED.items()])
        for key, fleet in fleets.items()
    }
    for left_out in (*fleets, None):
        best = sum(each for key, each in losses.items() if key != left_out).argmin(axis=1)
        chosen = {name: TRIED[name][index] for name, index in zip(TRIED, best, strict=True)}
        print(f"Without {left_out}:" if left_out else "With all:", *chosen.values())
        for key in [left_out] if left_out else fleets:
            print(f"  {key}:", *shares(fleets[key], chosen)[[0, 6]].round(3))


def main(data):
    fleets = {}
    for name, meters in METERS.items():
        devices = read_dataset(Path(data, name)).devices[: MOST_METERS.get(name)]
        fleets[name] = cases(devices, forecasts(devices), meters)
    choose(fleets)


if __name__ == "__main__":
    main(*sys.argv[1:])
