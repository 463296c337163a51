"""Clears the retained messages that a renamed pump has left on a broker."""

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from paho.mqtt.client import MQTTMessage

from heatcast.config.schema import Config
from heatcast.core.errors import HeatcastError
from heatcast.core.message import forecast_topic, health_topic
from heatcast.gateway.daemon import home_assistant
from heatcast.gateway.store import identity, renames
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.renames import BrokerName, Rename
from heatcast.mqtt.client import Receipt
from heatcast.mqtt.link import Link
from heatcast.mqtt.visit import visit

log = logging.getLogger(__name__)

_TRIES = 3  # Tries in one run are limited, since some brokers hang up on a topic that they forbid.
# MQTT does not say that a topic has no retained message, or that we may not read it.
_RETAINED_WITHIN_S = 1


class _Sender(msgspec.Struct):
    """Decodes only the gateway's id from a forecast."""

    gateway_id: str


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
        self._own_senders = {
            topic: each.sent_as or identity.gateway_id(database, config)
            for each in waiting
            if (topic := forecast_topic(each.old)) in self.topics
        }
        self.cleared = not waiting
        self._receipts: dict[str, Receipt | None] = dict.fromkeys(self.topics)
        self._connection = self._tries = 0

    def tick(self, link: Link) -> None:
        """Send on a new connection, and act on the receipts once all have come."""
        if self.cleared:
            return
        answers = {t: r.result() for t, r in self._receipts.items() if r and r.done()}
        if len(answers) == len(self._receipts):
            self.finish()
            for topic, refusal in answers.items():
                if refusal:
                    text = "%s refused to clear %s (%s); ask whoever runs it to do so"
                    log.warning(text, self._name, topic, refusal)
        elif link.ready.is_set() and link.connections != self._connection and self._tries < _TRIES:
            self._connection = link.connections
            self._tries += 1
            kept = _held_by_others(link, self._own_senders) if self._own_senders else set()
            self._receipts = {t: link.publish(t, b"") for t in self.topics if t not in kept}

    def finish(self) -> None:
        """Note that nothing is left to clear."""
        renames.note_cleared(self._database, self._name)
        self.cleared = True


def _held_by_others(link: Link, own_senders: dict[str, str]) -> set[str]:
    """Return the topics that retain the forecast of another gateway, which has the same pump id.

    They are read on a connection of their own, in case the broker hangs up on it.
    """
    senders: dict[str, str] = {}
    has_all = threading.Event()

    def note(message: MQTTMessage) -> None:
        with suppress(msgspec.DecodeError, RecursionError):
            senders[message.topic] = msgspec.json.decode(message.payload, type=_Sender).gateway_id
        if len(senders) == len(own_senders):
            has_all.set()

    with suppress(HeatcastError), visit(link.name, link.broker, list(own_senders), note):
        has_all.wait(_RETAINED_WITHIN_S)
    return {topic for topic, own in own_senders.items() if senders.get(topic, own) != own}


def _topics(config: Config, rename: Rename, name: BrokerName, in_use: set[str]) -> Iterator[str]:
    interim = rename.interim_gateway_id
    if name == "uplink":
        yield from [health_topic(interim)] if interim else []
        yield from [] if rename.old in in_use else [forecast_topic(rename.old)]
    elif config.home_assistant.discovery:
        yield from [home_assistant.availability_topic(interim)] if interim else []
        if rename.old not in in_use:
            yield from home_assistant.topics(config.home_assistant.prefix, rename.old)
