"""The clients, against a loopback server. No test calls a real service."""

import copy
import gzip
import json
from contextlib import closing

import pytest

from heatcast.config.schema import WeatherService
from heatcast.core.errors import ConfigError
from heatcast.forecast.base.calendar import day_of
from heatcast.weather import server
from heatcast.weather.open_meteo import FREE_LIMITS, OpenMeteo
from heatcast.weather.place import PlaceWeather, Point
from heatcast.weather.series import days_in
from heatcast.weather.upkeep import refresh, service_for
from support import T0
from support.weather import (
    ARCHIVE,
    FORECAST,
    MET,
    SEASONAL,
    Raw,
    WeatherServer,
    archived_c,
    refusal,
)

ZURICH = Point(47.4, 8.6)
TODAY = int(T0 // 86400)


@pytest.fixture(autouse=True)
def _no_backoff(monkeypatch):
    monkeypatch.setattr(server, "_RETRY", server._RETRY.new(backoff_factor=0))


class Client:
    """Keeps places' weather in memory. Its waits move the server's clock."""

    def __init__(self, sky, **settings):
        self.sky, self.stored = sky, {}
        self.service = service_for(WeatherService(url=sky.url, **settings), self.clock, self.wait)

    def clock(self):
        return self.sky.now_s

    def wait(self, seconds):
        self.sky.now_s += seconds

    def refresh(self, *points):
        def load(point):
            return copy.deepcopy(self.stored.get(point, PlaceWeather(point)))

        def save(weather):
            self.stored[weather.point] = weather

        return list(map(str, refresh(self.service, points or [ZURICH], load, save)))

    @property
    def weather(self):
        return self.stored[ZURICH]


def test_open_meteo_gives_an_outlook_months_and_a_record_up_to_yesterday(sky):
    client = Client(sky)
    assert client.refresh() == []
    outlook, record = client.weather.outlook, days_in(client.weather.record)
    assert (outlook.issued_at.timestamp(), outlook.provider) == (sky.now_s, "open-meteo")
    assert set(outlook.hours.outdoor_temp_c) == {-3.0}
    assert day_of(outlook.days[-1].date) == TODAY + 14
    assert [month.anomaly_c for month in outlook.months] == [-4.0] * 6
    assert (len(record), max(record)) == (7305, TODAY - 1)
    # The archive lags, and the forecast's past fills in.
    assert (record[TODAY - 6], record[TODAY - 5]) == (archived_c(TODAY - 6), -3.0)


def test_the_long_record_is_fetched_once_and_topped_up_daily(sky):
    client = Client(sky)
    client.refresh()
    client.refresh()
    assert [len(sky.asked(path)) for path in (FORECAST, ARCHIVE, SEASONAL)] == [2, 1, 1]
    assert client.weather.outlook.months
    sky.now_s += 30 * 86400
    client.refresh()
    assert sky.asked(ARCHIVE)[1].query["start_date"] == "2026-01-02"
    record = days_in(client.weather.record)
    assert (len(record), record[TODAY - 1]) == (7335, archived_c(TODAY - 1))


@pytest.mark.parametrize(("longitude", "first_cold_mean_c"), [(0, -12), (90, -9), (-90, -3)])
def test_days_are_local(sky, longitude, first_cold_mean_c):
    sky.temp_c = lambda time_s, _: -12.0 if time_s >= T0 + 2 * 86400 else 0.0
    client = Client(sky)
    client.refresh(point := Point(50, longitude))
    means_c = [day.outdoor_temp_c for day in client.stored[point].outlook.days]
    assert next(filter(None, means_c)) == first_cold_mean_c


def with_temps(change):
    def fault(document):
        hourly = document["hourly"]
        return document | {"hourly": hourly | {"temperature_2m": change(hourly["temperature_2m"])}}

    return fault


def cut_off(document):
    body = json.dumps(document).encode()
    return Raw(200, body[:-500], {"Content-Length": len(body)})


FAULTS = {
    "status 429 (Daily limit)": lambda _: refusal(429, "Daily limit"),
    "status 400 (No data)": lambda _: refusal(400, "No data"),
    "status 502": lambda _: Raw(502, b"<html>"),
    "IncompleteRead": cut_off,
    "malformed": lambda good: Raw(200, json.dumps(good).encode()[:-2] + b"Unexpected error"),
    "truncated": lambda _: Raw(),
    "missing required field": lambda _: {},
    "got `array`": lambda _: [],
    "too long": lambda _: Raw(200, gzip.compress(b" " * 2**22), {"Content-Encoding": "gzip"}),
    "no temperatures": with_temps(lambda temps: [None] * len(temps)),
    "next three days": with_temps(lambda temps: temps[:200] + [None] * 12 + temps[212:]),
    "<= 60": with_temps(lambda temps: [999, *temps[1:]]),
    "from both of its neighbours": with_temps(lambda temps: [*temps[:200], 55, *temps[201:]]),
    "551 temperatures": with_temps(lambda temps: temps[1:]),
    "time that cannot be read": lambda _: {"hourly": {"time": ["soon"], "temperature_2m": [1]}},
}


def test_a_bad_forecast_leaves_the_last_good_weather(sky):
    client = Client(sky)
    client.refresh()
    good = copy.deepcopy(client.weather)
    sky.now_s += 3600
    sky.temp_c = lambda *_: 5.0
    for cause, sky.faults[FORECAST] in FAULTS.items():
        (failure,) = client.refresh()
        assert cause in failure
        assert client.weather == good
    sky.faults.clear()
    assert client.refresh() == []
    assert client.weather.outlook.days[-1].outdoor_temp_c == 5


def test_a_plan_without_archive_or_seasons_still_gives_every_place_an_outlook(sky):
    sky.faults[ARCHIVE] = sky.faults[SEASONAL] = lambda _: refusal(403, "Needs Professional")
    client = Client(sky)
    assert len(client.refresh(*(Point(40 + n, 8) for n in range(5)))) == 6
    assert [len(sky.asked(path)) for path in (FORECAST, ARCHIVE, SEASONAL)] == [5, 3, 3]
    assert all(weather.outlook for weather in client.stored.values())


def test_an_overloaded_server_is_asked_again(sky):
    replies = [refusal(503, "Overloaded")]
    sky.faults[FORECAST] = lambda good: replies.pop() if replies else good
    assert Client(sky).refresh() == []


def test_a_server_that_is_gone_is_a_failure(sky):
    client = Client(sky)
    sky.close()
    assert "refused" in client.refresh()[0]


def test_a_429_ends_the_round_and_its_retry_after_holds(sky):
    sky.faults[FORECAST] = lambda _: refusal(429, "Minutely", **{"Retry-After": "120"})
    client = Client(sky)
    client.refresh(ZURICH, Point(50, 8))
    sky.faults.clear()
    assert "pause until 2026-01-12T06:32:00Z" in client.refresh()[0]
    assert len(sky.requests) == 1
    sky.now_s += 120
    assert client.refresh() == []


def test_archives_count_by_their_weight(sky):
    client = Client(sky)
    limited = server.Server("free", {}, {60: 110, 3600: 170}, client.clock, client.wait)
    client.service = OpenMeteo(limited, sky.url, customer=False)
    began_s = sky.now_s
    (failure,) = client.refresh(*(Point(40 + n, 8) for n in range(4)))
    # At 52 calls each, two fit into a minute and three into the hour.
    assert (len(sky.asked(ARCHIVE)), sky.now_s - began_s) == (3, 60)
    assert "used up until 2026-01-12T07:00:00Z" in failure


def test_the_hosts_and_limits_without_a_url(monkeypatch):
    def built(**settings):
        return service_for(WeatherService(**settings), None, None)  # which cannot make a request

    monkeypatch.setenv("KEY", "k")
    assert built().url("forecast") == "https://api.open-meteo.com/v1/forecast"
    assert built().url("seasonal") == "https://seasonal-api.open-meteo.com/v1/seasonal"
    assert built().server._limits == FREE_LIMITS
    paid = built(api_key_env="KEY")
    assert paid.url("archive") == "https://customer-archive-api.open-meteo.com/v1/archive"
    assert built(provider="met-norway", contact="me@example.org").url == f"https://api.met.no{MET}"
    with pytest.raises(ConfigError, match="unencrypted"):
        built(api_key_env="KEY", url="http://weather.example")


def test_a_key_is_never_shown_and_follows_no_redirect(sky, tmp_path):
    (tmp_path / "key").write_text("s3cret\n")
    client = Client(sky, api_key_file=str(tmp_path / "key"))
    sky.faults[FORECAST] = lambda _: refusal(400, "The key s3cret is invalid\x1b")
    assert client.refresh()[0].endswith("(The key <key> is invalid )")
    assert sky.requests[0].headers["X-Api-Key"] == "s3cret"
    with closing(WeatherServer()) as other:
        target = f"{other.url}{FORECAST}?latitude=1&past_days=1&forecast_days=7"
        sky.faults[FORECAST] = lambda _: Raw(303, b"", {"Location": target})
        assert client.refresh() == []
    assert "X-Api-Key" not in other.requests[0].headers


def test_met_norway_is_asked_by_its_caching_rules(sky):
    client = Client(sky, provider="met-norway", contact="me@example.org")
    client.refresh()
    client.refresh()
    (first,) = sky.requests
    assert first.headers["User-Agent"].startswith("heatcast/")
    assert first.headers["User-Agent"].endswith(" me@example.org")
    good = client.weather.outlook
    assert good.issued_at.timestamp() == sky.updated_s

    sky.now_s += 1801
    assert client.refresh() == client.refresh() == []
    assert len(sky.requests) == 2
    assert sky.requests[1].headers["If-Modified-Since"] == "Mon, 12 Jan 2026 06:20:00 GMT"
    assert client.weather.outlook == good


def test_met_norways_steps_are_weighed_by_time_and_its_past_becomes_a_record(sky):
    sky.temp_c = lambda time_s, _: round((time_s - T0) / 86400, 1)
    client = Client(sky, provider="met-norway")
    for _ in range(6):
        assert client.refresh() == []
        sky.now_s = sky.updated_s = sky.now_s + 12 * 3600
    assert days_in(client.weather.record) == {TODAY + 1: pytest.approx(1.45, abs=0.06)}
    for day in client.weather.outlook.days:
        assert day.outdoor_temp_c == pytest.approx(day_of(day.date) - TODAY + 0.44, abs=0.1)


def test_a_bad_reply_of_met_norway_is_not_taken_for_unmodified(sky, caplog):
    client = Client(sky, provider="met-norway")
    client.refresh()
    sky.now_s = sky.updated_s = sky.now_s + 3600
    sky.temp_c = lambda *_: None
    assert "next three days" in client.refresh()[0]
    sky.now_s += 3600
    sky.temp_c = lambda *_: 2.0
    sky.faults[MET] = lambda good: Raw(203, json.dumps(good).encode())
    assert client.refresh() == []
    assert client.weather.outlook.days[-1].outdoor_temp_c == 2
    assert "will be withdrawn" in caplog.text
