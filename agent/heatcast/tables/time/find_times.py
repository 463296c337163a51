"""Finds a table's times, which may be spread over two columns, or over a column and the header."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from heatcast.core.aggregates import HOUR_S
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import DAY_S, DateOrder, iso, parse_clock
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.forecast.base.calendar import day_start_s
from heatcast.tables.base.names import Stamps, column_key, stated_offset_s, stated_stamps
from heatcast.tables.base.table import Chunk, Table
from heatcast.tables.columns.times import (
    TimeReader,
    date_order,
    is_time,
    is_time_of_day,
    span_of_day_s,
)
from heatcast.tables.formats.header import ALL_TIMES_OF_DAY

_SAMPLE_CELLS = 50  # enough to tell whether a column holds times
_MIDNIGHT = re.compile(r"[ T](00?:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_HOUR_NUMBERS = {form.format(n): n for n in range(26) for form in ("{}", "{:02}", "{}.0", "{},0")}
# These name the passes of autumn's repeated hour.
_LETTERED = {f"{n:0{width}}{letter}": n for n in range(5) for width in (1, 2) for letter in "ABab"}


class Timed(NamedTuple):
    """Holds a table with a row for each time, and that time in one column."""

    table: Table
    times: TimeReader
    stamps: Stamps | None  # if the file says which end of its interval a time is
    spans: bool  # whether the file names whole intervals, of which `times` gives the starts
    sources: tuple[int, ...]  # the file's own columns that the times come from


def find_times(
    table: Table,
    taken: Collection[int],
    name: str | None,
    zone: ZoneInfo,
    order: DateOrder | None = None,
    wide: bool = False,
) -> Timed:
    """Find the times in the column `name`, or else in the first with times that is not `taken`.

    A `wide` table has a column for each time of day. Their cells become the column named "*".
    """
    if not any(table.samples):
        raise InputFileError(f"{table.path} has no rows under its header")
    free = [index for index in range(len(table.header)) if index not in taken]
    date = table.index(name) if name else _first_with_times(table, free)
    clock = None
    if name and _holds_times_of_day(table, date):
        clock = date
        date = _first_with_times(table, [i for i in (date - 1, date + 1, *free) if i in free])
    if wide:
        table, step_s, spans = _melted(table)
        table = _with_times_of_day(table, date, step_s, zone, order)
        return Timed(table, TimeReader(table, len(table.header) - 1), None, spans, (date,))
    spans = False
    index = date
    sources: tuple[int, ...] = (date,)
    if clock is None or not _holds_bare_dates(table, date):
        clock = _time_of_day_column(table, date)
    if clock is not None:
        sources = date, clock
        title = f"{table.header[date]} {table.header[clock]}"
        if _midnight_closes_its_date(table, date, clock):
            table, clock = table.with_column("", _midnight_as_24, clock), len(table.header)
        table, index = table.with_column(title, _joined, date, clock), len(table.header)
    elif numbered := _with_hour_starts(table, date, free):
        sources = date, table.header.index(numbered.header[-1])
        table = _with_times_of_day(numbered, date, HOUR_S, zone, order)
        index, spans = len(table.header) - 1, True
    times = TimeReader(table, index, order)
    if math.isnan(times.stated_offset_s):
        times.stated_offset_s = _offset_in_a_zone_column_s(table)
    stamps = stated_stamps(times.title) or ("end" if times.runs_to_24 else None)
    return Timed(table, times, stamps, spans or times.has_ranges, sources)


def _offset_in_a_zone_column_s(table: Table) -> float:
    """Return 0 if a column of zones says UTC, or NaN: another offset may change further down."""
    for index, title in enumerate(table.header):
        if column_key(title) in ("timezone", "tz", "zeitzone") and set(table.samples[index]) == {
            "UTC"
        }:
            return 0
    return math.nan


def _first_with_times(table: Table, free: list[int]) -> int:
    samples = [sample[:_SAMPLE_CELLS] for sample in table.samples]
    found = [i for i in free if sum(map(is_time, samples[i])) > len(samples[i]) / 2]
    if not found:
        first_row = ", ".join(repr(sample[0][:40]) for sample in samples[:8] if sample)
        raise InputFileError(
            f"{table.path}: no date can be read in a row such as {first_row}. Write dates like "
            "2024-02-13 14:00, with +01:00 or nothing for the zone, or name the column with --time"
        )
    # An export date never changes, and a meter's number can pass for a time in seconds.
    return min(
        found,
        key=lambda i: (
            len(set(table.samples[i])) == 1 and _time_of_day_column(table, i) is None,
            re.sub("[.,]", "", samples[i][0], count=1).isdigit(),
        ),
    )


def _holds_times_of_day(table: Table, index: int) -> bool:
    return any(map(is_time_of_day, table.samples[index][:3]))


def _holds_bare_dates(table: Table, index: int) -> bool:
    """Return whether a column holds dates alone. Databases and spreadsheets may add a midnight."""
    return all(":" not in _without_midnight(text) for text in table.samples[index])


@lru_cache(maxsize=1024)
def _without_midnight(date: str) -> str:
    return _MIDNIGHT.sub("", date)


def _time_of_day_column(table: Table, date: int) -> int | None:
    """Return the column with each date's time of day, if there is one.

    It lies next to the dates, or may be further away where dates repeat.
    """
    columns, dates = range(len(table.header)), table.samples[date]
    further = columns if len(set(dates)) <= len(dates) / 2 else ()
    beside = [i for i in (date + 1, date - 1, *further) if i in columns]
    found = [i for i in beside if _holds_times_of_day(table, i)]
    found = [i for i in found if abs(i - date) == 1 or len(set(table.samples[i])) > 1]
    return found[0] if found and _holds_bare_dates(table, date) else None


def _midnight_closes_its_date(table: Table, date: int, clock: int) -> bool:
    """Return whether 00:00 always bears the date of the late evening's row next to it."""
    dates, clocks = table.samples[date], table.samples[clock]
    if len(dates) != len(clocks):
        return False
    same_date = {
        days[0] == days[1]
        for days, spans_s in zip(pairwise(dates), pairwise(map(span_of_day_s, clocks)), strict=True)
        if [0] in spans_s and any(span[0] // HOUR_S == 23 for span in spans_s if span)
    }
    return same_date == {True}


@lru_cache(maxsize=2048)
def _midnight_as_24(clock: str) -> str:
    return "24:00" if span_of_day_s(clock) == [0] else clock


@lru_cache(maxsize=2**16)
def _joined(date: str, clock: str) -> str:
    """Join a date and a time of day, with "to" for a hyphen that would pass for an offset."""
    if "-" in clock and is_time_of_day(clock):
        clock = clock.replace("-", " to ")
    return f"{_without_midnight(date)} {' '.join(clock.split())}".strip()


def _with_hour_starts(table: Table, date: int, free: list[int]) -> Table | None:
    """Add a column of each hour's start in seconds since midnight, if one numbers the hours.

    Return None if no column numbers each date's hours.
    """
    dates = table.samples[date]
    if not _holds_bare_dates(table, date) or len(set(dates)) > len(dates) / 2:
        return None
    known = _HOUR_NUMBERS | _LETTERED
    for index in free:
        sample = table.samples[index]
        numbers = [known[text] for text in sample if text in known]
        steps = [abs(a - b) for a, b in pairwise(numbers) if a != b]
        counts_hours = steps.count(1) > len(steps) / 2 and len(set(numbers)) >= len(steps) / 24 + 2
        if counts_hours and len(numbers) > 0.9 * len(sample) and {0, 1, 24} & set(numbers):
            break
    else:
        return None
    first = 0 if 0 in numbers else 1
    # The second pass is 2B, or 2A where the first is a plain 2.
    second_pass: dict[str, str] = {}
    for _, cells in table.chunks([date, index]):
        for day, text in zip(cells[date], cells[index], strict=True):
            if text in _LETTERED:
                second_pass[day] = max(text, second_pass.get(day, ""))

    def start_s(day: str, text: str) -> str:
        if text not in known:
            return f"hour {text}"
        second = second_pass.get(day)
        later = second is not None and (text == second or known[text] > known[second])
        return str((known[text] - first + later) * HOUR_S)

    return table.with_column(table.header[index], start_s, date, index)


def _melted(table: Table) -> tuple[Table, float, bool]:
    """Turn a wide table into one with a row for each filled cell under a time of day.

    It has two more columns: the cell's value, and its start. Also return the length of an interval
    in seconds, and whether the header tells the intervals' starts.
    """
    spans_s = {i: span for i, title in enumerate(table.header) if (span := span_of_day_s(title))}
    for index, title in enumerate(table.header):  # Autumn's day has 25 hours.
        if match := re.fullmatch(r"(2[45]):([0-5]\d)(:00)?", title):
            spans_s[index] = [HOUR_S * int(match[1]) + 60 * int(match[2])]
    times_s = [span[0] for span in spans_s.values()]
    if len(set(times_s)) < 2:
        raise InputFileError(f"{table.path} has no columns that are named by a time of day")
    step_s = min(b - a for a, b in pairwise(sorted(set(times_s))))
    has_ranges = all(len(span) == 2 for span in spans_s.values())
    runs_to_midnight = DAY_S in times_s or times_s[-1] == 0 < times_s[0] < times_s[1]
    ends = runs_to_midnight and not has_ranges
    starts_s = [str(int((time_s or DAY_S) - step_s if ends else time_s)) for time_s in times_s]
    value, start = len(table.header), len(table.header) + 1

    def chunks(wanted: Collection[int]) -> Iterator[Chunk]:
        for lines, cells in table.chunks({*wanted, *spans_s} - {value, start}):
            filled = [
                (row, cells[index][row], start_s)
                for row in range(len(lines))
                for index, start_s in zip(spans_s, starts_s, strict=True)
                if cells[index][row].casefold() not in NO_VALUE_WORDS
            ]
            if filled:
                rows, values, starts = zip(*filled, strict=True)
                kept = {i: [cells[i][row] for row in rows] for i in {*wanted} - {value, start}}
                new = {value: list(values), start: list(starts)}
                yield Chunk([lines[row] for row in rows], kept | new)

    header = [*table.header, ALL_TIMES_OF_DAY, ""]
    return replace(table, header=header, chunks=chunks), step_s, has_ranges or ends


def _with_times_of_day(
    table: Table, date: int, step_s: float, zone: ZoneInfo, order: DateOrder | None
) -> Table:
    """Add a column of times, from the dates and the last column's seconds since midnight.

    On a day of 23 or 25 hours, those seconds may be read off the clock, or be the time that has
    passed. They are the latter if they end just where the day does.
    """
    start = len(table.header) - 1
    title = f"{table.header[date]} {table.header[start]}".strip()
    order = order or date_order(table, date)
    last_start_s: dict[str, int] = defaultdict(int)
    for _, cells in table.chunks([date, start]):
        for day, start_s in zip(cells[date], cells[start], strict=True):
            if start_s.isdigit():
                last_start_s[day] = max(last_start_s[day], int(start_s))

    @lru_cache(maxsize=1024)
    def midnight(day: str) -> tuple[float, bool]:
        """Return a day's midnight, and whether it is UTC and the day's seconds are elapsed time."""
        clock_s, _ = parse_clock(day, order)
        from_s, to_s = (day_start_s(int(clock_s // DAY_S) + each, zone) for each in (0, 1))
        passed = DAY_S != to_s - from_s == last_start_s[day] + step_s
        return (from_s, True) if passed and math.isnan(stated_offset_s(title)) else (clock_s, False)

    @lru_cache(maxsize=2**16)
    def time(day: str, start_s: str) -> str:
        try:
            midnight_s, passed = midnight(day)
            if passed or 0 <= int(start_s) < DAY_S:
                return iso(midnight_s + int(start_s)).removesuffix("" if passed else "Z")
        except (ValueError, OverflowError):
            return f"{day} {start_s}".strip()  # This is then reported as not being a time.
        return f"{day} hour {int(start_s) // HOUR_S + 1}"

    return table.with_column(title, time, date, start)
