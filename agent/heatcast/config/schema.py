"""Defines every key of the configuration file. docs/reference/configuration.md describes them."""

import math
import re
from typing import Annotated, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta

from heatcast.config.names import check_id, check_topic, signal_name, zone_name
from heatcast.core.blocks import BlockLength
from heatcast.core.errors import ConfigError
from heatcast.core.message import LONGEST_WAIT_S
from heatcast.core.units import COUNTER, ELEVATION_RANGE_M, ENERGY, conversion, parse_duration_s
from heatcast.core.updates import UpdateKind
from heatcast.core.weather_message import Provider

Key = str | int
FieldPath = Key | list[Key]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Elevation = Annotated[float, Meta(ge=ELEVATION_RANGE_M[0], le=ELEVATION_RANGE_M[1])]

DEFAULT_URL = "mqtt://127.0.0.1:1883"
DEFAULT_UPDATE_TOPIC = "heatcast/v1/model"

_ENTITY = re.compile(r"[a-z0-9_]{1,64}\.[a-z0-9_]{1,200}")
_SERVER_ROOT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#@]*)?")


class Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Holds one section of a TOML file, and refuses unknown keys.

    `__post_init__` raises ValueError("key: rule"), to which msgspec adds the section.
    """

    def check_durations(self, *keys: str) -> None:
        """Raise ValueError unless each key is unset or a duration such as "15m"."""
        for key in keys:
            if (text := getattr(self, key)) is not None:
                try:
                    parse_duration_s(text)
                except ValueError as error:
                    raise ValueError(f"{key}: {error}") from None


class Broker(Section, kw_only=True):
    url: str
    username: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    allow_clear_credentials: bool = False

    def __post_init__(self) -> None:
        # The URL is never quoted: it may hold a password.
        if "@" in self.url:
            raise ValueError(
                "url: must hold no login; use username with password_file or password_env"
            )
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("mqtt", "mqtts") and parts.hostname and parts.port != 0
            valid = valid and parts.path in ("", "/") and not parts.query
        except ValueError:
            valid = False
        if not valid:
            raise ValueError('url: must look like "mqtt://host:1883" or "mqtts://host:8883"')
        if self.password_file and self.password_env:
            raise ValueError("password_env: give this or password_file, not both")
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("username: is needed with a password")
        if self.key_file and not self.cert_file:
            raise ValueError("cert_file: is needed with key_file")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("url: must start with mqtts:// for certificates to be used")

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (8883 if self.tls else 1883)


class Forecasting(Section, kw_only=True):
    every: str | None = None  # It is 6h unless there is a timetable.
    at: str | None = None
    block: BlockLength = "week"
    model: str | None = None
    outlook_from: Literal["uplink", "broker"] = "uplink"
    feeder_weather: bool = True

    def __post_init__(self) -> None:
        self.check_durations("every")
        if self.at is not None:
            # This loads APScheduler, which costs 3 MiB that other gateways need not spend.
            from heatcast.config import timetable

            try:
                timetable.check(self.at)
            except ValueError as error:
                raise ValueError(f"at: {error}") from None
        elif self.every is None:
            self.every = "6h"

    @property
    def every_s(self) -> float:
        return math.inf if self.every is None else parse_duration_s(self.every)

    def next_timetabled_s(self, after_s: float, zone: ZoneInfo) -> float:
        """Return the timetable's next time, which is infinite without a timetable."""
        if self.at is None:
            return math.inf
        from heatcast.config import timetable

        return timetable.next_time_s(self.at, after_s, zone)

    def next_due_s(self, issued_s: float, zone: ZoneInfo) -> float:
        """Return the latest time at which another forecast follows the one from `issued_s`."""
        due_s = min(issued_s + self.every_s, self.next_timetabled_s(issued_s, zone))
        return min(due_s, issued_s + LONGEST_WAIT_S)


class Storage(Section, kw_only=True):
    keep: str = "1096d"  # three years, with a leap day

    def __post_init__(self) -> None:
        self.check_durations("keep")
        if parse_duration_s(self.keep) < 62 * 86400:
            raise ValueError("keep: must be at least 62d, to hold this month and the last")


class Source(Section, kw_only=True):
    topic: str = ""
    entity: str | None = None
    signal: str | None = None
    unit: str | None = None
    field: FieldPath | None = None
    time_field: FieldPath | None = None
    interval: str | None = None
    scale: Annotated[float, Meta(ge=-1e9, le=1e9)] = 1.0
    hold: str | None = None
    no_value: list[float] = []
    group: str | None = None
    availability_topic: str | None = None
    preset: str | None = None
    channels: Annotated[list[int], Meta(min_length=1)] | None = None
    heater_kw: Annotated[float, Meta(ge=0, le=100)] | None = None

    def __post_init__(self) -> None:
        if self.entity is None:
            if not self.topic:
                raise ValueError("topic: is required, unless there is an entity")
            check_topic("topic", self.topic)
        check_topic("availability_topic", self.availability_topic)
        self.check_durations("interval", "hold")
        if self.scale == 0:
            raise ValueError("scale: must not be 0")
        if self.entity is not None:
            self._check_entity(self.entity)
        elif self.preset is not None:
            self._forbid("does not go with a preset", "signal", "field", "time_field", "interval")
            return
        self._forbid("needs a preset", "channels", "heater_kw")
        if self.signal is None:
            raise ValueError("signal: is required, unless there is a preset")
        self.signal = signal_name(self.signal)
        if self.entity is not None and self.signal == ENERGY:
            self.signal = COUNTER  # An energy sensor counts up.
        try:
            if self.entity is None or self.unit is not None:  # An entity has its own unit.
                conversion(self.signal, self.unit)
        except ValueError as error:
            raise ValueError(f"unit: {error}") from None
        if (self.signal == ENERGY) != (self.interval is not None):
            raise ValueError('interval: is required for signal = "energy", and only for that')
        if self.interval is not None and parse_duration_s(self.interval) > 86400:
            raise ValueError("interval: must be at most 1d")

    def _check_entity(self, entity: str) -> None:
        self.entity = entity.strip().lower()
        if not _ENTITY.fullmatch(self.entity):
            raise ValueError(f'entity: must look like "sensor.heat_pump_energy", not {entity!r}')
        if self.topic:
            raise ValueError("topic: give this or entity, not both")
        keys = "preset", "field", "time_field", "interval", "hold", "availability_topic"
        self._forbid("does not go with an entity", *keys)

    def _forbid(self, rule: str, *keys: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise ValueError(f"{key}: {rule}")


class Place(Section, kw_only=True):
    """Holds what a pump's configuration and a dataset's device have in common."""

    latitude: Annotated[float, Meta(ge=-90, le=90)]
    longitude: Annotated[float, Meta(ge=-180, le=180)]
    elevation_m: Elevation | None = None
    timezone: str
    pump_type: Literal["air", "ground"] | None = None
    rated_kw: Positive | None = None
    floor_area_m2: Positive | None = None
    building_year: Annotated[int, Meta(ge=1000, le=2200)] | None = None
    # The bound refuses a nameplate that is typed in watts.
    heat_kw: Annotated[float, Meta(gt=0, lt=1000)] | None = None
    electric_kw: Annotated[float, Meta(gt=0, lt=1000)] | None = None
    heater_kw: Annotated[float, Meta(ge=0, lt=1000)] | None = None

    def __post_init__(self) -> None:
        self.timezone = zone_name(self.timezone)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def nameplate_kw(self) -> float:
        """Return the most that the nameplates could mean the pump to draw, or 0 without any."""
        # A `rated_kw` that was typed in watts says nothing.
        sizes_kw = [kw for kw in (self.rated_kw, self.heat_kw) if kw and kw < 1000]
        return (self.electric_kw or max(sizes_kw, default=0)) + (self.heater_kw or 0)


class VirtualMeterSettings(Section, kw_only=True):
    model: str
    scale_kw: Positive | None = None
    device_id: str | None = None
    device_type: str | int | None = None
    x3: str | int | None = None
    voivodeship: str | None = None


class Pump(Place, kw_only=True):
    id: str
    feeder: Annotated[str, Meta(max_length=200)] | None = None
    climate: str | None = None
    outlook_topic: str | None = None
    max_kw: Positive = 0.0  # It is `default_max_kw` unless it is given.
    design_temp_c: Annotated[float, Meta(ge=-60, le=20)] | None = None
    virtual_meter: VirtualMeterSettings | None = msgspec.field(default=None, name="meter")
    source: list[Source] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        check_id("id", self.id)
        check_topic("outlook_topic", self.outlook_topic)
        self.max_kw = self.max_kw or self.default_max_kw

    @property
    def default_max_kw(self) -> float:
        return max(50.0, 2 * self.nameplate_kw)


class HomeAssistant(Section, kw_only=True):
    discovery: bool = False
    prefix: str = "homeassistant"
    price_per_kwh: float | None = None
    currency: str | None = None
    url: str | None = None
    token_file: str | None = None
    token_env: str | None = None

    def __post_init__(self) -> None:
        # The URL is never quoted: it may hold a token.
        if self.url is not None and not _SERVER_ROOT.fullmatch(self.url):
            raise ValueError('url: must look like "http://homeassistant.local:8123", with no login')
        if self.token_file and self.token_env:
            raise ValueError("token_env: give this or token_file, not both")
        check_topic("prefix", self.prefix)
        if self.currency is not None and not re.fullmatch(r"[A-Z]{3}", self.currency):
            raise ValueError('currency: must be a code of three capitals, such as "EUR"')
        if self.price_per_kwh is not None and not 0 <= self.price_per_kwh <= 1e6:
            raise ValueError("price_per_kwh: must be from 0 to 1000000")
        if self.price_per_kwh is not None and self.currency is None:
            raise ValueError('currency: is required with price_per_kwh, such as "EUR"')


class Updates(Section, kw_only=True):
    public_key: str | Annotated[list[str], Meta(min_length=1)]
    topic: str = DEFAULT_UPDATE_TOPIC

    def __post_init__(self) -> None:
        check_topic("topic", self.topic)
        keys = [self.public_key] if isinstance(self.public_key, str) else self.public_key
        if not all(re.fullmatch(r"[A-Za-z0-9+/]{43}=", key) for key in keys):
            raise ValueError(
                "public_key: must be the 44 characters that `heatcast-trainer keygen` prints, "
                "or a list of such keys"
            )


class Metrics(Section, kw_only=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 9464


class WeatherService(Section, kw_only=True):
    provider: Provider = "open-meteo"
    url: str | None = None
    api_key_file: str | None = None
    api_key_env: str | None = None
    contact: str | None = None

    def __post_init__(self) -> None:
        # The URL is never quoted: it may hold a key.
        if self.url is not None and not _SERVER_ROOT.fullmatch(self.url):
            raise ValueError('url: must look like "https://host:8080", with no login or query')
        if self.api_key_file and self.api_key_env:
            raise ValueError("api_key_env: give this or api_key_file, not both")
        if self.contact is not None and not re.fullmatch(r"[ -~]{3,200}", self.contact):
            raise ValueError("contact: must be an e-mail address or a site, in ASCII")
        if self.provider == "met-norway":
            if self.api_key_file or self.api_key_env:
                raise ValueError("provider: met-norway takes no key")
            if not (self.contact or self.url):
                raise ValueError("contact: MET Norway requires your e-mail address or site")


class Config(Section, kw_only=True):
    state_dir: str = "state"
    gateway_id: str | None = None
    presets_dir: str | None = None
    broker: Broker = msgspec.field(default_factory=lambda: Broker(url=DEFAULT_URL))
    uplink: Broker | None = None
    forecast: Forecasting = msgspec.field(default_factory=Forecasting)
    storage: Storage = msgspec.field(default_factory=Storage)
    home_assistant: HomeAssistant = msgspec.field(default_factory=HomeAssistant)
    updates: Updates | None = None
    metrics: Metrics | None = None
    weather: WeatherService | None = None
    pump: Annotated[list[Pump], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if self.gateway_id is not None:
            check_id("gateway_id", self.gateway_id)
        seen: set[str] = set()
        for number, pump in enumerate(self.pump):
            if pump.id in seen:
                raise ValueError(
                    f"pump[{number}].id: {pump.id!r} is used twice; ids must be unique"
                )
            seen.add(pump.id)
            if self.home_assistant.url is None and any(each.entity for each in pump.source):
                raise ValueError("home_assistant.url: is required for a source with an entity")

    @property
    def operator_broker(self) -> Broker:
        """Return the broker that forecasts and health go to."""
        return self.uplink or self.broker

    @property
    def update_kinds(self) -> list[UpdateKind]:
        """Return the kinds of updates that this gateway takes."""
        if self.updates is None:
            return []
        return ["forecast", "meter"] if any(p.virtual_meter for p in self.pump) else ["forecast"]

    def find_pump(self, pump_id: str | None) -> Pump:
        """Return the pump with this id, which may be None where there is only one pump."""
        for pump in self.pump:
            if pump.id == pump_id or (pump_id is None and len(self.pump) == 1):
                return pump
        ids = ", ".join(pump.id for pump in self.pump[:20])
        problem = (
            "choose a pump with --pump" if pump_id is None else f"there is no pump {pump_id!r}"
        )
        raise ConfigError(f"{problem}; the configuration has {ids}")
