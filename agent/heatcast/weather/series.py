"""Checks a service's temperatures, and shapes them into outlooks and records."""

from datetime import UTC, datetime

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.weather_message import (
    MAX_OUTLOOK_HOURS,
    MAX_RECORD_DAYS,
    OutlookDay,
    OutlookHours,
    OutlookMessage,
    RecordMessage,
)
from heatcast.forecast.base.calendar import date_of, day_of
from heatcast.forecast.hourly.from_messages import recorded_days
from heatcast.weather.place import Point
from heatcast.weather.server import WeatherError

# An outlook keeps this many past days. They span a building's memory, and an archive's delay.
PAST_DAYS = 7
_LONGEST_STEP_S = 6 * HOUR_S  # Anything longer is a gap.
_LEAST_AHEAD_S = 3 * 86400  # A shorter outlook is worth less than yesterday's whole one.
_SPIKE_C = 25  # No weather lies this far from both of its neighbouring hours, or days.

Series = dict[int, float]  # °C by seconds since 1970, or by day


def refuse_spikes(series: Series) -> None:
    """Raise WeatherError for a temperature that lies far from both of its neighbours."""
    steps_c = np.diff([series[key] for key in sorted(series)])
    up, down = steps_c > _SPIKE_C, steps_c < -_SPIKE_C
    if (up[:-1] & down[1:]).any() or (down[:-1] & up[1:]).any():
        raise WeatherError(f"a temperature lies over {_SPIKE_C} °C from both of its neighbours")


def outlook_from(
    fresh: Series, issued_s: float, now_s: float, point: Point, earlier: OutlookMessage | None
) -> OutlookMessage:
    """Return an outlook of the unbroken run of hours around the present.

    The hours that have passed are taken from `earlier`.
    """
    refuse_spikes(fresh)
    series = {time_s: c for time_s, c in fresh.items() if time_s % HOUR_S == 0}
    if series and earlier and earlier.hours and now_s - earlier.issued_at.timestamp() < 86400:
        start_s, end_s = int(earlier.hours.start.timestamp()), min(*series, now_s)
        for index, temp_c in enumerate(earlier.hours.outdoor_temp_c):
            if temp_c is not None and start_s + HOUR_S * index < end_s:
                series[start_s + HOUR_S * index] = temp_c

    oldest_s = now_s - PAST_DAYS * 86400
    time_s = np.array(sorted(t for t in series if 0 <= t - oldest_s < MAX_OUTLOOK_HOURS * HOUR_S))
    for run_s in np.split(time_s, np.flatnonzero(np.diff(time_s) > _LONGEST_STEP_S) + 1):
        if len(run_s) and run_s[0] <= now_s + 86400 and run_s[-1] >= now_s + _LEAST_AHEAD_S:
            break
    else:
        raise WeatherError("the reply lacks temperatures for the next three days")

    hours_s = np.arange(run_s[0], run_s[-1] + 1, HOUR_S)
    hourly_c = np.interp(hours_s, run_s, [series[t] for t in run_s.tolist()])
    day = (hours_s + point.offset_s) // 86400
    whole_days = [each for each in np.unique(day) if (day == each).sum() == 24]
    return OutlookMessage(
        schema=1,
        issued_at=_moment(issued_s),
        days=[
            OutlookDay(date_of(d), round(float(hourly_c[day == d].mean()), 1)) for d in whole_days
        ],
        hours=OutlookHours(_moment(hours_s[0]), [series.get(t) for t in hours_s.tolist()]),
    )


def past_days(outlook: OutlookMessage, today: int) -> Series:
    """Return an outlook's daily mean °C for the days before `today`."""
    by_day = {day_of(each.date): each.outdoor_temp_c for each in outlook.days}
    return {day: temp_c for day, temp_c in by_day.items() if day < today}


def days_in(record: RecordMessage | None) -> Series:
    """Return a record's daily mean °C by day, which is empty if there is no record."""
    if record is None:
        return {}
    days, temp_c = recorded_days(record)
    return dict(zip(days.tolist(), temp_c.tolist(), strict=True))


def extended(record: RecordMessage | None, days: Series, provider: str) -> RecordMessage | None:
    """Return the record with these days added, or put in place of its own."""
    if not days:
        return record
    known = days_in(record) | days
    end = max(known) + 1
    start = max(min(known), end - MAX_RECORD_DAYS)
    providers = sorted({provider, *(record.providers if record else ())})
    return RecordMessage(
        1, date_of(start), [known.get(day) for day in range(start, end)], providers
    )


def _moment(time_s: float) -> datetime:
    return datetime.fromtimestamp(int(time_s), UTC)
