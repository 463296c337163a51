"""Reads and writes the bulk of each pump's latest forecast: its message and its packed form."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Connection, Select, bindparam, select

from heatcast.core.batching import in_parts
from heatcast.operator.db.schema import pump, stored_forecast
from heatcast.operator.db.validate import Received

# A third of the size is left. Higher levels take three times as long, to save a tenth of that.
_LEVEL = 2

is_latest = (stored_forecast.c.pump == pump.c.id) & (stored_forecast.c.run == pump.c.run)


def compressed(message: bytes) -> bytes:
    return zlib.compress(message, _LEVEL)


def row_of(received: Received) -> dict[str, Any]:
    """Return a forecast's row in `stored_forecast`, without its run."""
    return {
        "pump": received.forecast.pump_id,
        "numbers": received.packed,
        "correction": received.correction,
        "message": compressed(received.payload),
    }


def latest(*columns: Any) -> Select[Any]:
    """Return a query of these columns of `pump` and of each pump's latest `stored_forecast`."""
    return select(*columns).select_from(pump).join(stored_forecast, is_latest)


def messages(connection: Connection, pump_ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Yield each of these pumps that has a forecast with its message, in the order given."""
    for pump_id, message in _each(connection, "message", pump_ids):
        yield pump_id, zlib.decompress(message)


def numbers(connection: Connection, pump_ids: Iterable[str]) -> Iterator[bytes]:
    """Yield the packed forecast of each of these pumps, which must all have one."""
    return (packed for _, packed in _each(connection, "numbers", pump_ids))


def corrections(connection: Connection, pump_ids: Iterable[str]) -> dict[str, bytes | None]:
    """Return the packed correction of each of these pumps."""
    return dict(_each(connection, "correction", pump_ids))


def _each(connection: Connection, name: str, pump_ids: Iterable[str]) -> Iterator[tuple[str, Any]]:
    query = latest(pump.c.id, stored_forecast.c[name]).where(pump.c.id.in_(bindparam("ids")))
    for some in in_parts(pump_ids):
        found = dict(map(tuple, connection.execute(query, {"ids": some}).all()))
        yield from ((id, found[id]) for id in some if id in found)
