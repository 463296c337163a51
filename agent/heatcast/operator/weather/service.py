"""`heatcast weather`: fetches the feeders' weather into the database, and publishes it."""

import logging
import random
import threading
from dataclasses import dataclass

import msgspec

from heatcast.config.schema import Broker
from heatcast.core.errors import HeatcastError
from heatcast.core.feeder_names import EVERY_FEEDER_TOPIC, outlook_topic, record_topic
from heatcast.core.timestamps import iso
from heatcast.core.weather_message import REFRESH_EVERY_S, RETRY_AFTER_S, credits_of, decoded
from heatcast.mqtt.visit import visit
from heatcast.operator.db.database import FleetDatabase, upsert
from heatcast.operator.db.schema import weather_quota
from heatcast.operator.weather import places, store
from heatcast.weather.place import PlaceWeather, Point
from heatcast.weather.server import Quota
from heatcast.weather.upkeep import Failure, Service, refresh

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    summary: list[str]
    failures: list[Failure]


class Rounds:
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
        """Go on until stopped. Only a fault in the places at the start is an error."""
        self._settle()
        while not stop.is_set():
            wait_s = RETRY_AFTER_S
            try:
                outcome = self.once()
                log.info("%s", ". ".join(outcome.summary))
                if all(failure.part != "forecast" for failure in outcome.failures):
                    wait_s = REFRESH_EVERY_S
            except (HeatcastError, OSError) as error:
                log.error("%s", error)
            stop.wait(wait_s * random.uniform(0.9, 1))  # the services ask not to come on the hour

    def once(self) -> Outcome:
        """Fetch what is due, and publish what there is, even if it is old. Failures are logged."""
        points = self._settle()
        # Where the quota does not stretch to all, or some always fail, each gets its turn.
        failures = self._fetch(random.sample(points, len(points)))
        for failure in failures:
            log.warning("%s", failure)
        summary = self._summary(points)
        if self._broker is not None:
            summary.append(f"Messages published: {self._publish(self._broker):,}")
        return Outcome(summary, failures)

    def _settle(self) -> list[Point]:
        """Read the places afresh, since files are edited and batches bring new feeders."""
        with self._database.transaction() as connection:
            wanted = places.wanted_points(connection, self._options)
        with self._database.transaction(write=True) as connection:
            places.settle_places(connection, *wanted)
            return store.points(connection, only_in_use=True)

    def _fetch(self, points: list[Point]) -> list[Failure]:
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

    def _summary(self, points: list[Point]) -> list[str]:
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
        oldest = f", the oldest from {iso(min(issued_s))}" if issued_s else ""
        return [
            f"Places: {len(points):,}",
            f"With an outlook: {len(issued_s):,}{oldest}",
            f"With a climate: {climates:,}",
            *map(str, credits_of(*providers)),
        ]

    def _publish(self, broker: Broker) -> int:
        """Send the messages that have changed since this process last did, and count them."""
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
