"""Combines a pump's streams into one total of an hour, in which energy counts once."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from heatcast.config.streams import is_estimate
from heatcast.core.aggregates import HOUR_S, QUARTER_S, ChannelHour, EnergyHour, Mark, StreamHour
from heatcast.core.units import COMPRESSOR_SPEED, OUTDOOR_TEMP, POWER
from heatcast.gateway.store.streams import Role
from heatcast.readings.limits import NO_POWER_KW

# A better kind of source wins unless it covers clearly less of the hour.
ENOUGH_OF_BEST_COVERAGE = 0.8
_RUNNING_SPEED = 10  # In Hz, rev/s or %, this is below any compressor's minimum.
CLEARLY_RAN_KWH = 0.1  # As a rule of thumb, this is more than an hour of standby.
FAULT_MARKS = int(Mark.SUSPECT | Mark.DISPUTED | Mark.REVERSED | Mark.RESTARTING)
# Two sources contradict each other if they differ by this much.
_CONTRADICTING_RATIO = 1.4  # A lost phase gives 1.5.
_ESTIMATE_RATIO = 2  # A controller may well be out by half.
_CONTRADICTING_KWH = 0.5  # Sampling alone can miss this much, and twice this of a coarse counter.
DISAGREEING_HOURS = 3  # Even so, sampling a pump that cycles gives such an hour now and then.
_OTHER_QUARTERS_SHARE = 0.25  # So much of the energy may lie in other quarter hours.
_WRONG_UNIT_RATIO = 500  # Standby in the wrong unit looks like use.
_NOT_COMPARABLE = int(Mark.COARSE | Mark.IMPORTED)

Members = list[tuple[Role, EnergyHour]]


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


@dataclass
class _Total(PumpHour):
    """Holds the sum of one group's streams."""

    members: Members = field(default_factory=list)

    @property
    def role(self) -> Role:
        return self.members[0][0]

    @property
    def quarters_kwh(self) -> list[float]:
        return list(map(sum, zip(*(hour.quarters_kwh for _, hour in self.members), strict=True)))


def combine(
    hours: Mapping[int, StreamHour],
    roles: Mapping[int, Role],
    max_kw: float,
    before_s: float = math.inf,
) -> PumpHour:
    """Return the pump's hour from its streams' hours, which are by stream id.

    `before_s` leaves out what readings from then on revealed about this hour.
    """
    groups: dict[str, Members] = defaultdict(list)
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
    for total in totals:
        _mark_false_zero(total, totals, running)
    chosen = _choose(totals) if totals else PumpHour()
    chosen.channels = channels
    chosen.known_s = max([frozen_s, *(each.known_s for each in totals)])
    return chosen


def fault_of(energy_kwh: float, marks: int) -> str | None:
    """Return the cause of the fault that a source had in a combined hour, or None."""
    if not marks & FAULT_MARKS:
        return None
    if marks & Mark.REVERSED:
        return "clamp_reversed"
    if marks & Mark.RESTARTING:
        return "counter_restarts"
    if marks & Mark.CONTRADICTED:
        return "sources_disagree"
    return "power_reads_zero" if marks & Mark.DISPUTED or energy_kwh < NO_POWER_KW else None


def _choose(totals: list[_Total]) -> _Total:
    """Return the best total that has no fault, marked with the fault of one that it replaces."""
    usable = [each for each in totals if each.covered_s and not each.marks & Mark.SUSPECT]
    trusted = usable or totals
    enough_s = ENOUGH_OF_BEST_COVERAGE * max(each.covered_s for each in trusted)
    candidates = [each for each in trusted if each.covered_s >= enough_s]
    chosen = min(candidates, key=lambda each: each.marks & Mark.RESTARTING)
    best = totals[0]
    if usable and chosen is not best and best.marks & (Mark.SUSPECT | Mark.RESTARTING):
        chosen.marks |= Mark.DISPUTED | best.marks & (Mark.REVERSED | Mark.RESTARTING)
    for other in usable:
        if other.role.rank > chosen.role.rank and (winner := _cross_check(chosen, other)):
            winner.marks |= Mark.DISPUTED | Mark.CONTRADICTED
            return winner
    return chosen


def _cross_check(chosen: _Total, other: _Total) -> _Total | None:
    """Return the total that is to count if the two contradict each other, or else None.

    One device works its counter out from its power, so the power is nearer to what it measured.
    Of two devices, the lower may miss a phase or the heater.
    """
    if other.covered_s < HOUR_S or not _differ_in_size(chosen, other):
        return None
    low, high = sorted((chosen, other), key=lambda each: each.energy_kwh)
    if chosen is low and chosen.marks & Mark.RESET:  # The counter has lost a rise.
        return other
    if chosen.covered_s < HOUR_S:
        return None
    is_own_power = other.role.signal == POWER and b"" != other.role.device == chosen.role.device
    if not _have_same_course(chosen, other):
        # A fine counter that stands still and then catches up is updated only now and then.
        lags = 0 in chosen.quarters_kwh and not chosen.marks & Mark.STEPPED
        return other if is_own_power and lags else None
    winner = other if is_own_power else high
    if high.energy_kwh > _WRONG_UNIT_RATIO * low.energy_kwh:
        winner = chosen
    winner.marks |= Mark.LOWER if winner is low else 0
    return winner


def _differ_in_size(chosen: _Total, other: _Total) -> bool:
    """Return whether two live totals differ by more than sampling or estimating explains."""
    marks = chosen.marks | other.marks
    if marks & _NOT_COMPARABLE or not other.role.is_configured or is_estimate(chosen.role.rank):
        return False
    low_kwh, high_kwh = sorted((chosen.energy_kwh, other.energy_kwh))
    # An estimate may leave out the heater, so only one that is far higher says anything.
    if is_estimate(other.role.rank) and high_kwh <= _ESTIMATE_RATIO * chosen.energy_kwh:
        return False
    slack_kwh = _CONTRADICTING_KWH * (2 if marks & Mark.STEPPED else 1)
    return high_kwh > max(_CONTRADICTING_RATIO * low_kwh, low_kwh + slack_kwh)


def _have_same_course(*both: _Total) -> bool:
    """Return whether two totals agree on the quarter hours in which the pump ran."""
    if not all(each.energy_kwh for each in both):
        return False
    shares = ([kwh / sum(each.quarters_kwh) for kwh in each.quarters_kwh] for each in both)
    return sum(max(a - b, 0) for a, b in zip(*shares, strict=True)) <= _OTHER_QUARTERS_SHARE


def _mark_false_zero(total: _Total, totals: list[_Total], running: bool) -> None:
    """Mark a total as suspect if it, or one of its phases, reads zero though the pump ran."""
    # A counter needs a while to show that the compressor has started.
    should_show = running and (total.role.signal == POWER or total.covered_s >= QUARTER_S)
    reads_zero = _is_zero(total.energy_kwh, total.covered_s, total.marks)
    if reads_zero and (should_show or any(_refutes(other, total) for other in totals)):
        total.marks |= Mark.SUSPECT
    # A reversed clamp gives negative power, which is skipped, and its counter stands still.
    if any(each.marks & Mark.REVERSED and each.role.device == total.role.device for each in totals):
        phases = (hour for role, hour in total.members if not role.optional)
        if any(_is_zero(sum(p.quarters_kwh), p.seconds.bit_count() or 1, p.marks) for p in phases):
            total.marks |= Mark.SUSPECT | Mark.REVERSED


def _is_zero(kwh: float, covered_s: int, marks: int) -> bool:
    """Return whether no energy was measured.

    A clamp on the wrong wire or a frozen counter does so without any other sign of a fault.
    """
    return kwh < NO_POWER_KW * covered_s / HOUR_S and not marks & (Mark.STEPPED | Mark.IMPORTED)


def _refutes(other: PumpHour, zero: PumpHour) -> bool:
    """Return whether `other` saw the pump run during the time that `zero` covers."""
    same_time = zero.covered_s >= ENOUGH_OF_BEST_COVERAGE * other.covered_s
    return same_time and other.energy_kwh >= CLEARLY_RAN_KWH and not other.marks & Mark.SPREAD


def _add_up(members: Members, max_kw: float, before_s: float) -> _Total:
    """Return the sum of a group's streams.

    A sum is known only for as long as all of its required parts are.
    """
    total = _Total(members=members)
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
    if len(required_s) != total.role.parts:
        total.marks &= ~int(Mark.REVERSED)  # The clamp may be another circuit's.
        return total
    total.covered_s = min(required_s, default=0)
    if not total.covered_s:
        return total

    kwh = sum(kwh * min(total.covered_s / covered_s, 1) for kwh, covered_s, _ in parts if covered_s)
    total.energy_kwh = min(kwh, max_kw * total.covered_s / HOUR_S)
    if not total.marks & Mark.COARSE:
        total.peak_kw = min(max(total.quarters_kwh) * HOUR_S / QUARTER_S, max_kw)
    return total
