"""Scores the first forecasts of pumps that are unlike the Swiss fleets.

    python tests/benchmarks/first_days.py DATA [BUNDLE]

DATA holds `houston`, `quebec` and `exports`; none of them may be trained on. Each device is taken
to be installed on the first of each month in turn. It gets a forecast on the first of each later
month while it has 14 to 89 days of history, and all twelve months of the forecast are scored.
The first start is the device's real one. "Signature" leaves the learner's correction out.
"""

import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from heatcast.bundles.runtime import BundledModel, default_bundle_dir
from heatcast.datasets.reader import read_dataset
from heatcast.forecast.daily.months import forecast_months
from heatcast.forecast.daily.pump import fit_pump
from heatcast_trainer.backtests.backtest import issue_days

HISTORY_DAYS = range(14, 90)
MIN_MEASURED_SHARE = 0.9  # of a month that is scored
HOMES_IN_A_GROUP = 20  # `quebec` is given per home; this many draw up to 200 kW


@dataclass
class SignatureAlone:
    prior: object

    def predict(self, features):
        return np.zeros((len(features), 3))


def english_pump(exports):
    """The vendor's export, as a dataset of daily readings. Its place is taken to be Bristol."""
    energy, system = (
        pd.read_csv(
            exports / f"vaillant-{part}-2024.csv",
            sep=";",
            comment="#",
            index_col=0,
            parse_dates=True,
        )
        for part in ("energy", "system")
    )
    readings = pd.DataFrame(
        {
            "device_id": "pump",
            "time": energy.index.tz_localize("Europe/London").tz_convert("UTC"),
            "energy_kwh": energy.filter(like="ConsumedElectricalEnergy").sum(axis=1) / 1000,
            "outdoor_temp_c": system.OutdoorTemperature.resample("D").mean().reindex(energy.index),
        }
    )
    with tempfile.TemporaryDirectory() as name:
        readings.to_parquet(Path(name, "readings.parquet"), index=False)
        Path(name, "devices.csv").write_text(
            "device_id,latitude,longitude,timezone\npump,51.5,-2.6,Europe/London\n"
        )
        return read_dataset(Path(name)).devices


def as_group(device, hourly):
    past = device.history
    history = replace(
        past,
        measured_kwh=HOMES_IN_A_GROUP * past.measured_kwh,
        daily_kwh=HOMES_IN_A_GROUP * past.daily_kwh,
        hourly_kw=(HOMES_IN_A_GROUP if hourly else np.nan) * past.hourly_kw,
    )
    return replace(device, history=history)


def fleets(data):
    quebec = read_dataset(data / "quebec").devices
    return {
        "houston": read_dataset(data / "houston").devices,
        "English pump": english_pump(data / "exports"),
        "quebec": quebec,
        "quebec, groups": [as_group(each, hourly=True) for each in quebec],
        "quebec, groups, daily": [as_group(each, hourly=False) for each in quebec],
    }


def cases(model, device):
    """Yield the number of the start, and a month's real kWh, p10, p50 and p90."""
    history, firsts = device.history, issue_days(device)
    for number, start in enumerate([history.first_day, *firsts]):
        for today in firsts:
            past = history.between(start, today)
            if np.isfinite(past.daily_kwh).sum() not in HISTORY_DAYS:
                continue
            pump = fit_pump(model, device.site, past, device.climate(today), today)
            months = forecast_months(pump, device.place.zone)
            edges = months.edge_days
            for first, end, quantiles in zip(edges, edges[1:], months.quantiles_kwh, strict=False):
                kwh = history.between(first, end).daily_kwh
                if np.isfinite(kwh).sum() >= MIN_MEASURED_SHARE * (end - first):
                    yield number, np.nanmean(kwh) * (end - first), *quantiles


def row(model, devices):
    found = pd.DataFrame(
        [case for device in devices for case in cases(model, device)],
        columns=["start", "real", "p10", "p50", "p90"],
    )
    by_start = found.groupby("start").sum()
    bias = by_start.p50 / by_start.real - 1
    wape = (found.p50 - found.real).abs().sum() / found.real.sum()
    inside = found.real.between(found.p10, found.p90).mean()
    has_range = not isinstance(model, SignatureAlone)
    return (
        f"{bias.iloc[0]:+.0%} | {len(bias)} | {found.p50.sum() / found.real.sum() - 1:+.0%} | "
        f"{bias.min():+.0%} to {bias.max():+.0%} | {wape:.0%} | "
        + (f"{inside:.0%}" if has_range else "")
    )


def main(data, bundle=None):
    model = BundledModel(Path(bundle or default_bundle_dir()))
    print("| Data | Model | Bias, first start | Starts | Bias | By start | WAPE | In p10 to p90 |")
    for name, devices in fleets(Path(data)).items():
        for label, each in {"Whole": model, "Signature": SignatureAlone(model.prior)}.items():
            print(f"| {name} | {label} | {row(each, devices)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
