"""Fetches MET Norway's Locationforecast, which has nine days ahead and nothing of the past."""

from email.utils import parsedate_to_datetime

from msgspec import Struct

from heatcast.core.weather_message import Moment, OutdoorTemp
from heatcast.weather.place import Fetched, Point
from heatcast.weather.series import Series
from heatcast.weather.server import LONGEST_PAUSE_S, Server

LIMITS = {1: 2}  # All installations of heatcast share twenty calls a second.


class _Details(Struct):
    air_temperature: OutdoorTemp | None = None


class _Instant(Struct):
    details: _Details


class _Data(Struct):
    instant: _Instant


class _Entry(Struct):
    time: Moment
    data: _Data


class _Meta(Struct):
    updated_at: Moment


class _Properties(Struct):
    meta: _Meta
    timeseries: list[_Entry]


class _Forecast(Struct):
    properties: _Properties


class MetNorway:
    provider = "met-norway"

    def __init__(self, server: Server, root: str | None) -> None:
        self.server = server
        self.url = f"{root or 'https://api.met.no'}/weatherapi/locationforecast/2.0/compact"

    def forecast(self, point: Point, fetched: Fetched) -> tuple[Series, float] | None:
        """Return temperatures and their time of issue, or None if the last ones still hold.

        It keeps `fetched` up to date, since the terms forbid asking again before a reply expires.
        """
        if 0 < fetched.expires_s - self.server.clock() <= LONGEST_PAUSE_S:
            return None
        since = {"If-Modified-Since": fetched.last_modified} if fetched.last_modified else None
        query = point.query("lat", "lon", "altitude")
        reply = self.server.get(self.url, query, headers=since)
        try:
            expires_s = parsedate_to_datetime(reply.headers.get("Expires", "")).timestamp()
        except (ValueError, OverflowError):
            expires_s = 0
        now_s = self.server.clock()
        fetched.expires_s = min(expires_s, now_s + LONGEST_PAUSE_S)
        if reply.status == 304:
            return None
        forecast = reply.decoded(_Forecast).properties
        fetched.last_modified = reply.headers.get("Last-Modified")
        series = {
            int(entry.time.timestamp()): temp_c
            for entry in forecast.timeseries
            if (temp_c := entry.data.instant.details.air_temperature) is not None
        }
        return series, min(forecast.meta.updated_at.timestamp(), now_s)
