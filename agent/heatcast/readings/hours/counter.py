"""Runs a counter through the rules for live counters, with a short cut for ordinary steps.

A step is ordinary if no rule could reject it, whatever came before or after it. Long runs of those
are booked as arrays. The rows around any other step go through `CounterState` one by one, so the
result is the same as if all did.
"""

import math
from collections.abc import Iterator

import numpy as np

from heatcast.core.aggregates import HOUR_S, Mark, Span
from heatcast.core.arrays import Floats, Ints
from heatcast.readings.counter import (
    BOOK_AFTER_S,
    BOOK_AFTER_SAMPLES,
    COARSE_STEP_KWH,
    FAR_ABOVE,
    MAX_SAMPLES,
    MISFITS,
    CounterState,
    Sample,
)
from heatcast.readings.hours.aggregate import fewest_spans, marks_by_length
from heatcast.readings.pace import SLACK_KWH

_WORTH_A_SHORT_CUT = 12  # This many rows take as long one by one as setting up the arrays does.
_WORTH_ANOTHER_LOOK = 1.3


class CounterTracker:
    """Follows one counter through the rows of a series."""

    def __init__(self, max_kw: float) -> None:
        self.state = CounterState()
        self.misfits = 0  # rows that could follow nothing
        self.first: Sample | None = None  # the first reading that was believed
        self._max_kw = max_kw

    def add(self, time_s: Floats, readings: Floats) -> Iterator[Span]:
        """Take the next rows, and yield the energy that is now beyond revision."""
        state = self.state
        times_s, values = time_s.tolist(), readings.tolist()
        scale = peak_kw = math.nan
        row = 0
        while row < len(times_s):
            # The more the pump has drawn, the more steps are ordinary.
            if scale != state.scale or state.pace.peak_kw > _WORTH_ANOTHER_LOOK * max(peak_kw, 1):
                scale, peak_kw = state.scale, state.pace.peak_kw
                kwh = readings if scale == 1 else np.round(readings * scale, 6)
                settled = self._settled_rows(time_s, kwh).tolist()
            # The open samples must be the rows just before this one, and begin an ordinary run.
            first = row - len(state.accepted)
            if (
                0 <= first < row
                and settled[first] >= row + _WORTH_A_SHORT_CUT
                and not state.rival
                and state.accepted[0] == (times_s[first], kwh[first])
                and state.accepted[-1] == (times_s[row - 1], kwh[row - 1])
            ):
                row = settled[first] + 1
                yield from self._book_ordinary(time_s[first:row], kwh[first:row])
                continue
            oldest = state.accepted[0] if state.accepted else None
            yield from self._noting_first(
                oldest, state.add(times_s[row], values[row], self._max_kw)
            )
            self.misfits += state.misfits >= MISFITS
            row += 1

    def finish(self) -> list[Span]:
        """Return the spans that are pending. The state then holds the last believed reading."""
        oldest = self.state.accepted[0] if self.state.accepted else None
        spans = self.state.finish(self._max_kw)
        self.first = self.first or oldest
        return spans

    def _noting_first(self, oldest: Sample | None, spans: list[Span]) -> list[Span]:
        if spans and not self.first:
            self.first = oldest
        return spans

    def _settled_rows(self, time_s: Floats, kwh: Floats) -> Ints:
        """Return, for each row, the last row that is booked when its run of ordinary steps ends."""
        rise_kwh, length_s = np.diff(kwh), np.diff(time_s)
        # The open samples are booked too, and may lie before these rows.
        since_s = min([time_s[0], *(each for each, _ in self.state.accepted[:1])])
        allowed_kw = self.state.pace.always_allowed_kw(time_s[-1] - since_s)
        most_kwh = np.minimum(
            self._max_kw * length_s / HOUR_S, allowed_kw * length_s / HOUR_S + SLACK_KWH
        )
        rises = (rise_kwh > 0) & (rise_kwh <= most_kwh) & (kwh[1:] < FAR_ABOVE * kwh[:-1])
        ordinary = (rises | (rise_kwh == 0)) & (length_s <= HOUR_S)
        run_ends = np.flatnonzero(np.append(~ordinary, True))
        old_enough = np.searchsorted(time_s, time_s[run_ends] - BOOK_AFTER_S, side="right") - 1
        outvoted = np.minimum(old_enough, run_ends - BOOK_AFTER_SAMPLES - 1)
        settled = np.maximum(outvoted, run_ends - MAX_SAMPLES)
        return np.repeat(settled, np.diff(run_ends, prepend=-1))

    def _book_ordinary(self, time_s: Floats, kwh: Floats) -> Iterator[Span]:
        state = self.state
        self.first = self.first or state.accepted[0]
        rise_kwh, length_s = np.diff(kwh), np.diff(time_s)
        steps_kwh = np.where(rise_kwh > 0, rise_kwh, np.inf)
        finest_kwh = np.minimum(np.minimum.accumulate(steps_kwh), state.finest_step_kwh or np.inf)
        finest_kwh[np.isinf(finest_kwh)] = 0
        marks = marks_by_length(length_s) | (finest_kwh > COARSE_STEP_KWH) * int(Mark.STEPPED)
        for step in zip(length_s.tolist(), rise_kwh.tolist(), strict=True):
            state.pace.learn(*step)
        state.finest_step_kwh = float(finest_kwh[-1])
        state.last_kw = float(HOUR_S * rise_kwh[-1] / length_s[-1])
        state.accepted = [(float(time_s[-1]), float(kwh[-1]))]
        state.misfits = 0
        return fewest_spans(time_s[:-1], time_s[1:], rise_kwh, time_s[1:], marks)
