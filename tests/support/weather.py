"""A loopback server with the paths and shapes of Open-Meteo and MET Norway."""

import gzip
import json
import math
import random
import threading
from datetime import date, timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from heatcast.core.timestamps import iso
from support import T0

FORECAST, ARCHIVE, SEASONAL = "/v1/forecast", "/v1/archive", "/v1/seasonal"
MET = "/weatherapi/locationforecast/2.0/compact"
_EPOCH = date(1970, 1, 1)


class Request(NamedTuple):
    path: str
    query: dict
    headers: object


class Raw(NamedTuple):
    """A reply as it goes on the wire."""

    status: int = 200
    body: bytes = b""
    headers: dict = {}


def refusal(status, reason, **headers):
    return Raw(status, json.dumps({"error": True, "reason": reason}).encode(), headers)


def archived_c(day):
    """From -5 in January to 19 in July, with some weather."""
    seasons_c = 7 - 12 * math.cos(2 * math.pi * (day - 15) / 365.2425)
    return round(seasons_c + random.Random(day // 3).gauss(0, 3), 1)


def _cooled(temps_c, elevation_m):
    """The mock's own map puts every place at sea level, and 100 m higher is 0.65 °C colder."""
    cooling_c = 0.0065 * float(elevation_m or 0)
    return [None if temp_c is None else round(temp_c - cooling_c, 1) for temp_c in temps_c]


class WeatherServer:
    def __init__(self):
        self.now_s = T0 + 6.5 * 3600
        self.temp_c = lambda time_s, latitude: -3.0
        self.updated_s = self.now_s - 600  # of MET Norway's forecast
        self.faults = {}  # by path: a function from the good document to another, or to a Raw
        self.requests = []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                parts = urlsplit(self.path)
                mock.requests.append(
                    Request(parts.path, dict(parse_qsl(parts.query)), self.headers)
                )
                status, body, headers = mock._reply(mock.requests[-1])
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def asked(self, path):
        return [request for request in self.requests if request.path == path]

    def _reply(self, request):
        headers = {}
        if request.path == MET:
            modified = formatdate(self.updated_s, usegmt=True)
            headers = {"Expires": formatdate(self.now_s + 1800, usegmt=True)}
            if request.headers["If-Modified-Since"] == modified:
                return Raw(304, b"", headers)
            headers["Last-Modified"] = modified
        makers = {FORECAST: self._forecast, ARCHIVE: self._archive, SEASONAL: self._seasonal}
        document = (makers | {MET: self._met})[request.path](request.query)
        document = self.faults.get(request.path, lambda good: good)(document)
        if isinstance(document, Raw):
            return document
        body = gzip.compress(json.dumps(document).encode())
        return Raw(200, body, headers | {"Content-Encoding": "gzip"})

    def _forecast(self, query):
        hours = range(-24 * int(query["past_days"]), 24 * int(query["forecast_days"]))
        times_s = [self.now_s // 86400 * 86400 + 3600 * hour for hour in hours]
        temps_c = [self.temp_c(time_s, float(query["latitude"])) for time_s in times_s]
        temps_c = _cooled(temps_c, query.get("elevation"))
        temps_c[-10:] = [None] * 10  # beyond the model's horizon
        hourly = {"time": [iso(time_s)[:16] for time_s in times_s], "temperature_2m": temps_c}
        return {"latitude": 47.38, "longitude": 8.54, "utc_offset_seconds": 0, "hourly": hourly}

    def _archive(self, query):
        first, last = (date.fromisoformat(query[key]) for key in ("start_date", "end_date"))
        assert (last - _EPOCH).days <= self.now_s // 86400
        days = range((first - _EPOCH).days, (last - _EPOCH).days + 1)
        lagging = self.now_s // 86400 - 5
        temps_c = [archived_c(day) if day < lagging else None for day in days]
        daily = {
            "time": [str(_EPOCH + timedelta(day)) for day in days],
            "temperature_2m_mean": _cooled(temps_c, query.get("elevation")),
        }
        return {"utc_offset_seconds": 3600, "daily": daily}

    def _seasonal(self, _query):
        months = [f"2026-{month:02}-01" for month in range(1, 8)]
        return {"monthly": {"time": months, "temperature_2m_anomaly": [-4.0] * 6 + [None]}}

    def _met(self, query):
        first = int(self.updated_s // 3600)
        hours = [h for h in range(first, first + 9 * 24) if h < first + 55 or h % 6 == 0]
        entries = []
        for hour in hours:
            details = {"air_temperature": self.temp_c(3600 * hour, float(query["lat"]))}
            entries.append({"time": iso(3600 * hour), "data": {"instant": {"details": details}}})
        return {"properties": {"meta": {"updated_at": iso(self.updated_s)}, "timeseries": entries}}
