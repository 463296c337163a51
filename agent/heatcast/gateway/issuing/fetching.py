"""Fetches a gateway's own weather. The worker runs this, if there is a `[weather]` section."""

import math
import threading
from functools import partial

import msgspec

from heatcast.config.schema import Config
from heatcast.core.timestamps import Clock
from heatcast.core.weather_message import RETRY_AFTER_S, decoded
from heatcast.gateway.store import outlooks
from heatcast.gateway.store.database import Database
from heatcast.weather.place import Fetched, PlaceWeather, Point
from heatcast.weather.server import Quota
from heatcast.weather.upkeep import Failure, refresh, service_for


def fetch_weather(config: Config, database: Database, clock: Clock) -> list[Failure]:
    """Bring the weather of every pump's rounded location up to date."""
    assert config.weather is not None
    service = service_for(config.weather, clock, threading.Event().wait)
    load = partial(_load, database, clock)

    def age_s(point: Point) -> float:
        outlook = load(point).outlook
        return clock() - outlook.issued_at.timestamp() if outlook else math.inf

    # A daemon that keeps restarting must not ask each time.
    points = {Point(*outlooks.rounded_location(pump)) for pump in config.pump}
    due = sorted((each for each in points if age_s(each) > RETRY_AFTER_S / 2), key=age_s)[::-1]
    key = f"weather quota {service.server.name}"
    service.server.quota = decoded(database.value(key), Quota) or Quota()
    try:
        return refresh(service, due, load, partial(_save, database, clock))
    finally:
        database.set_value(key, msgspec.json.encode(service.server.quota))


def _load(database: Database, clock: Clock, point: Point) -> PlaceWeather:
    topic = outlooks.fetched_topic(point)
    return PlaceWeather(
        point,
        outlooks.stored(database, topic, clock()),
        outlooks.stored_record(database, topic),
        decoded(database.value(f"fetched {topic}"), Fetched) or Fetched(),
    )


def _save(database: Database, clock: Clock, weather: PlaceWeather) -> None:
    topic = outlooks.fetched_topic(weather.point)
    with database.transaction():
        if weather.outlook is not None:
            outlooks.store(database, topic, weather.outlook, clock())
        if weather.record is not None:
            outlooks.store_record(database, topic, msgspec.json.encode(weather.record))
        database.set_value(f"fetched {topic}", msgspec.json.encode(weather.fetched))
