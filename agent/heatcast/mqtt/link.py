"""A connection that keeps itself up."""

import logging
import random
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from heatcast.config import credentials
from heatcast.config.schema import Broker
from heatcast.core.errors import ConfigError
from heatcast.core.timestamps import Clock

log = logging.getLogger(__name__)

# How many unacknowledged messages a broker sends before it pauses.
IN_FLIGHT_MQTT5 = 1000  # we ask for this, so that a backlog needs few commits
IN_FLIGHT_MQTT3 = 20  # Mosquitto's default, which a client cannot change
_KEEPALIVE_S = 60  # paho's default
_SESSION_EXPIRY_S = 7 * 86400  # how long the broker queues for a daemon that is away
_HANDSHAKE_S = 10  # a port that stays silent for this long does not speak MQTT
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 60.0  # the delay doubles from one to the other
_STABLE_AFTER_S = 30  # a connection that ends sooner, as one with a twin does, counts as a failure
_TOPICS_PER_SUBSCRIBE = 100  # keeps each packet small, however many pumps there are
_PUBLISH_TIMEOUT_S = 5  # someone is waiting at the command line


def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Session:
    """What a link does. Callbacks run on the network thread."""

    client_id: str
    topics: Sequence[str] = ()
    durable: bool = False  # the broker queues for us, and we acknowledge each message by hand
    will: tuple[str, bytes] | None = None
    max_packet_bytes: int = 2**20
    on_message: Callable[[paho.Client, paho.MQTTMessage], None] = _nothing
    on_down: Callable[[], None] = _nothing
    optional_topics: Sequence[str] = ()  # those of `topics` that a broker is free to refuse


class _Client(paho.Client):
    """Notes each turn of its network loop, so that one which is stuck shows."""

    monotonic: Clock
    turned_s = 0.0

    def loop_misc(self) -> MQTTErrorCode:
        self.turned_s = self.monotonic()
        return super().loop_misc()


class Link:
    """Each attempt gets a new paho client, so nothing lingers in paho's memory-only queue."""

    def __init__(
        self,
        name: str,
        broker: Broker,
        session: Session,
        quiet: bool = False,
        monotonic: Clock = time.monotonic,
    ) -> None:
        self.name = name
        self._broker = broker
        self._session = session
        self._monotonic = monotonic
        try:
            self._password = credentials.password(broker)
            self._tls = credentials.tls_context(broker)
        except ConfigError as error:
            raise ConfigError(f"{name}.{error}") from None
        self._topics = set(session.topics)
        # A session with wildcards cannot tell a topic that is left over from one that it wants.
        self._drops_old_topics = session.durable and not any(
            "+" in topic for topic in session.topics
        )
        self._warn = log.debug if quiet else log.warning
        self.ready = threading.Event()  # connected, with every subscription answered
        self.problem = ""
        self.connections = 0
        self.connected_s = 0.0
        self.refused_topics: list[str] = []
        self.alive_s = self._monotonic()
        self._protocol = MQTTProtocolVersion.MQTTv5
        self._client: paho.Client | None = None
        self._accepted = False
        self._refusal = ""
        self._subscribing: dict[int, Sequence[str]] = {}
        self._receipts: dict[int, Callable[[str | None], None]] = {}
        self._early_receipts: dict[int, str | None] = {}
        self._receipts_lock = threading.Lock()
        self._ended = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name=name, daemon=True)

    @property
    def in_flight_limit(self) -> int:
        """How many messages the broker sends before it waits for an acknowledgement."""
        return IN_FLIGHT_MQTT5 if self._protocol == MQTTProtocolVersion.MQTTv5 else IN_FLIGHT_MQTT3

    def start(self) -> None:
        self._thread.start()

    def reconnect(self) -> None:
        """End this connection; the next attempt follows by itself."""
        self._ended.set()

    def stop(self) -> None:
        self._stopping.set()
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join(3)

    def publish(
        self, topic: str, payload: bytes, on_receipt: Callable[[str | None], None] = _nothing
    ) -> bool:
        """Send retained, at QoS 1, if connected. `on_receipt` gets None, or the refusal."""
        if (client := self._client) is None or not self.ready.is_set():
            return False
        mid = client.publish(topic, payload, qos=1, retain=True).mid
        # paho holds its own lock during callbacks, so ours cannot cover the call above.
        with self._receipts_lock:
            if client is not self._client:
                return False
            if mid not in self._early_receipts:
                self._receipts[mid] = on_receipt
                return True
            refusal = self._early_receipts.pop(mid)
        on_receipt(refusal)
        return True

    def publish_and_wait(
        self, topic: str, payload: bytes, timeout_s: float = _PUBLISH_TIMEOUT_S
    ) -> str | None:
        """Return what went wrong, if anything."""
        done = threading.Event()
        outcome: list[str | None] = ["the broker did not confirm it"]

        def receive(refusal: str | None) -> None:
            outcome.append(refusal)
            done.set()

        if self.publish(topic, payload, receive):
            done.wait(timeout_s)
        return outcome[-1]

    def _supervise(self) -> None:
        delay_s = _FIRST_RETRY_S
        logged_problem = ""
        while not self._stopping.is_set():
            began_s = self._monotonic()
            try:
                self._attempt()
            except Exception as error:  # such as no thread or socket to be had; nobody restarts us
                self.ready.clear()
                self.problem = f"failed ({error!r})"
            if self._stopping.is_set():
                return
            if self._accepted or self.problem != logged_problem:
                logged_problem = self.problem
                self._warn("%s %s: %s; retrying", self.name, self._broker.url, self.problem)
            stable = self._monotonic() - began_s > _STABLE_AFTER_S
            delay_s = _FIRST_RETRY_S if stable else min(2 * delay_s, _LONGEST_RETRY_S)
            self.alive_s = self._monotonic()
            self._stopping.wait(
                delay_s * random.uniform(0.5, 1)
            )  # so a fleet does not retry at once

    def _attempt(self) -> None:
        """Connect, and return when the connection has ended."""
        self._accepted = False
        self._refusal = ""
        self._ended.clear()
        client = self._new_client()
        try:
            self._connect(client)
        except (OSError, UnicodeError) as error:
            self.problem = f"cannot connect ({getattr(error, 'strerror', None) or error})"
            return
        with self._receipts_lock:
            self._client = client
            self._receipts = {}
            self._early_receipts = {}
        client.loop_start()
        began_s = self._monotonic()
        network_thread = client._thread
        while not (self._stopping.is_set() or self._ended.wait(1)):
            self.alive_s = max(client.turned_s, began_s)
            timed_out = not self.ready.is_set() and self._monotonic() - began_s > _HANDSHAKE_S
            if timed_out or network_thread is None or not network_thread.is_alive():
                break
        self.ready.clear()
        client.disconnect()
        with suppress(AttributeError):  # paho forgets its thread if that ends at just this moment
            client.loop_stop()
        if self._accepted:
            self.problem = "connection lost"
            self._session.on_down()
        elif self._refusal and "protocol version" not in self._refusal:
            self.problem = f"refused us ({self._refusal})"
        elif self._protocol == MQTTProtocolVersion.MQTTv5 and not self._stopping.is_set():
            self._protocol = MQTTProtocolVersion.MQTTv311  # older brokers may just hang up
            self._attempt()
            self._protocol = MQTTProtocolVersion.MQTTv5
        else:
            self.problem = (
                "no MQTT answer (check the port, mqtt:// or mqtts://, and any client certificate)"
            )

    def _new_client(self) -> _Client:
        session = self._session
        version_5 = self._protocol == MQTTProtocolVersion.MQTTv5
        client = _Client(
            CallbackAPIVersion.VERSION2,
            session.client_id,
            clean_session=None if version_5 else not session.durable,
            protocol=self._protocol,
            reconnect_on_failure=False,
            manual_ack=session.durable,
        )
        client.monotonic = self._monotonic
        client.username_pw_set(self._broker.username, self._password)
        if self._tls is not None:
            client.tls_set_context(self._tls)
        if session.will is not None:
            client.will_set(*session.will, qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        client.on_disconnect = lambda *_: self._ended.set()
        return client

    def _connect(self, client: paho.Client) -> None:
        options: dict[str, Any] = {}
        if self._protocol == MQTTProtocolVersion.MQTTv5:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum = IN_FLIGHT_MQTT5
            properties.MaximumPacketSize = self._session.max_packet_bytes
            properties.SessionExpiryInterval = _SESSION_EXPIRY_S if self._session.durable else 0
            options = {"clean_start": not self._session.durable, "properties": properties}
        client.connect(self._broker.host, self._broker.port, _KEEPALIVE_S, **options)
        if isinstance(stream := client.socket(), socket.socket):
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # acknowledge promptly

    def _on_connect(
        self, client: paho.Client, _data: Any, _flags: Any, code: ReasonCode, *_rest: Any
    ) -> None:
        if code.is_failure:
            self._refusal = str(code).lower()
            return
        self._accepted = True
        self.problem = ""
        self.refused_topics = []
        self._subscribing = {}
        topics = self._session.topics
        for start in range(0, len(topics), _TOPICS_PER_SUBSCRIBE):
            batch = topics[start : start + _TOPICS_PER_SUBSCRIBE]
            _, mid = client.subscribe([(topic, 1) for topic in batch])
            self._subscribing[mid or 0] = batch
        self._announce_if_ready()

    def _on_subscribe(
        self, _client: Any, _data: Any, mid: int, codes: list[ReasonCode], *_rest: Any
    ) -> None:
        for topic, code in zip(self._subscribing.pop(mid, ()), codes, strict=False):
            if code.is_failure and topic in self._session.optional_topics:
                log.info("%s does not offer %s", self.name, topic)
            elif code.is_failure:
                self.refused_topics.append(topic)
                self._warn(
                    "%s refused the subscription to %s; check its access rules", self.name, topic
                )
        self._announce_if_ready()

    def _announce_if_ready(self) -> None:
        if not self._subscribing:
            self.connections = self.connections + 1
            self.connected_s = self._monotonic()
            self.ready.set()
            log.info("%s: connected to %s", self.name, self._broker.url)

    def _on_message(self, client: paho.Client, _data: Any, message: paho.MQTTMessage) -> None:
        if self._drops_old_topics and message.topic not in self._topics:
            client.unsubscribe(message.topic)  # left in the session by an earlier configuration
        self._session.on_message(client, message)

    def _on_publish(
        self, _client: Any, _data: Any, mid: int, code: ReasonCode, *_rest: Any
    ) -> None:
        refusal = str(code).lower() if code.is_failure else None
        with self._receipts_lock:
            if (on_receipt := self._receipts.pop(mid, None)) is None:
                self._early_receipts[mid] = refusal
                return
        on_receipt(refusal)
