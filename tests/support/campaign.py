"""Kills the daemon and restarts its broker under timestamped QoS 1 traffic, then counts."""

import contextlib
import json
import random
import threading
import time

from paho.mqtt import client as paho

from heatcast.gateway.store import hours
from support import eventually
from support.gateway import COUNTER, ENERGY, OUTDOOR, STAMPED

SOURCES = (
    ENERGY | {"topic": "all", "interval": "1m"},
    OUTDOOR | STAMPED | {"topic": "all", "field": "c"},
)
COUNTER_SOURCES = (COUNTER | STAMPED | {"topic": "all", "field": "total"}, SOURCES[1])
BROKER_SETTINGS = "allow_anonymous true\nmax_queued_messages 0"


def run_campaign(broker, gateway, kills, restarts, seed, per_second=150):
    """Return the energy that was sent and stored, and the readings that were sent and stored."""
    rng, stop, sent = random.Random(seed), threading.Event(), []
    first_s = (time.time() - 600 * 86400) // 3600 * 3600
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "sensor", clean_session=False)
    client.reconnect_delay_set(0.1, 0.2)
    client.max_inflight_messages_set(1)  # so that it stays in order across reconnects
    client.connect("127.0.0.1", broker.port)

    def publish():
        total_wh = 0
        while not stop.wait(1 / per_second):
            number, wh = len(sent), len(sent) % 50 + 1
            reading = {
                "ts": first_s + 60 * number,
                "v": wh / 1000,
                "total": total_wh / 1000,
                "c": number % 7,
            }
            sent.append((wh / 1000, client.publish("all", json.dumps(reading), qos=1)))
            total_wh += wh

    gateway.start()
    client.loop_start()
    publisher = threading.Thread(target=publish)
    publisher.start()
    try:
        for fault in rng.sample(["kill"] * kills + ["restart"] * restarts, kills + restarts):
            time.sleep(rng.uniform(0, 1.2) if rng.random() < 0.7 else rng.uniform(1.2, 3))
            if fault == "kill":
                gateway.kill()
                gateway.start(wait=rng.random() < 0.7)
            else:
                broker.stop()
                broker.start()
    finally:
        stop.set()
        publisher.join()

    def stored_readings():
        with gateway.database() as database:
            return sum(
                hour.channels["outdoor_temp"].count
                for _, hour in hours.details(database, "p1", 50)
                if hour.channels
            )

    with contextlib.suppress(AssertionError):  # a loss shows in the counts
        eventually(lambda: stored_readings() >= len(sent))
    client.loop_stop()
    gateway.stop()
    is_counter = gateway.config.pump[0].source[0].signal == "counter"
    sent_kwh = sum(kwh for kwh, _ in (sent[:-1] if is_counter else sent))
    return (round(sent_kwh, 3), len(sent)), (round(gateway.total_kwh(), 3), stored_readings())
