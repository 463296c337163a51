"""Works out which span of time each row of a series stands for.

Home Assistant keeps each change for about ten days, and hourly statistics for good. A download
gives the statistics first, on the hour: the hour's mean, or a counter's value at the hour's close.
Up to October 2025 they bore the hour's start. Since then they bear its end.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core import units
from heatcast.core.aggregates import HOUR_S, QUARTER_S
from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import DAY_S, iso
from heatcast.forecast.base.calendar import day_start_s, local_day
from heatcast.readings.limits import IDLE_KW, MAX_HOLD_S
from heatcast.readings.series import Series, SeriesChunk, Window, windows
from heatcast.tables.time.cadence import JITTER, LONGEST_STEP_S, overall_step_s, usual_steps_s

# All of these are rules of thumb.
_POWER_HOLD_S = 24 * HOUR_S  # After a whole day without a change, assume an outage.
# After a longer silence, a temperature may have changed and come back.
_CHANNEL_HOLD_S = 12 * HOUR_S
# If a smaller share of the rows is on the rhythm, they are samples and not intervals.
_REGULAR_SHARE = 0.8
_REPEATED_SHARE = 0.05  # A log of changes repeats a value only when it starts or ends.
_CHANNEL_JITTER = 0.03  # A temperature drifts so evenly that its changes come nearly in rhythm.
_MIN_PATTERN_ROWS = 5  # Fewer rows show no pattern.
# A channel that moved by more than this many usual changes had some that went unwritten.
_USUAL_CHANGES = 2


class TimedRows(NamedTuple):
    """Holds rows with the span of time that each stands for. The spans never overlap."""

    start_s: Floats
    end_s: Floats
    values: Floats
    held: bool = False  # Each value stands until its end, since only changes were written.

    def only(self, chosen: Flags | slice) -> "TimedRows":
        """Return the chosen rows, which may share their arrays with these."""
        if not isinstance(chosen, slice) and chosen.all():
            return self
        return TimedRows(self.start_s[chosen], self.end_s[chosen], self.values[chosen], self.held)

    def as_power(self) -> "TimedRows":
        """Return rows of energy in kWh as rows of mean power in kW."""
        return self._replace(values=self.values / ((self.end_s - self.start_s) / HOUR_S))


def timed_rows(
    series: Series, window: Window, statistics_until_s: float, zone: ZoneInfo | None = None
) -> TimedRows:
    """Return the window's own rows, each with the span of time that it stands for.

    A missing row stays a gap, and the rows around it do not stretch. Rows up to
    `statistics_until_s` are Home Assistant's hourly statistics.
    """
    time_s, values, own = window
    signal = series.spec.signal
    if signal == units.COUNTER:
        return TimedRows(time_s, time_s, values).only(own)
    if series.since_previous_row:
        return TimedRows(np.append(time_s[0] - 1, time_s[:-1]), time_s, values).only(own)
    may_hold = signal != units.ENERGY and not (series.interval_s or series.stamps_end)
    if may_hold and series.from_home_assistant:
        return TimedRows(
            time_s, time_s + _held_s(signal, window, statistics_until_s), values, True
        ).only(own)

    # With time reversed, end stamps are start stamps.
    near_s = -time_s[::-1] if series.stamps_end else time_s
    next_s = np.concatenate([near_s[1:], [np.inf]])
    gap_s = next_s - near_s
    usual_s = _usual_s(series, near_s)
    if zone and not series.stamps_end:
        usual_s = _with_local_days(usual_s, time_s, gap_s, zone)

    def off_rhythm() -> Floats:
        return np.asarray(np.abs(gap_s[:-1] / usual_s[:-1] - 1))

    if may_hold and _has_only_changes(signal, window, off_rhythm()):
        return TimedRows(time_s, time_s + _held_s(signal, window, -np.inf), values, True).only(own)
    limit_s = JITTER * usual_s
    if signal == units.POWER and not series.interval_s and _is_irregular(off_rhythm(), JITTER - 1):
        limit_s = np.maximum(limit_s, MAX_HOLD_S)
    far_s = np.where(gap_s <= limit_s, next_s, near_s + usual_s)
    # An empty row between two that follow each other does not cut the first one short.
    empty = np.flatnonzero(np.isnan(values[::-1] if series.stamps_end else values)[1:-1])
    before_stray = empty[near_s[empty + 2] - near_s[empty] <= JITTER * usual_s[empty]]
    far_s[before_stray] = near_s[before_stray + 2]
    start_s, end_s = (-far_s[::-1], time_s) if series.stamps_end else (time_s, far_s)
    return TimedRows(start_s, end_s, values).only(own)


def _with_local_days(usual_s: Floats, time_s: Floats, gap_s: Floats, zone: ZoneInfo) -> Floats:
    """Return the steps, with its day's own length for a daily row that no row follows directly."""
    for row in np.flatnonzero((usual_s >= 23 * HOUR_S) & (gap_s > LONGEST_STEP_S)).tolist():
        day = local_day(time_s[row], zone)
        from_midnight = day_start_s(day, zone) == time_s[row]
        usual_s[row] = day_start_s(day + 1, zone) - time_s[row] if from_midnight else DAY_S
    return usual_s


def _has_only_changes(signal: str, window: Window, off_rhythm: Floats) -> bool:
    """Return whether a row was written only when the value changed.

    Where a value can stand still, such a file keeps no rhythm and never repeats itself.
    """
    time_s, values, _ = window
    can_stand = values[:-1] <= IDLE_KW if signal == units.POWER else ~np.isnan(values[:-1])
    if can_stand.sum() < _MIN_PATTERN_ROWS:
        return False
    step_s = overall_step_s(time_s)
    is_table_with_holes = step_s >= QUARTER_S and not (np.diff(time_s) % step_s).any()
    jitter = JITTER - 1 if signal == units.POWER else _CHANNEL_JITTER
    return bool(
        not is_table_with_holes
        and _is_irregular(off_rhythm[can_stand], jitter)
        and (np.diff(values)[can_stand] == 0).mean() <= _REPEATED_SHARE
    )


def _is_irregular(off_rhythm: Floats, jitter: float) -> bool:
    return bool(np.mean(off_rhythm < jitter) < _REGULAR_SHARE)


def _held_s(signal: str, window: Window, statistics_until_s: float) -> Floats:
    """Return the seconds that each value stands: until the next, unless an outage came between."""
    time_s, values, _ = window
    gap_s = np.diff(time_s, append=np.inf)
    is_statistic = time_s <= statistics_until_s
    if signal == units.POWER:
        # An idle pump's value can stand all day. A running pump's changes, so its silence is an
        # outage.
        running = (values > IDLE_KW) & ~is_statistic & np.isfinite(gap_s)
        running_limit_s = np.clip(10 * _median(gap_s[running]), MAX_HOLD_S, _POWER_HOLD_S)
        limit_s = np.where(running, running_limit_s, _POWER_HOLD_S)
    else:
        change = np.abs(np.diff(values, append=np.nan))
        jumps = change > _USUAL_CHANGES * _median(change[change > 0])
        limit_s = np.where(jumps, MAX_HOLD_S, _CHANNEL_HOLD_S)
    # Home Assistant leaves out a statistic only after two equal ones, or if it has none.
    limit_s = np.where(is_statistic & (np.diff(values, prepend=np.nan) != 0), 0, limit_s)
    least_s = np.minimum(np.where(is_statistic, HOUR_S, 1.0), gap_s)
    return np.where(gap_s <= limit_s, gap_s, least_s)


def _median(values: Floats) -> float:
    return float(np.median(values)) if len(values) else 0.0


def _usual_s(series: Series, time_s: Floats) -> Floats:
    if series.interval_s:
        return np.full(len(time_s), series.interval_s)
    name = series.spec.column
    electric = series.spec.signal in units.ELECTRIC_SIGNALS
    if len(time_s) == 1:
        if electric:
            raise InputFileError(
                f"{name!r} has one row, so its interval is unknown; give --interval"
            )
        return np.ones(1)
    if electric and (step_s := overall_step_s(time_s)) > LONGEST_STEP_S:
        raise InputFileError(
            f"the rows of {name!r} are {step_s / 86400:.0f} days apart, "
            f"from {iso(np.abs(time_s).min())} on; the limit is one day"
        )
    return usual_steps_s(time_s)


_END_STAMPS_SINCE_S = datetime(2025, 11, 1, tzinfo=UTC).timestamp()
_LEAST_STATISTICS = 3  # The first row of a download may be on the hour anyway.


def with_true_times(series: Series) -> tuple[Series, float]:
    """Return the series with Home Assistant's statistics dated rightly, and the last one's time.

    Means get their hour's start, and counts get its end.
    """
    if not series.from_home_assistant:
        return series, -math.inf
    statistics, after, last_s = _parts(series)
    count = len(statistics.time_s)
    if count < _LEAST_STATISTICS or np.mean(np.diff(statistics.time_s) == HOUR_S) < 0.5:
        return series, -math.inf

    is_counter = series.spec.signal == units.COUNTER
    at_end = _counter_shows_end_stamps(statistics, after) if is_counter else None
    if at_end is None:
        at_end = series.stamps_end or last_s >= _END_STAMPS_SINCE_S
        if not at_end:
            series.notes.append(
                "the hourly statistics were taken to bear their hour's start; if you downloaded "
                "them after October 2025, give --stamps end"
            )
    shift_s = HOUR_S * (int(is_counter) - int(at_end))
    changes_from_s = after.time_s[0] if len(after.time_s) else math.inf
    kept = statistics.time_s + shift_s < changes_from_s

    def chunks() -> Iterator[SeriesChunk]:
        yield SeriesChunk(statistics.time_s[kept] + shift_s, statistics.values[kept])
        for time_s, values in series.chunks():
            if time_s[-1] >= changes_from_s:
                yield SeriesChunk(
                    time_s[time_s >= changes_from_s], values[time_s >= changes_from_s]
                )

    until_s = float(statistics.time_s[kept][-1] + shift_s)
    return replace(series, chunks=chunks, stamps_end=False), until_s


def _parts(series: Series) -> tuple[SeriesChunk, SeriesChunk, float]:
    """Return the leading rows on the hour, the first window after them, and the last row's time."""
    leading = []
    after = SeriesChunk(np.zeros(0), np.zeros(0))
    last_s = 0.0
    for time_s, values, own in windows(series.chunks()):
        last_s = time_s[-1]
        if not len(after.time_s):
            on_the_hour = np.logical_and.accumulate(time_s[own] % HOUR_S == 0)
            first_change = own.start + int(on_the_hour.sum())
            leading.append(
                SeriesChunk(time_s[own.start : first_change], values[own.start : first_change])
            )
            if first_change < own.stop:
                after = SeriesChunk(time_s[first_change:], values[first_change:])
    return SeriesChunk(*map(np.concatenate, zip(*leading, strict=True))), after, last_s


def _counter_shows_end_stamps(statistics: SeriesChunk, after: SeriesChunk) -> bool | None:
    """Return whether a counter's statistics bear their hour's end, or None if that does not show.

    It shows by the counter's changes in the hour after the last statistic's time, if it moved.
    """
    in_that_hour = after.values[after.time_s < statistics.time_s[-1] + HOUR_S]
    if (in_that_hour > statistics.values[-1]).any():
        return True
    if (in_that_hour < statistics.values[-1]).any():
        return False
    return None
