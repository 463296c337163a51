"""Turns weather messages into the arrays that the maths takes."""

from dataclasses import replace
from datetime import UTC, datetime, time, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats, Ints
from heatcast.core.weather_message import OutlookMessage, RecordMessage
from heatcast.forecast.base.calendar import day_of, local_day
from heatcast.forecast.base.history import History
from heatcast.forecast.hourly.week import HourlyOutlook
from heatcast.forecast.weather.expected import Outlook

# With fewer days, a record's normals are mostly the weather of its own few years.
MIN_CLIMATE_DAYS = 3 * 365


def daily_outlook(message: OutlookMessage, zone: ZoneInfo) -> Outlook:
    """Return an outlook's daily means and its months' anomalies, by local day."""
    by_day = dict(sorted((day_of(day.date), day.outdoor_temp_c) for day in message.days))
    issued_day = local_day(message.issued_at.timestamp(), zone)
    months = {day_of(month.start.replace(day=1)): month.anomaly_c for month in message.months}
    return Outlook(issued_day, np.array(list(by_day)), np.array(list(by_day.values())), months)


def hourly_outlook(message: OutlookMessage, zone: tzinfo = UTC) -> HourlyOutlook:
    """Return an outlook's hourly temperatures. Without hours, each day's mean holds all day."""
    issued_s = message.issued_at.timestamp()
    if message.hours is not None:
        index, temp_c = _known(message.hours.outdoor_temp_c)
        if len(index):
            return HourlyOutlook(issued_s, message.hours.start.timestamp() + HOUR_S * index, temp_c)
    by_time = {
        datetime.combine(day.date, clock, zone).timestamp(): day.outdoor_temp_c
        for day in message.days
        for clock in (time(0, 30), time(23, 30))
    }
    time_s, temp_c = np.array(sorted(by_time.items())).T
    return HourlyOutlook(issued_s, time_s, temp_c)


def recorded_days(record: RecordMessage) -> tuple[Ints, Floats]:
    """Return the days that a climate record has, and their means in °C."""
    index, temp_c = _known(record.outdoor_temp_c)
    return day_of(record.start) + index, temp_c


def with_recorded_temps(history: History, days: Ints, temp_c: Floats, today: int) -> History:
    """Return the history with its missing temperatures before `today` taken from the record."""
    recorded_c = np.full(len(history.days), np.nan)
    inside = (days >= history.first_day) & (days < min(history.end_day, today))
    recorded_c[days[inside] - history.first_day] = temp_c[inside]
    # A sensor may read warm or cold, and the days that are filled in must fit in with its own.
    differences_c = (history.temp_c - recorded_c)[~np.isnan(history.temp_c + recorded_c)]
    offset_c = np.median(differences_c) if len(differences_c) else 0.0
    filled_c = np.where(np.isnan(history.temp_c), recorded_c + offset_c, history.temp_c)
    return replace(history, temp_c=filled_c)


def _known(values: list[float | None]) -> tuple[Ints, Floats]:
    numbers = np.array(values, dtype=float)
    index = np.flatnonzero(~np.isnan(numbers))
    return index, numbers[index]
