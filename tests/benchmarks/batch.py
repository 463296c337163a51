"""Times `heatcast batch` on a dataset, or on a larger fleet of copies of its pumps. Linux only.

    PYTHONPATH=tests python tests/benchmarks/batch.py DATASET --at 2022-09-01 [--pumps 3000]

`--release` also runs release 0.2.0, and `--track-record` that option. `--cluster` uses PostgreSQL
and two Dask workers. `--sorting` times only reading and sorting, and that of 1,000 pumps too.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from heatcast.core.errors import StoreError
from heatcast.demo.broker import free_port
from heatcast.operator.db.database import FleetDatabase
from support import ROOT
from support.checkouts import environment, release_in
from support.fleet import deliver, real_forecast
from support.postgres import Postgres

# It prints the CPU seconds that reading and sorting take for a million rows.
SORTING = """
import pathlib, sys, tempfile, time, zoneinfo, joblib
from heatcast.datasets.readings import Readings
zones = {f"pump-{n}": zoneinfo.ZoneInfo("Europe/Zurich") for n in range(int(sys.argv[2]))}
with tempfile.TemporaryDirectory() as scratch, joblib.parallel_config("sequential"):
    began_s = time.process_time()
    readings = Readings(pathlib.Path(sys.argv[1]), zones, pathlib.Path(scratch))
    rows = sum(map(len, readings.by_device()))
    print((time.process_time() - began_s) / rows * 1e6)
"""


def write_copies(dataset, at, pumps, folder, days=365):
    """The days before `at`, in one file that has every pump's day before any pump's next."""
    devices = pd.read_csv(dataset / "devices.csv", dtype={"device_id": str})
    copies = devices.iloc[[number % len(devices) for number in range(pumps)]]
    copies = copies.assign(copy=[f"pump-{number}" for number in range(pumps)])
    feeders = [f"F{number // 20}" for number in range(pumps)]
    copies.assign(device_id=copies["copy"], feeder=feeders).to_csv(
        folder / "devices.csv", index=False
    )
    shutil.copy(dataset / "climate.csv", folder)
    readings = pd.read_parquet(dataset / "readings.parquet")
    end = pd.Timestamp(at, tz="UTC")
    readings = readings[readings.time.between(end - pd.Timedelta(days=days), end)]
    writer = None
    for _, day in readings.groupby(readings.time.dt.floor("D")):
        day = day.merge(copies[["device_id", "copy"]])
        table = pa.Table.from_pandas(day.assign(device_id=day.pop("copy")), preserve_index=False)
        writer = writer or pq.ParquetWriter(folder / "readings.parquet", table.schema)
        writer.write_table(table)
    writer.close()


def run_batch(dataset, at, db, *options, checkout=ROOT, workers=()):
    """Seconds, CPU seconds and MiB, over the command and its workers. Shared pages count once."""
    started_s = time.monotonic()
    words = [sys.executable, "-m", "heatcast", "batch", dataset, "--db", db, "--at", at, *options]
    command = psutil.Popen(words, stdout=subprocess.DEVNULL, env=environment(checkout))
    peak, own_peak, cpu_s = 0, 0, {}
    while command.poll() is None:
        with suppress(psutil.Error):
            family = [command, *command.children(recursive=True), *workers]
            own, *others = (each.memory_full_info().pss for each in family)
            peak, own_peak = max(peak, own + sum(others)), max(own_peak, own)
            cpu_s |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
        time.sleep(0.25)
    assert command.returncode in (0, 3)
    return {
        "s": time.monotonic() - started_s,
        "s of CPU": sum(cpu_s.values()),
        "s of those in the command": cpu_s.get(command.pid, 0),
        "MiB": peak / 2**20,
        "MiB of those in the command": own_peak / 2**20,
    }


def beside_a_collector(dataset, at, db, *options, **keywords):
    """The same, and the longest that a collector waits, which stores a forecast every second."""
    waits_s, done = [0.0], threading.Event()

    def collect():
        while not done.wait(1):
            began_s = time.monotonic()
            with suppress(StoreError):
                deliver(db, real_forecast(f"gateway-{len(waits_s)}"))
            waits_s.append(time.monotonic() - began_s)

    real_forecast("first")
    with FleetDatabase(db, create=True):
        (collector := threading.Thread(target=collect)).start()
    try:
        found = run_batch(dataset, at, db, *options, **keywords)
    finally:
        done.set()
        collector.join()
    return found | {"s as the collector's longest wait": max(waits_s)}


def on_a_cluster(dataset, at):
    address = f"tcp://127.0.0.1:{free_port()}"
    scheduler = [
        "scheduler",
        "--host",
        address,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = ["worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny"]
    worker += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        db, processes = stack.enter_context(Postgres()).new_database(), []
        for words in (scheduler, worker, worker):
            command = [sys.executable, "-m", "dask", *words]
            process = psutil.Popen(command, env=environment(ROOT), stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        return beside_a_collector(dataset, at, db, "--scheduler", address, workers=processes)


def write_interleaved(folder, devices, days):
    """Each day has every device's 24 hours in turn."""
    ids = pa.array([f"pump-{n}" for n in range(devices)]).take(np.arange(devices).repeat(24))
    hours = np.tile(np.arange(24), devices)
    writer = None
    for day in range(days):
        times = np.datetime64("2022-04-01", "s") + 3600 * (24 * day + hours)
        columns = {"time": pa.array(times, pa.timestamp("s", "UTC")), "energy_kwh": hours / 7}
        table = pa.table({"device_id": ids} | columns)
        writer = writer or pq.ParquetWriter(folder / "readings.parquet", table.schema)
        writer.write_table(table)
    writer.close()


def runs(given, folder):
    """Yield each run's name and figures."""
    checkouts = {"now": ROOT} | ({"0.2.0": release_in(folder)} if given.release else {})
    if given.sorting:
        for devices in (1000, given.pumps):
            write_interleaved(folder, devices, max(given.days * given.pumps // devices, 1))
            for name, checkout in checkouts.items():
                command = [sys.executable, "-c", SORTING, folder, str(devices)]
                seconds = float(subprocess.check_output(command, env=environment(checkout)))
                yield f"{name}, {devices:,}", {"s of CPU for a million rows": seconds}
        return
    dataset, at = given.dataset, given.at
    if given.pumps:
        (dataset := folder / "copies").mkdir()
        write_copies(given.dataset, at, given.pumps, dataset, given.days)
    if given.cluster:
        yield "cluster", on_a_cluster(dataset, at)
        return
    if given.release:
        yield "0.2.0", run_batch(dataset, at, folder / "old.db", checkout=checkouts["0.2.0"])
        yield "now", run_batch(dataset, at, folder / "new.db")
    else:
        yield "now", beside_a_collector(dataset, at, str(folder / "new.db"))
    if given.track_record:
        yield "track record", run_batch(dataset, at, folder / "track.db", "--track-record")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--at", required=True)
    parser.add_argument("--pumps", type=int)
    parser.add_argument("--days", type=int, default=365)
    for flag in ("--release", "--track-record", "--cluster", "--sorting"):
        parser.add_argument(flag, action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        for title, figures in runs(parser.parse_args(), Path(scratch)):
            cells = (
                f"{value:,.{3 if value < 1 else 1}f} {unit}" for unit, value in figures.items()
            )
            print(f"{title}: {', '.join(cells)}", flush=True)
