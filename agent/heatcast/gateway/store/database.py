"""Opens and migrates the database, and detects damage to it."""

import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from heatcast.core.atomic import make_folder
from heatcast.core.errors import StoreError
from heatcast.gateway.store import loss

SCHEMA_VERSION = 4
FILE_NAME = "heatcast.db"
_BUSY_TIMEOUT_S = 30  # An import and the daemon take turns to write.
DECODE_ERRORS = (msgspec.DecodeError, zlib.error, ValueError, TypeError)

Decoded = TypeVar("Decoded")


def is_damage(error: sqlite3.Error) -> bool:
    """Return whether the file itself is broken, rather than busy or on a full disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # Python raises this error itself, so it has no code.
    bad_text = "decode to UTF-8" in str(error)
    return bad_text or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    """Holds one connection, which threads take turns on."""

    def __init__(self, state_dir: Path | str | None) -> None:
        """Open or create the database. Without a folder, it lives in memory."""
        self._lock = threading.RLock()
        self.damaged = False
        self.path = None if state_dir is None else Path(state_dir, FILE_NAME)
        if self.path is not None:
            make_folder(self.path.parent, mode=0o700)
        self._connection = sqlite3.connect(
            self.path or ":memory:",
            timeout=_BUSY_TIMEOUT_S,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._prepare()
            self._inode = self.path and self.path.stat().st_ino
        except BaseException:
            self._connection.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def transaction(self, write: bool = True, sync: bool = False) -> Iterator[None]:
        """Commit if the context ends normally. Without `write`, only give a steady view.

        A power cut can undo the latest commits. With `sync`, a commit that changes anything is on
        the disk when the context ends, and so is every earlier one. That wears an SD card more, so
        it is for what someone else is about to rely on.
        """
        if sync:
            self.check_file()
        with self._lock, self._syncing() if sync else nullcontext():
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    def check_file(self) -> None:
        """Raise if the file was deleted, replaced or emptied. SQLite would go on writing to it."""
        if self.path is None:
            return
        with suppress(OSError):
            found = self.path.stat()
            if found.st_size and found.st_ino == self._inode:
                return
        self.damaged = True
        raise sqlite3.DatabaseError(f"{self.path} was deleted or emptied while in use")

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                self.damaged |= is_damage(error)
                raise

    def integer(self, sql: str, *values: object) -> int | None:
        """Return the number that a query selects, or None if it finds no row or NULL."""
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def decode(self, decoder: Callable[[bytes], Decoded], stored: bytes) -> Decoded:
        """Return a stored value decoded, or note that the database is damaged and raise.

        SQLite has no checksums, so damage inside a value shows only here.
        """
        try:
            return decoder(stored)
        except DECODE_ERRORS as error:
            self.damaged = True
            raise sqlite3.DatabaseError(f"a stored value is damaged: {error}") from error

    def drop_unreadable(
        self,
        table: str,
        column: str,
        decoder: Callable[[bytes], object],
        among: str = "true",
        *values: object,
    ) -> None:
        """Delete the rows that meet the SQL condition `among`, if `column` cannot be decoded."""

        def readable(stored: bytes) -> bool:
            try:
                return decoder(stored) is not None
            except DECODE_ERRORS:
                return False

        self._connection.create_function("readable", 1, readable)
        # SQLite takes `IS NOT NULL` for granted where the schema says so, which damage can belie.
        unreadable = f"typeof({column}) != 'null' AND NOT readable({column})"
        self.query(f"DELETE FROM {table} WHERE {among} AND {unreadable}", *values)

    def copy_to(self, target: sqlite3.Connection) -> None:
        """Copy the database as of one moment, without holding up a process that writes to it."""
        with self._lock:
            self._connection.backup(target)

    def replace_with(self, other: "Database") -> None:
        """Take over `other`'s content in one transaction, which is on the disk on return."""
        with self._lock, self._syncing():
            other.copy_to(self._connection)

    @contextmanager
    def _syncing(self) -> Iterator[None]:
        """Sync each commit to the disk while the context lasts.

        FULL syncs the write-ahead log at each commit, and NORMAL only at checkpoints.
        """
        self.query("PRAGMA synchronous = FULL")
        try:
            yield
        finally:
            self.query("PRAGMA synchronous = NORMAL")

    def _prepare(self) -> None:
        ((version,),) = self.query("PRAGMA user_version")
        if version > SCHEMA_VERSION:
            raise StoreError(
                f"{self.path} has schema version {version}, from a newer heatcast; "
                f"this one reads version {SCHEMA_VERSION}"
            )
        # Each save rewrites a few rows, so small pages spare the SD card.
        self.query("PRAGMA page_size = 1024")
        self.query("PRAGMA journal_mode = WAL")
        self.query("PRAGMA synchronous = NORMAL")
        self.query("PRAGMA journal_size_limit = 4000000")
        # The size is in KiB. The default is 2,000, but the kernel caches the file anyway.
        self.query("PRAGMA cache_size = -256")
        if version < SCHEMA_VERSION:
            self._migrate()
        if self.path is not None:
            loss.note_database(self.path.parent)

    def _migrate(self) -> None:
        """Bring the schema up to date.

        Each file in schema/ leads to its version from the one before.
        """
        with self._syncing(), self.transaction():
            # Another process may have migrated it meanwhile.
            ((version,),) = self.query("PRAGMA user_version")
            if version == 0 and self.path is not None:
                loss.note_fresh_start(self.path.parent)
            for step in range(version + 1, SCHEMA_VERSION + 1):
                statement = ""
                script = (Path(__file__).with_name("schema") / f"{step}.sql").read_text()
                for line in script.splitlines(True):
                    statement += line
                    if sqlite3.complete_statement(statement):
                        self.query(statement)
                        statement = ""
                self.query(f"PRAGMA user_version = {step}")
