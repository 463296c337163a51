"""Puts a series' rows into time order on the disk, so that memory holds only a few days."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
from numpy.typing import NDArray

from heatcast.core.arrays import Flags

ROW = np.dtype([("time_s", "f8"), ("value", "f8"), ("source", "u4"), ("line", "u4")])
RawRows = NDArray[np.void]  # an array of ROW

_BUCKET_S = 2**19  # A bucket is six days. Even with a row each second, it takes only 12 MiB.
# With smaller writes, shuffled rows would lie in too many places to keep track of.
_WRITE_BYTES = 2**20


class SortedRows:
    """Sorts one column's rows by time in a `scratch` file, which several may share.

    Without one, the rows stay in memory, as a single bucket.
    """

    def __init__(self, scratch: IO[bytes] | None) -> None:
        self.in_memory = scratch is None
        self._scratch = scratch
        self._waiting = bytearray()
        self._places: dict[int, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes

    def add(self, rows: RawRows) -> None:
        self._waiting += rows.tobytes()
        if len(self._waiting) >= _WRITE_BYTES:
            self._write()

    def _write(self) -> None:
        if self._scratch is None:
            return
        rows, self._waiting = np.frombuffer(self._waiting, ROW), bytearray()
        bucket_of_row = (rows["time_s"] // _BUCKET_S).astype(int)
        order = np.argsort(bucket_of_row, kind="stable")
        buckets, starts = np.unique(bucket_of_row[order], return_index=True)
        for bucket, some in zip(buckets.tolist(), np.split(rows[order], starts)[1:], strict=True):
            offset = self._scratch.seek(0, 2)
            self._places[bucket].append((offset, self._scratch.write(some.tobytes())))

    @property
    def buckets(self) -> list[int]:
        self._write()
        return [0] if self.in_memory and self._waiting else sorted(self._places)

    def read(self, bucket: int) -> RawRows:
        """Return one bucket's rows in time order.

        At one time, the last row with a value is last.
        """
        content = self._waiting.copy() if self.in_memory else bytearray()
        for offset, size in self._places.get(bucket, []):
            assert self._scratch
            self._scratch.seek(offset)
            content += self._scratch.read(size)
        rows = np.frombuffer(content, ROW)
        if (np.diff(rows["time_s"]) > 0).all():
            return rows
        return rows[np.lexsort((~np.isnan(rows["value"]), rows["time_s"]))]


def superseded(rows: RawRows) -> Flags:
    """Flag the rows that are followed by another of the same time."""
    return np.append(rows["time_s"][1:] == rows["time_s"][:-1], False)[: len(rows)]


def side_by_side(columns: Sequence[SortedRows]) -> Iterator[NDArray[np.float64]]:
    """Yield arrays of a few days each: a row of the times, then one of values for each column."""
    for bucket in sorted({each for column in columns for each in column.buckets}):
        parts = [
            rows.compress(~superseded(rows)) for rows in (column.read(bucket) for column in columns)
        ]
        if len(parts) == 1:
            yield np.array([parts[0]["time_s"], parts[0]["value"]])
            continue
        time_s = np.unique(np.concatenate([part["time_s"] for part in parts]))
        found = np.full((len(parts) + 1, len(time_s)), np.nan)
        found[0] = time_s
        for values, part in zip(found[1:], parts, strict=True):
            values[np.searchsorted(time_s, part["time_s"])] = part["value"]
        yield found
