"""Works out a pump's next 168 hours, in the same way as the operator does a feeder's."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.arrays import Floats
from heatcast.core.message import Forecast
from heatcast.core.terminal import table
from heatcast.core.timestamps import iso, parse_time
from heatcast.core.weather_message import OutlookMessage
from heatcast.forecast.base.calendar import index_in_year
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.from_messages import hourly_outlook
from heatcast.forecast.hourly.loads import Loads


class Lookup:
    """Looks a pump's load up in its forecast's response, for any hours and weather."""

    def __init__(self, forecast: Forecast) -> None:
        assert forecast.response is not None
        site = forecast.response.site
        first_month = index_in_year(forecast.months[0].month)
        monthly_c = np.array([site.normal_c, site.sd_c])[:, np.arange(12) - first_month]
        self.zone = ZoneInfo(site.timezone)
        self._normals = week.MonthlyNormals(*monthly_c)
        self._loads = Loads.of_response(forecast.response)
        if (share := forecast.response.present_share) is not None:
            self._loads = self._loads.scaled(*np.full((2, 1), share))

    def hours(
        self, first_s: int, outlook: week.HourlyOutlook | None, hours: int = week.WEEK_HOURS
    ) -> tuple[Floats, week.Week]:
        """Return the temperatures around the hours from `first_s`, and the pump's load in them."""
        temp_c, sd_c = week.temperatures(first_s, self._normals, outlook, hours)
        local = week.local_hours(first_s, self.zone, hours)
        return temp_c, week.week(self._loads, *local, temp_c, sd_c)

    def mean_kw(
        self, first_s: int, outlook: week.HourlyOutlook | None, hours: int
    ) -> tuple[Floats, Floats]:
        """Return what `hours` does, but only the mean of the load."""
        temp_c, sd_c = week.temperatures(first_s, self._normals, outlook, hours)
        local = week.local_hours(first_s, self.zone, hours)
        return temp_c, week.mean_week_kw(self._loads, *local, temp_c, sd_c)


def own_week(forecast: Forecast, outlook: OutlookMessage | None) -> list[week.Hour]:
    """Return the week that starts at the first whole hour after the forecast's issue."""
    lookup = Lookup(forecast)
    first_s = hour_of(parse_time(forecast.issued_at)[0]) + HOUR_S
    temp_c, coming = lookup.hours(
        first_s, hourly_outlook(outlook, lookup.zone) if outlook else None
    )
    times = [iso(first_s + HOUR_S * hour) for hour in range(week.WEEK_HOURS)]
    kw = np.round([coming.mean_kw, coming.p10_kw, coming.p90_kw], 3).tolist()
    return list(map(week.Hour, times, (week.within_week(temp_c).round(1) + 0.0).tolist(), *kw))


def week_table(hours: list[week.Hour], zone: ZoneInfo) -> str:
    """Return the week as a table for people, in local time."""

    def rows() -> Iterator[list[str]]:
        yield [f"hour in {zone}", "°C", "p10 kW", "mean kW", "p90 kW"]
        for hour in hours:
            start = datetime.fromtimestamp(parse_time(hour.time)[0], zone)
            kw = (f"{value:.2f}" for value in (hour.p10_kw, hour.mean_kw, hour.p90_kw))
            yield [f"{start:%a %Y-%m-%d %H:%M}", f"{hour.temp_c:.1f}", *kw]

    return table(list(rows()), right=range(1, 5))
