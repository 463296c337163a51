"""Writes three datasets from `swiss-pumps`, for training models that have not seen their test.

    python tests/benchmarks/held_out.py DATA/swiss-pumps OUT

- `scored` has the pumps that ran through February 2021's cold spell and most of a later year.
- `others` has the rest.
- `without-february` has all pumps, without February 2021.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd

ZONE = "Europe/Zurich"


def main(source, out):
    readings = pd.read_parquet(source / "readings.parquet")
    devices = pd.read_csv(source / "devices.csv", dtype=str)

    def between(first, end):
        times = (pd.Timestamp(day, tz=ZONE) for day in (first, end))
        return readings.time.between(*times, inclusive="left")

    spell_hours = readings[between("2021-02-08", "2021-02-19")].device_id.value_counts()
    year_hours = readings[between("2021-09-01", "2022-09-01")].device_id.value_counts()
    scored = readings.device_id.isin(spell_hours.index[spell_hours == spell_hours.max()])
    scored &= readings.device_id.isin(year_hours.index[year_hours > 0.8 * year_hours.max()])
    february = between("2021-02-01", "2021-03-01")
    for name, chosen in (("scored", scored), ("others", ~scored), ("without-february", ~february)):
        (folder := out / name).mkdir(parents=True)
        readings[chosen].to_parquet(folder / "readings.parquet", index=False)
        present = devices[devices.device_id.isin(readings.device_id[chosen].unique())]
        present.to_csv(folder / "devices.csv", index=False)
        shutil.copyfile(source / "climate.csv", folder / "climate.csv")
        print(f"{name}: {len(present)} pumps")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
