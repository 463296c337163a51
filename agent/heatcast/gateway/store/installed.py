"""Tracks which model is in use: the configured one, or a signed update."""

import shutil
from pathlib import Path

import msgspec
from msgspec import Struct

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.config.schema import Config
from heatcast.core.atomic import write_atomically

_STATE_FILE = "installed.json"


class Installed(Struct, frozen=True):
    """Holds the versions of updates, where 0 is the configured model.

    It is stored in a file of its own, so that it outlasts a lost or restored database.
    """

    format_version: int = 1
    active: int = 0
    previous: int = 0
    highest: int = 0  # This is the highest ever tried, so that no update can be replayed.


def updates_dir(config: Config) -> Path:
    return Path(config.state_dir, "models")


def read_installed(config: Config) -> Installed:
    path = updates_dir(config) / _STATE_FILE
    if config.updates is None or not path.exists():
        return Installed()
    try:
        return msgspec.json.decode(path.read_bytes(), type=Installed)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # The folders tell nearly as much: only updates that passed their trial keep theirs.
        versions = [0, 0, *sorted(int(f.name) for f in path.parent.iterdir() if f.name.isdigit())]
        return Installed(active=versions[-1], previous=versions[-2], highest=versions[-1])


def write_installed(config: Config, installed: Installed) -> None:
    """Switch to these versions, and delete the bundles of all others.

    The switch is one rename, which is on the disk before any old bundle is deleted.
    """
    folder = updates_dir(config)
    write_atomically(folder / _STATE_FILE, msgspec.json.encode(installed))
    for old in folder.iterdir():
        if old.name.isdigit() and int(old.name) not in (installed.active, installed.previous):
            shutil.rmtree(old)


def bundle_dir(config: Config, version: int | None = None) -> Path:
    """Return the folder of an update's bundle, or for version 0, of the configured one.

    Without a version, it is that of the bundle in use.
    """
    version = read_installed(config).active if version is None else version
    if version:
        return updates_dir(config) / str(version)
    return Path(config.forecast.model or default_bundle_dir())
