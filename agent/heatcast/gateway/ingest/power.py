"""Turns power samples into energy: each value holds until the next, up to a limit."""

import math
from itertools import chain
from statistics import median

from msgspec import Struct

from heatcast.core.aggregates import Span
from heatcast.gateway.ingest.backlog import AT_ONCE_S
from heatcast.readings.limits import IDLE_KW, MAX_HOLD_S

# Without a configured limit, a value holds for three of the source's usual intervals, from this
# up to MAX_HOLD_S.
MIN_HOLD_S = 10 * 60
# As a rule of thumb, this many samples at once, this soon after a silence, are a broker's backlog.
_BURST_SAMPLES = 3
_BURST_WINDOW_S = 30
# A source that sends only changes falls silent while the pump is idle. It is told from one that
# has failed by never repeating an idle value.
_USUAL_IDLE_S = 26 * 3600  # Even in summer, most pumps heat water about daily.
_MAX_IDLE_S = 183 * 86400  # The others may rest all summer.
_MAX_OUTAGES = 100  # This bounds memory.
_REMEMBER_REPEAT_S = 30 * 86400  # In midwinter, a pump may not idle for weeks.
_REVERSED_AFTER = 3  # One or two negative samples are a glitch.
_REMEMBER_EXPORT_S = 120 * 86400  # Solar panels may export nothing all winter.


class PowerState(Struct, array_like=True, tag="p"):
    """Holds the power value that stands now. It is stored by position, under its tag."""

    last_s: float = 0.0
    kw: float = 0.0
    expires_s: float = 0.0
    stamped: bool = False  # The last sample had a time of its own.
    intervals_s: list[float] = []  # the last five intervals between samples
    resumed_s: float = 0.0  # when samples resumed after a silence
    in_a_row: int = 0  # samples since then that came almost at once
    idle_until_s: float = 0.0  # An idle value holds until the next, if that comes before this.
    repeated_idle_s: float = 0.0
    longest_idle_s: float = 0.0
    outages_s: list[tuple[float, float]] = []  # from when to when we could not hear the source
    negatives: int = 0  # clearly negative samples since the last clearly positive one
    exported_s: float = 0.0  # when power last turned from negative to positive

    def add(
        self, time_s: float, kw: float, stamped: bool, hold_s: float | None, may_idle: bool = False
    ) -> list[Span]:
        """Take a sample, and return the energy of the value that it ends.

        With `may_idle`, an idle value can outlast its hold if the source sends only changes.
        """
        interval_s = time_s - self.last_s
        if kw == self.kw < IDLE_KW and interval_s >= AT_ONCE_S and time_s <= self.expires_s:
            self.repeated_idle_s = time_s
        spans = self._idle(time_s, kw) if self.expires_s < time_s <= self.idle_until_s else []
        spans = self._held(time_s) + spans
        if self.outages_s:
            self.outages_s = [
                (from_s, to_s)
                for from_s, to_s in self.outages_s
                if time_s < (from_s if to_s == math.inf else to_s)
            ]
        if self.last_s and time_s > self.expires_s and not self._in_backlog(time_s):
            self.resumed_s = time_s
            self.in_a_row = 1
        else:
            self.in_a_row = self.in_a_row + 1 if interval_s < AT_ONCE_S else 0
        if self.last_s and interval_s >= AT_ONCE_S:
            self.intervals_s = [*self.intervals_s[-4:], interval_s]
        if hold_s is None:
            hold_s = min(max(3 * median(self.intervals_s or [MAX_HOLD_S]), MIN_HOLD_S), MAX_HOLD_S)
        # A backlog arrives in one burst, and without timestamps its age is unknown.
        unknown_age = not stamped and self._in_backlog(time_s) and self.in_a_row >= _BURST_SAMPLES
        self.last_s = time_s
        self.kw = kw
        self.stamped = stamped
        self.expires_s = time_s if unknown_age else time_s + hold_s
        idles = may_idle and kw < IDLE_KW and not unknown_age and self._sends_only_changes()
        self.idle_until_s = time_s + _MAX_IDLE_S if idles else 0.0
        return spans

    def stop_holding(self, time_s: float) -> None:
        """End the hold at this time, from which on a change might go unheard."""
        self.idle_until_s = 0.0
        self.expires_s = min(self.expires_s, max(time_s, self.last_s))

    def lose_contact(self, time_s: float) -> None:
        """Note that we cannot hear the source from now on, though it may be well."""
        if not self.stamped:  # Timestamped samples that we miss may still come.
            self.expires_s = min(self.expires_s, max(time_s, self.last_s))
        outages_s = self.outages_s
        if outages_s and (outages_s[-1][1] >= time_s or len(outages_s) >= _MAX_OUTAGES):
            outages_s[-1] = (outages_s[-1][0], math.inf)
        else:
            outages_s.append((time_s, math.inf))

    def regain_contact(self, time_s: float) -> None:
        if self.outages_s and self.outages_s[-1][1] == math.inf:
            self.outages_s[-1] = (self.outages_s[-1][0], time_s)

    @property
    def expected_by_s(self) -> float:
        """Return the time until which a source that sends only changes may rightly be silent."""
        return self.idle_until_s and self.last_s + max(_USUAL_IDLE_S, 2 * self.longest_idle_s)

    def is_reversed(self, time_s: float, kw: float) -> bool:
        """Take a sample, and return whether the source shows a running pump as negative power.

        A net meter beside solar panels does so too, but only for a part of the day.
        """
        if kw < -IDLE_KW:
            self.negatives += 1
        elif kw > IDLE_KW:
            self.exported_s = time_s if self.negatives >= _REVERSED_AFTER else self.exported_s
            self.negatives = 0
        return self.negatives >= _REVERSED_AFTER and time_s - self.exported_s > _REMEMBER_EXPORT_S

    def finish(self, now_s: float) -> list[Span]:
        """Return the held energy up to now, unless a timestamped sample may yet end it earlier."""
        spans = [] if self.stamped else self._held(now_s)
        if spans:
            self.last_s = spans[0].end_s
        return spans

    def _idle(self, until_s: float, next_kw: float) -> list[Span]:
        """Let an idle value hold until the next, and return its energy beyond any outage of ours.

        A pump that started during an outage would have been heard soon after it.
        """
        length_s = until_s - self.last_s
        is_usual, has_changed = length_s <= _USUAL_IDLE_S, next_kw != self.kw
        if not (is_usual or has_changed):  # The device was away, and tells its value anew.
            return []
        self.longest_idle_s = max(self.longest_idle_s, length_s)
        outages_s = [outage for outage in self.outages_s if outage[0] < until_s]
        if not outages_s or (self.stamped and is_usual):
            self.expires_s = until_s
            return []
        edges_s = [self.expires_s, *chain(*outages_s), until_s]
        heard_s = list(zip(edges_s[::2], edges_s[1::2], strict=True))
        if until_s - edges_s[-2] < MAX_HOLD_S or not has_changed:
            heard_s.pop()
        return [
            Span(from_s, to_s, self.kw * (to_s - from_s) / 3600, until_s)
            for from_s, to_s in heard_s
            if to_s > from_s
        ]

    def _sends_only_changes(self) -> bool:
        return len(self.intervals_s) > 1 and self.last_s - self.repeated_idle_s > _REMEMBER_REPEAT_S

    def _in_backlog(self, time_s: float) -> bool:
        return self.in_a_row > 0 and time_s - self.resumed_s < _BURST_WINDOW_S

    def _held(self, until_s: float) -> list[Span]:
        end_s = min(until_s, self.expires_s)
        if end_s <= self.last_s:
            return []
        return [Span(self.last_s, end_s, self.kw * (end_s - self.last_s) / 3600, until_s)]
