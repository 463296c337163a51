"""Deletes erased pumps and gateways from every table, and their ids from stored text.

The columns that hold ids are found by their names, so a new table needs no code here.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, bindparam, select

from heatcast.core.message import Health
from heatcast.operator.db import dataset_gaps
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.schema import gateway, metadata, pump, rejected_message, renamed
from heatcast.operator.db.validate import Rejected


def _named(*names: str) -> list[Column[Any]]:
    return [
        column for table in metadata.sorted_tables for column in table.c if column.name in names
    ]


PUMP_COLUMNS = [pump.c.id, renamed.c.old, renamed.c.new, *_named("pump", "pump_id", "device_id")]
GATEWAY_COLUMNS = [gateway.c.id, *_named("gateway_id")]


def delete(connection: Connection, pump_ids: Collection[str], gateway_ids: Collection[str]) -> None:
    """Delete all that names these ids, and store their hashes."""
    if connection.dialect.name == "postgresql":  # Writers read this table first, and so wait.
        connection.exec_driver_sql("LOCK TABLE erased IN ACCESS EXCLUSIVE MODE")
    erased = Erased(connection)
    erased.add("pump", pump_ids)
    erased.add("gateway", gateway_ids)
    for columns, ids in (PUMP_COLUMNS, pump_ids), (GATEWAY_COLUMNS, gateway_ids):
        for column in columns if ids else ():
            rows = column.table.delete().where(column == bindparam("erased_id"))
            connection.execute(rows, [{"erased_id": id} for id in ids])
    needles = [id.encode() for id in (*pump_ids, *gateway_ids)]
    _screen_health(connection, erased, needles)
    _screen_rejected(connection, erased, needles)
    dataset_gaps.screen_stored(connection, erased)


def _screen_health(connection: Connection, erased: Erased, needles: Sequence[bytes]) -> None:
    for gateway_id, message in connection.execute(select(gateway.c.id, gateway.c.health)).all():
        if _mentions([message], needles):
            health = erased.screened(msgspec.json.decode(message, type=Health))
            row = gateway.update().filter_by(id=gateway_id)
            connection.execute(row.values(health=msgspec.json.encode(health)))


def _screen_rejected(connection: Connection, erased: Erased, needles: Sequence[bytes]) -> None:
    columns = [rejected_message.c[name] for name in Rejected._fields]
    for stored in map(Rejected._make, connection.execute(select(*columns)).all()):
        if _mentions([stored.topic.encode(), stored.detail.encode(), stored.payload], needles):
            its_row = rejected_message.c.topic == stored.topic
            if isinstance(kept := erased.screened(stored), Rejected):
                connection.execute(rejected_message.update().where(its_row).values(kept._asdict()))
            else:
                connection.execute(rejected_message.delete().where(its_row))


def _mentions(texts: Iterable[bytes], needles: Sequence[bytes]) -> bool:
    return any(needle in text for text in texts for needle in needles)
