"""The daemon's stamina, against a real Mosquitto on loopback.

    PYTHONPATH=tests python tests/benchmarks/soak.py [fleet] [faults]

Set MOSQUITTO to try another build. The readings are simulated.
"""

import json
import sys
import time

from heatcast.demo.simulator import House, simulate
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import forecasts, streams
from support import campaign, eventually
from support.gateway import COUNTER, ENERGY, OUTDOOR, POWER, PUMP, STAMPED, toml_section
from support.processes import cpu_s, publisher, rig, rss_mib, settled_cpu_s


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


def faults(kills=200, restarts=20):
    with rig(*campaign.SOURCES) as (broker, gateway):
        sent, stored = campaign.run_campaign(
            broker, gateway, kills=kills, restarts=restarts, seed=0, per_second=50
        )
        print(f"{kills} kills, {restarts} restarts: (kWh, readings) sent {sent}, stored {stored}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (fleet, faults)}
    for name in sys.argv[1:] or checks:
        checks[name]()
