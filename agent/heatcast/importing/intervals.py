"""Works out which span of time each row of a series stands for."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from heatcast import units
from heatcast.errors import InputFileError
from heatcast.forecast.arrays import Floats
from heatcast.importing.series import Series
from heatcast.ingest.power import MAX_HOLD_S

_LONGEST_S = 25 * 3600
_NEIGHBOURS = 6
_JITTER = 1.2
# Home Assistant marks outages as `unavailable`, so a long silence there is a steady value.
_CHANGES_ONLY_HOLD_S = 24 * 3600


def row_spans_s(
    series: Series, stamps_end: bool, interval_s: float | None
) -> tuple[Floats, Floats]:
    """Each row's start and end. A missing row stays a gap; the rows around it do not stretch."""
    time_s = -series.time_s[::-1] if stamps_end else series.time_s
    gap_s = np.diff(time_s, append=np.inf)
    usual_s = np.full(len(time_s), interval_s) if interval_s else _usual_s(series, gap_s[:-1])
    limit_s = _JITTER * usual_s
    if series.mapping.signal == units.POWER and not interval_s:
        regular = np.mean(np.abs(gap_s[:-1] / usual_s[:-1] - 1) < _JITTER - 1) >= 0.8
        if series.changes_only or not regular:
            limit_s = np.maximum(
                limit_s, _CHANGES_ONLY_HOLD_S if series.changes_only else MAX_HOLD_S
            )
    far_s = time_s + np.where(gap_s <= limit_s, gap_s, usual_s)
    return (-far_s[::-1], series.time_s) if stamps_end else (time_s, far_s)


def _usual_s(series: Series, gap_s: Floats) -> Floats:
    """The usual distance around each row, which may change within a file."""
    name, electric = series.mapping.column, series.mapping.signal in units.ELECTRIC_SIGNALS
    if not electric and not len(gap_s):
        return np.ones(1)
    if not len(gap_s):
        raise InputFileError(
            f"column {name!r} has one row, so its interval is unknown; give --interval"
        )
    overall_s = float(np.quantile(gap_s, 0.25, method="lower"))
    if electric and overall_s > _LONGEST_S:
        raise InputFileError(
            f"the rows of {name!r} are {overall_s / 86400:.0f} days apart; the limit is one day"
        )
    # A run of equal distances is a cadence. Anywhere else, a long distance is missing rows.
    padded_s = np.pad(np.append(gap_s, gap_s[-1]), _NEIGHBOURS, mode="reflect")
    windows = sliding_window_view(padded_s, _NEIGHBOURS + 1)
    shortest_s, longest_s = windows.min(axis=1), windows.max(axis=1)
    steady = (longest_s <= _JITTER * shortest_s) & (longest_s <= _LONGEST_S)
    cadence_s = np.where(steady, np.median(windows, axis=1), np.nan)
    usual_s = np.fmax.reduce(sliding_window_view(cadence_s, _NEIGHBOURS + 1), axis=1)
    return np.where(np.isnan(usual_s), min(overall_s, _LONGEST_S), usual_s)
