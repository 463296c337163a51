"""A folder of meter data, and ways to run `heatcast batch` on it."""

import json

from heatcast.core.timestamps import iso
from heatcast.demo.simulator import House, simulate
from heatcast.operator.db import schema, stored_forecasts
from heatcast.operator.db.database import FleetDatabase
from support import T0
from support.fleet import heatcast

DAY_S = 86400
RUN = simulate(House(47.4, 8.6), int(T0 - 80 * DAY_S), 85 * 24, seed=0)
HOURS = list(
    zip(RUN.start_s.tolist(), RUN.energy_kwh.round(3), RUN.outdoor_c.round(1), strict=True)
)
HEADER = "device_id,time,energy_kwh,outdoor_temp_c\n"
ZURICH = "47.4,8.6,Europe/Zurich"


def rows(device_id, factor=1, hours=HOURS):
    return "".join(f"{device_id},{iso(s)},{factor * kwh},{temp_c}\n" for s, kwh, temp_c in hours)


def write(folder, ids, readings=None, extra_rows=""):
    folder.mkdir(exist_ok=True)
    listed = "".join(f"{device_id},{ZURICH},T1,\n" for device_id in ids) + extra_rows
    header = "device_id,latitude,longitude,timezone,feeder,design_temp_c\n"
    (folder / "devices.csv").write_text(header + listed)
    if readings is not None:
        (folder / "readings.csv").write_text(HEADER + readings)


def batch(folder, db, *options, at_s=T0, exit_code=0):
    return heatcast("batch", folder, "--db", db, "--at", iso(at_s), *options, exit_code=exit_code)


def read(db, table):
    with FleetDatabase(db) as database, database.transaction() as connection:
        return connection.execute(table.select().order_by(*table.primary_key)).all()


def stored(db):
    ids = [row.id for row in read(db, schema.pump)]
    with FleetDatabase(db) as database, database.transaction() as connection:
        return {id: json.loads(text) for id, text in stored_forecasts.messages(connection, ids)}
