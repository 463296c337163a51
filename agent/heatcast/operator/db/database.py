"""Opens the collector's database, in SQLite or PostgreSQL."""

import logging
import os
import re
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, NullPool, QueuePool, create_engine, event, inspect
from sqlalchemy.exc import DBAPIError

from heatcast.core.errors import StoreError, reported_as
from heatcast.operator.db import migrations
from heatcast.operator.db.schema import about, metadata
from heatcast.operator.db.statements import allow_long_statements

log = logging.getLogger(__name__)

_RETRY_S = 2
# This limits the wait for a connection, a lock or a statement, so that nothing hangs for good.
_TIMEOUT_S = 20


def _ask_for_binary(_connection: Connection, cursor: Any, *_: object) -> None:
    """Ask for results in binary. As text, PostgreSQL would send packed forecasts in hexadecimal."""
    cursor.format = 1  # psycopg.pq.Format.BINARY


class FleetDatabase:
    """Opens an SQLite file or a PostgreSQL URL, and upgrades an earlier version's schema.

    Unless it is `pooled`, each transaction has a connection of its own, which ends with it.
    """

    def __init__(self, location: str, create: bool = False, pooled: bool = True) -> None:
        _check_location(location)
        self._location = location
        self._postgres = "://" in location
        self._read_only = False
        # A URL may hold a password, so it is never shown, and only the driver gets it.
        self.name = "the PostgreSQL database" if self._postgres else location
        if self._postgres:
            self._engine = create_engine(
                "postgresql+psycopg://",
                creator=self._connect_postgres,
                use_native_hstore=False,
                poolclass=QueuePool if pooled else NullPool,
            )
            event.listen(self._engine, "before_cursor_execute", _ask_for_binary)
        elif create or Path(location).is_file():
            _create_private(Path(location))
            self._read_only = _is_read_only(Path(location))
            pool = QueuePool if pooled and not self._read_only else NullPool
            self._engine = create_engine("sqlite://", creator=self._connect_sqlite, poolclass=pool)
        else:
            raise StoreError(
                f"there is no database {location}; `heatcast collect` or `batch` makes it"
            )
        self.is_new = False  # whether this opening made the tables
        self.client_id = self._prepare(create)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    def transaction(self, write: bool = False) -> AbstractContextManager[Connection]:
        """Return a transaction, in which a reader sees the database as it was at one moment.

        A connection that was lost is made again.
        """
        self._check_not_gone()
        return self._begin_read_only(write) if self._read_only else self._begin(write)

    def reopened(self) -> AbstractContextManager[Connection]:
        """Return a reader on a database that is not `pooled`, as if that were newly opened.

        It may be another one by now. A new FleetDatabase would compile its statements again.
        """
        self._check_not_gone()
        self._read_only = not self._postgres and _is_read_only(Path(self._location))
        self._prepare(create=False)
        return self.transaction()

    def _check_not_gone(self) -> None:
        # SQLite would go on writing to a file that has been deleted or emptied.
        path = Path(self._location)
        if not (self._postgres or (path.exists() and path.stat().st_size)):
            self._engine.dispose()
            raise StoreError(f"{self.name} is gone")

    def syncs_commits(self) -> bool:
        """Return whether commits are synced to the disk.

        They are not on a PostgreSQL server with `fsync = off`, which no client can override.
        """
        if not self._postgres:
            return True
        with self.transaction() as connection:
            return bool(connection.exec_driver_sql("SHOW fsync").scalar() == "on")

    @contextmanager
    def _begin(self, write: bool) -> Iterator[Connection]:
        """Yield a connection in a transaction, and turn the driver's errors into StoreError.

        Both drivers are in autocommit mode, so that the kind of transaction can be chosen here.
        """
        if self._postgres:
            begin = "BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        else:
            begin = "BEGIN IMMEDIATE" if write else "BEGIN"
        if write and self._read_only:
            raise StoreError(f"{self.name} must be changed, but it or its folder is read-only")
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except BaseException as error:
            self._engine.dispose()
            if isinstance(error, DBAPIError):  # whose own text would add the statement's values
                raise StoreError(f"{self.name} cannot be used: {error.orig}".strip()) from error
            raise

    @contextmanager
    def _begin_read_only(self, write: bool) -> Iterator[Connection]:
        """Yield a connection to a file that we cannot write, and so may be unable to lock."""
        path = Path(self._location)
        before = None if _has_log(path) else path.stat().st_mtime_ns
        with self._begin(write) as connection:
            yield connection
        if before not in (None, path.stat().st_mtime_ns):
            raise StoreError(f"{self.name} was changed while it was read; try again")

    def _connect_sqlite(self) -> sqlite3.Connection:
        path = Path(self._location)
        unlocked = self._read_only and not _has_log(path)
        connection = sqlite3.connect(
            f"{path.resolve().as_uri()}?immutable=1" if unlocked else path.absolute(),
            timeout=_TIMEOUT_S,
            isolation_level=None,
            check_same_thread=False,
            uri=unlocked,
        )
        connection.execute("PRAGMA synchronous = FULL")  # messages are acknowledged on commit
        return connection

    def _connect_postgres(self) -> object:
        import psycopg

        try:
            server = psycopg.connect(
                self._location,
                autocommit=True,
                connect_timeout=_TIMEOUT_S,
                keepalives_idle=_TIMEOUT_S,
                tcp_user_timeout=3 * 1000 * _TIMEOUT_S,  # in milliseconds
            )
        except psycopg.ProgrammingError:  # its message would quote the URL
            raise StoreError("--db is not a valid PostgreSQL URL") from None
        if server.info.parameter_status("server_encoding") != "UTF8":
            server.close()
            raise StoreError(f"{self.name} must have the encoding UTF8, to hold any feeder's name")
        server.execute(f"SET statement_timeout = {1000 * _TIMEOUT_S}")
        # Messages are acknowledged on commit. Every value but "off" waits for the server's disk.
        if server.execute("SHOW synchronous_commit").fetchone() == ("off",):
            server.execute("SET synchronous_commit = on")
        return server

    def _prepare(self, create: bool) -> str:
        """Create or upgrade the tables, and return the collector's name at the broker."""
        newest = migrations.newest_version()
        with self._begin(write=create) as connection:
            tables = inspect(connection).get_table_names()
            if about.name not in tables:
                if not create or (tables and not self._postgres):
                    raise StoreError(f"{self.name} is not a database of `heatcast collect`")
                metadata.create_all(connection, checkfirst=False)
                self.is_new = True
                client_id = f"heatcast-collect-{secrets.token_hex(3)}"
                connection.execute(about.insert().values(version=newest, client_id=client_id))
            version, client_id = connection.execute(about.select()).one()
            if version > newest:
                raise StoreError(f"{self.name} has schema version {version}, from a newer heatcast")
            if create and not self._postgres:
                # With a write-ahead log, readers never hold up the collector. SQLite can only
                # switch to it between transactions.
                connection.exec_driver_sql("COMMIT")
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
                # A collector that was killed may have left a commit unsynced. Its messages come
                # again and change nothing, so no later commit would sync it. A checkpoint does.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").close()
        if version < newest:
            with self._begin(write=True) as connection:
                allow_long_statements(connection)
                migrations.upgrade(connection)
        return str(client_id)


def _create_private(path: Path) -> None:
    """Create a missing file for its owner alone, since it will show when households use power."""
    with reported_as(StoreError, f"cannot create {path}: ", OSError):
        if not path.exists():
            path.touch(0o600)


def _is_read_only(path: Path) -> bool:
    """Return whether SQLite cannot write the file, or the log that it needs beside it."""
    real = path.resolve()
    return not all(os.access(each, os.W_OK) for each in (real, real.parent))


def _has_log(path: Path) -> bool:
    """Return whether an SQLite file has a write-ahead log, as while a writer has it open."""
    return Path(f"{path.resolve()}-wal").exists()


def open_when_there(location: str, stop: threading.Event) -> FleetDatabase | None:
    """Open or create a database, and wait while it is away. None means that `stop` was set."""
    _check_location(location)
    logged = False
    while not stop.is_set():
        was_away = _server_is_away(location)  # asked first too, in case it has just come back
        try:
            return FleetDatabase(location, create=True)
        except StoreError as error:
            code = getattr(getattr(error.__cause__, "orig", None), "sqlite_errorname", "")
            if not (code.startswith("SQLITE_BUSY") or was_away or _server_is_away(location)):
                raise
            if not logged:
                log.error("%s; waiting for it", " ".join(str(error).split()))
            logged = True
        stop.wait(_RETRY_S)
    return None


def _server_is_away(location: str) -> bool:
    """Return whether the PostgreSQL server is unreachable, as `pg_isready` would judge it.

    A server that refuses the login, or lacks the database, is not away.
    """
    if "://" not in location:
        return False
    from psycopg import ProgrammingError, conninfo, pq

    try:
        address = conninfo.make_conninfo(location, connect_timeout=_TIMEOUT_S)
    except ProgrammingError:
        return False
    return pq.PGconn.ping(address.encode()) in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)


def _check_location(location: str) -> None:
    """Raise StoreError unless the location is a file's path or a well-formed PostgreSQL URL.

    A typing error must neither turn a URL into a file, nor put part of a password into an error.
    """
    if re.match(r"postgres(ql)?://", location):
        if "@" in re.sub(r"^\w+://([^@/?#]*@)?", "", location):
            raise StoreError("--db: write @ / ? and # in a login as %40 %2F %3F and %23")
    elif not location.strip() or re.search(r"^:|^\w{2,}:/|://|password=", location):
        raise StoreError("--db must be a file, or a URL that starts with postgresql://")
