"""Joins two imports: their values for the same hour, and a counter's rise between them.

Each import leaves its first and last reading in the hours that they border, so that these are
forgotten, pruned and renamed with the hours.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import cast

from msgspec.structs import replace

from heatcast.config.schema import Pump
from heatcast.core.aggregates import (
    HOUR_S,
    QUARTER_S,
    ChannelHour,
    EnergyHour,
    Mark,
    Span,
    StreamHour,
    hour_of,
    length_marks,
)
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import iso
from heatcast.gateway.importing.merge.staging import Staging
from heatcast.gateway.store import streams
from heatcast.gateway.store.database import Database
from heatcast.readings.counter import MAX_BRIDGE_S, Sample
from heatcast.readings.hours.counter import CounterTracker
from heatcast.readings.hours.joining import (
    CHANNEL_DISTANCE,
    ONE_HOUR_KWH,
    can_bridge,
    energies_disagree,
)

_QUARTERS = [((1 << QUARTER_S) - 1) << (QUARTER_S * quarter) for quarter in range(4)]
_SPREADS = int(Mark.SPREAD | Mark.SPREAD_OVER_DAYS)
# These are rules of thumb.
_SAME_TIME = 0.99
_SPREAD_SHARE = 0.1  # A day's share says little of a part of that day.
_SPREAD_HOURS = 24


def is_bridged(hour: StreamHour) -> bool:
    """Return whether the hour rests on a counter's rise between two imports."""
    return isinstance(hour, EnergyHour) and bool(hour.marks & int(Mark.BRIDGED))


def joined(stored: StreamHour, new: StreamHour) -> StreamHour:
    """Return one stream's hour from two imports.

    Where both have a reading, the stored one stays.
    """
    if isinstance(stored, ChannelHour) and isinstance(new, ChannelHour):
        if stored.seconds & new.seconds:
            return new if new.count > stored.count else stored
        return stored.pooled_with(new)
    stored, new = cast(EnergyHour, stored), cast(EnergyHour, new)
    hour = _filled(new, stored) if is_bridged(stored) else _filled(stored, new)
    same_kwh = all(map(_same_kwh, hour.quarters_kwh, stored.quarters_kwh))
    if hour.seconds == stored.seconds and same_kwh and not stored.marks & ~hour.marks & _SPREADS:
        hour = stored
    return replace(hour, ends=tuple(sorted({*stored.ends, *new.ends})))


def _same_kwh(one: float, other: float) -> bool:
    return math.isclose(one, other, abs_tol=1e-9)


def _filled(hour: EnergyHour, other: EnergyHour) -> EnergyHour:
    """Return the hour, with the seconds added that only `other` has."""
    free = other.seconds & ~hour.seconds
    if not free:
        return hour
    quarters_kwh = []
    for bits, kwh, other_kwh in zip(_QUARTERS, hour.quarters_kwh, other.quarters_kwh, strict=True):
        if not free & bits:
            quarters_kwh.append(kwh)
        elif not hour.seconds & bits & ~other.seconds:
            quarters_kwh.append(other_kwh)  # `other` has all that is known of this quarter.
        else:
            share = (free & bits).bit_count() / (other.seconds & bits).bit_count()
            quarters_kwh.append(kwh + share * other_kwh)
    later = max(hour, other, key=lambda each: each.seconds)  # Only the later one can have a tail.
    seconds = hour.seconds | other.seconds
    return replace(
        later, seconds=seconds, quarters_kwh=quarters_kwh, marks=hour.marks | other.marks
    )


@dataclass
class _Totals:
    """Sums the hours of an earlier and a new import, and the distances between them."""

    hours: int = 0
    earlier: float = 0.0
    new: float = 0.0
    distance: float = 0.0
    worst: tuple[float, int, float, float] = (0.0, 0, 0.0, 0.0)  # distance, hour, earlier, new

    def add(self, start_s: int, earlier: float, new: float) -> None:
        self.hours += 1
        self.earlier += earlier
        self.new += new
        self.distance += abs(new - earlier)
        if abs(new - earlier) > self.worst[0]:
            self.worst = (abs(new - earlier), start_s, earlier, new)


class Comparison:
    """Compares a file with earlier imports, over the hours of which both cover the same part."""

    def __init__(self) -> None:
        self._hourly = _Totals()
        # If one import is coarser than the other, only their sums can agree.
        self._spread = _Totals()
        self._channels: dict[str, _Totals] = defaultdict(_Totals)

    def add_energy(
        self, start_s: int, earlier: Iterable[EnergyHour], new: Iterable[EnergyHour]
    ) -> None:
        """Compare an hour's energy, given as the summed columns of each import."""
        one, other = _summed(earlier), _summed(new)
        shared_s = (one.seconds & other.seconds).bit_count()
        same_time = shared_s > _SAME_TIME * (one.seconds | other.seconds).bit_count()
        if same_time and not (is_bridged(one) or is_bridged(other)):
            totals = self._spread if (one.marks ^ other.marks) & _SPREADS else self._hourly
            totals.add(start_s, sum(one.quarters_kwh), sum(other.quarters_kwh))

    def add_channel(
        self, start_s: int, signal: str, earlier: ChannelHour, new: ChannelHour
    ) -> None:
        """Compare an hour of a signal that is not electricity."""
        if earlier.seconds & new.seconds:
            self._channels[signal].add(start_s, earlier.mean, new.mean)

    def check(self) -> None:
        """Raise InputFileError if the file and the earlier imports disagree."""
        hourly, spread = self._hourly, self._spread
        if energies_disagree(max(hourly.earlier, hourly.new), hourly.distance, hourly.worst[0]):
            raise _disagreement("energy", hourly, " kWh")
        sums_agree = math.isclose(
            spread.earlier, spread.new, rel_tol=_SPREAD_SHARE, abs_tol=ONE_HOUR_KWH
        )
        if spread.hours >= _SPREAD_HOURS and not sums_agree:
            raise _disagreement("energy", spread, " kWh")
        for signal, totals in self._channels.items():
            if totals.distance > CHANNEL_DISTANCE * totals.hours:
                raise _disagreement(signal, totals, "")


def _summed(parts: Iterable[EnergyHour]) -> EnergyHour:
    parts = list(parts)
    return EnergyHour(
        seconds=reduce(operator.and_, (part.seconds for part in parts)),
        quarters_kwh=[kwh for part in parts for kwh in part.quarters_kwh],
        marks=reduce(operator.or_, (part.marks for part in parts)),
    )


def _disagreement(what: str, totals: _Totals, unit: str) -> InputFileError:
    _, start_s, earlier, new = totals.worst
    return InputFileError(
        f"an earlier import gave other {what} for the same hours, such as {earlier:.4g}{unit} at "
        f"{iso(start_s)}, where this file has {new:.4g}{unit}. To replace it, give --overwrite. "
        "To add up parts of a pump, such as its phases, import all of their files in one command "
        "with --sum and --overwrite"
    )


def bridge(
    staging: Staging, pump: Pump, part: int, counter: CounterTracker, stream_ids: Sequence[int]
) -> None:
    """Join a booked counter to the nearest readings that these streams have on either side."""
    if not (first := counter.first):
        return
    last = counter.state.accepted[-1]
    before = _nearest_end(staging.database, pump.id, stream_ids, first[0], -1)
    after = _nearest_end(staging.database, pump.id, stream_ids, last[0], 1)
    ends = {first, last}
    for earlier, later in ((before, first), (last, after)):
        if earlier and later and can_bridge(earlier, later, counter.state.pace, pump.max_kw):
            length_s, kwh = later[0] - earlier[0], later[1] - earlier[1]
            marks = length_marks(length_s) | int(Mark.IMPORTED | Mark.BRIDGED)
            span = Span(earlier[0], later[0], kwh, later[0], marks)
            ends |= {earlier, later}
            for start_s in span.hours():
                hour = cast(EnergyHour, staging.booked(part, start_s) or EnergyHour())
                hour.book(start_s, span)
                staging.book(part, start_s, hour)
    for end in ends:
        for start_s in {hour_of(end[0] - 1), hour_of(end[0])}:
            if bordering := cast(EnergyHour | None, staging.booked(part, start_s)):
                bordering.ends = tuple(sorted({*bordering.ends, end}))
                staging.book(part, start_s, bordering)


def _nearest_end(
    database: Database, pump_id: str, stream_ids: Sequence[int], time_s: float, side: int
) -> Sample | None:
    """Return the nearest first or last reading of an earlier import, on this side of `time_s`.

    Return None if other readings come first: they overlap, or their end was forgotten.
    """
    for start_s, hour in _hours_outwards(database, pump_id, stream_ids, time_s, side):
        if ends := [end for end in hour.ends if side * (end[0] - time_s) >= 0]:
            return min(ends, key=lambda end: abs(end[0] - time_s))
        if start_s != hour_of(time_s) and not is_bridged(hour):
            break
    return None


def _hours_outwards(
    database: Database, pump_id: str, stream_ids: Sequence[int], time_s: float, side: int
) -> Iterator[tuple[int, EnergyHour]]:
    first_s = hour_of(time_s)
    for start_s in range(first_s, first_s + side * (MAX_BRIDGE_S + 2 * HOUR_S), side * HOUR_S):
        for stream_id in stream_ids:
            if hour := streams.read_firm_hour(database, pump_id, stream_id, start_s):
                yield start_s, cast(EnergyHour, hour)
