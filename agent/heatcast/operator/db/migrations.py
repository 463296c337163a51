"""Upgrades a collector's database of an earlier version to the tables in schema.py.

Each file in steps/ leads to its version from the one before. The files are frozen SQL, which
SQLite and PostgreSQL share but for the word BLOB: never edit one that has been released. A
statement ends with a semicolon at the end of a line.

Once the tables are today's, the columns that are derived from stored messages are worked out again.
"""

import zlib
from pathlib import Path

import msgspec
from sqlalchemy import Connection, bindparam, select

from heatcast.core.batching import in_parts
from heatcast.core.feeder_names import feeder_key
from heatcast.core.message import Forecast, Health
from heatcast.operator.db import audit_flags, stored_forecasts
from heatcast.operator.db.packed import pack
from heatcast.operator.db.schema import about, gateway, pump, stored_forecast
from heatcast.operator.db.upgrade_v1 import estimated_response
from heatcast.operator.db.validate import sound_days, stated_pumps, storable

STEPS_DIR = Path(__file__).with_name("steps")
_FIRST_COMPRESSED = 5  # the version; SQL cannot compress the messages


def newest_version() -> int:
    """Return the version that a new database gets."""
    return max(int(path.stem) for path in STEPS_DIR.glob("*.sql"))


def upgrade(connection: Connection) -> None:
    """Run the steps that the database lacks, inside the caller's write transaction."""
    # The lock makes a second program wait here, and then find that nothing is left to do.
    version = connection.execute(select(about.c.version).with_for_update()).scalar_one()
    if version >= (newest := newest_version()):
        return
    blob = "BYTEA" if connection.dialect.name == "postgresql" else "BLOB"
    for step in range(version + 1, newest + 1):
        script = (STEPS_DIR / f"{step}.sql").read_text("utf-8").replace("BLOB", blob)
        for statement in filter(str.strip, script.split(";\n")):
            connection.exec_driver_sql(statement)
    _rebuild_pumps(connection, are_compressed=version >= _FIRST_COMPRESSED)
    _rebuild_gateways(connection)
    connection.execute(about.update().values(version=newest))


def _rebuild_pumps(connection: Connection, are_compressed: bool) -> None:
    """Pack each pump's stored forecast again, and refresh what is derived from it."""
    query = stored_forecasts.latest(pump.c.id, pump.c.run, pump.c.feeder, stored_forecast.c.message)
    its_own = stored_forecast.update().filter_by(pump=bindparam("key"), run=bindparam("of_run"))
    for ids in in_parts(connection.scalars(select(pump.c.id)).all()):
        bulk, summaries = [], []
        for row in connection.execute(query.where(pump.c.id.in_(ids))).all():
            message = zlib.decompress(row.message) if are_compressed else row.message
            forecast = msgspec.json.decode(message, type=Forecast)
            packed = pack(forecast, forecast.response or estimated_response(forecast)).tobytes()
            key, compressed = {"key": row.id}, stored_forecasts.compressed(message)
            bulk.append(key | {"of_run": row.run, "numbers": packed, "message": compressed})
            names = {"model": storable(forecast.model), "feeder_key": feeder_key(row.feeder)}
            summaries.append(key | names | {"sound_days": sound_days(forecast, packed)})
        connection.execute(its_own, bulk)
        connection.execute(pump.update().filter_by(id=bindparam("key")), summaries)
        audit_flags.refresh(connection, ids)


def _rebuild_gateways(connection: Connection) -> None:
    for some in in_parts(connection.execute(select(gateway.c.id, gateway.c.health)).all()):
        rows = [
            {"key": id, "pumps": stated_pumps(msgspec.json.decode(message, type=Health))}
            for id, message in some
        ]
        connection.execute(gateway.update().filter_by(id=bindparam("key")), rows)
