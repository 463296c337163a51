"""Removes what outlasts a deleted row: a database's free pages and log, and retained messages."""

import time
from collections.abc import Sequence

from paho.mqtt.client import MQTTMessage
from sqlalchemy import Connection

from heatcast.config.schema import Broker
from heatcast.core.errors import HeatcastError, StoreError, reported_as
from heatcast.mqtt.visit import visit
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.schema import metadata

_RETAINED_WITHIN_S = 1  # A broker sends retained messages straight after a subscription.
_CHECKPOINTS = 3  # Each waits for the readers as long as any statement does.
_CURE = "let this login write to heatcast/v1/+/forecast and heatcast/v1/gateways/+/health"


def clear_topics(broker: Broker, topics: Sequence[str]) -> None:
    """Clear retained topics, or raise HeatcastError."""
    with visit("broker", broker) as link:
        for topic in topics:
            if problem := link.publish_and_wait(topic, b""):
                raise HeatcastError(f"cannot clear {topic}: {problem}; {_CURE}")
    # In MQTT 3.1.1, a broker confirms even what it refuses.
    seen: list[MQTTMessage] = []
    with visit("broker", broker, topics, seen.append):
        time.sleep(_RETAINED_WITHIN_S)
    if left := [message.topic for message in seen if message.retain and message.payload]:
        raise HeatcastError(f"the broker still retains {left[0]}; {_CURE}")


def rewrite_files(database: FleetDatabase) -> None:
    """Write the database anew, without what has been deleted, or raise StoreError."""
    prefix = "the rows are erased, but the files may still hold them, so erase again: "
    with reported_as(StoreError, prefix, StoreError), database.transaction(True) as connection:
        connection.exec_driver_sql("COMMIT")  # VACUUM runs only between transactions.
        (_rewrite_sqlite if connection.dialect.name == "sqlite" else _rewrite_postgres)(connection)


def _rewrite_sqlite(connection: Connection) -> None:
    connection.exec_driver_sql("VACUUM")
    for _ in range(_CHECKPOINTS):
        is_busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
        if not is_busy:
            return
    raise StoreError("another program keeps reading the database")


def _rewrite_postgres(connection: Connection) -> None:
    connection.exec_driver_sql("SET statement_timeout = 0")
    # The planner's statistics hold samples of the ids, so they come last.
    for name in (*metadata.tables, "pg_statistic"):
        file = f"SELECT pg_relation_filenode('{name}')"
        before = connection.exec_driver_sql(file).scalar()
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {name}")
        # PostgreSQL skips a table of another owner, with a mere warning.
        if connection.exec_driver_sql(file).scalar() == before:
            raise StoreError("only the database's owner can rewrite its tables")
