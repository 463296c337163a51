"""Reads what feeders carry besides heat pumps, by the hour, and fills it in for the whole year."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.feeder_names import feeder_key
from heatcast.core.timestamps import DAY_S
from heatcast.core.units import POWER
from heatcast.forecast.base.calendar import month_index
from heatcast.tables.base.names import stated_offset_s
from heatcast.tables.base.table import Chunk, Table
from heatcast.tables.columns.numbers import NumberReader, in_standard_unit
from heatcast.tables.columns.times import is_time, span_of_day_s
from heatcast.tables.time.find_times import find_times

MOST_KW = 1e9
LOAD_COLUMNS = ("feeder", "other_load_kw")
_DAYLIGHT_H = 18  # panels cannot feed back in more hours of the day than this


@dataclass(frozen=True)
class OtherLoad:
    """Holds one feeder's highest other load in each hour of the day, for each month."""

    name: str
    # [clock, month from January, hour]; NaN where unknown. The clocks are the local one and UTC.
    seen_kw: Floats

    @property
    def known_months(self) -> Flags:
        """Return whether the file gave any load for each month, from January."""
        return np.asarray(~np.isnan(self.seen_kw).all(axis=(0, 2)))

    def local_kw(self, zone: tzinfo, year: int) -> Floats:
        """Return the load in kW, [month, local hour].

        An hour that a month lacks gets the highest value of the other months.
        """
        kw = self.seen_kw[0].copy()
        for month in np.flatnonzero(~np.isnan(self.seen_kw[1]).all(axis=1)).tolist():
            # Where the offset changes within the month, or is no whole hour, both hours count.
            offsets = (datetime(year, month + 1, day, tzinfo=zone).utcoffset() for day in (1, 28))
            hours = [offset.total_seconds() / HOUR_S if offset else 0 for offset in offsets]
            for shift in range(math.floor(min(hours)), math.ceil(max(hours)) + 1):
                kw[month] = np.fmax(kw[month], np.roll(self.seen_kw[1, month], shift))
        by_hour_kw = np.fmax.reduce(kw)
        kw = np.where(np.isnan(kw), by_hour_kw, kw)
        return np.asarray(np.nan_to_num(kw, nan=np.nanmax(kw)))


def read_other_load(table: Table) -> dict[str, OtherLoad]:
    """Return each feeder's other load, by `feeder_key`.

    The table's rows each have a date and time, or only an hour of the day.
    """
    path = table.path
    feeder, load = map(table.index, LOAD_COLUMNS)
    numbers = NumberReader(table, load)
    dated = any(
        is_time(sample[0])
        for i, sample in enumerate(table.samples)
        if sample and i not in (feeder, load)
    )
    found: dict[str, OtherLoad] = {}
    for chunk, indices in (_dated if dated else _daily)(table, [feeder, load]):
        kw = in_standard_unit(numbers.read(chunk), table, load, POWER)
        numbers.refuse_unreadable()
        names = np.array(chunk.cells[feeder])
        if (
            faulty := (np.abs(kw) > MOST_KW) | ((names == "") | (indices < 0)) & ~np.isnan(kw)
        ).any():
            raise InputFileError(
                f"{path}, line {chunk.lines[faulty.argmax()]}: a row needs a feeder, a time or an "
                "hour of the day, and a load in kW"
            )
        for name in filter(None, dict.fromkeys(chunk.cells[feeder])):
            new = OtherLoad(name, np.full((2, 12, 24), np.nan))
            seen_kw = found.setdefault(feeder_key(name), new).seen_kw
            own = (names == name) & (indices >= 0)
            np.fmax.at(seen_kw.reshape(-1), indices[own], kw[own])
    for each in found.values():
        if not dated:
            each.seen_kw[:] = each.seen_kw[:, [0]]
        if len(missing := np.flatnonzero(np.isnan(each.seen_kw).all(axis=(0, 1)))):
            raise InputFileError(
                f"{path}: feeder {each.name!r} has no load for the hour from {missing[0]:02}:00; "
                "all 24 are needed"
            )
        if (np.nanmax(each.seen_kw, axis=(0, 1)) < 0).sum() > _DAYLIGHT_H:
            raise InputFileError(
                f"{path}: the load of feeder {each.name!r} is negative by day and by night. Write "
                "what it draws as positive, or 0 if it really feeds back"
            )
        # What panels feed back cannot be counted on in the worst spell.
        np.maximum(each.seen_kw, 0, out=each.seen_kw)
    return found


def _dated(table: Table, taken: list[int]) -> Iterator[tuple[Chunk, Ints]]:
    """Yield each chunk with its rows' indices in a flattened `seen_kw`; -1 without a time."""
    timed = find_times(table, taken, None, ZoneInfo("UTC"))
    for chunk in timed.table.chunks([*taken, timed.times.index]):
        clock_s, offset_s = timed.times.read(chunk)
        timed.times.refuse_unreadable()
        whole_s = np.nan_to_num(clock_s).astype(np.int64) - (
            timed.stamps == "end" and not timed.spans
        )
        indices = ((offset_s == 0) * 12 + month_index(whole_s)) * 24 + whole_s % DAY_S // HOUR_S
        yield chunk, np.where(np.isnan(clock_s), -1, indices)


def _daily(table: Table, taken: list[int]) -> Iterator[tuple[Chunk, Ints]]:
    """Yield each chunk with its rows' indices in a flattened `seen_kw`, for a table of one day.

    Its hours are 0 to 23, 1 to 24, or times of day. A row without an hour gets -1.
    """
    index = table.index("time" if table.has("time") and not table.has("hour") else "hour")
    hours = {text: _hour(text) for _, text in table.cells_at(index)}
    ends = 24 in hours.values() and 0 not in hours.values()
    first_index = 12 * 24 * (stated_offset_s(table.header[index]) == 0)
    for chunk in table.chunks([*taken, index]):
        given = np.array([hours[text] for text in chunk.cells[index]])
        hour = np.ceil(given) - 1 if ends else given % 24
        yield chunk, np.where(given < 0, -1, first_index + hour).astype(int)


def _hour(text: str) -> float:
    """Return the hour of the day that the text names, or -1 if it names none."""
    span_s = span_of_day_s(text) or span_of_day_s(f"{text.removesuffix('.0')}:00")
    return span_s[0] / HOUR_S if span_s else -1
