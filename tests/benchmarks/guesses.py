"""Guessed design temperatures, and the verdicts that rest on them, against four long records.

    python tests/benchmarks/guesses.py DATA

A guess is made every 61 days of a site's record, from the built-in climate and the days before. The
feeder is the site's twenty longest-measured devices. Its capacity is the least that is "ok" by the
guess, and that "ok" is false if the record's planning peak is above it.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.prediction import fit
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly.loads import Groups, Loads, add_up
from heatcast.forecast.hourly.peaks import Peaks
from heatcast.forecast.hourly.response import response
from heatcast.forecast.weather.climate import COLD, HOT, built_in_climate, fit_climate
from heatcast.forecast.weather.design import season
from heatcast.forecast.weather.expected import expected_weather
from heatcast.operator.planning.temperatures import WORST_GUESS_C
from heatcast_trainer.backtests.backtest import inputs_on

MODEL = BundledModel(default_bundle_dir())
SIDES = np.array([COLD, HOT])
SEEN_DAYS = (0, 90, 180, 365, 730)


def feeder_peaks(devices):
    devices = sorted(devices, key=lambda each: -np.isfinite(each.history.daily_kwh).sum())[:20]
    fits = [fit(MODEL, inputs_on(each, each.history.end_day)) for each in devices]
    pumps = [vars(response(p, p.climate.design[COLD].temp_c)) for p in fits]
    loads = Loads(**{name: np.stack([pump[name] for pump in pumps]) for name in pumps[0]})
    return Peaks.of(add_up(loads, Groups.of([[1] * len(pumps)])).with_rebound())


def as_arrays(designs):
    """Return the temperatures and their sds, each as [case, cold then hot]."""
    return np.array([[(each.temp_c, each.sd_c) for each in pair] for pair in designs]).transpose(
        2, 0, 1
    )


def guesses(record, grid):
    for length in SEEN_DAYS:
        for end in range(int(record.days[0]) + max(SEEN_DAYS), int(record.days[-1]), 61):
            temp_c = np.full(length, np.nan)
            seen = (record.days >= end - length) & (record.days < end)
            temp_c[record.days[seen] - (end - length)] = record.temp_c[seen]
            past = replace(
                History.empty(end - length), length_h=np.full(length, 24.0), temp_c=temp_c
            )
            weather = expected_weather(past, grid, end)
            yield [season(side, grid, past, weather, end).design for side in (COLD, HOT)]


def planning_kw(peaks, temp_c, sd_c):
    worse_c = temp_c + SIDES * Z_90 * sd_c
    p90_kw = peaks.p90_at_uncertain_temp(temp_c.reshape(1, -1), worse_c.reshape(1, -1))
    return p90_kw.reshape(-1, 2).max(axis=1)


def compare(name, devices):
    record, place = devices[0].climate_source.record, devices[0].place
    design = fit_climate(record.days, record.temp_c).design
    real_c, real_sd_c = as_arrays([[design[COLD], design[HOT]]])
    guess_c, sd_c = as_arrays(guesses(record, built_in_climate(place.latitude, place.longitude)))
    too_mild_c = SIDES * (real_c - guess_c)
    peaks = feeder_peaks(devices)
    real_kw, guess_kw = planning_kw(peaks, real_c, real_sd_c), planning_kw(peaks, guess_c, sd_c)
    not_tight_kw = guess_kw / 0.9
    tried_kw = np.maximum(not_tight_kw, planning_kw(peaks, guess_c + SIDES * WORST_GUESS_C, 0))
    print(
        f"{name}, {len(guess_c)} guesses: up to {too_mild_c.max(axis=0).round(1)} °C too mild, "
        f"beyond their own p90 in {(100 * (too_mild_c > Z_90 * sd_c).mean(axis=0)).round()}%; "
        f"peak {(guess_kw / real_kw).min():.2f} to {(guess_kw / real_kw).max():.2f} of the "
        f"record's; false ok {(real_kw > not_tight_kw).sum()} without the doubt, and "
        f"{(real_kw > tried_kw).sum()} with it, at worst {(real_kw / tried_kw).max():.2f} of the "
        f"capacity, which is {np.median(tried_kw / guess_kw):.2f} of the peak"
    )


if __name__ == "__main__":
    for name in ("swiss-pumps", "britain-pumps", "iowa-transformers", "houston"):
        compare(name, read_dataset(Path(sys.argv[1], name)).devices)
