"""Opens a short connection, for commands that listen or publish once."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from paho.mqtt.client import MQTTMessage

from heatcast.config.schema import Broker
from heatcast.core.errors import HeatcastError
from heatcast.mqtt.link import Link
from heatcast.mqtt.session import Session


@contextmanager
def visit(
    name: str,
    broker: Broker,
    topics: Sequence[str] = (),
    on_message: Callable[[MQTTMessage], None] = lambda _: None,
) -> Iterator[Link]:
    """Yield a ready link, or raise HeatcastError as soon as an attempt to connect fails."""
    session = Session(
        f"heatcast-{secrets.token_hex(6)}", topics, on_message=lambda _, m: on_message(m)
    )
    link = Link(name, broker, session, quiet=True)
    link.start()
    try:
        while not link.ready.wait(0.02):
            if link.problem:
                raise HeatcastError(f"{name} {broker.url}: {link.problem}")
        yield link
    finally:
        link.stop()
