"""Replays the output of `mosquitto_sub -F %j`."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from heatcast.config.schema import Config
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import parse_time
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import corrected_units
from heatcast.gateway.store.database import Database

log = logging.getLogger(__name__)

MAX_LINE_CHARS = 2**20  # This is the size of the largest packet that the daemon takes.
_SAVE_EVERY_MESSAGES = 20_000  # This bounds the hours that wait in memory.


class Message(NamedTuple):
    """Holds one message of a capture."""

    topic: str
    payload: bytes
    arrival_s: float
    retained: bool


@dataclass
class ReplayReport:
    """Counts what became of a capture's lines."""

    messages: int = 0
    on_other_topics: int = 0
    unreadable_lines: int = 0
    readings: int = 0
    skipped: int = 0


def replay(path: Path, config: Config, database: Database) -> ReplayReport:
    """Store the readings in a capture, each as if it arrived at its recorded time."""
    report = ReplayReport()
    messages = _messages(path, report)
    if (first := next(messages, None)) is None:
        raise InputFileError(f"{path} holds no messages; record them with mosquitto_sub -F %j")
    pipeline = Pipeline(config, database, replay_from_s=first.arrival_s)
    corrected_units.repair_history(database, config, pipeline.streams)
    topics = {*pipeline.sensor_topics, *pipeline.outlook_topics}
    readings_before, skipped_before = _counts(pipeline)
    for message in chain([first], messages):
        report.messages += 1
        report.on_other_topics += message.topic not in topics
        pipeline.handle(*message)
        if report.messages % _SAVE_EVERY_MESSAGES == 0:
            pipeline.save(message.arrival_s)
    pipeline.finish(message.arrival_s)
    pipeline.save(message.arrival_s)
    pipeline.prune()
    readings, skipped = _counts(pipeline)
    report.readings = readings - readings_before
    report.skipped = skipped - skipped_before
    return report


def _counts(pipeline: Pipeline) -> tuple[int, int]:
    tallies = [feed.tally for feed in pipeline.feeds]
    return sum(t.accepted for t in tallies), sum(sum(t.skipped.values()) for t in tallies)


def _messages(path: Path, report: ReplayReport) -> Iterator[Message]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARS), ""), 1):
                try:
                    if line.strip():
                        yield _message(line)
                except (ValueError, KeyError, TypeError, RecursionError) as error:
                    report.unreadable_lines += 1
                    if report.unreadable_lines == 1:
                        log.warning("%s, line %d is not a message: %.100r", path, number, error)
    except OSError as error:
        raise InputFileError(f"cannot read {path}: {error.strerror}") from error


def _message(line: str) -> Message:
    entry = json.loads(line, strict=False)
    # Mosquitto 2.0.11 puts a Z before the offset of a time that is local.
    arrival_s, zoned = parse_time(re.sub(r"Z(?=[+-])", "", str(entry["tst"])))
    if not zoned:
        raise ValueError("its tst has no time zone")
    payload = entry.get("payload")
    text = payload if isinstance(payload, str) else "" if payload is None else json.dumps(payload)
    return Message(
        str(entry["topic"]), text.encode(errors="replace"), arrival_s, bool(entry.get("retain"))
    )
