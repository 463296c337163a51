"""Routes messages to their streams, and saves the result. The daemon and `replay` both use this."""

import copy
import logging
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from heatcast.config.schema import Config, Pump
from heatcast.config.streams import Stream, configured_streams
from heatcast.core.feeder_names import record_topic
from heatcast.core.timestamps import iso
from heatcast.core.units import parse_duration_s
from heatcast.core.weather_message import OutlookMessage, RecordMessage
from heatcast.gateway.ingest import checkpoints, decode
from heatcast.gateway.ingest.clock import Checkpoint, ClockState, GatewayClock
from heatcast.gateway.ingest.progress import Progress
from heatcast.gateway.ingest.recorder import Recorder
from heatcast.gateway.store import hours, outlooks, streams
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.streams import Tally
from heatcast.readings.limits import Reason, Rejected

log = logging.getLogger(__name__)

_LOG_EVERY_S = 3600  # This holds for each stream, so that a broken sensor cannot flood the log.
_ROUTINE = (Reason.RETAINED, Reason.QUEUED, Reason.REPEATED)  # Any reconnection brings these.
_UNKNOWN_VALUE = (Reason.NO_VALUE, Reason.NEGATIVE, Reason.OUT_OF_RANGE)


@dataclass(slots=True, eq=False)
class _Feed:
    """Holds one stream of one pump, with all that the pipeline keeps for it."""

    pump: Pump
    zone: ZoneInfo
    stream_id: int
    recorder: Recorder
    tally: Tally
    logged_s: float = -math.inf
    saves_progress: bool = True


class Pipeline:
    """Takes the messages of all pumps, and keeps their hours in memory until they are saved."""

    def __init__(self, config: Config, database: Database, replay_from_s: float = math.inf) -> None:
        """Register the configured streams, and resume them and the clock from the store.

        What was saved after `replay_from_s` is neither resumed nor overwritten, since a replay of
        older messages must not disturb the streams' live progress.
        """
        self._database = database
        self._keep_s = parse_duration_s(config.storage.keep)
        self._by_topic: dict[str, list[_Feed]] = defaultdict(list)
        self._by_availability: dict[str, list[_Feed]] = defaultdict(list)
        self.outlook_topics = {pump.outlook_topic for pump in config.pump if pump.outlook_topic}
        shared = {topic for pump in config.pump for topic in outlooks.feeder_topics(config, pump)}
        self._outlook_of = {record_topic(topic): topic for topic in shared}  # by record topic
        self._any_outlook_topics = self.outlook_topics | shared
        self._outlooks: dict[str, OutlookMessage] = {}
        # Both wait here until they are saved, by their outlook's topic.
        self._records: dict[str, bytes] = {}
        self._changed: set[_Feed] = set()
        # These were heard on all of their channels; see `ChannelGuess`.
        self._large_meters: set[str] = set()
        self.streams = configured_streams(config)
        self.feeds: list[_Feed] = []
        with database.transaction():
            streams.retire_all(database)
            for pump in config.pump:
                for stream in self.streams[pump.id]:
                    self._add_feed(pump, stream, replay_from_s)
        self._recorders = {feed.stream_id: feed.recorder for feed in self.feeds}
        state, leaps = checkpoints.read_clock(database)
        self._saved_clock = copy.copy(state)
        state.now_s = checkpoints.latest_known_s(state, [f.recorder.progress for f in self.feeds])
        self._saves_clock = state.now_s <= replay_from_s
        if not self._saves_clock:
            state, leaps = ClockState(), []
        self._saved_leaps = leaps
        take = partial(checkpoints.take, self._recorders, database)
        self.clock = GatewayClock(state, leaps, take, self._wind_back)

    @property
    def sensor_topics(self) -> list[str]:
        """Return the topics to subscribe to on the sensors' broker."""
        heard = [feed.recorder.stream for feed in self.feeds if not feed.recorder.stream.entity]
        return sorted(
            {topic for each in heard for topic in (each.topic, *each.availability_topics)}
        )

    @property
    def entity_streams(self) -> list[Stream]:
        return [feed.recorder.stream for feed in self.feeds if feed.recorder.stream.entity]

    @property
    def feeder_topics(self) -> list[str]:
        """Return the topics on which the operator may publish weather for these pumps."""
        return sorted({*self._outlook_of, *self._outlook_of.values()})

    @property
    def unsaved_hours(self) -> int:
        return sum(len(feed.recorder.hours) for feed in self._changed)

    def handle(
        self,
        topic: str,
        payload: bytes,
        wall_s: float,
        retained: bool = False,
        monotonic_s: float | None = None,
    ) -> bool:
        """Take a message, and return whether it might pass once our clock is set.

        A bad payload is counted and skipped.
        """
        now_s = self.clock.read(wall_s, monotonic_s)
        arrival_s = wall_s if now_s is None else now_s
        early = False
        feeds = self._by_topic.get(topic, ())
        self._changed.update(feeds)
        try:
            document = decode.parse_payload(payload)
        except Rejected as rejection:
            for feed in feeds:
                self._reject(feed, rejection, arrival_s)
            document = None
            feeds = ()
        for feed in feeds:
            try:
                self._take(feed, document, arrival_s, retained, clock_known=now_s is not None)
            except Rejected as rejection:
                if now_s is None:  # The value has changed, and we cannot say when.
                    feed.recorder.lost_contact(self.clock.state.now_s, device_said_so=True)
                early |= isinstance(rejection, decode.AheadOfClock)
                self._reject(feed, rejection, arrival_s)
        # Some devices leave a retained "offline" behind after they are back.
        if topic in self._by_availability and not retained and decode.says_offline(document):
            for feed in self._by_availability[topic]:
                feed.recorder.lost_contact(arrival_s, device_said_so=True)
                self._changed.add(feed)
        self._take_weather(topic, payload, arrival_s)
        return early

    def lost_broker(self, wall_s: float, monotonic_s: float | None = None) -> None:
        """Stop holding the power values whose end we may now miss."""
        now_s = self._latest_s(wall_s, monotonic_s)
        for feed in self._broker_feeds():
            feed.recorder.lost_contact(now_s, device_said_so=False)

    def regained_broker(self, wall_s: float, monotonic_s: float | None = None) -> None:
        """Let the silence of a source that sends only changes count as idle again."""
        now_s = self._latest_s(wall_s, monotonic_s)
        for feed in self._broker_feeds():
            feed.recorder.regained_contact(now_s)

    def finish(self, wall_s: float) -> None:
        """Book all that is pending for good, as at the end of a capture."""
        now_s = self._latest_s(wall_s, None)
        for feed in self.feeds:
            feed.recorder.finish(now_s)

    def save(
        self,
        wall_s: float,
        everything: bool = True,
        sync: bool = False,
        monotonic_s: float | None = None,
    ) -> None:
        """Store all changes in one transaction. If that fails, nothing is forgotten.

        Without `everything`, streams that had no message are left alone, though time has passed.
        With `sync`, the save outlasts a power cut, so that its readings can be acknowledged.
        """
        now_s = self._latest_s(wall_s, monotonic_s)
        leaps = self.clock.leaps
        feeds = self._changed
        if everything:
            feeds = feeds | {feed for feed in self.feeds if feed.recorder.is_pending()}
        saves_clock = self._saves_clock and (
            leaps is not self._saved_leaps
            or (feeds and checkpoints.needs_storing(self.clock.state, self._saved_clock))
        )
        touched_s: dict[tuple[str, float], set[int]] = defaultdict(set)
        previewed = {}
        with self._database.transaction(sync=sync):
            for feed in feeds:
                previewed[feed] = self._save_feed(feed, now_s)
                touched_s[feed.pump.id, feed.pump.max_kw].update(feed.recorder.hours)
            for (pump_id, max_kw), starts_s in touched_s.items():
                hours.update_summaries(self._database, pump_id, starts_s, max_kw)
            if saves_clock:
                new_leaps = None if leaps is self._saved_leaps else leaps
                checkpoints.write_clock(self._database, self.clock.state, new_leaps)
            for topic, message in self._outlooks.items():
                outlooks.store(self._database, topic, message, now_s)
            for topic, record in self._records.items():
                outlooks.store_record(self._database, topic, record)
        for feed, progress in previewed.items():
            feed.recorder.progress = progress
            feed.recorder.hours.clear()
        if saves_clock:
            self._saved_clock = copy.copy(self.clock.state)
        self._saved_leaps = leaps
        self._changed = set()
        self._outlooks = {}
        self._records = {}

    def prune(self, spare_s: float = 0.0) -> None:
        """Drop the hours that are older than `storage.keep` and `spare_s` together."""
        with self._database.transaction():
            for pump_id in self.streams:
                hours.prune(self._database, pump_id, self._keep_s + spare_s)

    def _broker_feeds(self) -> list[_Feed]:
        """Return the feeds that come from the broker, and have those that idle saved next time."""
        feeds = [feed for feed in self.feeds if not feed.recorder.stream.entity]
        self._changed.update(feed for feed in feeds if feed.recorder.idle_until_s)
        return feeds

    def _latest_s(self, wall_s: float, monotonic_s: float | None) -> float:
        """Return the time in seconds, or the last one that was known."""
        return self.clock.read(wall_s, monotonic_s) or self.clock.state.now_s

    def _wind_back(self, checkpoint: Checkpoint, wrong_s: float) -> None:
        log.warning(
            "the clock was wrong; taking back what it dated after %s", iso(checkpoint.time_s)
        )
        checkpoints.wind_back(self._recorders, self._database, checkpoint, wrong_s)
        self._changed.update(self.feeds)

    def _add_feed(self, pump: Pump, stream: Stream, replay_from_s: float) -> None:
        stream_id = streams.register(self._database, pump.id, stream)
        tally, saved = streams.read_state(self._database, stream_id)
        try:
            progress = msgspec.msgpack.decode(saved, type=Progress)
        # There is none yet, or it is damaged. It holds only minutes of readings.
        except msgspec.DecodeError:
            progress = Progress()
        resumes = progress.saved_s <= replay_from_s
        load = partial(streams.read_firm_hour, self._database, pump.id, stream_id)
        recorder = Recorder(stream, pump, progress if resumes else Progress(), load)
        recorder.lost_contact(progress.saved_s, device_said_so=False)
        feed = _Feed(pump, pump.zone, stream_id, recorder, tally, saves_progress=resumes)
        self.feeds.append(feed)
        self._by_topic[stream.topic].append(feed)
        if stream.proves_large and tally.accepted:
            self._large_meters.add(stream.if_large)
        for topic in stream.availability_topics:
            self._by_availability[topic].append(feed)

    def _take_weather(self, topic: str, payload: bytes, arrival_s: float) -> None:
        if topic in self._any_outlook_topics:
            if outlook := outlooks.accept(topic, payload, arrival_s, OutlookMessage):
                self._outlooks[topic] = outlooks.newer(outlook, self._outlooks.get(topic))
        elif topic in self._outlook_of and (
            record := outlooks.accept(topic, payload, arrival_s, RecordMessage)
        ):
            self._records[self._outlook_of[topic]] = outlooks.RECORD.encode(record)

    def _take(
        self, feed: _Feed, document: Any, arrival_s: float, retained: bool, clock_known: bool
    ) -> None:
        stream = feed.recorder.stream
        tally = feed.tally
        value = decode.read_value(stream, document)
        if value is None or not self._large_meters.isdisjoint(stream.guess.small):
            return
        if stream.proves_large and stream.if_large not in self._large_meters:
            self._found_large(stream.if_large, arrival_s)
        if arrival_s < decode.EARLIEST_REAL_TIME_S:
            kind = decode.AheadOfClock if stream.time_field else Rejected
            raise kind(Reason.CLOCK, "it has not been set")
        time_s = decode.read_time_s(stream, document, arrival_s, tally.reading_s, feed.zone)
        if time_s is None and retained:
            raise Rejected(Reason.RETAINED)
        if time_s is None and not clock_known:
            raise Rejected(Reason.CLOCK)
        feed.recorder.add(value, time_s, arrival_s)
        tally.accepted += 1
        tally.value = value
        tally.reading_s = time_s or arrival_s
        tally.accepted_s = arrival_s
        tally.problem_s = min(tally.problem_s, arrival_s)  # The clock may have been ahead.
        tally.idle_until_s = feed.recorder.idle_until_s
        tally.stalled_s = feed.recorder.progress.stalled_s

    def _found_large(self, meter: str, now_s: float) -> None:
        """End the groups that would pass a part of this meter off as the whole."""
        self._large_meters.add(meter)
        for feed in self.feeds:
            if meter in feed.recorder.stream.guess.small:
                feed.recorder.lost_contact(now_s, device_said_so=True)
                self._changed.add(feed)

    def _reject(self, feed: _Feed, rejection: Rejected, arrival_s: float) -> None:
        tally = feed.tally
        reason = rejection.reason
        tally.skipped[reason.value] = tally.skipped.get(reason.value, 0) + 1
        if reason in _ROUTINE:
            return
        tally.reason = reason
        tally.problem = str(rejection)
        tally.problem_s = arrival_s
        if reason in _UNKNOWN_VALUE:
            feed.recorder.lacks_value(arrival_s)
        stream = feed.recorder.stream
        expected = stream.optional and reason == Reason.NO_VALUE
        # The clamp may be another circuit's.
        expected |= not stream.guess.holds(self._large_meters)
        if not expected and abs(arrival_s - feed.logged_s) >= _LOG_EVERY_S:
            feed.logged_s = arrival_s
            count = sum(tally.skipped.values())
            text = "%s: skipped %s from %s (%s); %d so far, logged at most hourly"
            log.warning(text, feed.pump.id, stream.signal, stream.label, rejection, count)

    def _save_feed(self, feed: _Feed, now_s: float) -> Progress:
        preview = feed.recorder.preview(now_s)
        streams.write_hours(
            self._database, feed.pump.id, feed.stream_id, feed.recorder.hours, preview
        )
        progress = msgspec.structs.replace(
            feed.recorder.progress, saved_s=now_s, previewed=list(preview)
        )
        if feed.saves_progress:
            streams.write_state(
                self._database, feed.stream_id, feed.tally, msgspec.msgpack.encode(progress)
            )
        return progress
