"""Learns from a counter's history what its pump can draw. The thresholds are rules of thumb."""

from msgspec import Struct

from heatcast.core.aggregates import HOUR_S, QUARTER_S
from heatcast.readings.limits import MISSED_A_READING

_ENOUGH_HISTORY_S = 2 * HOUR_S  # This covers a few of a compressor's cycles.
_HALF_LIFE_S = 365 * 86400  # A winter's peak still counts in the next, and a false one fades.
_SMALLEST_PUMP_KW = 1  # Any pump may draw this, though it has only been seen idle.
_HEATER_KW = 12  # A backup heater and a compressor draw this, and may start without precedent.
# Power cuts and new meters come with missed readings, so a rise across those is suspect sooner.
_TIMES_AFTER_SILENCE = 2
_TIMES_OTHERWISE = 4
_STEP_GROWTH = 1.2  # It takes a few steps to get used to a slower source.
SLACK_KWH = 0.5  # A smaller excess is not worth a gap.


class Pace(Struct, array_like=True):
    """Holds how fast a counter has risen so far. It is stored by position."""

    seen_s: float = 0.0
    peak_kw: float = 0.0  # This is over a quarter hour or more, so that a coarse step is no peak.
    window_s: float = 0.0
    window_kwh: float = 0.0
    step_s: float = 0.0  # the usual length of a step, which one silence does not change
    still_s: float = 0.0  # for how long the counter has not moved

    def learn(self, length_s: float, kwh: float) -> None:
        """Learn from a step that was booked."""
        self.seen_s += length_s
        self.step_s = min(length_s, _STEP_GROWTH * self.step_s or length_s)
        self.still_s = 0.0 if kwh else self.still_s + length_s
        self.window_s += length_s
        self.window_kwh += kwh
        if self.window_s >= QUARTER_S:
            faded_kw = self.peak_kw * 0.5 ** (self.window_s / _HALF_LIFE_S)
            self.peak_kw = max(faded_kw, HOUR_S * self.window_kwh / self.window_s)
            self.window_s = self.window_kwh = 0.0

    def always_allowed_kw(self, for_s: float) -> float:
        """Return a load that `allows` will let pass for so long, whatever is learnt meanwhile."""
        faded_kw: float = self.peak_kw * 0.5 ** ((for_s + self.window_s) / _HALF_LIFE_S)
        return _TIMES_AFTER_SILENCE * max(faded_kw, _SMALLEST_PUMP_KW)

    def allows(self, length_s: float, kwh: float, nearby_kw: float = 0.0) -> bool:
        """Return whether the pump can have drawn `kwh`, given its history and its pace nearby."""
        if self.seen_s < _ENOUGH_HISTORY_S:
            return True
        known_kw = max(self.peak_kw, nearby_kw, _SMALLEST_PUMP_KW)
        if length_s > MISSED_A_READING * self.step_s:
            return kwh <= _TIMES_AFTER_SILENCE * known_kw * length_s / HOUR_S + SLACK_KWH
        # Some devices repeat a cached value, and then catch up in one step.
        limit_kw = max(_TIMES_OTHERWISE * known_kw, _HEATER_KW)
        return kwh <= limit_kw * (length_s + min(self.still_s, HOUR_S)) / HOUR_S + SLACK_KWH
