"""Replaces the gateway's database with a backup. No daemon may be running."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from heatcast.config.schema import Config
from heatcast.core.atomic import make_folder
from heatcast.core.errors import HeatcastError, StoreError, reported_as
from heatcast.gateway.maintenance import rename
from heatcast.gateway.maintenance.backup import (
    LABEL,
    DamagedError,
    Label,
    checked_label,
    write_backup,
)
from heatcast.gateway.store import forecasts, identity, loss, pumps, renames, salvage, streams
from heatcast.gateway.store.database import FILE_NAME, Database, is_damage

_SAME_PLACE_DEGREES = 0.25  # This allows for rounding, and for coordinates that were corrected.


def restore(config: Config, backup: Path, force: bool, now_s: float) -> Path | None:
    """Restore the backup, and return where the replaced database went, if there was one.

    `force` takes a backup that seems to be another site's.
    """
    state_dir = Path(config.state_dir)
    live_path = state_dir / FILE_NAME
    if live_path.exists() and backup.samefile(live_path):
        raise HeatcastError(f"{backup} is the database in use, not a backup of it")
    salvage.finish_swap(state_dir)
    with _scratch(state_dir) as scratch_dir, ExitStack() as opened:
        with reported_as(HeatcastError, f"{backup} was not restored: ", HeatcastError):
            label = _copy_and_check(backup, scratch_dir)
            live = opened.enter_context(_opened_if_sound(state_dir))
            with Database(scratch_dir) as copy, copy.transaction(sync=True):
                _carry_over(copy, live, config, now_s)
                if not force:
                    _check_site(copy, label, config)
        aside = _free_name(state_dir, now_s)
        if live is None:
            salvage.replace_database(state_dir, scratch_dir / FILE_NAME, aside)
        else:
            make_folder(aside)
            write_backup(live, config, aside / FILE_NAME, now_s)
            with Database(scratch_dir) as copy:
                live.replace_with(copy)
    loss.note_restored(state_dir)
    return aside / FILE_NAME if aside.exists() else None


@contextmanager
def _scratch(state_dir: Path) -> Iterator[Path]:
    folder = state_dir / "restoring"
    shutil.rmtree(folder, ignore_errors=True)  # A run that was killed may have left it.
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def _copy_and_check(backup: Path, scratch_dir: Path) -> Label | None:
    """Copy the backup to `scratch_dir`, check the copy, and return its label, if any.

    All work is done on the copy, so the backup stays as it is, and may be read-only.
    """
    for suffix in ("", "-wal"):  # A plain copy of a state folder has its last hours in the log.
        if (source := backup.with_name(backup.name + suffix)).exists():
            with source.open("rb") as file, (scratch_dir / f"{FILE_NAME}{suffix}").open("wb") as to:
                shutil.copyfileobj(file, to)
    label = checked_label(scratch_dir / FILE_NAME)
    with Database(scratch_dir) as copy, copy.transaction():
        LABEL.delete(copy)
        if streams.drop_unreadable(copy):
            raise DamagedError("it is damaged (some of its hours cannot be read)")
    return label


@contextmanager
def _opened_if_sound(state_dir: Path) -> Iterator[Database | None]:
    """Yield the database, or None if it is missing, empty, damaged or from a newer heatcast."""
    path = state_dir / FILE_NAME
    database = None
    with ExitStack() as opened:
        try:
            if path.exists() and path.stat().st_size:
                database = opened.enter_context(Database(state_dir))
                database.damaged = database.query("PRAGMA integrity_check(1)") != [("ok",)]
                renames.read(database)
        except StoreError:
            pass
        except sqlite3.Error as error:
            if not (is_damage(error) or (database and database.damaged)):
                raise
        if database and database.damaged:
            opened.close()
            database = None
        yield database


def _carry_over(copy: Database, live: Database | None, config: Config, now_s: float) -> None:
    """Carry the live database's id, renames and sequence numbers over to the copy.

    What the operator has been told since the backup cannot be taken back.
    """
    if live is not None:
        identity.inherit(copy, live)
        known = {(each.old, each.new, each.at_s) for each in renames.read(copy)}
        later = [
            each for each in renames.read(live) if (each.old, each.new, each.at_s) not in known
        ]
        for change in later:
            rename.apply(copy, config, change)
        configured = {pump.id for pump in config.pump}
        for pump_id in sorted(configured):  # The configuration may have been put back as well.
            if (present := renames.present_id(later, pump_id)) not in configured:
                rename.apply(copy, config, rename.new_rename(live, present, pump_id, now_s))
    for pump_id in pumps.known(copy) | {pump.id for pump in config.pump}:
        next_sequence = forecasts.next_sequence(live, pump_id) if live else 0
        forecasts.withdraw(copy, pump_id, next_at_least=next_sequence)


def _check_site(copy: Database, label: Label | None, config: Config) -> None:
    stored = pumps.with_history(copy)
    if stored and not any(pump.id in stored for pump in config.pump):
        raise HeatcastError(
            f"it holds {', '.join(stored[:20])}, and none of the configured pumps. If it is this "
            "site's all the same, add --force, and then use `heatcast rename`"
        )
    for pump in config.pump:
        place = pump.latitude, pump.longitude
        was = label.places.get(pump.id, place) if label else place
        if max(abs(was[0] - place[0]), abs(was[1] - place[1])) > _SAME_PLACE_DEGREES:
            raise HeatcastError(
                f"its {pump.id} is at latitude {was[0]:g}, longitude {was[1]:g}, so it seems to be "
                "another site's. If it is this one's all the same, add --force"
            )


def _free_name(state_dir: Path, now_s: float) -> Path:
    stem = f"{FILE_NAME}.replaced-{datetime.fromtimestamp(now_s, UTC):%Y%m%dT%H%M%SZ}"
    return next(path for n in count() if not (path := state_dir / f"{stem}-{n}").exists())
