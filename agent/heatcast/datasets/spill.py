"""Sorts rows by device on the disk, so that only a few devices are ever in memory.

Rows are written in runs, each of which is sorted by itself. A device's rows are one stretch of each
run. So a row is written once and read once, however many devices there are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heatcast.core.arrays import Ints
from heatcast.core.errors import HeatcastError, reported_as

Rows = NDArray[np.void]

_RUN_BYTES = 2**25
# A share has at most so many devices and rows, unless one device alone has more rows.
_SHARE_DEVICES, _SHARE_ROWS = 64, 600_000
_INDEX = np.dtype("i")


class Run(NamedTuple):
    """Names a file that holds where each device's rows start and the last end, and the rows."""

    path: str
    devices: range

    def read(self, devices: range, row_bytes: int) -> bytes:
        """Return the rows of some devices."""
        first, end = max(devices.start, self.devices.start), min(devices.stop, self.devices.stop)
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123 (A Path costs more than the read.)
            file.seek((first - self.devices.start) * _INDEX.itemsize)
            starts = memoryview(file.read((end - first + 1) * _INDEX.itemsize)).cast("i")
            file.seek((len(self.devices) + 1) * _INDEX.itemsize + starts[0] * row_bytes)
            return file.read((starts[-1] - starts[0]) * row_bytes)


@dataclass(frozen=True)
class Share:
    """Says where the rows of some consecutive devices are. Another process may read them."""

    devices: range
    row: np.dtype[np.void]
    runs: Sequence[Run]
    content: bytes | bytearray = b""  # the rows that have been read already

    def loaded(self) -> "Share":
        """Return the share with its rows in memory, for a process that cannot open the files."""
        content = bytearray(self.content)
        with reported_as(HeatcastError, "cannot read temporary files: ", OSError):
            for run in self.runs:
                content += run.read(self.devices, self.row.itemsize)
        return replace(self, runs=(), content=content)

    def by_device(self) -> list[Rows]:
        """Return each device's rows, in the order in which they were added."""
        rows = np.frombuffer(self.loaded().content, self.row)
        rows, starts = _in_order(rows, _sorted_keys(rows), self.devices)
        return np.split(rows, starts[1:-1])


class Spill:
    """Keeps rows with a field `device`, a number from 0 up, in new files in the `folder`."""

    def __init__(self, folder: Path, row: np.dtype[np.void], name: str = "rows") -> None:
        self._prefix = folder / name
        self._row = row
        self._waiting = bytearray()
        self._runs: list[Run] = []
        self._counts: Ints = np.zeros(0, np.int64)  # of each device's rows

    def add(self, rows: Rows) -> None:
        self._waiting += np.ascontiguousarray(rows).data
        if len(self._waiting) >= _RUN_BYTES:
            self.flush()

    def extend(self, other: "Spill") -> None:
        """Take over the rows of another spill, as if they were added now."""
        self.flush()
        other.flush()
        self._runs += other._runs
        self._count(0, other._counts)

    def shares(self, devices: int) -> Iterator[Share]:
        """Yield shares that together hold so many devices, in order."""
        self.flush()
        self._count(devices, np.zeros(0, np.int64))
        before = np.append(0, self._counts.cumsum())
        bounds = np.array([(run.devices.start, run.devices.stop) for run in self._runs], np.int64)
        starts, stops = bounds.reshape(-1, 2).T
        first = 0
        while first < devices:
            fitting = int(before.searchsorted(before[first] + _SHARE_ROWS, "right")) - 1
            end = min(max(fitting, first + 1), first + _SHARE_DEVICES, devices)
            runs = np.flatnonzero((starts < end) & (stops > first)).tolist()
            yield Share(range(first, end), self._row, [self._runs[each] for each in runs])
            first = end

    def share_of(self, device: int) -> Share:
        """Return the share of one device."""
        self.flush()
        runs = [run for run in self._runs if device in run.devices]
        return Share(range(device, device + 1), self._row, runs)

    def by_device(self, devices: int) -> Iterator[Rows]:
        """Yield the rows of each of so many devices, in the order in which they were added."""
        for share in self.shares(devices):
            yield from share.by_device()

    def flush(self) -> None:
        """Write the rows that are still in memory."""
        rows, self._waiting = np.frombuffer(self._waiting, self._row), bytearray()
        if len(rows):
            keys = _sorted_keys(rows)
            devices = range(keys[0] >> 32, (keys[-1] >> 32) + 1)
            rows, starts = _in_order(rows, keys, devices)
            path = Path(f"{self._prefix} {len(self._runs)}")
            append(path, starts.astype(_INDEX).data, rows.data)
            self._runs.append(Run(str(path), devices))
            self._count(devices.start, np.diff(starts))

    def _count(self, first: int, counts: Ints) -> None:
        end = first + len(counts)
        if end > len(self._counts):
            self._counts = np.pad(self._counts, (0, end - len(self._counts)))
        self._counts[first:end] += counts


def _sorted_keys(rows: Rows) -> Ints:
    """Return each row's device and place as one number. That is far quicker than a stable sort."""
    keys: Ints = np.left_shift(rows["device"], 32, dtype=np.int64)
    keys |= np.arange(len(keys))
    keys.sort()
    return keys


def _in_order(rows: Rows, keys: Ints, devices: range) -> tuple[Rows, Ints]:
    """Return the rows by device, and where each device's rows start and the last end."""
    starts = keys.searchsorted(np.arange(devices.start, devices.stop + 1) << 32)
    return rows.take(keys & (2**32 - 1)), starts


def append(path: Path, *contents: bytes | memoryview) -> None:
    """Add to a temporary file, or raise HeatcastError, as on a full disk."""
    prefix = f"cannot write temporary files in {path.parent.parent} (TMPDIR names another place): "
    with reported_as(HeatcastError, prefix, OSError), path.open("ab") as file:
        file.writelines(contents)
