"""Checks and stores the weather that reaches a gateway: outlooks and climate records."""

import logging
from typing import TypeVar

import msgspec

from heatcast.config.schema import Config, Pump
from heatcast.core.feeder_names import EVERY_FEEDER_TOPIC, feeder_key, outlook_topic
from heatcast.core.weather_message import OutlookMessage, RecordMessage
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting
from heatcast.weather.place import Point

log = logging.getLogger(__name__)

_MAX_BYTES = 2**18  # Thirty years of days take a quarter of this.
_MAX_AHEAD_S = 3600  # The sender's clock may be a little ahead.
_FRESH_S = 86400  # An older outlook gives way to a newer one from a less exact source.

# Both are stored under the outlook's topic.
_OUTLOOK = Setting("outlook {}", OutlookMessage)
RECORD = Setting("record {}", RecordMessage)

_Message = TypeVar("_Message", OutlookMessage, RecordMessage)

# the topics that were logged as bad, until their next good message
_complained_of: set[str] = set()


def feeder_topics(config: Config, pump: Pump) -> list[str]:
    """Return the topics on which the operator may publish the pump's outlook, most exact first."""
    if not config.forecast.feeder_weather:
        return []
    key = feeder_key(pump.feeder)
    return [outlook_topic(key), EVERY_FEEDER_TOPIC] if key else [EVERY_FEEDER_TOPIC]


def rounded_location(pump: Pump) -> Point:
    """Return the pump's place to about 10 km, and any height to 50 m. A service learns no more."""
    return Point(pump.latitude, pump.longitude, pump.elevation_m).rounded(1, 50)


def fetched_topic(location: Point) -> str:
    """Return the name under which fetched weather is stored. No real topic has a # in it."""
    return f"#{location}"


def for_pump(database: Database, config: Config, pump: Pump, at_s: float) -> OutlookMessage | None:
    """Return the outlook that a forecast at this time uses."""
    topics = [pump.outlook_topic] if pump.outlook_topic else _shared_topics(config, pump)
    found = [message for topic in topics if (message := stored(database, topic, at_s))]
    fresh = (each for each in found if at_s - each.issued_at.timestamp() < _FRESH_S)
    return next(fresh, None) or max(found, key=lambda each: each.issued_at, default=None)


def record_for_pump(database: Database, config: Config, pump: Pump) -> bytes | None:
    """Return the longest climate record of the pump's place as JSON, if there is one.

    Length matters because a record from MET Norway starts out short.
    """
    saved = [RECORD.of(topic).read_encoded(database) for topic in _shared_topics(config, pump)]
    longest = max(map(len, saved), default=0)
    return next((each for each in saved if 2 * len(each) > longest), None)


def _shared_topics(config: Config, pump: Pump) -> list[str]:
    own = [fetched_topic(rounded_location(pump))] if config.weather else []
    return own + feeder_topics(config, pump)


def accept(topic: str, payload: bytes, arrival_s: float, kind: type[_Message]) -> _Message | None:
    """Decode a message. A bad one gives None, and is logged once."""
    try:
        if len(payload) > _MAX_BYTES:
            raise ValueError(f"it has over {_MAX_BYTES:,} bytes")
        message = msgspec.json.decode(payload, type=kind)
        if isinstance(message, OutlookMessage) and (
            message.issued_at.timestamp() > arrival_s + _MAX_AHEAD_S
        ):
            raise ValueError("issued_at is in the future")
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        if payload and topic not in _complained_of:
            _complained_of.add(topic)
            log.warning("skipped the weather on %s: %.200s", topic, error)
        return None
    _complained_of.discard(topic)
    return message


def newer(message: OutlookMessage, other: OutlookMessage | None) -> OutlookMessage:
    return other if other is not None and other.issued_at > message.issued_at else message


def store(database: Database, topic: str, message: OutlookMessage, now_s: float) -> None:
    """Keep this outlook, unless a newer one is stored."""
    newest = newer(message, stored(database, topic, now_s))
    _OUTLOOK.of(topic).write(database, newest)


def stored(database: Database, topic: str, at_s: float) -> OutlookMessage | None:
    """Return the latest outlook, unless it was issued after `at_s`."""
    message = _OUTLOOK.of(topic).read(database)
    return message if message and message.issued_at.timestamp() <= at_s else None


def store_record(database: Database, topic: str, encoded: bytes) -> None:
    """Store the climate record for the outlook on `topic`.

    It is long, so an equal one is not written again.
    """
    if encoded != RECORD.of(topic).read_encoded(database):
        RECORD.of(topic).write_encoded(database, encoded)


def stored_record(database: Database, topic: str) -> RecordMessage | None:
    return RECORD.of(topic).read(database)
