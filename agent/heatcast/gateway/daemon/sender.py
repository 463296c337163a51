"""Empties the outbox. A message leaves it only once the broker has confirmed it."""

from heatcast.gateway.store import forecasts
from heatcast.gateway.store.database import Database
from heatcast.mqtt.client import Receipt
from heatcast.mqtt.link import Link

_BATCH = 100  # No more than this many messages wait in memory for a receipt.
_RETRY_S = 300  # A refusal lasts until someone corrects the broker's access rules or limits.


class Sender:
    """Publishes the outbox's messages on the uplink."""

    def __init__(self, database: Database, uplink: Link) -> None:
        self._database = database
        self._uplink = uplink
        self._connection = self._sent_id = 0
        self._in_flight: dict[Receipt, forecasts.OutboxMessage] = {}
        self._start_over_s = 0.0

    def tick(self, monotonic_s: float) -> None:
        """Act on the receipts that have come, and send what is next."""
        for done in [receipt for receipt in self._in_flight if receipt.done()]:
            sent = self._in_flight.pop(done)
            if done.result() is None:  # The link reports a refusal.
                forecasts.delivered(self._database, sent.id)
        if not self._uplink.ready.is_set():
            return
        # A new connection knows nothing of what the last one sent, and a refusal may not last.
        if self._connection != self._uplink.connections or monotonic_s >= self._start_over_s:
            self._connection = self._uplink.connections
            self._start_over_s = monotonic_s + _RETRY_S
            self._sent_id = 0
            self._in_flight = {}
        room = _BATCH - len(self._in_flight)
        for waiting in forecasts.waiting(self._database, self._sent_id, room):
            if not (receipt := self._uplink.publish(waiting.topic, waiting.payload)):
                return
            self._sent_id = waiting.id
            self._in_flight[receipt] = waiting
