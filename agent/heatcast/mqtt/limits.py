"""Holds what a broker allows. An MQTT 5 broker says so in its CONNACK, and hangs up on a breach."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from paho.mqtt.properties import Properties

_FILTERS_PER_SUBSCRIBE = 8  # This is the most that AWS IoT Core takes. No CONNACK can say so.
_HEADER_BYTES = 3  # a packet's id, and the length of its properties, of which we send none
_FILTER_BYTES = 3  # beside each filter: its length and its options


@dataclass(frozen=True)
class Limits:
    """Holds one broker's limits. The defaults are the protocol's own."""

    in_flight: int = 65_535  # messages of ours that it has not answered yet
    packet_bytes: int = 2**28
    qos: int = 1
    has_qos_2: bool = True
    retains: bool = True
    wildcards: bool = True

    @classmethod
    def from_connack(cls, properties: Properties) -> Self:
        """Return the limits that a CONNACK announces. paho itself follows the Server Keep Alive."""
        return cls(
            in_flight=getattr(properties, "ReceiveMaximum", cls.in_flight),
            packet_bytes=getattr(properties, "MaximumPacketSize", cls.packet_bytes),
            qos=getattr(properties, "MaximumQoS", cls.qos),
            has_qos_2=not hasattr(properties, "MaximumQoS"),
            retains=bool(getattr(properties, "RetainAvailable", cls.retains)),
            wildcards=bool(getattr(properties, "WildcardSubscriptionAvailable", cls.wildcards)),
        )

    def drawbacks(self) -> Iterator[str]:
        """Yield words for each thing that the user loses by these limits."""
        if not self.qos:
            yield "allows only QoS 0, so it cannot confirm a message"
        if not self.retains:
            yield "retains nothing, so a subscriber misses what came while it was away"

    def size_problem(self, size: int) -> str | None:
        """Return why a packet of so many bytes cannot be sent, or None if it can."""
        if size <= self.packet_bytes:
            return None
        return (
            f"the message needs {size:,} bytes, but the broker's maximum packet size is "
            f"{self.packet_bytes:,}; have that limit raised"
        )

    def allows_filter(self, topic: str) -> bool:
        """Return whether the limits allow a subscription to this filter."""
        has_wildcard = "+" in topic or "#" in topic
        return (self.wildcards or not has_wildcard) and self._fit_one_packet([topic])

    def subscribe_batches(self, topics: Iterable[str]) -> list[list[str]]:
        """Return the filters, split into those of each SUBSCRIBE packet."""
        batches: list[list[str]] = []
        for topic in topics:
            if batches and self._fit_one_packet([*batches[-1], topic]):
                batches[-1].append(topic)
            else:
                batches.append([topic])
        return batches

    def _fit_one_packet(self, topics: list[str]) -> bool:
        body_bytes = _HEADER_BYTES + sum(_FILTER_BYTES + len(topic.encode()) for topic in topics)
        few_enough = len(topics) <= _FILTERS_PER_SUBSCRIBE
        return few_enough and _packet_bytes(body_bytes) <= self.packet_bytes


def publish_bytes(topic: str, payload: bytes) -> int:
    """Return the bytes of the whole PUBLISH packet, in MQTT 5 and at QoS 1."""
    return _packet_bytes(2 + len(topic.encode()) + _HEADER_BYTES + len(payload))


def _packet_bytes(body_bytes: int) -> int:
    """Return a packet's bytes: one of type, its length at seven bits to a byte, and its body."""
    return 1 + (body_bytes.bit_length() + 6) // 7 + body_bytes
