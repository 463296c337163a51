"""Works out which span of time each row of a series stands for."""

import numpy as np

from heatcast.core import units
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import iso
from heatcast.files.cadence import JITTER, LONGEST_STEP_S, overall_step_s, usual_steps_s
from heatcast.importing.series import Series
from heatcast.ingest.power import MAX_HOLD_S

_CHANGES_ONLY_HOLD_S = 24 * 3600  # after a whole day without a change, assume an outage
_IDLE_KW = 0.1  # up to this is standby; a rule of thumb
_REGULAR_SHARE = 0.8  # of rows on the rhythm; with fewer, they are samples and not intervals


def row_spans_s(
    series: Series, stamps_end: bool, interval_s: float | None
) -> tuple[Floats, Floats]:
    """Each row's start and end. A missing row stays a gap; the rows around it do not stretch."""
    is_power = series.mapping.signal == units.POWER and not interval_s
    if is_power and series.changes_only:
        return series.time_s, series.time_s + _held_s(series)
    time_s = -series.time_s[::-1] if stamps_end else series.time_s
    gap_s = np.diff(time_s, append=np.inf)
    usual_s = np.full(len(time_s), interval_s) if interval_s else _usual_s(series, time_s)
    limit_s = JITTER * usual_s
    if is_power and np.mean(np.abs(gap_s[:-1] / usual_s[:-1] - 1) < JITTER - 1) < _REGULAR_SHARE:
        limit_s = np.maximum(limit_s, MAX_HOLD_S)
    far_s = time_s + np.where(gap_s <= limit_s, gap_s, usual_s)
    return (-far_s[::-1], series.time_s) if stamps_end else (time_s, far_s)


def _held_s(series: Series) -> Floats:
    """An idle pump's value can stand all day. A running one's changes, so silence is an outage."""
    gap_s = np.diff(series.time_s, append=series.time_s[-1] + 1)
    running = series.values > _IDLE_KW
    usual_s = float(np.median(gap_s[running])) if running.any() else 0.0
    running_limit_s = np.clip(10 * usual_s, MAX_HOLD_S, _CHANGES_ONLY_HOLD_S)
    return np.where(gap_s <= np.where(running, running_limit_s, _CHANGES_ONLY_HOLD_S), gap_s, 1.0)


def _usual_s(series: Series, time_s: Floats) -> Floats:
    name = series.mapping.column
    electric = series.mapping.signal in units.ELECTRIC_SIGNALS
    if len(time_s) == 1:
        if electric:
            raise InputFileError(
                f"{name!r} has one row, so its interval is unknown; give --interval"
            )
        return np.ones(1)
    if electric and (step_s := overall_step_s(time_s)) > LONGEST_STEP_S:
        raise InputFileError(
            f"the rows of {name!r} are {step_s / 86400:.0f} days apart, "
            f"from {iso(series.time_s[0])} on; the limit is one day"
        )
    return usual_steps_s(time_s)
