"""Reads a column as times. Its spelling is settled once, from all of its cells."""

import re
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import (
    COMPACT_HOUR,
    DateOrder,
    date_orders,
    parse_clock,
    time_of_day_s,
)
from heatcast.tables.base.names import stated_offset_s
from heatcast.tables.base.table import CellReader, Chunk, Table

_SAMPLE_CELLS = 1500  # a day of minutes
_UNTIL = r"\s+(?:to|bis|till|until|[-\u2013\u2014~])\s+"
_RANGE = re.compile(
    rf"(.{{6,40}}?)(?:{_UNTIL}|/(?=\d{{4}}-\d\d-)|(?<=:\d\d)(?P<bare>[-\u2013])(?=\d\d?:))(.{{4,40}})"
)
_AROUND_MINUTES = re.compile(r"^([^:\n]*)(:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)?(.*)$", re.MULTILINE)
_MIDNIGHT = re.compile(r"(?<![\d:+-])(24|00?):00(?!:(?!00))")
_DAY_RANGE = re.compile(rf"{_UNTIL}|\s*[-\u2013]\s*")
_parse_hour = lru_cache(maxsize=2**14)(parse_clock)  # An export's files share their hours.


class Clocks(NamedTuple):
    """Holds times as they are written."""

    clock_s: Floats  # seconds since 1970 on the written clock; NaN where there is no time
    offset_s: Floats  # of that clock from UTC; NaN if the file does not say

    @property
    def time_s(self) -> Floats:
        """Return UTC seconds since 1970, taking a time without a zone as UTC."""
        return self.clock_s - np.where(np.isnan(self.offset_s), 0, self.offset_s)

    def only(self, rows: Flags) -> "Clocks":
        return Clocks(self.clock_s[rows], self.offset_s[rows])


class TimeReader(CellReader):
    """Reads a column of times. Of a range of times, it reads the start."""

    def __init__(self, table: Table, index: int, order: DateOrder | None = None) -> None:
        super().__init__(table, index)
        self._order = order
        sample = list(
            islice(filter(None, (text for _, text in table.cells_at(index))), _SAMPLE_CELLS)
        )
        self.has_ranges = _are_ranges(sample)
        self.stated_offset_s = stated_offset_s(self.title)
        if np.isnan(self.stated_offset_s) and sample and not is_time(sample[0]):
            self.stated_offset_s = stated_offset_s(sample[0])  # The first row may hold units.
        if _are_compact_hours(sample):
            self._order = "ymd"
            sample = [f"{text[8:]}:00" for text in sample]
        self.runs_to_24 = set(_MIDNIGHT.findall("\n".join(sample))) == {"24"}

    def read(self, chunk: Chunk) -> Clocks:
        texts = chunk.cells[self.index]
        if self.has_ranges:
            texts = [match[1] if (match := _RANGE.fullmatch(text)) else text for text in texts]
        try:
            # In a file of many meters, each time comes many times.
            numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
            both = self._by_the_hour(list(numbers))
            if len(numbers) < len(texts):
                both = both[np.fromiter(map(numbers.get, texts), int, len(texts))]
        except ValueError:  # A cell is empty or unreadable.
            parse = cache(partial(parse_clock, order=self._order))
            both = self._each(chunk.lines, texts, parse, "a date or time", gap=(np.nan, np.nan))
        return Clocks(both[:, 0], np.where(np.isnan(both[:, 1]), self.stated_offset_s, both[:, 1]))

    def _by_the_hour(self, texts: list[str]) -> Floats:
        """Return each cell's clock and offset. Parsing is slow, so each hour is parsed once."""
        parts = _AROUND_MINUTES.findall("\n".join(texts))
        hours = [f"{head}:00{tail}" if minutes else head + tail for head, minutes, tail in parts]
        numbers = {hour: number for number, hour in enumerate(set(hours))}
        if self._order is None and any(map(date_orders, numbers)):
            self._order = date_order(self.table, self.index)
        if len(parts) != len(texts):
            raise ValueError("a cell has several lines")
        both = np.array([_parse_hour(hour, self._order) for hour in numbers])
        both = both[[numbers[hour] for hour in hours]]
        both[:, 0] += [_past_the_hour_s(minutes) for _, minutes, _ in parts]
        return both

    def read_all(self) -> Clocks:
        chunks = map(self.read, self.table.chunks([self.index]))
        return Clocks(*np.concatenate([np.empty((2, 0)), *chunks], axis=1))


def read_times(table: Table, name: str) -> Clocks:
    """Return a column's times, NaN where empty. Raises InputFileError for an unreadable cell."""
    reader = TimeReader(table, table.index(name))
    clocks = reader.read_all()
    reader.refuse_unreadable()
    return clocks


def date_order(table: Table, index: int) -> DateOrder | None:
    """Return a column's order of day and month, or None if no date depends on it.

    Raises InputFileError if the column is ambiguous.
    """
    ambiguous = ""
    for line, text in table.cells_at(index):
        orders = date_orders(text)
        if len(orders) == 1:
            return orders[0]
        if orders:
            ambiguous = ambiguous or f"line {line}: {text!r}"
    if ambiguous:
        raise InputFileError(
            f"{table.path}, {ambiguous} in column {table.header[index]!r} may have the day or the "
            "month first. Write dates as 2024-02-01 (`heatcast import` also takes --date-order "
            "dmy or mdy)"
        )
    return None


def is_time(text: str) -> bool:
    """Return whether this is a date, perhaps with a time of day, or a range starting with one."""
    start = match[1] if (match := _RANGE.fullmatch(text)) else text
    for order in ("dmy", "mdy"):
        with suppress(ValueError):
            return bool(parse_clock(start, order))
    return False


def span_of_day_s(text: str) -> list[float]:
    """Return seconds since midnight: one for 14:00, two for 14:00-14:15, none for other text."""
    with suppress(ValueError):
        if (":" in text or text.endswith(("m", "M"))) and len(text) < 40:
            return list(map(time_of_day_s, _DAY_RANGE.split(text, maxsplit=1)))
    return []


def is_time_of_day(text: str) -> bool:
    return bool(span_of_day_s(text))


@lru_cache(maxsize=4096)
def _past_the_hour_s(minutes: str) -> float:
    """Return the seconds past the hour of a text such as ":05" or ":05:30", or 0 if it is empty."""
    return 60 * int(minutes[1:3] or 0) + float(minutes[4:] or 0)


def _are_ranges(sample: list[str]) -> bool:
    """Return whether most cells are ranges of times.

    The -02:00 of 01:00-02:00 could be an offset too, but a zone has no more than two offsets.
    """
    found = [match for text in sample if (match := _RANGE.fullmatch(text))]
    found = [match for match in found if (":" in match[1]) == (":" in match[3])]
    if len(found) <= len(sample) / 2:
        return False
    return not found[0]["bare"] or len({match[3] for match in found}) > 2


def _are_compact_hours(sample: list[str]) -> bool:
    """Return whether all the cells of digits are hours written like 2024021314.

    That is also a number of seconds, but a column of those would not all be valid hours.
    """
    digits = list(filter(str.isdecimal, sample))
    return bool(digits) and all(map(COMPACT_HOUR.fullmatch, digits))
