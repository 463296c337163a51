"""Turns the add-on's options into a gateway's configuration."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from heatcast.config import schema
from heatcast.config.credentials import tls_context
from heatcast.config.decoding import explain
from heatcast.config.names import check_id
from heatcast.config.streams import configured_streams
from heatcast.core import units
from heatcast.core.errors import ConfigError, reported_as
from heatcast.gateway.addon.supervisor import BrokerLogin, Home

_Section = TypeVar("_Section", bound=schema.Section)


class Options(Struct, kw_only=True):
    """Holds the add-on's options, as config.yaml declares them."""

    energy_entities: list[str] = []
    power_entities: list[str] = []
    outdoor_entity: str | None = None
    preset: str | None = None
    preset_topic: str | None = None
    preset_channels: list[int] = []
    preset_scale: float | None = None
    price_per_kwh: float | None = None
    weather_provider: str | None = None
    weather_contact: str | None = None
    pump_id: str | None = None
    feeder: str | None = None
    pump_type: str | None = None
    heat_kw: float | None = None
    electric_kw: float | None = None
    heater_kw: float | None = None
    gateway_id: str | None = None
    uplink_url: str | None = None
    uplink_username: str | None = None
    uplink_password: str | None = None
    uplink_ca_file: str | None = None
    uplink_cert_file: str | None = None
    uplink_key_file: str | None = None
    broker_url: str | None = None
    broker_username: str | None = None
    broker_password: str | None = None

    def __post_init__(self) -> None:
        # A form leaves a cleared field empty, and a pasted value may bring spaces along.
        for name in self.__struct_fields__:
            if isinstance(text := getattr(self, name), str):
                setattr(self, name, (text if name.endswith("password") else text.strip()) or None)
        self.energy_entities = [*filter(str.strip, self.energy_entities)]
        self.power_entities = [*filter(str.strip, self.power_entities)]

    @property
    def has_electric_source(self) -> bool:
        """Return whether the options say where the pump's electricity is measured."""
        return bool(self.energy_entities or self.power_entities or self.preset or self.preset_topic)


def read_options(path: Path) -> Options:
    """Return the options from the file that the Supervisor writes, or raise ConfigError."""
    with reported_as(ConfigError, f"{path}: ", OSError, msgspec.MsgspecError):
        # Channels come as texts, which the form needs, or as numbers.
        return msgspec.json.decode(path.read_bytes(), type=Options, strict=False)


def gateway_config(
    options: Options,
    home: Home,
    broker: schema.Broker,
    core: schema.HomeAssistant,
    default_id: str,
    state_dir: Path,
    ssl_dir: Path,
) -> schema.Config:
    """Return the gateway's configuration, or raise a ConfigError that names the option."""
    pump = _section(
        schema.Pump,
        {"id": "pump_id"},
        id=options.pump_id or default_id,
        feeder=options.feeder,
        pump_type=options.pump_type,
        heat_kw=options.heat_kw,
        electric_kw=options.electric_kw,
        heater_kw=options.heater_kw,
        latitude=home.latitude,
        longitude=home.longitude,
        elevation_m=home.elevation_m,
        timezone=home.time_zone,
    )
    pump.source = _sources(options)
    sensors = {"discovery": True, "price_per_kwh": options.price_per_kwh, "currency": home.currency}
    config = schema.Config(
        state_dir=str(state_dir),
        gateway_id=_gateway_id(options),
        broker=broker,
        uplink=_uplink(options, ssl_dir),
        home_assistant=_section(schema.HomeAssistant, {}, **msgspec.to_builtins(core) | sensors),
        weather=_weather(options),
        pump=[pump],
    )
    try:
        configured_streams(config)
    except ConfigError as error:
        # The cause lacks the source's number, and the add-on's user has seen no list of sources.
        raise ConfigError(str(error.__cause__ or error)) from error
    return config


def own_broker(options: Options) -> schema.Broker:
    """Return the broker that the options name in place of the Supervisor's."""
    return _broker("broker", options.broker_url, options.broker_username, options.broker_password)


def provided_broker(login: BrokerLogin) -> schema.Broker:
    """Return the broker that another add-on provides."""
    url = f"{'mqtts' if login.ssl else 'mqtt'}://{login.host}:{login.port}"
    return _broker("broker", url, login.username, login.password)


def _sources(options: Options) -> list[schema.Source]:
    sources = []
    for option, signal, entities in (
        ("energy_entities", units.COUNTER, options.energy_entities),
        ("power_entities", units.POWER, options.power_entities),
        ("outdoor_entity", units.OUTDOOR_TEMP, [*filter(None, [options.outdoor_entity])]),
    ):
        own = [
            _section(schema.Source, {"entity": option}, entity=e, signal=signal) for e in entities
        ]
        if len({source.entity for source in own}) < len(own):
            raise ConfigError(f"{option}: an entity is given twice, which would count it twice")
        sources += own
    if bool(options.preset) != bool(options.preset_topic):
        raise ConfigError("preset and preset_topic: give both, or neither")
    if options.preset:
        keys = {
            "topic": options.preset_topic,
            "channels": options.preset_channels or None,
            "scale": options.preset_scale,
        }
        names = {key: f"preset_{key}" for key in keys}
        sources.append(_section(schema.Source, names, preset=options.preset, **keys))
    return sources


def _gateway_id(options: Options) -> str | None:
    if options.gateway_id is not None:
        with reported_as(ConfigError, "", ValueError):
            check_id("gateway_id", options.gateway_id)
    return options.gateway_id


def _weather(options: Options) -> schema.WeatherService | None:
    if options.weather_provider in (None, "none"):
        return None
    keys = {"provider": options.weather_provider, "contact": options.weather_contact}
    return _section(schema.WeatherService, {key: f"weather_{key}" for key in keys}, **keys)


def _uplink(options: Options, ssl_dir: Path) -> schema.Broker | None:
    login = options.uplink_url, options.uplink_username, options.uplink_password
    names = {
        "ca_file": options.uplink_ca_file,
        "cert_file": options.uplink_cert_file,
        "key_file": options.uplink_key_file,
    }
    files = {key: ssl_dir / name for key, name in names.items() if name}
    if not (any(login) or files):
        return None
    for key, path in files.items():
        if not path.is_file():
            raise ConfigError(f"uplink_{key}: there is no file {path}")
    uplink = _broker("uplink", *login, **{key: str(path) for key, path in files.items()})
    if uplink.username and not uplink.tls:
        raise ConfigError("uplink_url: the login would travel unencrypted; use mqtts://")
    with reported_as(ConfigError, "uplink_", ConfigError):
        tls_context(uplink)
    return uplink


def _broker(
    name: str, url: str | None, username: str | None, password: str | None, **files: str
) -> schema.Broker:
    """Return a broker's section of the configuration.

    The password goes into this process's environment, so that no file holds it.
    """
    variable = f"HEATCAST_{name.upper()}_PASSWORD" if password else None
    if variable and password:
        os.environ[variable] = password
    names = {key: f"{name}_{key}" for key in schema.Broker.__struct_fields__}
    return _section(
        schema.Broker, names, url=url, username=username, password_env=variable, **files
    )


def _section(kind: type[_Section], option_names: dict[str, str], **keys: object) -> _Section:
    """Return a section with these keys, or raise a ConfigError that names the option.

    `option_names` says which option a key comes from, where their names differ.
    """
    try:
        return msgspec.convert({k: value for k, value in keys.items() if value is not None}, kind)
    except msgspec.ValidationError as error:
        key, rule = explain(error, kind)
        raise ConfigError(f"{option_names.get(key, key)}: {rule}") from error
