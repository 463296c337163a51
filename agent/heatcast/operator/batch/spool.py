"""Keeps a run's results in a temporary file, so that memory does not grow with the fleet."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from heatcast.datasets.spill import append

Item = TypeVar("Item")
_BYTES_AT_A_TIME = 2**20


class Spool(Generic[Item]):
    """Holds a list that only grows, in the new file `path`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._starts = [0]
        self._waiting = bytearray()

    def append(self, item: Item) -> None:
        content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        self._starts.append(self._starts[-1] + len(content))
        self._waiting += content
        if len(self._waiting) >= _BYTES_AT_A_TIME:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            append(self._path, memoryview(self._waiting))
            self._waiting = bytearray()

    def __getitem__(self, index: int) -> Item:
        self._flush()
        with self._path.open("rb") as file:
            file.seek(self._starts[index])
            item: Item = pickle.load(file)
        return item

    def __iter__(self) -> Iterator[Item]:
        self._flush()
        if count := len(self._starts) - 1:
            with self._path.open("rb") as file:
                yield from (pickle.load(file) for _ in range(count))
