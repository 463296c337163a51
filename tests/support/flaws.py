"""Spoils a feeder of real pumps with a random mix of ordinary flaws, and asks for its verdict."""

import json
import shutil
from dataclasses import dataclass, field
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
from click.testing import CliRunner
from joblib import parallel_config

from heatcast.cli.main import main

# Each fleet's history ends on a random day between these, so that it has a winter behind it.
FLEETS = {
    "swiss-pumps": ("2021-11-15", "2022-09-01"),
    "britain-pumps": ("2024-01-25", "2024-11-20"),
}


@cache
def _fleet(folder):
    rows = pd.read_parquet(folder / "readings.parquet")
    return dict(iter(rows.groupby("device_id"))), pd.read_csv(folder / "devices.csv")


@dataclass
class Feeder:
    """Holds the files from which a feeder's verdict is made."""

    rows: pd.DataFrame
    devices: pd.DataFrame
    climate: object  # a path, or None
    now: pd.Timestamp
    flaws: list = field(default_factory=list)

    def batch(self, folder):
        """Whether the forecasts were stored."""
        shutil.rmtree(meters := folder / "meters", ignore_errors=True)
        meters.mkdir(parents=True)
        self.rows.to_parquet(meters / "readings.parquet", index=False)
        self.devices.to_csv(meters / "devices.csv", index=False)
        if self.climate:
            shutil.copyfile(self.climate, meters / "climate.csv")
        return self._run("batch", meters, "--db", folder / "fleet.db").exit_code in (0, 3)

    def report(self, folder, capacity_kw):
        """The feeder in the report, or None if that is refused."""
        (folder / "c.csv").write_text(f"feeder,capacity_kw\nT1,{capacity_kw}")
        files = "--db", folder / "fleet.db", "--capacities", folder / "c.csv"
        if (done := self._run("report", "--json", *files)).exit_code:
            return None
        return next((f for f in json.loads(done.stdout)["feeders"] if f["feeder"] == "T1"), None)

    def _run(self, *words):
        with patch("time.time", self.now.timestamp), parallel_config("sequential"):
            return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def real_feeder(data, fleet, rng, least_hours=4000):
    """Three to twelve pumps that are still read on a random day. Half have a climate record."""
    histories, devices = _fleet(data / fleet)
    first, last = (pd.Timestamp(day, tz="UTC") for day in FLEETS[fleet])
    now = (first + rng.random() * (last - first)).floor("D")
    week_ago = now - pd.Timedelta(days=7)
    past = {id: rows.iloc[: rows.time.searchsorted(now)] for id, rows in histories.items()}
    read = [
        id
        for id, rows in past.items()
        if len(rows) >= least_hours and rows.time.iloc[-1] > week_ago
    ]
    ids = rng.choice(read, rng.integers(3, 13), replace=False)
    return Feeder(
        pd.concat([past[id] for id in ids], ignore_index=True),
        devices[devices.device_id.isin(ids)].assign(feeder="T1"),
        data / fleet / "climate.csv" if rng.random() < 0.5 else None,
        now,
    )


def _energy(change):
    def flaw(feeder, ids, where):
        rows = feeder.rows
        feeder.rows = rows.assign(energy_kwh=rows.energy_kwh.mask(where, change(rows)))

    return flaw


def _temperature(change):
    def flaw(feeder, ids, where):
        temp_c = feeder.rows.outdoor_temp_c
        feeder.rows = feeder.rows.assign(outdoor_temp_c=temp_c.mask(where, change(temp_c)))

    return flaw


def _missing(which):
    def flaw(feeder, ids, where):
        feeder.rows = feeder.rows[~(where & which(feeder.rows))]

    return flaw


def _described(**changes):
    def flaw(feeder, ids, where):
        devices = feeder.devices.copy()
        chosen = devices.device_id.isin(ids)
        for name, change in changes.items():
            changed = feeder.devices.assign(new=change).new
            devices[name] = changed.where(chosen, devices.get(name, np.nan))
        feeder.devices = devices

    return flaw


def _unlisted(feeder, ids, where):
    feeder.devices = feeder.devices[~feeder.devices.device_id.isin(ids)]


def _mean_by(period):
    def means(rows):
        periods = rows.time.dt.tz_localize(None).dt.to_period(period)
        return rows.groupby(["device_id", periods]).energy_kwh.transform("mean")

    return _energy(means)


# Each hits some of the pumps, and where it can, their last days or their whole history.
FLAWS = {
    "zeros": _energy(lambda rows: 0),
    "standby": _energy(lambda rows: 0.02),
    "blank": _energy(lambda rows: np.nan),
    "ratio lost": _energy(lambda rows: rows.energy_kwh / 20),
    "MWh": _energy(lambda rows: rows.energy_kwh / 1000),
    "Wh": _energy(lambda rows: rows.energy_kwh * 1000),
    "negative": _energy(lambda rows: -rows.energy_kwh),
    "flat estimate": _energy(lambda rows: rows.groupby("device_id").energy_kwh.transform("mean")),
    "monthly totals": _mean_by("M"),
    "daily totals": _mean_by("D"),
    "every other hour zero": _energy(lambda rows: rows.energy_kwh * (rows.time.dt.hour % 2)),
    "one phase": _energy(lambda rows: rows.energy_kwh / 3),
    "missing": _missing(lambda rows: True),
    "cold hours missing": _missing(lambda rows: rows.outdoor_temp_c < 5),
    "nights missing": _missing(lambda rows: rows.time.dt.hour < 8),
    "Fahrenheit": _temperature(lambda temp_c: 1.8 * temp_c + 32),
    "temperature zero": _temperature(lambda temp_c: 0),
    "indoor temperature": _temperature(lambda temp_c: 21 + temp_c / 20),
    "temperature's sign": _temperature(lambda temp_c: -temp_c),
    "no temperature": _temperature(lambda temp_c: np.nan),
    "unlisted": _unlisted,
    "misspelt feeder": _described(feeder=lambda each: "T 1"),
    "no feeder": _described(feeder=lambda each: ""),
    "design temperature's sign": _described(design_temp_c=lambda each: 9),
    "latitude's sign": _described(latitude=lambda each: -each.latitude),
    "coordinates swapped": _described(
        latitude=lambda each: each.longitude, longitude=lambda each: each.latitude
    ),
}


def spoil(feeder, rng, flaws=None):
    for name in flaws or rng.choice(list(FLAWS), rng.integers(1, 4), replace=False).tolist():
        share, days = rng.choice([0.3, 0.6, 1]), rng.choice([7, 21, 45, 90, 150, 365, 9999])
        every_id = feeder.rows.device_id.unique()
        ids = rng.choice(every_id, int(np.ceil(share * len(every_id))), replace=False)
        since = feeder.now - pd.Timedelta(days=days)
        FLAWS[name](feeder, ids, feeder.rows.device_id.isin(ids) & (feeder.rows.time >= since))
        feeder.flaws.append(f"{name} ({share:.0%}, {days} days)")


def trial(data, folder, seed):
    """The verdict on a spoiled feeder with 0.9 of its clean planning peak as capacity, and how."""
    rng = np.random.default_rng(seed)
    feeder = real_feeder(data, list(FLEETS)[seed % 2], rng)
    assert feeder.batch(folder)
    clean_kw = feeder.report(folder, 1)["peak_kw"]
    spoil(feeder, rng)
    if rng.random() < 0.7:  # The others follow a clean run.
        folder /= "first"
    feeder.batch(folder)
    found = feeder.report(folder, 0.9 * clean_kw)
    if found is None:
        return "refused", ", ".join(feeder.flaws)
    shares = f"peak {found['peak_kw'] / clean_kw:.2f} + {found['unaccounted_kw'] / clean_kw:.2f}"
    return found["verdict"], f"{shares}: {', '.join(feeder.flaws)}"
