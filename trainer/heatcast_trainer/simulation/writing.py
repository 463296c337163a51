"""Writes a simulated fleet's files."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.terminal import progress_bar
from heatcast.forecast.base.calendar import day_of
from heatcast_trainer.simulation.fleet import Fleet
from heatcast_trainer.simulation.plant import STEPS_PER_HOUR, Plant
from heatcast_trainer.simulation.sensors import Sensors
from heatcast_trainer.virtual_meter.layout import CHANNELS, SIMULATED_NOTE

# The layout's periods begin in these months.
_VALID_FROM = np.datetime64("2025-05")
_TEST_FROM = np.datetime64("2025-07")
_HOURS_AT_A_TIME = 7 * 24  # This bounds the memory.
# Some devices have coordinates in the Baltic, which tests the search for their voivodeship.
_AT_SEA_SHARE = 1 / 30
_SEA_PLACE = (55.3, 17.2)
_MONTH = (
    pl.col("deviceId"),
    pl.col("timedate").dt.year().alias("year"),
    pl.col("timedate").dt.month().alias("month"),
)


def write_fleet(folder: Path, devices: int, first: date, last: date, seed: int) -> int:
    """Write data.csv, devices.csv and truth.csv, and return the number of rows."""
    rng = np.random.default_rng(seed)
    start_s = np.arange(day_of(first) * 86400, (day_of(last) + 1) * 86400, 3600)
    fleet = Fleet(devices, start_s, rng)
    plant = Plant(fleet, rng)
    sensors = Sensors(devices, rng)
    ids = pl.Series([rng.bytes(32).hex() for _ in range(devices)])
    (folder / SIMULATED_NOTE).write_text(f"Simulated by heatcast-trainer, with seed {seed}.\n")
    _places(fleet, ids, rng).write_csv(folder / "devices.csv")

    count = 0
    sums = []
    with (
        (folder / "data.csv").open("wb") as file,
        progress_bar("Simulating hours", len(start_s)) as advance,
    ):
        for hour in range(0, len(start_s), _HOURS_AT_A_TIME):
            advance(min(_HOURS_AT_A_TIME, len(start_s) - hour))
            true = plant.run(range(hour, min(hour + _HOURS_AT_A_TIME, len(start_s))))
            time_s = start_s[hour] + 3600 // STEPS_PER_HOUR * np.arange(len(true.power_kw))
            month = time_s.astype("datetime64[s]").astype("datetime64[M]")
            kept = sensors.delivered(month.astype(np.int64))
            x2 = sensors.x2(true)
            rows = _rows(fleet, ids, time_s, sensors.hundredths(true, hour / 8760), x2, kept)
            hidden = rows.with_columns(pl.when(period="train").then("x2"))
            hidden.write_csv(file, include_header=not hour, datetime_format="%F %T UTC")
            count += len(rows)
            sums.append(rows.remove(period="train").group_by(_MONTH).agg(pl.sum("x2"), pl.len()))
    mean_x2 = (pl.sum("x2") / pl.sum("len")).round(8)
    if len(truth := pl.concat(sums).group_by("deviceId", "year", "month").agg(mean_x2)):
        truth.sort("deviceId", "year", "month").write_csv(folder / "truth.csv")
    return count


def _places(fleet: Fleet, ids: pl.Series, rng: np.random.Generator) -> pl.DataFrame:
    places = np.array([(house.latitude, house.longitude) for house in fleet.houses])
    at_sea = rng.random(len(ids)) < _AT_SEA_SHARE
    places[at_sea] = rng.normal(_SEA_PLACE, 0.15, (at_sea.sum(), 2))
    frame = pl.DataFrame(places.round(1), ["latitude", "longitude"], orient="row")
    return frame.with_columns(deviceId=ids)


def _rows(
    fleet: Fleet, ids: pl.Series, time_s: Ints, hundredths: Ints, x2: Floats, kept: Flags
) -> pl.DataFrame:
    device, step = np.nonzero(kept.T)
    times = time_s.astype("datetime64[s]").astype("datetime64[ms]")
    period = np.searchsorted(np.array([_VALID_FROM, _TEST_FROM], times.dtype), times, "right")
    columns = {
        "deviceId": ids[device],
        "timedate": times[step],
        "period": pl.Series(["train", "valid", "test"])[period[step]],
        **dict(zip(CHANNELS, hundredths[:, step, device] / 100, strict=True)),
        "x1": 0.0,
        "x2": x2[step, device],
        "x3": fleet.machines.curve_type[device],
        "deviceType": fleet.machines.device_type[device],
    }
    return pl.DataFrame(columns)
