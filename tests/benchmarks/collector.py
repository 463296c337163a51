"""The collector against a bare paho loop, and the overview's loading time in Chromium.

    PYTHONPATH=tests python tests/benchmarks/collector.py

The forecasts are the agent's for a typical pump, under many ids, 20 to a feeder. They wait,
retained, in a Mosquitto on loopback. CPU time includes each program's start.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Semaphore

from heatcast.config.schema import Broker
from heatcast.core.errors import StoreError
from heatcast.core.message import forecast_topic
from heatcast.demo.broker import free_port
from heatcast.mqtt.visit import visit
from heatcast.operator.db.database import FleetDatabase
from support import eventually
from support.browser import headless_chromium
from support.fleet import real_forecast
from support.mosquitto import Mosquitto
from support.postgres import Postgres

BARE_LOOP = """
import itertools, json, sys
from paho.mqtt import client as paho
client, count = paho.Client(paho.CallbackAPIVersion.VERSION2), itertools.count(1)
client.on_connect = lambda *_: client.subscribe("heatcast/v1/+/forecast", 1)
def on_message(_client, _data, message):
    json.loads(message.payload)
    if next(count) == int(sys.argv[2]):
        client.disconnect()
client.on_message = on_message
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
"""
HEATCAST = [sys.executable, "-m", "heatcast"]
PUMPS_PER_FEEDER = 20
ROUNDS = 3
SCENARIO = "?once_in=20&add=F1%3D5&growth=8"


def publish(broker, pumps):
    window = Semaphore(20)
    with visit("benchmark", Broker(url=broker.url)) as link:
        for number in range(pumps):
            message = real_forecast(f"p{number}", f"F{number // PUMPS_PER_FEEDER}")
            window.acquire()
            payload = json.dumps(message, separators=(",", ":")).encode()
            receipt = link.publish(forecast_topic(f"p{number}"), payload)
            receipt.add_done_callback(lambda _: window.release())
        for _ in range(20):
            window.acquire()


def cpu_s(process):
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def stored(db):
    try:
        with FleetDatabase(db) as database, database.transaction() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM pump").scalar()
    except StoreError:
        return 0


def collect_cpu_s(broker, db, pumps):
    command = [*HEATCAST, "collect", "--broker", broker.url, "--db", db]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: stored(db) == pumps)
    finally:
        process.terminate()
    return cpu_s(process)


def overview_s(browser, db, capacities):
    """The first visit, the median of later ones, and that of a scenario."""
    port = free_port()
    page = browser.new_page()
    times_s = []
    command = [*HEATCAST, "serve", "--db", db, "--capacities", capacities, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        server.stderr.readline()
        for query in [""] * (1 + ROUNDS) + [SCENARIO] * ROUNDS:
            began_s = time.monotonic()
            assert page.goto(f"http://127.0.0.1:{port}/{query}").ok
            times_s.append(time.monotonic() - began_s)
        server.terminate()
    return times_s[0], median(times_s[1:-ROUNDS]), median(times_s[-ROUNDS:])


def measure(browser, postgres, folder, pumps):
    broker = Mosquitto(folder, "allow_anonymous true\nmax_queued_messages 100000")
    rows = "".join(
        f"F{number},{100 + 4 * (number % 50)}\n" for number in range(pumps // PUMPS_PER_FEEDER)
    )
    (capacities := folder / "capacities.csv").write_text(f"feeder,capacity_kw\n{rows}")
    broker.start()
    try:
        publish(broker, pumps)
        bare = [sys.executable, "-c", BARE_LOOP, str(broker.port), str(pumps)]
        bare_s = median(cpu_s(subprocess.Popen(bare)) for _ in range(ROUNDS))
        for kind in ("SQLite", "PostgreSQL"):
            dbs = [
                str(folder / f"{n}.db") if kind == "SQLite" else postgres.new_database()
                for n in range(ROUNDS)
            ]
            own_s = median(collect_cpu_s(broker, db, pumps) for db in dbs)
            first_s, later_s, scenario_s = overview_s(browser, dbs[0], capacities)
            print(
                f"{pumps:,} pumps, {kind}: none lost; CPU {own_s:.2f} s, {own_s / bare_s:.2f} "
                f"times the bare loop; overview {first_s:.2f} s, then {later_s:.2f} s; "
                f"a scenario {scenario_s:.2f} s"
            )
    finally:
        broker.stop()


def main(sizes=(1000, 10_000)):
    with headless_chromium() as chromium, Postgres() as server:
        for count in sizes:
            with TemporaryDirectory() as name:
                measure(chromium, server, Path(name), count)


if __name__ == "__main__":
    main()
