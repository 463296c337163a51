"""CPU time and peak memory of `heatcast import` on simulated minute rows, against release 0.2.0.

    PYTHONPATH=tests python tests/benchmarks/importing.py PATH_OF_RELEASE [--years 3] [--kinds ...]

PATH_OF_RELEASE is a checkout of commit f434a4a. It fails if a file takes over 1.25 times the
release's CPU, which leaves room for noise, or if any takes over 150 MiB. Each checkout runs from
its own install, since their dependencies differ.
"""

import argparse
import math
import os
import random
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from footprint import ENVIRONMENT, installed

MOST_CPU_RATIO, MOST_MIB = 1.25, 150
UNITS = {"energy": "kWh", "power": "W", "counter": "kWh"}
KINDS = [signal + extra for signal in UNITS for extra in ("", "+temp")]
CONFIG = """state_dir = "state"
[broker]
url = "mqtt://127.0.0.1:1"
[storage]
keep = "4000d"
[[pump]]
id = "p"
latitude = 47.4
longitude = 8.6
timezone = "Europe/Zurich"
[[pump.source]]
signal = "power"
topic = "w"
unit = "W"
"""


def write_rows(path, kind, years):
    """Row by row, since a child's peak memory starts at its parent's."""
    signal, _, with_temp = kind.partition("+")
    noise = random.Random(1)
    count_kwh = 5000.0
    with path.open("w") as file:
        file.write("time,v,outside\n" if with_temp else "time,v\n")
        for day in range(round(years * 365)):
            date = datetime(2015, 1, 1) + timedelta(days=day)
            cold = (1 + math.cos(2 * math.pi * (day - 15) / 365)) / 2
            for minute in range(1440):
                kw = 0.02 + (minute % 47 < 5 + 35 * cold) * (1.5 + noise.random())
                count_kwh += kw / 60
                value = {"energy": kw / 60, "power": 1000 * kw, "counter": count_kwh}[signal]
                temp = f",{19 - 18 * cold + noise.random():.1f}" if with_temp else ""
                time = f"{date.date()}T{minute // 60:02}:{minute % 60:02}:00Z"
                file.write(f"{time},{value:.4f}{temp}\n")


def measure(checkout, path, kind):
    """CPU seconds and peak MiB of the whole command."""
    signal, _, with_temp = kind.partition("+")
    columns = [f"v={signal}:{UNITS[signal]}", *["outside=outdoor_temp"] * bool(with_temp)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "heatcast.toml").write_text(CONFIG)
        child = subprocess.Popen(
            [
                installed(checkout) / "bin/heatcast",
                "import",
                path,
                *(f"--column={c}" for c in columns),
            ],
            cwd=folder,
            env=ENVIRONMENT,
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"the import of {kind} failed in {checkout}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("--years", type=float, default=3)
    parser.add_argument("--long-years", type=float, default=10, help="0 leaves that run out")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    here = Path(__file__).resolve().parents[2]
    met = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        for kind in arguments.kinds:
            write_rows(path, kind, arguments.years)
            old_s, old_mib = measure(arguments.release.resolve(), path, kind)
            cpu_s, mib = measure(here, path, kind)
            print(
                f"{kind}, {arguments.years:g} years: {cpu_s:.1f} s against {old_s:.1f} s, "
                f"a ratio of {cpu_s / old_s:.2f}; {mib:.0f} MiB against {old_mib:.0f} MiB",
                flush=True,
            )
            met &= cpu_s <= MOST_CPU_RATIO * old_s and mib <= MOST_MIB
        if arguments.long_years:
            kind = arguments.kinds[-1]
            write_rows(path, kind, arguments.long_years)
            cpu_s, mib = measure(here, path, kind)
            print(f"{kind}, {arguments.long_years:g} years: {cpu_s:.1f} s; {mib:.0f} MiB")
            met &= mib <= MOST_MIB
    sys.exit(not met)


if __name__ == "__main__":
    main()
