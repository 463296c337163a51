"""Writes a backup, and checks one. It is the gateway's SQLite database, with a label inside."""

import hashlib
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct

from heatcast.config.schema import Config
from heatcast.core.atomic import sync_folder
from heatcast.core.errors import HeatcastError
from heatcast.gateway.store.database import FILE_NAME, SCHEMA_VERSION, Database
from heatcast.gateway.store.outlooks import rounded_location
from heatcast.gateway.store.settings import Setting

_LABEL_VERSION = 1
_ROWS_AT_ONCE = 256
_TABLES = {"setting", "stream", "stream_state", "stream_hour", "hour", "forecast", "outbox"}


class DamagedError(HeatcastError):
    """Says that a database does not hold what was written to it."""


class Label(Struct):
    """Marks a copy of the database as a backup, and is stored in it."""

    format_version: int
    made_s: float
    places: dict[str, tuple[float, float]]  # by pump id: latitude and longitude, rounded
    sha256: str  # This covers all other rows, since SQLite has no checksums.


LABEL = Setting("backup", Label)


def write_backup(database: Database, config: Config, out: Path, now_s: float) -> None:
    """Copy the database as of one moment. `out` changes only once the copy is checked and safe."""
    with TemporaryDirectory(prefix=f".{out.name}.", suffix=".partial", dir=out.parent) as folder:
        partial = Path(folder, FILE_NAME)
        partial.touch(mode=0o600)  # The readings show when the house is empty.
        with closing(sqlite3.connect(partial, isolation_level=None)) as copy:
            # The copy is synced once, when it is complete.
            copy.execute("PRAGMA synchronous = OFF")
            database.copy_to(copy)
            # The backup is then one file, which reading does not change.
            copy.execute("PRAGMA journal_mode = DELETE")
            _check_structure(copy)
            places = {pump.id: rounded_location(pump)[:2] for pump in config.pump}
            label = Label(_LABEL_VERSION, now_s, places, _digest(copy))
            copy.execute("REPLACE INTO setting VALUES (?, ?)", (LABEL.key, LABEL.encode(label)))
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(out)
    sync_folder(out.parent)


def is_backup(path: Path) -> bool:
    """Return whether `write_backup` made this file, which is neither checked nor changed."""
    uri = f"{path.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        return _stored_label(connection) is not None
    return False


def checked_label(path: Path) -> Label | None:
    """Return the file's label, or raise HeatcastError if the file is not sound.

    A plain copy of a database has no label, and gives None.
    """
    try:
        with closing(sqlite3.connect(path)) as connection:
            ((version,),) = connection.execute("PRAGMA user_version")
            if version < 1 or "stream_hour" not in (tables := _tables(connection)):
                raise HeatcastError("it is not a backup of a heatcast gateway")
            if version > SCHEMA_VERSION:
                raise HeatcastError("it is from a newer heatcast; upgrade this one first")
            if missing := _TABLES - {*tables}:
                raise DamagedError(f"it lacks the table {min(missing)}")
            _check_structure(connection)
            if (stored := _stored_label(connection)) is None:
                return None
            label = LABEL.decode(stored)
            if label.format_version > _LABEL_VERSION:
                raise HeatcastError("it is from a newer heatcast; upgrade this one first")
            if label.sha256 != _digest(connection):
                raise DamagedError("it is damaged (its content does not match its checksum)")
            return label
    except (sqlite3.DatabaseError, ValueError, TypeError) as error:
        raise DamagedError(f"it is damaged, or not a backup ({error})") from error


def _check_structure(connection: sqlite3.Connection) -> None:
    ((result,),) = connection.execute("PRAGMA integrity_check(1)")
    if result != "ok":
        raise DamagedError(f"the database is damaged ({result.splitlines()[-1]})")


def _stored_label(connection: sqlite3.Connection) -> bytes | None:
    row = connection.execute("SELECT value FROM setting WHERE key = ?", [LABEL.key]).fetchone()
    return row[0] if row else None


def _tables(connection: sqlite3.Connection) -> list[str]:
    rows = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
    return [name for (name,) in rows]


def _digest(connection: sqlite3.Connection) -> str:
    digest = hashlib.sha256()
    encode = msgspec.msgpack.Encoder().encode
    for table in ("sqlite_master", *_tables(connection)):
        quoted = table.replace('"', '""')
        cursor = connection.execute(f'SELECT * FROM "{quoted}" NOT INDEXED')
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            if table == "setting":
                rows = [row for row in rows if row[0] != LABEL.key]
            digest.update(b"".join(map(encode, rows)))
    return digest.hexdigest()
