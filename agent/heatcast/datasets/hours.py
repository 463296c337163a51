"""Turns one device's rows, which may be minutes, hours or days long, into hours."""

import math
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats, ratio
from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import PLAUSIBLE_S, iso
from heatcast.core.units import OUTDOOR_RANGE_C
from heatcast.datasets.readings import ReadingRows
from heatcast.forecast.base.calendar import day_start_s, local_day
from heatcast.forecast.base.history import Hours
from heatcast.tables.time.cadence import LONGEST_STEP_S, overall_step_s, usual_steps_s

# This is far above any house, yet a pump of over 0.5 kW exceeds it if its energy is in Wh.
_MAX_KW = 500
# A few faulty rows are glitches. More suggest a wrong unit, and then the others are wrong too.
_TOLERATED_SHARE = 0.01
_RISES_OF_A_COUNTER = 30  # No pump uses more in each of so many intervals, and never less.
_LONGEST_HOUR_S = 65 * 60  # This is as on a gateway. A longer row says nothing about peaks.


def as_hours(
    rows: ReadingRows, zone: ZoneInfo, end_s: float = math.inf
) -> tuple[Hours, str | None]:
    """Return the hours of the rows that end by `end_s`, and a note on faulty rows, which are gaps.

    The rows are in time order. Raises InputFileError if too many are faulty to trust the others.
    """
    # For a structured array, `compress` is far quicker than indexing.
    rows = rows.compress(rows["time_s"] < end_s)
    dated = (rows["time_s"] >= PLAUSIBLE_S[0]) & (rows["time_s"] <= PLAUSIBLE_S[1])
    time_s, kwh, temp_c, differing = _without_repeats(rows.compress(dated))
    length_s = _lengths_s(time_s, zone)
    ended = time_s + length_s <= end_s
    time_s, length_s, kwh, temp_c = time_s[ended], length_s[ended], kwh[ended], temp_c[ended]
    if _counts_up(kwh):
        raise InputFileError("energy_kwh only ever rises; give each interval's energy, not a total")

    tolerated = _TOLERATED_SHARE * len(time_s)
    faults = {"a time outside 1990 to 2100": rows["time_s"][~dated]}
    for problem, faulty in {
        "negative or infinite energy": (kwh < 0) | np.isinf(kwh),
        "two different readings": differing[ended],
        f"over {_MAX_KW} kW (is it in Wh?)": kwh * HOUR_S / length_s > _MAX_KW,
    }.items():
        faults[problem] = time_s[faulty]
        kwh[faulty] = np.nan
    if sum(map(len, faults.values())) > tolerated:
        raise InputFileError(_faults_text(faults))

    impossible = (temp_c < OUTDOOR_RANGE_C[0]) | (temp_c > OUTDOOR_RANGE_C[1])
    faults["a temperature that cannot be °C"] = time_s[impossible]
    # The energy is of use even without any temperatures.
    temp_c[impossible | (impossible.sum() > tolerated)] = np.nan
    if len(ended) == 1:  # A lone row does not show how long it is.
        kwh[:] = np.nan
    return _cut(time_s, length_s, kwh, temp_c), _faults_text(faults) or None


def _counts_up(kwh: Floats) -> bool:
    rises_kwh = np.diff(kwh[np.isfinite(kwh)])
    return bool((rises_kwh >= 0).all() and (rises_kwh > 0).sum() >= _RISES_OF_A_COUNTER)


def _faults_text(faults: dict[str, Floats]) -> str:
    """Return text that names each problem that has any times, with the first of them."""
    return "; ".join(
        _fault_text(problem, time_s) for problem, time_s in faults.items() if len(time_s)
    )


def _fault_text(problem: str, time_s: Floats) -> str:
    others = f" and in {counted(len(time_s) - 1, 'more row')}" if len(time_s) > 1 else ""
    return f"{problem} at {iso(np.clip(time_s[0], 0, 2**34))}{others}"


def _without_repeats(rows: ReadingRows) -> tuple[Floats, Floats, Floats, Flags]:
    """Return each time once, with its energy and temperature, and whether its energies differ."""
    firsts = np.flatnonzero(np.diff(rows["time_s"], prepend=-np.inf))
    time_s = rows["time_s"][firsts]
    kwh = np.fmax.reduceat(rows["kwh"], firsts)
    differing = np.fmin.reduceat(rows["kwh"], firsts) < kwh
    return time_s, kwh, np.fmax.reduceat(rows["temp_c"], firsts), differing


def _lengths_s(time_s: Floats, zone: ZoneInfo) -> Floats:
    """Return each row's length in seconds, from the usual distance between rows."""
    if len(time_s) < 2:
        return np.full(len(time_s), float(HOUR_S))
    if overall_step_s(time_s) > LONGEST_STEP_S:
        raise InputFileError("readings must be at most a day apart")
    step_s = usual_steps_s(time_s)
    for index in np.flatnonzero(step_s >= 23 * HOUR_S):  # A local day may have 23 or 25 hours.
        day = local_day(time_s[index], zone)
        from_midnight = day_start_s(day, zone) == time_s[index]
        step_s[index] = day_start_s(day + 1, zone) - time_s[index] if from_midnight else 86400
    return np.minimum(step_s, np.diff(time_s, append=np.inf))


def _cut(time_s: Floats, length_s: Floats, kwh: Floats, temp_c: Floats) -> Hours:
    """Cut each row into a piece for each hour that it touches, and add up each hour's pieces."""
    end_s = time_s + length_s
    first_hour = (time_s // HOUR_S).astype(np.int64)
    pieces = np.ceil(end_s / HOUR_S).astype(np.int64) - first_hour
    row = np.repeat(np.arange(len(time_s)), pieces)
    hour = first_hour[row] + np.arange(len(row)) - (np.cumsum(pieces) - pieces)[row]
    piece_s = np.minimum(end_s[row], (hour + 1) * HOUR_S) - np.maximum(time_s[row], hour * HOUR_S)
    is_new = np.diff(hour, prepend=-1) > 0
    hours, slot = hour[is_new], is_new.cumsum() - 1

    def total(per_second: Floats | Flags) -> Floats:
        known = np.where(np.isnan(per_second), 0, per_second)
        return np.bincount(slot, known[row] * piece_s).astype(float)

    measured = ~np.isnan(kwh)
    return Hours(
        start_s=hours * HOUR_S,
        energy_kwh=total(kwh / length_s),
        coverage=np.minimum(total(measured) / HOUR_S, 1),
        temp_c=ratio(total(temp_c), total(~np.isnan(temp_c))),
        spread=total(measured & (length_s > _LONGEST_HOUR_S)) > 0,
        spread_over_days=np.zeros(len(hours), dtype=bool),
    )
