"""Keeps results between requests, each beside what it was worked out from."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Kept:
    """Holds values by name. One is given out only while its basis equals the one that is asked for.

    So a basis must hold all that its value depends on, and neither may be changed afterwards.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()  # It spares threads from doing the same work at once.
        self._entries: dict[Hashable, tuple[object, Any]] = {}
        self._used: set[Hashable] = set()

    def find(self, name: Hashable, basis: object) -> Any:
        """Return the value that has this name and basis, or None if there is none."""
        self._used.add(name)
        entry = self._entries.get(name)
        return entry[1] if entry and entry[0] == basis else None

    def put(self, name: Hashable, basis: object, value: Value) -> Value:
        """Keep a value in place of any other of its name, and return it."""
        self._used.add(name)
        self._entries[name] = basis, value
        return value

    def get(self, name: Hashable, basis: object, work_out: Callable[[], Value]) -> Value:
        """Return the kept value, or else work it out and keep it."""
        found: Value | None = self.find(name, basis)
        return self.put(name, basis, work_out()) if found is None else found

    def drop_unused(self) -> None:
        """Drop the values that nothing has asked for since the last call."""
        used, self._used = self._used, set()
        for name in self._entries.keys() - used:
            del self._entries[name]
