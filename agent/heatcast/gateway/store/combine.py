"""Combines a pump's streams into one total of an hour, in which energy counts once."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from heatcast.core.aggregates import HOUR_S, QUARTER_S, ChannelHour, EnergyHour, Mark, StreamHour
from heatcast.core.units import COMPRESSOR_SPEED, OUTDOOR_TEMP, POWER
from heatcast.gateway.store.streams import Role

# A better kind of source wins unless it covers clearly less of the hour.
ENOUGH_OF_BEST_COVERAGE = 0.8
_RUNNING_SPEED = 10  # In Hz, rev/s or %, this is below any compressor's minimum.
NO_POWER_KW = 0.005  # A mean below 5 W counts as a reading of zero.
_CLEARLY_RAN_KWH = 0.1  # As a rule of thumb, this is more than an hour of standby.


@dataclass
class PumpHour:
    """Holds one pump's hour, combined from its streams."""

    energy_kwh: float = 0.0
    covered_s: int = 0
    peak_kw: float | None = None
    marks: int = 0
    known_s: float = 0.0
    channels: dict[str, ChannelHour] = field(default_factory=dict)

    @property
    def temp_c(self) -> float | None:
        outdoor = self.channels.get(OUTDOOR_TEMP)
        return None if outdoor is None or outdoor.frozen else outdoor.mean


def combine(
    hours: Mapping[int, StreamHour],
    roles: Mapping[int, Role],
    max_kw: float,
    before_s: float = math.inf,
) -> PumpHour:
    """Return the pump's hour from its streams' hours, which are by stream id.

    `before_s` leaves out what readings from then on revealed about this hour.
    """
    groups: dict[str, list[tuple[Role, EnergyHour]]] = defaultdict(list)
    channels: dict[str, ChannelHour] = {}
    frozen_s = 0.0
    for stream_id, hour in sorted(hours.items(), key=lambda item: roles[item[0]].rank):
        role = roles[stream_id]
        if isinstance(hour, EnergyHour):
            groups[role.group].append((role, hour))
            continue
        frozen_s = max(frozen_s, hour.frozen_s)
        as_then = replace(hour, frozen=False) if hour.frozen_s >= before_s else hour
        if role.signal not in channels or (channels[role.signal].frozen and not as_then.frozen):
            channels[role.signal] = as_then

    speed = channels.get(COMPRESSOR_SPEED)
    running = speed is not None and speed.mean >= _RUNNING_SPEED
    totals = [_add_up(members, max_kw, before_s) for members in groups.values()]
    for total, members in zip(totals, groups.values(), strict=True):
        # A counter needs a while to show that the compressor has started.
        should_show = running and (members[0][0].signal == POWER or total.covered_s >= QUARTER_S)
        if _reads_zero(total) and (should_show or any(_refutes(other, total) for other in totals)):
            total.marks |= Mark.SUSPECT
    sound = [each for each in totals if each.covered_s and not each.marks & Mark.SUSPECT]
    trusted = sound or totals
    enough_s = ENOUGH_OF_BEST_COVERAGE * max((each.covered_s for each in trusted), default=0)
    chosen = next((each for each in trusted if each.covered_s >= enough_s), PumpHour())
    if chosen.covered_s and chosen is not totals[0] and totals[0].marks & Mark.SUSPECT:
        chosen.marks |= Mark.DISPUTED
    chosen.channels = channels
    chosen.known_s = max([frozen_s, *(each.known_s for each in totals)])
    return chosen


def _reads_zero(total: PumpHour) -> bool:
    """Return whether a group measured no energy.

    A clamp on the wrong wire or a frozen counter does so without any other sign of a fault.
    """
    zero = total.energy_kwh < NO_POWER_KW * total.covered_s / HOUR_S
    return zero and not total.marks & (Mark.STEPPED | Mark.IMPORTED)


def _refutes(other: PumpHour, zero: PumpHour) -> bool:
    """Return whether `other` saw the pump run during the time that `zero` covers."""
    same_time = zero.covered_s >= ENOUGH_OF_BEST_COVERAGE * other.covered_s
    return same_time and other.energy_kwh >= _CLEARLY_RAN_KWH and not other.marks & Mark.SPREAD


def _add_up(members: list[tuple[Role, EnergyHour]], max_kw: float, before_s: float) -> PumpHour:
    """Return the sum of a group's streams.

    A sum is known only for as long as all of its required parts are.
    """
    total = PumpHour()
    parts = []
    for role, hour in members:
        kwh = sum(hour.quarters_kwh)
        covered_s = hour.seconds.bit_count()
        if hour.known_s >= before_s:
            kwh = max(kwh - hour.tail_kwh, 0)
            covered_s -= hour.tail_s
        parts.append((kwh, covered_s, role.optional))
        total.marks |= hour.marks
        total.known_s = max(total.known_s, hour.known_s)
    required_s = [covered_s for _, covered_s, optional in parts if not optional]
    role = members[0][0]
    total.covered_s = min(required_s, default=0) if len(required_s) == role.parts else 0
    if not total.covered_s:
        return total

    kwh = sum(kwh * min(total.covered_s / covered_s, 1) for kwh, covered_s, _ in parts if covered_s)
    total.energy_kwh = min(kwh, max_kw * total.covered_s / HOUR_S)
    if not total.marks & Mark.COARSE:
        quarters_kwh = map(sum, zip(*(hour.quarters_kwh for _, hour in members), strict=True))
        total.peak_kw = min(max(quarters_kwh) * HOUR_S / QUARTER_S, max_kw)
    return total
