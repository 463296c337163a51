"""Runs `heatcast weather`, which fetches the feeders' weather, stores it and publishes it."""

import logging
import random
import threading
from dataclasses import dataclass

import msgspec

from heatcast.config.schema import Broker
from heatcast.core.errors import HeatcastError
from heatcast.core.feeder_names import EVERY_FEEDER_TOPIC, outlook_topic, record_topic
from heatcast.core.timestamps import moment
from heatcast.core.weather_message import REFRESH_EVERY_S, RETRY_AFTER_S, credits_of, decoded
from heatcast.mqtt.visit import visit
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.schema import weather_quota
from heatcast.operator.db.statements import upsert
from heatcast.operator.weather import places, store
from heatcast.weather.place import PlaceWeather, Point
from heatcast.weather.server import Quota
from heatcast.weather.upkeep import Failure, Service, refresh

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpdateResult:
    """Holds the summary lines of one update, and the fetches that failed in it."""

    summary: list[str]
    failures: list[Failure]


class WeatherUpdater:
    """Keeps the stored weather up to date, and publishes it if there is a broker."""

    def __init__(
        self,
        database: FleetDatabase,
        service: Service,
        options: places.PlaceOptions,
        broker: Broker | None,
    ) -> None:
        self._database = database
        self._service = service
        self._options = options
        self._broker = broker
        self._published: dict[str, int] = {}  # each topic's last payload, as a hash

    def run(self, stop: threading.Event) -> None:
        """Update the weather at intervals until `stop` is set.

        Only a fault in the places at the start raises an error. Later faults are logged.
        """
        self._assign_places()
        while not stop.is_set():
            wait_s = RETRY_AFTER_S
            try:
                result = self.update()
                log.info("%s", ". ".join(result.summary))
                if all(failure.part != "forecast" for failure in result.failures):
                    wait_s = REFRESH_EVERY_S
            except (HeatcastError, OSError) as error:
                log.error("%s", error)
            stop.wait(wait_s * random.uniform(0.9, 1))  # the services ask not to come on the hour

    def update(self) -> UpdateResult:
        """Fetch what is due, and publish what is stored, even if it is old. Log any failures."""
        points, unplaced = self._assign_places()
        # A random order gives each place its turn if the quota runs out, or some always fail.
        failures = self._fetch(random.sample(points, len(points)))
        for failure in failures:
            log.warning("%s", failure)
        summary = self._summary(points, unplaced)
        if self._broker is not None:
            summary.append(f"Messages published: {self._publish(self._broker):,}")
        return UpdateResult(summary, failures)

    def _assign_places(self) -> tuple[list[Point], list[str]]:
        """Assign the places afresh. Return those in use, and the listed feeders that have none.

        This is repeated because files are edited, and batches bring new feeders.
        """
        with self._database.transaction() as connection:
            wanted = places.wanted_points(connection, self._options)
        with self._database.transaction(write=True) as connection:
            places.assign_places(connection, wanted)
            return store.points(connection, only_in_use=True), wanted.unplaced

    def _fetch(self, points: list[Point]) -> list[Failure]:
        """Fetch what is due for these places, store the quota used, and return the failures."""
        server = self._service.server
        with self._database.transaction() as connection:
            row = connection.execute(weather_quota.select().filter_by(server=server.name)).first()
        server.quota = decoded(row.used if row else None, Quota) or Quota()
        try:
            return refresh(self._service, points, self._load, self._save)
        finally:
            with self._database.transaction(write=True) as connection:
                used = {"server": server.name, "used": msgspec.json.encode(server.quota)}
                upsert(connection, weather_quota, [used])

    def _load(self, point: Point) -> PlaceWeather:
        with self._database.transaction() as connection:
            return store.load(connection, point)

    def _save(self, weather: PlaceWeather) -> None:
        with self._database.transaction(write=True) as connection:
            store.save(connection, weather)

    def _summary(self, points: list[Point], unplaced: list[str]) -> list[str]:
        issued_s = []
        climates = 0
        providers: set[str | None] = set()
        for weather in map(self._load, points):
            if weather.outlook is not None:
                issued_s.append(weather.outlook.issued_at.timestamp())
                providers.add(weather.outlook.provider)
            if weather.record is not None:
                climates += store.fitted_climate(weather.record) is not None
                providers.update(weather.record.providers)
        oldest = f", the oldest from {moment(min(issued_s))}" if issued_s else ""
        lacking = []
        if unknown := sum(point.elevation_m is None for point in points):
            lacking.append(f"Without a height: {unknown:,} (100 m are 0.65 °C)")
        if unplaced:
            lacking.append(f"Feeders without a place: {len(unplaced):,}, such as {unplaced[0]!r}")
        return [
            f"Places: {len(points):,}",
            *lacking,
            f"With an outlook: {len(issued_s):,}{oldest}",
            f"With a climate: {climates:,}",
            *map(str, credits_of(*providers)),
        ]

    def _publish(self, broker: Broker) -> int:
        """Publish the messages that have changed since this process sent them. Return how many."""
        with self._database.transaction() as connection:
            feeders = store.assigned(connection)
        feeders.pop("", None)  # pumps without a feeder have no topic
        count = 0
        with visit("broker", broker) as link:
            for key, point in feeders.items():
                weather = self._load(point)
                for_all = key == store.EVERY_FEEDER
                base = EVERY_FEEDER_TOPIC if for_all else outlook_topic(key)
                for topic, message in (record_topic(base), weather.record), (base, weather.outlook):
                    payload = msgspec.json.encode(message)
                    if message is not None and self._published.get(topic) != hash(payload):
                        if problem := link.publish_and_wait(topic, payload):
                            raise HeatcastError(f"cannot publish to {topic}: {problem}")
                        self._published[topic] = hash(payload)
                        count += 1
        return count
