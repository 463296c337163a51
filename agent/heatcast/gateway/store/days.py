"""Writes a pump's local days as CSV."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import TextIO
from zoneinfo import ZoneInfo

from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, ChannelHour
from heatcast.core.timestamps import start_of_day_s
from heatcast.gateway.store import estimates, hours
from heatcast.gateway.store.combine import PumpHour
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.exporting import (
    FLAGS,
    channel_titles,
    channels_of,
    flags_of,
    number_text,
)

_COLUMNS = ("date", "hours", "energy_kwh", "coverage", "peak_15min_kw", "estimated_kwh", "flags")
_DAY = timedelta(days=1)


@dataclass
class _Day:
    energy_kwh: float = 0.0
    covered_s: float = 0.0
    peaks_kw: list[float | None] = field(default_factory=list)
    estimates_kwh: list[float] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    channels: dict[str, list[ChannelHour]] = field(default_factory=lambda: defaultdict(list))

    def add(self, hour: PumpHour, share: float, estimated_kwh: float | None) -> None:
        if hour.covered_s:
            self.energy_kwh += share * hour.energy_kwh
            self.covered_s += share * hour.covered_s
            self.peaks_kw.append(hour.peak_kw)
        if estimated_kwh is not None:
            self.estimates_kwh.append(share * estimated_kwh)
        self.flags.update(flags_of(hour, estimated=estimated_kwh is not None))
        for name, channel in hour.channels.items():
            if not channel.frozen:
                self.channels[name].append(channel)

    def cells(self, length_s: float, channels: list[str]) -> list[str]:
        known_kw = [kw for kw in self.peaks_kw if kw is not None]
        numbers = [
            length_s / HOUR_S,
            self.energy_kwh if self.covered_s else None,
            self.covered_s / length_s,
            max(known_kw, default=None) if len(known_kw) == len(self.peaks_kw) else None,
            sum(self.estimates_kwh) if self.estimates_kwh else None,
        ]
        flags = " ".join(name for name in FLAGS if name in self.flags)
        statistics = [value for name in channels for value in _statistics(self.channels[name])]
        return [*map(number_text, numbers), flags, *map(number_text, statistics)]


def write_days_csv(database: Database, pump: Pump, file: TextIO) -> None:
    """Write a row for each day from the first with data to the last; see docs/mending.md."""
    channels = channels_of(database, pump)
    estimated = estimates.between(database, pump.id, 0, math.inf) if pump.virtual_meter else {}
    days: dict[date, _Day] = defaultdict(_Day)
    for start_s, hour in hours.details(database, pump.id, pump.max_kw):
        unmeasured = estimates.lacks_measurement(hour.covered_s, hour.marks)
        for day, share in _shares(start_s, pump.zone):
            days[day].add(hour, share, estimated.get(start_s) if unmeasured else None)

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*_COLUMNS, *(title for name in channels for title in _titles(name))])
    day, last_day = min(days, default=date.max), max(days, default=date.min)
    while day <= last_day:
        if length_s := start_of_day_s(day + _DAY, pump.zone) - start_of_day_s(day, pump.zone):
            writer.writerow([day, *days.pop(day, _Day()).cells(length_s, channels)])
        day += _DAY


def _shares(start_s: int, zone: ZoneInfo) -> Iterator[tuple[date, float]]:
    """Where local time is not whole hours from UTC, midnight divides an hour between two days."""
    day = datetime.fromtimestamp(start_s, zone).date()
    share = min((start_of_day_s(day + _DAY, zone) - start_s) / HOUR_S, 1)
    yield day, share
    if share < 1:
        yield day + _DAY, 1 - share


def _titles(channel: str) -> list[str]:
    mean, low, high, _ = channel_titles(channel)
    return [f"{mean}_mean" if mean in _COLUMNS else mean, low, high]


def _statistics(day: list[ChannelHour]) -> list[float | None]:
    """Each hour weighs the same, however many samples it has."""
    if not day:
        return [None] * 3
    mean = sum(hour.mean for hour in day) / len(day)
    return [mean, min(hour.low for hour in day), max(hour.high for hour in day)]
