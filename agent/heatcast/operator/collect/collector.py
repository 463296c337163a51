"""Subscribes to the fleet's messages and stores them.

A message is acknowledged only once it is on the disk.
"""

import logging
import math
import threading
import time
from collections.abc import Callable

from paho.mqtt.client import Client, MQTTMessage

from heatcast.config import certificates
from heatcast.config.schema import Broker
from heatcast.core.errors import HeatcastError, StoreError
from heatcast.core.message import ACCESS_TEST, forecast_topic
from heatcast.mqtt.acknowledgements import Acknowledgements
from heatcast.mqtt.link import Link
from heatcast.mqtt.session import Session
from heatcast.operator.collect.retained_check import RetainedCheck
from heatcast.operator.db import backfill_state, claims, forecasts, heartbeat
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.validate import TOPICS, Item, Received, Rejected, classify

log = logging.getLogger(__name__)

# This is far above the limit for a message, since the broker silently drops larger packets.
_MAX_PACKET_BYTES = 8 * 2**20
# This is the most that MQTT allows. Mosquitto drops retained messages beyond this and its queue.
_IN_FLIGHT = 65_535
_BATCH = 500  # messages in one commit
# When few messages arrive, none waits longer than this to be stored and acknowledged.
_SAVE_EVERY_S = 0.2
# A failed save is followed by this pause, so that not every message tries the database again.
_RETRY_S = 2
# The log gets one line for all that arrived in this time, not one for each message.
_SUMMARY_EVERY_S = 10
# These two bound the memory: while the database is away, and when bad topics keep coming.
_MAX_WAITING = 20_000
_MAX_WARNINGS = 1000
_CERTIFICATES_EVERY_S = 86400


class Collector:
    """Stores messages in batches. `clock` gives seconds since 1970."""

    def __init__(self, broker: Broker, database: FleetDatabase, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._lock = threading.Lock()
        self._waiting: list[Item] = []
        self._unacknowledged = Acknowledgements(_SAVE_EVERY_S)
        self._failed_s = self._heartbeat_s = self._certificates_s = -math.inf
        self._failing = False
        self._forecasts = self._rejected = 0  # since the last summary
        self._warned: set[object] = set()
        with database.transaction() as connection:
            self._stored_backfill_state = backfill_state.read(connection)
            known = set(map(forecast_topic, claims.claimed_pumps(connection)))
        self._retained_check = RetainedCheck(known, self._stored_backfill_state)
        self._log_backfill_state()
        session = Session(
            database.client_id,
            TOPICS,
            durable=True,
            max_packet_bytes=_MAX_PACKET_BYTES,
            on_message=self._on_message,
            on_subscribing=self._on_subscribing,
            on_resuming=self._on_resuming,
            in_flight=_IN_FLIGHT,
        )
        self.link = Link("broker", broker, session)
        if database.is_new:
            log.info("%s was missing or empty, so it starts without any history", database.name)
        if not database.syncs_commits():
            log.warning("%s has fsync turned off, so a power cut can destroy it", database.name)

    def run(self, stop: threading.Event) -> None:
        """Collect until `stop` is set, and then save what is waiting."""
        self.link.start()
        summarised_s = time.monotonic()
        try:
            while not stop.wait(_SAVE_EVERY_S):
                if TOPICS[0] in self.link.refused_topics:
                    raise HeatcastError(f"the broker refused the subscription to {TOPICS[0]}")
                self._warn_of_expiry()
                with self._lock:
                    self._save()
                    self._check_retained()
                    if time.monotonic() - summarised_s > _SUMMARY_EVERY_S:
                        summarised_s = time.monotonic()
                        self._summarise()
        finally:
            self.link.stop()
            with self._lock:
                self._save()
                self._summarise()

    def _warn_of_expiry(self) -> None:
        """Name the certificates that are due, daily. The broker's would cut the whole fleet off."""
        client = self.link.client
        if client and time.monotonic() - self._certificates_s > _CERTIFICATES_EVERY_S:
            self._certificates_s = time.monotonic()
            for each in (
                *certificates.expiries(self.link.broker, self._clock()),
                *certificates.expiry("the broker's certificate", [client.peer], self._clock()),
            ):
                log.warning("%s", each.text)

    def _on_subscribing(self) -> None:
        with self._lock:
            self._retained_check.begin(self._clock())

    def _on_resuming(self) -> None:
        with self._lock:
            self._retained_check.resume()

    def _check_retained(self) -> None:
        """Advance the retained check, and connect again if it asks for that."""
        if self._failing or not self.link.ready.is_set():
            return
        if renewal := self._retained_check.tick(self.link.in_flight_limit, self._clock()):
            self.link.renew(renewal)

    def _on_message(self, client: Client, message: MQTTMessage) -> None:
        with self._lock:
            if len(self._waiting) >= _MAX_WAITING:
                return  # the database is away; the broker keeps what it can deliver again
            if (payload := bytes(message.payload)) != ACCESS_TEST:
                now_s = self._clock()
                self._waiting.append(item := classify(message.topic, payload, now_s))
                self._retained_check.note_message(item, message.retain, now_s)
            self._unacknowledged.owe(client, message)
            # The broker pauses once its window is full, so half a window is the time to commit.
            if len(self._waiting) >= min(self.link.in_flight_limit // 2, _BATCH):
                self._save()
        if self._unacknowledged.flow_pauses(client):
            with self._lock:
                self._save()

    def _save(self) -> None:
        """Store the waiting messages, and then acknowledge them. After a failure, keep them."""
        if time.monotonic() - self._failed_s < _RETRY_S:
            return
        try:
            # The state is saved first, so that no reader takes part of the fleet for the whole.
            self._save_backfill_state()
            saved = self._waiting and forecasts.save(self._database, self._waiting, self._clock())
            self._save_heartbeat()  # only now, so that a collector that cannot store has none
        except StoreError as error:
            if not self._failing:
                log.error("%s; retrying", error)
            self._failing = True
            self._failed_s = time.monotonic()
            return
        if self._failing:
            log.info("saving works again")
        if len(self._waiting) >= _MAX_WAITING:
            self.link.reconnect()  # so that the broker resends what was dropped meanwhile
        self._unacknowledged.send()
        if len(saved) < len(self._waiting):
            self._warn_once("erased", "messages of erased pumps still come, and are dropped")
        for item in saved:
            if isinstance(item, Received):
                self._forecasts += 1
            elif isinstance(item, Rejected):
                self._rejected += 1
                text = f"set aside as {item.reason}: {item.topic}: {item.detail}"
                self._warn_once((item.reason, item.topic), text)
        self._failing = False
        self._waiting.clear()

    def _save_heartbeat(self) -> None:
        if self.link.ready.is_set() and time.monotonic() - self._heartbeat_s > heartbeat.EVERY_S:
            with self._database.transaction(write=True) as connection:
                heartbeat.write(connection, self._clock())
            self._heartbeat_s = time.monotonic()

    def _save_backfill_state(self) -> None:
        if (found := self._retained_check.backfill_state) != self._stored_backfill_state:
            with self._database.transaction(write=True) as connection:
                backfill_state.write(connection, found)
            self._stored_backfill_state = found
            self._log_backfill_state()
            if found is None:
                log.info("nothing suggests any longer that forecasts are missing")

    def _log_backfill_state(self) -> None:
        if self._stored_backfill_state == backfill_state.ARRIVING:
            log.info("fetching the broker's retained forecasts")
        elif self._stored_backfill_state:
            log.warning("%s", self._stored_backfill_state.sentence())

    def _summarise(self) -> None:
        if self._failing or not (self._forecasts or self._rejected):
            return
        log.info("stored %d forecasts, and set %d messages aside", self._forecasts, self._rejected)
        self._forecasts = self._rejected = 0
        try:
            with self._database.transaction() as connection:
                rivals = claims.rival_claims(connection, self._clock())
        except StoreError:
            return  # the next save reports it
        for pump_id, gateways in rivals.items():
            text = f"pump {pump_id} is claimed by the gateways {' and '.join(gateways)}"
            self._warn_once(text, text)

    def _warn_once(self, key: object, text: str) -> None:
        if key not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(key)
            log.warning("%s", text)
