"""Fetches a gateway's own weather. The worker runs this, if there is a `[weather]` section."""

import math
import threading
from functools import partial

from heatcast.config.schema import Config
from heatcast.core.timestamps import Clock
from heatcast.core.weather_message import RETRY_AFTER_S
from heatcast.gateway.store import outlooks
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting
from heatcast.weather.place import Fetched, PlaceWeather, Point
from heatcast.weather.server import Quota
from heatcast.weather.upkeep import Failure, refresh, service_for

_QUOTA = Setting("weather quota {}", Quota)  # by server name
_FETCHED = Setting("fetched {}", Fetched)  # by the place's `fetched_topic`


def fetch_weather(config: Config, database: Database, clock: Clock) -> list[Failure]:
    """Bring the weather of every pump's rounded location up to date."""
    assert config.weather is not None
    service = service_for(config.weather, clock, threading.Event().wait)
    load = partial(_load, database, clock)

    def age_s(point: Point) -> float:
        outlook = load(point).outlook
        return clock() - outlook.issued_at.timestamp() if outlook else math.inf

    # A daemon that keeps restarting must not ask each time.
    points = {outlooks.rounded_location(pump) for pump in config.pump}
    due = sorted((each for each in points if age_s(each) > RETRY_AFTER_S / 2), key=age_s)[::-1]
    quota = _QUOTA.of(service.server.name)
    service.server.quota = quota.read(database) or Quota()
    try:
        return refresh(service, due, load, partial(_save, database, clock))
    finally:
        quota.write(database, service.server.quota)


def _load(database: Database, clock: Clock, point: Point) -> PlaceWeather:
    topic = outlooks.fetched_topic(point)
    return PlaceWeather(
        point,
        outlooks.stored(database, topic, clock()),
        outlooks.stored_record(database, topic),
        _FETCHED.of(topic).read(database) or Fetched(),
    )


def _save(database: Database, clock: Clock, weather: PlaceWeather) -> None:
    topic = outlooks.fetched_topic(weather.point)
    with database.transaction():
        if weather.outlook is not None:
            outlooks.store(database, topic, weather.outlook, clock())
        if weather.record is not None:
            outlooks.store_record(database, topic, outlooks.RECORD.encode(weather.record))
        _FETCHED.of(topic).write(database, weather.fetched)
