"""Reads the forecasts that gateways have sent on their timetables."""

import zlib
from collections.abc import Iterator, Sequence

import msgspec
from sqlalchemy import Connection, select

from heatcast.core.errors import HeatcastError
from heatcast.core.message import Forecast
from heatcast.operator.db import renames
from heatcast.operator.db.schema import pump, timetabled_forecast


def forecasts(
    connection: Connection, pump_ids: Sequence[str] = (), since_s: float = 0
) -> Iterator[Forecast]:
    """Return the timetabled forecasts of these pumps, or else of all, the oldest first.

    Those of a pump's former ids come under its present one.
    """
    successors = renames.successors(connection)
    row = timetabled_forecast.c
    query = select(row.pump, row.message).where(row.timetabled_s >= int(since_s))
    if wanted := {successors.get(pump_id, pump_id) for pump_id in pump_ids}:
        stored = connection.scalars(select(pump.c.id))
        if unknown := wanted - {successors.get(pump_id, pump_id) for pump_id in stored}:
            raise HeatcastError(f"there is no pump {min(unknown)!r}")
        former = [old for old, present in successors.items() if present in wanted]
        query = query.where(row.pump.in_([*wanted, *former]))
    query = query.order_by(row.timetabled_s, row.pump, row.issued_s)
    return (
        msgspec.structs.replace(
            msgspec.json.decode(zlib.decompress(message), type=Forecast),
            pump_id=successors.get(pump_id, pump_id),
        )
        for pump_id, message in connection.execute(query.execution_options(yield_per=200))
    )
