"""One connection to the collector's database, in SQLite or PostgreSQL."""

import re
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from heatcast.core.errors import StoreError

SCHEMA_VERSION = 1
_TIMEOUT_S = 20
_POSTGRES_OPTIONS: dict[str, Any] = {
    "connect_timeout": _TIMEOUT_S,
    "keepalives_idle": _TIMEOUT_S,
    "tcp_user_timeout": 3000 * _TIMEOUT_S,
}


def _check_location(location: str) -> None:
    """A slip must neither make a file of a URL, nor bring part of a password into an error."""
    if re.match(r"postgres(ql)?://", location):
        if "@" in re.sub(r"^\w+://([^@/?#]*@)?", "", location):
            raise StoreError("--db: write @ / ? and # in a login as %40 %2F %3F and %23")
    elif not location.strip() or re.search(r"^:|^\w+:/|password=", location):
        raise StoreError("--db must be a file, or a URL that starts with postgresql://")


class FleetDatabase:
    """Statements use `?` for their values. A lost connection is made again at the next use."""

    def __init__(self, location: str, create: bool = False) -> None:
        self._location, self._postgres = location, "://" in location
        self._connection: Any = None
        self._prepared = False
        self._errors: tuple[type[Exception], ...] = (sqlite3.Error,)
        # A URL may hold a password, so it is never shown.
        self.name = "the PostgreSQL database" if self._postgres else location
        _check_location(location)
        if not (create or self._postgres or Path(location).is_file()):
            raise StoreError(f"there is no database {location}; `heatcast collect` makes it")
        try:
            self.client_id, self._prepared = self._prepare(create), True
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self._errors):
                connection.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """A reader sees the database as it was at one moment."""
        try:
            # SQLite would go on writing to a file that has been deleted.
            if self._prepared and not (self._postgres or Path(self._location).exists()):
                raise StoreError(f"{self.name} is gone")
            self._connection = self._connection or self._connect()
            if self._postgres:
                self.query("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            else:
                self.query("BEGIN IMMEDIATE" if write else "BEGIN")
            yield
            self.query("COMMIT")
        except BaseException as error:
            self.close()  # which also rolls back
            if isinstance(error, self._errors):
                raise StoreError(f"{self.name} cannot be used: {error}".strip()) from error
            raise

    def query(self, sql: str, *values: object) -> list[Any]:
        if self._postgres:
            cursor = self._connection.execute(sql.replace("?", "%s"), values, binary=True)
        else:
            cursor = self._connection.execute(sql, values)
        return list(cursor.fetchall()) if cursor.description else []

    def for_each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._connection.cursor().executemany(
                sql.replace("?", "%s") if self._postgres else sql, rows
            )

    def _connect(self) -> Any:
        if not self._postgres:
            connection = sqlite3.connect(
                self._location, _TIMEOUT_S, isolation_level=None, check_same_thread=False
            )
            connection.execute("PRAGMA synchronous = FULL")  # messages are acknowledged on commit
            return connection
        try:
            import psycopg
        except ImportError as error:
            raise StoreError("PostgreSQL needs heatcast's `operator` extra") from error
        self._errors = (psycopg.Error,)
        try:
            server = psycopg.connect(self._location, autocommit=True, **_POSTGRES_OPTIONS)
        except psycopg.ProgrammingError:  # its message would quote the URL
            raise StoreError("--db is not a valid PostgreSQL URL") from None
        if server.info.parameter_status("server_encoding") != "UTF8":
            server.close()
            raise StoreError(f"{self.name} must have the encoding UTF8, to hold any feeder's name")
        server.execute(f"SET statement_timeout = {1000 * _TIMEOUT_S}")
        return server

    def _prepare(self, create: bool) -> str:
        with self.transaction(write=create):
            tables = self._tables()
            if "heatcast_store" not in tables:
                if not create or (tables and not self._postgres):
                    raise StoreError(f"{self.name} is not a database of `heatcast collect`")
                for statement in files(__package__).joinpath("schema.sql").read_text().split(";\n"):
                    self.query(statement if self._postgres else statement.replace("BYTEA", "BLOB"))
                client_id = f"heatcast-collect-{secrets.token_hex(3)}"
                self.query("INSERT INTO heatcast_store VALUES (?, ?)", SCHEMA_VERSION, client_id)
            ((version, client_id),) = self.query("SELECT version, client_id FROM heatcast_store")
        if version > SCHEMA_VERSION:
            raise StoreError(f"{self.name} has schema version {version}, from a newer heatcast")
        if create and not self._postgres:
            self.query("PRAGMA journal_mode = WAL")  # so that readers never hold up the collector
        return str(client_id)

    def _tables(self) -> set[str]:
        catalogue = "SELECT name FROM sqlite_master"
        if self._postgres:
            catalogue = (
                "SELECT tablename FROM pg_tables WHERE schemaname = ANY(current_schemas(false))"
            )
        return {name for (name,) in self.query(catalogue)}
