import os
import resource
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest
from paho.mqtt.client import MQTTMessage

from heatcast.config.schema import Broker
from heatcast.gateway.daemon import intake, runner, service
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.issuing.job import Job
from heatcast.gateway.store import forecasts
from heatcast.mqtt.link import Link
from heatcast.mqtt.session import Session
from support import campaign, eventually
from support.gateway import ENERGY, FORECAST_TOPIC, OUTDOOR, PUMP, STAMPED, toml_section

HEALTH_TOPIC = "heatcast/v1/gateways/+/health"


def codes(health):
    return [problem["code"] for problem in health.get("problems", [])]


@pytest.mark.parametrize(
    "sources", [campaign.SOURCES, campaign.COUNTER_SOURCES], ids=["energy", "counter"]
)
def test_no_reading_is_lost_or_counted_twice_through_kills_and_restarts(
    new_broker, new_gateway, sources
):
    broker = new_broker(campaign.BROKER_SETTINGS)
    gateway = new_gateway(*sources, broker={"url": broker.url})
    sent, stored = campaign.run_campaign(broker, gateway, kills=5, restarts=2, seed=1)
    assert stored == sent
    assert sent[1] > 100


def test_it_starts_with_both_brokers_down_and_the_outbox_outlasts_a_crash(new_broker, new_gateway):
    sensors, operator = new_broker(start=False), new_broker(start=False)
    gateway = new_gateway(
        OUTDOOR, broker={"url": sensors.url}, uplink={"url": operator.url}, forecast={"every": "1s"}
    )
    gateway.start(wait=False)
    eventually(lambda: gateway.log().count("issued forecasts") >= 2)
    gateway.kill()
    with gateway.database() as database:
        assert forecasts.outbox_size(database) == 1
        sequence = forecasts.next_sequence(database, "p1") - 1
    gateway.configure(OUTDOOR, broker={"url": sensors.url}, uplink={"url": operator.url})
    gateway.start(wait=False)
    eventually(lambda: gateway.log().count("Connection refused") == 4)  # once a link and start
    operator.start()
    assert operator.wait_for(FORECAST_TOPIC)["sequence"] == sequence
    assert "broker_down" in codes(operator.wait_for(HEALTH_TOPIC))
    sensors.start()
    eventually(lambda: "broker: connected" in gateway.log())
    sensors.publish("out", "3", qos=0)
    eventually(gateway.hours)
    gateway.kill()
    operator.wait_for(HEALTH_TOPIC, lambda health: not health["online"])  # the last will


def test_subscriptions_return_after_a_broker_forgets_them(new_broker, new_gateway):
    broker = new_broker()
    gateway = new_gateway(OUTDOOR, broker={"url": broker.url})
    gateway.start()
    broker.stop()
    (broker.folder / "mosquitto.db").unlink()
    broker.start()
    eventually(lambda: gateway.log().count("broker: connected") == 2)
    broker.publish("out", "3")
    assert eventually(gateway.hours)[0]["outdoor_temp_c"] == 3


def test_clones_do_not_evict_each_other_and_twins_are_refused(broker, new_gateway):
    original = new_gateway(OUTDOOR, broker={"url": broker.url})
    original.start()
    twin = [sys.executable, "-m", "heatcast", "run", "--config", original.config_path]
    assert b"already running" in subprocess.run(twin, capture_output=True, timeout=60).stderr
    original.stop()
    clones = [
        new_gateway(OUTDOOR, pump={"id": name}, broker={"url": broker.url}) for name in ("p2", "p3")
    ]
    for clone in clones:
        shutil.copytree(original.folder / "state", clone.folder / "state")
        clone.start()
    ids = {broker.wait_for(f"heatcast/v1/{name}/forecast")["gateway_id"] for name in ("p2", "p3")}
    assert len(ids) == 2
    assert "already connected" not in broker.log()


def test_a_full_disk_loses_nothing(broker, new_gateway):
    gateway, now_s = new_gateway(ENERGY, broker={"url": broker.url}), time.time() // 3600 * 3600
    gateway.start()
    broker.wait_for(FORECAST_TOPIC)
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, unlimited))
    broker.publish("e", *({"ts": now_s - 3600 * n, "v": 1} for n in range(1, 31)))
    broker.wait_for(HEALTH_TOPIC, lambda health: "store_failing" in codes(health))
    assert gateway.hours() == []
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    eventually(lambda: gateway.total_kwh() == 30)
    gateway.stop()


@pytest.mark.parametrize(
    ("fault", "problem"), [("os.abort()", "status -6"), ("time.sleep(99)", "no answer")]
)
def test_a_crash_or_hang_in_inference_costs_only_that_pump(
    new_gateway, monkeypatch, fault, problem
):
    script = f"""
import os, time
from heatcast.gateway.issuing import issuer
from heatcast.gateway.issuing import worker
real = issuer.Issuer.issue_with_local_view
def faulty(self, pump, at):
    return {fault} if pump.id == "bad" else real(self, pump, at)
issuer.Issuer.issue_with_local_view = faulty
worker.main()
"""
    monkeypatch.setattr(runner, "WORKER_COMMAND", (sys.executable, "-c", script))
    monkeypatch.setattr(runner, "ANSWER_WITHIN_S", 8)
    gateway = new_gateway(
        top="".join(toml_section("[[pump]]", PUMP | {"id": name}) for name in ("a", "bad"))
    )
    first, bad, last = runner.Runner().run(Job(gateway.config, ["a", "bad", "p1"], time.time()))
    assert (first.forecast.pump_id, bad.pump_id, last.forecast.pump_id) == ("a", "bad", "p1")
    assert problem in bad.problem


def test_a_clock_that_has_gone_back_issues_nothing_older(new_gateway):
    gateway, now_s = new_gateway(), [time.time()]
    with gateway.database() as database:
        schedule = service.Daemon(gateway.config, database, lambda: now_s[0]).schedule
        for step_s, sequence in ((0, 1), (-40 * 86400, 1), (41 * 86400, 2)):
            now_s[0] += step_s
            schedule.issue_due()
            assert forecasts.last_forecast(database, "p1").sequence == sequence


def test_the_schedule_outlives_an_unforeseen_error(new_gateway, monkeypatch, caplog):
    gateway, asked = new_gateway(), []

    def fail():
        asked.append(True)
        raise RuntimeError("unforeseen")

    monkeypatch.setattr("heatcast.gateway.daemon.schedule._ASK_EVERY_S", 0.01)
    with gateway.database() as database:
        schedule = service.Daemon(gateway.config, database, time.time).schedule
        schedule.may_forecast = fail
        schedule.start()
        eventually(lambda: len(asked) > 1)
        schedule.stop()
    assert "unforeseen" in caplog.text


def test_readings_wait_at_the_broker_for_the_clock_to_be_set(broker, new_gateway):
    gateway, error_s, stop = (
        new_gateway(ENERGY, broker={"url": broker.url}),
        [-3 * 86400],
        threading.Event(),
    )
    with gateway.database() as database:
        daemon = service.Daemon(gateway.config, database, lambda: time.time() + error_s[0])
        thread = threading.Thread(target=daemon.run, args=[stop])
        thread.start()
        try:
            daemon.broker.ready.wait(60)
            broker.publish("e", *({"ts": time.time() - 3600 * n, "v": 1} for n in range(72, 0, -1)))
            eventually(lambda: daemon.intake.messages == 72)
            error_s[0] = 0
            eventually(lambda: gateway.total_kwh() == pytest.approx(72, abs=0.01))
        finally:
            stop.set()
            thread.join()


def test_a_renamed_pump_leaves_nothing_in_the_outbox(new_gateway):
    gateway = new_gateway(pump={"id": "typo"})
    with gateway.database() as database:
        service.Daemon(gateway.config, database, time.time).schedule.issue_due()
        assert forecasts.outbox_size(database) == 1
        gateway.configure()
        service.Daemon(gateway.config, database, time.time)
        assert forecasts.outbox_size(database) == 0


def test_a_stuck_network_thread_shows(broker):
    release = threading.Event()
    link = Link(
        "broker",
        Broker(url=broker.url),
        Session("x", ["t"], on_message=lambda *_: release.wait(60)),
    )
    link.start()
    link.ready.wait(60)
    broker.publish("t", "1")
    eventually(lambda: time.monotonic() - link.alive_s > 4, timeout_s=30)
    release.set()
    link.stop()


def test_sigterm_saves_what_is_in_memory(broker, new_gateway):
    gateway = new_gateway(OUTDOOR | STAMPED, broker={"url": broker.url})
    slow_saves = (
        "from heatcast.gateway.daemon import intake; intake._FIRST_SAVES_S = 0;"
        "import heatcast.__main__"
    )
    gateway.start(command=(sys.executable, "-c", slow_saves))
    broker.wait_for(FORECAST_TOPIC)
    broker.publish("out", {"ts": time.time(), "v": 3}, "junk", qos=0)
    eventually(lambda: "skipped" in gateway.log())
    assert gateway.hours() == []
    gateway.stop()
    assert len(gateway.hours()) == 1
    assert broker.retained(HEALTH_TOPIC)["online"] is False


def test_the_watchdog_is_fed_only_while_the_links_are_alive(broker, new_gateway, monkeypatch):
    gateway = new_gateway(OUTDOOR, broker={"url": broker.url})
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        gateway.database() as database,
    ):
        systemd.bind(f"\0heatcast-test-{os.getpid()}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@heatcast-test-{os.getpid()}")
        daemon = service.Daemon(gateway.config, database, time.time)
        daemon.tick()
        assert systemd.recv(99, socket.MSG_DONTWAIT) == b"WATCHDOG=1"
        daemon.broker.alive_s -= 1000
        daemon.tick()
        with pytest.raises(BlockingIOError):
            systemd.recv(99, socket.MSG_DONTWAIT)

        gateway.start()
        systemd.settimeout(60)
        assert systemd.recv(99) == b"READY=1"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_network_thread_is_replaced(broker):
    def die(*_):
        raise RuntimeError

    link = Link("broker", Broker(url=broker.url), Session("x", ["t"], on_message=die))
    link.start()
    link.ready.wait(60)
    broker.publish("t", "1")
    eventually(lambda: link.connections == 2)
    link.stop()


def test_a_flood_of_scattered_times_cannot_fill_the_memory(new_gateway, monkeypatch):
    monkeypatch.setattr(intake, "_SAVE_AT_HOURS", 1000)
    gateway, now_s, most_hours = new_gateway(OUTDOOR | STAMPED), time.time(), 0
    with gateway.database() as database:
        pipeline = Pipeline(gateway.config, database)
        taker = intake.Intake(pipeline, time.time)
        for number in range(5000):
            message = MQTTMessage(topic=b"out")
            message.payload = b'{"v": 1, "ts": %d}' % (now_s - 3600 * number)
            taker.on_message(None, message)
            most_hours = max(most_hours, pipeline.unsaved_hours)
        taker.save()
    assert most_hours <= 1500
    assert len(gateway.hours()) == 5000
