"""Sums arrays of spans or samples into hours, as a recorder would one by one."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from heatcast.core.aggregates import (
    HOUR_S,
    QUARTER_S,
    ChannelHour,
    EnergyHour,
    Mark,
    Span,
    length_marks,
)
from heatcast.core.arrays import Floats, Ints, run_lengths, run_starts
from heatcast.readings.hours.intervals import TimedRows

_SAMPLES_AT_ONCE = 4096  # Each sample may open an hour, whose bits take 450 bytes.


def marks_by_length(length_s: Floats) -> Ints:
    """Return the `length_marks` of each length in seconds."""
    starts = run_starts(length_s)
    lengths_s = length_s[starts].tolist()
    marks = {each: length_marks(each) for each in set(lengths_s)}
    by_run = np.fromiter(map(marks.__getitem__, lengths_s), np.int64)
    return by_run.repeat(run_lengths(starts, len(length_s)))


def hour_pieces(start_s: Floats, end_s: Floats) -> tuple[Ints, Ints, Floats]:
    """Cut spans where hours begin, and return each piece's span, hour since 1970 and seconds."""
    first_hour = np.floor(start_s / HOUR_S).astype(np.int64)
    pieces = np.ceil(end_s / HOUR_S).astype(np.int64) - first_hour
    if (pieces == 1).all():  # There is nothing to cut.
        return np.arange(len(start_s)), first_hour, end_s - start_s
    span = np.repeat(np.arange(len(start_s)), pieces)
    hour = first_hour[span] + np.arange(len(span)) - (np.cumsum(pieces) - pieces)[span]
    piece_s = np.minimum(end_s[span], (hour + 1) * HOUR_S) - np.maximum(
        start_s[span], hour * HOUR_S
    )
    return span, hour, piece_s


def fewest_spans(
    start_s: Floats, end_s: Floats, kwh: Floats, known_s: Floats, marks: Ints
) -> Iterator[Span]:
    """Join the spans that adjoin within a quarter hour, since an hour keeps nothing finer."""
    if not len(start_s):
        return iter(())
    quarter = start_s // QUARTER_S
    in_time = known_s // HOUR_S == start_s // HOUR_S
    plain = (end_s <= (quarter + 1) * QUARTER_S) & in_time
    joins = plain[1:] & plain[:-1] & (start_s[1:] == end_s[:-1])
    joins &= (np.diff(quarter) == 0) & (np.diff(marks) == 0)
    first = np.flatnonzero(np.append(True, ~joins))
    last = np.append(first[1:], len(start_s)) - 1
    columns = start_s[first], end_s[last], np.add.reduceat(kwh, first), known_s[last], marks[first]
    return map(Span, *(column.tolist() for column in columns))


def as_rows(spans: list[Span]) -> TimedRows:
    """Return spans as rows of mean power in kW. One that only marks a reset has no length."""
    start_s, end_s, kwh, *_ = np.array(list(chain.from_iterable(spans)), float).reshape(-1, 5).T
    return TimedRows(start_s, end_s, HOUR_S * kwh / np.maximum(end_s - start_s, 1e-9))


def interval_spans(rows: TimedRows) -> Iterator[Span]:
    """Return the energy of rows whose values are mean powers in kW, as spans."""
    length_s = rows.end_s - rows.start_s
    kwh = rows.values * length_s / HOUR_S
    # An interval counts as known just before its end, so that it belongs wholly to its hour.
    known_s = rows.end_s - 0.001
    return fewest_spans(rows.start_s, rows.end_s, kwh, known_s, marks_by_length(length_s))


def energy_hours(spans: Iterable[Span]) -> Iterator[tuple[int, EnergyHour]]:
    """Yield each hour that the spans touch, with its start, as soon as it is finished.

    The spans must be in time order.
    """
    open_s, hour = 0, EnergyHour()
    for span in spans:
        for hour_s in span.hours():
            if hour_s != open_s:
                if hour:
                    yield open_s, hour
                open_s, hour = hour_s, EnergyHour(marks=int(Mark.IMPORTED))
            hour.book(hour_s, span)
    if hour:
        yield open_s, hour


def channel_hours(all_rows: Iterable[TimedRows]) -> Iterator[tuple[int, ChannelHour]]:
    """Yield each hour of a signal that is not electricity, with its start, once it is finished.

    Of samples in one second, the first counts.
    """
    open_s, hour = 0, ChannelHour()
    last_second = -1
    for rows in all_rows:
        seconds, values = _samples(rows)
        first_in_second = np.diff(seconds, prepend=last_second) > 0
        seconds, values = seconds[first_in_second], values[first_in_second]
        last_second = seconds.max(initial=last_second)
        for first in range(0, len(seconds), _SAMPLES_AT_ONCE):
            some = slice(first, first + _SAMPLES_AT_ONCE)
            for hour_s, part in _statistics(seconds[some], values[some]):
                if hour and hour_s != open_s:
                    yield open_s, hour
                open_s, hour = hour_s, hour.pooled_with(part) if hour_s == open_s else part
    if hour:
        yield open_s, hour


def hourly_means(all_rows: Iterable[TimedRows]) -> tuple[Ints, Floats]:
    """Return each hour since 1970 that the rows of a channel reach, and its `ChannelHour.mean`."""
    seconds, values = map(np.concatenate, zip(*map(_samples, all_rows), strict=True))
    hours, slot = np.unique(seconds // HOUR_S, return_inverse=True)
    return hours, np.bincount(slot, values, len(hours)) / np.bincount(slot, minlength=len(hours))


def _samples(rows: TimedRows) -> tuple[Ints, Floats]:
    """Return the rows as samples: their times in whole seconds, and their values.

    A daily mean stands for each of its hours, and a held value for each that it reaches.
    """
    if rows.held:
        grid_s = rows.start_s // HOUR_S * HOUR_S
        hours = np.ceil((rows.end_s - grid_s) / HOUR_S)
    else:
        grid_s = rows.start_s
        hours = np.rint((rows.end_s - grid_s) / HOUR_S)
    counts = np.maximum(hours, 1).astype(np.int64)
    row = np.repeat(np.arange(len(counts)), counts)
    nth = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    time_s = np.maximum(grid_s[row] + nth * HOUR_S, rows.start_s[row])
    return time_s.astype(np.int64), rows.values[row]


def _statistics(seconds: Ints, values: Floats) -> Iterator[tuple[int, ChannelHour]]:
    hour, second = np.divmod(seconds, HOUR_S)
    first = np.flatnonzero(np.diff(hour, prepend=-1))
    counts = np.diff(first, append=len(hour))
    which = np.repeat(np.arange(len(first)), counts)
    means = np.add.reduceat(values, first) / counts
    squares = np.add.reduceat((values - means[which]) ** 2, first)
    bits = np.zeros((len(first), HOUR_S // 8), np.uint8)
    np.add.at(bits, (which, second // 8), (1 << second % 8).astype(np.uint8))
    lows, highs = np.minimum.reduceat(values, first), np.maximum.reduceat(values, first)
    hours = map(
        ChannelHour,
        (int.from_bytes(row.tobytes(), "little") for row in bits),
        *(column.tolist() for column in (counts, means, squares, lows, highs)),
    )
    return zip((hour[first] * HOUR_S).tolist(), hours, strict=True)
