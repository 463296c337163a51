"""Defines what is stored of a stream's readings that are not booked for good yet."""

import math

from msgspec import Struct

from heatcast.gateway.ingest.backlog import Backlog
from heatcast.gateway.ingest.power import PowerState
from heatcast.readings.counter import CounterState


class Progress(Struct, array_like=True):
    """Holds what a recorder needs to carry on after a restart. It is stored by position."""

    state: PowerState | CounterState | None = None
    waiting: list[tuple[float, float]] = []  # timestamped samples in the reorder window
    integrated_s: float = 0.0  # the time of the last sample that `state` took
    arrival_s: float = 0.0  # when the last reading came that had no time of its own
    unused: float = 0.0  # This keeps the place of a field that release 0.1.0 stored.
    unchanged: tuple[float, float] | None = None  # (since when, value)
    saved_s: float = 0.0
    previewed: list[int] = []  # stored hours that hold energy which is not firm yet
    gap_s: float = 0.0  # the time between the last two arrivals
    backlog: Backlog | None = None
    stops_s: list[float] = []  # when a waiting power sample's hold is to end
    repeats: int = 0  # how often the `unchanged` value came again
    stalled_s: float = 0.0  # when the last stall ended
    outdoor: tuple[float, float] | None = None  # the last reading's time, and the last real °C

    @property
    def open_since_s(self) -> float:
        """Return the earliest time for which these samples can still book energy."""
        times_s = [*self.previewed, *(time_s for time_s, _ in self.waiting)]
        if isinstance(self.state, CounterState):
            times_s += [time_s for time_s, _ in self.state.accepted]
        elif self.state and self.state.last_s:
            times_s.append(self.state.last_s)
        if self.backlog:
            times_s.append(self.backlog.before_s)
        return min(times_s, default=math.inf)
