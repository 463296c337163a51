"""Turns a series into hours, and refuses one that cannot be what it is said to be."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from heatcast.config.schema import Pump
from heatcast.core import units
from heatcast.core.aggregates import HOUR_S, Span, StreamHour
from heatcast.core.arrays import Flags
from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import iso
from heatcast.readings.counter import MAX_BRIDGE_S
from heatcast.readings.hours import aggregate
from heatcast.readings.hours.counter import CounterTracker
from heatcast.readings.hours.intervals import TimedRows, timed_rows, with_true_times
from heatcast.readings.hours.unit_check import UnitEvidence
from heatcast.readings.limits import (
    MAX_AHEAD_S,
    METER_NOISE_KW,
    Reason,
    Rejected,
    checked_value,
    real_range,
)
from heatcast.readings.series import Series, windows

# A few faulty values are normal. More than this suggests the wrong signal or unit.
_TOLERATED_ROWS = 3
_TOLERATED_SHARE = 0.2


@dataclass(frozen=True)
class ImportOptions:
    """Holds the options that say how an import is stored."""

    overwrite: bool
    keep_s: float
    trust_units: bool = False  # This accepts values that look as if they were in another unit.


class HourBuilder:
    """Turns one series into hours, and completes its `skipped` and `notes`."""

    def __init__(self, series: Series, pump: Pump, now_s: float) -> None:
        self.series = series
        self.evidence = UnitEvidence(series.spec, pump)
        self.counter = CounterTracker(pump.max_kw)
        self.rows = 0
        self.readings = 0  # the rows that were accepted
        self.first_s, self.last_s = math.inf, -math.inf
        self._signal = series.spec.signal
        self._max_kw = pump.max_kw
        self._latest_s = now_s + MAX_AHEAD_S
        self._refused: Counter[str] = Counter()
        self._first_refusal = ""

        ahead = 0
        for time_s, _ in series.chunks():
            self.rows += len(time_s)
            self.first_s, self.last_s = min(self.first_s, time_s[0]), time_s[-1]
            ahead += int(np.count_nonzero(time_s > self._latest_s))
        if ahead > self.rows / 2:
            raise InputFileError(f"most rows are dated in the future, up to {iso(self.last_s)}")
        if self._signal not in (*units.ELECTRIC_SIGNALS, units.OUTDOOR_TEMP):
            series.notes.append(f"{self._signal} is only stored; forecasts use outdoor_temp")

    def hours(self, advance: Callable[[int], object]) -> Iterator[tuple[int, StreamHour]]:
        """Yield each hour with its start, in order. `advance` is told of the rows that are done."""
        all_rows = self._sound_rows(advance)
        if self._signal not in units.ELECTRIC_SIGNALS:
            yield from aggregate.channel_hours(all_rows)
            return
        for start_s, hour in aggregate.energy_hours(self._spans(all_rows)):
            self.evidence.see_hour(start_s, hour)
            yield start_s, hour

    def check(self, trust_units: bool) -> None:
        """Raise InputFileError if the column was misunderstood. Call this after `hours`."""
        if misfits := self.counter.misfits:
            self.readings -= misfits
            self._refuse(misfits, Rejected(Reason.LEAP, "it falls, or rises too fast"))
        if not trust_units:
            self.evidence.check_temperature()
        refused = self._refused.total()
        if self.evidence.is_no_counter():
            raise self.evidence.mismatch("it does not count up as a meter could")
        if refused > max(_TOLERATED_SHARE * self.readings, min(self.readings, _TOLERATED_ROWS)):
            raise self.evidence.mismatch(
                f"{counted(refused, 'row is', 'rows are')} refused ({self._first_refusal})"
            )
        if not trust_units:
            self.evidence.check_not_too_high()
        if self.evidence.longest_silence_s > MAX_BRIDGE_S:
            self.series.notes.append(
                f"readings over {MAX_BRIDGE_S // 86400} days apart leave a gap"
            )
        self.series.skipped += self._refused

    def _spans(self, all_rows: Iterator[TimedRows]) -> Iterator[Span]:
        for rows in all_rows:
            if self._signal == units.COUNTER:
                yield from self.counter.add(rows.start_s, rows.values)
            else:
                yield from aggregate.interval_spans(rows)
        yield from self.counter.finish()

    def _sound_rows(self, advance: Callable[[int], object]) -> Iterator[TimedRows]:
        """Yield the rows whose values can be real. Energy comes as the mean power in kW."""
        series, statistics_until_s = with_true_times(self.series)
        for window in windows(series.chunks()):
            rows = timed_rows(series, window, statistics_until_s)
            if self._signal == units.ENERGY:
                rows = rows._replace(values=rows.values / ((rows.end_s - rows.start_s) / HOUR_S))
            rows = rows.only(~np.isnan(rows.values))
            self.evidence.see_rows(rows)
            if ahead := np.count_nonzero(rows.start_s > self._latest_s):
                self._refuse(int(ahead), Rejected(Reason.BAD_TIME, "it is in the future"))
                rows = rows.only(slice(-ahead))
            rows = rows.only(self._in_range(rows))
            self.readings += len(rows.values)
            yield rows
            advance(window.own.stop - window.own.start)

    def _in_range(self, rows: TimedRows) -> Flags:
        signal = units.POWER if self._signal == units.ENERGY else self._signal
        low, high = real_range(signal, self._max_kw)
        too_low = rows.values < low - METER_NOISE_KW * (signal == units.POWER)
        too_high = rows.values > high
        for odd in (too_high, too_low):
            if odd.any():
                try:
                    checked_value(signal, float(rows.values[odd][0]), self._max_kw)
                except Rejected as rejection:
                    self._refuse(int(odd.sum()), rejection)
        return np.asarray(~(too_low | too_high))

    def _refuse(self, count: int, rejection: Rejected) -> None:
        self._refused[rejection.reason.value] += count
        self._first_refusal = self._first_refusal or str(rejection)
