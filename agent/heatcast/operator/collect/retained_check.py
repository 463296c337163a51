"""Judges whether the broker has delivered every retained forecast. MQTT itself does not say.

docs/operator/forecasts.md gives the brokers' behaviour that these rules rest on.
"""

from typing import Literal

from heatcast.core.message import forecast_topic
from heatcast.mqtt.session import Renewal
from heatcast.operator.db.backfill_state import ARRIVING, BackfillState
from heatcast.operator.db.validate import Cleared, Item, Received, Rejected

# Within this time every working gateway has published again: four times, by default.
_ALL_HEARD_AFTER_S = 86400
# A delivery is over after so many ticks in a row without a retained message or a burst.
_QUIET_TICKS = 5
# After so many messages at once, Mosquitto may hold more until the client connects again.
_BURST = 100
# Fewer forecasts than this are stored within about a second, and need no warning meanwhile.
_LARGE_DELIVERY = 1000
_DEFAULT_LIMITS = (1000, 2000)  # EMQX and FlashMQ stop here
_MOSQUITTO_QUEUE = 1000  # Mosquitto stops this far beyond the messages in flight


class RetainedCheck:
    """Follows the broker's deliveries, and sets `backfill_state` while forecasts may be missing.

    `known` has the topics of the forecasts that the database holds.
    """

    def __init__(self, known: set[str], backfill_state: BackfillState | None) -> None:
        self.backfill_state = backfill_state
        self._known = known
        self._live: set[str] = set()  # topics that were published while we listened
        self._expected: set[str] = set()  # topics due in a second delivery, which tests the broker
        self._test: Literal["unneeded", "due", "done"] = "unneeded"
        self.begin(0)

    def begin(self, now_s: float) -> None:
        """Note a subscription, upon which the broker delivers what it retains."""
        self._subscribed_s = now_s
        self._retained: set[str] = set()
        self._has_new_pumps = self._judged = self._subscription_due = False
        self._quiet_ticks = self._in_this_tick = self._in_burst = 0

    def resume(self) -> None:
        """Note a connection without a subscription, which is to follow the session's backlog."""
        self._subscription_due = True
        self._quiet_ticks = 0

    def note_message(self, item: Item, retained: bool, now_s: float) -> None:
        """Note a message, and whether the broker sent it as a retained one."""
        self._in_this_tick += 1
        if retained:
            self._quiet_ticks = 0
            self._in_burst += 1
        if isinstance(item, Received):
            topic = forecast_topic(item.forecast.pump_id)
            is_new = topic not in self._known
            self._known.add(topic)
            if retained:
                self._note_retained(topic, is_new)
            else:
                self._note_live(topic, is_new and item.forecast.sequence > 1, now_s)
        elif isinstance(item, Rejected) and retained and item.topic.endswith("/forecast"):
            self._note_retained(item.topic, is_new=False)
        elif isinstance(item, Cleared):
            for topics in (self._live, self._retained, self._expected):
                topics.discard(item.topic)

    def tick(self, in_flight_limit: int, now_s: float) -> Renewal | None:
        """Return how the collector is to connect again, or None if it need not.

        Call this five times a second, while connected and with all that has come stored.
        """
        self._quiet_ticks += 1
        if self._in_this_tick >= _BURST / _QUIET_TICKS:
            self._quiet_ticks = 0
            self._in_burst += self._in_this_tick
        self._in_this_tick = 0
        if self._quiet_ticks < _QUIET_TICKS:
            return None
        burst, self._in_burst = self._in_burst, 0
        if min(burst, in_flight_limit) >= _BURST:  # a narrow window lets no burst build up
            self._quiet_ticks = 0
            return "resume"
        if self._test == "due":
            self._test = "done"
            self._expected = self._retained | self._live
            self._subscription_due = True
        if self._subscription_due:
            self._quiet_ticks = 0
            return "subscribe"
        if not self._judged:
            self._judge(in_flight_limit, now_s)
        if self.backfill_state and now_s >= self.backfill_state.until_s:
            self.backfill_state = None
        return None

    def _note_retained(self, topic: str, is_new: bool) -> None:
        self._retained.add(topic)
        self._judged = False
        self._has_new_pumps |= is_new
        if self._has_new_pumps and len(self._retained) >= _LARGE_DELIVERY:
            self.backfill_state = self.backfill_state or ARRIVING

    def _note_live(self, topic: str, missed_before: bool, now_s: float) -> None:
        """Note a live forecast, and plan a test of the broker if it is from a missed pump.

        If an unknown pump has published before, the broker may have left out its retained forecast.
        """
        self._live.add(topic)
        lately = now_s - self._subscribed_s < _ALL_HEARD_AFTER_S
        if missed_before and lately and self._test == "unneeded":
            self._test = "due"
            self.backfill_state = self.backfill_state or ARRIVING

    def _judge(self, in_flight_limit: int, now_s: float) -> None:
        """Set the backfill state from the delivery that has just ended."""
        count = len(self._retained)
        at_a_limit = count in (*_DEFAULT_LIMITS, in_flight_limit + _MOSQUITTO_QUEUE)
        failed_test = not self._expected <= self._retained
        earlier = self.backfill_state if self.backfill_state != ARRIVING else None
        if earlier and count <= earlier.delivered:
            pass  # the broker does no better than before, and the wait goes on
        elif failed_test or (at_a_limit and (self._has_new_pumps or self.backfill_state)):
            self.backfill_state = BackfillState(count, int(now_s) + _ALL_HEARD_AFTER_S)
        else:
            self.backfill_state = None
        self._expected = set()
        self._judged = True
