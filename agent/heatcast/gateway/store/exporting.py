"""Writes stored hours as CSV: for people, or as a dataset for the trainer."""

import csv
import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from heatcast.config.schema import Place, Pump
from heatcast.core.aggregates import HOUR_S, ChannelHour, Mark
from heatcast.core.errors import HeatcastError
from heatcast.core.timestamps import iso
from heatcast.core.units import ELECTRIC_SIGNALS, OUTDOOR_TEMP, is_temperature
from heatcast.gateway.store import estimates, hours, streams
from heatcast.gateway.store.combine import PumpHour
from heatcast.gateway.store.database import Database

_NEARLY_WHOLE_S = 0.9 * HOUR_S  # scaling such an hour up guesses at most a tenth of it
_SHOWN_MARKS = (Mark.SPREAD, Mark.RESET, Mark.SUSPECT, Mark.DISPUTED, Mark.IMPORTED)
FLAGS = (*(str(mark.name).lower() for mark in _SHOWN_MARKS), "frozen", "estimated")
_READING_COLUMNS = ["device_id", "time", "energy_kwh", "outdoor_temp_c"]
_OWN_COLUMNS = ("time", "energy_kwh", "coverage", "peak_15min_kw", "estimated_kwh", "flags")


def write_hours_csv(database: Database, pump: Pump, file: TextIO) -> None:
    """Write a row for each hour that has data; docs/readings.md lists the columns."""
    channels = channels_of(database, pump)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(
        [*_OWN_COLUMNS, *(title for name in channels for title in channel_titles(name))]
    )
    estimated = estimates.between(database, pump.id, 0, math.inf) if pump.virtual_meter else {}
    for start_s, hour in hours.details(database, pump.id, pump.max_kw):
        unmeasured = estimates.lacks_measurement(hour.covered_s, hour.marks)
        estimated_kwh = estimated.get(start_s) if unmeasured else None
        kwh = hour.energy_kwh if hour.covered_s else None
        energy = (kwh, hour.covered_s / HOUR_S, hour.peak_kw, estimated_kwh)
        statistics = [value for name in channels for value in _statistics(hour.channels.get(name))]
        flags = " ".join(flags_of(hour, estimated=estimated_kwh is not None))
        writer.writerow(
            [iso(start_s), *map(number_text, energy), flags, *map(number_text, statistics)]
        )


def channels_of(database: Database, pump: Pump) -> list[str]:
    """The pump's signals that are not electricity, in the order of their columns."""
    signals = {role.signal for role in streams.roles(database, pump.id).values()}
    return [OUTDOOR_TEMP, *sorted(signals - {OUTDOOR_TEMP, *ELECTRIC_SIGNALS})]


def channel_titles(channel: str) -> list[str]:
    """For its mean, minimum, maximum and standard deviation."""
    unit = "_c" if is_temperature(channel) else ""
    mean = "_mean" if channel in _OWN_COLUMNS else ""
    return [f"{channel}{statistic}{unit}" for statistic in (mean, "_min", "_max", "_sd")]


def _statistics(hour: ChannelHour | None) -> list[float | None]:
    return [None] * 4 if hour is None else [hour.mean, hour.low, hour.high, hour.sd]


def flags_of(hour: PumpHour, estimated: bool) -> list[str]:
    """Those of `FLAGS` that apply."""
    frozen = any(channel.frozen for channel in hour.channels.values())
    applying = [*(bool(hour.marks & mark) for mark in _SHOWN_MARKS), frozen, estimated]
    return [name for name, applies in zip(FLAGS, applying, strict=True) if applies]


def number_text(value: float | None) -> str:
    """A cell, which is empty for what is unknown."""
    return "" if value is None else f"{round(value, 6) + 0.0:.12g}"


def write_dataset(database: Database, pumps: Sequence[Pump], folder: Path) -> int:
    """Write the trainer's layout, and return how many hours it holds."""
    if folder.exists() and any(folder.iterdir()):
        raise HeatcastError(f"{folder} is not empty; a dataset needs a folder of its own")
    (folder / "readings").mkdir(parents=True)
    keys = Place.__struct_fields__
    devices = [[pump.id, *(getattr(pump, key) for key in keys)] for pump in pumps]
    _write_csv(folder / "devices.csv", ["device_id", *keys], devices)
    # A dataset has one climate. Without the file, each device gets the normals for its place.
    if len(climates := {pump.climate for pump in pumps}) == 1 and (climate := climates.pop()):
        shutil.copyfile(climate, folder / "climate.csv")
    count = 0
    for number, pump in enumerate(pumps):
        rows = list(_dataset_rows(database, pump))
        _write_csv(folder / "readings" / f"{number}.csv", _READING_COLUMNS, rows)
        count += len(rows)
    return count


def _dataset_rows(database: Database, pump: Pump) -> Iterator[list[str]]:
    """The layout has only whole hours: nearly whole ones are scaled up, and the rest are gaps."""
    for start_s, kwh, covered_s, marks, temp_c in hours.summaries(
        database, pump.id, 0, math.inf, pump.max_kw
    ):
        if covered_s >= _NEARLY_WHOLE_S and not marks & (Mark.SUSPECT | Mark.SPREAD_OVER_DAYS):
            yield [
                pump.id,
                iso(start_s),
                number_text(kwh * HOUR_S / covered_s),
                number_text(temp_c),
            ]


def _write_csv(path: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
