"""Feeds a series to a recorder, and refuses one that cannot be what it is said to be."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from heatcast.core import units
from heatcast.core.aggregates import HOUR_S
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import iso
from heatcast.importing.intervals import row_spans_s
from heatcast.importing.series import Series
from heatcast.ingest.counter import MAX_BRIDGE_S
from heatcast.ingest.decode import MAX_AHEAD_S, Reason, Rejected
from heatcast.ingest.recorder import Recorder

ALREADY_IMPORTED = "their time is already imported"
# A few faulty values are normal. More than this suggests the wrong signal or unit.
_TOLERATED_ROWS = 3
_TOLERATED_SHARE = 0.2


@dataclass(frozen=True)
class Options:
    stamps_end: bool
    interval_s: float | None
    overwrite: bool
    keep_s: float


def book(recorder: Recorder, series: Series, options: Options, max_kw: float, now_s: float) -> int:
    """Return how many readings were taken, and complete the series' `skipped` and `notes`."""
    signal = series.mapping.signal
    if np.median(series.time_s) > now_s + MAX_AHEAD_S:
        raise InputFileError(f"most rows are dated in the future, up to {iso(series.time_s[-1])}")
    if signal == units.COUNTER:
        _check_counter(series, max_kw)
        spans_s = (series.time_s, series.time_s)
    else:
        spans_s = row_spans_s(series, options.stamps_end, options.interval_s)
    if signal not in (*units.ELECTRIC_SIGNALS, units.OUTDOOR_TEMP):
        series.notes.append(f"{signal} is only stored; forecasts use outdoor_temp")

    taken = 0
    first_refusal = ""
    refused: Counter[str] = Counter()
    for row in zip(*spans_s, series.values, strict=True):
        start_s, end_s, value = map(float, row)
        if math.isnan(value):
            continue
        try:
            _add(recorder, start_s, end_s, value, now_s)
            taken += 1
        except Rejected as rejection:
            if rejection.reason == Reason.REPEATED:
                series.skipped[ALREADY_IMPORTED] += 1
            else:
                refused[rejection.reason.value] += 1
                first_refusal = first_refusal or str(rejection)
    recorder.finish(now_s)

    sound = taken + series.skipped[ALREADY_IMPORTED]
    if refused.total() > max(_TOLERATED_SHARE * sound, min(sound, _TOLERATED_ROWS)):
        raise _mismatch(series, f"{refused.total():,} rows are refused ({first_refusal})")
    series.skipped += refused
    return taken


def _add(recorder: Recorder, start_s: float, end_s: float, value: float, now_s: float) -> None:
    if start_s > now_s + MAX_AHEAD_S:
        raise Rejected(Reason.BAD_TIME, "it is in the future")
    length_h = (end_s - start_s) / HOUR_S
    if recorder.stream.signal == units.POWER:
        recorder.add_interval(start_s, end_s, value * length_h)
    elif recorder.stream.signal == units.ENERGY:
        recorder.add_interval(start_s, end_s, value)
    else:
        for hour in range(max(round(length_h), 1)):  # a daily mean stands for each of its hours
            recorder.add(value, start_s + hour * HOUR_S, start_s)


def _check_counter(series: Series, max_kw: float) -> None:
    """A column that often falls or mostly leaps is something else, or in another unit."""
    known = ~np.isnan(series.values)
    rises_kwh = np.diff(series.values[known])
    apart_s = np.diff(series.time_s[known])
    moves = np.count_nonzero(rises_kwh)
    falls = np.count_nonzero(rises_kwh < 0)
    # A coarse counter steps all at once, so each rise is allowed at least a quarter of an hour.
    leaps = np.count_nonzero(rises_kwh > max_kw * np.maximum(apart_s / HOUR_S, 0.25))
    # Rules of thumb: resets and glitches are rare, but a short file may be mostly those.
    if (moves >= 8 and falls > moves / 4) or (moves >= 3 and leaps > moves / 2):
        raise _mismatch(series, "it does not count up as a meter could")
    if (apart_s > MAX_BRIDGE_S).any():
        series.notes.append(f"readings over {MAX_BRIDGE_S // 86400} days apart leave a gap")


def _mismatch(series: Series, cause: str) -> InputFileError:
    return InputFileError(
        f"column {series.mapping.column!r} cannot be {series.mapping.signal} in that unit: "
        f"{cause}. Check the signal, the unit and the pump's max_kw"
    )
