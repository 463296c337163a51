"""Holds long lists in a compact form, and makes their items only when they are read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

import msgspec

Item = TypeVar("Item")

_AT_A_TIME = 1000


class LazyList(Sequence[Item]):
    """Acts as a list of so many items. `make` gives those of a slice."""

    __slots__ = ("_length", "_make")

    def __init__(self, length: int, make: Callable[[slice], list[Item]]) -> None:
        self._length = length
        self._make = make

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            return self._make(index)
        place = range(self._length)[index]
        return self._make(slice(place, place + 1))[0]

    def __iter__(self) -> Iterator[Item]:
        for start in range(0, self._length, _AT_A_TIME):
            yield from self._make(slice(start, start + _AT_A_TIME))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(other) == len(self) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]


def as_json(value: Any) -> bytes:
    """Return a view as JSON, with its lazy lists as arrays."""
    return msgspec.json.encode(value, enc_hook=list)
