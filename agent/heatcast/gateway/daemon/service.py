"""Wires the daemon's parts together, and runs them until told to stop."""

import hashlib
import logging
import secrets
import sqlite3
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage

from heatcast.bundles.bundle import MAX_UPDATE_PACKET_BYTES, Manifest, read_bundle
from heatcast.config.schema import Config
from heatcast.core.errors import StoreError
from heatcast.core.shutdown import shutdown_event
from heatcast.core.timestamps import Clock
from heatcast.gateway.daemon import systemd
from heatcast.gateway.daemon.home_assistant import availability_topic
from heatcast.gateway.daemon.intake import Intake
from heatcast.gateway.daemon.leftovers import Leftovers
from heatcast.gateway.daemon.reporter import Reporter, offline_health
from heatcast.gateway.daemon.schedule import Schedule
from heatcast.gateway.daemon.sender import Sender
from heatcast.gateway.health.status import STARTING, Problem
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import corrected_units, forecasts, identity, salvage
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.installed import bundle_dir
from heatcast.gateway.store.locks import sole_recorder
from heatcast.mqtt.link import Link
from heatcast.mqtt.session import Session

log = logging.getLogger(__name__)

_TICK_S = 0.5  # This is well within the two seconds in which a reading is acknowledged.
_STARTING_S = 360  # Tasmota reports only every five minutes.
_LINK_SILENCE_S = 120  # This is longer than a link's back-off and a slow connect together.


class Daemon:
    """Holds the daemon's parts for one opening of the database."""

    def __init__(
        self, config: Config, database: Database, clock: Clock, monotonic: Clock = time.monotonic
    ) -> None:
        self._config = config
        self._database = database
        self._clock = clock
        self._monotonic = monotonic
        self._gateway_id = identity.gateway_id(database, config)
        self._started_s = self._monotonic()
        pipeline = Pipeline(config, database)
        corrected_units.repair_history(database, config, pipeline.streams)
        self.intake = Intake(pipeline, clock, monotonic)
        self.entities = None
        if pipeline.entity_streams:
            # This loads a WebSocket library, which other gateways do not need.
            from heatcast.gateway.daemon.entities import Entities

            self.entities = Entities(config, pipeline.entity_streams, self.intake, clock)
        self.schedule = Schedule(
            config, database, clock, self.intake.save, monotonic, self._may_forecast
        )

        outlooks = {config.forecast.outlook_from: sorted(pipeline.outlook_topics)}
        self.broker = self._broker_link(pipeline.sensor_topics + outlooks.get("broker", []))
        self.uplink = self._uplink_link(outlooks.get("uplink", []), pipeline.feeder_topics)
        self.intake.in_flight_limit = lambda: self.broker.in_flight_limit
        forecasts.withdraw_other_pumps(database, config)
        self.sender = Sender(database, self.uplink)
        self._leftovers = {
            self.uplink: Leftovers(config, database, "uplink", in_use={*pipeline.streams}),
            self.broker: Leftovers(config, database, "broker", in_use={*pipeline.streams}),
        }
        self.reporter = Reporter(config, pipeline.streams, database, self.broker, self.uplink)

    def run(self, stop: threading.Event) -> None:
        """Run until stopped, or until the database turns out to be damaged."""
        log.info("gateway %s, pumps: %d", self._gateway_id, len(self._config.pump))
        with ExitStack() as on_exit:
            on_exit.callback(self.intake.save)  # Readings may come in while the link is closing.
            if self._config.metrics is not None:
                from heatcast.gateway.daemon.metrics import serving

                on_exit.enter_context(serving(self._config.metrics, lambda: self.reporter.status))
            for part in (self.broker, self.uplink, self.entities, self.schedule):
                if part is not None:
                    part.start()
                    on_exit.callback(part.stop)
            on_exit.callback(self.reporter.sign_off)
            systemd.notify("READY=1")
            while not (stop.wait(_TICK_S) or self._database.damaged):
                self.tick()
            self.intake.save()  # The acknowledgements can still go out now.

    def tick(self) -> None:
        """Give each part its turn, and tell systemd that we are alive."""
        with suppress(sqlite3.Error):  # The database then counts as damaged, which ends `run`.
            self._database.check_file()
        self.intake.tick()
        if self.intake.wants_redelivery():
            self.broker.reconnect()
        if self.entities:
            self.entities.tick()
        with suppress(sqlite3.Error):  # The intake reports a failing store.
            self.sender.tick(self._monotonic())
            for link, leftovers in self._leftovers.items():
                leftovers.tick(link)
        with suppress(sqlite3.Error):
            self.reporter.tick(
                self._problems(), self.schedule.runs, self._clock(), self._monotonic()
            )
        # A link replaces a network thread that has died. This catches one that is stuck.
        if self._monotonic() - min(self.broker.alive_s, self.uplink.alive_s) < _LINK_SILENCE_S:
            systemd.notify("WATCHDOG=1")

    def _may_forecast(self) -> bool:
        return self.intake.believes_clock() and not (self.entities and self.entities.awaits_history)

    def _broker_link(self, topics: list[str]) -> Link:
        # The id is stable, so that the broker queues readings while we are away. A copy of the
        # state in another folder must not take our session over.
        installation = identity.session_id(self._database, self._config)
        folder = hashlib.sha256(str(Path(self._config.state_dir).resolve()).encode()).hexdigest()
        offline = (availability_topic(self._gateway_id), b"offline")
        session = Session(
            client_id=f"heatcast{installation}{folder[:6]}",
            topics=topics,
            durable=True,
            will=offline if self._config.home_assistant.discovery else None,
            on_message=self.intake.on_message,
            on_down=self.intake.on_broker_lost,
            on_subscribing=self.intake.on_broker_back,
        )
        return Link("broker", self._config.broker, session, monotonic=self._monotonic)

    def _uplink_link(self, outlook_topics: list[str], feeder_topics: list[str]) -> Link:
        update_topics = self.schedule.updates.topics
        optional_topics = [topic for topic in feeder_topics if topic not in outlook_topics]

        def on_message(_client: Client, message: MQTTMessage) -> None:
            if message.topic in update_topics:
                self.schedule.updates.offer(message.topic, bytes(message.payload))
            else:
                self.intake.on_outlook(message)

        session = Session(
            client_id=f"heatcast-{self._gateway_id}-{secrets.token_hex(4)}",
            topics=outlook_topics + update_topics + optional_topics,
            # Access rules may allow only updates of the forecast model, for all gateways.
            optional_topics=optional_topics + update_topics[1:],
            will=offline_health(self._gateway_id),
            max_packet_bytes=MAX_UPDATE_PACKET_BYTES,
            on_message=on_message,
        )
        return Link("uplink", self._config.operator_broker, session, monotonic=self._monotonic)

    def _problems(self) -> list[Problem]:
        problems = [
            Problem("broker_down", "critical", _problem_of(self.broker)),
            Problem("uplink_down", "warning", _problem_of(self.uplink)),
            Problem("store_failing", "critical", self.intake.problem),
            Problem("clock_doubted", "warning", self.intake.clock_problem),
            Problem("publish_refused", "critical", self.uplink.refusals.problem),
            Problem("discovery_refused", "warning", self.broker.refusals.problem),
            *self.schedule.updates.problems,
            Problem("weather_failed", "warning", self.schedule.weather.problem),
            *(self.entities.problems if self.entities else ()),
            *(
                Problem("subscription_refused", "warning", f"{link.name} refused {topic}")
                for link in (self.broker, self.uplink)
                for topic in link.refused_topics
            ),
            *(
                Problem("forecast_failed", "critical", text, pump_id or None)
                for pump_id, text in self.schedule.problems.copy().items()
            ),
        ]
        if self._monotonic() - self._started_s < _STARTING_S:
            problems.append(STARTING)
        return [problem for problem in problems if problem.text]


def _problem_of(link: Link) -> str:
    return link.problem and f"{link.name}: {link.problem}"


def run(config: Config, clock: Clock) -> None:
    """Run until SIGTERM or SIGINT."""
    stop = shutdown_event()
    read_bundle(bundle_dir(config, version=0), Manifest)
    state_dir = Path(config.state_dir)
    pump_ids = [pump.id for pump in config.pump]
    with sole_recorder(state_dir):
        # Damage that comes straight back ends the process, so that copies cannot fill the disk.
        for known_damaged in (False, True):
            with salvage.open_or_salvage(state_dir, pump_ids, clock(), known_damaged) as database:
                try:
                    Daemon(config, database, clock).run(stop)
                except sqlite3.DatabaseError:
                    if not database.damaged:
                        raise
            if stop.is_set():
                log.info("stopped")
                return
    raise StoreError(f"the database in {state_dir} was damaged again; the storage may be failing")
