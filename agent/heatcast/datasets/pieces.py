"""Cuts a dataset's files into pieces, and reads some pieces into a spill. Workers run this."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.datasets.parts import Chunk, read_chunks
from heatcast.datasets.spill import Spill
from heatcast.tables.formats.opening import PARQUET_ENDINGS
from heatcast.tables.time.clock_habits import ClockHabits

# `length_s` is NaN unless the file states it, and `fault` is an index into `parts.FAULTS`.
ROW = np.dtype(
    [
        ("device", "i4"),
        ("time_s", "f8"),
        ("kwh", "f8"),
        ("temp_c", "f8"),
        ("length_s", "f4"),
        ("fault", "u1"),
    ]
)
ReadingRows = NDArray[np.void]  # an array of ROW
MOST_UNLISTED = 10_000  # whose rows are kept; a wrong column of ids may give one for each row

_UTC = ZoneInfo("UTC")
# Each task is sent all of the ids, so tasks should be neither small nor very many.
_LEAST_TASK_BYTES, _MOST_TASKS = 2**22, 256


class Piece(NamedTuple):
    """Names a file, or some row groups of a Parquet file."""

    path: Path
    row_groups: range | None = None


class Listed(NamedTuple):
    """Holds the devices that are wanted, by their numbers."""

    numbers: dict[str, int]  # by id
    zones: list[ZoneInfo]
    zone_of_device: Ints  # an index into `zones`


def in_tasks(paths: Sequence[Path]) -> list[list[Piece]]:
    """Return the files in order, as lists of pieces that take about equally long to read."""
    sizes = list(map(_size, paths))
    task_bytes = max(sum(sizes) // _MOST_TASKS, _LEAST_TASK_BYTES)
    tasks: dict[int, list[Piece]] = {}
    before = 0.0
    for path, size in zip(paths, sizes, strict=True):
        pieces = _cut(path, -(-size // task_bytes))
        for piece in pieces:
            before += size / len(pieces)
            middle = before - size / len(pieces) / 2
            tasks.setdefault(int(middle // task_bytes), []).append(piece)
    return list(tasks.values())


def _size(path: Path) -> int:
    """Return a file's bytes. Reading it will name any fault."""
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _cut(path: Path, wanted: int) -> list[Piece]:
    if wanted > 1 and path.suffix.lower() in PARQUET_ENDINGS:
        with suppress(OSError, pa.ArrowException):
            groups = range(pq.read_metadata(path).num_row_groups)
            if step := -(-len(groups) // wanted):
                return [Piece(path, groups[first : first + step]) for first in groups[::step]]
    return [Piece(path)]


class Found:
    """Holds what some pieces gave. Its rows are in new files in `scratch`."""

    def __init__(self, scratch: Path, name: str) -> None:
        self.rows = Spill(scratch, ROW, f"rows {name}")
        self.unlisted_rows = Spill(scratch, ROW, f"unlisted {name}")
        self.unlisted: dict[str, int] = {}  # each other id's number in `unlisted_rows`
        self.unreadable_cells: dict[str, str] = {}  # the first of each device
        self.errors: dict[Path, str] = {}
        self.row_counts: Counter[Path] = Counter()
        self.without_zone: Path | None = None  # the first file that has such times
        # They are by the zone, and by whether the times are marked as UTC.
        self.habits: dict[tuple[ZoneInfo, bool], ClockHabits] = {}

    def add(self, path: Path, chunk: Chunk, listed: Listed) -> None:
        """Take a chunk of a file."""
        self.row_counts[path] += len(chunk.ids)
        for device_id in filter(listed.numbers.__contains__, chunk.unreadable):
            self.unreadable_cells.setdefault(device_id, chunk.unreadable[device_id])
        rows, ids, codes = numbered_rows(chunk, listed.numbers, ROW)
        time_s, devices = chunk.fields["time_s"], rows["device"].copy()
        dated, is_listed = ~np.isnan(time_s), devices >= 0
        kept = is_listed & (dated | (chunk.fields["fault"] > 0))
        self.rows.add(rows if kept.all() else rows.compress(kept))
        if (unlisted := dated & ~is_listed).any():
            self._add_unlisted(rows.compress(unlisted), ids, codes[unlisted])
        own = is_listed & dated & np.isnan(chunk.fields["length_s"])
        zone_of_row = listed.zone_of_device[devices]
        for number in np.flatnonzero(np.bincount(zone_of_row)).tolist():
            in_zone = own & (zone_of_row == number)
            self._see_clocks(path, listed.zones[number], time_s, chunk.offset_s, in_zone)

    def _add_unlisted(self, rows: ReadingRows, ids: list[str], codes: Ints) -> None:
        numbers = np.zeros(len(ids), dtype=int)
        for code in np.unique(codes).tolist():
            numbers[code] = self.unlisted.setdefault(ids[code], len(self.unlisted))
        rows["device"] = numbers[codes]
        self.unlisted_rows.add(rows.compress(numbers[codes] < MOST_UNLISTED))

    def _see_clocks(
        self, path: Path, zone: ZoneInfo, time_s: Floats, offset_s: Floats, in_zone: Flags
    ) -> None:
        for marked, of_kind in ((False, np.isnan(offset_s)), (True, offset_s == 0)):
            if zone != _UTC and len(clock_s := time_s[of_kind & in_zone]):
                habits = self.habits.setdefault((zone, marked), ClockHabits(zone))
                habits.add(clock_s, np.ones(len(clock_s)))
                if not marked:
                    self.without_zone = self.without_zone or path


def read_pieces(
    listed: Listed, scratch: Path, encoding: str, folder: Path, task: tuple[int, list[Piece]]
) -> Found:
    """Read the pieces of a numbered task. Their paths may be relative to `folder`."""
    number, pieces = task
    found = Found(scratch, str(number))
    is_here = Path.cwd() == folder  # Messages then name a file as the user did.
    for path, row_groups in pieces:
        try:
            for chunk in read_chunks(path if is_here else folder / path, encoding, row_groups):
                found.add(path, chunk, listed)
        except InputFileError as error:
            found.errors.setdefault(path, str(error))
    found.rows.flush()
    found.unlisted_rows.flush()
    return found


def numbered_rows(
    chunk: Chunk, numbers: dict[str, int], row: np.dtype[np.void]
) -> tuple[ReadingRows, list[str], Ints]:
    """Return a chunk's rows, the ids that it has, and each row's index among those.

    `device` is the id's entry in `numbers`, or -1.
    """
    ids = chunk.ids.dictionary.to_numpy(zero_copy_only=False).tolist()
    codes = chunk.ids.indices.to_numpy()
    rows = np.empty(len(codes), row)
    rows["device"] = np.array([numbers.get(each, -1) for each in ids], dtype=np.int32)[codes]
    for name in chunk.fields.keys() & set(row.names or ()):
        rows[name] = chunk.fields[name]
    return rows, ids, codes
