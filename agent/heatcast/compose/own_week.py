"""A pump's next 168 hours, worked out as the operator works out a feeder's."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.message import Forecast
from heatcast.core.terminal import table
from heatcast.core.timestamps import iso, parse_time
from heatcast.core.weather_message import OutlookMessage
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.from_messages import hourly_outlook
from heatcast.forecast.hourly.loads import Loads


def own_week(forecast: Forecast, outlook: OutlookMessage | None) -> list[week.Hour]:
    """From the first whole hour after the forecast's issue."""
    assert forecast.response is not None
    site = forecast.response.site
    zone = ZoneInfo(site.timezone)
    first_s = hour_of(parse_time(forecast.issued_at)[0]) + HOUR_S
    time_s = week.surrounding_s(first_s)
    from_january = np.roll(
        [site.normal_c, site.sd_c], int(forecast.months[0].month[5:]) - 1, axis=1
    )
    normal_c, normal_sd_c = week.from_months(from_january, time_s)
    hourly = hourly_outlook(outlook, zone) if outlook else None
    temp_c, sd_c = week.expected_temps(time_s, normal_c, normal_sd_c, hourly)
    loads = Loads.of_response(forecast.response)
    coming = week.week(loads, *week.local_hours(first_s, zone), temp_c, sd_c)
    times = [iso(first_s + HOUR_S * hour) for hour in range(week.WEEK_HOURS)]
    kw = np.round([coming.mean_kw, coming.p10_kw, coming.p90_kw], 3).tolist()
    return list(map(week.Hour, times, (week.within_week(temp_c).round(1) + 0.0).tolist(), *kw))


def week_table(hours: list[week.Hour], zone: ZoneInfo) -> str:
    """For people, in local time."""

    def rows() -> Iterator[list[str]]:
        yield [f"hour in {zone}", "°C", "p10 kW", "mean kW", "p90 kW"]
        for hour in hours:
            start = datetime.fromtimestamp(parse_time(hour.time)[0], zone)
            kw = (f"{value:.2f}" for value in (hour.p10_kw, hour.mean_kw, hour.p90_kw))
            yield [f"{start:%a %Y-%m-%d %H:%M}", f"{hour.temp_c:.1f}", *kw]

    return table(list(rows()), right=range(1, 5))
