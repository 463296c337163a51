"""Empties the outbox. A message leaves it only once the broker has confirmed it."""

import logging
import time
from functools import partial
from queue import SimpleQueue

from heatcast.mqtt.link import Link
from heatcast.store import forecasts
from heatcast.store.database import Database

log = logging.getLogger(__name__)

_BATCH = 100
_RETRY_S = 300


class Sender:
    def __init__(self, database: Database, uplink: Link) -> None:
        self._database, self._uplink = database, uplink
        self.problem = ""
        self._receipts: SimpleQueue[tuple[forecasts.Waiting, str | None]] = SimpleQueue()
        self._connection = self._sent_id = 0
        self._in_flight: set[int] = set()
        self._start_over_s = 0.0

    def tick(self) -> None:
        while not self._receipts.empty():
            self._settle(*self._receipts.get())
        if not self._uplink.ready.is_set():
            return
        # A new connection knows nothing of what the last one sent, and a refusal may not last.
        if self._connection != self._uplink.connections or time.monotonic() >= self._start_over_s:
            self._connection = self._uplink.connections
            self._start_over_s, self._sent_id, self._in_flight = (
                time.monotonic() + _RETRY_S,
                0,
                set(),
            )
        for waiting in forecasts.waiting(
            self._database, self._sent_id, _BATCH - len(self._in_flight)
        ):
            if not self._uplink.publish(
                waiting.topic, waiting.payload, partial(self._receive, waiting)
            ):
                return
            self._sent_id = waiting.id
            self._in_flight.add(waiting.id)

    def _receive(self, waiting: forecasts.Waiting, refusal: str | None) -> None:
        self._receipts.put((waiting, refusal))

    def _settle(self, waiting: forecasts.Waiting, refusal: str | None) -> None:
        self._in_flight.discard(waiting.id)
        if refusal is None:
            forecasts.delivered(self._database, waiting.id)
            if not forecasts.outbox_size(self._database):
                self.problem = ""
        elif not self.problem:
            self.problem = f"the uplink refused {waiting.topic} ({refusal})"
            log.warning("%s; it stays in the outbox", self.problem)
