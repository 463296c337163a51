"""Meters of whole feeders in a cold spell that their history has not seen.

    python tests/benchmarks/whole_feeders.py DATA [DATASET...]

Real meters go through `batch` as `whole_feeder`, alone and summed at random. The report's scenario
at the spell's coldest daily mean is held against the real highest hour, and so is the sum of a
parent with a meter on each child. Each capacity is just under the meter's highest earlier hour.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from click.testing import CliRunner
from joblib import parallel_config

from heatcast.cli.main import main

SPELLS = {  # the history's end, the spell's first and last day, and the meters in each sum
    "iowa-transformers": ("2017-12-20", "2017-12-25", "2017-12-31", (1, 12)),
    "quebec": ("2023-01-28", "2023-02-01", "2023-02-07", (1, 3)),
    "britain-pumps": ("2024-01-07", "2024-01-08", "2024-01-21", (12,)),
    "swiss-pumps": ("2021-12-15", "2021-12-20", "2021-12-26", (12,)),
}
SUMS = 40


def heatcast(now, *words):
    with patch("time.time", now.timestamp), parallel_config("sequential"):
        done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code in (0, 3), done.output
    return done.stdout


def forecast(folder, source, site, past_kw, temps_c, end):
    rows = past_kw.rename_axis(columns="device_id").stack().dropna().rename("energy_kwh")
    rows.reset_index().join(temps_c, on="time").to_parquet(folder / "readings.parquet")
    devices = pd.DataFrame({"device_id": past_kw.columns, "whole_feeder": "yes", **site})
    devices.to_csv(folder / "devices.csv", index=False)
    if (source / "climate.csv").exists():
        shutil.copyfile(source / "climate.csv", folder / "climate.csv")
    heatcast(end, "batch", folder, "--db", folder / "fleet.db", "--at", end.isoformat())


def report(folder, capacities, end, temp_c):
    capacities.to_csv(folder / "capacities.csv", index=False)
    files = "--db", folder / "fleet.db", "--capacities", folder / "capacities.csv"
    found = json.loads(heatcast(end, "report", "--json", *files, f"--temp={temp_c:.1f}"))
    return {feeder["feeder"]: feeder for feeder in found["feeders"]}


def show(title, real_kw, feeders):
    real = np.array([real_kw[each["feeder"]] for each in feeders])
    likely, p90, planning, headroom = np.array(
        [
            (f["scenario"]["peak_kw"], f["scenario"]["peak_p90_kw"], f["peak_kw"], f["headroom_kw"])
            for f in feeders
        ]
    ).T
    print(
        f"{title}: {len(real)} assets, median error {np.median(abs(likely / real - 1)):.1%}, "
        f"bias {np.median(likely / real - 1):+.1%}, above p90 {np.mean(real > p90):.1%}, "
        f"above the planning peak {np.mean(real > planning):.1%}, "
        f"planning over real {np.median(planning / real):.2f}, "
        f"with headroom on a passed capacity {np.sum(headroom >= 0)}",
        flush=True,
    )


def compare(source, end, first, last, sizes):
    rows = pd.read_parquet(source / "readings.parquet")
    site = pd.read_csv(source / "devices.csv").iloc[0][["latitude", "longitude", "timezone"]]
    end = pd.Timestamp(end, tz=site.timezone)
    kw = rows.pivot(index="time", columns="device_id", values="energy_kwh")
    temps_c = rows.groupby("time").outdoor_temp_c.mean()
    days = kw.index.tz_convert(site.timezone).tz_localize(None).normalize()
    in_spell = (days >= first) & (days <= last)
    cold_c = temps_c[in_spell].groupby(days[in_spell]).mean().min()
    past = (kw.index < end) & (kw.index >= end - pd.Timedelta(days=365))
    is_read = (kw[in_spell].notna().mean() >= 0.95) & (kw[past].count() >= 60 * 24)
    kw = kw.loc[:, is_read & (kw[in_spell].max() > 0)]
    for size in sizes:
        rng, sums = np.random.default_rng(0), {}
        while len(sums) < (SUMS if 1 < size < kw.shape[1] else kw.shape[1] // size):
            ids = rng.permutation(kw.columns)[: kw.shape[1] // size * size].reshape(-1, size)
            sums |= {
                f"sum {len(sums) + n}": kw[some].sum(axis=1, min_count=size)
                for n, some in enumerate(ids)
            }
        summed = pd.DataFrame(sums)
        capacities = (0.999 * summed[past].max()).rename_axis("feeder").rename("capacity_kw")
        capacities = capacities.reset_index()
        with tempfile.TemporaryDirectory() as name:
            forecast(folder := Path(name), source, site, summed[past], temps_c, end)
            feeders = list(report(folder, capacities, end, cold_c).values())
            show(
                f"{source.name} at {cold_c:.0f} °C, {size} in one", summed[in_spell].max(), feeders
            )
            if size == 1 and len(sums) > sizes[-1]:
                parents(folder, summed[past], summed[in_spell], sizes[-1], end, cold_c)


def parents(folder, past_kw, spell_kw, size, end, cold_c):
    """Score parents that have no meter, but one on each of their children."""
    rng, real_kw, found = np.random.default_rng(0), {}, []
    while len(found) < SUMS:
        rows, names = [], []
        ids = rng.permutation(past_kw.columns)[: past_kw.shape[1] // size * size]
        for some in ids.reshape(-1, size):
            names.append(name := f"parent {len(real_kw)}")
            real_kw[name] = spell_kw[some].sum(axis=1).max()
            rows += [(name, "", 0.999 * past_kw[some].sum(axis=1).max())]
            rows += [(child, name, past_kw[child].max()) for child in some]
        capacities = pd.DataFrame(rows, columns=["feeder", "parent", "capacity_kw"])
        found += map(report(folder, capacities, end, cold_c).get, names)
    show(f"  parents of {size} meters", real_kw, found)


if __name__ == "__main__":
    for dataset in sys.argv[2:] or SPELLS:
        compare(Path(sys.argv[1], dataset), *SPELLS[dataset])
