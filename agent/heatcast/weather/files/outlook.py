"""Reads a weather forecast from a table, of daily means or of finer steps."""

from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import iso
from heatcast.core.units import OUTDOOR_TEMP
from heatcast.core.weather_message import (
    MAX_OUTLOOK_DAYS,
    MAX_OUTLOOK_HOURS,
    OutlookDay,
    OutlookHours,
    OutlookMessage,
)
from heatcast.forecast.base.calendar import date_of, day_start_s, local_day
from heatcast.forecast.hourly.week import HOURS_BEFORE
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.columns.numbers import read_quantity
from heatcast.tables.formats.opening import open_table
from heatcast.tables.time.find_times import Timed, find_times
from heatcast.tables.time.local_times import refuse_absurd_times, to_utc
from heatcast.weather.files.climate import daily_temperatures, refuse_absurd

# These are the usual names, the likeliest first. Among them are those of Open-Meteo's CSV files.
_TIME_NAMES = ("time", "datetime", "timestamp", "date", "day")
_TEMP_NAMES = (
    *("outdoor_temp", "temp", "temperature", "air_temperature"),
    *("temperature_2m", "temperature_2m_mean"),
)
_LONGEST_STEP_S = 6 * HOUR_S  # Anything longer is a gap.


def read_outlook(
    path: Path,
    time_name: str | None,
    temp_name: str | None,
    zone: ZoneInfo,
    now_s: float,
    encoding: str = DEFAULT_ENCODING,
) -> OutlookMessage:
    """Return the outlook in a table, looking for the columns that are not named.

    Times without a zone are in `zone`.
    """
    timed, temp_name = _open(path, time_name, temp_name, zone, encoding)
    clocks = timed.times.read_all()
    timed.times.refuse_unreadable()
    temp_c = read_quantity(timed.table, temp_name, OUTDOOR_TEMP)
    known = ~np.isnan(clocks.clock_s + temp_c)
    clocks, temp_c = clocks.only(known), temp_c[known]
    refuse_absurd_times(clocks)
    hours = None
    if np.diff(np.unique(clocks.time_s)).min(initial=np.inf) <= _LONGEST_STEP_S:
        hours, by_day = _by_hour(path, to_utc(clocks, zone), temp_c, zone, now_s)
    else:
        daily = daily_temperatures(path, clocks, temp_c, zone)
        by_day = dict(zip(daily.days.tolist(), daily.temp_c.tolist(), strict=True))
    # Yesterday in UTC is still today further west.
    days = [OutlookDay(date_of(day), c) for day, c in by_day.items() if day >= now_s // 86400 - 1]
    if not days:
        raise InputFileError(f"{path} has only past dates, or no whole day, so it is no outlook")
    return OutlookMessage(
        1, datetime.fromtimestamp(int(now_s), UTC), days[:MAX_OUTLOOK_DAYS], hours
    )


def _open(
    path: Path, time_name: str | None, temp_name: str | None, zone: ZoneInfo, encoding: str
) -> tuple[Timed, str]:
    names = [temp_name] if temp_name else _TEMP_NAMES
    try:
        table = open_table(path, *([name] for name in names), encoding=encoding)
        temp_name = next(filter(table.has, names), names[0])
        taken = [table.index(temp_name)]
    except InputFileError as error:
        raise InputFileError(f"{error}. --temp-column names the temperatures") from error
    if not (time_name := time_name or next(filter(table.has, _TIME_NAMES), None)):
        raise InputFileError(
            f"{path}: name the times with --time-column; its columns are {', '.join(table.header)}"
        )
    return find_times(table, taken, time_name, zone), temp_name


def _by_hour(
    path: Path, time_s: Floats, temp_c: Floats, zone: ZoneInfo, now_s: float
) -> tuple[OutlookHours | None, dict[int, float]]:
    """Return the °C at each whole hour that is in no gap, and the means of the days."""
    time_s, temp_c = np.unique(np.column_stack([time_s, temp_c]), axis=0).T
    if len(twice := time_s[1:][np.diff(time_s) == 0]):
        raise InputFileError(f"{path} has two temperatures for {iso(twice[0])}")
    refuse_absurd(path, temp_c, lambda row: iso(time_s[row]))
    first_s = HOUR_S * np.ceil(max(time_s[0], now_s - HOURS_BEFORE * HOUR_S) / HOUR_S)
    hours_s = np.arange(first_s, min(time_s[-1] + 1, now_s + MAX_OUTLOOK_DAYS * 86400), HOUR_S)
    after_s = time_s[np.searchsorted(time_s, hours_s)]
    before_s = time_s[np.searchsorted(time_s, hours_s, side="right") - 1]
    outside_gaps = after_s - before_s <= _LONGEST_STEP_S
    hourly_c = np.where(outside_gaps, np.interp(hours_s, time_s, temp_c).round(1), np.nan)

    by_day = {}
    for day in sorted({local_day(each, zone) for each in hours_s.tolist()}):
        in_day = (hours_s >= day_start_s(day, zone)) & (hours_s < day_start_s(day + 1, zone))
        # Steps of six hours end at 18:00. With more missing, the mean would lean to day or night.
        if (in_day & outside_gaps).sum() > 18:
            by_day[day] = round(float(hourly_c[in_day & outside_gaps].mean()), 1)
    values = [None if np.isnan(c) else c for c in hourly_c[:MAX_OUTLOOK_HOURS].tolist()]
    return OutlookHours(datetime.fromtimestamp(first_s, UTC), values), by_day
