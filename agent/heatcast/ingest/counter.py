"""Turns a cumulative counter into energy, through glitches, resets and outages.

Samples that can follow one another (never down, never faster than `max_kw`) form the trunk. It is
booked only after a delay, so that later samples can still outvote a glitch. Samples that do not fit
form a rival line, which ends in one of three ways:

- the trunk continues: the rival was a glitch, and is dropped;
- the rival fits an earlier trunk sample and outlasts those in between, which are dropped;
- the rival fits nowhere, but keeps counting: the counter was reset, and the rival takes over.
"""

import math
from itertools import pairwise

from msgspec import Struct

from heatcast.core.aggregates import Mark, Span, length_marks

Sample = tuple[float, float]  # (time_s, kWh)

BOOK_AFTER_S, BOOK_AFTER_SAMPLES = 15 * 60, 6
RESET_AFTER_S = 30 * 60
MAX_BRIDGE_S = 92 * 86400
_MAX_SAMPLES = 100
_COARSE_STEP_KWH = 0.05


class CounterMeter(Struct, array_like=True, tag="c"):
    trunk: list[Sample] = []  # all up to the first is booked
    rival: list[Sample] = []
    votes: int = 0  # for the rival, whose repeats are not all kept
    misfits: int = 0  # samples in a row that could follow nothing
    finest_step_kwh: float = 0.0
    last_kw: float = 0.0

    def add(self, time_s: float, kwh: float, max_kw: float) -> list[Span]:
        sample = (time_s, kwh)
        if not self.trunk or not 0 <= time_s - (self.rival or self.trunk)[-1][0] <= MAX_BRIDGE_S:
            spans = self.finish(max_kw)
            self.trunk = [sample]
            return spans

        joins_rival = bool(self.rival) and _can_follow(self.rival[-1], sample, max_kw)
        joins_trunk = _can_follow(self.trunk[-1], sample, max_kw)
        in_burst = time_s - (self.rival or self.trunk)[-1][0] < 1
        self.misfits = 0 if joins_trunk or joins_rival else self.misfits + (not in_burst)
        if joins_trunk and not (joins_rival and self._is_rivals(kwh)):
            self.trunk.append(sample)
            self.rival = []
            return self._book_settled(time_s, max_kw)

        if not joins_rival:
            self.rival, self.votes = [], 0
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
        return spans + self._book(len(self.trunk) - 1, max_kw)

    def _is_rivals(self, kwh: float) -> bool:
        """Decide on a sample that could follow both lines."""
        trunk_kwh, rival_kwh = self.trunk[-1][1], self.rival[-1][1]
        if rival_kwh > trunk_kwh:
            return True
        # After an early reset, the new count soon passes the old one at its own steady pace.
        return self.rival[0][1] < trunk_kwh / 2 and kwh - rival_kwh <= 2 * _pace_kwh(self.rival)

    def _weigh_rival(self, max_kw: float, votes: int, reset_allowed: bool) -> list[Span]:
        first = self.rival[0]
        fits = [i for i, sample in enumerate(self.trunk) if _can_follow(sample, first, max_kw)]
        against = sum(kwh > first[1] for _, kwh in self.trunk)
        # A counter that drops to nothing has not shown that all it counted was a glitch.
        restarted = first[1] < self.trunk[-1][1] / 2 and first[1] <= self.trunk[0][1]
        if fits and not restarted and (votes >= max(against, 1) or len(self.rival) > _MAX_SAMPLES):
            self.trunk, self.rival = self.trunk[: fits[-1] + 1] + self.rival, []
        elif reset_allowed and (restarted or not fits) and self.rival[-1][1] > first[1]:
            return self._restart(max_kw)
        return []

    def _restart(self, max_kw: float) -> list[Span]:
        spans = self._book(len(self.trunk) - 1, max_kw)
        (last_s, _), (first_s, kwh) = self.trunk[-1], self.rival[0]
        self.trunk, self.rival = self.rival, []
        # What it shows was drawn since the reset, unless that is more than a usual step.
        marks = length_marks(first_s - last_s)
        usual = 0 < kwh <= 2 * _pace_kwh(self.trunk) and not marks & Mark.SPREAD_OVER_DAYS
        if usual and _can_follow((last_s, 0), self.trunk[0], max_kw):
            return [*spans, Span(last_s, first_s, kwh, first_s, marks | int(Mark.RESET))]
        return [*spans, _reset_mark(first_s)]

    def _book_settled(self, now_s: float, max_kw: float) -> list[Span]:
        trunk, count = self.trunk, 0
        while len(trunk) - count > BOOK_AFTER_SAMPLES + 1 and (
            now_s - trunk[count + 1][0] >= BOOK_AFTER_S or len(trunk) - count > _MAX_SAMPLES
        ):
            count += 1
        return self._book(count, max_kw) if count else []

    def _book(self, count: int, max_kw: float) -> list[Span]:
        spans = []
        for index in range(count):
            (start_s, start_kwh), (end_s, end_kwh) = self.trunk[index : index + 2]
            kwh, marks = end_kwh - start_kwh, length_marks(end_s - start_s)
            if (start_kwh == 0 or marks & Mark.SPREAD) and self._is_leap(index, max_kw):
                spans.append(_reset_mark(end_s))
            elif end_s > start_s:
                if 0 < kwh < (self.finest_step_kwh or math.inf):
                    self.finest_step_kwh = kwh
                if self.finest_step_kwh > _COARSE_STEP_KWH:
                    marks |= int(Mark.STEPPED)
                self.last_kw = 3600 * kwh / (end_s - start_s)
                spans.append(Span(start_s, end_s, kwh, end_s, marks))
        del self.trunk[:count]
        return spans

    def _is_leap(self, index: int, max_kw: float) -> bool:
        """A long silence makes any rise possible, even from a boot-time 0 or to another meter."""
        kw, *later_kw = (
            3600 * (b[1] - a[1]) / max(b[0] - a[0], 1) for a, b in pairwise(self.trunk[index:])
        )
        fastest_kw = max([*later_kw, self.last_kw])
        from_zero = self.trunk[index][1] == 0 and self.trunk[index + 1][1] > 2 and fastest_kw > 0
        return kw > 4 * fastest_kw and (from_zero or kw > 0.3 * max_kw)


def _reset_mark(time_s: float) -> Span:
    return Span(time_s, time_s, 0, time_s, int(Mark.RESET))


def _pace_kwh(line: list[Sample]) -> float:
    return max((later[1] - earlier[1] for earlier, later in pairwise(line)), default=0)


def _can_follow(earlier: Sample, later: Sample, max_kw: float) -> bool:
    return 0 <= later[1] - earlier[1] <= max_kw * (later[0] - earlier[0]) / 3600
