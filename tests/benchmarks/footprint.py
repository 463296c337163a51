"""The gateway's memory, CPU, disk writes and size, beside those of another checkout.

    PYTHONPATH=tests python tests/benchmarks/footprint.py [--beside CHECKOUT] [CHECK]...

Each check is a function that takes checkouts, and returns their figures in the same order. Each
checkout is installed in a fresh venv, and its daemon runs from there, on simulated readings from a
real Mosquitto on loopback. To compare with release 0.2.0, give a checkout of commit f434a4a.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from heatcast.demo.simulator import House, simulate
from support import ROOT
from support.gateway import COUNTER, ENERGY, OUTDOOR, POWER, STAMPED, capture_line
from support.processes import proc_field, publisher, rig, rss_mib, settled_cpu_s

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
BARE_MQTT5_LOOP = BARE_LOOP.replace("VERSION2", "VERSION2, protocol=paho.MQTTv5")
TASMOTA = {
    "Time": "2026-01-12T07:05:00",
    "ENERGY": {"Total": 1830.412, "Yesterday": 21.3, "Today": 6.118, "Period": 104, "Power": 1250},
}
# So that neither this checkout's code nor a setting of the developer's gets into an install.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
SCRATCH = TemporaryDirectory()


@cache
def installed(checkout):
    """A fresh venv, without pip, that has a plain install of the checkout."""
    venv = Path(mkdtemp(dir=SCRATCH.name))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-qq"]
    subprocess.run([*pip, Path(checkout).resolve()], env=ENVIRONMENT, check=True)
    return venv


def start(gateway, checkout):
    gateway.start(command=[installed(checkout) / "bin/heatcast"], env=ENVIRONMENT)
    return gateway.process.pid


def install(*checkouts):
    """MiB on disk, as `du` counts them."""
    usage = (subprocess.check_output(["du", "-sk", installed(each)]) for each in checkouts)
    return [{"mib": int(line.split()[0]) / 1024} for line in usage]


def memory(*checkouts):
    """Resident MiB for one pump with three years. The peak adds both processes' own peaks."""
    return [_memory(checkout) for checkout in checkouts]


def _memory(checkout):
    with rig(*TEN_SIGNALS, ENERGY, OUTDOOR | STAMPED | {"topic": "past"}) as (_, gateway):
        _replay_history(gateway, checkout, days=1096)
        pid, worker_mib = start(gateway, checkout), 0
        while "issued forecasts" not in gateway.log():
            assert gateway.process.poll() is None, gateway.log()
            for file in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    worker_mib = max(
                        [worker_mib, *(rss_mib(c, "VmHWM") for c in file.read_text().split())]
                    )
            time.sleep(0.002)
        assert "issued forecasts for 1 of 1" in gateway.log(), gateway.log()
        time.sleep(3)
        return {
            "idle_mib": rss_mib(pid),
            "peak_mib": rss_mib(pid, "VmHWM") + worker_mib,
            "worker_mib": worker_mib,
        }


def _replay_history(gateway, checkout, days):
    """The checkout writes its own database, since it may not be able to read ours."""
    now_s = time.time() // 3600 * 3600
    run = simulate(House(), int(now_s - days * 86400), days * 24, seed=0)
    capture = gateway.folder / "capture.jsonl"
    with capture.open("w") as file:
        for topic, values in (("e", run.energy_kwh), ("past", run.outdoor_c)):
            for time_s, value in zip(run.start_s.tolist(), values.tolist(), strict=True):
                file.write(capture_line(now_s, topic, {"ts": time_s, "v": value}))
    replay = [installed(checkout) / "bin/heatcast", "replay", capture]
    subprocess.run(
        [*replay, "--config", gateway.config_path], env=ENVIRONMENT, check=True, capture_output=True
    )


def cpu(*checkouts, messages=50_000, rounds=5):
    """CPU for a QoS 0 message over a bare paho loop's, as the median of some rounds.

    All get the same messages at the same time. `bare_mqtt5_ratio` is what MQTT 5 alone costs.
    """
    source = POWER | {"field": ["ENERGY", "Power"]}
    with ExitStack() as stack:
        broker, first = stack.enter_context(rig(source))
        gateways = [first, *(stack.enter_context(rig(source))[1] for _ in checkouts[1:])]
        pids = [stack.enter_context(_bare(loop, broker)) for loop in (BARE_LOOP, BARE_MQTT5_LOOP)]
        for gateway, checkout in zip(gateways, checkouts, strict=True):
            gateway.configure(source, broker={"url": broker.url})
            pids.append(start(gateway, checkout))
        ratios, before_s = [], settled_cpu_s(*pids)
        for _ in range(rounds):
            broker.publish("w", *[json.dumps(TASMOTA)] * messages, qos=0)
            after_s = settled_cpu_s(*pids)
            bare_s, *others_s = (b - a for a, b in zip(before_s, after_s, strict=True))
            ratios.append([each_s / bare_s for each_s in others_s])
            before_s = after_s
        for gateway in gateways:
            gateway.stop()
            status = json.loads(gateway.cli("status", "--json", exit_code=None))
            assert status["pumps"][0]["signals"][0]["accepted"] == rounds * messages
    mqtt5, *own = map(median, zip(*ratios, strict=True))
    return [{"ratio": ratio, "bare_mqtt5_ratio": mqtt5} for ratio in own]


@contextmanager
def _bare(loop, broker):
    command = [sys.executable, "-c", loop, str(broker.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bare:
        try:
            bare.stdout.readline()
            yield bare.pid
        finally:
            bare.kill()


def disk(*checkouts, qos=0, spread=False, minutes=9.67):
    """MB written in a day, for ten signals every 10 s, which come together or a second apart.

    `pages_mb` is in whole pages, and depends on how long this machine's kernel lets them wait.
    `flushed_mb` is the same for a twin whose files are flushed every 30 s, as Linux does by
    default. `calls_mb` is what was passed to `write`. This takes twelve minutes of real time.
    """
    for checkout in checkouts:
        installed(checkout)
    with ThreadPoolExecutor(2 * len(checkouts)) as pool:
        twins = [
            [pool.submit(_daily_mb, each, qos, spread, minutes, flush) for flush in (False, True)]
            for each in checkouts
        ]
    return [
        {"pages_mb": a.result()[0], "flushed_mb": b.result()[0], "calls_mb": a.result()[1]}
        for a, b in twins
    ]


def disk_at_qos_1(*checkouts):
    """As `disk`, for signals that come together, and for those that come a second apart."""
    for checkout in checkouts:
        installed(checkout)
    with ThreadPoolExecutor() as pool:
        both = pool.map(lambda spread: disk(*checkouts, qos=1, spread=spread), (False, True))
    return [{"together": a, "apart": b} for a, b in zip(*both, strict=True)]


def _daily_mb(checkout, qos, spread, minutes, flush):
    """In pages and in calls, after the first minute's quick saves."""
    with rig(*TEN_SIGNALS) as (broker, gateway), publisher(broker) as client:
        pid = start(gateway, checkout)
        client.loop_start()
        warm_up, written = 12, []
        for step in range(warm_up + round(6 * minutes) + 1):
            if flush and step % 3 == 0:
                subprocess.run(["sync", *(gateway.folder / "state").iterdir()], check=True)
            written.append([proc_field(pid, "io", name) for name in ("write_bytes", "wchar")])
            for source in TEN_SIGNALS:
                value = 5 + step / 300 + (source is POWER) * step * 77 % 900
                client.publish(source["topic"], str(value), qos)
                time.sleep(1 if spread else 0)
            time.sleep(0 if spread else 10)
    ends = zip(written[warm_up], written[-1], strict=True)
    return [(last - first) * 1440 / minutes / 1e6 for first, last in ends]


if __name__ == "__main__":
    checks = {check.__name__: check for check in (memory, cpu, install, disk, disk_at_qos_1)}
    parser = argparse.ArgumentParser()
    parser.add_argument("--beside", type=Path, action="append", default=[], metavar="CHECKOUT")
    parser.add_argument("names", nargs="*", metavar="CHECK", help=", ".join(checks))
    arguments = parser.parse_args()
    paths = [ROOT, *arguments.beside]
    for name in arguments.names or checks:
        for path, figures in zip(paths, checks[name](*paths), strict=True):
            rounded = json.loads(json.dumps(figures), parse_float=lambda x: round(float(x), 2))
            print(f"{name} of {path}: {rounded}", flush=True)
