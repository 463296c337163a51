"""Opens the database."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from heatcast.errors import StoreError

SCHEMA_VERSION = 1
FILE_NAME = "heatcast.db"
_BUSY_TIMEOUT_S = 30


class Database:
    """One connection, which threads take turns on."""

    def __init__(self, state_dir: Path | str | None) -> None:
        """Without a folder, the database lives in memory."""
        self._lock = threading.RLock()
        self.path = None if state_dir is None else Path(state_dir, FILE_NAME)
        try:
            if self.path is not None:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"cannot create state_dir {state_dir}: {error.strerror}") from error
        self._connection = sqlite3.connect(
            self.path or ":memory:", _BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare()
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
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self._lock:
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def query_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._lock:
            self._connection.executemany(sql, rows)

    def value(self, key: str) -> bytes | None:
        rows = self.query("SELECT value FROM setting WHERE key = ?", key)
        return bytes(rows[0][0]) if rows else None

    def set_value(self, key: str, value: bytes) -> None:
        self.query("REPLACE INTO setting VALUES (?, ?)", key, value)

    def _prepare(self) -> None:
        ((version,),) = self.query("PRAGMA user_version")
        if version > SCHEMA_VERSION:
            raise StoreError(
                f"{self.path} has schema version {version}, from a newer heatcast; "
                f"this one reads version {SCHEMA_VERSION}"
            )
        # Each save rewrites a few rows, so small pages spare the SD card.
        self.query("PRAGMA page_size = 2048")
        self.query("PRAGMA journal_mode = WAL")
        self.query("PRAGMA synchronous = NORMAL")
        self.query("PRAGMA journal_size_limit = 4000000")
        if version == 0:
            self._create()

    def _create(self) -> None:
        with self.transaction():
            if self.query("PRAGMA user_version") != [(0,)]:
                return  # another process was quicker
            statement = ""
            for line in files(__package__).joinpath("schema.sql").read_text().splitlines(True):
                statement += line
                if sqlite3.complete_statement(statement):
                    self.query(statement)
                    statement = ""
            self.query(f"PRAGMA user_version = {SCHEMA_VERSION}")
