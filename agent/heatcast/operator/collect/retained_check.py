"""Judges whether the broker has handed over every retained forecast. MQTT itself does not say.

docs/collecting.md gives the brokers' behaviour that these rules rest on.
"""

from typing import Literal

from heatcast.core.message import forecast_topic
from heatcast.mqtt.session import Renewal
from heatcast.operator.db.backfill_state import ARRIVING, BackfillState
from heatcast.operator.db.validate import Cleared, Item, Received, Rejected

# By then every working gateway has published again: four times, by default.
_ALL_HEARD_AFTER_S = 86400
_QUIET_TICKS = 5  # so many in a row without a retained message, or a flood, end a delivery
# After so many messages at once, Mosquitto may hold more until the client connects again.
_FLOOD = 100
_MANY = 1000  # fewer forecasts are stored within about a second, and need no warning meanwhile
_DEFAULT_LIMITS = (1000, 2000)  # EMQX and FlashMQ stop here
_MOSQUITTO_QUEUE = 1000  # and Mosquitto this far beyond the messages in flight


class RetainedCheck:
    """`known` has the topics of the forecasts that the database holds."""

    def __init__(self, known: set[str], shortfall: BackfillState | None) -> None:
        self.shortfall = shortfall
        self._known = known
        self._live: set[str] = set()  # topics that were published while we listened
        self._expected: set[str] = set()  # in a second delivery, which tests the broker
        self._test: Literal["unneeded", "due", "done"] = "unneeded"
        self.begin(0)

    def begin(self, now_s: float) -> None:
        """Note a subscription, upon which the broker delivers what it retains."""
        self._subscribed_s = now_s
        self._retained: set[str] = set()
        self._has_newcomers = self._judged = self._owes_subscription = False
        self._quiet_ticks = self._in_this_tick = self._in_flood = 0

    def resume(self) -> None:
        """Note a connection without a subscription, which is to follow the session's backlog."""
        self._owes_subscription = True
        self._quiet_ticks = 0

    def hear(self, item: Item, retained: bool, now_s: float) -> None:
        """Take note of a message."""
        self._in_this_tick += 1
        if retained:
            self._quiet_ticks = 0
            self._in_flood += 1
        if isinstance(item, Received):
            topic = forecast_topic(item.forecast.pump_id)
            is_new = topic not in self._known
            self._known.add(topic)
            if retained:
                self._hear_retained(topic, is_new)
            else:
                self._hear_live(topic, is_new and item.forecast.sequence > 1, now_s)
        elif isinstance(item, Rejected) and retained and item.topic.endswith("/forecast"):
            self._hear_retained(item.topic, is_new=False)
        elif isinstance(item, Cleared):
            for topics in (self._live, self._retained, self._expected):
                topics.discard(item.topic)

    def tick(self, in_flight_limit: int, now_s: float) -> Renewal | None:
        """Call this five times a second, while connected and with all that has come stored.

        It says when the collector is to connect again, and how.
        """
        self._quiet_ticks += 1
        if self._in_this_tick >= _FLOOD / _QUIET_TICKS:
            self._quiet_ticks = 0
            self._in_flood += self._in_this_tick
        self._in_this_tick = 0
        if self._quiet_ticks < _QUIET_TICKS:
            return None
        flood, self._in_flood = self._in_flood, 0
        if min(flood, in_flight_limit) >= _FLOOD:  # a narrow window lets no flood build up
            self._quiet_ticks = 0
            return "resume"
        if self._test == "due":
            self._test = "done"
            self._expected = self._retained | self._live
            self._owes_subscription = True
        if self._owes_subscription:
            self._quiet_ticks = 0
            return "subscribe"
        if not self._judged:
            self._judge(in_flight_limit, now_s)
        if self.shortfall and now_s >= self.shortfall.until_s:
            self.shortfall = None
        return None

    def _hear_retained(self, topic: str, is_new: bool) -> None:
        self._retained.add(topic)
        self._judged = False
        self._has_newcomers |= is_new
        if self._has_newcomers and len(self._retained) >= _MANY:
            self.shortfall = self.shortfall or ARRIVING

    def _hear_live(self, topic: str, missed_before: bool, now_s: float) -> None:
        """If a pump has published before, the broker may have kept that from us."""
        self._live.add(topic)
        lately = now_s - self._subscribed_s < _ALL_HEARD_AFTER_S
        if missed_before and lately and self._test == "unneeded":
            self._test = "due"
            self.shortfall = self.shortfall or ARRIVING

    def _judge(self, in_flight_limit: int, now_s: float) -> None:
        count = len(self._retained)
        at_a_limit = count in (*_DEFAULT_LIMITS, in_flight_limit + _MOSQUITTO_QUEUE)
        failed_test = not self._expected <= self._retained
        earlier = self.shortfall if self.shortfall != ARRIVING else None
        if earlier and count <= earlier.delivered:
            pass  # the broker does no better than before, and the wait goes on
        elif failed_test or (at_a_limit and (self._has_newcomers or self.shortfall)):
            self.shortfall = BackfillState(count, int(now_s) + _ALL_HEARD_AFTER_S)
        else:
            self.shortfall = None
        self._expected = set()
        self._judged = True
