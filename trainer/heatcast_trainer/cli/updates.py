"""Defines the commands that sign a bundle and send it to gateways."""

import base64
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from nacl.signing import SigningKey

from heatcast.bundles import signed
from heatcast.cli.common import FILE, broker_from, broker_options, bundle_folder
from heatcast.config.names import check_topic
from heatcast.config.schema import DEFAULT_UPDATE_TOPIC
from heatcast.core.errors import HeatcastError
from heatcast_trainer import publishing

# The label gives the format's version, and keeps a public key from passing for a signing key.
_KEY_LABEL = b"heatcast-signing-key-1"


@click.command()
@click.argument("key_file", type=click.Path(dir_okay=False, path_type=Path))
def keygen(key_file: Path) -> None:
    """Make a signing key, and print what gateways need in their configuration."""
    key = SigningKey.generate()
    with os.fdopen(os.open(key_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(b"%s %s\n" % (_KEY_LABEL, base64.b64encode(bytes(key))))
    click.echo(f'[updates]\npublic_key = "{signed.public_key_text(key)}"')


@click.command()
@click.argument("folder", metavar="BUNDLE", callback=bundle_folder)
@click.option("--signing-key", type=FILE, required=True, help="From `keygen`.")
@broker_options
@click.option(
    "--percent",
    type=click.IntRange(0, 100),
    default=100,
    help="Stage it on this share of gateways. 0 withdraws the stage.",
)
@click.option(
    "--version", type=click.IntRange(min=1), help="Must rise. Default: seconds since 1970."
)
@click.option("--topic", default=DEFAULT_UPDATE_TOPIC, show_default=True)
def publish(
    folder: Path,
    signing_key: Path,
    percent: int,
    version: int | None,
    topic: str,
    **connection: Any,
) -> None:
    """Sign a forecast or meter bundle, or the one called `shipped`, and publish it, retained."""
    broker = broker_from(connection)
    try:
        check_topic("--topic", topic)
    except ValueError as error:
        raise HeatcastError(str(error)) from error
    key = _read_key(signing_key)
    offer = publishing.Offer(folder, percent, version, key)
    for line in publishing.publish(offer, broker, topic, time.time()):
        click.echo(line)


def _read_key(path: Path) -> SigningKey:
    label, _, seed = path.read_bytes().strip().rpartition(b" ")
    with suppress(ValueError):
        if label == _KEY_LABEL:
            return SigningKey(base64.b64decode(seed))
    raise HeatcastError(f"{path} is not a signing key; make one with `heatcast-trainer keygen`")
