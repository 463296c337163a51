"""Decides whether a model update is for this gateway, and installs it if it passes its trial."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from heatcast.bundles import bundle
from heatcast.bundles.signed import Update, verify
from heatcast.config.schema import Config
from heatcast.core.atomic import make_folder, write_atomically
from heatcast.core.errors import BundleError
from heatcast.core.updates import UpdateRefusedError
from heatcast.gateway.issuing import comparing
from heatcast.gateway.store import identity
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.installed import (
    Installed,
    bundle_dir,
    read_installed,
    updates_dir,
    write_installed,
)


def install_update(config: Config, database: Database, payload: bytes, now_s: float) -> None:
    """Act on an update's message. Raise UpdateRefusedError if it is for us, but is not taken."""
    assert config.updates is not None
    update = verify(payload, config.updates.public_key)
    kind, version = update.kind, update.version
    before = read_installed(config, kind)
    if kind not in config.update_kinds or (update.is_staged and version <= before.highest):
        return
    if not update.picks(identity.gateway_id(database, config)):
        if (after := _passed_over(before, update)) != before:
            write_installed(config, after, kind)
        return
    folder = updates_dir(config, kind) / str(version)
    taken = before.staged if update.is_staged else before.active
    if version == taken and _manifest(folder) in (update.manifest, None):
        return  # This is the retained message again, or a wider stage of it.
    _check_version(before, update)

    # Whatever its trial shows, an update ends the stage of an older one.
    tried = replace(before, staged=before.staged if before.staged > version else 0)
    if update.is_staged:
        tried = replace(tried, highest_staged=version)
        passed = replace(tried, staged=version)
    else:
        tried = replace(tried, highest=version)
        passed = replace(tried, active=version, previous=before.active)
    # Going back is the operator's decision, even if the model in use fits the past months better.
    is_known = update.manifest in map(_manifest, _known_folders(config, before, update))
    _write_bundle(folder, update)
    try:
        comparing.try_out(config, database, kind, folder, now_s, compare=not is_known)
    except (BundleError, ArithmeticError) as error:
        reason = error.refusal.reason if isinstance(error, UpdateRefusedError) else "does_not_run"
        failure = UpdateRefusedError(
            reason, f"version {version} failed its trial: {error}", version
        )
        write_installed(config, replace(tried, refusals=(*tried.refusals, failure.refusal)), kind)
        raise failure from error
    write_installed(config, passed, kind)


def _passed_over(before: Installed, update: Update) -> Installed:
    """Return what is installed after a stage that does not pick us, which ends any older one."""
    # This version may yet be widened to us, unless it is withdrawn.
    ended = update.version - 1 if update.percent else update.version
    staged = before.staged if before.staged > ended else 0
    return replace(before, staged=staged, highest_staged=max(before.highest_staged, ended))


def _check_version(before: Installed, update: Update) -> None:
    """Refuse a version that is not new, with the reason that it was first refused for, if any."""
    highest = before.highest_staged if update.is_staged else before.highest
    if update.version <= highest:
        text = f"its version {update.version} is not above {highest}, seen before"
        for first in before.refusals:
            if first.version == update.version:
                raise UpdateRefusedError(first.reason, f"{text}; {first.text}", update.version)
        raise UpdateRefusedError("old_version", text, update.version)


def _known_folders(config: Config, installed: Installed, update: Update) -> list[Path]:
    """Return the folders of the configured bundles and of the installed ones, of its kind."""
    meters = [Path(pump.virtual_meter.model) for pump in config.pump if pump.virtual_meter]
    configured = meters if update.kind == "meter" else [bundle_dir(config, version=0)]
    versions = filter(None, (installed.active, installed.previous, installed.staged))
    return [*configured, *(updates_dir(config, update.kind) / str(each) for each in versions)]


def _manifest(folder: Path) -> bytes | None:
    with suppress(OSError):
        return (folder / bundle.MANIFEST_FILE).read_bytes()
    return None


def _write_bundle(folder: Path, update: Update) -> None:
    make_folder(folder)
    write_atomically(folder / bundle.GRAPH_FILE, update.graph)
    if update.hourly_graph is not None:
        write_atomically(folder / bundle.HOURLY_GRAPH_FILE, update.hourly_graph)
    write_atomically(folder / bundle.MANIFEST_FILE, update.manifest)
