"""Stores when the collector and the service's jobs last ran, so that a dead one shows."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from heatcast.operator.db.schema import heartbeat, service_part
from heatcast.operator.db.statements import upsert

EVERY_S = 60
COLLECTOR = "collector"  # its name as a part of the service

Outcome = Literal["ok", "flawed", "failed"]  # A flawed run has stored its results.


class Part(NamedTuple):
    """Holds what is known of a part of `heatcast service`."""

    name: str
    due_s: int | None
    succeeded_s: int | None
    outcome: Outcome | None


def read(connection: Connection) -> int:
    """Return when the collector was last connected to its broker, or 0 if that is not known."""
    return int(connection.scalar(heartbeat.select()) or 0)


def write(connection: Connection, now_s: float) -> None:
    """Store that the collector is connected now."""
    connection.execute(heartbeat.delete())
    connection.execute(heartbeat.insert().values(alive_s=int(now_s)))


def parts(connection: Connection) -> list[Part]:
    """Return the parts with which the service was last started."""
    return sorted(map(Part._make, connection.execute(service_part.select())))


def set_parts(connection: Connection, names: Collection[str]) -> None:
    """Store which parts the service has now. Those that it had before keep their history."""
    connection.execute(service_part.delete().where(service_part.c.name.not_in(names)))
    upsert(connection, service_part, [{"name": name} for name in names])


def note(connection: Connection, name: str, **fields: object) -> None:
    """Set some fields of a `Part`."""
    upsert(connection, service_part, [{"name": name} | fields])
