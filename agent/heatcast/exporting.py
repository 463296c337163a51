"""Writes stored hours as CSV."""

import csv
from typing import TextIO

from heatcast.aggregates import HOUR_S, ChannelHour, Mark
from heatcast.config.schema import Pump
from heatcast.store import hours, streams
from heatcast.store.combine import PumpHour
from heatcast.store.database import Database
from heatcast.timestamps import iso
from heatcast.units import ELECTRIC_SIGNALS, OUTDOOR_TEMP, is_temperature

_SHOWN_MARKS = (Mark.SPREAD, Mark.RESET, Mark.SUSPECT, Mark.IMPORTED)
_OWN_COLUMNS = ("time", "energy_kwh", "coverage", "peak_15min_kw", "flags")


def write_hours_csv(database: Database, pump: Pump, file: TextIO) -> None:
    signals = {role.signal for role in streams.roles(database, pump.id).values()}
    channels = [OUTDOOR_TEMP, *sorted(signals - {OUTDOOR_TEMP, *ELECTRIC_SIGNALS})]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*_OWN_COLUMNS, *(title for name in channels for title in _titles(name))])
    for start_s, hour in hours.details(database, pump.id, pump.max_kw):
        energy = (
            hour.energy_kwh if hour.covered_s else None,
            hour.covered_s / HOUR_S,
            hour.peak_kw,
        )
        statistics = [value for name in channels for value in _statistics(hour.channels.get(name))]
        writer.writerow([iso(start_s), *map(_text, energy), _flags(hour), *map(_text, statistics)])


def _titles(channel: str) -> list[str]:
    unit = "_c" if is_temperature(channel) else ""
    mean = "_mean" if channel in _OWN_COLUMNS else ""
    return [f"{channel}{statistic}{unit}" for statistic in (mean, "_min", "_max", "_sd")]


def _statistics(hour: ChannelHour | None) -> list[float | None]:
    return [None] * 4 if hour is None else [hour.mean, hour.low, hour.high, hour.sd]


def _flags(hour: PumpHour) -> str:
    flags = [str(mark.name).lower() for mark in _SHOWN_MARKS if hour.marks & mark]
    return " ".join(flags + ["frozen"] * any(channel.frozen for channel in hour.channels.values()))


def _text(value: float | None) -> str:
    return "" if value is None else f"{round(value, 6) + 0.0:.12g}"
