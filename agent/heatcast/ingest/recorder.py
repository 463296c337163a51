"""Books one stream's readings into its hours."""

import bisect
import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import cast

import msgspec
from msgspec import Struct

from heatcast.config.schema import Pump
from heatcast.config.streams import Stream
from heatcast.core import units
from heatcast.core.aggregates import (
    HOUR_S,
    ChannelHour,
    EnergyHour,
    Span,
    StreamHour,
    hour_of,
    length_marks,
)
from heatcast.ingest.counter import CounterState
from heatcast.ingest.decode import Reason, Rejected, checked_value
from heatcast.ingest.power import MIN_HOLD_S, PowerState

REORDER_WINDOW_S = 10 * 60  # how long a timestamped sample waits for earlier ones
FROZEN_AFTER_S = 24 * HOUR_S  # real weather changes between day and night
# A clock that stays behind for this long is right, and was ahead before.
TRUST_CLOCK_AFTER_S = 24 * HOUR_S
_MISFITS = 3  # one or two are a reset or a coarse step, which the counter settles itself
_MAX_WAITING = 2000  # bounds memory; it holds the window at three samples a second
_CLOCK_JITTER_S = 5  # a step back this small is a correction, not a wrong clock


class Progress(Struct, array_like=True):
    """What a recorder needs to carry on after a restart. Stored: a change needs a migration."""

    state: PowerState | CounterState | None = None
    waiting: list[tuple[float, float]] = []  # timestamped samples in the reorder window
    integrated_s: float = 0.0  # the time of the last sample that `state` took
    arrival_s: float = 0.0
    behind_since_s: float = 0.0  # since when the clock has been behind `arrival_s`, or 0
    unchanged: tuple[float, float] | None = None  # (since when, value)
    saved_s: float = 0.0
    previewed: list[int] = []  # stored hours that hold energy which is not firm yet


@dataclass
class Recorder:
    stream: Stream
    pump: Pump
    progress: Progress
    load: Callable[[int], StreamHour | None]  # the firm part of a stored hour, by its start

    def __post_init__(self) -> None:
        self.hours: dict[int, StreamHour] = {}  # those touched since the last save
        self._electric = self.stream.signal in units.ELECTRIC_SIGNALS
        if self.progress.state is None and self.stream.signal in (units.POWER, units.COUNTER):
            self.progress.state = (
                PowerState() if self.stream.signal == units.POWER else CounterState()
            )

    def add(self, value: float, time_s: float | None, arrival_s: float) -> None:
        """Take a reading in kW, kWh or °C, or raise Rejected."""
        if self.stream.signal != units.ENERGY:
            value = checked_value(self.stream.signal, value, self.pump.max_kw)
        if time_s is None:
            arrival_s = self._checked_arrival_s(arrival_s)
        if self.stream.signal == units.ENERGY:
            # A reading that has just arrived can only be about the interval that has just ended.
            start_s = arrival_s - self.stream.interval_s if time_s is None else time_s
            self.add_interval(start_s, self._interval_end_s(start_s), value)
        elif not self._electric:
            self._add_sample(value, time_s, arrival_s)
        elif time_s is None:
            if self.progress.waiting:
                self._book(self._release(self.progress, arrival_s))
            self._book(self._integrate(self.progress, arrival_s, value, stamped=False))
        else:
            self._wait(time_s, value, arrival_s)
        if isinstance(state := self.progress.state, CounterState) and state.misfits >= _MISFITS:
            detail = f"it falls, or rises faster than {self.pump.max_kw:g} kW could"
            raise Rejected(Reason.LEAP, detail)

    def add_interval(self, start_s: float, end_s: float, kwh: float) -> None:
        """Book energy for a span of time, or raise Rejected if half of it is booked already."""
        length_h = (end_s - start_s) / HOUR_S
        if checked_value(units.POWER, kwh / length_h, self.pump.max_kw) == 0:
            kwh = 0.0
        # It counts as known just before its end, so that an interval belongs wholly to its hour.
        span = Span(start_s, end_s, kwh, end_s - 0.001, length_marks(end_s - start_s))
        free_s = sum(self._energy_hour(hour_s).free_s(hour_s, span) for hour_s in span.hours())
        whole_s = int(end_s) - int(start_s)
        if whole_s and free_s <= whole_s / 2:
            raise Rejected(Reason.REPEATED)
        # A slight overlap is jitter in the timestamps, not energy that was reported before.
        self._book([span._replace(kwh=kwh * (whole_s / free_s if whole_s else 1))])

    def lost_contact(self, time_s: float, device_said_so: bool) -> None:
        """Timestamped samples that we miss may still come; a device that is off sends none."""
        state = self.progress.state
        if isinstance(state, PowerState) and (device_said_so or not state.stamped):
            state.stop_holding(time_s)

    def lacks_value(self, time_s: float) -> None:
        """A value that is missing for a moment is bridged, but not for a long hold limit."""
        if isinstance(state := self.progress.state, PowerState):
            state.stop_holding(max(time_s, state.last_s + MIN_HOLD_S))

    def is_pending(self) -> bool:
        """Whether there is something to save, if only because a value has held for longer."""
        state = self.progress.state
        holds = isinstance(state, PowerState) and state.expires_s > self.progress.saved_s
        return holds or bool(self.hours or self.progress.waiting)

    def finish(self, now_s: float) -> None:
        """Book what is pending for good, as at the end of a file."""
        self._book(self._pending(self.progress, now_s))

    def preview(self, now_s: float) -> dict[int, EnergyHour]:
        """The hours that `finish` would change, as it would leave them."""
        for hour_s in self.progress.previewed:
            self._hour(hour_s)
        if self.progress.state is None:
            return {}
        trial = msgspec.msgpack.decode(msgspec.msgpack.encode(self.progress), type=Progress)
        hours: dict[int, EnergyHour] = {}
        for span in self._pending(trial, now_s):
            for hour_s in span.hours():
                if hour_s not in hours:
                    hours[hour_s] = copy.copy(firm := self._energy_hour(hour_s))
                    hours[hour_s].quarters_kwh = list(firm.quarters_kwh)
                hours[hour_s].book(hour_s, span)
        return hours

    def _interval_end_s(self, start_s: float) -> float:
        """A local day has 23 or 25 hours when the clocks change."""
        if self.stream.interval_s == 86400:
            start = datetime.fromtimestamp(start_s, self.pump.zone)
            if start.time() == time():
                return (start + timedelta(days=1)).timestamp()
        return start_s + self.stream.interval_s

    def _checked_arrival_s(self, arrival_s: float) -> float:
        """Refuse arrival times from a clock that has gone back: their hours are recorded."""
        progress = self.progress
        if arrival_s < progress.arrival_s - _CLOCK_JITTER_S:
            progress.behind_since_s = min(progress.behind_since_s or arrival_s, arrival_s)
            if arrival_s - progress.behind_since_s < TRUST_CLOCK_AFTER_S:
                raise Rejected(Reason.CLOCK)
            progress.arrival_s = arrival_s
        progress.arrival_s = max(progress.arrival_s, arrival_s)
        progress.behind_since_s = 0.0
        return progress.arrival_s

    def _add_sample(self, value: float, time_s: float | None, arrival_s: float) -> None:
        hour = cast(ChannelHour, self._hour(hour_of(arrival_s if time_s is None else time_s)))
        if time_s is not None and not hour.claim(time_s):
            raise Rejected(Reason.REPEATED)
        hour.add(value)
        if time_s is None and self.stream.signal == units.OUTDOOR_TEMP:
            self._watch_for_freezing(value, arrival_s, hour)

    def _watch_for_freezing(self, value: float, now_s: float, hour: ChannelHour) -> None:
        unchanged = self.progress.unchanged
        if unchanged is None or unchanged[1] != value:
            self.progress.unchanged = (now_s, value)
        # A sensor that reports a few times a day may well meet the same value twice.
        elif now_s - unchanged[0] >= FROZEN_AFTER_S and hour.count > 1:
            if not hour.frozen:
                for hour_s in range(hour_of(now_s) - FROZEN_AFTER_S, hour_of(now_s) + 1, HOUR_S):
                    cast(ChannelHour, self._hour(hour_s)).frozen = True
            raise Rejected(
                Reason.FROZEN, f"{value:g} °C for {(now_s - unchanged[0]) / HOUR_S:.0f} hours"
            )

    def _wait(self, time_s: float, value: float, arrival_s: float) -> None:
        """Put a timestamped sample in the reorder window, and book those that leave it."""
        progress = self.progress
        waiting = progress.waiting
        index = bisect.bisect_left(waiting, (time_s,))
        is_waiting = index < len(waiting) and waiting[index][0] == time_s
        if is_waiting or time_s == progress.integrated_s:
            raise Rejected(Reason.REPEATED)
        if time_s < progress.integrated_s <= arrival_s + TRUST_CLOCK_AFTER_S:
            raise Rejected(
                Reason.LATE, f"over {REORDER_WINDOW_S // 60} minutes behind newer samples"
            )
        waiting.insert(index, (time_s, value))
        # Going by this sample, not the newest, keeps one from the future from emptying the window.
        until_s = min(time_s, arrival_s) - REORDER_WINDOW_S
        if len(waiting) > _MAX_WAITING:
            until_s = waiting[0][0]
        self._book(self._release(progress, until_s))

    def _release(self, progress: Progress, until_s: float) -> list[Span]:
        spans = []
        while progress.waiting and progress.waiting[0][0] <= until_s:
            spans += self._integrate(progress, *progress.waiting.pop(0), stamped=True)
        return spans

    def _integrate(
        self, progress: Progress, time_s: float, value: float, stamped: bool
    ) -> list[Span]:
        progress.integrated_s = time_s
        if isinstance(progress.state, PowerState):
            return progress.state.add(time_s, value, stamped, self.stream.hold_s)
        return cast(CounterState, progress.state).add(time_s, value, self.pump.max_kw)

    def _pending(self, progress: Progress, now_s: float) -> list[Span]:
        if progress.state is None:
            return []
        spans = self._release(progress, now_s + REORDER_WINDOW_S)
        if isinstance(progress.state, PowerState):
            return spans + progress.state.finish(now_s)
        return spans + progress.state.finish(self.pump.max_kw)

    def _book(self, spans: Iterable[Span]) -> None:
        for span in spans:
            for hour_s in span.hours():
                self._energy_hour(hour_s).book(hour_s, span)

    def _energy_hour(self, hour_s: int) -> EnergyHour:
        return cast(EnergyHour, self._hour(hour_s))

    def _hour(self, hour_s: int) -> StreamHour:
        if (hour := self.hours.get(hour_s)) is None:
            empty = EnergyHour() if self._electric else ChannelHour()
            hour = self.hours[hour_s] = self.load(hour_s) or empty
        return hour
