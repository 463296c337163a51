"""Decides when the wall clock can be believed. Nothing else in the gateway does.

While the daemon runs, the monotonic clock checks the wall clock. If the wall clock steps, time is
kept by the monotonic one until the wall clock comes back, or has lasted long enough to be believed.

A restart and a replay have no such check. There, a clock that is behind gives no time, and one that
has leapt ahead looks like an outage. It is believed, but the leap is remembered: if the clock comes
back to the stretch that it skipped, all that was booked since the leap is undone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct

from heatcast.gateway.ingest.decode import EARLIEST_REAL_TIME_S

STEP_S = 60  # A smaller difference is drift or a correction, and moves no hour by much.
CLOCK_SET_WITHIN_S = 600  # The network and a time server need this long to come up after a boot.
# A gateway without a clock battery notes the time hourly, so it may wake this far behind.
_LEAP_S = 65 * 60
_DAY_S = 86400  # A time server or an installer gets this long to correct a clock.
_WEEK_S = 7 * _DAY_S
# This bounds what is stored: a source that reports daily makes a leap with each reading.
_MAX_LEAPS = 4


class Checkpoint(Struct, array_like=True):
    """Holds a moment to which the streams can be wound back, with their state at that moment."""

    time_s: float
    streams: bytes


class Leap(Struct, array_like=True):
    """Describes a change of time that the monotonic clock did not confirm."""

    before: Checkpoint
    to_s: float

    @property
    def length_s(self) -> float:
        return self.to_s - self.before.time_s


class ClockState(Struct, array_like=True):
    """Holds what the clock keeps across a restart. It is stored by position."""

    now_s: float = 0.0  # the latest time that was believed
    since_s: float = 0.0  # the start of the present run of times that never went back
    # by the wall clock, while it is behind and no monotonic clock checks it
    behind_since_s: float = 0.0


@dataclass
class GatewayClock:
    """Gives the time by which readings are booked."""

    state: ClockState
    leaps: list[Leap]  # the latest ones, which the clock can take back for a week
    checkpoint: Callable[[float], Checkpoint]
    wind_back: Callable[[Checkpoint, float], None]  # It is also given the first wrong time.

    def __post_init__(self) -> None:
        self.error_s = 0.0  # how far the wall clock is ahead, while it is not believed
        self._offset_s: float | None = None  # the time less the monotonic clock
        self._started_s = self._agreed_s = 0.0  # both by the monotonic clock
        self._at_start: Checkpoint | None = None
        self._at_step: Checkpoint | None = None

    @property
    def unproven_s(self) -> float:
        """Return the seconds of the present time that rest on unconfirmed leaps.

        A leap is confirmed once the clock has run on for as long as the leap was.
        """
        now_s = self.state.now_s
        return sum(leap.length_s for leap in self.leaps if 0 <= now_s - leap.to_s < leap.length_s)

    def read(self, wall_s: float, monotonic_s: float | None = None) -> float | None:
        """Return the time in seconds since 1970, or None if it is unknown."""
        if monotonic_s is None:
            return self._without_monotonic(wall_s)
        if self._offset_s is None:
            return self._start(wall_s, monotonic_s)
        kept_s = monotonic_s + self._offset_s
        if abs(wall_s - kept_s) > STEP_S and not self._follow_step(wall_s, kept_s, monotonic_s):
            self.error_s = wall_s - kept_s
            self.state.now_s = max(self.state.now_s, kept_s)
            return self.state.now_s
        self._offset_s = wall_s - monotonic_s
        self._agreed_s = monotonic_s
        self._at_step = None
        return self._believe(wall_s)

    def _start(self, wall_s: float, monotonic_s: float) -> float | None:
        before_s = self.state.now_s or wall_s
        if (now_s := self._without_monotonic(wall_s)) is not None:
            self._offset_s = wall_s - monotonic_s
            self._started_s = self._agreed_s = monotonic_s
            self._at_start = self.checkpoint(min(before_s, now_s))
        return now_s

    def _follow_step(self, wall_s: float, kept_s: float, monotonic_s: float) -> bool:
        """Follow a step of the wall clock if the evidence suffices, and return whether it does."""
        if wall_s < EARLIEST_REAL_TIME_S:
            return False
        at_start, self._at_start = self._at_start, None
        just_started = monotonic_s - self._started_s < CLOCK_SET_WITHIN_S
        held_s = math.inf if just_started else monotonic_s - self._agreed_s
        if self._takes_leap_back(wall_s, kept_s, held_s):
            return True
        if just_started:
            # A step so soon is the clock being set, so the time that it started with was wrong.
            if at_start and wall_s > at_start.time_s:
                self.wind_back(at_start, at_start.time_s)
                self._leap(at_start, wall_s)
                return True
            if wall_s > kept_s:
                self._leap(self.checkpoint(self.state.now_s), wall_s)
                return True
        self._at_step = self._at_step or self.checkpoint(self.state.now_s)
        # A clock that was late to be set steps ahead, so that needs less proof than a step back.
        ahead_patience_s = min(self._agreed_s - self._started_s, _DAY_S)
        patience_s = ahead_patience_s if wall_s > kept_s else self._patience_s(self._at_step.time_s)
        if monotonic_s - self._agreed_s <= patience_s:
            return False
        self.wind_back(self._at_step, self._at_step.time_s)
        self._leap(self._at_step, wall_s)
        return True

    def _without_monotonic(self, wall_s: float) -> float | None:
        state = self.state
        if wall_s < EARLIEST_REAL_TIME_S:
            self.error_s = -math.inf
            return None
        step_s = wall_s - state.now_s
        behind_s = math.inf
        if step_s < -STEP_S:
            state.behind_since_s = min(state.behind_since_s or wall_s, wall_s)
            behind_s = wall_s - state.behind_since_s
        if not state.now_s:
            state.since_s = wall_s
        elif -STEP_S <= step_s <= _LEAP_S or self._takes_leap_back(wall_s, state.now_s, behind_s):
            pass
        # This also holds for a clock that is ahead, as after an outage.
        elif behind_s >= self._patience_s(state.now_s):
            self._leap(self.checkpoint(state.now_s), wall_s)
        else:
            self.error_s = step_s
            return None
        return self._believe(wall_s)

    def _patience_s(self, until_s: float) -> float:
        """Return the seconds for which a clock that has gone back must last to be believed.

        That is as long as the time that it contradicts, but between a day and a week.
        """
        return min(max(until_s - self.state.since_s, _DAY_S), _WEEK_S)

    def _takes_leap_back(self, wall_s: float, expected_s: float, held_s: float) -> bool:
        """Undo a leap if the clock has shown, for `held_s`, what it would without that leap.

        Return whether one was undone.
        """
        for number, leap in reversed(list(enumerate(self.leaps))):
            at_stake_s = expected_s - leap.to_s
            unleapt_s = expected_s - leap.length_s
            exactly = abs(wall_s - unleapt_s) <= STEP_S < abs(leap.length_s)
            # Without the monotonic clock, an unknown time has passed on top.
            limit_s = min(leap.to_s, expected_s - _LEAP_S) if leap.length_s > 0 else math.inf
            fits = exactly or unleapt_s - STEP_S <= wall_s < limit_s
            # A single reading may undo one reading, but undoing more takes a clock that has lasted.
            if fits and at_stake_s < _WEEK_S and held_s >= min(at_stake_s, CLOCK_SET_WITHIN_S):
                self.wind_back(leap.before, leap.to_s)
                self.leaps = self.leaps[:number]
                self.state.now_s = wall_s
                self.state.since_s = min(self.state.since_s, leap.before.time_s)
                return True
        return False

    def _leap(self, before: Checkpoint, to_s: float) -> None:
        self.state.now_s = to_s
        if to_s < before.time_s:
            self.state.since_s = to_s
        self.leaps = [*self.leaps, Leap(before, to_s)][-_MAX_LEAPS:]

    def _believe(self, wall_s: float) -> float:
        self.error_s = self.state.behind_since_s = 0.0
        self.state.now_s = max(self.state.now_s, wall_s)
        return self.state.now_s
