"""Fetches Open-Meteo's forecast, its seasonal outlook and its archive of past days."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Annotated

from msgspec import Meta, Struct

from heatcast.core.weather_message import OutdoorTemp, OutlookMonth
from heatcast.forecast.base.calendar import date_of, day_of
from heatcast.weather.place import Fetched, Point
from heatcast.weather.series import PAST_DAYS, Series, refuse_spikes
from heatcast.weather.server import Server, WeatherError

# These are nine tenths of the free hosts' calls a minute, an hour and a day. That also keeps within
# the month's limit.
FREE_LIMITS = {60: 540, 3600: 4500, 86400: 9000}
_SUBDOMAINS = {"forecast": "api", "seasonal": "seasonal-api", "archive": "archive-api"}
_FORECAST_DAYS = 16


class _Hourly(Struct):
    time: list[str]  # without seconds, so msgspec cannot read them
    temperature_2m: list[OutdoorTemp | None]


class _Daily(Struct):
    time: list[date]
    temperature_2m_mean: list[OutdoorTemp | None]


class _Monthly(Struct):
    time: Annotated[list[date], Meta(max_length=12)]
    temperature_2m_anomaly: list[Annotated[float, Meta(ge=-15, le=15)] | None]


class _Forecast(Struct):
    hourly: _Hourly
    utc_offset_seconds: int = 0


class _Archive(Struct):
    daily: _Daily


class _Seasonal(Struct):
    monthly: _Monthly


class OpenMeteo:
    """Fetches weather from Open-Meteo.

    `root` is the URL of a self-hosted server. Customers have hosts of their own.
    """

    provider = "open-meteo"

    def __init__(self, server: Server, root: str | None, customer: bool) -> None:
        self.server = server
        self._root = root
        self._prefix = "customer-" if customer else ""

    def url(self, api: str) -> str:
        root = self._root or f"https://{self._prefix}{_SUBDOMAINS[api]}.open-meteo.com"
        return f"{root}/v1/{api}"

    def forecast(self, point: Point, _fetched: Fetched) -> tuple[Series, float] | None:
        """Return hourly °C, and the present as their time of issue, since the reply has none."""
        days = {"past_days": PAST_DAYS, "forecast_days": _FORECAST_DAYS}
        query = _place(point) | days | {"hourly": "temperature_2m", "timezone": "GMT"}
        reply = self.server.get(self.url("forecast"), query).decoded(_Forecast)
        try:
            times = [datetime.fromisoformat(f"{text}Z") for text in reply.hourly.time]
        except ValueError:
            raise WeatherError("the reply has a time that cannot be read") from None
        times_s = [int(time.timestamp()) - reply.utc_offset_seconds for time in times]
        return _known(times_s, reply.hourly.temperature_2m), self.server.clock()

    def archive(self, point: Point, first_day: int, last_day: int) -> Series:
        """Return the mean °C of these local days."""
        dates = {"start_date": date_of(first_day), "end_date": date_of(last_day)}
        query = _place(point) | dates | {"daily": "temperature_2m_mean", "timezone": "auto"}
        calls = max(1, (last_day + 1 - first_day) / 140)  # for one variable, by their formula
        daily = self.server.get(self.url("archive"), query, calls).decoded(_Archive).daily
        series = _known(list(map(day_of, daily.time)), daily.temperature_2m_mean)
        refuse_spikes(series)
        return {day: temp_c for day, temp_c in series.items() if first_day <= day <= last_day}

    def seasonal(self, point: Point) -> list[OutlookMonth]:
        """Return the months' anomalies only, since the model's temperatures keep its bias."""
        query = _place(point) | {"monthly": "temperature_2m_anomaly", "timezone": "GMT"}
        monthly = self.server.get(self.url("seasonal"), query).decoded(_Seasonal).monthly
        series = _known(list(map(day_of, monthly.time)), monthly.temperature_2m_anomaly)
        return [OutlookMonth(date_of(day), anomaly_c) for day, anomaly_c in series.items()]


def _place(point: Point) -> dict[str, object]:
    return point.query("latitude", "longitude", "elevation")


def _known(keys: Sequence[int], values: Sequence[float | None]) -> Series:
    if len(keys) != len(values):
        raise WeatherError(f"the reply has {len(values)} temperatures for {len(keys)} times")
    series = {key: value for key, value in zip(keys, values, strict=True) if value is not None}
    if not series:
        raise WeatherError("the reply has no temperatures")
    return series
