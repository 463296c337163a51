"""Defines a place for which weather is fetched, and all that is kept for it."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct, field

from heatcast.core.units import ELEVATION_RANGE_M
from heatcast.core.weather_message import OutlookMessage, RecordMessage

_KM_PER_DEGREE = 111.2


class Point(NamedTuple):
    """Gives a place in degrees, with its height above sea level if that is known."""

    latitude: float
    longitude: float
    elevation_m: float | None = None

    def __str__(self) -> str:
        """Return the name under which the place's weather is stored. Each height has its own."""
        return ",".join(f"{value:g}" for value in self if value is not None)

    def rounded(self, decimals: int, step_m: int) -> "Point":
        """Return the point to so many decimals of a degree, and a multiple of `step_m` high."""
        high_m = None if self.elevation_m is None else step_m * round(self.elevation_m / step_m)
        # Adding zero turns a rounded -0.0 into 0.0.
        latitude, longitude = (round(degrees, decimals) + 0.0 for degrees in self[:2])
        return Point(latitude, longitude, high_m)

    def query(self, latitude: str, longitude: str, elevation: str) -> dict[str, object]:
        """Return the point under a service's names for its parts, with the height in whole metres.

        Without a height, a service takes the one that its own map has at these coordinates.
        """
        height = {} if self.elevation_m is None else {elevation: round(self.elevation_m)}
        return {latitude: self.latitude, longitude: self.longitude, **height}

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


def checked_elevation(elevation_m: float) -> float:
    """Return the height, or raise ValueError unless a building can stand at it."""
    low_m, high_m = ELEVATION_RANGE_M
    if not low_m <= elevation_m <= high_m:
        raise ValueError(f"give metres above sea level, from {low_m} to {high_m}")
    return elevation_m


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
