"""Reads all of a dataset's readings, and gives them device by device."""

import logging
import unicodedata
from collections.abc import Container, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.parallel import each_result, workers_can_use
from heatcast.core.timestamps import iso
from heatcast.datasets import layout
from heatcast.datasets.pieces import MOST_UNLISTED, ROW, Found, Listed, in_tasks, read_pieces
from heatcast.datasets.pieces import ReadingRows as ReadingRows
from heatcast.datasets.spill import Share, Spill
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.time.clock_habits import ClockHabits
from heatcast.tables.time.local_times import beside_dated

log = logging.getLogger(__name__)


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
        self._all = Found(scratch, "all")
        self._unlisted: dict[str, list[tuple[Spill, int]]] = {}  # each id's number in some spills
        parts = layout.parts(folder)
        distinct = list(dict.fromkeys(zones.values()))
        listed = Listed(self._numbers, distinct, np.array([*map(distinct.index, zones.values())]))
        # A worker may have another working directory.
        here = Path.cwd()
        self._is_shared = workers_can_use(scratch, [here / part for part in parts])
        if not self._is_shared:
            log.warning("the workers lack the dataset or TMPDIR, so all rows are read here")
        read = partial(read_pieces, listed, scratch, encoding, here)
        tasks = list(enumerate(in_tasks(parts)))
        with closing(each_result(read, tasks, "Reading rows", here=not self._is_shared)) as found:
            for each in found:
                self._add(each)
        self.unreadable_cells = self._all.unreadable_cells  # the first of each device
        self.unreadable_files = list(self._faulty_files(parts))  # each with the cause
        if parts and len(self.unreadable_files) == len(parts):
            raise InputFileError(self.unreadable_files[0])
        self._check_clocks(folder)
        for text in layout.passed_over(folder, encoding):
            log.warning("%s", text)

    def by_device(self) -> Iterator[ReadingRows]:
        """Yield each device's rows in time order, for all of `zones` in turn."""
        return map(in_time_order, self._all.rows.by_device(len(self._numbers)))

    def shares(self) -> Iterator[Share]:
        """Yield the rows of all of `zones` in turn, as shares for the workers. See `rows_in`."""
        for share in self._all.rows.shares(len(self._numbers)):
            yield share if self._is_shared else share.loaded()

    def unlisted(self) -> Iterator[str]:
        """Yield a message for each id that has readings but is not listed."""
        return unlisted_texts(self._unlisted, self._numbers)

    def unlisted_rows(self) -> Iterator[tuple[str, ReadingRows]]:
        """Yield each id that has readings but is not listed, with its rows if they were kept."""
        for device_id, places in self._unlisted.items():
            kept = [spill.share_of(number).by_device()[0] for spill, number in places]
            yield device_id, in_time_order(np.concatenate([np.empty(0, ROW), *kept]))

    def _add(self, found: Found) -> None:
        """Add what the next pieces gave."""
        whole = self._all
        whole.rows.extend(found.rows)
        whole.row_counts.update(found.row_counts)
        whole.without_zone = whole.without_zone or found.without_zone
        for device_id, text in found.unreadable_cells.items():
            whole.unreadable_cells.setdefault(device_id, text)
        for path, text in found.errors.items():
            whole.errors.setdefault(path, text)
        # The clock is judged on all files together, since one meter may lack any hour by chance.
        for key, habits in found.habits.items():
            whole.habits.setdefault(key, ClockHabits(key[0])).extend(habits)
        for device_id, number in found.unlisted.items():
            if device_id not in self._ignored:
                places = self._unlisted.setdefault(device_id, [])
                if number < MOST_UNLISTED and (places or len(self._unlisted) <= MOST_UNLISTED):
                    places.append((found.unlisted_rows, number))

    def _faulty_files(self, parts: list[Path]) -> Iterator[str]:
        """Yield why each unreadable file is so, and warn of the empty ones."""
        for part in parts:
            rows = self._all.row_counts[part]
            if rows or not layout.LEFT_BY_PROGRAMS.fullmatch(part.name):
                if part in self._all.errors:
                    yield self._all.errors[part]
                elif not rows:
                    log.warning("%s holds no readings", part)

    def _check_clocks(self, folder: Path) -> None:
        """Raise HeatcastError if times that would be read as UTC are local ones."""
        for (zone, marked), habits in self._all.habits.items():
            # A file in UTC may well lack an hour, but has no reason to repeat one.
            if change := habits.followed_change(autumn_only=marked):
                raise HeatcastError(
                    f"{folder}: the readings' times {'repeat' if change.is_autumn else 'skip'} the "
                    f"hour from {iso(change.from_s)[:16].replace('T', ' ')}, as the clocks in "
                    f"{zone} do, but a dataset's times are UTC. Read local times with `heatcast "
                    "import FILE... --dataset DIR --id device_id --column energy_kwh=energy:kWh"
                    + (" --ignore-offsets`" if marked else "`, or if they are UTC, end each with Z")
                )
        if self._all.without_zone:
            log.warning(
                "%s has times without a zone, which are read as UTC. `heatcast import --dataset` "
                "reads local ones",
                self._all.without_zone,
            )


def rows_in(share: Share) -> list[ReadingRows]:
    """Return the rows of each device of a share, in time order."""
    return list(map(in_time_order, share.by_device()))


def in_time_order(rows: ReadingRows) -> ReadingRows:
    """Sort one device's rows. One without a time goes beside the row before it in its file."""
    if len(rows) > 1 and (np.diff(rows["time_s"]) >= 0).all():
        return rows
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
