"""Tells a broker's backlog from live readings, where readings have no times of their own.

A backlog comes in one burst after a silence, so its arrival says nothing about its age.
"""

import math

from msgspec import Struct

from heatcast.readings.limits import MISSED_A_READING

# These are rules of thumb. A burst pauses while its readings are saved, and a broker's queue is
# soon empty.
_BURST_GAP_S = 2
_BURST_WINDOW_S = 60
AT_ONCE_S = 0.2  # No sensor here measures this often.
_SILENCE_S = 30  # A shorter delay moves less than a hundredth of an hour.
_JITTER = 0.1  # as a share of an interval
_MAX_HELD = 2000  # This bounds memory. Mosquitto queues 1,000 messages.


class Backlog(Struct, array_like=True):
    """Holds the readings since a silence, until their burst is clearly over. It is stored."""

    values: list[float] = []
    before_s: float = 0.0  # when the last reading before the silence came
    first_s: float = 0.0
    last_s: float = 0.0
    usual_s: float = 0.0  # the time between readings before the silence, if known

    def takes(self, arrival_s: float, value: float) -> bool:
        """Add the reading if it is part of the burst, and return whether it is."""
        if arrival_s - self.last_s >= _BURST_GAP_S or arrival_s - self.first_s >= _BURST_WINDOW_S:
            return False
        self.values.append(value)
        del self.values[:-_MAX_HELD]
        self.last_s = arrival_s
        return True

    def counter_sample(self, next_s: float) -> tuple[float, float] | None:
        """Return the newest value with its time, or None if the reading at `next_s` is better.

        A full queue lacks the newest readings, so a live one soon after it is better.
        """
        soon = next_s - self.last_s < (self.first_s - self.before_s) / 2
        return None if soon and len(self.values) > 1 else (self.last_s, self.values[-1])

    def lacks_some(self, interval_s: float) -> bool:
        """Return whether fewer readings came than were due, as when the broker's queue was full."""
        if not interval_s:
            return False
        return len(self.values) <= (self.last_s - self.before_s) / interval_s - 1 - _JITTER

    def intervals(self, interval_s: float) -> list[tuple[float, float]]:
        """Return the start and the kWh of each reading.

        Return none if some are missing, since the others' times are then unknown.
        """
        if len(self.values) == 1:
            return [(self.last_s - interval_s, self.values[0])]
        if self.lacks_some(interval_s):
            return []
        due = (self.last_s - self.before_s) / interval_s
        # Any more than were due are second deliveries, which a broker sends first.
        values = self.values[-math.floor(due + _JITTER) :]
        return [(self.before_s + interval_s * number, kwh) for number, kwh in enumerate(values)]


def is_silence(gap_s: float, usual_s: float) -> bool:
    """Return whether readings may have queued up in this time."""
    return gap_s > max(_SILENCE_S, MISSED_A_READING * usual_s)
