"""Finds the single rows that cannot be true, for an import and for a dataset alike.

Each fault is named by its cause in `core.findings.CAUSES`. The thresholds are rules of thumb.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from heatcast.config.schema import Place
from heatcast.core import units
from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats, run_starts
from heatcast.core.timestamps import DAY_S
from heatcast.readings import limits
from heatcast.readings.hours.intervals import TimedRows

_PLACEHOLDER = "placeholder"
_REAL_SHARE = 0.01  # High hours that are more frequent than this are part of the pump's use.
_REAL_HOURS = 4  # So are this many in a row.
_LEAST_EXPORT_ROWS = 3
_DARK_EXPORT = 1 / 3  # Solar export lies in the dark at most this often, compared with all rows.
_LEAST_DRAWING_SHARE = 0.25  # A meter that draws more seldom than this has its sign reversed.


class Meter(NamedTuple):
    """Describes what a series of readings belongs to."""

    id: str
    place: Place | None
    max_kw: float
    max_kw_is_given: bool  # Otherwise it is a default, which a large pump may really exceed.
    whole_feeder: bool = False


class Screened(NamedTuple):
    """Holds rows as they were read, and what is left of them."""

    rows: TimedRows
    values: Floats  # NaN where a row is a gap
    faults: dict[str, Flags]  # by cause

    @property
    def sound(self) -> TimedRows:
        return self.rows._replace(values=self.values).only(~np.isnan(self.values))


class LoadRules(NamedTuple):
    """Holds what one meter's load can be."""

    max_kw: float
    spike_kw: float  # More than this is a glitch, and less may be real even above `max_kw`.
    exports: bool  # Its negative rows are solar export.
    is_net: bool  # Its export stays negative.

    def screen(self, rows: TimedRows) -> Screened:
        """Judge rows of mean power in kW. While a pump's meter exports, it draws nothing."""
        kw = rows.values
        negative = kw < -limits.METER_NOISE_KW
        most_export_kw = min(self.max_kw, self.spike_kw) if self.is_net else self.max_kw
        export = negative & self.exports & (kw >= -most_export_kw)
        spike = kw > self.spike_kw
        faults = {
            "export": export & (not self.is_net),
            "negative": negative & ~export,
            "spike": spike,
            "over_limit": (kw > self.max_kw) & ~spike,
        }
        gap = faults["negative"] | spike | faults["over_limit"]
        sound_kw = np.where(export & self.is_net, kw, np.maximum(kw, 0))
        return Screened(rows, np.where(gap, np.nan, sound_kw), faults)


def screen_range(signal: str, rows: TimedRows) -> Screened:
    """Judge the rows of a counter, a temperature or another channel by its range."""
    low, high = limits.real_range(signal, math.inf)
    odd = (rows.values < low) | (rows.values > high)
    cause = "negative" if signal == units.COUNTER else "out_of_range"
    faults = {cause: odd}
    if signal == units.OUTDOOR_TEMP:
        faults[_PLACEHOLDER] = _placeholders(rows.start_s, np.where(odd, np.nan, rows.values))
    return Screened(
        rows, np.where(odd | faults.get(_PLACEHOLDER, False), np.nan, rows.values), faults
    )


def _placeholders(time_s: Floats, temp_c: Floats) -> Flags:
    """Flag every row of a value to which the temperature leaps."""
    if not (leaps := np.abs(np.diff(temp_c)) > limits.LEAP_C).any():
        return np.zeros(len(temp_c), dtype=bool)
    leaps &= np.diff(time_s) <= limits.LEAP_WITHIN_S
    before, after = temp_c[:-1][leaps], temp_c[1:][leaps]
    leapt_c = np.append(
        before[limits.is_placeholder(before, after)], after[limits.is_placeholder(after, before)]
    )
    return np.isin(temp_c, leapt_c)


class LoadSurvey:
    """Learns a meter's `LoadRules` from its own rows. It keeps one value an hour."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._peaks: list[Floats] = []  # each [hour, highest kW]
        # Each is [rows, seconds, seconds in the dark].
        self._all, self._negative = np.zeros(3), np.zeros(3)

    def see(self, rows: TimedRows) -> None:
        """Take the next rows of mean power in kW, none of which is NaN."""
        if not len(rows.values):
            return
        hour = np.floor(rows.start_s / HOUR_S)
        first = run_starts(hour)
        kw = np.abs(rows.values) if self._meter.whole_feeder else rows.values
        if len(first) < len(hour):
            hour, kw = hour[first], np.maximum.reduceat(kw, first)
        self._peaks.append(np.array([hour, kw]))
        length_s = rows.end_s - rows.start_s
        if not (negative := rows.values < -limits.METER_NOISE_KW).any():
            self._all += len(length_s), length_s.sum(), length_s.sum() / 2
            return
        dark = _is_dark((rows.start_s + rows.end_s) / 2, self._meter.place)
        counts = np.array([np.ones(len(dark)), length_s, length_s * dark])
        self._all += counts.sum(axis=1)
        self._negative += counts[:, negative].sum(axis=1)

    def rules(self) -> LoadRules:
        """Return the rules for the rows that were seen."""
        meter = self._meter
        spike_kw = meter.max_kw if meter.max_kw_is_given else self._spike_kw()
        (_, all_s, all_dark_s), (rows, negative_s, dark_s) = self._all, self._negative
        exports = bool(
            (meter.place or meter.whole_feeder)
            and rows >= (1 if meter.whole_feeder else _LEAST_EXPORT_ROWS)
            and dark_s / negative_s <= _DARK_EXPORT * all_dark_s / all_s
            and negative_s <= (1 - _LEAST_DRAWING_SHARE) * all_s
        )
        return LoadRules(meter.max_kw, spike_kw, exports, meter.whole_feeder)

    def peak_kw(self) -> float:
        """Return the highest load that is no glitch, or 0."""
        peak_kw = np.hstack([np.zeros((2, 0)), *self._peaks])[1]
        return float(peak_kw[peak_kw <= self._spike_kw()].max(initial=0))

    def _spike_kw(self) -> float:
        """Return the load above which hours stand far apart from all the others, or infinity.

        A backup heater is too small a step for that. A large building that starts to heat is not,
        but its hours then come often or in a row, and they vary, as an error code does not.
        """
        hour, peak_kw = np.hstack([np.zeros((2, 0)), *self._peaks])
        if peak_kw.max(initial=0) <= limits.LARGEST_STEP_KW:
            return math.inf
        nameplate_kw = self._meter.place.nameplate_kw if self._meter.place else 0
        sorted_kw = np.sort(peak_kw)[int((1 - limits.MOST_IMPOSSIBLE_SHARE) * (len(hour) - 1)) :]
        known_kw = np.maximum(sorted_kw[:-1], nameplate_kw)
        factor = limits.FEEDER_SPIKE_FACTOR if self._meter.whole_feeder else limits.SPIKE_FACTOR
        reach_kw = np.maximum(factor * known_kw, known_kw + limits.LARGEST_STEP_KW)
        for limit_kw in reach_kw[sorted_kw[1:] > reach_kw].tolist():
            high = peak_kw > limit_kw
            spans_h = hour[high][_REAL_HOURS - 1 :] - hour[high][: 1 - _REAL_HOURS]
            lasts = high.mean() > _REAL_SHARE or (spans_h < _REAL_HOURS).any()
            if not (lasts and len(np.unique(peak_kw[high])) >= _REAL_HOURS):
                return float(limit_kw)
        return math.inf


@dataclass
class FaultShare:
    """Counts the rows that became gaps, beside those that were kept."""

    gaps: int = 0
    kept: int = 0
    gaps_s: float = 0.0
    kept_s: float = 0.0

    def add(self, screened: Screened) -> None:
        # A placeholder is an empty cell, which says nothing against the other rows.
        empty = screened.faults.get(_PLACEHOLDER, False)
        gap, kept = np.isnan(screened.values) & ~np.asarray(empty), ~np.isnan(screened.values)
        # Rows count by their length, since a dataset may hold sound ones summed into hours.
        length_s = np.maximum(screened.rows.end_s - screened.rows.start_s, 1)
        self.gaps += int(gap.sum())
        self.kept += int(kept.sum())
        self.gaps_s += length_s[gap].sum()
        self.kept_s += length_s[kept].sum()

    def is_too_high(self, over_limit: int = 0) -> bool:
        """Return whether so many rows are impossible that the others must be wrong too.

        Far fewer may be `over_limit`, since a wrong unit may leave all of the standby under it.
        """
        if over_limit > limits.tolerated(self.kept):
            return True
        many = self.gaps > min(self.kept, limits.TOLERATED_ROWS)
        return many and self.gaps_s > limits.MOST_IMPOSSIBLE_SHARE * self.kept_s


def _is_dark(time_s: Floats, place: Place | None) -> Flags:
    """Flag the times at which the sun is below the horizon, to within about half an hour."""
    if place is None:
        return np.zeros(len(time_s), dtype=bool)
    days = time_s / DAY_S
    declination = np.radians(-23.44) * np.cos(2 * np.pi * (days + 10) / 365.2422)
    hour_angle = 2 * np.pi * (days + place.longitude / 360 - 0.5)
    return np.asarray(
        np.cos(hour_angle) < -np.tan(np.radians(place.latitude)) * np.tan(declination)
    )
