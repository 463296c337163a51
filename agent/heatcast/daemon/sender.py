"""Empties the outbox. A message leaves it only once the broker has confirmed it."""

import logging
from functools import partial
from queue import SimpleQueue

from heatcast.mqtt.link import Link
from heatcast.store import forecasts
from heatcast.store.database import Database

log = logging.getLogger(__name__)

_BATCH = 100  # the most that waits in memory for a receipt
_RETRY_S = 300  # a refusal lasts until someone mends the access rules


class Sender:
    def __init__(self, database: Database, uplink: Link) -> None:
        self._database = database
        self._uplink = uplink
        self.problem = ""
        self._receipts: SimpleQueue[tuple[forecasts.Waiting, str | None]] = SimpleQueue()
        self._connection = self._sent_id = 0
        self._in_flight: set[int] = set()
        self._start_over_s = 0.0

    def tick(self, monotonic_s: float) -> None:
        """Act on the receipts that have come, and send what is next."""
        while not self._receipts.empty():
            self._take_receipt(*self._receipts.get())
        if not self._uplink.ready.is_set():
            return
        # A new connection knows nothing of what the last one sent, and a refusal may not last.
        if self._connection != self._uplink.connections or monotonic_s >= self._start_over_s:
            self._connection = self._uplink.connections
            self._start_over_s = monotonic_s + _RETRY_S
            self._sent_id = 0
            self._in_flight = set()
        room = _BATCH - len(self._in_flight)
        for waiting in forecasts.waiting(self._database, self._sent_id, room):
            on_receipt = partial(self._receive, waiting)
            if not self._uplink.publish(waiting.topic, waiting.payload, on_receipt):
                return
            self._sent_id = waiting.id
            self._in_flight.add(waiting.id)

    def _receive(self, waiting: forecasts.Waiting, refusal: str | None) -> None:
        self._receipts.put((waiting, refusal))

    def _take_receipt(self, waiting: forecasts.Waiting, refusal: str | None) -> None:
        self._in_flight.discard(waiting.id)
        if refusal is None:
            forecasts.delivered(self._database, waiting.id)
            if not forecasts.outbox_size(self._database):
                self.problem = ""
        elif not self.problem:
            self.problem = f"the uplink refused {waiting.topic} ({refusal})"
            log.warning("%s; it stays in the outbox", self.problem)
