"""Follows entities' states, and passes them on as a device that reports regularly would."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from heatcast.config.schema import HomeAssistant
from heatcast.config.streams import Stream
from heatcast.core import units
from heatcast.core.errors import HeatcastError
from heatcast.gateway.home_assistant.connection import Connection, LoginError, connected

log = logging.getLogger(__name__)

REPEAT_S = 60  # An unchanged value sends nothing, though it still holds.
_RETRY_S = (1, 2, 5, 10, 30)
_LOGIN_RETRY_S = 3600  # Home Assistant can ban an address for failed logins.
_STARTING_S = 300  # After Home Assistant restarts, entities appear one integration at a time.
_PREFIXES = {"m": 1e-6, "": 1e-3, "k": 1.0, "M": 1e3, "G": 1e6}  # each prefix's factor to kilo
_ENERGY = {f"{prefix}Wh": units.Conversion(factor) for prefix, factor in _PREFIXES.items()} | {
    f"{prefix}J": units.Conversion(factor / 3600) for prefix, factor in _PREFIXES.items()
}
_POWER = {f"{prefix}W": units.Conversion(factor) for prefix, factor in _PREFIXES.items()}

Deliver = Callable[[str, bytes], None]  # a topic and its payload


@dataclass
class State:
    """Holds an entity's state and attributes, as Home Assistant last sent them."""

    text: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)

    def value(self, stream: Stream) -> float | None:
        """Return the value in kW, kWh or °C, or None if the entity has none now.

        Raise ValueError if it cannot be read.
        """
        if self.text.casefold() in units.NO_VALUE_WORDS:
            return None
        text, unit = self.text, self.attributes.get("unit_of_measurement")
        if stream.entity.startswith("weather."):
            text, unit = (
                str(self.attributes.get("temperature")),
                self.attributes.get("temperature_unit"),
            )
        factor, offset = _conversion(stream.signal, str(unit or stream.entity_unit or ""))
        try:
            number = float({"on": "1", "off": "0"}.get(text, text))
        except ValueError:
            raise ValueError(f"its state {text[:40]!r} is not a number") from None
        return number * factor + offset


def _conversion(signal: str, unit: str) -> units.Conversion:
    if signal not in units.ELECTRIC_SIGNALS:
        kelvin = unit == "K" and units.is_temperature(signal)
        return units.Conversion(1, -273.15) if kelvin else units.conversion(signal, unit or None)
    known = _POWER if signal == units.POWER else _ENERGY
    if unit not in known:
        raise ValueError(f"it is in {unit[:20] or 'no unit'}, which is no unit of {signal}")
    return known[unit]


class Follower:
    """Keeps a connection in a thread of its own, and delivers each stream's values to its topic."""

    def __init__(
        self,
        settings: HomeAssistant,
        streams: Sequence[Stream],
        deliver: Deliver,
        on_gap_end: Callable[[], None] = lambda: None,
    ) -> None:
        self._settings = settings
        self._streams = {stream.topic: stream for stream in streams}.values()
        self._deliver = deliver
        self._on_gap_end = on_gap_end
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="home assistant", daemon=True)
        self._states: dict[str, State] = {}
        self._live: set[str] = set()  # the topics that have a value now
        self._failures = 0  # failed connections in a row
        self._lost_s = -math.inf
        self.has_tried = threading.Event()  # This is set once it has the states, or knows why not.
        self.problem = ""  # the problem with the connection, if any
        self.entity_problems: dict[str, str] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._thread.join(timeout=3)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                with connected(self._settings) as connection:
                    self._follow(connection)
            except Exception as error:  # This thread must go on, whatever Home Assistant sends.
                self._states.clear()
                self._pass_on(self._streams)
                self._lost_s = time.monotonic()
                self._failures += 1
                if not self.problem:
                    log.warning("%s", error, exc_info=not isinstance(error, HeatcastError))
                self.problem = str(error)
                self.has_tried.set()
                wait_s = _RETRY_S[min(self._failures, len(_RETRY_S)) - 1]
                self._stop.wait(_LOGIN_RETRY_S if isinstance(error, LoginError) else wait_s)

    def _follow(self, connection: Connection) -> None:
        entities = sorted({stream.entity for stream in self._streams})
        connection.call("subscribe_entities", entity_ids=entities)
        log.info("home assistant: connected")
        self.problem = ""
        self._failures = 0
        repeat_at_s = time.monotonic() + REPEAT_S
        while not self._stop.is_set():
            if (event := connection.event(timeout_s=0.5)) is not None:
                changed = self._apply(event)
                self._pass_on([each for each in self._streams if each.entity in changed])
                self._note_missing(entities)
                self.has_tried.set()
            if time.monotonic() >= repeat_at_s:
                repeat_at_s = time.monotonic() + REPEAT_S
                self._pass_on(self._streams)
                self._note_missing(entities)

    def _apply(self, event: dict[str, Any]) -> set[str]:
        """Apply an event, and return the entities that it added (a), changed (c) or removed (r)."""
        for entity, whole in event.get("a", {}).items():
            self._states[entity] = State(whole["s"], whole.get("a", {}))
        for entity, change in event.get("c", {}).items():
            state, new = self._states.setdefault(entity, State()), change.get("+", {})
            state.text = new.get("s", state.text)
            state.attributes.update(new.get("a", {}))
            for name in change.get("-", {}).get("a", []):
                state.attributes.pop(name, None)
        for entity in event.get("r", []):
            self._states.pop(entity, None)
        return {entity for part in event.values() for entity in part}

    def _pass_on(self, streams: Collection[Stream]) -> None:
        for stream in streams:
            try:
                value = self._states.get(stream.entity, State()).value(stream)
            except ValueError as error:
                value = None
                self._note(stream.entity, f"{stream.entity} cannot be read: {error}")
            if value is not None:
                self._note(stream.entity, "")
                self._deliver(stream.topic, repr(value).encode())
                if stream.topic not in self._live:
                    self._live.add(stream.topic)
                    self._on_gap_end()
            elif stream.topic in self._live:
                self._live.remove(stream.topic)
                self._deliver(stream.availability_topics[0], b"offline")

    def _note_missing(self, entities: list[str]) -> None:
        if time.monotonic() - self._lost_s > _STARTING_S:
            for entity in entities:
                if entity not in self._states:
                    self._note(entity, f"Home Assistant has no entity {entity}")

    def _note(self, entity: str, problem: str) -> None:
        if problem != self.entity_problems.get(entity, ""):
            # Another thread reads the dictionary, so it is replaced and not changed.
            self.entity_problems = self.entity_problems | {entity: problem}
            if problem:
                log.warning("%s", problem)
