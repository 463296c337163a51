"""CPU time of the daemon's worker for each pump, against that of release 0.2.0 (commit f434a4a).

    PYTHONPATH=tests python tests/benchmarks/forecast.py PATH_OF_RELEASE

Each pump has the same simulated year of hours. The worker's own start is not counted. The two
workers take turns, and the quickest round of each counts, since other work only ever slows one.
Each checkout runs from its own install, since their dependencies differ.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from footprint import ENVIRONMENT, installed

from heatcast.core.timestamps import iso
from heatcast.demo.simulator import House, simulate

HERE = Path(__file__).resolve().parents[2]
PUMPS, ROUNDS = 100, 5
ISSUED_S = 1_773_576_000  # 15 March 2026
PLACE = {"latitude": 47.4, "longitude": 8.6, "timezone": "Europe/Zurich"}


def python(checkout, *arguments, **options):
    command = [installed(checkout) / "bin/python", *arguments]
    environment = ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, env=environment, capture_output=True, check=True, **options)


def write_state(release, folder):
    """As the release imports it, so that both can open it."""
    run = simulate(House(), ISSUED_S - 365 * 86400, 365 * 24, seed=0)
    rows = zip(map(iso, run.start_s.tolist()), run.energy_kwh, run.outdoor_c, strict=True)
    (folder / "year.csv").write_text("time,e,t\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in PLACE.items())
    (folder / "heatcast.toml").write_text(f'[[pump]]\nid = "p0"\n{keys}')
    words = ["import", "year.csv", "--column", "e=energy:kWh", "--column", "t=outdoor_temp"]
    python(release, "-m", "heatcast", *words, cwd=folder)
    with closing(sqlite3.connect(next((folder / "state").glob("*.db")))) as database, database:
        for number in range(1, PUMPS):
            columns = "start_s, energy_kwh, covered_s, marks, temp_c, known_s"
            copy = f"INSERT INTO hour SELECT ?, {columns} FROM hour WHERE pump = 'p0'"
            database.execute(copy, [f"p{number}"])


def worker_cpu_s(checkout, state_dir, pumps):
    pump_ids = [f"p{number}" for number in range(PUMPS)]
    config = {"state_dir": str(state_dir), "pump": [PLACE | {"id": each} for each in pump_ids]}
    job = {"config": config, "pump_ids": pump_ids[:pumps], "issued_s": ISSUED_S}
    is_release = (checkout / "agent/heatcast/issuing/worker.py").exists()
    module = "heatcast.issuing.worker" if is_release else "heatcast.gateway.issuing.worker"
    before = os.times()
    done = python(checkout, "-m", module, input=json.dumps(job).encode())
    after = os.times()
    assert done.stdout.count(b'"all_seasons"') == pumps, done.stdout[:500]
    return sum(after[2:4]) - sum(before[2:4])


def forecast_ms(release):
    """Ours and the release's: a month's first forecast, with its audit, and later ones."""
    found = {checkout: [] for checkout in (HERE, release)}
    installed(HERE)  # An install must not count as a worker's time.
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_state(release, folder)
        for _ in range(ROUNDS):
            for checkout, rounds in found.items():
                state_dir = shutil.copytree(folder / "state", folder / "copy")
                rounds.append([worker_cpu_s(checkout, state_dir, n) for n in (1, PUMPS, PUMPS)])
                shutil.rmtree(state_dir)
    quickest = ([min(each) for each in zip(*rounds, strict=True)] for rounds in found.values())
    return [[1000 * (s - start_s) / (PUMPS - 1) for s in rest_s] for start_s, *rest_s in quickest]


if __name__ == "__main__":
    own, other = forecast_ms(Path(sys.argv[1]).resolve())
    for kind, own_ms, other_ms in zip(("first of a month", "later"), own, other, strict=True):
        print(f"{kind}: {own_ms:.1f} ms against {other_ms:.1f} ms, {own_ms / other_ms:.2f}")
