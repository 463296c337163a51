"""Writes stored hours as CSV: by the hour or day for people, or as a dataset for the trainer."""

import csv
import filecmp
import io
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, TextIO
from zoneinfo import ZoneInfo

from heatcast.bundles.bundle import sha256
from heatcast.config.schema import Place, Pump
from heatcast.core.aggregates import HOUR_S, ChannelHour, Mark
from heatcast.core.atomic import write_atomically
from heatcast.core.errors import HeatcastError
from heatcast.core.timestamps import iso, start_of_day_s
from heatcast.core.units import ELECTRIC_SIGNALS, OUTDOOR_TEMP, is_temperature
from heatcast.gateway.store import estimates, hours, streams
from heatcast.gateway.store.combine import PumpHour
from heatcast.gateway.store.database import Database

_NEARLY_WHOLE_S = 0.9 * HOUR_S  # Scaling such an hour up guesses at most a tenth of it.
_SHOWN_MARKS = (Mark.SPREAD, Mark.RESET, Mark.SUSPECT, Mark.DISPUTED, Mark.IMPORTED)
_FLAGS = (*(str(mark.name).lower() for mark in _SHOWN_MARKS), "frozen", "estimated")
_READING_COLUMNS = ["device_id", "time", "energy_kwh", "outdoor_temp_c"]
_HOUR_COLUMNS = ("time", "energy_kwh", "coverage", "peak_15min_kw", "estimated_kwh", "flags")
_DAY_COLUMNS = ("date", "hours", *_HOUR_COLUMNS[1:])
_DAY = timedelta(days=1)


def write_hours_csv(database: Database, pump: Pump, file: TextIO) -> None:
    """Write a row for each hour that has data."""
    channels = _channels_of(database, pump)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(
        [*_HOUR_COLUMNS, *(title for name in channels for title in channel_titles(name))]
    )
    estimated = estimates.between(database, pump.id, 0, math.inf) if pump.virtual_meter else {}
    for start_s, hour in hours.details(database, pump.id, pump.max_kw):
        unmeasured = estimates.lacks_measurement(hour.covered_s, hour.marks)
        estimated_kwh = estimated.get(start_s) if unmeasured else None
        kwh = hour.energy_kwh if hour.covered_s else None
        energy = (kwh, hour.covered_s / HOUR_S, hour.peak_kw, estimated_kwh)
        statistics = [
            value for name in channels for value in _hour_statistics(hour.channels.get(name))
        ]
        flags = " ".join(_flags_of(hour, estimated=estimated_kwh is not None))
        writer.writerow(
            [iso(start_s), *map(_number_text, energy), flags, *map(_number_text, statistics)]
        )


def _channels_of(database: Database, pump: Pump) -> list[str]:
    """Return the pump's signals that are not electricity, in the order of their columns."""
    signals = {role.signal for role in streams.roles(database, pump.id).values()}
    return [OUTDOOR_TEMP, *sorted(signals - {OUTDOOR_TEMP, *ELECTRIC_SIGNALS})]


def channel_titles(channel: str) -> list[str]:
    """Return the titles of a channel's mean, minimum, maximum and standard deviation."""
    unit = "_c" if is_temperature(channel) else ""
    mean = "_mean" if channel in _HOUR_COLUMNS else ""
    return [f"{channel}{statistic}{unit}" for statistic in (mean, "_min", "_max", "_sd")]


def _hour_statistics(hour: ChannelHour | None) -> list[float | None]:
    return [None] * 4 if hour is None else [hour.mean, hour.low, hour.high, hour.sd]


def _flags_of(hour: PumpHour, estimated: bool) -> list[str]:
    """Return those of `_FLAGS` that apply to the hour."""
    frozen = any(channel.frozen for channel in hour.channels.values())
    applying = [*(bool(hour.marks & mark) for mark in _SHOWN_MARKS), frozen, estimated]
    return [name for name, applies in zip(_FLAGS, applying, strict=True) if applies]


def _number_text(value: float | None) -> str:
    """Return a number as a cell, which is empty for what is unknown."""
    return "" if value is None else f"{round(value, 6) + 0.0:.12g}"


@dataclass
class _Day:
    """Sums up the hours of one local day."""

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
        self.flags.update(_flags_of(hour, estimated=estimated_kwh is not None))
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
        flags = " ".join(name for name in _FLAGS if name in self.flags)
        statistics = [value for name in channels for value in _day_statistics(self.channels[name])]
        return [*map(_number_text, numbers), flags, *map(_number_text, statistics)]


def write_days_csv(database: Database, pump: Pump, file: TextIO) -> None:
    """Write a row for each local day, from the first with data to the last."""
    channels = _channels_of(database, pump)
    estimated = estimates.between(database, pump.id, 0, math.inf) if pump.virtual_meter else {}
    days: dict[date, _Day] = defaultdict(_Day)
    for start_s, hour in hours.details(database, pump.id, pump.max_kw):
        unmeasured = estimates.lacks_measurement(hour.covered_s, hour.marks)
        for day, share in _day_shares(start_s, pump.zone):
            days[day].add(hour, share, estimated.get(start_s) if unmeasured else None)

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*_DAY_COLUMNS, *(title for name in channels for title in _day_titles(name))])
    day, last_day = min(days, default=date.max), max(days, default=date.min)
    while day <= last_day:
        if length_s := start_of_day_s(day + _DAY, pump.zone) - start_of_day_s(day, pump.zone):
            writer.writerow([day, *days.pop(day, _Day()).cells(length_s, channels)])
        day += _DAY


def _day_shares(start_s: int, zone: ZoneInfo) -> Iterator[tuple[date, float]]:
    """Yield each local day that the hour touches, with its share of the hour.

    Where local time is not whole hours from UTC, midnight divides an hour between two days.
    """
    day = datetime.fromtimestamp(start_s, zone).date()
    share = min((start_of_day_s(day + _DAY, zone) - start_s) / HOUR_S, 1)
    yield day, share
    if share < 1:
        yield day + _DAY, 1 - share


def _day_titles(channel: str) -> list[str]:
    mean, low, high, _ = channel_titles(channel)
    return [f"{mean}_mean" if mean in _DAY_COLUMNS else mean, low, high]


def _day_statistics(day: list[ChannelHour]) -> list[float | None]:
    """Return a channel's mean, minimum and maximum over a day.

    Each hour weighs the same, however many samples it has.
    """
    if not day:
        return [None] * 3
    mean = sum(hour.mean for hour in day) / len(day)
    return [mean, min(hour.low for hour in day), max(hour.high for hour in day)]


def write_dataset(database: Database, pumps: Sequence[Pump], folder: Path) -> int:
    """Add the pumps to a dataset's folder, and return how many hours they have."""
    is_new = not (folder.exists() and any(folder.iterdir()))
    header, devices = _devices_with(pumps, None if is_new else folder / "devices.csv")
    # A dataset has one climate. Without the file, each device gets the normals for its place.
    climate = climates.pop() if len(climates := {pump.climate for pump in pumps}) == 1 else None
    theirs = folder / "climate.csv"
    if theirs.exists() and not (climate and filecmp.cmp(climate, theirs, shallow=False)):
        raise HeatcastError(
            f"{theirs} is not these pumps' climate; move it away, or use a new folder"
        )
    (folder / "readings").mkdir(parents=True, exist_ok=True)
    if is_new and climate:
        shutil.copyfile(climate, theirs)
    _write_csv(folder / "devices.csv", header, devices)
    count = 0
    for pump in pumps:
        if rows := list(_dataset_rows(database, pump)):
            # The first hour is in the name, so that hours which the gateway has since dropped stay.
            name = f"{sha256(pump.id.encode())[:12]}-{rows[0][1][:13]}.csv"
            _write_csv(folder / "readings" / name, _READING_COLUMNS, rows)
            count += len(rows)
    return count


def _devices_with(pumps: Sequence[Pump], path: Path | None) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows of the devices.csv at `path`, with these pumps added."""
    header = ["device_id", *Place.__struct_fields__]
    listed: dict[str, dict[str, Any]] = {}
    if path is not None:
        lines = (
            path.read_bytes().decode("utf-8-sig", "replace").splitlines() if path.exists() else []
        )
        reader = csv.DictReader(lines)
        if "\ufffd" in "".join(lines) or not set(header[:3]) <= set(reader.fieldnames or ()):
            raise HeatcastError(
                f"{path.parent} is neither empty nor a dataset with a devices.csv in UTF-8 and "
                "with commas, as export writes it"
            )
        header = list(dict.fromkeys([*(reader.fieldnames or ()), *header]))
        listed = {row["device_id"]: row for row in reader}
    for pump in pumps:
        own = {"device_id": pump.id} | {key: getattr(pump, key) for key in Place.__struct_fields__}
        row = listed.setdefault(pump.id, own)
        if any(str(row[key]) != str(own[key]) for key in ("latitude", "longitude")):
            raise HeatcastError(f"{path} has a pump {pump.id!r} at another place; rename one")
    return header, [[row.get(key) for key in header] for row in listed.values()]


def _dataset_rows(database: Database, pump: Pump) -> Iterator[list[str]]:
    """Yield a dataset's row for each hour that is whole, or nearly so.

    The layout has only whole hours: nearly whole ones are scaled up, and the rest are gaps.
    """
    for start_s, kwh, covered_s, marks, temp_c in hours.summaries(
        database, pump.id, 0, math.inf, pump.max_kw
    ):
        if covered_s >= _NEARLY_WHOLE_S and not marks & (Mark.SUSPECT | Mark.SPREAD_OVER_DAYS):
            yield [
                pump.id,
                iso(start_s),
                _number_text(kwh * HOUR_S / covered_s),
                _number_text(temp_c),
            ]


def _write_csv(path: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_atomically(path, text.getvalue().encode())
