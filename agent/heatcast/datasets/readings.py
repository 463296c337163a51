"""Sorts a dataset's readings by device on disk, so that only a few devices are ever in memory."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.terminal import progress_bar
from heatcast.datasets.parts import Chunk, read_chunks
from heatcast.tables.base.text import DEFAULT_ENCODING

log = logging.getLogger(__name__)

ROW = np.dtype([("device", "i4"), ("time_s", "f8"), ("kwh", "f8"), ("temp_c", "f8")])
ReadingRows = NDArray[np.void]  # an array of ROW

# Such files do not count as readings unless they have rows: .DS_Store, Spark's _metadata, Excel's
# lock on an open workbook, and what Windows keeps about a folder or a download.
_LEFT_BY_PROGRAMS = re.compile(r"(?i)([._]|~\$).*|desktop\.ini|thumbs\.db|.*:zone\.identifier")
_DEVICES_IN_A_FILE = 8  # More would take more memory, and fewer would take more writes.


class Readings:
    """Copies the readings in `folder` to the empty folder `scratch`, sorted by device."""

    def __init__(
        self,
        folder: Path,
        device_ids: Sequence[str],
        scratch: Path,
        encoding: str = DEFAULT_ENCODING,
    ) -> None:
        self._numbers = {device_id: number for number, device_id in enumerate(device_ids)}
        self._scratch = scratch
        self._unlisted: set[str] = set()  # ids that have readings, but are not in `device_ids`
        self.unreadable_cells: dict[str, str] = {}  # the first of each device
        self.unreadable_files: list[str] = []  # each with the cause
        parts = _parts(folder)
        with progress_bar("Reading rows") as advance:
            for part in parts:
                self._read(part, encoding, advance)
        if parts and len(self.unreadable_files) == len(parts):
            raise InputFileError(self.unreadable_files[0])

    def by_device(self) -> Iterator[ReadingRows]:
        """Yield each device's rows in time order, for all of `device_ids` in turn."""
        for number in self._numbers.values():
            if number % _DEVICES_IN_A_FILE == 0:
                path = self._file(number)
                rows = np.fromfile(path, ROW) if path.exists() else np.empty(0, ROW)
            own = np.flatnonzero(rows["device"] == number)
            yield rows.take(own[np.argsort(rows["time_s"][own], kind="stable")])

    def unlisted(self) -> Iterator[str]:
        """Yield a message for each id that has readings but is not listed."""
        alike = {_loose_id(device_id): device_id for device_id in self._numbers}
        for device_id in sorted(self._unlisted):
            text = f"device {device_id!r} has readings but is not in devices.csv"
            if _loose_id(device_id) in alike:
                text += f", which has {alike[_loose_id(device_id)]!r}"
            yield text

    def _read(self, part: Path, encoding: str, advance: Callable[[int], object]) -> None:
        rows = 0
        try:
            for chunk in read_chunks(part, encoding):
                self._add(chunk)
                rows += len(chunk.ids)
                advance(len(chunk.ids))
        except InputFileError as error:
            if rows or not _LEFT_BY_PROGRAMS.fullmatch(part.name):
                self.unreadable_files.append(str(error))
                return
        if not (rows or _LEFT_BY_PROGRAMS.fullmatch(part.name)):
            log.warning("%s holds no readings", part)

    def _add(self, chunk: Chunk) -> None:
        for device_id in filter(self._numbers.__contains__, chunk.unreadable):
            self.unreadable_cells.setdefault(device_id, chunk.unreadable[device_id])
        encoded = chunk.ids.dictionary_encode()
        ids, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        numbers = np.array([self._numbers.get(each, -1) for each in ids], dtype=np.int32)[codes]
        dated = ~np.isnan(chunk.time_s)
        self._unlisted.update(ids[code] for code in np.unique(codes[dated & (numbers < 0)]))

        kept = np.flatnonzero(dated & (numbers >= 0))
        kept = kept[np.argsort(numbers[kept], kind="stable")]
        rows = np.empty(len(kept), ROW)
        rows["device"], rows["time_s"] = numbers[kept], chunk.time_s[kept]
        rows["kwh"], rows["temp_c"] = chunk.kwh[kept], chunk.temp_c[kept]
        _, starts = np.unique(rows["device"] // _DEVICES_IN_A_FILE, return_index=True)
        for group in np.split(rows, starts)[1:]:
            path = self._file(int(group["device"][0]))
            try:
                with path.open("ab") as file:
                    file.write(group.tobytes())
            except OSError as error:
                advice = "TMPDIR chooses another folder for the sorted readings"
                raise HeatcastError(f"cannot write {path}: {error.strerror}; {advice}") from error

    def _file(self, device_number: int) -> Path:
        return self._scratch / str(device_number // _DEVICES_IN_A_FILE)


def _loose_id(device_id: str) -> str:
    """Return an id without its case, spaces and leading zeros.

    Spreadsheets and Parquet's integers lose leading zeros, and people change case and spaces.
    """
    return "".join(device_id.casefold().split()).lstrip("0")


def _parts(folder: Path) -> list[Path]:
    """Return the file named readings, with any ending, or all files in the folder of that name."""
    found = [path for path in folder.iterdir() if path.name.lower().split(".")[0] == "readings"]
    if len(found) > 1:
        names = " and ".join(sorted(path.name for path in found))
        raise InputFileError(f"{folder} has {names}; keep one, or put the files into readings/")
    if found and found[0].is_dir():
        walk = os.walk(found[0], onerror=_refuse, followlinks=True)
        return sorted(Path(parent, name) for parent, _, names in walk for name in names)
    return found


def _refuse(error: OSError) -> None:
    raise error
