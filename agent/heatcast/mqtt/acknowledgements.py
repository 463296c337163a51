"""Holds acknowledgements back until their messages are saved, and notices a broker that waits.

A broker sends only a window of unacknowledged messages. Its size is often smaller than we ask for,
and is never announced. A full window shows as a rush of messages that suddenly stops.
"""

import math
import select
import ssl
import time
from collections.abc import Callable

from paho.mqtt.client import Client, MQTTMessage

from heatcast.core.timestamps import Clock

# A steady flow has a gap of ten times its mean about once in 20,000 messages, so it causes no
# further saves. The mean of fewer than ten gaps is too unsure for that.
_PAUSE_IN_GAPS = 10
_FEW = 10
_SHORTEST_PAUSE_S = 0.002
_LONGEST_PAUSE_S = 0.5  # The network thread waits, so a slower flow is left to the timed saves.
_NARROW_PAUSE_S = 0.05  # A window of a few messages fills as soon as it is acknowledged.


def _stays_silent(client: Client, pause_s: float) -> bool:
    """Wait for the next packet, and return whether none came in this time."""
    stream = client.socket()
    if stream is None or (isinstance(stream, ssl.SSLSocket) and stream.pending()):
        return False
    try:
        return not select.select([stream], [], [], pause_s)[0]
    except (OSError, ValueError):  # Another thread has closed the socket.
        return False


class Acknowledgements:
    """Holds what is owed to the broker. Its owner saves at least every `timed_save_s` seconds.

    Call `flow_pauses` without the owner's lock, since it waits, and all else with that lock.
    """

    def __init__(
        self,
        timed_save_s: float,
        monotonic: Clock = time.monotonic,
        stays_silent: Callable[[Client, float], bool] = _stays_silent,
    ) -> None:
        self._timed_save_s = timed_save_s
        self._monotonic = monotonic
        self._stays_silent = stays_silent
        self._owed: list[tuple[Client, int]] = []
        self._sent_count = 0
        self._sent_s = -math.inf
        self._first_s = self._last_s = 0.0

    def __len__(self) -> int:
        return len(self._owed)

    def owe(self, client: Client, message: MQTTMessage) -> None:
        """Note a message that has arrived. One at QoS 0 needs no acknowledgement."""
        if message.qos:
            self._last_s = self._monotonic()
            if not self._owed:
                self._first_s = self._last_s
            self._owed.append((client, message.mid))

    def send(self) -> None:
        """Acknowledge all that is owed."""
        if self._owed:
            self._sent_count, self._sent_s = len(self._owed), self._monotonic()
        for client, mid in self._owed:
            if client.is_connected():
                client.ack(mid, 1)
        self._owed.clear()

    def flow_pauses(self, client: Client) -> bool:
        """Return whether the broker seems to wait for us. Call this on the network thread."""
        if not (count := len(self._owed)):
            return False
        pause_s = _PAUSE_IN_GAPS * (self._last_s - self._first_s) / count
        # A broker that was waiting goes on at once. Devices that report together every second do
        # not, and must not cause a save each time.
        if is_early := (delay_s := self._first_s - self._sent_s) < self._timed_save_s:
            pause_s += 2 * delay_s
        if count < _FEW:
            may_be_full = is_early and count == self._sent_count and pause_s < _NARROW_PAUSE_S
        else:
            may_be_full = pause_s < _LONGEST_PAUSE_S
        # Messages at QoS 0 pass a full window, so the pause counts from the last one that is owed.
        left_s = self._last_s + max(pause_s, _SHORTEST_PAUSE_S) - self._monotonic()
        return may_be_full and self._stays_silent(client, max(left_s, 0))
