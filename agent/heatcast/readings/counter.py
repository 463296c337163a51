"""Turns a cumulative counter into energy, through glitches, resets and outages.

Samples that can follow one another (never down, never faster than `max_kw`) form the accepted
line. It is booked only after a delay, so that later samples can still outvote a glitch. Samples
that do not fit form a rival line, which ends in one of three ways:

- the accepted line continues: the rival was a glitch and is dropped, or if it stood too long for
  one, leaves a gap;
- the rival fits an earlier accepted sample and outlasts those in between, which are dropped;
- the rival fits nowhere, but keeps counting: the counter was reset, and the rival takes over.

A sample that fits only in a unit a thousand times larger or smaller is taken in that unit, unless
the old unit soon comes back. A rise that the pump's own history rules out is left as a gap.

The thresholds are rules of thumb, not fits. tests/agent/gateway/ingest has the faults they settle.
A rule that could reject a small, timely rise must also go into hours/counter.py.
"""

import math
from itertools import pairwise, product

from msgspec import Struct, field

from heatcast.core.aggregates import Mark, Span, length_marks
from heatcast.readings.pace import Pace

Sample = tuple[float, float]  # (time_s, kWh)

# A sample stays open for this long and this many later ones: six can outvote a glitch of five.
BOOK_AFTER_S = 15 * 60
BOOK_AFTER_SAMPLES = 6
RESET_AFTER_S = 30 * 60  # A drop that keeps counting for this long is no glitch.
MAX_BRIDGE_S = 92 * 86400  # This is the longest quarter of a year. A longer silence is a gap.
MISFITS = 3  # One or two are a reset or a coarse step, which the counter settles itself.
MAX_SAMPLES = 100  # This bounds a line's memory under a flood.
COARSE_STEP_KWH = 0.05  # A counter with larger steps may stand still while a little is drawn.
# A rise after a silence is a leap if it is this many times as fast as the rises around it, and
# either starts from 0 and passes _LEAP_FROM_ZERO_KWH, or needs this share of `max_kw` throughout.
_LEAP_PACE = 4
_LEAP_FROM_ZERO_KWH = 2
_LEAP_SHARE_OF_MAX = 0.3
_UNIT_FACTORS = (1000, 0.001)  # between Wh and kWh
_SAME_COUNT = 0.1  # A new unit must lead to within this share of the old count.
FAR_ABOVE = 100  # So many times the old count is nearer to another unit than to the same.
_ROUNDING_KWH = 1e-6
_RESTARTS_OFTEN_S = 45 * 60  # A counter of the hour restarts less often than this.
_IDLE_DAY_S = 26 * 3600


class CounterState(Struct, array_like=True, tag="c"):
    """Holds a counter's samples that are still open. It is stored by position, under its tag."""

    accepted: list[Sample] = []  # All up to the first of these is booked.
    rival: list[Sample] = []
    votes: int = 0  # the rival's samples, with the repeats that it does not keep
    misfits: int = 0  # samples in a row that could follow nothing
    finest_step_kwh: float = 0.0
    last_kw: float = 0.0
    pace: Pace = field(default_factory=Pace)
    scale: float = 1.0  # the factor from the unit that the counter has changed to
    former_scale: float = 1.0
    rescaled_s: float = 0.0  # the time of the first sample in the present unit
    restarts: int = 0
    restarted_s: float = 0.0

    @property
    def _step_kwh(self) -> float:
        """Return the counter's resolution. Until it has moved, that may be a whole kWh."""
        return self.finest_step_kwh or 1

    def add(self, time_s: float, reading: float, max_kw: float) -> list[Span]:
        """Take a sample, and return the energy that is now beyond revision."""
        kwh = self._in_its_unit(time_s, reading, max_kw)
        sample = (time_s, kwh)
        if (
            not self.accepted
            or not 0 <= time_s - (self.rival or self.accepted)[-1][0] <= MAX_BRIDGE_S
        ):
            spans = self.finish(max_kw)
            self.accepted = [sample]
            return spans

        if self.rival and self._shows_a_restart(sample, max_kw):
            spans = self._restart(max_kw, time_s)
            return spans + self.add(time_s, reading, max_kw)

        joins_rival = bool(self.rival) and can_follow(self.rival[-1], sample, max_kw)
        joins_accepted = can_follow(self.accepted[-1], sample, max_kw)
        in_burst = time_s - (self.rival or self.accepted)[-1][0] < 1
        if joins_accepted or joins_rival:
            self.misfits = 0
        elif not in_burst:  # A backlog that arrives at once always rises too fast.
            self.misfits += 1
        if joins_accepted and not (joins_rival and self._belongs_to_rival(kwh)):
            return self._accept(sample, max_kw)

        if not joins_rival:
            self.rival = []
            self.votes = 0
        elif len(self.rival) > 1 and self.rival[-2][1] == kwh:
            self.rival.pop()
        self.rival.append(sample)
        self.votes += 1
        return self._weigh_rival(max_kw, self.votes - 1, reset_allowed=self._rival_has_lasted())

    def finish(self, max_kw: float) -> list[Span]:
        """Return the energy of all that is pending, on the evidence so far."""
        spans = self._weigh_rival(max_kw, self.votes, reset_allowed=True) if self.rival else []
        self.rival = []
        return spans + self._book(len(self.accepted) - 1, max_kw)

    def _accept(self, sample: Sample, max_kw: float) -> list[Span]:
        """Continue the accepted line, which ends any rival."""
        # A lasting rival may have been the true count of an idle pump, so the sample may fit by
        # chance. Not so at 0, which many devices send while they have no value.
        ambiguous = bool(self.rival) and self._rival_has_lasted() and self.rival[-1][1] != 0
        self.rival = []
        if ambiguous:
            spans = self.finish(max_kw)
            self.accepted = [sample]
            return [*spans, _reset_mark(sample[0])]
        self.accepted.append(sample)
        return self._book_settled(sample[0], max_kw)

    def _shows_a_restart(self, sample: Sample, max_kw: float) -> bool:
        """Return whether a sample that may not fit the rival still shows that it was a restart.

        Either the rival has counted and now falls in its turn, or it has stood at 0 and now takes
        its first step. That step may be too coarse to fit, or land on a small old count.
        """
        (first_s, first_kwh), last_kwh, kwh = self.rival[0], self.rival[-1][1], sample[1]
        if first_kwh >= self.accepted[-1][1]:
            return False
        if last_kwh > first_kwh:
            return kwh <= last_kwh / 2 and first_kwh <= 2 * _pace_kwh(self.rival)
        step_kwh = max(self._step_kwh, _pace_kwh(self.accepted))
        if last_kwh or not 0 < kwh <= 2 * step_kwh:
            return False
        fits_no_line = kwh < self.accepted[-1][1] and not can_follow(self.rival[-1], sample, max_kw)
        is_clear = fits_no_line or self._rival_has_lasted()
        return is_clear and can_follow((first_s, 0), sample, max_kw)

    def _rival_has_lasted(self) -> bool:
        """Return whether the rival has lasted too long for a glitch."""
        length_s = self.rival[-1][0] - self.rival[0][0]
        lasted = self.votes > BOOK_AFTER_SAMPLES and length_s >= RESET_AFTER_S
        return lasted or len(self.rival) > MAX_SAMPLES

    def _in_its_unit(self, time_s: float, reading: float, max_kw: float) -> float:
        """Return the reading in kWh, in a changed unit if only that continues the count."""
        kwh = _scaled(reading, self.scale)
        if not self.accepted or _follows_in_same_unit(self.accepted[-1], (time_s, kwh), max_kw):
            return kwh
        if self._former_unit_is_back(time_s, reading, max_kw):
            # What passed for a new unit was a glitch that landed near the count by chance.
            self.accepted = self._accepted_in_former_unit()
            self.scale, self.rescaled_s = self.former_scale, 0.0
        elif factor := self._unit_factor(time_s, reading, max_kw):
            self.former_scale, self.rescaled_s = self.scale, time_s
            self.scale *= factor
        elif self.scale > 1 and self._keeps_leaping(time_s, kwh, max_kw):
            # What passed for a new unit was a reset that landed on a thousandth of the count by
            # chance.
            self.scale = 1.0
        return _scaled(reading, self.scale)

    def _former_unit_is_back(self, time_s: float, reading: float, max_kw: float) -> bool:
        """Return whether the reading continues the line from before a recent change of unit.

        Only a change whose earlier samples are still open can be undone.
        """
        before = self._accepted_in_former_unit()
        if self.rival or not 0 < len(before) < len(self.accepted):
            return False
        sample = (time_s, _scaled(reading, self.former_scale))
        return _follows_in_same_unit(before[-1], sample, max_kw)

    def _accepted_in_former_unit(self) -> list[Sample]:
        return [sample for sample in self.accepted if sample[0] < self.rescaled_s]

    def _keeps_leaping(self, time_s: float, kwh: float, max_kw: float) -> bool:
        if not (self.misfits and self.rival):
            return False
        return kwh > self.rival[-1][1] and not can_follow(self.rival[-1], (time_s, kwh), max_kw)

    def _unit_factor(self, time_s: float, reading: float, max_kw: float) -> float | None:
        """Return the factor of a change of unit by which the reading continues a line, if any."""
        first_kwh = _scaled(reading, self.scale)
        # A rival that has counted up from near 0 is a reset, though it may pass any value.
        if self.rival and can_follow(self.rival[-1], (time_s, first_kwh), max_kw):
            first_kwh = self.rival[0][1]
        for last, factor in product(self.accepted[-1:] + self.rival[-1:], _UNIT_FACTORS):
            same_count = abs(first_kwh * factor - last[1]) < _SAME_COUNT * last[1]
            sample = (time_s, _scaled(reading, self.scale * factor))
            if same_count and can_follow(last, sample, max_kw):
                return factor
        return None

    def _belongs_to_rival(self, kwh: float) -> bool:
        """Return whether a sample that could follow both lines belongs to the rival."""
        accepted_kwh, first_kwh, rival_kwh = (
            self.accepted[-1][1],
            self.rival[0][1],
            self.rival[-1][1],
        )
        if first_kwh > accepted_kwh or self._stepped_back(kwh - rival_kwh):
            return True
        # After an early reset, the new count soon passes the old one at its own steady pace.
        steady = rival_kwh > accepted_kwh or kwh - rival_kwh <= 2 * _pace_kwh(self.rival)
        return first_kwh < accepted_kwh / 2 and steady

    def _stepped_back(self, next_step_kwh: float = 0.0) -> bool:
        """Return whether the counter has dropped for good.

        A glitch goes both ways, so a drop is for good if no rise before or after matches it.
        """
        drop_kwh = self.accepted[-1][1] - self.rival[0][1] - _ROUNDING_KWH
        return drop_kwh > max(next_step_kwh, _pace_kwh(self.accepted), _pace_kwh(self.rival))

    def _weigh_rival(self, max_kw: float, votes: int, reset_allowed: bool) -> list[Span]:
        """Let the rival replace a glitch or take over after a reset, if the evidence suffices."""
        first = self.rival[0]
        fits = [i for i, sample in enumerate(self.accepted) if can_follow(sample, first, max_kw)]
        against = sum(kwh > first[1] for _, kwh in self.accepted)
        # A counter that drops to nothing has not shown that all it counted was a glitch.
        restarted = first[1] < self.accepted[-1][1] / 2 and first[1] <= self.accepted[0][1]
        restarted = restarted or self._stepped_back()
        if fits and not restarted and (votes >= max(against, 1) or len(self.rival) > MAX_SAMPLES):
            self.accepted = self.accepted[: fits[-1] + 1] + self.rival
            self.rival = []
        elif reset_allowed and (restarted or not fits) and self._rival_is_alive():
            return self._restart(max_kw, self.rival[-1][0])
        return []

    def _rival_is_alive(self) -> bool:
        """Return whether the rival has counted, or is the 0 of a daily counter on an idle day."""
        (first_s, first_kwh), (last_s, last_kwh) = self.rival[0], self.rival[-1]
        idle_day = self.restarts > 1 and not last_kwh and last_s - first_s >= _IDLE_DAY_S
        return last_kwh > first_kwh or idle_day

    def _restart(self, max_kw: float, now_s: float) -> list[Span]:
        """Book the old line, and carry on with the rival."""
        spans = self._book(len(self.accepted) - 1, max_kw)
        last_s, _ = self.accepted[-1]
        first_s, kwh = self.rival[0]
        self.accepted = self.rival
        self.rival = []
        marks = int(Mark.RESET)
        if self.restarts and first_s - self.restarted_s < _RESTARTS_OFTEN_S:
            marks |= int(Mark.RESTARTING)
        self.restarts, self.restarted_s = self.restarts + 1, first_s
        # The new count was drawn since the reset, unless it is more than a usual step.
        by_length = length_marks(first_s - last_s)
        usual = 0 < kwh <= 2 * _pace_kwh(self.accepted) and not by_length & Mark.SPREAD_OVER_DAYS
        if usual and can_follow((last_s, 0), self.accepted[0], max_kw):
            spans.append(Span(last_s, first_s, kwh, first_s, marks | by_length))
        else:
            spans.append(Span(first_s, first_s, 0, first_s, marks))
        return spans + self._book_standstill(now_s)

    def _book_standstill(self, now_s: float) -> list[Span]:
        """Book the repeats with which a new line begins. It keeps only their ends, as if silent.

        Their last quarter hour stays open, since a coarse step needs that long.
        """
        (first_s, kwh), *later = self.accepted
        if not later or later[0][1] != kwh or (until_s := later[0][0] - BOOK_AFTER_S) <= first_s:
            return []
        self.accepted[0] = (until_s, kwh)
        self.pace.still_s += until_s - first_s
        coarse = self._step_kwh > COARSE_STEP_KWH
        return [Span(first_s, until_s, 0, now_s, coarse * int(Mark.STEPPED))]

    def _book_settled(self, now_s: float, max_kw: float) -> list[Span]:
        count = 0
        while (left := len(self.accepted) - count) > BOOK_AFTER_SAMPLES + 1 and (
            now_s - self.accepted[count + 1][0] >= BOOK_AFTER_S or left > MAX_SAMPLES
        ):
            count += 1
        return self._book(count, max_kw) if count else []

    def _book(self, count: int, max_kw: float) -> list[Span]:
        """Book the first `count` steps of the accepted line, and forget them."""
        spans = []
        for index in range(count):
            (start_s, start_kwh), (end_s, end_kwh) = self.accepted[index : index + 2]
            kwh = end_kwh - start_kwh
            marks = length_marks(end_s - start_s)
            if self._is_leap(index, max_kw, marks):
                spans.append(_reset_mark(end_s))
            elif end_s > start_s:
                if 0 < kwh < (self.finest_step_kwh or math.inf):
                    self.finest_step_kwh = kwh
                if self.finest_step_kwh > COARSE_STEP_KWH:
                    marks |= int(Mark.STEPPED)
                self.last_kw = 3600 * kwh / (end_s - start_s)
                self.pace.learn(end_s - start_s, kwh)
                spans.append(Span(start_s, end_s, kwh, end_s, marks))
        del self.accepted[:count]
        return spans

    def _is_leap(self, index: int, max_kw: float, marks: int) -> bool:
        """Return whether a rise is an offset and not use, as from a 0 at boot or another meter."""
        (start_s, start_kwh), (end_s, end_kwh) = self.accepted[index : index + 2]
        length_s = end_s - start_s
        beyond_step_kwh = end_kwh - start_kwh - self._step_kwh
        # `max_kw` hardly limits such rises.
        unchecked = (start_kwh == 0 and beyond_step_kwh > 0) or bool(marks & Mark.SPREAD)
        if not unchecked and self.pace.allows(length_s, beyond_step_kwh):
            return False
        kw, *later_kw = (
            3600 * (b[1] - a[1]) / max(b[0] - a[0], 1) for a, b in pairwise(self.accepted[index:])
        )
        if not self.pace.allows(length_s, beyond_step_kwh, max(later_kw, default=0)):
            return True
        fastest_kw = max([*later_kw, self.last_kw])
        from_zero = start_kwh == 0 and end_kwh > _LEAP_FROM_ZERO_KWH and fastest_kw > 0
        too_much = from_zero or kw > _LEAP_SHARE_OF_MAX * max_kw
        return unchecked and too_much and kw > _LEAP_PACE * fastest_kw


def _scaled(reading: float, scale: float) -> float:
    return reading if scale == 1 else round(reading * scale, 6)


def _reset_mark(time_s: float) -> Span:
    return Span(time_s, time_s, 0, time_s, int(Mark.RESET))


def _pace_kwh(line: list[Sample]) -> float:
    """Return the largest step of a line, in kWh."""
    return max((later[1] - earlier[1] for earlier, later in pairwise(line)), default=0)


def _follows_in_same_unit(earlier: Sample, later: Sample, max_kw: float) -> bool:
    """Return whether a counter can get from one sample to the other without a change of unit.

    After a long silence, `max_kw` alone would let even a thousand times the count follow.
    """
    return can_follow(earlier, later, max_kw) and later[1] < FAR_ABOVE * earlier[1]


def can_follow(earlier: Sample, later: Sample, max_kw: float) -> bool:
    """Return whether a counter can get from one sample to the other: never down, never too fast."""
    return 0 <= later[1] - earlier[1] <= max_kw * (later[0] - earlier[0]) / 3600
