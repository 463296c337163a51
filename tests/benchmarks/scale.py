"""Times the operator's commands and pages on a large fleet, beside release 0.2.0. Linux only.

    PYTHONPATH=tests python tests/benchmarks/scale.py DATASET FOLDER PUMPS [OPTIONS]

The fleet is copies of the dataset's pumps, with their dates moved so that they end today. Each has
its own gateway, 20 to a feeder. With `--tree`, ten feeders share a transformer, and 50 of those a
substation. `--all` times every command and route, and `--alone` leaves the release out. The
databases stay in FOLDER for the next run.
"""

import argparse
import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from statistics import median

import pandas as pd
import psutil

from heatcast.demo.broker import free_port
from support import ROOT, eventually
from support.checkouts import environment, release_in
from support.meters import stored

HEATCAST = [sys.executable, "-m", "heatcast"]
PUMPS_PER_FEEDER = 20
ROUNDS = 5
SCENARIO = "?once_in=20&add=F1%3D5&growth=8"
# It stores a forecast and the health of each numbered pump, as a collector does.
DELIVER = """
import json, sys, time
try:
    from heatcast.operator.db.database import FleetDatabase
    from heatcast.operator.db.forecasts import save
    from heatcast.operator.db.validate import classify
except ImportError:
    from heatcast.operator.database import FleetDatabase
    from heatcast.operator.inbox import classify
    from heatcast.operator.store import save
db, path, per_feeder, *span = sys.argv[1:]
messages, numbers = open(path).read().splitlines(), range(*map(int, span))
with FleetDatabase(db, create=True) as database:
    for first in range(0, len(numbers), 200):
        sent = {}
        for n in numbers[first : first + 200]:
            text = messages[n % len(messages)].replace("PUMP", f"p{n}").replace("GATEWAY", f"g{n}")
            text = text.replace("FEEDER", f"F{n // int(per_feeder)}")
            sent[f"p{n}/forecast"] = text.replace('"SEQUENCE"', str(time.time_ns() // 1000))
            health = {"schema": 1, "gateway_id": f"g{n}", "online": True, "level": "ok", "pumps": 1}
            sent[f"gateways/g{n}/health"] = json.dumps(health)
        now_s = time.time()
        items = [classify(f"heatcast/v1/{t}", text.encode(), now_s) for t, text in sent.items()]
        assert not any(hasattr(item, "reason") for item in items), items[0]
        save(database, items, now_s)
"""
MORE_ROUTES = (
    *("/feeder?name=F1", "/?q=p123", "/attention", "/doubts", "/models", "/metrics", "/healthz"),
    *("/connect?feeder=F1&heat_kw=8", "/api/feeder?name=F1", "/api/pumps/p7", "/api/models"),
    *("/api/set-aside", "/api/timetabled?id=p7", "/unmatched.csv", "/api/report", "/report.csv"),
    *("/week.csv", "/pumps.csv", "/track-record.csv", "/pump/absent"),
)
MORE_OPTIONS = (
    "--json",
    "--csv",
    "--week",
    "--once-in 20",
    "--check",
    "--models",
    "--track-record",
)


def write_messages(dataset, folder):
    """Today's forecasts of the dataset's pumps, as their gateways would send them."""
    (moved := folder / "moved").mkdir(exist_ok=True)
    rows, now = pd.read_parquet(dataset / "readings.parquet"), pd.Timestamp.now("UTC")
    busiest = rows.time.dt.year[rows.time.dt.month == now.month].mode()[0]
    rows["time"] += pd.Timedelta(days=round(365.25 * (now.year - busiest)))
    rows[rows.time < now].to_parquet(moved / "readings.parquet")
    devices = pd.read_csv(dataset / "devices.csv", dtype=str)
    read = rows.device_id[rows.time.between(now - pd.Timedelta(days=60), now)].astype(str)
    devices[devices.device_id.isin(read)].to_csv(moved / "devices.csv", index=False)
    (moved / "climate.csv").write_bytes((dataset / "climate.csv").read_bytes())
    subprocess.run([*HEATCAST, "batch", moved, "--db", moved / "fleet.db"], capture_output=True)
    names = {"pump_id": "PUMP", "gateway_id": "GATEWAY", "feeder": "FEEDER", "sequence": "SEQUENCE"}
    messages = (each | names for each in stored(str(moved / "fleet.db")).values())
    lines = (json.dumps(each, separators=(",", ":")) for each in messages)
    (folder / "messages.txt").write_text("\n".join(lines))


def write_capacities(path, pumps, tree):
    feeders = range(-(-pumps // PUMPS_PER_FEEDER))
    rows = [f"F{n},{f'T{n // 10}' if tree else ''},{100 + 4 * (n % 50)}" for n in feeders]
    if tree:
        rows += [f"T{n // 10},S{n // 500},1500" for n in feeders[::10]]
        rows += [f"S{n // 500},,70000" for n in feeders[::500]]
    path.write_text("\n".join(["feeder,parent,capacity_kw", *rows]))


def deliver(checkout, db, folder, *span):
    words = [db, folder / "messages.txt", PUMPS_PER_FEEDER, *span]
    command = [sys.executable, "-c", DELIVER, *map(str, words)]
    subprocess.run(command, env=environment(checkout), check=True)


def command_cost(checkout, *words):
    began_s, quiet = time.monotonic(), subprocess.DEVNULL
    command = [*HEATCAST, *map(str, words)]
    process = subprocess.Popen(command, env=environment(checkout), stdout=quiet, stderr=quiet)
    peak_kib = 0  # A child's `ru_maxrss` would start from this process's own memory.
    while process.poll() is None:
        peak_kib = max(peak_kib, highest_kib(process.pid))
        time.sleep(0.01)
    failure = f", exit code {process.returncode}" if process.returncode else ""
    return f"{time.monotonic() - began_s:.1f} s, {peak_kib / 1024:,.0f} MiB{failure}"


def highest_kib(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)


def page_costs(checkout, db, folder, pumps, routes):
    """Before each visit but the first, ten pumps send a new forecast."""
    port = free_port()
    words = ["serve", "--db", db, "--capacities", folder / "capacities.csv", "--port", port]
    command = [*HEATCAST, *map(str, words)]

    def visit_s(route):
        began_s = time.monotonic()
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}{route}") as answer:
                while answer.read(2**20):
                    pass
        except urllib.error.HTTPError as error:
            if error.code not in (404, 503):
                raise
        return time.monotonic() - began_s

    def after_news_s(route, round_):
        deliver(checkout, db, folder, 1 + round_, pumps, max(pumps // 10, 1))
        return visit_s(route)

    with subprocess.Popen(command, env=environment(checkout), stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: psutil.Process(server.pid).net_connections())
            yield "The overview, first visit", f"{visit_s('/'):.2f} s"
            times_s = [after_news_s("/", number) for number in range(ROUNDS)]
            yield "The overview", f"{median(times_s):.2f} s"
            deliver(checkout, db, folder, pumps // 2, pumps // 2 + min(pumps // 2, 400))
            yield "The overview, with another typical pump", f"{visit_s('/'):.2f} s"
            yield "A scenario", f"{visit_s('/' + SCENARIO):.2f} s"
            times_s = [after_news_s(f"/pump/p{n}", n) for n in range(min(ROUNDS, 3))]
            yield "One pump's page", f"{median(times_s):.3f} s"
            yield "`serve`'s memory", f"{highest_kib(server.pid) / 1024:,.0f} MiB"
            for route in routes:
                yield f"`{route}`", f"{visit_s(route):.2f} s"
            if routes:
                yield "`serve`'s memory after those", f"{highest_kib(server.pid) / 1024:,.0f} MiB"
        finally:
            server.terminate()


def costs(checkout, name, folder, pumps, everything):
    db = folder / f"{name}-{pumps}.db"
    if not db.exists():
        deliver(checkout, db, folder, pumps)
    with db.open("rb") as file:
        while file.read(2**24):  # Each checkout starts with its file in the page cache.
            pass
    yield "The SQLite file", f"{db.stat().st_size / 1e9:.2f} GB"
    report = "report", "--db", db, "--capacities", folder / "capacities.csv"
    yield "`report`", command_cost(checkout, *report)
    for options in MORE_OPTIONS if everything else ():
        yield f"`report {options}`", command_cost(checkout, *report, *options.split())
    for option, ending in (("--loads", "csv"), ("--xlsx", "xlsx")) if everything else ():
        yield f"`report {option}`", command_cost(checkout, *report, option, folder / f"o.{ending}")
    for words in ("retire p3", "retire p3 --undo") if everything else ():
        yield f"`{words}`", command_cost(checkout, *words.split(), "--db", db)
    yield from page_costs(checkout, db, folder, pumps, MORE_ROUTES if everything else ())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pumps", type=int)
    for flag in ("--all", "--tree", "--alone"):
        parser.add_argument(flag, action="store_true")
    given = parser.parse_args()
    (folder := given.folder).mkdir(exist_ok=True)
    if not (folder / "messages.txt").exists():
        write_messages(given.dataset, folder)
    write_capacities(folder / "capacities.csv", given.pumps, given.tree)
    checkouts = {"now": ROOT} | ({} if given.alone else {"0.2.0": release_in(folder)})
    columns = [
        costs(path, name, folder, given.pumps, given.all) for name, path in checkouts.items()
    ]
    columns = list(map(dict, columns))
    print("| |", " | ".join(checkouts), "|")
    for title in columns[0]:
        print("|", title, "|", " | ".join(column[title] for column in columns), "|")


if __name__ == "__main__":
    main()
