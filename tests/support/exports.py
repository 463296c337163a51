"""Imports exports of many meters into a dataset, and reads it back as `batch` does."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from heatcast.datasets.devices import read_devices
from heatcast.datasets.hours import device_hours
from heatcast.datasets.readings import Readings
from support.fleet import heatcast

ZONE = "Europe/Zurich"
ENERGY = ("--column", "v=energy:kWh")


def csv_text(header, *columns):
    rows = pd.DataFrame(dict(enumerate(columns)))
    return f"{header}\n" + rows.to_csv(header=False, index=False, lineterminator="\n")


def local(times):
    return times.tz_convert(ZONE).strftime("%F %T")


class Dataset:
    def __init__(self, folder, ids=("a", "b")):
        self.exports, self.folder = folder, folder / "set"
        if ids:
            self.folder.mkdir(parents=True)
            self.list(ids)

    def list(self, ids):
        text = csv_text("device_id,latitude,longitude,timezone", list(ids), 47.4, 8.6, ZONE)
        (self.folder / "devices.csv").write_text(text, "utf-8")

    def load(self, files, *options, source="id", exit_code=0):
        """Import a text, or texts by their files' names."""
        files = {"export.csv": files} if isinstance(files, str) else files
        for name, text in files.items():
            (self.exports / name).parent.mkdir(exist_ok=True)
            (self.exports / name).write_text(text, "utf-8")
        words = [*(self.exports / name for name in files), "--dataset", self.folder, "--id", source]
        return heatcast("import", *words, *(options or ENERGY), exit_code=exit_code)

    def read(self):
        devices = read_devices(self.folder)
        with TemporaryDirectory() as scratch:
            readings = Readings(self.folder, {d.id: d.place.zone for d in devices}, Path(scratch))
            assert not readings.unreadable_files
            rows = zip(devices, readings.by_device(), strict=True)
            return {device.id: device_hours(own, device) for device, own in rows}

    def kwh(self, device_id="a"):
        """The energy by the hour's start in seconds, where any is known."""
        hours = self.read()[device_id].hours
        known = hours.coverage > 0
        return dict(zip(hours.start_s[known].tolist(), hours.energy_kwh[known], strict=True))

    def causes(self, device_id="a"):
        return {each.cause for each in self.read()[device_id].findings}

    def files(self):
        return {path.name: path.read_bytes() for path in (self.folder / "readings").iterdir()}

    def rows(self):
        """As another program reads them."""
        return pd.concat(map(pd.read_parquet, sorted(self.folder.rglob("*.parquet"))))


def by_hour(times, kwh):
    """The right `Dataset.kwh` of intervals that start at these times."""
    start_s = times.as_unit("s").astype(np.int64) // 3600 * 3600
    return (
        pd.Series(np.asarray(kwh, dtype=float), start_s).dropna().groupby(level=0).sum().to_dict()
    )
