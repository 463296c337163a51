"""Stores all of a batch's results or none, while the collector goes on writing.

The forecasts are nearly all of the bytes. They are stored first, a few in each transaction, under
a run that no pump names yet. The small rows wait in temporary tables. One transaction then moves
those over, and so makes the pumps name the run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Column, Connection, MetaData, Table, bindparam, literal, select, true

from heatcast.core.batching import in_parts
from heatcast.core.errors import HeatcastError, StoreError
from heatcast.core.timestamps import Clock
from heatcast.operator.db import audit_flags, schema
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.forecasts import ranked
from heatcast.operator.db.schema import (
    NO_GATEWAY,
    STAMPS,
    batch_run,
    first_forecast,
    measured,
    meter,
    new_stamp,
    past_month,
    pump,
    stored_forecast,
)
from heatcast.operator.db.statements import allow_long_statements, insert_into
from heatcast.operator.db.stored_forecasts import is_latest

Row = dict[str, Any]

_FORECASTS_AT_A_TIME = 200  # They take two megabytes.
_SMALL_ROWS_AT_A_TIME = 5000
_DEAD_AFTER_S = 3600  # A run that has stored nothing for so long was killed.


@contextmanager
def stored_run(database: FleetDatabase, forecasts: Iterable[Row], clock: Clock) -> Iterator[int]:
    """Store rows of `stored_forecast` under a new run, and yield its id.

    Afterwards, the forecasts that no pump names are deleted, whether they are older or these.
    """
    _delete_unused(database, clock())
    run = new_stamp()
    with database.transaction(write=True) as connection:
        connection.execute(batch_run.insert().values(id=run, alive_s=int(clock())))
    try:
        for some in in_parts(forecasts, _FORECASTS_AT_A_TIME):
            with database.transaction(write=True) as connection:
                check_not_erased(Erased(connection), (row["pump"] for row in some))
                _keep_alive(connection, run, clock())
                connection.execute(stored_forecast.insert().values(run=run), some)
        yield run
    finally:
        with suppress(StoreError):  # The next run deletes what this one leaves.
            with database.transaction(write=True) as connection:
                connection.execute(batch_run.delete().filter_by(id=run))
            _delete_unused(database, clock())


def check_not_erased(erased: Erased, pump_ids: Iterable[str]) -> None:
    """Raise HeatcastError if any of a run's pumps has been erased."""
    if erased and any(pump_id in erased for pump_id in pump_ids):
        raise HeatcastError("a pump was erased meanwhile, so nothing was stored; run again")


def _keep_alive(connection: Connection, run: int, now_s: float) -> None:
    own = batch_run.update().filter_by(id=run).values(alive_s=int(now_s))
    if not connection.execute(own).rowcount:
        raise HeatcastError("this batch stalled for an hour, so nothing was stored; run again")


def _delete_unused(database: FleetDatabase, now_s: float) -> None:
    """Delete the forecasts that no pump names, and that no batch is still storing."""
    with database.transaction(write=True) as connection:
        connection.execute(batch_run.delete().where(batch_run.c.alive_s < now_s - _DEAD_AFTER_S))
    row = stored_forecast.c
    is_unused = ~select(pump.c.id).where(is_latest).exists()
    is_unused &= row.run.not_in(select(batch_run.c.id))
    with database.transaction() as connection:
        allow_long_statements(connection)
        keys = connection.execute(select(row.pump, row.run).where(is_unused)).all()
    one = stored_forecast.delete().filter_by(pump=bindparam("id"), run=bindparam("of_run"))
    for some in in_parts(({"id": id, "of_run": run} for id, run in keys), _FORECASTS_AT_A_TIME):
        with database.transaction(write=True) as connection:
            lock_pumps(connection)
            connection.execute(one.where(is_unused), some)


def lock_pumps(connection: Connection) -> None:
    """Make other writers of pumps wait for the transaction's end, as SQLite always does."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE pump IN SHARE ROW EXCLUSIVE MODE")


@contextmanager
def waiting_rows(
    database: FleetDatabase, rows: Iterable[tuple[str, Row]]
) -> Iterator[tuple[Connection, "WaitingRows"]]:
    """Yield a write transaction, with these rows in temporary tables. Each names its table."""
    with database.transaction(write=True) as connection:
        # Temporary tables need no lock, so they are filled in a plain transaction of their own.
        connection.exec_driver_sql("COMMIT")
        connection.exec_driver_sql("BEGIN")
        allow_long_statements(connection)
        waiting = WaitingRows(connection, rows)
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("COMMIT")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection, waiting
        waiting.drop()


class WaitingRows:
    """Holds a run's rows in temporary tables. Each of the run's pumps has one for `meter`."""

    def __init__(self, connection: Connection, rows: Iterable[tuple[str, Row]]) -> None:
        self._connection = connection
        self._copies: dict[Table, Table] = {}
        for some in in_parts(rows, _SMALL_ROWS_AT_A_TIME):
            by_table = defaultdict(list)
            for name, row in some:
                by_table[schema.metadata.tables[name]].append(row)
            for table, own in by_table.items():
                if table not in self._copies:
                    self._copies[table] = self._create(table, own[0])
                connection.execute(self._copies[table].insert(), own)
        for copy in self._copies.values():
            connection.exec_driver_sql(f"ANALYZE {copy.name}")
        self._may_get_a_flag = self._with_flagged_months()

    def _create(self, table: Table, names: Iterable[str]) -> Table:
        columns = (Column(n, table.c[n].type, primary_key=table.c[n].primary_key) for n in names)
        copy = Table(f"waiting_{table.name}", MetaData(), *columns, prefixes=["TEMPORARY"])
        copy.create(self._connection)
        return copy

    def drop(self) -> None:
        for copy in self._copies.values():
            copy.drop(self._connection)

    def move(self, run: int, dataset_gap: int | None, now_s: float) -> None:
        """Store the rows, each unless the stored one outranks it."""
        connection = self._connection
        _keep_alive(connection, run, now_s)
        self._forget_batches_since()
        its_pumps = select(self._copies[meter].c.pump)
        connection.execute(measured.delete().where(measured.c.pump.in_(its_pumps)))
        fixed: dict[Table, Row] = {pump: {"run": run}, meter: {"dataset_gap": dataset_gap}}
        for table, copy in self._copies.items():
            columns: dict[str, Any] = dict(copy.c.items())
            columns |= {n: literal(v, table.c[n].type) for n, v in fixed.get(table, {}).items()}
            insert = insert_into(connection.dialect.name, table)
            # Without a WHERE, SQLite would take the ON of ON CONFLICT for that of a join.
            insert = insert.from_select(list(columns), select(*columns.values()).where(true()))
            connection.execute(ranked(insert, table, columns, int(now_s)))
        # A pump that keeps its forecast has a new meter and measured load all the same.
        is_its_own, shift = pump.c.id.in_(its_pumps), new_stamp()
        keeping = pump.update().where(is_its_own, pump.c.run != run)
        connection.execute(keeping.values(stamp=(pump.c.stamp + shift) % STAMPS))
        standing = connection.scalars(
            select(pump.c.id).where(is_its_own, pump.c.flagged_kwh.is_not(None))
        )
        for ids in in_parts(sorted(self._may_get_a_flag.union(standing))):
            audit_flags.refresh(connection, ids)

    def _forget_batches_since(self) -> None:
        """Delete what other batches stored for this run's time or later, so that it counts."""
        for table, column in ((first_forecast, "issued_s"), (past_month, "month")):
            if (copy := self._copies.get(table)) is not None:
                is_later = (table.c.pump == copy.c.pump) & (table.c[column] >= copy.c[column])
                own = table.delete().filter_by(gateway_id=NO_GATEWAY)
                own = own.where(table.c.pump.in_(select(copy.c.pump)))
                self._connection.execute(own.where(select(copy.c.pump).where(is_later).exists()))

    def _with_flagged_months(self) -> set[str]:
        """Return the pumps that may get a flag: by the run's audit, or as it replaces another."""
        if (copy := self._copies.get(past_month)) is None:
            return set()
        later = past_month.alias()
        replaced = select(copy.c.pump).join(
            later, (later.c.pump == copy.c.pump) & (later.c.month >= copy.c.month)
        )
        stored = select(past_month.c.pump, past_month.c.account)
        queries = select(copy.c.pump, copy.c.account), stored.where(past_month.c.pump.in_(replaced))
        return {
            pump_id
            for query in queries
            for pump_id, account in self._connection.execute(query)
            if audit_flags.is_flagged(account)
        }
