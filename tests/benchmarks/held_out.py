"""Splits the two hourly fleets, for training models that have not seen their test.

    python tests/benchmarks/held_out.py DATA OUT

- `swiss-scored` and `britain-scored` have the pumps that ran through their fleet's cold spell.
- `swiss-others` and `britain-others` have the rest, without the month of that spell.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

SPELLS = {"swiss": ("2021-02-08", "2021-02-19"), "britain": ("2024-01-08", "2024-01-22")}


def split(name, source, out):
    readings = pd.read_parquet(source / "readings.parquet")
    devices = pd.read_csv(source / "devices.csv", dtype=str)
    local = readings.time.dt.tz_convert(devices.timezone[0]).dt.tz_localize(None)
    hours = readings[local.between(*SPELLS[name], inclusive="left")].device_id.value_counts()
    scored = readings.device_id.isin(hours.index[hours >= 0.9 * hours.max()])
    that_month = local.dt.to_period("M") == SPELLS[name][0][:7]
    for part, chosen in (("scored", scored), ("others", ~scored & ~that_month)):
        (folder := out / f"{name}-{part}").mkdir(parents=True)
        readings[chosen].to_parquet(folder / "readings.parquet", index=False)
        present = devices[devices.device_id.isin(readings.device_id[chosen].unique())]
        present.to_csv(folder / "devices.csv", index=False)
        shutil.copyfile(source / "climate.csv", folder / "climate.csv")
        print(f"{folder.name}: {len(present)} pumps")


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    for name in SPELLS:
        split(name, data / f"{name}-pumps", out)
