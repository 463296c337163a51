"""The daemon's footprint and stamina, against a real Mosquitto on loopback.

    PYTHONPATH=tests python tests/benchmarks/soak.py [memory] [fleet] [cpu] [disk] [faults]

Set MOSQUITTO to try another build. The readings are simulated.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from paho.mqtt import client as paho

from heatcast.demo.simulator import House, simulate
from heatcast.ingest.pipeline import Pipeline
from heatcast.store import forecasts, streams
from support import campaign, eventually
from support.gateway import COUNTER, ENERGY, OUTDOOR, POWER, PUMP, STAMPED, Gateway, toml_section
from support.mosquitto import Mosquitto

TEN_SIGNALS = [
    POWER,
    COUNTER,
    OUTDOOR,
    *({"signal": f"c{n}_temp", "topic": f"c{n}"} for n in range(7)),
]
BARE_LOOP = """
import json, sys
from paho.mqtt import client as paho
client = paho.Client(paho.CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe("w")
client.on_subscribe = lambda *_: print(flush=True)
client.on_message = lambda _client, _data, message: json.loads(message.payload)
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
"""


def proc_field(pid, file, name):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(name)), 0)


def rss_mib(pid, name="VmRSS"):
    return proc_field(pid, "status", name) / 1024


def cpu_s(pid, children=False):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[13:15] if children else fields[11:13])) / os.sysconf("SC_CLK_TCK")


def settled_cpu_s(pid):
    """Once the process has worked off its backlog."""
    before_s = -1
    while (now_s := cpu_s(pid)) - before_s > 0.05:
        before_s = now_s
        time.sleep(1)
    return now_s


@contextmanager
def rig(*sources, **options):
    with TemporaryDirectory() as folder:
        broker = Mosquitto(Path(folder), campaign.BROKER_SETTINGS)
        broker.start()
        gateway = Gateway(Path(folder), *sources, broker={"url": broker.url}, **options)
        try:
            yield broker, gateway
        finally:
            gateway.kill()
            broker.stop()


@contextmanager
def publisher(broker):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", broker.port, keepalive=0)
    yield client
    client.disconnect()


def store_history(gateway, days):
    """Simulate pump p1, and give every other pump the same hourly summaries."""
    now_s = time.time() // 3600 * 3600
    run = simulate(House(), int(now_s - days * 86400), days * 24, seed=0)
    with gateway.database() as database:
        pipeline = Pipeline(gateway.config, database)
        for time_s, kwh, temp_c in zip(
            run.start_s.tolist(), run.energy_kwh, run.outdoor_c, strict=True
        ):
            for topic, value in (("e", kwh), ("past", temp_c)):
                pipeline.handle(topic, json.dumps({"ts": time_s, "v": value}).encode(), now_s)
        pipeline.save(now_s)
        with database.transaction():
            for pump in gateway.config.pump[:-1]:
                columns = "start_s, energy_kwh, covered_s, marks, temp_c, known_s"
                database.query(
                    f"INSERT INTO hour SELECT ?, {columns} FROM hour WHERE pump = 'p1'", pump.id
                )


def memory():
    with rig(*TEN_SIGNALS, ENERGY, OUTDOOR | STAMPED | {"topic": "past"}) as (_, gateway):
        store_history(gateway, 1096)
        gateway.start()
        pid, worker_mib = gateway.process.pid, 0
        while "issued forecasts" not in gateway.log():
            for file in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    worker_mib = max(
                        [worker_mib, *(rss_mib(c, "VmHWM") for c in file.read_text().split())]
                    )
            time.sleep(0.002)
        time.sleep(3)
        peak_mib = rss_mib(pid, "VmHWM") + worker_mib
        print(f"one pump, three years: {rss_mib(pid):.1f} MiB at rest, {peak_mib:.1f} at the peak")


def fleet(pumps=600, messages=1_000_000):
    def sections(number):
        sources = [
            s | {"topic": f"t/{number}", "field": s["signal"]} for s in (POWER, COUNTER, OUTDOOR)
        ]
        return toml_section("[[pump]]", PUMP | {"id": f"n{number}"}) + "".join(
            toml_section("[[pump.source]]", s) for s in sources
        )

    top = "".join(map(sections, range(1, pumps)))
    with (
        rig(ENERGY, OUTDOOR | STAMPED | {"topic": "past"}, top=top) as (broker, gateway),
        publisher(broker) as client,
    ):
        store_history(gateway, 365)
        gateway.start()
        pid, levels_mib = gateway.process.pid, []
        for number in range(messages):
            reading = {
                "power": 1000 + number % 97,
                "counter": time.monotonic() / 3600,
                "outdoor_temp": number % 9,
            }
            client.publish(f"t/{1 + number % (pumps - 1)}", json.dumps(reading))
            if (number + 1) % (messages // 10) == 0:
                settled_cpu_s(pid)
                levels_mib.append(round(rss_mib(pid), 1))
        eventually(lambda: f"for {pumps} of {pumps}" in gateway.log(), 600)
        runs = [
            int(line.split(" for ")[1].split()[0])
            for line in gateway.log().splitlines()
            if "issued" in line
        ]
        print(f"CPU for forecasts: {1000 * cpu_s(pid, children=True) / sum(runs):.1f} ms each")
        print(f"{pumps} pumps: MiB after each tenth of {messages:,} messages: {levels_mib}")
        gateway.stop()
        with gateway.database() as database:
            taken = sum(
                t.accepted
                for n in range(1, pumps)
                for t in streams.tallies(database, f"n{n}").values()
            )
            print(
                f"{pumps} pumps: {taken // 3:,} messages taken, "
                f"{forecasts.outbox_size(database)} in the outbox"
            )


def cpu(messages=100_000):
    with rig(POWER | {"field": ["ENERGY", "Power"]}) as (broker, gateway):
        gateway.start()
        command = [sys.executable, "-c", BARE_LOOP, str(broker.port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as bare:
            bare.stdout.readline()
            pids = (gateway.process.pid, bare.pid)
            before_s = list(map(settled_cpu_s, pids))
            energy = {
                "Total": 1830.412,
                "Yesterday": 21.3,
                "Today": 6.118,
                "Period": 104,
                "Power": 1250,
            }
            broker.publish(
                "w",
                *[json.dumps({"Time": "2026-01-12T07:05:00", "ENERGY": energy})] * messages,
                qos=0,
            )
            own_s, bare_s = (settled_cpu_s(pid) - s for pid, s in zip(pids, before_s, strict=True))
            bare.kill()
        gateway.stop()
        with gateway.database() as database:
            (tally,) = streams.tallies(database, "p1").values()
        print(
            f"CPU for {tally.accepted:,} messages: "
            f"{own_s / bare_s:.2f} times a bare loop's {bare_s:.1f} s"
        )


def disk():
    """Three gateways side by side, since each takes twelve minutes of real time."""
    with ThreadPoolExecutor() as pool:
        for line in pool.map(daily_writes, (0, 1, 1), (False, False, True)):
            print(line)


def daily_writes(qos, spread, minutes=9.67):
    """Ten signals every 10 s, together or a second apart, after the first minute's quick saves."""
    with rig(*TEN_SIGNALS) as (broker, gateway), publisher(broker) as client:
        gateway.start()
        client.loop_start()
        warm_up, written = 12, []
        for step in range(warm_up + round(6 * minutes) + 1):
            written.append(
                [proc_field(gateway.process.pid, "io", name) for name in ("write_bytes", "wchar")]
            )
            for source in TEN_SIGNALS:
                value = 5 + step / 300 + (source is POWER) * step * 77 % 900
                client.publish(source["topic"], str(value), qos)
                time.sleep(1 if spread else 0)
            time.sleep(0 if spread else 10)
        pages_mb, calls_mb = (
            (b - a) * 1440 / minutes / 1e6
            for a, b in zip(written[warm_up], written[-1], strict=True)
        )
        return (
            f"QoS {qos}, {'a second apart' if spread else 'together'}: written in a day, "
            f"from {minutes} minutes: {pages_mb:.1f} MB of pages, {calls_mb:.1f} MB in calls"
        )


def faults():
    with rig(*campaign.SOURCES) as (broker, gateway):
        sent, stored = campaign.run_campaign(
            broker, gateway, kills=200, restarts=20, seed=0, per_second=50
        )
        print(f"200 kills and 20 broker restarts: (kWh, readings) sent {sent}, stored {stored}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (memory, fleet, cpu, disk, faults)}
    for name in sys.argv[1:] or checks:
        checks[name]()
