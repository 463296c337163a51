"""Sorts rows by device on the disk, so that only a few devices are ever in memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heatcast.core.errors import HeatcastError

_DEVICES_IN_A_FILE = 8  # More would take more memory, and fewer would take more writes.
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

    def by_device(self, devices: int) -> Iterator[NDArray[np.void]]:
        """Yield the rows of each of so many devices, in the order in which they were added."""
        self._write()
        for number in range(devices):
            if number % _DEVICES_IN_A_FILE == 0:
                path = self._folder / str(number // _DEVICES_IN_A_FILE)
                rows = np.fromfile(path, self._row) if path.exists() else np.empty(0, self._row)
            yield rows.compress(rows["device"] == number)

    def _write(self) -> None:
        rows, self._waiting = np.frombuffer(self._waiting, self._row), bytearray()
        file_of_row = rows["device"] // _DEVICES_IN_A_FILE
        order = np.argsort(file_of_row, kind="stable")
        files, starts = np.unique(file_of_row[order], return_index=True)
        for name, some in zip(files.tolist(), np.split(rows.take(order), starts)[1:], strict=True):
            path = self._folder / str(name)
            try:
                with path.open("ab") as file:
                    file.write(some.tobytes())
            except OSError as error:
                advice = "TMPDIR chooses another folder for the sorted readings"
                raise HeatcastError(f"cannot write {path}: {error.strerror}; {advice}") from error
