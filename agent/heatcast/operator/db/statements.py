"""Builds and runs the statements that several tables need, alike in SQLite and PostgreSQL."""

from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Insert, Table
from sqlalchemy.dialects import postgresql, sqlite


def upsert(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Insert rows, or set these columns of the rows that have their keys."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, tuple(rows[0])), rows)


@lru_cache(maxsize=32)
def _upsert(dialect: str, table: Table, columns: tuple[str, ...]) -> Insert:
    insert = insert_into(dialect, table)
    changes = {name: insert.excluded[name] for name in columns}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)


def insert_into(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Return an insert that can be told what to do about a row that has its key."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def allow_long_statements(connection: Connection) -> None:
    """Lift the limit on a statement's time, for the rest of a transaction on the whole fleet."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
