"""Notices a size limit that a broker enforces without announcing it.

MQTT 3.1.1 has no way to announce one, and Mosquitto keeps its `message_size_limit` to itself.
Either way, the connection ends at each attempt to send the message.
"""

from dataclasses import dataclass

_CONNECTIONS = 3  # So many connections in a row do not end on a large message by chance.
_SMALL_BYTES = 1024  # No broker is taken to refuse this little.
_HOLD_BACK_S = 3600  # After this, one more try shows whether the limit was raised.


@dataclass
class HangUps:
    """Counts the connections in a row that ended on a large, unanswered packet."""

    _count: int = 0
    _failed_bytes: int = 0
    _passed_bytes: int = 0
    _last_s: float = 0.0

    def note(self, passed_bytes: int, unanswered_bytes: int, monotonic_s: float) -> None:
        """Note an ended connection's largest answered and largest unanswered packet."""
        self._passed_bytes = max(passed_bytes, _SMALL_BYTES)
        self._count = self._count + 1 if unanswered_bytes > self._passed_bytes else 0
        self._failed_bytes = unanswered_bytes
        self._last_s = monotonic_s

    def size_problem(self, packet_bytes: int, monotonic_s: float) -> str | None:
        """Return why a packet of this size is held back for now, or None if it is not."""
        holding = self._count >= _CONNECTIONS and monotonic_s - self._last_s < _HOLD_BACK_S
        if not holding or packet_bytes <= self._passed_bytes:
            return None
        return (
            f"{self._count} connections in a row ended on a message of {self._failed_bytes:,} "
            "bytes, so the broker's size limit is probably lower; have that limit raised"
        )
