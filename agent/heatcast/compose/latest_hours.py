"""Compares a meter's latest hours with its forecast. No gateway's message holds any of this."""

from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.compose.inputs import Inputs
from heatcast.compose.own_week import Lookup
from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.arrays import Floats
from heatcast.core.message import Forecast
from heatcast.forecast.base.calendar import day_starts_s
from heatcast.forecast.base.history import History
from heatcast.forecast.hourly.correction import (
    PAST_HOURS,
    STALE_AFTER_H,
    Correction,
    carried_on_kw,
)
from heatcast.forecast.hourly.week import HOURS_BEFORE, HourlyOutlook, local_times, within_week

_PAST_DAYS = (PAST_HOURS + STALE_AFTER_H + HOURS_BEFORE) // 24 + 1


def latest_correction(
    forecast: Forecast, inputs: Inputs, outlook: HourlyOutlook | None
) -> Correction | None:
    """Return the correction of the coming hours, or None if the readings are stale or flawed.

    The `inputs` are those of the forecast, and must have been screened.
    """
    misses = latest_misses(forecast, inputs, outlook)
    return Correction(misses.end_s, carried_on_kw(misses.kw), misses.temp_c) if misses else None


class Misses(NamedTuple):
    """Holds a meter's readings less its forecast, in the `PAST_HOURS` up to its last reading."""

    end_s: int
    kw: Floats  # NaN is a gap
    temp_c: Floats  # in the last `HOURS_BEFORE`; NaN if it has read no temperatures


def latest_misses(
    forecast: Forecast, inputs: Inputs, outlook: HourlyOutlook | None
) -> Misses | None:
    """Return the latest misses. The last hours' load depends a little on the `outlook` too."""
    if any(finding.ongoing for finding in inputs.past.findings):
        return None
    zone, issue_hour_s = inputs.place.zone, hour_of(inputs.issued_s)
    history = inputs.past.history.between(inputs.today - _PAST_DAYS, inputs.today + 1)
    kw = _read_kw(history, zone, issue_hour_s, PAST_HOURS + STALE_AFTER_H)
    is_read = np.isfinite(kw[::-1][: STALE_AFTER_H + 1])
    if not is_read.any():
        return None
    age_h = int(is_read.argmax())
    end_s = issue_hour_s - HOUR_S * age_h
    measured = measured_outlook(forecast, history, zone)
    temp_c, expected_kw = Lookup(forecast).mean_kw(
        end_s - HOUR_S * PAST_HOURS, _joined(measured, outlook), PAST_HOURS
    )
    return Misses(
        end_s,
        kw[STALE_AFTER_H - age_h :][:PAST_HOURS] - expected_kw,
        within_week(temp_c)[-HOURS_BEFORE:] + (0 if measured else np.nan),
    )


def measured_outlook(forecast: Forecast, history: History, zone: ZoneInfo) -> HourlyOutlook | None:
    """Return the daily means that a device read, as an exact outlook for the open air."""
    known = ~np.isnan(history.temp_c)
    if not known.any():
        return None
    # Against a climate record, the site's offset is its sensor's, and no part of the weather.
    bias_c = forecast.basis.site_offset_c if forecast.basis.climate == "file" else 0
    starts_s = day_starts_s(history.span, zone)[known]
    time_s = np.add.outer(starts_s, [0.5 * HOUR_S, 23.5 * HOUR_S]).ravel()
    return HourlyOutlook(time_s[-1], time_s, history.temp_c[known].repeat(2) - bias_c, (0,))


def _read_kw(history: History, zone: ZoneInfo, end_s: int, hours: int) -> Floats:
    """Return the load in so many hours before `end_s`, with NaN for gaps."""
    day, hour = local_times(end_s - HOUR_S * hours, zone, hours)
    row = day - history.first_day
    row[(row < 0) | (day >= history.end_day)] = -1
    return np.asarray(np.concatenate([history.hourly_kw, np.full((1, 24), np.nan)])[row, hour])


def _joined(measured: HourlyOutlook | None, outlook: HourlyOutlook | None) -> HourlyOutlook | None:
    """Return the measured temperatures, and after them the outlook's."""
    if measured is None or outlook is None:
        return measured or outlook
    later = outlook.time_s > measured.time_s[-1]
    return replace(
        measured,
        time_s=np.append(measured.time_s, outlook.time_s[later]),
        temp_c=np.append(measured.temp_c, outlook.temp_c[later]),
    )
