"""Reads a weather forecast from a table, of daily means or of finer steps."""

from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import iso
from heatcast.core.weather_message import (
    MAX_OUTLOOK_DAYS,
    MAX_OUTLOOK_HOURS,
    OutlookDay,
    OutlookHours,
    OutlookMessage,
)
from heatcast.files.columns import read_numbers, read_times
from heatcast.files.local_times import to_utc
from heatcast.files.table import Table, open_table
from heatcast.files.temperatures import daily_temperatures, refuse_absurd
from heatcast.forecast.calendar import date_of, day_start_s, local_day
from heatcast.forecast.week import HOURS_BEFORE

# The usual names, the likeliest first. Among them are those of Open-Meteo's CSV files.
_TIME_NAMES = ("time", "datetime", "timestamp", "date", "day")
_TEMP_NAMES = (
    *("outdoor_temp_c", "outdoor_temp", "temp_c", "temperature", "temp", "air_temperature"),
    *("temperature_2m", "temperature_2m (°C)", "temperature_2m_mean", "temperature_2m_mean (°C)"),
)
_LONGEST_STEP_S = 6 * HOUR_S  # anything longer is a gap


def read_outlook(
    path: Path, time_name: str | None, temp_name: str | None, zone: ZoneInfo, now_s: float
) -> OutlookMessage:
    """Columns that are not named are looked for. Times without a zone are in `zone`."""
    table, time_name, temp_name = _open(path, time_name, temp_name)
    times = read_times(table, time_name)
    temp_c = read_numbers(table, temp_name).strict()
    known = ~np.isnan(times.strict() + temp_c)
    hours = None
    if np.diff(np.unique(times.values[known])).min(initial=np.inf) <= _LONGEST_STEP_S:
        time_s, _ = to_utc(times.values[known], times.zoned[known], known[known], zone)
        hours, by_day = _by_hour(path, time_s, temp_c[known], zone, now_s)
    else:
        daily = daily_temperatures(table, time_name, temp_name)
        by_day = dict(zip(daily.days.tolist(), daily.temp_c.tolist(), strict=True))
    # Yesterday in UTC is still today further west.
    days = [OutlookDay(date_of(day), c) for day, c in by_day.items() if day >= now_s // 86400 - 1]
    if not days:
        raise InputFileError(f"{path} has only past dates, or no whole day, so it is no outlook")
    return OutlookMessage(
        1, datetime.fromtimestamp(int(now_s), UTC), days[:MAX_OUTLOOK_DAYS], hours
    )


def _open(path: Path, time_name: str | None, temp_name: str | None) -> tuple[Table, str, str]:
    temp_names = [temp_name] if temp_name else _TEMP_NAMES
    problems = []
    for temp in temp_names:
        try:
            table = open_table(path, [temp])
        except InputFileError as error:
            problems.append(str(error))
            continue
        if table.has(temp):
            break
    else:
        problem = problems[0] if problems else f"{path} has no column {temp_names[0]!r}"
        raise InputFileError(f"{problem}. --temp-column names the temperatures")
    if not (time := time_name or next(filter(table.has, _TIME_NAMES), None)):
        raise InputFileError(
            f"{path}: name the times with --time-column; its columns are {', '.join(table.header)}"
        )
    return table, time, temp


def _by_hour(
    path: Path, time_s: Floats, temp_c: Floats, zone: ZoneInfo, now_s: float
) -> tuple[OutlookHours | None, dict[int, float]]:
    """The temperature at each whole hour that is in no gap, and the means of the days."""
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
