"""Finds the days whose values a meter system has made up: flat ones, and copies of earlier ones."""

from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Flags, Floats, in_runs, run_starts
from heatcast.forecast.base.history import History

_STANDBY_KW = 0.06  # Standby is rightly flat, and the same each day.
_FLAT_SHARE = 0.01  # No pump holds its load this steady for a day.
_ROUNDING_KW = 0.0011
_LAGS_DAYS = (7, 364, 365)  # A daily total is estimated from that of so many days before.
# So many days in a row repeat earlier ones only by a fault. Whole kWh often do so by chance.
_COPIED_DAYS_OF_HOURS, _COPIED_TOTALS = 2, 7
_TWO_LEVEL_DAYS = 3  # One such day may be a real change of load.
_STUCK_FACTOR = 1.1  # No estimate lies this far above the pump's highest other day.
_LEAST_SOUND_DAYS = 14  # With fewer, even flat totals say more than the fleet's prior does.
_MILD_C = (12, 24)  # In between, a timer alone may give the same day again and again.
# Two days differ in this weighted sum of their hours unless all hours are the same.
_HOUR_WEIGHTS = np.sqrt(np.arange(2, 26) + np.pi)


class Estimates(NamedTuple):
    """Flags each day of a history."""

    spread: Flags  # Its hours are all alike, so only its total may be real.
    flat: Flags  # Its total is that of the day before too.
    copied: Flags
    replaceable: bool  # Enough other days show how the pump runs in demanding weather.


def estimates(history: History, felt_c: Floats) -> Estimates:
    """Return the days that are spread evenly, flat or copied."""
    kwh, hourly_kw = history.daily_kwh, history.hourly_kw
    running = kwh > 24 * _STANDBY_KW
    has_hours = np.isfinite(history.peak_kw)
    range_kw = history.peak_kw - np.fmin.reduce(hourly_kw, axis=1)
    # Totals for the days of another time zone give each local day two levels.
    steady = np.abs(hourly_kw[:, 1:] - hourly_kw[:, :-1]) <= _ROUNDING_KW
    two_levels = steady.view(np.uint8).sum(axis=1, dtype=np.uint8) >= 22
    alike = range_kw <= _FLAT_SHARE * kwh / 24 + _ROUNDING_KW
    above_standby = two_levels & (hourly_kw.min(axis=1) > _STANDBY_KW)
    spread = running & (alike | in_runs(above_standby | alike, _TWO_LEVEL_DAYS, running))
    # Where totals are the rule, the idle days and the odd ones between them are totals too.
    is_the_rule = 2 * np.count_nonzero(spread) > np.count_nonzero(running)
    if is_the_rule:
        spread |= has_hours & (np.convolve(two_levels | alike, np.ones(7))[3:-3] >= 4)
    demanding = running & ((felt_c < _MILD_C[0]) | (felt_c > _MILD_C[1]))
    tolerance_kwh = 1e-8 + 1e-6 * np.abs(kwh)

    def repeats(lag: int) -> Flags:
        flags = np.zeros(len(kwh), dtype=bool)
        flags[lag:] = np.abs(kwh[lag:] - kwh[:-lag]) <= tolerance_kwh[:-lag]
        return flags

    same, totals = repeats(1), running & ~has_hours
    flat = in_runs(same & spread, _COPIED_DAYS_OF_HOURS, demanding)
    flat |= in_runs(same & totals, _COPIED_TOTALS - 1, demanding)
    flat[:-1] |= flat[1:]  # The first of them has no like day before it.

    sums = (np.where(np.isnan(hourly_kw), 0, hourly_kw) * _HOUR_WEIGHTS).sum(axis=1)
    order = sums.argsort(kind="stable")
    seen = np.ones(len(kwh), dtype=bool)
    seen[order[run_starts(sums[order])]] = False
    copied = in_runs(seen & has_hours & running & ~spread, _COPIED_DAYS_OF_HOURS, demanding)
    for lag in _LAGS_DAYS if np.count_nonzero(totals) >= _COPIED_TOTALS else ():
        copied |= in_runs(repeats(lag) & totals, _COPIED_TOTALS, demanding)
    # A stuck heater is flat too, and to set it aside could hide an overload.
    others = ~(flat | copied)
    too_high = (
        flat
        & (kwh > _STUCK_FACTOR * kwh[others & running].max(initial=0))
        & ((others & running).any() and not is_the_rule)
    )
    replaceable = np.count_nonzero(others & demanding) >= _LEAST_SOUND_DAYS
    return Estimates(spread & ~flat, flat & ~too_high, copied & ~flat, bool(replaceable))
