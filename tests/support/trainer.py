import csv
import shutil

import msgspec
from click.testing import CliRunner

from heatcast.bundles import bundle
from heatcast_trainer.cli import commands
from support import T0, at

CHANNELS = [f"t{number}" for number in range(1, 14)]
CHANNEL_SOURCES = [
    {"signal": name, "topic": "row", "field": name, "time_field": "ts"} for name in CHANNELS
]


def trainer(*arguments, exit_code=0):
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert exit_code in (None, result.exit_code), result.output
    return result.output


def prepare(folder, *options, out=None, exit_code=0):
    devices = ["--devices", folder / "devices.csv"] if (folder / "devices.csv").exists() else []
    arguments = [folder / "data.csv", *devices, "--out", out or folder, *options]
    return trainer("meter", "prepare", *arguments, exit_code=exit_code)


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def as_payload(row):
    """A row of data.csv as the device would publish it."""
    return {"ts": at(row["timedate"].removesuffix(" UTC"))} | {n: float(row[n]) for n in CHANNELS}


def as_messages(rows):
    """For `Gateway.replay`."""
    return [(payload["ts"] - T0, "row", payload) for payload in map(as_payload, rows)]


def changed(source, folder, kind, **changes):
    """A copy of a bundle, with other values in its manifest."""
    shutil.copytree(source, folder)
    manifest = msgspec.structs.replace(bundle.read_manifest(folder, kind), **changes).sealed()
    (folder / bundle.MANIFEST_FILE).write_bytes(msgspec.json.encode(manifest))
    return folder
