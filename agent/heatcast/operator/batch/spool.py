"""Keeps a run's results in a temporary file, so that memory does not grow with the fleet."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from heatcast.datasets.spill import append

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Holds a list that only grows, in the new file `path`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._starts = [0]

    def append(self, item: Item) -> None:
        content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        append(self._path, content)
        self._starts.append(self._starts[-1] + len(content))

    def __getitem__(self, index: int) -> Item:
        with self._path.open("rb") as file:
            file.seek(self._starts[index])
            item: Item = pickle.load(file)
        return item

    def __iter__(self) -> Iterator[Item]:
        if count := len(self._starts) - 1:
            with self._path.open("rb") as file:
                yield from (pickle.load(file) for _ in range(count))
