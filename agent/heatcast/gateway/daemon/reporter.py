"""Tells the operator, Home Assistant and `heatcast status` how the gateway is doing."""

import math
import sqlite3
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import msgspec

from heatcast import __version__
from heatcast.config.schema import Config
from heatcast.config.streams import Stream
from heatcast.core.message import Health, HealthProblem, Renamed, health_topic
from heatcast.core.timestamps import iso
from heatcast.gateway.daemon import home_assistant
from heatcast.gateway.health import status
from heatcast.gateway.health.status import Problem, Status, worst_level
from heatcast.gateway.store import identity, locks, renames
from heatcast.gateway.store.database import Database
from heatcast.mqtt.link import Link

_EVERY_S = 60  # This is about as often as readings are saved.
# A change is reported sooner, but not at once: a status reads every pump's last day.
_AT_MOST_EVERY_S = 2
_LATE_WILL_S = 150  # A broker gives a client up after 1.5 keepalives, which is 90 s.
_MAX_PROBLEMS = 100  # This keeps the message small with hundreds of pumps.


def offline_health(gateway_id: str) -> tuple[str, bytes]:
    """Return the topic and payload of the gateway's last will."""
    return health_topic(gateway_id), msgspec.json.encode(Health(1, gateway_id, online=False))


@dataclass
class Reporter:
    """Publishes what has changed or was refused, and everything again on a new connection."""

    config: Config
    streams: dict[str, list[Stream]]
    database: Database
    broker: Link
    uplink: Link

    def __post_init__(self) -> None:
        self._gateway_id = identity.gateway_id(self.database, self.config)
        latest = renames.read(self.database)[-renames.MAX_ANNOUNCED :]
        self._renamed = [Renamed(each.old, each.new, iso(each.at_s)) for each in latest]
        self._published: dict[Link, dict[str, int]] = {self.broker: {}, self.uplink: {}}
        self._noted: list[Problem] | None = None
        self._failure_lock = ExitStack()
        self._shows_failure = False
        self._cause: object = None
        self._reported_s = -math.inf
        self.status: Status | None = None

    def tick(self, problems: list[Problem], runs: int, now_s: float, monotonic_s: float) -> None:
        """Publish the status, if that is due.

        `runs` counts the worker's runs, so that a new forecast is passed on at once.
        """
        self._note(problems)
        cause = (problems, runs, [link.connections for link in self._published])
        wait_s = _EVERY_S if cause == self._cause else _AT_MOST_EVERY_S
        if monotonic_s - self._reported_s < wait_s:
            return
        self._cause = cause
        self._reported_s = monotonic_s
        self.status = status.gateway_status(
            self.config, self.streams, self.database, problems, now_s
        )
        shared = status.for_operator(self.status, self.config, self.database, now_s)
        self._publish(self.uplink, health_topic(self._gateway_id), self._health(shared))
        if self.config.home_assistant.discovery:
            self._publish_home_assistant(self.status, now_s)

    def sign_off(self) -> None:
        """Publish that the gateway is offline.

        A broker drops the last will of a client that leaves properly.
        """
        self._failure_lock.close()
        self.uplink.publish_and_wait(*offline_health(self._gateway_id), timeout_s=2)
        if self.config.home_assistant.discovery:
            topic = home_assistant.availability_topic(self._gateway_id)
            self.broker.publish_and_wait(topic, b"offline", timeout_s=2)

    def _note(self, problems: list[Problem]) -> None:
        """Store the problems for `heatcast status`, or else show it that its list is outdated."""
        if problems != self._noted:
            with suppress(sqlite3.Error):  # A full disk is one of the problems.
                status.note_daemon_problems(self.database, problems)
                self._noted = problems
        if problems == self._noted:
            self._failure_lock.close()
            self._shows_failure = False
        elif not self._shows_failure:
            with suppress(OSError):
                self._failure_lock.enter_context(
                    locks.announcing_store_failure(self.config.state_dir)
                )
                self._shows_failure = True

    def _health(self, found: Status) -> bytes:
        problems = dict.fromkeys(
            (p.code, p.pump_id, p.reason or None, p.version or None) for p in found.problems
        )
        listed = [HealthProblem(*problem) for problem in problems][:_MAX_PROBLEMS]
        health = Health(
            1, self._gateway_id, True, __version__, found.level, len(found.pumps), listed
        )
        health.renamed = self._renamed or None
        return msgspec.json.encode(health)

    def _publish_home_assistant(self, found: Status, now_s: float) -> None:
        # Most gateways never need this module.
        from heatcast.gateway.daemon.sensor_states import states

        settings = self.config.home_assistant
        self._publish(self.broker, home_assistant.availability_topic(self._gateway_id), b"online")
        for pump in self.config.pump:
            for message in home_assistant.discovery(settings, self._gateway_id, pump.id):
                self._publish(self.broker, *message)
            health = worst_level(p for p in found.problems if p.pump_id in (None, pump.id))
            for message in states(self.database, pump, settings.price_per_kwh, health, now_s):
                self._publish(self.broker, *message)

    def _publish(self, link: Link, topic: str, payload: bytes) -> None:
        # After a reboot, the last connection's will can arrive late and replace what we said.
        will_has_passed = self._reported_s - link.connected_s > _LATE_WILL_S
        fingerprint = hash((link.connections, will_has_passed, payload))
        is_owed = self._published[link].get(topic) != fingerprint or topic in link.refusals
        if is_owed and link.publish(topic, payload):
            self._published[link][topic] = fingerprint
