"""Turns a cumulative counter into energy, through glitches, resets and outages.

Samples that can follow one another (never down, never faster than `max_kw`) form the accepted
line. It is booked only after a delay, so that later samples can still outvote a glitch. Samples
that do not fit form a rival line, which ends in one of three ways:

- the accepted line continues: the rival was a glitch, and is dropped;
- the rival fits an earlier accepted sample and outlasts those in between, which are dropped;
- the rival fits nowhere, but keeps counting: the counter was reset, and the rival takes over.

The thresholds are rules of thumb, not fits. tests/agent/ingest holds the faults that they settle.
"""

import math
from itertools import pairwise

from msgspec import Struct

from heatcast.core.aggregates import Mark, Span, length_marks

Sample = tuple[float, float]  # (time_s, kWh)

# A sample stays open for this long and this many later ones: six can outvote a glitch of five.
BOOK_AFTER_S = 15 * 60
BOOK_AFTER_SAMPLES = 6
RESET_AFTER_S = 30 * 60  # a drop that keeps counting for this long is no glitch
MAX_BRIDGE_S = 92 * 86400  # the longest quarter of a year; a longer silence is a gap
_MAX_SAMPLES = 100  # bounds a line's memory under a flood
_COARSE_STEP_KWH = 0.05  # a counter with larger steps may stand still while a little is drawn
# A rise after a silence is a leap if it is this many times as fast as the rises around it, and
# either starts from 0 and passes _LEAP_FROM_ZERO_KWH, or needs this share of `max_kw` throughout.
_LEAP_PACE = 4
_LEAP_FROM_ZERO_KWH = 2
_LEAP_SHARE_OF_MAX = 0.3


class CounterState(Struct, array_like=True, tag="c"):
    """The samples that are still open. It is stored by position, under its tag."""

    accepted: list[Sample] = []  # all up to the first is booked
    rival: list[Sample] = []
    votes: int = 0  # for the rival, whose repeats are not all kept
    misfits: int = 0  # samples in a row that could follow nothing
    finest_step_kwh: float = 0.0
    last_kw: float = 0.0

    def add(self, time_s: float, kwh: float, max_kw: float) -> list[Span]:
        """Take a sample, and return the energy that is now beyond revision."""
        sample = (time_s, kwh)
        if (
            not self.accepted
            or not 0 <= time_s - (self.rival or self.accepted)[-1][0] <= MAX_BRIDGE_S
        ):
            spans = self.finish(max_kw)
            self.accepted = [sample]
            return spans

        joins_rival = bool(self.rival) and _can_follow(self.rival[-1], sample, max_kw)
        joins_accepted = _can_follow(self.accepted[-1], sample, max_kw)
        in_burst = time_s - (self.rival or self.accepted)[-1][0] < 1
        if joins_accepted or joins_rival:
            self.misfits = 0
        elif not in_burst:  # a backlog that arrives at once always rises too fast
            self.misfits += 1
        if joins_accepted and not (joins_rival and self._belongs_to_rival(kwh)):
            self.accepted.append(sample)
            self.rival = []
            return self._book_settled(time_s, max_kw)

        if not joins_rival:
            self.rival = []
            self.votes = 0
        elif len(self.rival) > 1 and self.rival[-2][1] == kwh:
            self.rival.pop()
        self.rival.append(sample)
        self.votes += 1
        lasted = self.votes > BOOK_AFTER_SAMPLES and time_s - self.rival[0][0] >= RESET_AFTER_S
        lasted = lasted or len(self.rival) > _MAX_SAMPLES
        return self._weigh_rival(max_kw, self.votes - 1, reset_allowed=lasted)

    def finish(self, max_kw: float) -> list[Span]:
        """Book all that is pending, on the evidence so far."""
        spans = self._weigh_rival(max_kw, self.votes, reset_allowed=True) if self.rival else []
        self.rival = []
        return spans + self._book(len(self.accepted) - 1, max_kw)

    def _belongs_to_rival(self, kwh: float) -> bool:
        """Decide on a sample that could follow both lines."""
        accepted_kwh, rival_kwh = self.accepted[-1][1], self.rival[-1][1]
        if rival_kwh > accepted_kwh:
            return True
        # After an early reset, the new count soon passes the old one at its own steady pace.
        return self.rival[0][1] < accepted_kwh / 2 and kwh - rival_kwh <= 2 * _pace_kwh(self.rival)

    def _weigh_rival(self, max_kw: float, votes: int, reset_allowed: bool) -> list[Span]:
        """Let the rival replace a glitch or take over after a reset, if the evidence suffices."""
        first = self.rival[0]
        fits = [i for i, sample in enumerate(self.accepted) if _can_follow(sample, first, max_kw)]
        against = sum(kwh > first[1] for _, kwh in self.accepted)
        # A counter that drops to nothing has not shown that all it counted was a glitch.
        restarted = first[1] < self.accepted[-1][1] / 2 and first[1] <= self.accepted[0][1]
        if fits and not restarted and (votes >= max(against, 1) or len(self.rival) > _MAX_SAMPLES):
            self.accepted = self.accepted[: fits[-1] + 1] + self.rival
            self.rival = []
        elif reset_allowed and (restarted or not fits) and self.rival[-1][1] > first[1]:
            return self._restart(max_kw)
        return []

    def _restart(self, max_kw: float) -> list[Span]:
        """Book the old line, and carry on with the rival."""
        spans = self._book(len(self.accepted) - 1, max_kw)
        last_s, _ = self.accepted[-1]
        first_s, kwh = self.rival[0]
        self.accepted = self.rival
        self.rival = []
        # What it shows was drawn since the reset, unless that is more than a usual step.
        marks = length_marks(first_s - last_s)
        usual = 0 < kwh <= 2 * _pace_kwh(self.accepted) and not marks & Mark.SPREAD_OVER_DAYS
        if usual and _can_follow((last_s, 0), self.accepted[0], max_kw):
            return [*spans, Span(last_s, first_s, kwh, first_s, marks | int(Mark.RESET))]
        return [*spans, _reset_mark(first_s)]

    def _book_settled(self, now_s: float, max_kw: float) -> list[Span]:
        count = 0
        while (left := len(self.accepted) - count) > BOOK_AFTER_SAMPLES + 1 and (
            now_s - self.accepted[count + 1][0] >= BOOK_AFTER_S or left > _MAX_SAMPLES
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
            if (start_kwh == 0 or marks & Mark.SPREAD) and self._is_leap(index, max_kw):
                spans.append(_reset_mark(end_s))
            elif end_s > start_s:
                if 0 < kwh < (self.finest_step_kwh or math.inf):
                    self.finest_step_kwh = kwh
                if self.finest_step_kwh > _COARSE_STEP_KWH:
                    marks |= int(Mark.STEPPED)
                self.last_kw = 3600 * kwh / (end_s - start_s)
                spans.append(Span(start_s, end_s, kwh, end_s, marks))
        del self.accepted[:count]
        return spans

    def _is_leap(self, index: int, max_kw: float) -> bool:
        """A long silence makes any rise possible, even from a boot-time 0 or to another meter."""
        kw, *later_kw = (
            3600 * (b[1] - a[1]) / max(b[0] - a[0], 1) for a, b in pairwise(self.accepted[index:])
        )
        fastest_kw = max([*later_kw, self.last_kw])
        (_, start_kwh), (_, end_kwh) = self.accepted[index : index + 2]
        from_zero = start_kwh == 0 and end_kwh > _LEAP_FROM_ZERO_KWH and fastest_kw > 0
        return kw > _LEAP_PACE * fastest_kw and (from_zero or kw > _LEAP_SHARE_OF_MAX * max_kw)


def _reset_mark(time_s: float) -> Span:
    return Span(time_s, time_s, 0, time_s, int(Mark.RESET))


def _pace_kwh(line: list[Sample]) -> float:
    """The largest step of a line."""
    return max((later[1] - earlier[1] for earlier, later in pairwise(line)), default=0)


def _can_follow(earlier: Sample, later: Sample, max_kw: float) -> bool:
    return 0 <= later[1] - earlier[1] <= max_kw * (later[0] - earlier[0]) / 3600
