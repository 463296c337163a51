"""Tells a broker's backlog from live readings, where readings have no times of their own.

A backlog comes in one burst after a silence, so its arrival says nothing about its age.
"""

import math

from msgspec import Struct

# Rules of thumb. A burst pauses while its readings are saved, and a broker's queue is soon empty.
_BURST_GAP_S = 2
_BURST_WINDOW_S = 60
AT_ONCE_S = 0.2  # closer together than any sensor here measures
_SILENCE_S = 30  # a shorter delay moves less than a hundredth of an hour
MISSED_A_READING = 1.5  # intervals: nearer to two than to one
_JITTER = 0.1  # of an interval
_MAX_HELD = 2000  # bounds memory; Mosquitto queues 1,000 messages


class Backlog(Struct, array_like=True):
    """The readings since a silence, until it is clear that their burst is over. It is stored."""

    values: list[float] = []
    before_s: float = 0.0  # when the last reading before the silence came
    first_s: float = 0.0
    last_s: float = 0.0
    usual_s: float = 0.0  # between readings before the silence, if known

    def takes(self, arrival_s: float, value: float) -> bool:
        """Add the reading if it is part of the burst."""
        if arrival_s - self.last_s >= _BURST_GAP_S or arrival_s - self.first_s >= _BURST_WINDOW_S:
            return False
        self.values.append(value)
        del self.values[:-_MAX_HELD]
        self.last_s = arrival_s
        return True

    def counter_sample(self, next_s: float) -> tuple[float, float] | None:
        """The newest value. A full queue lacks the newest, so a live one soon after is better."""
        soon = next_s - self.last_s < (self.first_s - self.before_s) / 2
        return None if soon and len(self.values) > 1 else (self.last_s, self.values[-1])

    def lacks_some(self, interval_s: float) -> bool:
        """Whether fewer readings came than were due, as when the broker's queue was full."""
        if not interval_s:
            return False
        return len(self.values) <= (self.last_s - self.before_s) / interval_s - 1 - _JITTER

    def intervals(self, interval_s: float) -> list[tuple[float, float]]:
        """(start, kWh) of each reading. Where some are missing, the others' places are unknown."""
        if len(self.values) == 1:
            return [(self.last_s - interval_s, self.values[0])]
        if self.lacks_some(interval_s):
            return []
        due = (self.last_s - self.before_s) / interval_s
        # Any more than were due are second deliveries, which a broker sends first.
        values = self.values[-math.floor(due + _JITTER) :]
        return [(self.before_s + interval_s * number, kwh) for number, kwh in enumerate(values)]


def is_silence(gap_s: float, usual_s: float) -> bool:
    """Whether readings may have queued up in this time."""
    return gap_s > max(_SILENCE_S, MISSED_A_READING * usual_s)
