"""Remembers which pumps were renamed, and which brokers still hold messages under an old id."""

from collections.abc import Iterable
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting

BrokerName = Literal["uplink", "broker"]

# So many renames of the longest ids fit in a health message, beside its problems.
MAX_ANNOUNCED = 25


class Rename(Struct):
    """Describes one change of a pump's id. It is stored."""

    old: str
    new: str
    at_s: int  # No forecast under the old id was issued later.
    uncleared: list[BrokerName] = []
    interim_gateway_id: str | None = None  # made up between the edit of the id and the rename
    sent_as: str | UnsetType = UNSET  # the gateway's id in its last forecast under the old id


RENAMES = Setting("renames", list[Rename], essential=True)


def read(database: Database) -> list[Rename]:
    """Return all renames, oldest first."""
    return RENAMES.read(database) or []


def write(database: Database, renames: list[Rename]) -> None:
    RENAMES.write(database, renames)


def present_id(renames: Iterable[Rename], pump_id: str) -> str:
    """Return what the pump is called after these renames."""
    for rename in renames:
        if rename.old == pump_id:
            pump_id = rename.new
    return pump_id


def uncleared(database: Database, broker: BrokerName) -> list[Rename]:
    """Return the renames whose old id may still have retained messages on this broker."""
    return [rename for rename in read(database) if broker in rename.uncleared]


def note_cleared(database: Database, broker: BrokerName) -> None:
    """Note that this broker holds no messages under old ids any more.

    If a power cut undoes this, the topics are only cleared again.
    """
    with database.transaction():
        renames = read(database)
        for rename in renames:
            rename.uncleared = [name for name in rename.uncleared if name != broker]
        write(database, renames)
