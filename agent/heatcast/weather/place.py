"""Defines a place for which weather is fetched, and all that is kept for it."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct, field

from heatcast.core.weather_message import OutlookMessage, RecordMessage

_KM_PER_DEGREE = 111.2


class Point(NamedTuple):
    latitude: float
    longitude: float

    def __str__(self) -> str:
        return f"{self.latitude:g},{self.longitude:g}"

    def rounded(self, decimals: int) -> "Point":
        # Adding zero turns a rounded -0.0 into 0.0.
        return Point(round(self.latitude, decimals) + 0.0, round(self.longitude, decimals) + 0.0)

    def km_to(self, other: "Point") -> float:
        """Return the distance in km as on a flat map, which is close enough for neighbours."""
        east = (other.longitude - self.longitude + 180) % 360 - 180
        north = other.latitude - self.latitude
        return _KM_PER_DEGREE * math.hypot(north, east * math.cos(math.radians(self.latitude)))

    def day_at(self, time_s: float) -> int:
        """Return the local day, as days since 1970. It goes by the sun, and needs no time zone."""
        return int((time_s + self.offset_s) // 86400)

    @property
    def offset_s(self) -> int:
        """Return the offset of solar time from UTC in seconds, rounded to whole hours."""
        return 3600 * round(self.longitude / 15)


def checked_point(latitude: float | None, longitude: float | None) -> Point | None:
    """Return the point, or None if both are absent. Raises ValueError unless it is on Earth."""
    if latitude is None and longitude is None:
        return None
    if latitude is None or longitude is None:
        raise ValueError("give both, or neither")
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise ValueError("give degrees, from -90 to 90 and from -180 to 180")
    return Point(latitude, longitude)


class Fetched(Struct):
    """Remembers what was last fetched for a place, so that nothing is asked for again too soon."""

    schema: Literal[1] = 1
    server: str = ""  # that gave the next two
    expires_s: float = 0.0
    last_modified: str | None = None
    seasonal_day: int = 0  # on which the seasonal outlook was last fetched
    record_day: int = 0  # likewise


class PlaceWeather(Struct):
    point: Point
    outlook: OutlookMessage | None = None
    record: RecordMessage | None = None
    fetched: Fetched = field(default_factory=Fetched)
