"""Writes a simulated fleet's files."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from tqdm import tqdm

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.forecast.calendar import day_of
from heatcast_trainer.simulation.fleet import Fleet, draw_fleet
from heatcast_trainer.simulation.plant import STEPS_PER_HOUR, Plant
from heatcast_trainer.simulation.sensors import Sensors
from heatcast_trainer.virtual_meter.layout import CHANNELS, SIMULATED_NOTE

_COLUMNS = ["deviceId", "timedate", "period", *CHANNELS, "x1", "x2", "x3", "deviceType"]
_VALID_FROM, _TEST_FROM = np.datetime64("2025-05"), np.datetime64("2025-07")
_HOURS_AT_A_TIME = 7 * 24
_AT_SEA_SHARE, _THE_SEA = 1 / 30, (55.3, 17.2)
_PRINTED = pa.array([str(hundredths / 100) for hundredths in range(101)])


def write_fleet(folder: Path, devices: int, first: date, last: date, seed: int) -> int:
    """Write data.csv, devices.csv and truth.csv, and return the number of rows."""
    rng = np.random.default_rng(seed)
    start_s = np.arange(day_of(first) * 86400, (day_of(last) + 1) * 86400, 3600)
    fleet = draw_fleet(devices, start_s, rng)
    plant, sensors = Plant(fleet, rng), Sensors(devices, rng)
    ids = np.array([rng.bytes(32).hex() for _ in range(devices)])
    (folder / SIMULATED_NOTE).write_text(f"Simulated by heatcast-trainer, with seed {seed}.\n")
    _places(fleet, ids, rng).to_csv(folder / "devices.csv", index=False)

    rows, sums = 0, []
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with (folder / "data.csv").open("wb") as file:
        file.write(",".join(_COLUMNS).encode() + b"\n")
        for hour in tqdm(range(0, len(start_s), _HOURS_AT_A_TIME), "weeks", mininterval=2):
            true = plant.run(range(hour, min(hour + _HOURS_AT_A_TIME, len(start_s))))
            time_s = start_s[hour] + 3600 // STEPS_PER_HOUR * np.arange(len(true.power_kw))
            month = time_s.astype("datetime64[s]").astype("datetime64[M]")
            kept, x2 = sensors.delivered(month.astype(np.int64)), sensors.x2(true)
            table = _rows(fleet, ids, time_s, sensors.hundredths(true, hour / 8760), x2, kept)
            pyarrow.csv.write_csv(table, file, options)
            rows += len(table)
            for each in np.unique(month[month >= _VALID_FROM]):
                counted = kept & (month == each)[:, None]
                totals = {"x2": (x2 * counted).sum(axis=0), "rows": counted.sum(axis=0)}
                when = {"year": each.item().year, "month": each.item().month}
                sums.append(pd.DataFrame({"deviceId": ids, **when, **totals}))
    if sums:
        truth = pd.concat(sums).groupby(["deviceId", "year", "month"]).sum().query("rows > 0")
        (truth.x2 / truth.rows).rename("x2").round(8).to_csv(folder / "truth.csv")
    return rows


def _places(fleet: Fleet, ids: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    places = np.array([(house.latitude, house.longitude) for house in fleet.houses])
    at_sea = rng.random(len(ids)) < _AT_SEA_SHARE
    places[at_sea] = rng.normal(_THE_SEA, 0.15, (at_sea.sum(), 2))
    return pd.DataFrame(places.round(1), columns=["latitude", "longitude"]).assign(deviceId=ids)


def _rows(
    fleet: Fleet, ids: np.ndarray, time_s: Ints, hundredths: Ints, x2: Floats, kept: Flags
) -> pa.Table:
    device, step = np.nonzero(kept.T)
    times = time_s.astype("datetime64[s]")
    period = np.searchsorted(np.array([_VALID_FROM, _TEST_FROM], times.dtype), times, "right")[step]
    columns = [
        pa.array(ids).take(device),
        pa.array([f"{time} UTC" for time in times.tolist()]).take(step),
        pa.array(["train", "valid", "test"]).take(period),
        *(_PRINTED.take(channel.T[kept.T]) for channel in hundredths),
        _PRINTED.take(np.zeros_like(step)),
        pa.array(x2[step, device], mask=period > 0),
        fleet.machines.curve_type[device],
        fleet.machines.device_type[device],
    ]
    return pa.table(columns, _COLUMNS)
