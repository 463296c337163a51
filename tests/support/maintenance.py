"""Gateways with some history, and ways to see all of it."""

import csv
import io
import shutil

from support import ROOT

RELEASED = ROOT / "tests/released/0.1.0/gateway"


def counting(from_minute, to_minute, step=1):
    """For `Gateway.replay`: a counter that rises by 1.2 kWh an hour."""
    return [(60 * m, "kwh", 100 + m / 50) for m in range(from_minute, to_minute + 1, step)]


def as_released(gateway):
    shutil.copytree(RELEASED, gateway.folder, dirs_exist_ok=True)
    return gateway


def edit_id(gateway, old, new):
    text = gateway.config_path.read_text()
    gateway.config_path.write_text(text.replace(f'id = "{old}"', f'id = "{new}"'))


def exported(gateway, *options):
    return list(csv.DictReader(io.StringIO(gateway.cli("export", *options))))


def dump(gateway):
    """Every row of the database, as the next command finds it."""
    with gateway.database() as database:
        assert database.query("PRAGMA integrity_check") == [("ok",)]
        tables = database.query("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {name: database.query(f"SELECT * FROM {name}") for (name,) in tables}
