"""Sorts rows by device on the disk, so that only one device is ever in memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heatcast.core.errors import HeatcastError, reported_as

_DEVICES_IN_A_FILE = 8  # More would take more reading, and fewer would take more writes.
_WRITE_BYTES = 2**23


class Spill:
    """Keeps rows with a field `device`, a number from 0 up, in the empty `folder`."""

    def __init__(self, folder: Path, row: np.dtype[np.void]) -> None:
        self._folder = folder
        self._row = row
        self._waiting = bytearray()

    def add(self, rows: NDArray[np.void]) -> None:
        self._waiting += rows.tobytes()
        if len(self._waiting) >= _WRITE_BYTES:
            self._write()

    def by_device(self, devices: int, first: int = 0) -> Iterator[NDArray[np.void]]:
        """Yield the rows of each of so many devices, in the order in which they were added."""
        self._write()
        for number in range(first, first + devices):
            found = [np.empty(0, self._row)]
            path = self._folder / str(number // _DEVICES_IN_A_FILE)
            with suppress(FileNotFoundError), path.open("rb") as file:
                while len(rows := np.fromfile(file, self._row, _WRITE_BYTES // self._row.itemsize)):
                    found.append(rows.compress(rows["device"] == number))
            yield found[-1] if len(found) < 3 else np.concatenate(found)

    def _write(self) -> None:
        rows, self._waiting = np.frombuffer(self._waiting, self._row), bytearray()
        file_of_row = rows["device"] // _DEVICES_IN_A_FILE
        order = np.argsort(file_of_row, kind="stable")
        files, starts = np.unique(file_of_row[order], return_index=True)
        for name, some in zip(files.tolist(), np.split(rows.take(order), starts)[1:], strict=True):
            append(self._folder / str(name), some.tobytes())


def append(path: Path, content: bytes) -> None:
    """Add to a temporary file, or raise HeatcastError, as on a full disk."""
    prefix = f"cannot write temporary files in {path.parent.parent} (TMPDIR names another place): "
    with reported_as(HeatcastError, prefix, OSError), path.open("ab") as file:
        file.write(content)
