"""Holds `heatcast init`."""

import re
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec
from paho.mqtt.client import MQTTMessage

from heatcast.cli.common import FILE, FOLDER, OUT_FILE, config_path_option
from heatcast.config import credentials
from heatcast.config.decoding import explain
from heatcast.config.load import load_config
from heatcast.config.names import check_topic
from heatcast.config.preset_files import Preset, load_presets
from heatcast.config.schema import DEFAULT_URL, Broker, Config, Pump
from heatcast.core.atomic import write_atomically
from heatcast.core.errors import ConfigError, HeatcastError, reported_as
from heatcast.gateway.setup.recognise import Device, Recogniser
from heatcast.gateway.setup.template import configuration_text, describe
from heatcast.gateway.setup.unknown import HeardNumbers
from heatcast.mqtt.visit import visit

_QUESTIONS = {
    "id": "The pump's id, unique in the operator's fleet",
    "latitude": "Latitude, such as 52.2",
    "longitude": "Longitude, such as 21.0",
    "timezone": "Time zone, such as Europe/Warsaw",
}
_ANY_PUMP = {"id": "a", "latitude": 0, "longitude": 0, "timezone": "UTC"}


@click.command()
@config_path_option("path", type=OUT_FILE, help="The file to write.")
@click.option("--broker", default=DEFAULT_URL, metavar="URL", help="Where the sensors publish.")
@click.option("--username", help="For that broker.")
@click.option("--password-file", type=FILE, help="Holds its password.")
@click.option("--ca-file", type=FILE, help="Its certificate authority, if private.")
@click.option("--uplink", metavar="URL", help="The grid operator's broker.")
@click.option("--uplink-username", help="For the uplink.")
@click.option("--uplink-password-file", type=FILE, help="Holds its password.")
@click.option("--uplink-ca-file", type=FILE, help="Its certificate authority, if private.")
@click.option("--uplink-cert-file", type=FILE, help="This gateway's certificate.")
@click.option("--uplink-key-file", type=FILE, help="That certificate's key.")
@click.option("--gateway-id", help="Default: the name in the uplink's certificate or login.")
@click.option("--update-key", multiple=True, metavar="KEY", help="A public key for model updates.")
@click.option("--presets-dir", type=FOLDER, help="A folder of your own presets.")
@click.option("--pump", "--id", "id", help="The pump's id.")
@click.option("--latitude", type=float)
@click.option("--longitude", type=float)
@click.option("--elevation-m", type=float, help="Above sea level, for fetched weather.")
@click.option("--timezone", help="Such as Europe/Warsaw.")
@click.option("--feeder")
@click.option("--pump-type", type=click.Choice(["air", "ground"], case_sensitive=False))
@click.option("--heat-kw", type=float, help="The nameplate's heat output.")
@click.option("--electric-kw", type=float, help="The most that it draws without its heater.")
@click.option("--heater-kw", type=float, help="Its backup heater, or 0 if it has none.")
@click.option("--rated-kw", type=float, help="A rating that may be heat or electricity.")
@click.option("--floor-area-m2", type=float)
@click.option("--building-year", type=int)
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="PRESET=TOPIC",
    help="Use these, without listening.",
)
@click.option(
    "--phases",
    type=click.Choice(["1", "3"]),
    help="The outdoor unit's, for a controller that reads only one.",
)
@click.option("--topic", default="#", metavar="FILTER", help="Listen only to these topics.")
@click.option("--seconds", type=click.FloatRange(0), default=35, help="How long to listen.")
@click.option("--state-dir", default="state", envvar="HEATCAST_STATE_DIR")
@click.option("--force", is_flag=True, help="Replace an existing file.")
def init(
    path: Path,
    sources: tuple[str, ...],
    phases: str | None,
    topic: str,
    seconds: float,
    force: bool,
    **given: Any,
) -> None:
    """Find the devices on a broker, and write a configuration."""
    if path.exists() and not force:
        raise HeatcastError(f"{path} exists; edit it, or give --force to replace it")
    config = _configuration(given)
    presets = load_presets(config.presets_dir)
    found = [_named_device(text, presets) for text in sources]
    found = found or _listen(config.broker, presets, topic, seconds)
    chosen = found if sources else _choose(found)
    for device in found:
        if presets[device.preset].reads_one_phase:
            device.phases = (
                int(phases) if phases else _ask_phases(device) if device in chosen else 1
            )
    others = [device for device in found if device not in chosen]
    text = configuration_text(config, chosen, others)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode())
    load_config(path)
    for device in found:
        click.echo(f"{'Using' if device in chosen else 'Not using'} {describe(device)}")
    if any(device.is_meter for device in chosen) and not sources:
        click.echo("Make sure that the meter, and its `channels`, measure the heat pump alone.")
    if not chosen:
        why = "It is not clear which device is the pump's" if found else "No known device was heard"
        click.echo(
            f"{why}: complete [[pump.source]] in the file, or listen for longer with --seconds 310."
        )
    click.echo(f"Wrote {path}. Next: heatcast check --config {path}")


def _configuration(given: dict[str, Any]) -> Config:
    """Return what the options describe, without sources, or raise ConfigError."""
    given = {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in given.items()}
    broker = {key: given.pop(key) for key in ("username", "password_file", "ca_file")}
    broker["url"] = given.pop("broker")
    given["uplink_url"] = given.pop("uplink")
    uplink = {k.removeprefix("uplink_"): given.pop(k) for k in [*given] if k.startswith("uplink_")}
    if any(uplink.values()) and not uplink["url"]:
        raise ConfigError("give --uplink URL with the uplink's credentials")
    keys = given.pop("update_key")
    raw = {key: given.pop(key) for key in ("state_dir", "gateway_id", "presets_dir")} | {
        "broker": broker,
        "uplink": uplink if uplink["url"] else None,
        "updates": {"public_key": keys[0] if len(keys) == 1 else keys} if keys else None,
        "pump": [_answered(given)],
    }
    try:
        config = msgspec.convert(raw, Config)
    except msgspec.ValidationError as error:
        key, rule = explain(error, Config)
        raise ConfigError(f"{key.removeprefix('pump[0].')}: {rule}") from error
    if config.uplink:
        credentials.refuse_clear_credentials("uplink", config.uplink)
        with reported_as(ConfigError, "uplink.", ConfigError):
            credentials.tls_context(config.uplink)
    return config


def _answered(given: dict[str, Any]) -> dict[str, Any]:
    missing = [key for key in _QUESTIONS if given[key] is None]
    if missing and not _in_terminal():
        raise HeatcastError(
            f"give {', '.join(f'--{key}' for key in missing)}, or run this in a terminal"
        )
    return given | {
        key: click.prompt(_QUESTIONS[key], value_proc=partial(_valid, key)) for key in missing
    }


def _valid(key: str, answer: str) -> Any:
    try:
        pump = msgspec.convert(
            _ANY_PUMP | {key: answer.strip().replace(",", ".")}, Pump, strict=False
        )
    except msgspec.ValidationError as error:
        raise click.UsageError(str(explain(error, Pump))) from error  # click then asks again.
    return getattr(pump, key)


def _ask_phases(device: Device) -> int:
    fact = f"{device.title} reads the current of one phase."
    if not _in_terminal():
        click.echo(f"{fact} If the outdoor unit has three, give --phases 3 or set scale = 3.")
        return 1
    question = f"{fact} How many phases does the outdoor unit have?"
    return int(click.prompt(question, type=click.Choice(["1", "3"])))


def _in_terminal() -> bool:
    return sys.stdin.isatty()


def _named_device(text: str, presets: dict[str, Preset]) -> Device:
    name, _, topic = text.partition("=")
    if (preset := presets.get(name := name.lower())) is None or not topic:
        raise HeatcastError(f"--source must be PRESET=TOPIC, with one of {', '.join(presets)}")
    check_topic("--source", topic)
    return Device(name, topic, preset.title, is_meter=not preset.estimate)


def _listen(broker: Broker, presets: dict[str, Preset], topic: str, seconds: float) -> list[Device]:
    """Return the known devices that were heard, and print the numbers that came from others."""
    if not re.fullmatch(r"(([^+#/]*|\+)/)*([^+#/]*|\+|#)", topic) or not topic:
        raise HeatcastError(f"--topic must be a filter such as 'cellar/#', not {topic!r}")
    recogniser, numbers = Recogniser(presets), HeardNumbers()

    def hear(message: MQTTMessage) -> None:
        recogniser.hear(message.topic, bytes(message.payload))
        numbers.hear(message.topic, bytes(message.payload))

    if seconds:
        with visit("broker", broker, [topic], hear) as link:
            if link.refused_topics:
                click.echo(
                    f"The broker does not let us hear {topic}: give --topic, or "
                    "--source PRESET=TOPIC."
                )
                return []
            click.echo(f"Listening to {broker.url} for {seconds:g} s...")
            time.sleep(seconds)
    if listing := numbers.listing(recogniser.topics):
        click.echo(f"No preset knows these numbers. A [[pump.source]] can read them:\n{listing}\n")
    return recogniser.devices


def _choose(found: list[Device]) -> list[Device]:
    """Return the devices that are on the pump, and ask if there is a terminal.

    A house has many meters, and only a person knows which one is on the pump.
    """
    kinds = [[d for d in found if d.measures and d.is_meter == meter] for meter in (False, True)]
    likely = [devices[0] for devices in kinds if len(devices) == 1]
    if not _in_terminal():
        return likely
    return [
        d for d in found if click.confirm(f"{describe(d)}\n  Is it on this heat pump?", d in likely)
    ]
