"""Feeds live messages to the pipeline, and decides when to save and acknowledge them."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable

from paho.mqtt.client import Client, MQTTMessage

from heatcast.ingest.decode import EARLIEST_REAL_TIME_S
from heatcast.ingest.pipeline import Pipeline

log = logging.getLogger(__name__)

SAVE_EVERY_S = 58  # a crash costs at most this; saving more often wears the SD card
_ACKNOWLEDGE_WITHIN_S = 2
_FIRST_SAVES_S = 60  # an installer is watching
_RETRY_S = 5
_CLOCK_PATIENCE_S = 600
_PRUNE_EVERY_S = 3600
_COUNT_HOURS_EVERY_MESSAGES = 500
_SAVE_AT_HOURS, _REFUSE_AT_HOURS = 20_000, 60_000


class Intake:
    def __init__(self, pipeline: Pipeline, clock: Callable[[], float]) -> None:
        self._pipeline, self._clock = pipeline, clock
        self.in_flight_limit: Callable[[], int] = lambda: 1
        self.messages = 0
        self.problem = ""
        self._lock = threading.Lock()
        self._unacknowledged: list[tuple[Client, int]] = []
        self._started_s = self._saved_all_s = time.monotonic()
        self._due_s = self._pruned_s = self._failed_s = self._complained_s = -math.inf
        self._overloaded = False
        self._withheld_offset_s: float | None = None  # the clock's, when a message was held back

    def on_message(self, client: Client, message: MQTTMessage) -> None:
        with self._lock:
            if self._overloaded and not message.qos:
                return  # at QoS 1, the broker itself stops once its window is full
            if self._handle(message) and message.qos:
                self._unacknowledged.append((client, message.mid))
            # The broker pauses once its window is full, so half a window is the time to commit.
            crowded = message.qos and len(self._unacknowledged) >= self.in_flight_limit() // 2
            if self.messages % _COUNT_HOURS_EVERY_MESSAGES == 0:
                crowded = crowded or self._pipeline.unsaved_hours > _SAVE_AT_HOURS
            if crowded and time.monotonic() - self._failed_s > _RETRY_S:
                self._save(everything=False)

    def wants_redelivery(self) -> bool:
        """Whether to reconnect, which makes the broker send what is unacknowledged again."""
        with self._lock:
            if (offset_s := self._withheld_offset_s) is None:
                return False
            if self._patient() and abs(self._clock() - time.monotonic() - offset_s) < 60:
                return False
            self._withheld_offset_s = None
            return True

    def on_outlook(self, message: MQTTMessage) -> None:
        with self._lock:
            self._handle(message)

    def on_broker_lost(self) -> None:
        with self._lock:
            self._pipeline.lost_broker(self._clock())

    def tick(self) -> None:
        now_s = time.monotonic()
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
        """Return False if the message is worth another delivery."""
        self.messages += 1
        try:
            payload = bytes(message.payload)
            early = self._pipeline.handle(message.topic, payload, self._clock(), message.retain)
        except Exception as error:  # paho's thread would end, and every pump with it
            if time.monotonic() - self._complained_s > 3600:
                self._complained_s = time.monotonic()
                log.exception("skipped a message that could not be handled")
            return not isinstance(error, sqlite3.Error)
        if early and message.qos and self._patient():
            self._withheld_offset_s = self._clock() - time.monotonic()
            return False
        return True

    def _patient(self) -> bool:
        """A gateway without a clock battery needs a while to learn the time."""
        return (
            time.monotonic() - self._started_s < _CLOCK_PATIENCE_S
            or self._clock() < EARLIEST_REAL_TIME_S
        )

    def _save(self, everything: bool) -> None:
        now_s = time.monotonic()
        try:
            self._pipeline.save(self._clock(), everything)
            if now_s - self._pruned_s > _PRUNE_EVERY_S:
                self._pipeline.prune()
                self._pruned_s = now_s
        except sqlite3.Error as error:
            if not self.problem:
                log.error("cannot save readings (%s); keeping them in memory", error)
            self.problem, self._failed_s = f"cannot save readings: {error}", now_s
            self._overloaded = self._pipeline.unsaved_hours > _REFUSE_AT_HOURS
            return
        if self.problem:
            log.info("saving works again")
        self.problem, self._overloaded, self._due_s = "", False, now_s + _ACKNOWLEDGE_WITHIN_S
        if everything:
            self._saved_all_s = now_s
        for client, mid in self._unacknowledged:
            if client.is_connected():
                client.ack(mid, 1)
        self._unacknowledged.clear()
