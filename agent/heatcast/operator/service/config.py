"""Defines the service's configuration file. docs/operator/service.md describes it."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from heatcast.config import credentials, timetable
from heatcast.config.decoding import read_toml
from heatcast.config.names import zone_name
from heatcast.config.schema import Broker, Elevation, Section, WeatherService
from heatcast.core.errors import ConfigError, reported_as
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.weather.place import Point, checked_point


class Weather(WeatherService, kw_only=True):
    latitude: float | None = None
    longitude: float | None = None
    elevation_m: Elevation | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        with reported_as(ConfigError, "weather.latitude and longitude: ", ValueError):
            if self.point is None and self.elevation_m is not None:
                raise ValueError("are needed with elevation_m")

    @property
    def point(self) -> Point | None:
        point = checked_point(self.latitude, self.longitude)
        return point and point._replace(elevation_m=self.elevation_m)


class Batch(Section, kw_only=True):
    dataset: str
    at: str = "30 2 * * *"
    timezone: str = "UTC"
    model: str | None = None
    track_record: bool = False
    partial: bool = False

    def __post_init__(self) -> None:
        self.timezone = zone_name(self.timezone)
        try:
            timetable.check(self.at)
        except ValueError as error:
            raise ValueError(f"at: {error}") from None


class Page(Section, kw_only=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 8080
    token_file: str | None = None


class ServiceConfig(Section, kw_only=True):
    """Holds the whole file. Without its section, a part other than the page does not run."""

    db: str = "fleet.db"
    capacities: str | None = None
    feeders: str | None = None
    other_load: str | None = None
    requests: str | None = None
    encoding: str = DEFAULT_ENCODING
    broker: Broker | None = None
    weather: Weather | None = None
    batch: Batch | None = None
    page: Page = msgspec.field(default_factory=Page)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"encoding: {error}") from None


def load_service_config(path: Path) -> ServiceConfig:
    """Read and check the file, and its broker's credentials. Paths in the result are absolute."""
    config = read_toml(path, ServiceConfig)
    is_file = "://" not in config.db and "=" not in config.db
    for section, keys in (
        (config, ["capacities", "feeders", "other_load", "requests", *["db"] * is_file]),
        (config.broker, ["password_file", "ca_file", "cert_file", "key_file"]),
        (config.weather, ["api_key_file"]),
        (config.batch, ["dataset", "model"]),
        (config.page, ["token_file"]),
    ):
        for key in keys:
            if (value := getattr(section, key, None)) is not None:
                setattr(section, key, str(path.absolute().parent / Path(value).expanduser()))
    if config.broker:
        credentials.refuse_clear_credentials("broker", config.broker)
        with reported_as(ConfigError, f"{path}: broker.", ConfigError):
            credentials.password(config.broker)
            credentials.tls_context(config.broker)
    return config
