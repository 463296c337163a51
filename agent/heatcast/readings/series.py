"""Defines a series of past readings, and cuts it into windows of a bounded size."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from heatcast.config.names import signal_name
from heatcast.core import units
from heatcast.core.arrays import Floats
from heatcast.core.errors import HeatcastError, reported_as


@dataclass(frozen=True)
class ColumnSpec:
    """Describes one `--column`: which signal a column holds, and in which unit."""

    column: str
    signal: str
    unit: str | None  # as it was typed, or as the file gives it; it may carry a factor

    @classmethod
    def parse(cls, text: str) -> "ColumnSpec":
        """Read NAME=SIGNAL[:UNIT], or raise HeatcastError with the rule."""
        column, _, target = text.rpartition("=")
        signal, _, unit = target.partition(":")
        with reported_as(HeatcastError, f"--column {text}: ", ValueError):
            if not column.strip():
                raise ValueError("write it as NAME=SIGNAL or NAME=SIGNAL:UNIT")
            if unit:  # Without a unit here, the file may give it.
                units.scaled_conversion(signal_name(signal), unit)
            return cls(column.strip(), signal_name(signal), unit or None)


class SeriesChunk(NamedTuple):
    """Holds consecutive rows of a series.

    Values are kW, kWh or °C, and NaN where a row has none.
    """

    time_s: Floats
    values: Floats


@dataclass
class Series:
    """Describes one signal's past readings.

    They may be too many for memory, so they come in chunks, as often as they are asked for.
    """

    spec: ColumnSpec
    chunks: Callable[[], Iterator[SeriesChunk]]  # in time order, each time once; none is empty
    stamps_end: bool = False  # A row's time is the end of its interval.
    interval_s: float | None = None  # the seconds that each row covers, if `--interval` gives them
    since_previous_row: bool = False  # Each row covers all the time since the one before.
    from_home_assistant: bool = False  # It is a history download, with a row for each change.
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    # These are the times of rows that were skipped or corrected in reading, by a finding's cause.
    faults: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))


WINDOW_ROWS = 16384  # Eleven days of minutes are enough to show a file's patterns.
_MARGIN_ROWS = 16  # This is further than a row's rhythm is looked for.


class Window(NamedTuple):
    """Holds the rows to work on, which are `own`, between a few of their neighbours."""

    time_s: Floats
    values: Floats
    own: slice


def windows(chunks: Iterable[SeriesChunk]) -> Iterator[Window]:
    """Yield windows, so that each row is among the own rows of exactly one.

    The last window takes the rest, so that none is too short.
    """
    held: list[SeriesChunk] = []
    count = first = 0
    for chunk in chunks:
        held.append(chunk)
        count += len(chunk.time_s)
        if count - first < 2 * WINDOW_ROWS:
            continue
        time_s, values = map(np.concatenate, zip(*held, strict=True))
        while len(time_s) - first >= 2 * WINDOW_ROWS:
            end = first + WINDOW_ROWS
            shown = slice(end + _MARGIN_ROWS)
            yield Window(time_s[shown], values[shown], slice(first, end))
            time_s, values = time_s[end - _MARGIN_ROWS :], values[end - _MARGIN_ROWS :]
            first = _MARGIN_ROWS
        held, count = [SeriesChunk(time_s, values)], len(time_s)
    if count:
        time_s, values = map(np.concatenate, zip(*held, strict=True))
        yield Window(time_s, values, slice(first, count))
