"""Keeps each metered pump's load on its busiest days, whichever source its forecast has."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from heatcast.core.feeder_names import feeder_key
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.schema import measured, pump
from heatcast.operator.db.upsert_rules import is_retired

_AT_A_TIME = 500  # pumps, in one statement


class Measured(NamedTuple):
    """Holds what a pump's meter has shown."""

    load: DayLoads
    household_kw: float = 0.0  # the mean part of it that is not the pump's


def read(connection: Connection, pump_ids: Iterable[str]) -> dict[str, Measured]:
    """Return the measured load of those of the pumps that have one."""
    found = {}
    ids = iter(pump_ids)
    while some := list(islice(ids, _AT_A_TIME)):
        for row in connection.execute(measured.select().where(measured.c.pump.in_(some))):
            found[row.pump] = Measured(DayLoads.unpacked(row.days), row.household_kw)
    return found


def neighbours(connection: Connection, pump_ids: Collection[str]) -> dict[str, list[str]]:
    """Return all other pumps that count and have a measured load, by their `feeder_key`."""
    found: dict[str, list[str]] = {}
    ids = [each for each in connection.scalars(select(measured.c.pump)) if each not in pump_ids]
    for start in range(0, len(ids), _AT_A_TIME):
        some = pump.c.id.in_(ids[start : start + _AT_A_TIME])
        query = select(pump.c.id, pump.c.feeder).where(some, ~is_retired(pump.c))
        for pump_id, feeder in connection.execute(query):
            found.setdefault(feeder_key(feeder), []).append(pump_id)
    return found


def row_of(pump_id: str, found: Measured) -> dict[str, object]:
    """Return a pump's row, for `save`. A pump without any days gets no load."""
    days = found.load.packed() if len(found.load.days) else None
    return {"pump": pump_id, "household_kw": found.household_kw, "days": days}


def save(connection: Connection, rows: Iterable[dict[str, object]]) -> None:
    """Replace the pumps' measured loads."""
    rows = iter(rows)
    while some := list(islice(rows, _AT_A_TIME)):
        ids = [{"id": row["pump"]} for row in some]
        connection.execute(measured.delete().filter_by(pump=bindparam("id")), ids)
        if loaded := [row for row in some if row["days"]]:
            connection.execute(measured.insert(), loaded)
