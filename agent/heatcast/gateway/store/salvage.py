"""Sets a damaged database aside, and carries what can be read into a new one."""

import logging
import math
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from heatcast.core.atomic import make_folder, sync_folder
from heatcast.gateway.store import forecasts, hours, identity, outlooks, renames, streams
from heatcast.gateway.store.database import FILE_NAME, Database, is_damage

log = logging.getLogger(__name__)

_DAMAGED_PREFIX = f"{FILE_NAME}.damaged-"
_SALVAGED = f"{FILE_NAME}.salvaged"  # This file is complete, and about to replace the damaged one.
# Checking a larger file would hold up the start, so its damage is found in use.
_CHECK_UP_TO_BYTES = 200 * 2**20
_PLAIN_TABLES = ("setting", "stream", "stream_state", "forecast", "month_forecast", "outbox")
_HOUR_TABLES = ("hour", "stream_hour")
# Any other setting is copied as it is, since a damaged one reads as absent. The essential ones do
# not, and a damaged climate record could hide a sound one that is shorter.
_CHECKED_SETTINGS = (*identity.SETTINGS, renames.RENAMES, forecasts.NEXT_SEQUENCE, outlooks.RECORD)
_SLICE_S = 7 * 86400
_AHEAD_S = 60 * _SLICE_S  # The clock may be behind.
_FIRST_S = 946_684_800  # 2000


def open_or_salvage(
    state_dir: Path, pump_ids: list[str], now_s: float, known_damaged: bool = False
) -> Database:
    path = state_dir / FILE_NAME
    needs_check = not finish_swap(state_dir) and path.exists() and path.stat().st_size
    if needs_check and (known_damaged or _is_damaged(state_dir)):
        _salvage(state_dir, pump_ids, now_s)
    return Database(state_dir)


def replace_database(state_dir: Path, new: Path, aside: Path) -> None:
    """Put the file `new` in the database's place. What was there goes to the folder `aside`."""
    path = state_dir / FILE_NAME
    side_files = _side_files(state_dir)
    if old_files := [file for file in (path, *side_files) if file.exists()]:
        make_folder(aside)
        for file in old_files:
            (aside / file.name).hardlink_to(file)
        sync_folder(aside)
    sync_folder(state_dir)  # Side files that SQLite has just removed must not come back.
    new.replace(state_dir / _SALVAGED if side_files else path)
    sync_folder(state_dir)
    finish_swap(state_dir)


def finish_swap(state_dir: Path) -> bool:
    """Put a waiting replacement in place, as after a crash, and return whether there was one."""
    if waits := (state_dir / _SALVAGED).exists():
        _swap_in(state_dir)
    return waits


def damaged_folders(state_dir: Path) -> list[Path]:
    """Return the folders that hold damaged databases."""
    return sorted(state_dir.glob(f"{_DAMAGED_PREFIX}*"))


def _is_damaged(state_dir: Path) -> bool:
    try:
        with Database(state_dir) as database:
            large = (state_dir / FILE_NAME).stat().st_size > _CHECK_UP_TO_BYTES
            return not large and database.query("PRAGMA quick_check(1)") != [("ok",)]
    except sqlite3.Error as error:
        if is_damage(error):
            return True
        raise


def _salvage(state_dir: Path, pump_ids: list[str], now_s: float) -> None:
    """Copy what can be read into a new database, and put that in the damaged one's place.

    The new file is complete before anything is moved, so a power cut loses nothing.
    """
    path = state_dir / FILE_NAME
    scratch_dir = state_dir / "salvage"
    shutil.rmtree(scratch_dir, ignore_errors=True)
    with (
        Database(scratch_dir) as new,
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as old,
    ):
        old.text_factory = lambda stored: stored.decode(errors="replace")
        with suppress(sqlite3.DatabaseError):
            # This lets SQLite read a file that was cut short.
            old.execute("PRAGMA writable_schema = ON")
        with new.transaction():
            for table in _PLAIN_TABLES:
                _copy(new, table, _rows(old, f"SELECT * FROM {table}"))
            # Pumps that have left the configuration keep their history too.
            for pump_id in {*pump_ids, *(row[0] for row in new.query("SELECT pump FROM stream"))}:
                _copy_hours(old, new, pump_id, now_s)
            streams.drop_unreadable(new)
            forecasts.drop_unreadable(new)
            for setting in _CHECKED_SETTINGS:
                setting.drop_unreadable(new)
            for pump_id, start_s in new.query(
                "SELECT pump, start_s FROM stream_hour EXCEPT SELECT pump, start_s FROM hour"
            ):
                hours.update_summaries(new, pump_id, [start_s], max_kw=math.inf)
        ((count,),) = new.query("SELECT count(*) FROM hour")

    moment = datetime.fromtimestamp(now_s)
    aside = state_dir / f"{_DAMAGED_PREFIX}{moment:%Y%m%dT%H%M%S}-{len(damaged_folders(state_dir))}"
    replace_database(state_dir, scratch_dir / FILE_NAME, aside)
    shutil.rmtree(scratch_dir)
    log.error(
        "the database was damaged; %d hours were salvaged, and the old file is in %s", count, aside
    )


def _swap_in(state_dir: Path) -> None:
    """Move the waiting replacement into the database's place.

    The old log must be gone for good first, or SQLite would apply it to the new file.
    """
    for file in _side_files(state_dir):
        file.unlink()
    sync_folder(state_dir)
    (state_dir / _SALVAGED).replace(state_dir / FILE_NAME)
    sync_folder(state_dir)


def _side_files(state_dir: Path) -> list[Path]:
    """Return the files of the database's write-ahead log and shared memory."""
    return sorted(state_dir.glob(f"{FILE_NAME}-*"))


def _copy_hours(old: sqlite3.Connection, new: Database, pump_id: str, now_s: float) -> None:
    """Copy the pump's readable hours.

    A scan ends at the first bad page, so each week is looked up afresh.
    """
    for table in _HOUR_TABLES:
        query = f"SELECT * FROM {table} WHERE pump = ? AND start_s >= ? AND start_s < ?"
        _copy(new, table, _rows(old, query, pump_id, 0, 2**40))
        for from_s in range(_FIRST_S, int(now_s) + _AHEAD_S, _SLICE_S):
            _copy(new, table, _rows(old, query, pump_id, from_s, from_s + _SLICE_S))


def _rows(old: sqlite3.Connection, sql: str, *values: object) -> Iterator[tuple[Any, ...]]:
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
        yield from old.execute(sql, values)


def _copy(new: Database, table: str, rows: Iterator[tuple[Any, ...]]) -> None:
    for row in rows:
        new.query(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
