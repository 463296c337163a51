"""Keeps the load of erased pumps as a sum for each feeder, since they may still be running."""

import math

from sqlalchemy import Connection

from heatcast.core.errors import HeatcastError
from heatcast.core.feeder_names import feeder_key
from heatcast.operator.db.schema import erased_load
from heatcast.operator.db.statements import upsert


def keep(connection: Connection, loads_kw: dict[str, float]) -> None:
    """Add to the feeders' sums. They are whole kW, so that they say little about a household."""
    stored = {row.feeder: row.kw for row in connection.execute(erased_load.select())}
    rows = [
        {"feeder": key, "kw": stored.get(key, 0) + math.ceil(kw)}
        for key, kw in zip(map(feeder_key, loads_kw), loads_kw.values(), strict=True)
    ]
    upsert(connection, erased_load, rows)


def drop(connection: Connection, feeder: str) -> None:
    """Delete a feeder's sum. The name "" stands for the pumps without a feeder."""
    if not connection.execute(erased_load.delete().filter_by(feeder=feeder_key(feeder))).rowcount:
        raise HeatcastError(f"no erased pump's load is kept on {feeder!r}; nothing was changed")
