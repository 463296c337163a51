"""Lists the topics and fields that carry numbers, for a device that no preset knows."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from heatcast.config.schema import Key
from heatcast.core.terminal import table
from heatcast.gateway.ingest import decode
from heatcast.readings.limits import Rejected

# These bound the memory on a busy broker, and the output.
_MAX_TOPICS = 2000
_MAX_FIELDS = 100
_SHOWN = 60
_NO_DEVICES = ("heatcast/", "homeassistant/")
_LIKELY = re.compile(r"power|energy|wh\b|watt|total|consum|outdoor|outside", re.IGNORECASE)


class HeardNumbers:
    """Keeps the latest number in each field of each topic."""

    def __init__(self) -> None:
        self._by_topic: dict[str, dict[tuple[Key, ...], float]] = {}

    def hear(self, topic: str, payload: bytes) -> None:
        is_full = len(self._by_topic) >= _MAX_TOPICS and topic not in self._by_topic
        if is_full or topic.startswith(_NO_DEVICES):
            return
        with suppress(Rejected):
            for path, number in _numbers(decode.parse_payload(payload), ()):
                fields = self._by_topic.setdefault(topic, {})
                if len(fields) < _MAX_FIELDS or path in fields:
                    fields[path] = number

    def listing(self, known_topics: Sequence[str]) -> str:
        """Return a table of what lies outside the known devices' base topics, or "" if nothing.

        Topics and fields are written as a configuration takes them, and the likeliest come first.
        """
        rows = [
            [_quoted(topic), _quoted(path) if path else "", f"{number:.10g}"]
            for topic, fields in sorted(self._by_topic.items())
            if not any(f"{topic}/".startswith(f"{base}/") for base in known_topics)
            for path, number in fields.items()
        ]
        rows.sort(key=lambda row: not _LIKELY.search(row[0] + row[1]))
        more = f"\nand {len(rows) - _SHOWN:,} more; narrow them with --topic" * (len(rows) > _SHOWN)
        return table([["topic", "field", "value"], *rows[:_SHOWN]]) + more if rows else ""


def _numbers(value: Any, path: tuple[Key, ...]) -> Iterator[tuple[tuple[Key, ...], float]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(inner, (*path, key))
    elif not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                yield path, number


def _quoted(value: object) -> str:
    # Only ASCII is left, so that text from the network cannot steer the terminal.
    return json.dumps(value)[:200]
