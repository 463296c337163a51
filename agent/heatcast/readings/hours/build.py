"""Turns a series into hours, and refuses one that cannot be what it is said to be."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from heatcast.core import units
from heatcast.core.aggregates import Span, StreamHour
from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import iso
from heatcast.readings.counter import MAX_BRIDGE_S
from heatcast.readings.hours import aggregate
from heatcast.readings.hours.counter import CounterTracker
from heatcast.readings.hours.intervals import TimedRows, timed_rows, with_true_times
from heatcast.readings.hours.screen import FaultShare, LoadSurvey, Meter, Screened, screen_range
from heatcast.readings.hours.unit_check import UnitEvidence
from heatcast.readings.limits import MAX_AHEAD_S, Reason
from heatcast.readings.series import Series, windows

_HELD_ROWS = 2**15
_WHY_SKIPPED = {
    "negative": Reason.NEGATIVE.value,
    "spike": "far above what the pump draws",
    "over_limit": "above max_kw",
    "out_of_range": Reason.OUT_OF_RANGE.value,
    "placeholder": Reason.PLACEHOLDER.value,
    "bad_time": "in the future",
}


@dataclass(frozen=True)
class ImportOptions:
    """Holds the options that say how an import is stored."""

    overwrite: bool
    keep_s: float
    trust_units: bool = False  # This accepts values that look as if they were in another unit.
    attended: bool = True  # Someone can mend the configuration, and try again.


class HourBuilder:
    """Turns one series into hours, and completes its `skipped` and `notes`."""

    def __init__(self, series: Series, meter: Meter, now_s: float) -> None:
        self.series = series
        self.evidence = UnitEvidence(series.spec, meter)
        self.counter = CounterTracker(meter.max_kw)
        self.rows = 0
        self.first_s, self.last_s = math.inf, -math.inf
        self._signal = series.spec.signal
        self._meter = meter
        self._latest_s = now_s + MAX_AHEAD_S
        self._share = FaultShare()
        self._faults: Counter[str] = Counter()
        self._first_gap = ""
        self._over_limit_kw = 0.0  # the highest load that only the default `max_kw` rules out

        ahead = 0
        for time_s, _ in series.chunks():
            self.rows += len(time_s)
            self.first_s, self.last_s = min(self.first_s, time_s[0]), time_s[-1]
            ahead += int(np.count_nonzero(time_s > self._latest_s))
        if ahead > self.rows / 2:
            raise InputFileError(f"most rows are dated in the future, up to {iso(self.last_s)}")
        if self._signal not in (*units.ELECTRIC_SIGNALS, units.OUTDOOR_TEMP):
            series.notes.append(f"{self._signal} is only stored; forecasts use outdoor_temp")

    @property
    def readings(self) -> int:
        """Return how many rows were accepted."""
        return self._share.kept

    def hours(self, advance: Callable[[int], object]) -> Iterator[tuple[int, StreamHour]]:
        """Yield each hour with its start, in order. `advance` is told of the rows that are done."""
        if self._signal == units.COUNTER:
            return aggregate.energy_hours(
                span for spans, _ in self.counted(advance) for span in spans
            )
        all_rows = (each.sound for each in self.screened(advance))
        if self._signal not in units.ELECTRIC_SIGNALS:
            return aggregate.channel_hours(all_rows)
        return aggregate.energy_hours(
            span for rows in all_rows for span in aggregate.interval_spans(rows)
        )

    def counted(self, advance: Callable[[int], object]) -> Iterator[tuple[list[Span], TimedRows]]:
        """Yield the energy that a counter shows, in order, as spans and as rows of mean kW."""
        all_rows = (each.sound for each in self.screened(advance))
        for rows in chain(all_rows, [None]):
            spans = list(
                self.counter.add(rows.start_s, rows.values) if rows else self.counter.finish()
            )
            self.evidence.see_load(load := aggregate.as_rows(spans))
            yield spans, load

    def screened(self, advance: Callable[[int], object]) -> Iterator[Screened]:
        """Yield the rows with their faults. Energy comes as the mean power in kW."""
        series, statistics_until_s = with_true_times(self.series)

        def all_rows() -> Iterator[tuple[TimedRows, int]]:
            zone = self._meter.place.zone if self._meter.place else None
            for window in windows(series.chunks()):
                rows = timed_rows(series, window, statistics_until_s, zone)
                rows = rows.as_power() if self._signal == units.ENERGY else rows
                yield rows.only(~np.isnan(rows.values)), window.own.stop - window.own.start

        # A short series is timed once, since an import of a fleet has thousands of them.
        held = list(all_rows()) if self.rows < _HELD_ROWS else None
        survey = LoadSurvey(self._meter)
        is_load = self._signal in (units.ENERGY, units.POWER)
        if is_load:
            for rows, _ in held or all_rows():
                survey.see(rows)
        rules = survey.rules() if is_load else None
        for rows, count in held or all_rows():
            self.evidence.see_rows(rows)
            if ahead := int(np.count_nonzero(rows.start_s > self._latest_s)):
                future = rows.only(slice(-ahead, None))
                self._count(
                    Screened(future, future.values * np.nan, {"bad_time": np.ones(ahead, bool)})
                )
                rows = rows.only(slice(-ahead))
            screened = rules.screen(rows) if rules else screen_range(self._signal, rows)
            self._count(screened)
            if is_load:
                self.evidence.see_load(screened.sound)
            yield screened
            advance(count)

    def check(self, trust_units: bool) -> None:
        """Raise InputFileError if the column was misunderstood. Call this after `hours`."""
        share, series = self._share, self.series
        if misfits := self.counter.misfits:
            gaps, kept = share.gaps + misfits, share.kept - misfits
            self._share = share = FaultShare(gaps, kept, gaps, kept)
            series.skipped[Reason.LEAP.value] += misfits
            self._first_gap = self._first_gap or "it falls, or rises too fast"
        if not trust_units:
            self.evidence.check_temperature()
        if self.evidence.is_no_counter():
            raise self.evidence.mismatch("it does not count up as a meter could")
        if share.is_too_high():
            raise self.evidence.mismatch(
                f"{counted(share.gaps, 'row is', 'rows are')} refused ({self._first_gap})"
            )
        if not trust_units:
            self.evidence.check_not_too_high()
        if self.evidence.longest_silence_s > MAX_BRIDGE_S:
            series.notes.append(f"readings over {MAX_BRIDGE_S // 86400} days apart leave a gap")
        if exported := self._faults.pop("export", 0):
            series.notes.append(
                f"{counted(exported, 'negative row counts', 'negative rows count')} as solar "
                "export, and so as no load"
            )
        series.skipped += Counter({_WHY_SKIPPED[cause]: n for cause, n in self._faults.items()})

    def check_max_kw(self) -> None:
        """Raise InputFileError if the default `max_kw` has cut what looks like real load."""
        meter = self._meter
        # A counter that has changed its unit only seems to rise that fast.
        counted_kw = self.evidence.counted_peak_kw() if self.counter.state.scale == 1 else 0
        if (kw := max(self._over_limit_kw, counted_kw)) > meter.max_kw:
            raise InputFileError(
                f"column {self.series.spec.column!r} reaches {kw:,.0f} kW, which is above the "
                f"default max_kw of {meter.max_kw:g} but is no lone glitch. Check the unit, and "
                f"set max_kw for {meter.id} to the most that it can draw"
            )

    def _count(self, screened: Screened) -> None:
        self._share.add(screened)
        for cause, faulty in screened.faults.items():
            if not faulty.any():
                continue
            rows = screened.rows.only(faulty)
            self._faults[cause] += len(rows.values)
            if cause == "over_limit":
                self._over_limit_kw = max(self._over_limit_kw, rows.values.max())
            if cause != "export" and not self._first_gap:
                unit = " kW" if self._signal in (units.ENERGY, units.POWER) else ""
                value = f"{rows.values[0]:g}{unit} at {iso(rows.start_s[0])}"
                self._first_gap = f"{value} is {_WHY_SKIPPED[cause]}"
