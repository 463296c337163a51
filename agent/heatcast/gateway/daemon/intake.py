"""Feeds live messages to the pipeline, and decides when to save and acknowledge them."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable

from paho.mqtt.client import Client, MQTTMessage

from heatcast.core.timestamps import Clock
from heatcast.gateway.ingest.clock import CLOCK_SET_WITHIN_S, STEP_S
from heatcast.gateway.ingest.decode import EARLIEST_REAL_TIME_S
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.mqtt.acknowledgements import Acknowledgements
from heatcast.mqtt.client import local_message

log = logging.getLogger(__name__)

SAVE_EVERY_S = 58  # A crash costs at most this; saving more often wears the SD card.
_ACKNOWLEDGE_WITHIN_S = 2  # QoS 1 readings are saved sooner, since the broker waits for them.
_FIRST_SAVES_S = 60  # Saves are frequent at first, while an installer is watching.
_RETRY_S = 5  # After a failed save, each message must not try again.
_PRUNE_EVERY_S = 3600  # Hours expire only once an hour.
_COUNT_HOURS_EVERY_MESSAGES = 500  # Counting visits every changed stream.
# Readings with scattered times each open an hour in memory. These bound how many.
_SAVE_AT_HOURS = 20_000
_REFUSE_AT_HOURS = 60_000  # This one applies while saving fails.


class Intake:
    """Passes messages from the links' threads to the pipeline, one at a time."""

    def __init__(self, pipeline: Pipeline, clock: Clock, monotonic: Clock = time.monotonic) -> None:
        self._pipeline = pipeline
        self._clock = clock
        self._monotonic = monotonic
        self.in_flight_limit: Callable[[], int] = lambda: 1
        self.messages = 0
        self.problem = ""
        self._lock = threading.Lock()
        self._unacknowledged = Acknowledgements(_ACKNOWLEDGE_WITHIN_S, monotonic)
        self._started_s = self._saved_all_s = self._monotonic()
        self._due_s = self._pruned_s = self._failed_s = self._complained_s = -math.inf
        self._overloaded = False
        # the wall clock less the monotonic one, when a message was last left unacknowledged
        self._withheld_offset_s: float | None = None

    def on_message(self, client: Client, message: MQTTMessage) -> None:
        with self._lock:
            if self._overloaded and not message.qos:
                return  # At QoS 1, the broker itself stops once its window is full.
            if self._handle(message):
                self._unacknowledged.owe(client, message)
            # The broker pauses once its window is full, so half a window is the time to commit.
            crowded = message.qos and len(self._unacknowledged) >= self.in_flight_limit() // 2
            if self.messages % _COUNT_HOURS_EVERY_MESSAGES == 0:
                crowded = crowded or self._pipeline.unsaved_hours > _SAVE_AT_HOURS
            if crowded:
                self._save_early()
        if self._unacknowledged.flow_pauses(client):
            with self._lock:
                self._save_early()

    def wants_redelivery(self) -> bool:
        """Return whether to reconnect, which makes the broker send what is unacknowledged again."""
        with self._lock:
            if (offset_s := self._withheld_offset_s) is None:
                return False
            step_s = abs(self._clock() - self._monotonic() - offset_s)
            if self._clock_may_be_unset() and step_s < STEP_S:
                return False
            self._withheld_offset_s = None
            return True

    def believes_clock(self) -> bool:
        """Return whether the wall clock shows the time by which readings are booked."""
        with self._lock:
            self._pipeline.clock.read(self._clock(), self._monotonic())
            return not self._pipeline.clock.error_s

    @property
    def clock_problem(self) -> str:
        """Return what to tell the user while the wall clock is not believed."""
        if not (error_s := self._pipeline.clock.error_s):
            return ""
        wrong = "has stepped ahead" if error_s > 0 else "is behind"
        return f"The gateway's clock {wrong}, so forecasts wait. Check its time server."

    def on_outlook(self, message: MQTTMessage) -> None:
        with self._lock:
            self._handle(message)
            # Save it soon, since a forecast may have to follow.
            soon_s = self._monotonic() - SAVE_EVERY_S + _ACKNOWLEDGE_WITHIN_S
            self._saved_all_s = min(self._saved_all_s, soon_s)

    def on_state(self, topic: str, payload: bytes) -> None:
        """Take an entity's value, which comes on its stream's made-up topic."""
        with self._lock:
            if not self._overloaded:
                self._handle(local_message(topic, payload))

    def on_broker_lost(self) -> None:
        with self._lock:
            self._pipeline.lost_broker(self._clock(), self._monotonic())

    def on_broker_back(self) -> None:
        with self._lock:
            self._pipeline.regained_broker(self._clock(), self._monotonic())

    def tick(self) -> None:
        """Save the readings, if a save is due."""
        now_s = self._monotonic()
        with self._lock:
            early = now_s - self._started_s < _FIRST_SAVES_S
            if now_s - self._failed_s < _RETRY_S:
                return
            if now_s - self._saved_all_s >= (_ACKNOWLEDGE_WITHIN_S if early else SAVE_EVERY_S):
                self._save(everything=True)
            elif self._unacknowledged and now_s >= self._due_s:
                self._save(everything=False)

    def save(self) -> None:
        with self._lock:
            self._save(everything=True)

    def _handle(self, message: MQTTMessage) -> bool:
        """Pass a message to the pipeline, and return False if it is worth another delivery."""
        self.messages += 1
        try:
            payload = bytes(message.payload)
            early = self._pipeline.handle(
                message.topic, payload, self._clock(), message.retain, self._monotonic()
            )
        except Exception as error:  # Otherwise paho's thread would end, and every pump with it.
            if self._monotonic() - self._complained_s > 3600:
                self._complained_s = self._monotonic()
                log.exception("skipped a message that could not be handled")
            return not isinstance(error, sqlite3.Error)
        if early and message.qos and self._clock_may_be_unset():
            self._withheld_offset_s = self._clock() - self._monotonic()
            return False
        return True

    def _clock_may_be_unset(self) -> bool:
        """Return whether the clock may not be set yet.

        A gateway without a clock battery needs a while to learn the time.
        """
        return (
            self._monotonic() - self._started_s < CLOCK_SET_WITHIN_S
            or self._clock() < EARLIEST_REAL_TIME_S
        )

    def _save_early(self) -> None:
        if self._monotonic() - self._failed_s > _RETRY_S:
            self._save(everything=False)

    def _save(self, everything: bool) -> None:
        now_s = self._monotonic()
        try:
            self._pipeline.save(
                self._clock(), everything, sync=bool(self._unacknowledged), monotonic_s=now_s
            )
            if now_s - self._pruned_s > _PRUNE_EVERY_S:
                self._pipeline.prune(spare_s=self._pipeline.clock.unproven_s)
                self._pruned_s = now_s
        except sqlite3.Error as error:
            if not self.problem:
                log.error("cannot save readings (%s); keeping them in memory", error)
            self.problem = f"cannot save readings: {error}"
            self._failed_s = now_s
            self._overloaded = self._pipeline.unsaved_hours > _REFUSE_AT_HOURS
            return
        if self.problem:
            log.info("saving works again")
        self.problem = ""
        self._overloaded = False
        self._due_s = now_s + _ACKNOWLEDGE_WITHIN_S
        if everything:
            self._saved_all_s = now_s
        self._unacknowledged.send()
