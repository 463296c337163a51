"""Reads what feeders carry besides heat pumps, by the hour, and fills it in for the whole year."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.feeder_names import feeder_key
from heatcast.core.timestamps import DAY_S
from heatcast.core.units import POWER
from heatcast.forecast.base.calendar import month_index
from heatcast.operator.grid.unused_columns import is_remarks
from heatcast.tables.base.names import stated_offset_s
from heatcast.tables.base.table import Chunk, Table
from heatcast.tables.columns.numbers import NumberReader, in_standard_unit
from heatcast.tables.columns.times import is_time, span_of_day_s
from heatcast.tables.time.find_times import find_times

MOST_KW = 1e9
LOAD_COLUMNS = ("feeder", "other_load_kw")
_DAYLIGHT_H = 18  # panels cannot feed back in more hours of the day than this
_DATE = re.compile("dat|day|tag|jour|time|zeit", re.IGNORECASE)
_WHOLE_DAY_H = 22
_CLOCK_CHANGE_HOURS = (23, 0, 1, 2, 3)

# A chunk, its rows' seconds on the written clock or NaN, and whether that clock is UTC
_TimedChunk = tuple[Chunk, Floats, Flags]


@dataclass(frozen=True, eq=False)
class OtherLoad:
    """Holds one feeder's highest other load in each hour of the day, for each month."""

    name: str
    # [clock, month from January, hour]; NaN where unknown. The clocks are the local one and UTC.
    seen_kw: Floats
    repeated_kw: float = 0.0  # how much more it is, if rows for one time are parts of a sum
    # These are the whole days of dated rows, counted from 1970, and their means.
    days: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    daily_kw: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def highest_kw(self) -> float:
        return float(np.nanmax(self.seen_kw))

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


@dataclass(frozen=True)
class SummedLoad:
    """Holds the other loads of the assets below a parent, of which some are by the hour."""

    flat_kw: float
    parts: Sequence[OtherLoad]


def summed(loads: Sequence[float | OtherLoad]) -> float | OtherLoad | SummedLoad:
    """Return the sum of some other loads, each in kW or by the hour."""
    if len(loads) == 1:
        return loads[0]
    parts = [load for load in loads if isinstance(load, OtherLoad)]
    flat_kw = math.fsum(load for load in loads if not isinstance(load, OtherLoad))
    return SummedLoad(flat_kw, parts) if parts else flat_kw


def read_other_load(table: Table) -> tuple[dict[str, OtherLoad], list[int]]:
    """Return each feeder's other load by `feeder_key`, and the indices of the columns used.

    The table's rows each have a date and time, or only an hour of the day.
    """
    feeder, load = taken = [*map(table.index, LOAD_COLUMNS)]
    numbers = NumberReader(table, load)
    dated = any(_holds_dates(table, i) for i in range(len(table.header)) if i not in taken)
    time_columns, chunks = (_dated if dated else _daily)(table, taken)
    names: dict[str, str] = {}
    # Each feeder has a flat array for each clock, of a row's time and then its load.
    rows: dict[str, list[array[float]]] = defaultdict(lambda: [array("d"), array("d")])
    for chunk, clock_s, is_utc in chunks:
        kw = in_standard_unit(numbers.read(chunk), table, load, POWER)
        numbers.refuse_unreadable()
        given = chunk.lines, chunk.cells[feeder], clock_s.tolist(), is_utc.tolist(), kw.tolist()
        for line, name, time_s, clock, value_kw in zip(*given, strict=True):
            # A name without a time or a load is only a footnote.
            if name and not (math.isnan(time_s) and math.isnan(value_kw)):
                names.setdefault(key := feeder_key(name), name)
            if math.isnan(value_kw):
                continue
            if not name or math.isnan(time_s) or abs(value_kw) > MOST_KW:
                raise InputFileError(
                    f"{table.path}, line {line}: a row needs a feeder, a time or an hour of the "
                    "day, and a load in kW"
                )
            rows[key][clock].extend((time_s, value_kw))
    if not names:
        raise InputFileError(f"{table.path} has no rows under its header")
    found = {key: _of_rows(table.path, name, rows[key], dated) for key, name in names.items()}
    return found, [*taken, *time_columns]


def _holds_dates(table: Table, index: int) -> bool:
    """Return whether a column holds dates. Beside hours, a bare number needs a date's heading."""
    title, sample = table.header[index], table.samples[index]
    if not sample or is_remarks(title) or not is_time(sample[0]):
        return False
    is_number = re.fullmatch(r"\d+([.,]\d+)?", sample[0])
    return not (is_number and any(map(table.has, ("hour", "time")))) or bool(_DATE.search(title))


def _of_rows(path: Path, name: str, by_clock: "list[array[float]]", dated: bool) -> OtherLoad:
    """Return one feeder's other load. Raises InputFileError if it lacks an hour, or its sign."""
    time_s, kw = np.concatenate(by_clock).reshape(-1, 2).T
    whole_s = np.floor(time_s).astype(np.int64)
    clock = np.repeat([0, 1], [len(each) // 2 for each in by_clock])
    hour = whole_s % DAY_S // HOUR_S
    if len(missing := np.setdiff1d(np.arange(24), hour)):
        raise InputFileError(
            f"{path}: feeder {name!r} has no load for the hour from {missing[0]:02}:00; "
            "all 24 are needed"
        )
    if 24 - len(np.unique(hour[kw >= 0])) > _DAYLIGHT_H:
        raise InputFileError(
            f"{path}: the load of feeder {name!r} is negative by day and by night. Write "
            "what it draws as positive, or 0 if it really feeds back"
        )
    kw = np.maximum(kw, 0)  # What panels feed back cannot be counted on in the worst spell.
    seen_kw = np.full((2, 12, 24), np.nan)
    if not dated:
        np.fmax.at(seen_kw[:, 0], (clock, hour), kw)
        seen_kw[:] = seen_kw[:, [0]]
        return OtherLoad(name, seen_kw, _repeated_kw(time_s, kw, seen_kw[clock, 0, hour]))

    days, day = np.unique(whole_s // DAY_S, return_inverse=True)
    daily_kw = np.bincount(day, kw) / np.bincount(day)
    hours = np.bincount(np.unique(24 * day + hour) // 24)
    # A day of zeros is a dead meter's, and one with many gaps may lack its busiest hours.
    is_alive = (daily_kw > 0) | (not daily_kw.any())
    is_whole = (daily_kw > 0) & (hours >= min(_WHOLE_DAY_H, hours[is_alive].max()))
    place = clock, month_index(whole_s), hour
    np.fmax.at(seen_kw, place, np.where(is_alive[day], kw, np.nan))
    repeated_kw = _repeated_kw(time_s, kw, np.nan_to_num(seen_kw[place]), is_dated=True)
    return OtherLoad(name, seen_kw, repeated_kw, days[is_whole], daily_kw[is_whole])


def _repeated_kw(time_s: Floats, kw: Floats, counted_kw: Floats, is_dated: bool = False) -> float:
    """Return the most by which the sum of the rows of one time passes what is counted for them."""
    _, which, counts = np.unique(time_s, return_inverse=True, return_counts=True)
    repeated = counts[which] > 1
    if is_dated:
        hours = np.unique(time_s[repeated] // HOUR_S)
        # A local clock passes one hour of an autumn night twice.
        if np.isin(hours % 24, _CLOCK_CHANGE_HOURS).all() and (np.diff(hours) > 300 * 24).all():
            repeated &= counts[which] > 2
    return round(float((np.bincount(which, kw)[which] - counted_kw)[repeated].max(initial=0)), 3)


def _dated(table: Table, taken: list[int]) -> tuple[Sequence[int], Iterator[_TimedChunk]]:
    """Return the columns of the times, and the chunks of a table whose rows have dates."""
    remarks = [index for index, title in enumerate(table.header) if is_remarks(title)]
    timed = find_times(table, [*taken, *remarks], None, ZoneInfo("UTC"))
    ends = timed.stamps == "end" and not timed.spans

    def chunks() -> Iterator[_TimedChunk]:
        for chunk in timed.table.chunks([*taken, timed.times.index]):
            clock_s, offset_s = timed.times.read(chunk)
            timed.times.refuse_unreadable()
            yield chunk, clock_s - ends, offset_s == 0

    return timed.sources, chunks()


def _daily(table: Table, taken: list[int]) -> tuple[Sequence[int], Iterator[_TimedChunk]]:
    """Return the same for a table of one day. Its hours are 0 to 23, 1 to 24, or times of day."""
    index = table.index("time" if table.has("time") and not table.has("hour") else "hour")
    times_s = {text: _time_of_day_s(text) for _, text in table.cells_at(index)}
    ends = DAY_S in times_s.values() and 0 not in times_s.values()
    is_utc = stated_offset_s(table.header[index]) == 0

    def chunks() -> Iterator[_TimedChunk]:
        for chunk in table.chunks([*taken, index]):
            clock_s = np.array([times_s[text] for text in chunk.cells[index]])
            yield chunk, clock_s - ends, np.full(len(clock_s), is_utc)

    return [index], chunks()


def _time_of_day_s(text: str) -> float:
    """Return the seconds since midnight that an hour or a time of day names, or else NaN."""
    span_s = span_of_day_s(text) or span_of_day_s(f"{re.sub('[.,]0+$', '', text)}:00")
    return span_s[0] if span_s else math.nan
