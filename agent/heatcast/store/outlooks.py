"""The outlook message: a weather forecast of daily mean temperatures."""

import logging
from datetime import date, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from heatcast.core.units import OUTDOOR_RANGE_C
from heatcast.store.database import Database

log = logging.getLogger(__name__)

MAX_DAYS = 400  # more than the twelve months of a forecast
_MAX_AHEAD_S = 3600  # slack for the sender's clock


class OutlookDay(Struct):
    date: date
    outdoor_temp_c: Annotated[float, Meta(ge=OUTDOOR_RANGE_C[0], le=OUTDOOR_RANGE_C[1])]


class OutlookMessage(Struct):
    schema: Literal[1]
    issued_at: Annotated[datetime, Meta(tz=True)]
    days: Annotated[list[OutlookDay], Meta(min_length=1, max_length=MAX_DAYS)]


_complained_of: set[str] = set()  # topics, until their next good outlook


def accept(topic: str, payload: bytes, arrival_s: float) -> OutlookMessage | None:
    """Decode an outlook. A bad one gives None, and is logged once."""
    try:
        message = msgspec.json.decode(payload, type=OutlookMessage)
        if message.issued_at.timestamp() > arrival_s + _MAX_AHEAD_S:
            raise ValueError("issued_at is in the future")
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        if payload and topic not in _complained_of:
            _complained_of.add(topic)
            log.warning("skipped the outlook on %s: %.200s", topic, error)
        return None
    _complained_of.discard(topic)
    return message


def newer(message: OutlookMessage, other: OutlookMessage | None) -> OutlookMessage:
    return other if other is not None and other.issued_at > message.issued_at else message


def store(database: Database, topic: str, message: OutlookMessage, now_s: float) -> None:
    """Keep this outlook, unless a newer one is stored."""
    newest = newer(message, stored(database, topic, now_s))
    database.set_value(f"outlook {topic}", msgspec.json.encode(newest))


def stored(database: Database, topic: str, at_s: float) -> OutlookMessage | None:
    """The latest outlook, unless it was issued after `at_s`."""
    if (saved := database.value(f"outlook {topic}")) is None:
        return None
    try:
        message = msgspec.json.decode(saved, type=OutlookMessage)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None  # damaged; the broker retains it, and the next one replaces it
    return message if message.issued_at.timestamp() <= at_s else None
