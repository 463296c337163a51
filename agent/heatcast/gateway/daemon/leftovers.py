"""Clears the retained messages that a renamed pump has left on a broker."""

import logging
from collections.abc import Iterator

from heatcast.config.schema import Config
from heatcast.core.message import forecast_topic, health_topic
from heatcast.gateway.daemon import home_assistant
from heatcast.gateway.store import renames
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.renames import BrokerName, Rename
from heatcast.mqtt.client import Receipt
from heatcast.mqtt.link import Link

log = logging.getLogger(__name__)

_TRIES = 3  # Tries in one run are limited, since some brokers hang up on a topic that they forbid.


class Leftovers:
    """Clears the old topics on one broker, until it has answered for each of them."""

    def __init__(self, config: Config, database: Database, name: BrokerName, in_use: set[str]):
        """List the topics to clear.

        `in_use` has the ids of pumps that are being published, whose topics must stay.
        """
        self._database = database
        self._name = name
        waiting = renames.uncleared(database, name)
        self.topics = sorted({t for each in waiting for t in _topics(config, each, name, in_use)})
        self.cleared = not waiting
        self._receipts: dict[str, Receipt | None] = dict.fromkeys(self.topics)
        self._connection = self._tries = 0

    def tick(self, link: Link) -> None:
        """Send on a new connection, and act on the receipts once all have come."""
        if self.cleared:
            return
        answers = {t: r.result() for t, r in self._receipts.items() if r and r.done()}
        if len(answers) == len(self.topics):
            self.finish()
            for topic, refusal in answers.items():
                if refusal:
                    text = "%s refused to clear %s (%s); ask whoever runs it to do so"
                    log.warning(text, self._name, topic, refusal)
        elif link.ready.is_set() and link.connections != self._connection and self._tries < _TRIES:
            self._connection = link.connections
            self._tries += 1
            self._receipts = {topic: link.publish(topic, b"") for topic in self.topics}

    def finish(self) -> None:
        """Note that nothing is left to clear."""
        renames.note_cleared(self._database, self._name)
        self.cleared = True


def _topics(config: Config, rename: Rename, name: BrokerName, in_use: set[str]) -> Iterator[str]:
    interim = rename.interim_gateway_id
    if name == "uplink":
        yield from [health_topic(interim)] if interim else []
        yield from [] if rename.old in in_use else [forecast_topic(rename.old)]
    elif config.home_assistant.discovery:
        yield from [home_assistant.availability_topic(interim)] if interim else []
        if rename.old not in in_use:
            yield from home_assistant.topics(config.home_assistant.prefix, rename.old)
