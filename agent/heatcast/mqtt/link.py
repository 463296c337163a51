"""Keeps a connection to a broker up, by connecting again whenever it ends."""

import logging
import random
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from heatcast.config.certificates import expiries
from heatcast.config.schema import Broker
from heatcast.core.timestamps import Clock
from heatcast.mqtt.client import Client, Receipt
from heatcast.mqtt.connecting import Connector
from heatcast.mqtt.hang_ups import HangUps
from heatcast.mqtt.limits import Limits, publish_bytes
from heatcast.mqtt.refusals import Refusals
from heatcast.mqtt.session import EXPIRY_S, IN_FLIGHT_MQTT3, Renewal, Session

log = logging.getLogger(__name__)

_HANDSHAKE_S = 10  # A port that stays silent for this long does not speak MQTT.
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 60.0  # The delay doubles from one to the other.
# A connection that ends sooner, as when another client has the same id, counts as a failure.
_STABLE_AFTER_S = 30
_PUBLISH_TIMEOUT_S = 5  # Someone is waiting at the command line.


@dataclass(eq=False)
class Link:
    """Keeps one connection up, on a thread of its own.

    Each attempt gets a new paho client, so nothing lingers in paho's memory-only queue.
    """

    name: str
    broker: Broker
    session: Session
    quiet: bool = False
    monotonic: Clock = time.monotonic

    def __post_init__(self) -> None:
        self._connector = Connector(self.name, self.broker, self.session)
        self._topics = set(self.session.topics)
        # A session with wildcards cannot tell a topic that is left over from one that it wants.
        self._drops_old_topics = self.session.durable and "+" not in "".join(self._topics)
        self._warn = log.debug if self.quiet else log.warning
        self.ready = threading.Event()  # connected, with every subscription answered
        self.problem = ""
        self.connections = 0
        self.connected_s = 0.0
        self.refused_topics: list[str] = []  # of subscriptions
        self.refusals = Refusals(self.name, self.broker, self._warn)
        self.published_blindly = False  # A message went to a broker that reports no refusal.
        self.alive_s = self.monotonic()
        self._protocol = MQTTProtocolVersion.MQTTv5
        self._client: Client | None = None
        self._accepted = False
        self._refusal = ""
        self._disconnect_reason = ""
        # A will goes out before the CONNACK, so its limits are learned from refusals.
        self._will_limits = Limits()
        self._hang_ups = HangUps()
        self._drawbacks: list[str] = []
        self._subscribing: dict[int, Sequence[str]] = {}
        self._renewal: Renewal | None = None  # how this connection began
        self._next_renewal: Renewal | None = None
        self._ended = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name=self.name, daemon=True)

    @property
    def in_flight_limit(self) -> int:
        """Return how many messages the broker sends before it waits for an acknowledgement."""
        version_5 = self._protocol == MQTTProtocolVersion.MQTTv5
        return self.session.in_flight if version_5 else IN_FLIGHT_MQTT3

    @property
    def client(self) -> Client | None:
        """Return the client of the present connection, or None unless that is ready."""
        return self._client if self.ready.is_set() else None

    def start(self) -> None:
        self._thread.start()

    def reconnect(self) -> None:
        """End this connection; the next attempt follows by itself."""
        self._ended.set()

    def renew(self, renewal: Renewal) -> None:
        """Connect again at once, and quietly. The broker then resends what we have not answered."""
        self._next_renewal = renewal
        self.ready.clear()
        self._ended.set()

    def stop(self) -> None:
        self._stopping.set()
        self._ended.set()
        if self._thread.is_alive():
            self._thread.join(3)

    def publish(self, topic: str, payload: bytes) -> Receipt | None:
        """Send a message and return its receipt, or None if there is no connection.

        It is retained and at QoS 1, where the broker allows that. A refusal also goes to
        `refusals`, unless the payload is empty: nothing would ever end that one.
        """
        if (client := self.client) is None:
            return None
        if problem := self.size_problem(topic, payload):
            receipt = Receipt()
            receipt.set_result(problem)
        else:
            receipt = client.send(topic, payload)
            self.published_blindly |= not client.hears_refusals
        if payload:
            receipt.add_done_callback(lambda done: self.refusals.note(topic, done.result()))
        return receipt if client is self._client else None

    def size_problem(self, topic: str, payload: bytes) -> str | None:
        """Return why this message is too large for the broker, if it is known to be."""
        size = publish_bytes(topic, payload)
        limits = self._client.limits if self._client else Limits()
        return limits.size_problem(size) or self._hang_ups.size_problem(size, self.monotonic())

    def publish_and_wait(
        self, topic: str, payload: bytes, timeout_s: float = _PUBLISH_TIMEOUT_S
    ) -> str | None:
        """Publish, wait for the broker's answer, and return what went wrong, if anything."""
        with suppress(TimeoutError):
            if receipt := self.publish(topic, payload):
                return receipt.result(timeout_s)
        return "the broker did not confirm it"

    def _supervise(self) -> None:
        delay_s = _FIRST_RETRY_S
        logged_problem = ""
        while not self._stopping.is_set():
            began_s = self.monotonic()
            try:
                self._attempt()
            # There may be no thread or socket to be had, and nothing would restart this thread.
            except Exception as error:
                self.ready.clear()
                self.problem = f"failed ({error!r})"
            if self._stopping.is_set():
                return
            self._renewal, self._next_renewal = self._next_renewal, None
            if self._renewal:
                continue
            if self._accepted or self.problem != logged_problem:
                logged_problem = self.problem
                self._warn("%s %s: %s; retrying", self.name, self.broker.url, self.problem)
            stable = self.monotonic() - began_s > _STABLE_AFTER_S
            delay_s = _FIRST_RETRY_S if stable else min(2 * delay_s, _LONGEST_RETRY_S)
            self.alive_s = self.monotonic()
            # The random factor keeps a fleet from retrying all at once.
            self._stopping.wait(delay_s * random.uniform(0.5, 1))

    def _attempt(self) -> None:
        """Connect, and return when the connection has ended."""
        self._accepted = False
        self._refusal = self._disconnect_reason = ""
        self._ended.clear()
        client = self._new_client()
        try:
            self._connector.connect(client)
        except (OSError, UnicodeError) as error:
            self._fail(f"cannot connect ({getattr(error, 'strerror', None) or error})")
            return
        self._client = client
        client.loop_start()
        began_s = self.monotonic()
        network_thread = client._thread
        while not (self._stopping.is_set() or self._ended.wait(1)):
            self.alive_s = max(client.turned_s, began_s)
            timed_out = not self.ready.is_set() and self.monotonic() - began_s > _HANDSHAKE_S
            if timed_out or network_thread is None or not network_thread.is_alive():
                break
        self.ready.clear()
        client.disconnect()
        with suppress(AttributeError):  # paho forgets its thread if that ends at just this moment.
            client.loop_stop()
        if self._accepted:
            self.problem = "connection lost" + (
                self._disconnect_reason and f" ({self._disconnect_reason})"
            )
            self._hang_ups.note(
                client.largest_answered_bytes, client.largest_unanswered_bytes, self.monotonic()
            )
            self.session.on_down()
        elif (plainer := self._plainer_will()) != self._will_limits:
            self._will_limits = plainer
            self._attempt()
        elif self._refusal and "protocol version" not in self._refusal:
            self._fail(f"refused us ({self._refusal})")
        elif client.tls_alert:
            self._fail(f"refused our certificate ({client.tls_alert})")
        elif self._protocol == MQTTProtocolVersion.MQTTv5 and not self._stopping.is_set():
            self._protocol = MQTTProtocolVersion.MQTTv311  # Older brokers may just hang up.
            self._attempt()
            self._protocol = MQTTProtocolVersion.MQTTv5
        else:
            self._fail(
                "no MQTT answer (check the port, mqtt:// or mqtts://, and any client certificate)"
            )

    def _fail(self, problem: str) -> None:
        """Note why an attempt failed. A broker may hang up on an expired certificate in silence."""
        expired = [each.text for each in expiries(self.broker, time.time()) if each.expired]
        self.problem = "; ".join([problem, *expired])

    def _plainer_will(self) -> Limits:
        """Return the will's limits, without what the broker has just refused."""
        if self._refusal == "retain not supported":
            return replace(self._will_limits, retains=False)
        if self._refusal == "qos not supported":
            return replace(self._will_limits, qos=0)
        return self._will_limits

    def _new_client(self) -> Client:
        client = self._connector.new_client(self._protocol, self.monotonic)
        if (will := self.session.will) is not None:
            client.will_set(*will, self._will_limits.qos, self._will_limits.retains)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect
        return client

    def _on_connect(
        self, client: Any, _data: Any, flags: Any, code: ReasonCode, properties: Any
    ) -> None:
        if code.is_failure:
            self._refusal = str(code).lower()
            return
        client.on_log = None  # It is only for the handshake, and would slow each message down.
        self._accepted = True
        self.problem = ""
        self._subscribing = {}
        client.limits = limits = Limits.from_connack(properties)
        self._log_drawbacks(limits, properties)
        on_resuming = self.session.on_resuming
        if not (on_resuming and flags.session_present) or self._renewal == "subscribe":
            self._subscribe(client, limits)
        elif not self._renewal:
            on_resuming()
        self._announce_if_ready()

    def _subscribe(self, client: Client, limits: Limits) -> None:
        self.refused_topics = []
        self.session.on_subscribing()
        for topic in filterfalse(limits.allows_filter, self.session.topics):
            self._note_refused(topic, "its limits allow no wildcard, or no filter this long")
        for batch in limits.subscribe_batches(filter(limits.allows_filter, self.session.topics)):
            _, mid = client.subscribe([(topic, 1) for topic in batch])
            self._subscribing[mid or 0] = batch

    def _log_drawbacks(self, limits: Limits, properties: Properties) -> None:
        drawbacks = list(limits.drawbacks())
        expiry_s = getattr(properties, "SessionExpiryInterval", EXPIRY_S)
        if self.session.durable and expiry_s < EXPIRY_S:
            drawbacks.append(f"queues messages for only {expiry_s:,} s while we are away")
        if drawbacks != self._drawbacks:
            self._drawbacks = drawbacks
            for drawback in drawbacks:
                self._warn("%s %s %s", self.name, self.broker.url, drawback)

    def _on_subscribe(
        self, _client: Any, _data: Any, mid: int, codes: list[ReasonCode], *_rest: Any
    ) -> None:
        for topic, code in zip(self._subscribing.pop(mid, ()), codes, strict=False):
            if code.is_failure:
                self._note_refused(topic, "check its access rules")
        self._announce_if_ready()

    def _note_refused(self, topic: str, advice: str) -> None:
        if topic in self.session.optional_topics:
            log.info("%s does not offer %s", self.name, topic)
        else:
            self.refused_topics.append(topic)
            self._warn("%s refused the subscription to %s; %s", self.name, topic, advice)

    def _announce_if_ready(self) -> None:
        if not self._subscribing:
            self.connections += 1
            self.connected_s = self.monotonic()
            self.ready.set()
            if not self._renewal:
                log.info("%s: connected to %s", self.name, self.broker.url)

    def _on_message(self, client: paho.Client, _data: Any, message: paho.MQTTMessage) -> None:
        if self._drops_old_topics and message.topic not in self._topics:
            client.unsubscribe(message.topic)  # An earlier configuration left it in the session.
        self.session.on_message(client, message)

    def _on_disconnect(
        self, _client: Any, _data: Any, flags: Any, code: ReasonCode, properties: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            remark = getattr(properties, "ReasonString", "")
            self._disconnect_reason = f"the broker said: {str(code).lower()}" + (
                remark and f", {remark!r:.200}"
            )
        elif code == "Keep alive timeout":
            self._disconnect_reason = "the broker stopped answering"
        self._ended.set()
