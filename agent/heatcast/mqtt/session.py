"""Defines what the user of a link asks of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from paho.mqtt import client as paho

# A broker sends this many unacknowledged messages before it pauses.
IN_FLIGHT_MQTT5 = 1000  # we ask for this by default, so that a backlog needs few commits
IN_FLIGHT_MQTT3 = 20  # Mosquitto's default, which a client cannot change

EXPIRY_S = 7 * 86400  # how long the broker queues for a durable session that is away

# A new connection either goes on with the session's subscriptions, or makes them again.
Renewal = Literal["resume", "subscribe"]


def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Session:
    """Holds a link's subscriptions, will and callbacks. Callbacks run on the network thread."""

    client_id: str
    topics: Sequence[str] = ()
    durable: bool = False  # the broker queues for us, and we acknowledge each message by hand
    will: tuple[str, bytes] | None = None
    max_packet_bytes: int = 2**20
    on_message: Callable[[paho.Client, paho.MQTTMessage], None] = _nothing
    on_down: Callable[[], None] = _nothing
    on_subscribing: Callable[[], None] = _nothing
    # With this, a session that the broker still has is resumed, and only `Link.renew` subscribes
    # again. Behind a long backlog, Mosquitto would drop its answer to a subscription.
    on_resuming: Callable[[], None] | None = None
    optional_topics: Sequence[str] = ()  # those of `topics` that a broker is free to refuse
    in_flight: int = IN_FLIGHT_MQTT5
