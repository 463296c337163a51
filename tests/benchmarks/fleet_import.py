"""CPU time and peak memory of `heatcast import --dataset`, on 1,000 simulated rows of each meter.

    python tests/benchmarks/fleet_import.py [--meters 10000] [--kinds ...]

Each export is imported twice, and the second time finds all of it stored. The times are also given
as multiples of one plain pass of Python's `csv` over the same files. It fails if an import takes
over 500 MiB.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from zoneinfo import ZoneInfo

MOST_MIB, ROWS = 500, 1000
ENERGY = ["--column", "v=energy:kWh"]
KINDS = {
    "by-meter": ["--id", "id", *ENERGY],
    "by-time": ["--id", "id", *ENERGY, "--column", "outside=outdoor_temp"],
    "counter": ["--id", "id", "--column", "v=counter:kWh"],
    "hourly-counter": ["--id", "id", "--column", "v=counter:kWh"],
    "columns": ["--id", "@header", "--column", "*=energy:kWh"],
    "files": ["--id", "@file", *ENERGY],
}


def write_exports(folder, kind, ids):
    """Row by row, since a child's peak memory starts at its parent's. The times are local."""
    noise = random.Random(1)
    hours = 1 if kind == "hourly-counter" else 0.25
    first, zone = datetime(2025, 10, 20, tzinfo=UTC), ZoneInfo("Europe/Zurich")
    times = [(first + timedelta(hours=hours * n)).astimezone(zone) for n in range(ROWS)]
    times = [f"{each:%d.%m.%Y %H:%M}" for each in times]

    def values(count):
        kwh = (hours * noise.choice([0.02, 4 * noise.random()]) for _ in range(count))
        return (f"{v:.3f}" for v in (accumulate(kwh, initial=500) if "counter" in kind else kwh))

    if kind == "files":
        for each in ids:
            lines = map("{},{}\n".format, times, values(ROWS))
            (folder / f"{each}.csv").write_text("time,v\n" + "".join(lines))
        return
    with (folder / "all.csv").open("w") as file:
        if kind == "columns":
            file.write(",".join(["time", *ids]) + "\n")
            file.writelines(",".join([each, *values(len(ids))]) + "\n" for each in times)
        elif kind == "by-time":
            file.write("id,time,v,outside\n")
            for each in times:
                row = f"{{}},{each},{{}},{noise.uniform(5, 12):.1f}\n"
                file.writelines(map(row.format, ids, values(len(ids))))
        else:
            file.write("id,time,v\n")
            for each in ids:
                file.writelines(map(f"{each},{{}},{{}}\n".format, times, values(ROWS)))


def measure(folder, kind):
    """CPU seconds and peak MiB of the whole command."""
    files = sorted(path.name for path in folder.glob("*.csv"))
    command = [sys.executable, "-m", "heatcast", "import", *files, "--dataset", "set", *KINDS[kind]]
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def plain_pass_s(folder):
    start_s = time.process_time()
    for path in folder.glob("*.csv"):
        with path.open() as file:
            sum(map(len, csv.reader(file)))
    return time.process_time() - start_s


def prepare(folder, kind, meters):
    ids = [f"CH{number:07}" for number in range(meters)]
    write_exports(folder, kind, ids)
    (folder / "set").mkdir()
    rows = (f"{each},{47 + n / 1e5},8.6,Europe/Zurich\n" for n, each in enumerate(ids))
    (folder / "set/devices.csv").write_text(
        "device_id,latitude,longitude,timezone\n" + "".join(rows)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--meters", type=int, default=10_000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    most_mib = 0
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as name:
            prepare(Path(name), kind, arguments.meters)
            plain_s = plain_pass_s(Path(name))
            for run in ("first", "again"):
                cpu_s, mib = measure(Path(name), kind)
                most_mib = max(most_mib, mib)
                line = f"{kind:15} {run}: {cpu_s:5.1f} s ({cpu_s / plain_s:.0f}x), {mib:.0f} MiB"
                print(line, flush=True)
    sys.exit(most_mib > MOST_MIB)
