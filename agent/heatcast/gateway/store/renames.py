"""Remembers which pumps were renamed, and which brokers still hold messages under an old id."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting

BrokerName = Literal["uplink", "broker"]

MAX_ANNOUNCED = 25  # so many of the longest ids fit in a health message, beside its problems


class Rename(Struct):
    """It is stored."""

    old: str
    new: str
    at_s: int  # no forecast under the old id was issued later
    uncleared: list[BrokerName] = []
    interim_gateway_id: str | None = None  # made up between the edit of the id and the rename


RENAMES = Setting("renames", list[Rename], essential=True)


def read(database: Database) -> list[Rename]:
    """Oldest first."""
    return RENAMES.read(database) or []


def write(database: Database, renames: list[Rename]) -> None:
    RENAMES.write(database, renames)


def present_id(renames: Iterable[Rename], pump_id: str) -> str:
    """What the pump is called after these renames."""
    for rename in renames:
        if rename.old == pump_id:
            pump_id = rename.new
    return pump_id


def uncleared(database: Database, broker: BrokerName) -> list[Rename]:
    """Those whose old id may still have retained messages on this broker."""
    return [rename for rename in read(database) if broker in rename.uncleared]


def note_cleared(database: Database, broker: BrokerName) -> None:
    """If a power cut undoes this, the topics are only cleared again."""
    with database.transaction():
        renames = read(database)
        for rename in renames:
            rename.uncleared = [name for name in rename.uncleared if name != broker]
        write(database, renames)
