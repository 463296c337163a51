"""Reads a dataset folder into the same daily histories that the agent forecasts from."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from heatcast.bundles.bundle import TrainingData
from heatcast.config.decoding import explain
from heatcast.config.schema import Place
from heatcast.core.arrays import Flags, Floats, ratio
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import PLAUSIBLE_S, iso
from heatcast.core.units import NO_VALUE_WORDS, OUTDOOR_RANGE_C
from heatcast.files.cadence import LONGEST_STEP_S, overall_step_s, usual_steps_s
from heatcast.files.columns import read_numbers, read_times
from heatcast.files.table import column_key, open_table
from heatcast.files.temperatures import ClimateSource
from heatcast.forecast.calendar import date_of, day_start_s, local_day
from heatcast.forecast.climate import Climate
from heatcast.forecast.history import History, Hours, daily_history
from heatcast.forecast.prior import Site

_READINGS = pa.schema(
    [("device_id", pa.string())]
    + [(n, pa.float64()) for n in ("time", "energy_kwh", "outdoor_temp_c")]
)
_MAX_KW = 500  # far above any house, yet a pump of over 0.5 kW exceeds it if its energy is in Wh


@dataclass(frozen=True)
class Device:
    id: str
    place: Place
    history: History
    climate_source: ClimateSource

    @property
    def site(self) -> Site:
        return Site.of(self.place)

    def climate(self, today: int) -> Climate:
        """The device's climate, as it was known on `today`."""
        return self.climate_source.on(today, self.place.latitude, self.place.longitude)


@dataclass(frozen=True)
class Dataset:
    devices: list[Device]
    summary: TrainingData


def read_dataset(folder: Path) -> Dataset:
    """Read and check a dataset. Devices without readings are left out."""
    places = _read_places(folder / "devices.csv")
    climate_path = folder / "climate.csv"
    climate = ClimateSource(climate_path if climate_path.exists() else None)
    devices = []
    digest = hashlib.sha256()
    for device_id, time_s, kwh, temp_c in _readings_by_device(folder):
        if device_id not in places:
            raise InputFileError(
                f"{folder}: device {device_id!r} has readings but is not in devices.csv"
            )
        zone = places[device_id].zone
        hours = _as_hours(f"{folder}, device {device_id!r}", zone, time_s, kwh, temp_c)
        first_day, last_day = (local_day(int(hours.start_s[end]), zone) for end in (0, -1))
        history = daily_history(hours, zone, first_day, last_day + 1)
        devices.append(Device(device_id, places[device_id], history, climate))
        digest.update(device_id.encode() + time_s.tobytes() + kwh.tobytes() + temp_c.tobytes())
    summary = TrainingData(
        name=folder.resolve().name,
        devices=len(devices),
        days=sum(int((device.history.covered_h > 0).sum()) for device in devices),
        first_day=str(date_of(min(device.history.first_day for device in devices))),
        last_day=str(date_of(max(device.history.end_day for device in devices) - 1)),
        sha256=digest.hexdigest(),
    )
    return Dataset(devices, summary)


def _read_places(path: Path) -> dict[str, Place]:
    table = open_table(path, ["device_id", "latitude", "longitude", "timezone"])
    columns: dict[str, list[Any]] = {}
    for name in filter(table.has, Place.__struct_fields__):
        if name in ("timezone", "pump_type"):
            texts = (text for _, text in table.cells(name))
            columns[name] = [None if text.casefold() in NO_VALUE_WORDS else text for text in texts]
        else:
            numbers = read_numbers(table, name).strict()
            columns[name] = [None if np.isnan(number) else float(number) for number in numbers]
    places: dict[str, Place] = {}
    for row, (line, device_id) in enumerate(table.cells("device_id")):
        given = {name: values[row] for name, values in columns.items() if values[row] is not None}
        if "pump_type" in given:
            given["pump_type"] = given["pump_type"].lower()
        try:
            place = msgspec.convert(given, Place, strict=False)
        except msgspec.ValidationError as error:
            raise InputFileError(f"{path}, line {line}: {explain(error, Place)}") from error
        if places.setdefault(device_id, place) != place:
            raise InputFileError(f"{path}, line {line}: device {device_id!r} is described twice")
    return places


def _readings_by_device(folder: Path) -> Iterator[tuple[str, Floats, Floats, Floats]]:
    names = ("readings.parquet", "readings.csv", "readings")
    found = [folder / name for name in names if (folder / name).exists()]
    if len(found) != 1:
        raise InputFileError(
            f"{folder} needs exactly one of readings.parquet, readings.csv and readings/"
        )
    parts = sorted(found[0].rglob("*")) if found[0].is_dir() else found
    readers = {".parquet": _read_parquet, ".csv": _read_csv}
    tables = [
        readers[part.suffix.lower()](part) for part in parts if part.suffix.lower() in readers
    ]
    table = pa.concat_tables([_READINGS.empty_table(), *tables])
    table = table.filter(pc.is_finite(table["time"]))
    if not len(table):
        raise InputFileError(f"{found[0]} holds no readings")
    table = table.sort_by([("device_id", "ascending"), ("time", "ascending")])
    runs = pc.run_end_encode(table["device_id"].combine_chunks())
    columns = [
        np.split(column.to_numpy(), runs.run_ends.to_pylist()[:-1]) for column in table.columns[1:]
    ]
    yield from zip(runs.values.to_pylist(), *columns, strict=True)


def _read_parquet(path: Path) -> pa.Table:
    try:
        table = pq.read_table(path)
        columns = dict(zip(map(column_key, table.column_names), table.columns, strict=True))
        columns.setdefault(column_key("outdoor_temp_c"), pa.nulls(len(table)))
        if missing := [name for name in _READINGS.names if column_key(name) not in columns]:
            raise InputFileError(f"{path} has no column {', '.join(missing)}")
        time_s = columns["time"].cast(pa.timestamp("ns", "UTC")).cast(pa.int64())
        columns["time"] = pc.divide(time_s, 10**9)
        return pa.table(
            [columns[column_key(field.name)].cast(field.type) for field in _READINGS],
            _READINGS.names,
        )
    except (OSError, pa.ArrowException) as error:
        raise InputFileError(f"cannot read {path}: {error}") from error


def _read_csv(path: Path) -> pa.Table:
    table = open_table(path, _READINGS.names[:3])
    ids = pa.array((text for _, text in table.cells("device_id")), pa.string())
    temp_c = np.full(len(ids), np.nan)
    if table.has("outdoor_temp_c"):
        temp_c = read_numbers(table, "outdoor_temp_c").strict()
    time_s = read_times(table, "time").strict()
    kwh = read_numbers(table, "energy_kwh").strict()
    return pa.table([ids, time_s, kwh, temp_c], _READINGS.names)


def _as_hours(label: str, zone: ZoneInfo, time_s: Floats, kwh: Floats, temp_c: Floats) -> Hours:
    """Rows may be minutes, hours or days long: their usual distance says which."""
    repeated = np.diff(time_s, prepend=np.nan) == 0
    coldest_c, hottest_c = OUTDOOR_RANGE_C
    problems = {
        "a time outside 1990 to 2100": (time_s < PLAUSIBLE_S[0]) | (time_s > PLAUSIBLE_S[1]),
        "negative or infinite energy": (kwh < 0) | np.isinf(kwh),
        "a temperature that cannot be °C": (temp_c < coldest_c) | (temp_c > hottest_c),
        "two different readings": repeated & (np.abs(np.diff(kwh, prepend=0)) > 0),
    }
    for problem, rows in problems.items():
        if rows.any():
            raise InputFileError(f"{label}: {problem} at {iso(np.clip(time_s[rows][0], 0, 2**34))}")
    time_s, kwh, temp_c = time_s[~repeated], kwh[~repeated], temp_c[~repeated]
    step_s = np.array([3600.0])
    if len(time_s) > 1:
        if overall_step_s(time_s) > LONGEST_STEP_S:
            raise InputFileError(f"{label}: readings must be at most a day apart")
        step_s = usual_steps_s(time_s)
    for index in np.flatnonzero(step_s >= 23 * 3600):  # a local day may have 23 or 25 hours
        day = local_day(time_s[index], zone)
        from_midnight = day_start_s(day, zone) == time_s[index]
        step_s[index] = day_start_s(day + 1, zone) - time_s[index] if from_midnight else 86400
    length_s = np.minimum(step_s, np.diff(time_s, append=np.inf))
    if len(odd := np.flatnonzero(kwh * 3600 / length_s > _MAX_KW)):
        raise InputFileError(f"{label}: over {_MAX_KW} kW at {iso(time_s[odd[0]])}; is it in Wh?")
    # A row that is longer than an hour is cut into equal pieces, one for each hour.
    pieces = np.maximum(np.rint(length_s / 3600), 1).astype(np.int64)
    row = np.repeat(np.arange(len(time_s)), pieces)
    piece_in_row = np.arange(len(row)) - (np.cumsum(pieces) - pieces)[row]
    hour = (time_s // 3600).astype(np.int64)[row] + piece_in_row
    hours, slot = np.unique(hour, return_inverse=True)

    def total(values: Floats | Flags) -> Floats:
        return np.bincount(slot, np.nan_to_num(values)[row]).astype(float)

    return Hours(
        start_s=hours * 3600,
        energy_kwh=total(kwh / pieces),
        coverage=np.minimum(total(np.where(np.isnan(kwh), 0, length_s / pieces)) / 3600, 1),
        temp_c=ratio(total(temp_c), total(~np.isnan(temp_c))),
        spread=total(pieces > 1) > 0,
        spread_over_days=np.zeros(len(hours), dtype=bool),
    )
