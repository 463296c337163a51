"""Dated other load on a cold day that its rows never saw, on real transformers and homes.

    python tests/benchmarks/other_load.py DATA

Each device is a feeder, whose rows end a week before the site's coldest day. The script counts the
feeders whose highest hour on that day passed their winter rows, the load that heatcast counts for
that temperature, and that load with its doubt. The rows' temperatures are recorded, or unknown.
"""

import sys
import tempfile
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from heatcast.forecast.hourly.week import MonthlyNormals
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.operator.grid.tables import GridFiles
from heatcast.operator.planning.other_load_rise import fit_rise

WINTER = [11, 0, 1]
MID_MONTHS = 15 + np.arange(12) * 365 // 12


def read_as_other_load(rows):
    with tempfile.TemporaryDirectory() as folder:
        names = {"device_id": "feeder", "energy_kwh": "other_load_kw"}
        rows.rename(columns=names)[["feeder", "time", "other_load_kw"]].to_csv(
            path := Path(folder, "o.csv"), index=False
        )
        return GridFiles(other_load=path).read().other_loads


def compare(folder):
    rows = pd.read_parquet(folder / "readings.parquet")
    site = pd.read_csv(folder / "devices.csv").iloc[0]
    climate = built_in_climate(site.latitude, site.longitude)
    normals = MonthlyNormals(climate.normal_c(MID_MONTHS), climate.daily_sd_c(MID_MONTHS))
    day = (rows.time - pd.Timestamp(0, tz="UTC")).dt.days
    temps_c = rows.groupby(day).outdoor_temp_c.mean().dropna()
    coldest, cold_c = temps_c.idxmin(), np.array([temps_c.min()])
    real_kw = rows[day == coldest].groupby("device_id").energy_kwh.max()
    for days in (1, 30, 120):
        chosen = rows[day.between(coldest - 7 - days, coldest - 8)]
        kwh = chosen.groupby("device_id").energy_kwh
        alive = (kwh.count() >= 23 * days) & (kwh.max() > 0)
        loads = read_as_other_load(chosen[chosen.device_id.map(alive)])
        for record in ((temps_c.index.to_numpy(), temps_c.to_numpy()), None):
            found = []
            for load in loads.values():
                rise = fit_rise(load.days, load.daily_kw, normals, record)
                kw = load.local_kw(ZoneInfo(site.timezone), 2027).max(axis=1)
                counted_kw = (rise.factors(cold_c)[0] * kw)[WINTER].max()
                most_kw = counted_kw * (1 + rise.doubt_share(cold_c)[0])
                found.append(np.array([kw[WINTER].max(), counted_kw, most_kw, real_kw[load.name]]))
            *given_kw, peak_kw = np.array(found).T
            print(
                f"{folder.name} at {cold_c[0]:.0f} °C, {days} days, "
                f"{'recorded' if record else 'unknown'} weather, {len(found)} feeders: passed "
                f"{(peak_kw > given_kw).sum(axis=1)}, by over a tenth "
                f"{(peak_kw > 1.1 * np.array(given_kw)).sum(axis=1)}; median of the rows' peak "
                f"{np.median(np.array(given_kw[1:]) / given_kw[0], axis=1).round(2)}"
            )


if __name__ == "__main__":
    for name in ("iowa-transformers", "quebec"):
        compare(Path(sys.argv[1], name))
