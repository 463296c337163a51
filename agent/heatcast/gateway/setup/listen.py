"""Listens to the configured topics for a while, without touching the store."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from queue import Empty, Full, Queue

from paho.mqtt.client import MQTTMessage

from heatcast.config.schema import Config
from heatcast.config.streams import Stream
from heatcast.core.errors import HeatcastError
from heatcast.core.timestamps import Clock
from heatcast.gateway.health import diagnosis
from heatcast.gateway.health.diagnosis import SignalReport, State
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store.database import Database
from heatcast.mqtt.client import local_message
from heatcast.mqtt.visit import visit

_ANSWER_WITHIN_S = 30
_SETTLE_S = 3  # A device's other topics need time to come.


def live_signals(config: Config, seconds: float, clock: Clock) -> dict[str, list[SignalReport]]:
    """Listen for up to `seconds`, and return each pump's reports by id.

    It ends early once all is well.
    """
    inbox: Queue[MQTTMessage] = Queue(100_000)  # A flood must not fill the memory.

    def receive(message: MQTTMessage) -> None:
        with suppress(Full):
            inbox.put_nowait(message)

    with Database(None) as database, ExitStack() as on_exit:
        pipeline = Pipeline(config, database)
        if pipeline.entity_streams:
            on_exit.enter_context(_following(config, pipeline.entity_streams, receive))
        live_topics = set()
        began_s = time.monotonic()
        with visit("broker", config.broker, pipeline.sensor_topics, receive) as link:
            if link.refused_topics:
                topics = ", ".join(link.refused_topics)
                raise HeatcastError(f"the broker refused the subscription to {topics}")
            while True:
                until_s = min(time.monotonic() + 1, began_s + seconds)
                with suppress(Empty):
                    while (left_s := until_s - time.monotonic()) > 0:
                        message = inbox.get(timeout=left_s)
                        # A retained value at least proves the topic, field and unit.
                        pipeline.handle(message.topic, bytes(message.payload), clock())
                        if not message.retain:
                            live_topics.add(message.topic)
                reports = _reports(config, pipeline, live_topics, clock())
                every = chain.from_iterable(reports.values())
                well = all(r.state == State.OK and r.age_s is not None for r in every)
                if time.monotonic() - began_s >= (min(_SETTLE_S, seconds) if well else seconds):
                    return reports


@contextmanager
def _following(
    config: Config, streams: list[Stream], receive: Callable[[MQTTMessage], None]
) -> Iterator[None]:
    """Pass entities' values on as messages. Raise HeatcastError for what cannot be followed."""
    from heatcast.gateway.home_assistant.states import Follower

    follower = Follower(config.home_assistant, streams, lambda *both: receive(local_message(*both)))
    follower.start()
    try:
        follower.has_tried.wait(_ANSWER_WITHIN_S)
        if problems := list(filter(None, [follower.problem, *follower.entity_problems.values()])):
            raise HeatcastError("; ".join(problems))
        yield
    finally:
        follower.stop()


def _reports(
    config: Config, pipeline: Pipeline, live_topics: set[str], now_s: float
) -> dict[str, list[SignalReport]]:
    tallies = {(feed.pump.id, feed.recorder.stream.name): feed.tally for feed in pipeline.feeds}
    reports = {}
    for pump_id, streams in pipeline.streams.items():
        own = {stream.name: tallies[pump_id, stream.name] for stream in streams}
        reports[pump_id] = diagnosis.signal_reports(
            config, config.find_pump(pump_id), streams, own, now_s
        )
        only_retained = {stream.label for stream in streams if stream.topic not in live_topics}
        for report in reports[pump_id]:
            if report.source in only_retained:
                report.age_s = None
    return reports
