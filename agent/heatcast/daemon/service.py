"""Wires the daemon's parts together, and runs them until told to stop."""

import hashlib
import logging
import secrets
import signal
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from heatcast.config.schema import Config
from heatcast.daemon.home_assistant import availability_topic
from heatcast.daemon.intake import Intake
from heatcast.daemon.reporter import Reporter, offline_health
from heatcast.daemon.schedule import Schedule
from heatcast.daemon.sender import Sender
from heatcast.ingest.pipeline import Pipeline
from heatcast.model.bundle import bundle_dir, read_bundle
from heatcast.mqtt.link import Link, Session
from heatcast.status import Problem
from heatcast.store import forecasts
from heatcast.store.database import Database
from heatcast.store.locks import sole_recorder

log = logging.getLogger(__name__)

_TICK_S = 0.5


class Daemon:
    def __init__(
        self, config: Config, database: Database, clock: Callable[[], float] = time.time
    ) -> None:
        self.gateway_id = forecasts.gateway_id(database, config)
        pipeline = Pipeline(config, database)
        self.intake = Intake(pipeline, clock)
        self.schedule = Schedule(config, database, clock, before=self.intake.save)

        outlooks = {config.forecast.outlook_from: sorted(pipeline.outlook_topics)}
        # The id is stable, so that the broker queues readings while we are away. It depends on the
        # pumps too, so that a clone of this gateway cannot take our session over.
        pumps = hashlib.sha256(repr(sorted(pump.id for pump in config.pump)).encode()).hexdigest()
        sensors = Session(
            client_id=f"heatcast-{self.gateway_id}-{pumps[:6]}",
            topics=pipeline.sensor_topics + outlooks.get("broker", []),
            durable=True,
            will=(availability_topic(self.gateway_id), b"offline")
            if config.home_assistant.discovery
            else None,
            on_message=self.intake.on_message,
            on_down=self.intake.on_broker_lost,
        )
        operator = Session(
            client_id=f"heatcast-{self.gateway_id}-{secrets.token_hex(4)}",
            topics=outlooks.get("uplink", []),
            on_message=lambda _, message: self.intake.on_outlook(message),
            will=offline_health(self.gateway_id),
        )
        self.broker = Link("broker", config.broker, sensors)
        self.uplink = Link("uplink", config.operator_broker, operator)
        self.intake.in_flight_limit = lambda: self.broker.in_flight_limit
        self.sender = Sender(database, self.uplink)
        self.reporter = Reporter(config, pipeline.streams, database, self.broker, self.uplink)
        self._clock = clock

    def run(self, stop: threading.Event) -> None:
        with ExitStack() as on_exit:
            on_exit.callback(self.intake.save)  # what came in while the link was closing
            for part in (self.broker, self.uplink, self.schedule):
                part.start()
                on_exit.callback(part.stop)
            while not stop.wait(_TICK_S):
                self.tick()
            self.intake.save()  # while its acknowledgements can still go out
            self.reporter.sign_off()

    def tick(self) -> None:
        self.intake.tick()
        self.schedule.tick()
        with suppress(sqlite3.Error):  # the intake reports a failing store
            self.sender.tick()
        with suppress(sqlite3.Error):
            self.reporter.tick(self._problems(), self.schedule.issued, self._clock())

    def _problems(self) -> list[Problem]:
        problems = [
            Problem(
                "broker_down", "critical", self.broker.problem and f"broker: {self.broker.problem}"
            ),
            Problem(
                "uplink_down", "warning", self.uplink.problem and f"uplink: {self.uplink.problem}"
            ),
            Problem("store_failing", "critical", self.intake.problem),
            Problem("publish_refused", "critical", self.sender.problem),
            *(
                Problem(
                    "subscription_refused",
                    "warning",
                    f"{link.name} refused the subscription to {topic}",
                )
                for link in (self.broker, self.uplink)
                for topic in link.refused_topics
            ),
            *(
                Problem("forecast_failed", "critical", text, pump_id)
                for pump_id, text in self.schedule.problems.copy().items()
            ),
        ]
        return [problem for problem in problems if problem.text]


def run(config: Config) -> None:
    """Run until SIGTERM or SIGINT."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler runs on the main thread, which may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    model = read_bundle(bundle_dir(config)).manifest.name
    with sole_recorder(config.state_dir), Database(config.state_dir) as database:
        daemon = Daemon(config, database)
        log.info("gateway %s: %d pumps, model %s", daemon.gateway_id, len(config.pump), model)
        daemon.run(stop)
    log.info("stopped")
