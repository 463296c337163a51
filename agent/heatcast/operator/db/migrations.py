"""Brings a collector's database of an earlier version up to the tables in schema.py.

To change the schema, edit schema.py or numbers.py, and append one function to `STEPS`. In it,
`table.create(connection)` adds a table and `add_column` a column. After the last step, every pump's
numbers are rebuilt from its message, so a step for a change to numbers.py alone does nothing,
unless it changes record_layout.FORECAST too: the table `hindsight` has no messages to rebuild from.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, exists, inspect, select, tuple_
from sqlalchemy.schema import CreateColumn

from heatcast.core.message import Forecast
from heatcast.operator.db import audit_flags
from heatcast.operator.db.packed import numbers_of
from heatcast.operator.db.schema import (
    about,
    first_forecast,
    metadata,
    pump,
    renamed,
    set_aside,
    shortfall,
)


def _to_version_2(connection: Connection) -> None:
    add_column(connection, pump.c.source)
    add_column(connection, pump.c.implausible)
    for name in ("weather_place", "feeder_place", "pump_location", "weather_quota"):
        metadata.tables[name].create(connection)


def _to_version_3(connection: Connection) -> None:
    renamed.create(connection)
    metadata.tables["meter"].create(connection)
    metadata.tables["hindsight"].create(connection)
    add_column(connection, first_forecast.c.in_hindsight)
    # Version 2 did not note when a batch ran, so its forecasts cannot claim to have been in time.
    connection.execute(first_forecast.update().filter_by(gateway_id="").values(in_hindsight=1))
    shortfall.create(connection)
    _keep_each_topics_last_aside(connection)
    for column in (pump.c.flagged_since, pump.c.flagged_month, pump.c.accepted_month):
        add_column(connection, column)
    for pump_id in connection.scalars(select(pump.c.id)).all():
        audit_flags.refresh(connection, [pump_id])


def _keep_each_topics_last_aside(connection: Connection) -> None:
    """Earlier versions kept a message for each reason, and counted every repeat."""
    connection.exec_driver_sql("DROP TABLE set_aside_count")
    row, other = set_aside.c, set_aside.alias().c
    later = tuple_(other.received_s, other.reason) > tuple_(row.received_s, row.reason)
    connection.execute(set_aside.delete().where(exists().where(other.topic == row.topic, later)))


# The first step leads from version 1 to version 2, and so on.
STEPS: list[Callable[[Connection], None]] = [_to_version_2, _to_version_3]


def newest_version() -> int:
    return 1 + len(STEPS)


def upgrade(connection: Connection) -> None:
    """Run the steps that the database lacks, inside the caller's write transaction."""
    # The lock makes a second program wait here, and then find that nothing is left to do.
    version = connection.execute(select(about.c.version).with_for_update()).scalar_one()
    if version < newest_version():
        for step in STEPS[version - 1 :]:
            step(connection)
        _rebuild_numbers(connection)
        connection.execute(about.update().values(version=newest_version()))


def add_column(connection: Connection, column: Column[Any]) -> None:
    """Add a column of schema.py, unless an earlier step has just made its table with it."""
    table = column.table.name
    if column.name not in {each["name"] for each in inspect(connection).get_columns(table)}:
        definition = CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {definition}")


def _rebuild_numbers(connection: Connection) -> None:
    for pump_id, message in connection.execute(select(pump.c.id, pump.c.message)).all():
        numbers = numbers_of(msgspec.json.decode(message, type=Forecast))
        connection.execute(pump.update().filter_by(id=pump_id).values(numbers=numbers.tobytes()))
