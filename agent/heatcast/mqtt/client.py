"""Extends paho's client for one connection, to publish no faster than the broker allows."""

import re
import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from heatcast.core.timestamps import Clock
from heatcast.mqtt.limits import Limits, publish_bytes

Receipt = Future[str | None]  # gives None, or why the broker does not take the message


class Client(paho.Client):
    """Publishes from a queue of its own, because paho's window cannot change after the CONNACK."""

    def __init__(self, monotonic: Clock, **options: Any) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, reconnect_on_failure=False, **options)
        self.monotonic = monotonic
        self.turned_s = monotonic()
        self.limits = Limits()
        self.on_publish = self._take_answer
        self.on_log = self._note_tls_alert
        self.peer: Any = None  # the broker's certificate, as `ssl` decodes it
        self.tls_alert = ""  # why the broker ended the handshake, such as "certificate revoked"
        self._unsent: deque[tuple[str, bytes, Receipt]] = deque()
        self._in_flight_bytes: dict[Receipt, int] = {}
        self.largest_answered_bytes = 0
        self._sending = threading.Lock()
        self._answers: dict[int, Receipt] = {}
        self._answers_lock = threading.Lock()

    @property
    def largest_unanswered_bytes(self) -> int:
        return max(self._in_flight_bytes.copy().values(), default=0)

    @property
    def hears_refusals(self) -> bool:
        """Return whether the broker says so when it drops a message. MQTT 3.1.1 cannot."""
        return self.protocol == MQTTProtocolVersion.MQTTv5 and self.limits.qos > 0

    def offer(self, topic: str, payload: bytes) -> Receipt:
        """Ask whether the broker would take a message, by a QoS 2 exchange that is never finished.

        A broker must check its access rules before it answers the first half. Mosquitto passes the
        message on only after the second. Each offer keeps its place in the window.
        """
        return self._answer(self.publish(topic, payload, qos=2).mid)

    def send(self, topic: str, payload: bytes) -> Receipt:
        """Publish in order, as soon as the broker has room."""
        receipt: Receipt = Future()
        self._unsent.append((topic, payload, receipt))
        self._send_what_fits()
        return receipt

    def loop_misc(self) -> MQTTErrorCode:
        """Note each turn of the network loop, so that one which is stuck shows."""
        self.turned_s = self.monotonic()
        return super().loop_misc()

    def _handle_pubrec(self) -> MQTTErrorCode:
        """Take the answer to an offer. paho would drop its reason, and finish the exchange."""
        packet = self._in_packet["packet"]
        code = ReasonCode(PacketTypes.PUBREC, identifier=packet[2] if packet[2:] else 0)
        self._take_answer(self, None, int.from_bytes(packet[:2]), code)
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _note_tls_alert(self, _client: Any, _data: Any, _level: int, text: str) -> None:
        # In TLS 1.3 the alert follows the handshake, and paho passes it only to its log.
        if found := re.search(r"\[SSL: \w+?_ALERT_(\w+)\]", text):
            self.tls_alert = found[1].lower().replace("_", " ")

    def _send_what_fits(self) -> None:
        # The network thread comes here with paho's locks, so it must not wait for ours.
        # Whoever holds ours looks again after letting go.
        while self._can_send() and self._sending.acquire(blocking=False):
            try:
                if self._can_send():
                    self._send_now(*self._unsent.popleft())
            finally:
                self._sending.release()

    def _can_send(self) -> bool:
        return bool(self._unsent) and len(self._in_flight_bytes) < self.limits.in_flight

    def _send_now(self, topic: str, payload: bytes, receipt: Receipt) -> None:
        def pass_on(answer: Receipt) -> None:
            size = self._in_flight_bytes.pop(receipt)
            self.largest_answered_bytes = max(size, self.largest_answered_bytes)
            receipt.set_result(answer.result())

        self._in_flight_bytes[receipt] = publish_bytes(topic, payload)
        mid = self.publish(topic, payload, self.limits.qos, self.limits.retains).mid
        self._answer(mid).add_done_callback(pass_on)

    def _answer(self, mid: int) -> Receipt:
        """Return the future that holds the broker's answer to a message.

        The publisher and the network thread each ask for it once, in either order.
        """
        with self._answers_lock:
            return self._answers.pop(mid, None) or self._answers.setdefault(mid, Future())

    def _take_answer(self, _client: Any, _data: Any, mid: int, code: ReasonCode, *_: Any) -> None:
        self._answer(mid).set_result(str(code).lower() if code.is_failure else None)
        self._send_what_fits()


def local_message(topic: str, payload: bytes) -> paho.MQTTMessage:
    """Return an MQTT message that came from no broker."""
    message = paho.MQTTMessage(topic=topic.encode())
    message.payload = payload
    return message
