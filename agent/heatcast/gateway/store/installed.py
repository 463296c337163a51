"""Tracks which models are in use: the configured ones, or signed updates."""

import shutil
from pathlib import Path

import msgspec
from msgspec import Struct

from heatcast.bundles.bundle import default_bundle_dir
from heatcast.config.schema import Config
from heatcast.core.atomic import make_folder, write_atomically
from heatcast.core.updates import Refusal, UpdateKind

_STATE_FILE = "installed.json"


class Installed(Struct, frozen=True):
    """Holds the versions of one kind of updates, where 0 is the configured model.

    A staged update is kept apart from those for all gateways, so that it can be withdrawn. All this
    is stored in a file of its own, so that it outlasts a lost or restored database.
    """

    format_version: int = 1
    active: int = 0
    previous: int = 0
    highest: int = 0  # This is the highest ever tried, so that no update can be replayed.
    staged: int = 0
    highest_staged: int = 0
    refusals: tuple[Refusal, ...] = ()  # of the highest versions, whose messages come again

    @property
    def in_use(self) -> int:
        return self.staged or self.active


def updates_dir(config: Config, kind: UpdateKind = "forecast") -> Path:
    return Path(config.state_dir, "models", "" if kind == "forecast" else kind)


def read_installed(config: Config, kind: UpdateKind = "forecast") -> Installed:
    path = updates_dir(config, kind) / _STATE_FILE
    if kind not in config.update_kinds or not path.exists():
        return Installed()
    try:
        return msgspec.json.decode(path.read_bytes(), type=Installed)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # The folders tell nearly as much: only updates that passed their trial keep theirs.
        versions = [0, 0, *sorted(int(f.name) for f in path.parent.iterdir() if f.name.isdigit())]
        return Installed(active=versions[-1], previous=versions[-2], highest=versions[-1])


def write_installed(config: Config, installed: Installed, kind: UpdateKind = "forecast") -> None:
    """Switch to these versions, and delete the bundles of all others.

    The switch is one rename, which is on the disk before any old bundle is deleted.
    """
    folder = updates_dir(config, kind)
    make_folder(folder)
    highest = installed.highest, installed.highest_staged
    refusals = tuple(each for each in installed.refusals if each.version in highest)
    installed = msgspec.structs.replace(installed, refusals=refusals)
    write_atomically(folder / _STATE_FILE, msgspec.json.encode(installed))
    kept = installed.active, installed.previous, installed.staged
    for old in folder.iterdir():
        if old.name.isdigit() and int(old.name) not in kept:
            shutil.rmtree(old)


def update_dir(config: Config, kind: UpdateKind, version: int | None = None) -> Path | None:
    """Return the folder of an update's bundle, or None for version 0.

    Without a version, it is that of the one in use.
    """
    version = read_installed(config, kind).in_use if version is None else version
    return updates_dir(config, kind) / str(version) if version else None


def bundle_dir(config: Config, version: int | None = None) -> Path:
    """Return the folder of a forecast bundle, as `update_dir` does, or else the configured one."""
    configured = Path(config.forecast.model or default_bundle_dir())
    return update_dir(config, "forecast", version) or configured
