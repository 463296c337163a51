"""Loads the configuration file."""

from pathlib import Path

from heatcast.config.credentials import refuse_clear_credentials
from heatcast.config.decoding import read_toml
from heatcast.config.schema import Config
from heatcast.config.streams import configured_streams
from heatcast.config.variables import expand
from heatcast.config.virtual_meter import check_virtual_meter
from heatcast.core.errors import ConfigError, reported_as

_BROKER_PATHS = ("password_file", "ca_file", "cert_file", "key_file")


def load_config(path: Path) -> Config:
    """Read and check the file. Paths in the result are absolute."""
    config = read_toml(path, Config, expand)
    sections = [
        (config, ("state_dir", "presets_dir")),
        (config.home_assistant, ("token_file",)),
        (config.forecast, ("model",)),
        *((broker, _BROKER_PATHS) for broker in (config.broker, config.uplink) if broker),
        *([(config.weather, ("api_key_file",))] if config.weather else []),
        *((pump, ("climate",)) for pump in config.pump),
        *((pump.virtual_meter, ("model",)) for pump in config.pump if pump.virtual_meter),
    ]
    for section, keys in sections:
        for key in keys:
            if (value := getattr(section, key)) is not None:
                setattr(section, key, str(path.absolute().parent / Path(value).expanduser()))
    with reported_as(ConfigError, f"{path}: ", ConfigError):
        streams = configured_streams(config)
        for number, pump in enumerate(config.pump):
            if pump.climate is not None and not Path(pump.climate).is_file():
                raise ConfigError(f"pump[{number}].climate: there is no file {pump.climate}")
            check_virtual_meter(f"pump[{number}].meter", pump, streams[pump.id])
        if config.uplink is not None:
            refuse_clear_credentials("uplink", config.uplink)
    return config
