"""Faults that pass, and must leave nothing behind."""

import sqlite3
import threading
import time

import pytest

from heatcast.config.schema import Broker
from heatcast.core.message import health_topic
from heatcast.gateway.daemon import reporter, schedule, service
from heatcast.mqtt.link import Link
from heatcast.mqtt.session import Session
from support import T0, eventually
from support.gateway import FORECAST_TOPIC, OUTDOOR

HEALTH_TOPIC = health_topic("gw")


@pytest.fixture
def daemon(broker, new_gateway):
    gateway = new_gateway(OUTDOOR, top='gateway_id = "gw"', broker={"url": broker.url})
    with gateway.database() as database:
        yield service.Daemon(gateway.config, database, time.time)


def test_health_is_sent_again_after_a_late_will(daemon, broker, monkeypatch):
    monkeypatch.setattr(reporter, "_EVERY_S", 0)
    runner = threading.Thread(target=daemon.run, args=[stop := threading.Event()])
    runner.start()
    try:
        broker.wait_for(FORECAST_TOPIC)
        broker.wait_for(HEALTH_TOPIC, lambda health: health["online"])
        broker.publish(HEALTH_TOPIC, reporter.offline_health("gw")[1].decode(), retain=True)
        assert not broker.retained(HEALTH_TOPIC)["online"]
        monkeypatch.setattr(reporter, "_LATE_WILL_S", 0)
        broker.wait_for(HEALTH_TOPIC, lambda health: health["online"])
    finally:
        stop.set()
        runner.join()


def test_a_daemon_that_crashes_signs_off(daemon, broker, monkeypatch):
    def tick_until_online(tick=daemon.tick):
        tick()
        if (broker.retained(HEALTH_TOPIC) or {}).get("online"):
            raise RuntimeError("a bug")

    monkeypatch.setattr(daemon, "tick", tick_until_online)
    with pytest.raises(RuntimeError, match="a bug"):
        daemon.run(threading.Event())
    assert not broker.retained(HEALTH_TOPIC)["online"]


def test_a_store_error_in_the_schedule_clears_once_it_has_passed(daemon, monkeypatch):
    def locked(_database):
        raise sqlite3.OperationalError("database is locked")

    monkeypatch.setattr(schedule, "_STORE_RETRY_S", 0)
    with monkeypatch.context() as failing:
        failing.setattr(schedule.forecasts, "last_issues", locked)
        daemon.schedule.issue_due()
    assert daemon.schedule.problems == {"": "database is locked"}
    daemon.schedule.issue_due()
    assert (daemon.schedule.problems, daemon.schedule.runs) == ({}, 1)


def test_a_clock_that_stays_behind_is_believed_after_a_day(new_gateway):
    gateway, clocks = new_gateway(OUTDOOR), {"wall": T0, "monotonic": 0}
    with gateway.database() as database:
        daemon = service.Daemon(
            gateway.config, database, lambda: clocks["wall"], lambda: clocks["monotonic"]
        )
        daemon.schedule.issue_due()
        clocks["wall"] -= 40 * 86400
        for passed_s, runs in ((86400, 1), (86401, 2)):
            clocks["monotonic"] = passed_s
            daemon.schedule.issue_due()
            assert daemon.schedule.runs == runs


def test_a_link_outlasts_an_error_of_its_own(broker, monkeypatch):
    link = Link("broker", Broker(url=broker.url), Session("test"))
    with monkeypatch.context() as failing:
        failing.setattr(link, "_new_client", None)
        link.start()
        eventually(lambda: link.problem.startswith("failed (TypeError"))
    eventually(link.ready.is_set)
    link.stop()


def test_a_subscription_from_an_earlier_configuration_is_dropped(broker):
    heard = []

    def on_message(client, message):
        heard.append(message.topic)
        client.ack(message.mid, 1)

    for topics in (["old", "kept"], ["kept"]):
        link = Link(
            "broker", Broker(url=broker.url), Session("same", topics, True, on_message=on_message)
        )
        link.start()
        eventually(link.ready.is_set)
        if "old" in topics:
            link.stop()
    for count in (1, 2):
        broker.publish("old", "1")
        broker.publish("kept", "1")
        eventually(lambda count=count: heard.count("kept") == count)
    link.stop()
    assert heard == ["old", "kept", "kept"]
