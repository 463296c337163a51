"""Cuts a long series into short lists."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def in_parts(items: Iterable[Item], size: int = 500) -> Iterator[list[Item]]:
    """Yield the items as lists. The default size suits the parameters of one SQL statement."""
    rest = iter(items)
    while some := list(islice(rest, size)):
        yield some
