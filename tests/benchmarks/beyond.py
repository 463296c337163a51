"""The shipped model outside Switzerland, on real measurements.

    python tests/benchmarks/beyond.py DATA

1. `quebec`, with the days below some temperature hidden: their mean load, by how much colder.
2. `houston`: the peaks of May to October, from forecasts issued on the first of each month.
3. Design temperatures guessed from one year of a site's days, against those of its long record.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.bundles.runtime import BundledModel
from heatcast.compose.forecast import compose
from heatcast.compose.prediction import fit
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.base.calendar import date_of, day_of, month_edges
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly.loads import between_knots
from heatcast.forecast.hourly.response import response
from heatcast.forecast.weather.climate import COLD, HOT, built_in_climate
from heatcast.forecast.weather.design import season
from heatcast.forecast.weather.expected import expected_weather
from heatcast_trainer.backtests.backtest import inputs_on, issue_days
from heatcast_trainer.backtests.hourly_backtest import without_days
from heatcast_trainer.forecast.hourly_training import felt_by_day_c

MODEL = BundledModel(default_bundle_dir())
BANDS_C = [(-12, -6), (-18, -12), (-40, -18)]


def hidden_cold(devices):
    """Each week with a day below -6 °C is hidden, and the forecast is issued after the winter."""
    rows = []
    for device in devices:
        history, felt_c = device.history, felt_by_day_c(device)
        weeks = history.days // 7
        hidden = np.isin(weeks, weeks[history.temp_c < -6])
        issued = day_of(date_of(history.end_day).replace(month=5, day=1))
        loads = response(fit(MODEL, inputs_on(without_days(device, hidden), issued)), -27)
        sd_kw = between_knots(np.hypot(loads.day_sd_kw, loads.extrapolation_sd_kw), felt_c)
        mean_kw = loads.day_kw(felt_c).mean(axis=1)
        rows.append(np.column_stack([felt_c, history.daily_kwh / 24, mean_kw, sd_kw])[hidden])
    felt_c, real_kw, mean_kw, sd_kw = np.vstack(rows).T
    for low_c, high_c in BANDS_C:
        days = (low_c <= felt_c) & (felt_c < high_c) & np.isfinite(real_kw)
        print(
            f"quebec, {low_c} to {high_c} °C: {days.sum()} days, "
            f"forecast / real {mean_kw[days].sum() / real_kw[days].sum():.2f}, "
            f"sd {sd_kw[days].sum() / mean_kw[days].sum():.0%}, "
            f"over p90 {np.mean((real_kw > mean_kw + Z_90 * sd_kw)[days]):.0%}"
        )


def summer_peaks(device):
    rows = []
    for issued in issue_days(device):
        edges = month_edges(issued, 0, 12)
        for lead, month in enumerate(compose(MODEL, inputs_on(device, issued)).months):
            real_kw = device.history.between(*edges[lead : lead + 2]).peak_kw
            if "05" <= month.month[5:] <= "10" and np.isfinite(real_kw).sum() >= 25:
                rows.append((lead, month.peak_kw / np.nanmax(real_kw) - 1))
    lead, miss = np.array(rows).T
    for title, chosen in (("the coming month", miss[lead == 0]), ("all twelve months", miss)):
        print(
            f"houston, {title}: {len(chosen)} peaks, "
            f"off by {np.abs(chosen).mean():.1%}, bias {chosen.mean():+.1%}"
        )


def guesses(name, device):
    record = device.climate_source.record
    today = int(record.days[-1]) + 1
    grid = built_in_climate(device.place.latitude, device.place.longitude)

    def guess(side, past):
        weather = expected_weather(past, grid, past.end_day)
        return season(side, grid, past, weather, past.end_day).design

    def year(first_day):
        temp_c = np.full(365, np.nan)
        inside = (record.days >= first_day) & (record.days < first_day + 365)
        temp_c[record.days[inside] - first_day] = record.temp_c[inside]
        return replace(History.empty(first_day), length_h=np.full(365, 24.0), temp_c=temp_c)

    for side in (COLD, HOT):
        blind = guess(side, History.empty(today))
        learned = [guess(side, year(day)) for day in range(int(record.days[0]), today - 365, 365)]
        temps_c = [each.temp_c for each in learned]
        print(
            f"{name}: record {device.climate(today).design[side].temp_c:.1f}; "
            f"guess {blind.temp_c:.1f} "
            f"± {blind.sd_c:.1f}; after a year {np.mean(temps_c):.1f} ± "
            f"{np.mean([each.sd_c for each in learned]):.1f}, "
            f"from {min(temps_c):.1f} to {max(temps_c):.1f}"
        )


if __name__ == "__main__":
    quebec, houston, homes = (
        read_dataset(Path(sys.argv[1], name)).devices
        for name in ("quebec", "houston", "swiss-homes")
    )
    hidden_cold(quebec)
    summer_peaks(houston[0])
    guesses("Dübendorf", homes[0])
    guesses("Houston", houston[0])
