"""Upgrades a collector's database of an earlier version to the tables in schema.py.

Each file in steps/ leads to its version from the one before. The files are frozen SQL, which
SQLite and PostgreSQL share but for the word BLOB: never edit one that has been released. A
statement ends with a semicolon at the end of a line.

Once the tables are today's, the columns that are derived from stored messages are worked out again.
"""

from pathlib import Path

import msgspec
from sqlalchemy import Connection, select

from heatcast.core.message import Forecast
from heatcast.operator.db import audit_flags
from heatcast.operator.db.packed import pack
from heatcast.operator.db.schema import about, pump
from heatcast.operator.db.upgrade_v1 import estimated_response
from heatcast.operator.db.validate import sound_days

STEPS_DIR = Path(__file__).with_name("steps")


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
    _rebuild_derived_columns(connection)
    connection.execute(about.update().values(version=newest))


def _rebuild_derived_columns(connection: Connection) -> None:
    """Pack each pump's stored forecast again, and refresh its audit flag.

    Only one message is in memory at a time.
    """
    for pump_id in connection.scalars(select(pump.c.id)).all():
        message = connection.execute(select(pump.c.message).filter_by(id=pump_id)).scalar_one()
        forecast = msgspec.json.decode(message, type=Forecast)
        packed = pack(forecast, forecast.response or estimated_response(forecast)).tobytes()
        derived = {"numbers": packed, "sound_days": sound_days(forecast, packed)}
        connection.execute(pump.update().filter_by(id=pump_id).values(derived))
        audit_flags.refresh(connection, [pump_id])
