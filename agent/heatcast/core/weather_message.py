"""Defines the weather as it is stored and published: outlooks, and climate records."""

import datetime as dt
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from heatcast.core.units import OUTDOOR_RANGE_C

MAX_OUTLOOK_DAYS = 400  # more than the twelve months of a forecast
MAX_OUTLOOK_HOURS = 24 * 32
MAX_RECORD_DAYS = 366 * 30

REFRESH_EVERY_S = 3 * 3600  # Weather models run every three to six hours.
RETRY_AFTER_S = 1800

Provider = Literal["open-meteo", "met-norway"]
OutdoorTemp = Annotated[float, Meta(ge=OUTDOOR_RANGE_C[0], le=OUTDOOR_RANGE_C[1])]
Moment = Annotated[dt.datetime, Meta(tz=True)]
_T = TypeVar("_T")


class OutlookDay(Struct):
    date: dt.date
    outdoor_temp_c: OutdoorTemp


class OutlookHours(Struct):
    """Gives temperatures an hour apart. None stands between the values of a coarser outlook."""

    start: Moment
    outdoor_temp_c: Annotated[list[OutdoorTemp | None], Meta(max_length=MAX_OUTLOOK_HOURS)]


class OutlookMonth(Struct):
    """Says how much warmer than its own climate a seasonal model expects a month to be."""

    start: dt.date
    anomaly_c: Annotated[float, Meta(ge=-15, le=15)]


class OutlookMessage(Struct, omit_defaults=True):
    """Gives a weather forecast. A reader that knows only `days` ignores the fields after it."""

    schema: Literal[1]
    issued_at: Moment
    days: Annotated[list[OutlookDay], Meta(min_length=1, max_length=MAX_OUTLOOK_DAYS)]
    hours: OutlookHours | None = None
    months: Annotated[list[OutlookMonth], Meta(max_length=12)] = []
    provider: str | None = None


class RecordMessage(Struct):
    """Gives the mean °C of consecutive local days, to which a climate is fitted. None is a gap."""

    schema: Literal[1]
    start: dt.date
    outdoor_temp_c: Annotated[list[OutdoorTemp | None], Meta(max_length=MAX_RECORD_DAYS)]
    providers: list[str] = []


class Credit(Struct, frozen=True):
    """Holds what a provider asks to have shown beside its data."""

    text: str
    url: str

    def __str__(self) -> str:
        return f"{self.text} ({self.url})"


_CREDITS = {
    "open-meteo": Credit("Weather data by Open-Meteo.com, CC BY 4.0", "https://open-meteo.com/"),
    "met-norway": Credit(
        "Based on weather data from MET Norway, CC BY 4.0",
        "https://creativecommons.org/licenses/by/4.0/",
    ),
}


def credits_of(*providers: str | None) -> list[Credit]:
    """Return the credit of each of these providers, once."""
    return [credit for name, credit in _CREDITS.items() if name in providers]


def decoded(stored: bytes | None, kind: type[_T]) -> _T | None:
    """Return a stored message, or None if it is missing or unreadable.

    That is no error, since weather can be fetched or received again.
    """
    try:
        return msgspec.json.decode(stored or b"", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
