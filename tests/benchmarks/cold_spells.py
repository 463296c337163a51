"""Feeders' peaks in real cold spells, from `batch` and `report` on a history without the spell.

    python tests/benchmarks/cold_spells.py BUNDLE DATASET...

A dataset's name must begin with a key of `SPELLS`. Its pumps are read by the hour, by the day, only
every second one, or not at all. They are dealt out to feeders up to twelve times.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from whole_feeders import heatcast

SPELLS = {  # the spell's first and last day, the pumps on a feeder, and each history's span
    "swiss": ("2021-02-08", "2021-02-18", 20, {"mild": ("2021-09-01", "2022-09-01")}),
    "britain": (
        *("2024-01-08", "2024-01-21", 10),
        {"before": ("2023-01-01", "2024-01-07"), "mild": ("2024-01-25", "2024-11-15")},
    ),
    "purdue": (
        *("2024-01-13", "2024-01-21", 1),
        {"before": ("2023-12-01", "2024-01-12"), "mild": ("2024-03-01", "2024-11-01")},
    ),
}
FEEDERS, MOST_DEALS = 60, 12


def histories(rows, ids):
    yield "hourly", rows
    days = rows.assign(time=rows.day.dt.tz_convert("UTC")).groupby(["device_id", "time"])
    totals = days[["energy_kwh", "outdoor_temp_c"]].mean().assign(energy_kwh=days.energy_kwh.sum())
    yield "daily", totals[days.size() >= 23].reset_index()
    if len(ids) > 1:
        yield "half read", rows[rows.device_id.isin(ids[::2])]
        yield "none read", rows[:0]


def peaks(folder, now, spell_kw, size, temp_c):
    """Yield each feeder's real, likely, p90 and planning peak."""
    count, table = spell_kw.shape[1] // size, folder / "feeders.csv"
    for seed in range(min(-(-FEEDERS // count), MOST_DEALS) if size > 1 else 1):
        ids = np.random.default_rng(seed).permutation(spell_kw.columns)
        pd.DataFrame({"pump_id": ids, "feeder": np.arange(len(ids)) // size}).to_csv(table)
        options = "--db", folder / "fleet.db", "--feeders", table, f"--temp={temp_c:.1f}"
        for found in json.loads(heatcast(now, "report", "--json", *options))["feeders"]:
            if (number := int(found["feeder"])) < count:
                real_kw = spell_kw[ids[number * size :][:size]].sum(axis=1).max()
                asked = found["scenario"]
                yield real_kw, asked["peak_kw"], asked["peak_p90_kw"], found["peak_kw"]


def score(bundle, dataset):
    first, last, size, spans = SPELLS[dataset.name.split("-")[0]]
    devices = pd.read_csv(dataset / "devices.csv", dtype=str)
    rows, zone = pd.read_parquet(dataset / "readings.parquet"), devices.timezone[0]
    rows["day"] = rows.time.dt.tz_convert(zone).dt.normalize()
    during = rows[rows.day.between(first, last)]
    temp_c = during.groupby("day").outdoor_temp_c.mean().min()
    kw = during.pivot(index="time", columns="device_id", values="energy_kwh")
    for title, (start, end) in spans.items():
        past = rows[rows.day.between(start, end, inclusive="left")]
        hours = past.device_id.value_counts().reindex(kw.columns)
        ids, now = (
            kw.columns[(kw.notna().mean() >= 0.95) & (hours >= 720)],
            pd.Timestamp(end, tz=zone),
        )
        for kind, some in histories(past[past.device_id.isin(ids)], ids):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                some.drop(columns="day", errors="ignore").to_parquet(folder / "readings.parquet")
                devices[devices.device_id.isin(ids)].to_csv(folder / "devices.csv", index=False)
                for climate in dataset.glob("climate.csv"):
                    shutil.copyfile(climate, folder / climate.name)
                heatcast(now, "batch", folder, "--db", folder / "fleet.db", "--model", bundle)
                found = list(peaks(folder, now, kw[ids], min(size, len(ids)), temp_c))
            real, likely, p90, planning = np.transpose(found)
            print(
                f"{dataset.name}, {title}, {kind}: {len(real)} feeders, "
                f"bias {np.median(likely / real - 1):+.1%}, over p90 {np.mean(real > p90):.0%}, "
                f"planning/real {np.median(planning / real):.2f}, "
                f"planned too low {np.mean(real > planning):.0%}",
                flush=True,
            )


if __name__ == "__main__":
    for each in sys.argv[2:]:
        score(sys.argv[1], Path(each))
