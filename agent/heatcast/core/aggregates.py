"""Defines what one stream knows about one hour. These are stored, so a change needs a migration."""

import math
from enum import IntFlag
from typing import NamedTuple

from msgspec import Struct, field

HOUR_S = 3600
QUARTER_S = 900


class Mark(IntFlag):
    """Says how an hour's energy was obtained, and how far it can be trusted."""

    COARSE = 1  # readings too far apart to give a 15-minute peak
    SPREAD = 2  # a share of a span of several hours
    SPREAD_OVER_DAYS = 4
    RESET = 8  # the counter restarted
    SUSPECT = 16  # it read zero though the pump ran, or was read in a wrong unit
    IMPORTED = 32
    STEPPED = 64  # from a counter so coarse that it may rightly stand still
    DISPUTED = 128  # another source read otherwise, and was passed over
    BRIDGED = 256  # from a counter's rise between two imports, so any file that has the hour wins
    REVERSED = 512  # the power was negative, as from a clamp that is the wrong way round
    RESTARTING = 1024  # the counter restarted several times an hour, and loses a little each time
    CONTRADICTED = 2048  # two sources differed on how much the pump drew
    LOWER = 4096  # of those two, the lower was used


class Span(NamedTuple):
    """Holds energy that was drawn evenly between two times."""

    start_s: float
    end_s: float
    kwh: float
    known_s: float  # the time of the reading that revealed it
    marks: int = 0

    def hours(self) -> range:
        """Return the starts of the hours that the span touches, which are at least one."""
        first_s = hour_of(self.start_s)
        return range(first_s, max(math.ceil(self.end_s), first_s + 1), HOUR_S)


def hour_of(time_s: float) -> int:
    """Return the start of the UTC hour that holds this time."""
    return int(time_s // HOUR_S) * HOUR_S


def length_marks(length_s: float) -> int:
    """Return the marks for a span of over a quarter hour, an hour or a day, with some slack."""
    if length_s <= 16 * 60:
        return 0
    if length_s <= 65 * 60:
        return int(Mark.COARSE)
    if length_s <= 26 * HOUR_S:
        return int(Mark.COARSE | Mark.SPREAD)
    return int(Mark.COARSE | Mark.SPREAD | Mark.SPREAD_OVER_DAYS)


class EnergyHour(Struct, array_like=True, tag="e"):
    """Holds one stream's energy in one hour, by quarter.

    A bit for each second says what is booked, so that no second is ever booked twice.
    """

    seconds: int = 0
    quarters_kwh: list[float] = field(default_factory=lambda: [0.0] * 4)
    marks: int = 0
    # These say how much became known only after the hour's end, and when. A forecast as of an
    # earlier time must leave it out.
    tail_kwh: float = 0.0
    tail_s: int = 0
    known_s: float = 0.0
    # These are an imported counter's first or last reading as (time_s, kWh), for another import to
    # join.
    ends: tuple[tuple[float, float], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.seconds or self.marks)

    def free_s(self, hour_s: int, span: Span) -> int:
        """Return how many of the span's seconds in this hour are not booked yet."""
        return (_bits(*_clipped(hour_s, span)) & ~self.seconds).bit_count()

    def book(self, hour_s: int, span: Span) -> None:
        """Add the span's share of this hour, leaving out the seconds that are booked already."""
        start_s, end_s = _clipped(hour_s, span)
        if end_s <= start_s:
            self.marks |= span.marks
            return
        kwh_per_s = span.kwh / (span.end_s - span.start_s)
        before = self.seconds
        kwh = 0.0
        for quarter in range(int(start_s // QUARTER_S), math.ceil(end_s / QUARTER_S)):
            from_s, to_s = max(start_s, quarter * QUARTER_S), min(end_s, (quarter + 1) * QUARTER_S)
            bits = _bits(from_s, to_s)
            self.seconds |= bits
            bits = bits or 1 << int(from_s)  # The span may lie within one second.
            free_share = (bits & ~before).bit_count() / bits.bit_count() if bits & before else 1
            part_kwh = kwh_per_s * (to_s - from_s) * free_share
            self.quarters_kwh[quarter] += part_kwh
            kwh += part_kwh
        if self.seconds != before:
            self.marks |= span.marks
            if span.known_s >= hour_s + HOUR_S:
                self.tail_kwh += kwh
                self.tail_s += (self.seconds ^ before).bit_count()
                self.known_s = max(self.known_s, span.known_s)


class ChannelHour(Struct, array_like=True, tag="c"):
    """Holds running statistics of a signal that is not electricity, such as a temperature."""

    seconds: int = 0  # a bit for each second that has a timestamped sample
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # summed squared distances from the mean
    low: float = math.inf
    high: float = -math.inf
    frozen: bool = False
    frozen_s: float = 0.0  # when that became known; a forecast as of an earlier time ignores it

    def __bool__(self) -> bool:
        return self.count > 0

    @property
    def sd(self) -> float:
        return math.sqrt(max(self.squares, 0) / self.count)

    def claim(self, time_s: float) -> bool:
        """Mark this second as sampled, and return whether it had no sample before."""
        before = self.seconds
        self.seconds |= 1 << int(time_s % HOUR_S)
        return self.seconds != before

    def add(self, value: float) -> None:
        # Welford's update stays exact where a sum of squares would cancel.
        self.count += 1
        distance = value - self.mean
        self.mean += distance / self.count
        self.squares += distance * (value - self.mean)
        self.low, self.high = min(self.low, value), max(self.high, value)

    def pooled_with(self, other: "ChannelHour") -> "ChannelHour":
        """Return the statistics of both hours' samples together."""
        count = self.count + other.count
        distance = other.mean - self.mean
        return ChannelHour(
            seconds=self.seconds | other.seconds,
            count=count,
            mean=self.mean + distance * other.count / count,
            squares=self.squares + other.squares + distance**2 * self.count * other.count / count,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
        )


StreamHour = EnergyHour | ChannelHour


def _clipped(hour_s: int, span: Span) -> tuple[float, float]:
    return max(span.start_s - hour_s, 0), min(span.end_s - hour_s, HOUR_S)


def _bits(from_s: float, to_s: float) -> int:
    return (1 << int(to_s)) - (1 << int(from_s))
