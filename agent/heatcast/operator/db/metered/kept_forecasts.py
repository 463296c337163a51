"""Keeps a forecast in place of a newer one that rests on worse readings, and says why."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, bindparam, select

from heatcast.core.feeder_names import feeder_key
from heatcast.core.timestamps import parse_time
from heatcast.operator.db.schema import pump, unused_forecast
from heatcast.operator.db.upsert_rules import is_retired
from heatcast.operator.views.fleet import UnusedForecast


def stored(connection: Connection, pump_ids: Sequence[str]) -> dict[str, Row[Any]]:
    """Return what the forecasts of these pumps rest on. Pass at most some hundred ids."""
    times = "issued_s", "reading_s", "retired_s", "silent_s"
    names = "id", "source", "status", "sound_days", *times
    columns: list[Any] = [*(pump.c[name] for name in names), is_retired(pump.c).label("retired")]
    return {
        row.id: row for row in connection.execute(select(*columns).where(pump.c.id.in_(pump_ids)))
    }


def save(
    connection: Connection, feeders: dict[str, str | None], unused: dict[str, UnusedForecast]
) -> None:
    """Store which forecasts of a batch are unused. `feeders` has each of the batch's pumps.

    A pump that keeps its forecast still moves to the feeder that the batch names, so that its load
    counts in the right place.
    """
    listed = set(connection.scalars(select(unused_forecast.c.pump))) & feeders.keys()
    if listed:
        earlier = unused_forecast.delete().filter_by(pump=bindparam("id"))
        connection.execute(earlier, [{"id": pump_id} for pump_id in listed])
    for pump_id, newer in unused.items():
        if name := feeders[pump_id]:
            moved = pump.update().filter_by(id=pump_id, source="meter")
            connection.execute(moved.values(feeder=name, feeder_key=feeder_key(name)))
        row = {"pump": pump_id, "account": msgspec.json.encode(newer)}
        issued_s = int(parse_time(newer.issued_at)[0])
        connection.execute(unused_forecast.insert(), row | {"issued_s": issued_s})


def read(connection: Connection) -> dict[str, UnusedForecast]:
    """Return the latest batch's forecast of each pump for which a better one was kept."""
    # A gateway that has sent readings since then needs no better export.
    is_current = (pump.c.source == "meter") | (pump.c.reading_s <= unused_forecast.c.issued_s)
    query = unused_forecast.select().join(pump, pump.c.id == unused_forecast.c.pump)
    return {
        row.pump: msgspec.json.decode(row.account, type=UnusedForecast)
        for row in connection.execute(query.where(is_current))
    }
