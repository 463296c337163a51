"""The workbook of 10,000 made-up pumps, 20 to a feeder, against the same report's week as CSV.

PYTHONPATH=tests python tests/benchmarks/workbook.py
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support.fleet import deliver, real_forecast


def cost(*options):
    """CPU seconds and the most MiB that `heatcast report` takes, its start included."""
    command = [sys.executable, "-m", "heatcast", "report", *options]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(pumps=10_000):
    with TemporaryDirectory() as folder:
        db, out = f"{folder}/fleet.db", Path(folder, "out.xlsx")
        for first in range(0, pumps, 20):
            deliver(db, *(real_forecast(f"p{first + n}", f"F{first}") for n in range(20)))
        csv_s, _ = cost("--db", db, "--week", "--csv")
        own_s, own_mib = cost("--db", db, "--xlsx", out)
        print(
            f"{own_s:.1f} s of CPU, {own_s / csv_s:.1f} times the week's CSV; "
            f"{own_mib:.0f} MiB of memory; {out.stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
