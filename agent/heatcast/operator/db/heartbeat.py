"""Stores when the collector last ran. Without it, a quiet fleet looks like a stopped collector."""

from sqlalchemy import Connection

from heatcast.operator.db.schema import heartbeat

EVERY_S = 60


def read(connection: Connection) -> int:
    """Return when the collector was last connected to its broker, or 0 if that is not known."""
    return int(connection.scalar(heartbeat.select()) or 0)


def write(connection: Connection, now_s: float) -> None:
    """Store that the collector is connected now."""
    connection.execute(heartbeat.delete())
    connection.execute(heartbeat.insert().values(alive_s=int(now_s)))
