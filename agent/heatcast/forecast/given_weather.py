"""Turns weather messages into the arrays that the maths takes."""

from datetime import UTC, datetime, time, tzinfo

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats, Ints
from heatcast.core.weather_message import OutlookMessage, RecordMessage
from heatcast.forecast.calendar import day_of
from heatcast.forecast.week import HourlyOutlook

# With fewer days, a record's normals are mostly the weather of its own few years.
MIN_CLIMATE_DAYS = 3 * 365


def hourly_outlook(message: OutlookMessage, zone: tzinfo = UTC) -> HourlyOutlook:
    """An outlook without hours has each day's mean from that day's start to its end."""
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
    """The days that a record has, and their means."""
    index, temp_c = _known(record.outdoor_temp_c)
    return day_of(record.start) + index, temp_c


def _known(values: list[float | None]) -> tuple[Ints, Floats]:
    numbers = np.array(values, dtype=float)
    index = np.flatnonzero(~np.isnan(numbers))
    return index, numbers[index]
