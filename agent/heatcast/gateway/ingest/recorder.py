"""Books one stream's readings into its hours."""

import bisect
import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import cast

import msgspec

from heatcast.config.schema import Pump
from heatcast.config.streams import Stream
from heatcast.core import units
from heatcast.core.aggregates import (
    HOUR_S,
    ChannelHour,
    EnergyHour,
    Mark,
    Span,
    StreamHour,
    hour_of,
    length_marks,
)
from heatcast.gateway.ingest.backlog import AT_ONCE_S, Backlog, is_silence
from heatcast.gateway.ingest.power import MIN_HOLD_S, PowerState
from heatcast.gateway.ingest.progress import Progress
from heatcast.gateway.ingest.stall import FROZEN_AFTER_S, was_stall
from heatcast.readings.counter import MISFITS, CounterState
from heatcast.readings.limits import (
    LEAP_WITHIN_S,
    MAX_AHEAD_S,
    Reason,
    Rejected,
    checked_value,
    is_placeholder,
)

REORDER_WINDOW_S = 10 * 60  # A timestamped sample waits this long for earlier ones.
_MAX_WAITING = 2000  # This bounds memory, and holds the window at three samples a second.
_MAX_STOPS = 100  # This bounds memory. A device takes seconds to come back.


@dataclass
class Recorder:
    """Turns one stream's readings into hours, which it holds until they are saved."""

    stream: Stream
    pump: Pump
    progress: Progress
    load: Callable[[int], StreamHour | None]  # the firm part of a stored hour, by its start

    def __post_init__(self) -> None:
        self.hours: dict[int, StreamHour] = {}  # the hours touched since the last save
        self._electric = self.stream.signal in units.ELECTRIC_SIGNALS
        if self.progress.state is None and self.stream.signal in (units.POWER, units.COUNTER):
            self.progress.state = (
                PowerState() if self.stream.signal == units.POWER else CounterState()
            )

    def add(self, value: float, time_s: float | None, arrival_s: float) -> None:
        """Take a reading in kW, kWh or °C, or raise Rejected."""
        state = self.progress.state
        if (
            type(state) is PowerState
            and (value < 0 or state.negatives)
            and abs(value) <= self.pump.max_kw
            and state.is_reversed(arrival_s, value)
        ):
            self._energy_hour(hour_of(time_s or arrival_s)).marks |= int(Mark.REVERSED)
        if self.stream.signal != units.ENERGY:
            value = checked_value(self.stream.signal, value, self.pump.max_kw)
        if self.stream.signal == units.OUTDOOR_TEMP:
            self._check_placeholder(value, time_s or arrival_s)
        if time_s is None:
            self._add_untimed(value, arrival_s)
        elif self.stream.signal == units.ENERGY:
            self.add_interval(time_s, self._interval_end_s(time_s), value)
        elif self._electric:
            self._book(self._end_backlog(self.progress, arrival_s))
            self._wait(time_s, value, arrival_s)
        else:
            hour = self._channel_hour(hour_of(time_s))
            if not hour.claim(time_s):
                raise Rejected(Reason.REPEATED)
            hour.add(value)
        if type(state) is CounterState and state.misfits >= MISFITS:
            detail = f"it falls, or rises faster than {self.pump.max_kw:g} kW could"
            raise Rejected(Reason.LEAP, detail)

    def add_interval(self, start_s: float, end_s: float, kwh: float) -> None:
        """Book energy for a span of time, or raise Rejected if half of it is booked already."""
        length_h = (end_s - start_s) / HOUR_S
        if checked_value(units.POWER, kwh / length_h, self.pump.max_kw) == 0:
            kwh = 0.0
        span = _interval(start_s, end_s, kwh)
        free_s = sum(self._energy_hour(hour_s).free_s(hour_s, span) for hour_s in span.hours())
        whole_s = int(end_s) - int(start_s)
        if whole_s and free_s <= whole_s / 2:
            raise Rejected(Reason.REPEATED)
        # A slight overlap is jitter in the timestamps, not energy that was reported before.
        self._book([span._replace(kwh=kwh * (whole_s / free_s if whole_s else 1))])

    def lost_contact(self, time_s: float, device_said_so: bool) -> None:
        """End a power value's hold, since the device or the broker has gone."""
        state = self.progress.state
        if isinstance(state, PowerState) and device_said_so:
            self._stop_holding(state, time_s, grace_s=0)
        elif isinstance(state, PowerState):
            state.lose_contact(time_s)

    def regained_contact(self, time_s: float) -> None:
        if isinstance(state := self.progress.state, PowerState):
            state.regain_contact(time_s)

    def lacks_value(self, time_s: float) -> None:
        """End a power value's hold soon, since the device has no value.

        A value that is missing for a moment is bridged, but not for a long hold limit.
        """
        if isinstance(state := self.progress.state, PowerState):
            self._stop_holding(state, time_s, grace_s=MIN_HOLD_S)

    @property
    def idle_until_s(self) -> float:
        """Return the time until which a source that sends only changes may rightly be silent."""
        state = self.progress.state
        return state.expected_by_s if isinstance(state, PowerState) else 0.0

    def peek(self, hour_s: int) -> StreamHour:
        """Return the firm part of an hour, without marking it as touched."""
        if (hour := self.hours.get(hour_s)) is not None:
            return hour
        return self.load(hour_s) or self._empty_hour()

    def clear(self, starts_s: Iterable[int]) -> None:
        """Empty these hours."""
        self.hours.update({start_s: self._empty_hour() for start_s in starts_s})

    def is_pending(self) -> bool:
        """Return whether there is something to save, if only that a value has held for longer."""
        state = self.progress.state
        holds = isinstance(state, PowerState) and state.expires_s > self.progress.saved_s
        return holds or bool(self.hours or self.progress.waiting)

    def finish(self, now_s: float) -> None:
        """Book what is pending for good, as at the end of a file."""
        self._book(self._pending(self.progress, now_s))

    def preview(self, now_s: float) -> dict[int, EnergyHour]:
        """Return the hours that `finish` would change, as it would leave them."""
        for hour_s in self.progress.previewed:
            self._hour(hour_s)
        if not self._electric or not (self.progress.state or self.progress.backlog):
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
        """Return the end of the interval that starts then.

        A local day has 23 or 25 hours when the clocks change.
        """
        if self.stream.interval_s == 86400:
            start = datetime.fromtimestamp(start_s, self.pump.zone)
            if start.time() == time():
                return (start + timedelta(days=1)).timestamp()
        return start_s + self.stream.interval_s

    def _stop_holding(self, state: PowerState, time_s: float, grace_s: float) -> None:
        """End the hold of the latest value, be it integrated or still in the reorder window."""
        state.stop_holding(max(time_s, state.last_s + grace_s))
        progress = self.progress
        # A device's clock may be a little ahead of ours.
        if index := bisect.bisect_left(progress.waiting, (time_s + REORDER_WINDOW_S,)):
            stop_s = max(time_s, progress.waiting[index - 1][0] + grace_s)
            progress.stops_s = [*progress.stops_s, stop_s][:_MAX_STOPS]

    def _add_untimed(self, value: float, arrival_s: float) -> None:
        progress = self.progress
        signal = self.stream.signal
        if signal == units.ENERGY:
            checked_value(units.POWER, value * HOUR_S / self.stream.interval_s, self.pump.max_kw)
        before_s, progress.arrival_s = progress.arrival_s, arrival_s
        if progress.waiting:
            self._book(self._release(progress, arrival_s))
        # A power stream detects a backlog itself, by its hold.
        held = signal != units.POWER and self._adds_to_backlog(value, before_s, arrival_s)
        if not self._electric:
            self._add_sample(value, before_s, arrival_s, queued=held and progress.gap_s < AT_ONCE_S)
        elif signal == units.ENERGY and not held:
            # A reading that has just arrived can only be about the interval that has just ended.
            start_s = arrival_s - self.stream.interval_s
            self.add_interval(start_s, self._interval_end_s(start_s), value)
        elif not held:
            self._book(self._integrate(progress, arrival_s, value, stamped=False))

    def _add_sample(self, value: float, before_s: float, arrival_s: float, queued: bool) -> None:
        hour_s = hour_of(arrival_s)
        if queued:
            if self._channel_hour(hour_s).count > 1:
                raise Rejected(Reason.QUEUED)
            self.clear([hour_s])  # The hour's only sample is from the same backlog, and older.
            # A full queue lacks the newest readings, so its last one may be hours old.
            if (backlog := self.progress.backlog) and backlog.lacks_some(backlog.usual_s):
                raise Rejected(Reason.QUEUED)
        hour = self._channel_hour(hour_s)
        hour.add(value)
        if self.stream.signal == units.OUTDOOR_TEMP:
            self._check_frozen(value, before_s, arrival_s, hour)
        if queued:
            # This sample replaced another, so only one of the two is counted.
            raise Rejected(Reason.QUEUED)

    def _adds_to_backlog(self, value: float, before_s: float, arrival_s: float) -> bool:
        """Keep the reading until its burst ends if it may be part of a backlog, and say if so."""
        progress = self.progress
        usual_s = self.stream.interval_s or progress.gap_s
        progress.gap_s = arrival_s - before_s if before_s else 0.0
        if progress.backlog:
            if progress.gap_s >= 0 and progress.backlog.takes(arrival_s, value):
                return True
            self._book(self._end_backlog(progress, arrival_s))
        if is_silence(progress.gap_s, usual_s):
            progress.backlog = Backlog([value], before_s, arrival_s, arrival_s, usual_s)
        return progress.backlog is not None

    def _end_backlog(self, progress: Progress, next_s: float) -> list[Span]:
        backlog, progress.backlog = progress.backlog, None
        if backlog and self.stream.signal == units.ENERGY:
            return [
                _interval(start_s, self._interval_end_s(start_s), max(kwh, 0))
                for start_s, kwh in backlog.intervals(self.stream.interval_s)
            ]
        if backlog and self._electric and (sample := backlog.counter_sample(next_s)):
            return self._integrate(progress, *sample, stamped=False)
        return []

    def _check_placeholder(self, value: float, time_s: float) -> None:
        before_s, real_c = self.progress.outdoor or (time_s, value)
        is_false = abs(time_s - before_s) <= LEAP_WITHIN_S and is_placeholder(value, real_c)
        self.progress.outdoor = time_s, real_c if is_false else value
        if is_false:
            raise Rejected(Reason.PLACEHOLDER, f"{value:g} °C after {real_c:g} °C")

    def _check_frozen(self, value: float, before_s: float, now_s: float, hour: ChannelHour) -> None:
        progress = self.progress
        since_s, old_value = progress.unchanged or (now_s, math.nan)
        progress.repeats += 1
        if value != old_value:
            if was_stall(old_value, before_s - since_s, progress.repeats, value, now_s - before_s):
                self._freeze(since_s, min(before_s, since_s + FROZEN_AFTER_S), now_s)
                progress.stalled_s = now_s
            progress.unchanged = (now_s, value)
            progress.repeats = 0
        # A sensor that reports a few times a day may well meet the same value twice.
        elif now_s - since_s >= FROZEN_AFTER_S and hour.count > 1:
            if not hour.frozen:
                self._freeze(now_s - FROZEN_AFTER_S, now_s, now_s)
            raise Rejected(
                Reason.FROZEN, f"{value:g} °C for {(now_s - since_s) / HOUR_S:.0f} hours"
            )

    def _freeze(self, from_s: float, to_s: float, now_s: float) -> None:
        for hour_s in range(hour_of(from_s), hour_of(to_s) + 1, HOUR_S):
            if not (hour := self._channel_hour(hour_s)).frozen:
                hour.frozen, hour.frozen_s = True, now_s

    def _wait(self, time_s: float, value: float, arrival_s: float) -> None:
        """Put a timestamped sample in the reorder window, and book those that leave it."""
        progress = self.progress
        waiting = progress.waiting
        index = bisect.bisect_left(waiting, (time_s,))
        is_waiting = index < len(waiting) and waiting[index][0] == time_s
        if is_waiting or time_s == progress.integrated_s:
            raise Rejected(Reason.REPEATED)
        if time_s < progress.integrated_s <= arrival_s + MAX_AHEAD_S:
            raise Rejected(
                Reason.LATE, f"over {REORDER_WINDOW_S // 60} minutes behind newer samples"
            )
        waiting.insert(index, (time_s, value))
        # Going by this sample, and not the newest, keeps a sample from the future from emptying the
        # window.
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
            # A plain source's `hold` was set by the user, so an idle value must not outlast it.
            may_idle = self.stream.hold_s is None or self.stream.preset is not None
            spans = progress.state.add(time_s, value, stamped, self.stream.hold_s, may_idle)
            if progress.stops_s:
                progress.stops_s = [stop_s for stop_s in progress.stops_s if stop_s >= time_s]
            if progress.stops_s:
                progress.state.stop_holding(progress.stops_s[0])
            return spans
        return cast(CounterState, progress.state).add(time_s, value, self.pump.max_kw)

    def _pending(self, progress: Progress, now_s: float) -> list[Span]:
        spans = self._end_backlog(progress, math.inf)
        if progress.state is None:
            return spans
        spans += self._release(progress, now_s + REORDER_WINDOW_S)
        if isinstance(progress.state, PowerState):
            return spans + progress.state.finish(now_s)
        return spans + progress.state.finish(self.pump.max_kw)

    def _book(self, spans: Iterable[Span]) -> None:
        for span in spans:
            for hour_s in span.hours():
                self._energy_hour(hour_s).book(hour_s, span)

    def _energy_hour(self, hour_s: int) -> EnergyHour:
        return cast(EnergyHour, self._hour(hour_s))

    def _channel_hour(self, hour_s: int) -> ChannelHour:
        return cast(ChannelHour, self._hour(hour_s))

    def _empty_hour(self) -> StreamHour:
        return EnergyHour() if self._electric else ChannelHour()

    def _hour(self, hour_s: int) -> StreamHour:
        if (hour := self.hours.get(hour_s)) is None:
            hour = self.hours[hour_s] = self.peek(hour_s)
        return hour


def _interval(start_s: float, end_s: float, kwh: float) -> Span:
    # It counts as known just before its end, so that an interval belongs wholly to its hour.
    return Span(start_s, end_s, kwh, end_s - 0.001, length_marks(end_s - start_s))
