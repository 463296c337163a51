"""Remembers which pumps were renamed, and which brokers still hold messages under an old id."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct

from heatcast.gateway.store.database import Database

BrokerName = Literal["uplink", "broker"]

MAX_ANNOUNCED = 25  # so many of the longest ids fit in a health message, beside its problems
_KEY = "renames"


class Rename(Struct):
    """It is stored."""

    old: str
    new: str
    at_s: int  # no forecast under the old id was issued later
    uncleared: list[BrokerName] = []
    interim_gateway_id: str | None = None  # made up between the edit of the id and the rename


def read(database: Database) -> list[Rename]:
    """Oldest first."""
    return database.decode(msgspec.json.Decoder(list[Rename]).decode, database.value(_KEY) or b"[]")


def write(database: Database, renames: list[Rename]) -> None:
    database.set_value(_KEY, msgspec.json.encode(renames))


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
