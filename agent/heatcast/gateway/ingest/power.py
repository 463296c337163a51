"""Turns power samples into energy: each value holds until the next, up to a limit."""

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
_MAX_IDLE_S = 26 * 3600  # Even in summer, a pump heats water about daily.
_REMEMBER_REPEAT_S = 30 * 86400  # In midwinter, a pump may not idle for weeks.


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

    def add(
        self, time_s: float, kw: float, stamped: bool, hold_s: float | None, may_idle: bool = False
    ) -> list[Span]:
        """Take a sample, and return the energy of the value that it ends.

        With `may_idle`, an idle value can outlast its hold if the source sends only changes.
        """
        interval_s = time_s - self.last_s
        if kw == self.kw < IDLE_KW and interval_s >= AT_ONCE_S and time_s <= self.expires_s:
            self.repeated_idle_s = time_s
        if time_s <= self.idle_until_s:
            self.expires_s = time_s
        spans = self._held(time_s)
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

    def finish(self, now_s: float) -> list[Span]:
        """Return the held energy up to now, unless a timestamped sample may yet end it earlier."""
        spans = [] if self.stamped else self._held(now_s)
        if spans:
            self.last_s = spans[0].end_s
        return spans

    def _sends_only_changes(self) -> bool:
        return len(self.intervals_s) > 1 and self.last_s - self.repeated_idle_s > _REMEMBER_REPEAT_S

    def _in_backlog(self, time_s: float) -> bool:
        return self.in_a_row > 0 and time_s - self.resumed_s < _BURST_WINDOW_S

    def _held(self, until_s: float) -> list[Span]:
        end_s = min(until_s, self.expires_s)
        if end_s <= self.last_s:
            return []
        return [Span(self.last_s, end_s, self.kw * (end_s - self.last_s) / 3600, until_s)]
