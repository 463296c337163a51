"""Reads all of a dataset's readings, and gives them device by device."""

import logging
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.terminal import progress_bar
from heatcast.core.timestamps import iso
from heatcast.datasets import layout
from heatcast.datasets.parts import Chunk, read_chunks
from heatcast.datasets.spill import Spill
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.time.clock_habits import ClockHabits
from heatcast.tables.time.local_times import beside_dated

log = logging.getLogger(__name__)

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
_UTC = ZoneInfo("UTC")
_MOST_UNLISTED = 10_000  # whose rows are kept; a wrong column of ids may give one for each row


class Readings:
    """Copies the readings in `folder` to the empty folder `scratch`, sorted by device.

    `zones` gives the id and the time zone of each device that is wanted. The rows of `ignored`
    ids do not count as unlisted ones.
    """

    def __init__(
        self,
        folder: Path,
        zones: dict[str, ZoneInfo],
        scratch: Path,
        encoding: str = DEFAULT_ENCODING,
        ignored: Container[str] = (),
    ) -> None:
        self._ignored = ignored
        self._numbers = {device_id: number for number, device_id in enumerate(zones)}
        self._zones = list(dict.fromkeys(zones.values()))
        self._zone_of_device = np.array([self._zones.index(zone) for zone in zones.values()])
        self._spill = Spill(scratch, ROW)
        self._unlisted: dict[str, int] = {}  # the rank of each id that is not in `zones`
        self._without_zone: list[Path] = []
        self.unreadable_cells: dict[str, str] = {}  # the first of each device
        self.unreadable_files: list[str] = []  # each with the cause
        parts = layout.parts(folder)
        # The clock is judged on all files together, since one meter may lack any hour by chance.
        self._habits: dict[tuple[ZoneInfo, bool], ClockHabits] = {}
        with progress_bar("Reading rows") as advance:
            for part in parts:
                self._read(part, encoding, advance)
        if parts and len(self.unreadable_files) == len(parts):
            raise InputFileError(self.unreadable_files[0])
        self._check_clocks(folder)
        for text in layout.passed_over(folder, encoding):
            log.warning("%s", text)

    def by_device(self) -> Iterator[ReadingRows]:
        """Yield each device's rows in time order, for all of `zones` in turn."""
        return map(in_time_order, self._spill.by_device(len(self._numbers)))

    def unlisted(self) -> Iterator[str]:
        """Yield a message for each id that has readings but is not listed."""
        return unlisted_texts(self._unlisted, self._numbers)

    def unlisted_rows(self) -> Iterator[tuple[str, ReadingRows]]:
        """Yield each id that has readings but is not listed, with its rows if they were kept."""
        kept = self._spill.by_device(min(len(self._unlisted), _MOST_UNLISTED), len(self._numbers))
        for device_id in self._unlisted:
            yield device_id, in_time_order(next(kept, np.empty(0, ROW)))

    def _read(self, part: Path, encoding: str, advance: Callable[[int], object]) -> None:
        rows = 0
        try:
            for chunk in read_chunks(part, encoding):
                self._add(part, chunk)
                rows += len(chunk.ids)
                advance(len(chunk.ids))
        except InputFileError as error:
            if rows or not layout.LEFT_BY_PROGRAMS.fullmatch(part.name):
                self.unreadable_files.append(str(error))
                return
        if not (rows or layout.LEFT_BY_PROGRAMS.fullmatch(part.name)):
            log.warning("%s holds no readings", part)

    def _add(self, part: Path, chunk: Chunk) -> None:
        for device_id in filter(self._numbers.__contains__, chunk.unreadable):
            self.unreadable_cells.setdefault(device_id, chunk.unreadable[device_id])
        rows, ids, codes = numbered_rows(chunk, self._numbers, ROW)
        dated = ~np.isnan(rows["time_s"])
        listed = rows["device"] >= 0
        self._spill.add(rows.compress(listed & (dated | (rows["fault"] > 0))))
        if (unlisted := dated & ~listed).any():
            unlisted &= np.array([each not in self._ignored for each in ids])[codes]
            self._add_unlisted(rows.compress(unlisted), ids, codes[unlisted])
        own = listed & dated & np.isnan(rows["length_s"])
        self._see_clocks(part, rows["device"][own], rows["time_s"][own], chunk.offset_s[own])

    def _add_unlisted(self, rows: ReadingRows, ids: list[str], codes: Ints) -> None:
        ranks = np.zeros(len(ids), dtype=int)
        for code in np.unique(codes).tolist():
            ranks[code] = self._unlisted.setdefault(ids[code], len(self._unlisted))
        rows["device"] = len(self._numbers) + ranks[codes]
        self._spill.add(rows.compress(ranks[codes] < _MOST_UNLISTED))

    def _see_clocks(self, part: Path, devices: Ints, time_s: Floats, offset_s: Floats) -> None:
        zone_of_row = self._zone_of_device[devices]
        kinds: dict[bool, Flags] = {False: np.isnan(offset_s), True: offset_s == 0}
        for number in np.flatnonzero(np.bincount(zone_of_row)).tolist():
            zone = self._zones[number]
            for marked, of_kind in kinds.items():
                if len(clock_s := time_s[of_kind & (zone_of_row == number)]) and zone != _UTC:
                    habits = self._habits.setdefault((zone, marked), ClockHabits(zone))
                    habits.add(clock_s, np.ones(len(clock_s)))
                    if not marked and part not in self._without_zone[-1:]:
                        self._without_zone.append(part)

    def _check_clocks(self, folder: Path) -> None:
        """Raise HeatcastError if times that would be read as UTC are local ones."""
        for (zone, marked), habits in self._habits.items():
            # A file in UTC may well lack an hour, but has no reason to repeat one.
            if change := habits.followed_change(autumn_only=marked):
                raise HeatcastError(
                    f"{folder}: the readings' times {'repeat' if change.is_autumn else 'skip'} the "
                    f"hour from {iso(change.from_s)[:16].replace('T', ' ')}, as the clocks in "
                    f"{zone} do, but a dataset's times are UTC. Read local times with `heatcast "
                    "import FILE... --dataset DIR --id device_id --column energy_kwh=energy:kWh"
                    + (" --ignore-offsets`" if marked else "`, or if they are UTC, end each with Z")
                )
        if self._without_zone:
            log.warning(
                "%s has times without a zone, which are read as UTC. `heatcast import --dataset` "
                "reads local ones",
                self._without_zone[0],
            )


def numbered_rows(
    chunk: Chunk, numbers: dict[str, int], row: np.dtype[np.void]
) -> tuple[ReadingRows, list[str], Ints]:
    """Return a chunk's rows, its different ids, and each row's index among those.

    `device` is the id's entry in `numbers`, or -1.
    """
    encoded = chunk.ids.dictionary_encode()
    ids, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    rows = np.empty(len(codes), row)
    rows["device"] = np.array([numbers.get(each, -1) for each in ids], dtype=np.int32)[codes]
    for name in chunk.fields.keys() & set(row.names or ()):
        rows[name] = chunk.fields[name]
    return rows, ids, codes


def in_time_order(rows: ReadingRows) -> ReadingRows:
    """Sort one device's rows. One without a time goes beside the row before it in its file."""
    if np.isnan(rows["time_s"]).any():
        rows["time_s"] = beside_dated(rows["time_s"])
    return rows.take(np.argsort(rows["time_s"], kind="stable"))


def unlisted_texts(ids: Iterable[str], listed: Iterable[str]) -> Iterator[str]:
    """Yield a message for each of the `ids`, which have readings but are not `listed`."""
    alike = {_loose_id(device_id): device_id for device_id in listed}
    for device_id in sorted(ids):
        text = f"device {device_id!r} has readings but is not in devices.csv"
        if _loose_id(device_id) in alike:
            text += f", which has {alike[_loose_id(device_id)]!r}"
        yield text


def _loose_id(device_id: str) -> str:
    """Return an id without its case, spaces and leading zeros.

    Spreadsheets and Parquet's integers lose leading zeros, and people change case and spaces.
    """
    return "".join(unicodedata.normalize("NFKC", device_id).casefold().split()).lstrip("0")
