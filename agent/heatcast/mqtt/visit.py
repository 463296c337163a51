"""Opens a short connection, for commands that listen or publish once."""

import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from paho.mqtt.client import MQTTMessage

from heatcast.config.schema import Broker
from heatcast.core.errors import HeatcastError
from heatcast.core.message import ACCESS_TEST
from heatcast.mqtt.link import Link
from heatcast.mqtt.session import Session

log = logging.getLogger(__name__)

_OFFERS = 20  # This is paho's own window.
_ANSWER_WITHIN_S = 10


@contextmanager
def visit(
    name: str,
    broker: Broker,
    topics: Sequence[str] = (),
    on_message: Callable[[MQTTMessage], None] = lambda _: None,
    max_packet_bytes: int = Session.max_packet_bytes,
    may_refuse: bool = True,
) -> Iterator[Link]:
    """Yield a ready link, or raise HeatcastError as soon as an attempt to connect fails."""
    session = Session(
        f"heatcast-{secrets.token_hex(6)}",
        topics,
        max_packet_bytes=max_packet_bytes,
        on_message=lambda _, m: on_message(m),
    )
    link = Link(name, broker, session, quiet=True)
    link.start()
    try:
        while not link.ready.wait(0.02):
            if link.problem:
                raise HeatcastError(f"{name} {broker.url}: {link.problem}")
        yield link
        if may_refuse and link.published_blindly:
            text = "%s %s cannot report a refusal, as it lacks MQTT 5 or QoS 1; check what it holds"
            log.warning(text, name, broker.url)
    finally:
        link.stop()


def check_access(name: str, broker: Broker, topics: Sequence[str]) -> bool:
    """Raise HeatcastError if the broker would refuse a message on one of these topics.

    Return whether it could be asked, which takes MQTT 5 and QoS 2. Nothing is retained.
    """
    while topics:
        with visit(name, broker) as link:
            if not ((client := link.client) and client.hears_refusals and client.limits.has_qos_2):
                return False
            count = min(client.limits.in_flight, _OFFERS)
            offers = {topic: client.offer(topic, ACCESS_TEST) for topic in topics[:count]}
            for topic, receipt in offers.items():
                try:
                    link.refusals.note(topic, receipt.result(_ANSWER_WITHIN_S))
                except TimeoutError:  # Some brokers hang up on a topic that they forbid.
                    link.refusals.note(topic, link.problem or "it gave no answer")
                    break
            if link.refusals.problem:
                raise HeatcastError(link.refusals.problem)
        topics = topics[count:]
    return True
