"""Keeps each metered pump's load on its busiest days, whichever source its forecast has."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from heatcast.core.batching import in_parts
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.schema import measured, pump
from heatcast.operator.db.upsert_rules import is_retired

_OF_PUMPS = measured.select().where(measured.c.pump.in_(bindparam("ids")))


class Measured(NamedTuple):
    """Holds what a pump's meter has shown."""

    load: DayLoads
    household_kw: float = 0.0  # the mean part of it that is not the pump's


def read(connection: Connection, pump_ids: Iterable[str]) -> dict[str, Measured]:
    """Return the measured load of those of the pumps that have one."""
    found = {}
    for some in in_parts(pump_ids):
        for row in connection.execute(_OF_PUMPS, {"ids": some}):
            found[row.pump] = Measured(DayLoads.unpacked(row.days), row.household_kw)
    return found


def neighbours(connection: Connection, pump_ids: Collection[str]) -> dict[str, list[str]]:
    """Return all other pumps that count and have a measured load, by their `feeder_key`."""
    found: dict[str, list[str]] = {}
    query = select(pump.c.id, pump.c.feeder_key).join(measured, measured.c.pump == pump.c.id)
    for pump_id, key in connection.execute(query.where(~is_retired(pump.c))):
        if pump_id not in pump_ids:
            found.setdefault(key, []).append(pump_id)
    return found


def row_of(pump_id: str, found: Measured) -> dict[str, object]:
    """Return a pump's row in `schema.measured`."""
    return {"pump": pump_id, "household_kw": found.household_kw, "days": found.load.packed()}
