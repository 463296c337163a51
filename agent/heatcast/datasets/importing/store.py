"""Reads the rows that a dataset has, and adds new ones as one more Parquet file.

The file appears whole or not at all. Replaced rows are taken out of earlier files only afterwards,
and until then the reader prefers the later file, so an interruption loses nothing.
"""

import os
import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from heatcast.core.arrays import Ints
from heatcast.core.atomic import make_folder, sync_folder
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.datasets import layout
from heatcast.datasets.parts import FAULTS, IMPORTED_SCHEMA, read_chunks
from heatcast.datasets.pieces import ROW, numbered_rows
from heatcast.datasets.readings import in_time_order
from heatcast.datasets.spill import Spill

# `sound_kwh` is NaN where `kwh` was rejected. `row` is -1 in a file that no import has written.
STORED = np.dtype(
    [*ROW.descr, ("sound_kwh", "f8"), ("counter_kwh", "f8"), ("part", "i4"), ("row", "i8")]
)
_OWN_NAME = re.compile(r"imported-(\d{6,})\.parquet")
_GROUP_ROWS = 2**16


@contextmanager
def sole_import(folder: Path) -> Iterator[Path]:
    """Keep other imports out of the dataset, and yield an empty folder for work in progress."""
    make_folder(folder)
    # SQLite's lock works on every system, and ends with the process.
    with closing(sqlite3.connect(folder / ".import.lock", timeout=0)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise HeatcastError(f"another import is adding to {folder} ({error})") from error
        scratch = folder / ".import"
        shutil.rmtree(scratch, ignore_errors=True)  # An import that was killed has left it.
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class Store:
    """Changes the dataset in `folder`, within `sole_import`. Nothing shows before `commit`."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._scratch = scratch
        self._parts = layout.parts(folder)
        self._removed: dict[int, list[Ints]] = defaultdict(list)  # rows, by their part
        self._waiting: list[tuple[str, NDArray[np.void]]] = []
        self._waiting_rows = 0
        self._writer: pq.ParquetWriter | None = None

    def rows(
        self, numbers: dict[str, int], span_s: tuple[float, float], reach_s: float, encoding: str
    ) -> Iterator[NDArray[np.void]]:
        """Yield each device's rows that touch the span, and counter readings within `reach_s`."""
        from_s, to_s = span_s
        (self._scratch / "stored").mkdir()
        spill = Spill(self._scratch / "stored", STORED)
        for number, part in enumerate(self._parts):
            is_ours = bool(_OWN_NAME.fullmatch(part.name))
            if is_ours and not _reaches(part, from_s - reach_s, to_s + reach_s):
                continue
            rows_read = 0
            try:
                for chunk in read_chunks(part, encoding):
                    rows, *_ = numbered_rows(chunk, numbers, STORED)
                    rows["part"] = number
                    rows["row"] = rows_read + np.arange(len(rows)) if is_ours else -1
                    rows_read += len(rows)
                    end_s = rows["time_s"] + np.nan_to_num(rows["length_s"])
                    touches = (end_s >= from_s) & (rows["time_s"] <= to_s)
                    wanted = touches | ~np.isnan(rows["counter_kwh"])
                    spill.add(rows.compress(wanted & (rows["device"] >= 0)))
            except InputFileError as error:
                if rows_read or not layout.LEFT_BY_PROGRAMS.fullmatch(part.name):
                    raise InputFileError(
                        f"{error}. Mend it, or move it out of the dataset"
                    ) from error
        return map(in_time_order, spill.by_device(len(numbers)))

    def change(self, device_id: str, added: NDArray[np.void], removed: NDArray[np.void]) -> None:
        """Take one device's changes."""
        for part in set(removed["part"].tolist()):
            self._removed[part].append(removed["row"][removed["part"] == part])
        self._waiting.append((device_id, added))
        self._waiting_rows += len(added)
        if self._waiting_rows >= _GROUP_ROWS:
            self._write()

    def commit(self) -> None:
        """Make all of the changes."""
        self._write()
        for part, rows in self._removed.items():
            _copy_without(self._parts[part], np.concatenate(rows), self._scratch / str(part))
        if self._writer:
            self._writer.close()
            names = (_OWN_NAME.fullmatch(part.name) for part in self._parts)
            number = 1 + max((int(name[1]) for name in names if name), default=0)
            make_folder(self._folder / "readings")
            _publish(
                self._scratch / "new", self._folder / "readings" / f"imported-{number:06}.parquet"
            )
        for part in self._removed:
            if pq.read_metadata(self._scratch / str(part)).num_rows:
                _publish(self._scratch / str(part), self._parts[part])
            else:
                self._parts[part].unlink()

    def _write(self) -> None:
        if not self._waiting_rows:
            return
        ids, parts = zip(*self._waiting, strict=True)
        rows = np.concatenate(parts)
        self._waiting, self._waiting_rows = [], 0
        columns = [
            pa.array(ids).take(np.repeat(np.arange(len(ids)), list(map(len, parts)))),
            pa.array(1000 * rows["time_s"].astype(np.int64)).cast(
                IMPORTED_SCHEMA.field("time").type
            ),
            rows["sound_kwh"].round(6),
            rows["temp_c"].round(6),
            rows["length_s"].astype(np.int32),
            np.where(rows["kwh"] == rows["sound_kwh"], np.nan, rows["kwh"].round(6)),
            np.ascontiguousarray(rows["counter_kwh"]),
            pa.array([None, *FAULTS[1:]]).take(np.ascontiguousarray(rows["fault"])),
        ]
        arrays = [c if isinstance(c, pa.Array) else pa.array(c, from_pandas=True) for c in columns]
        self._writer = self._writer or _writer(self._scratch / "new")
        self._writer.write_table(pa.table(arrays, schema=IMPORTED_SCHEMA))


def _writer(path: Path) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, IMPORTED_SCHEMA, compression="zstd")


def _reaches(part: Path, from_s: float, to_s: float) -> bool:
    """Return whether a file may have rows between two times, going by its statistics."""
    try:
        metadata = pq.read_metadata(part)
    except (OSError, pa.ArrowException):
        return True  # Reading it then names the fault.
    column = IMPORTED_SCHEMA.get_field_index("time")
    groups = (
        metadata.row_group(n).column(column).statistics for n in range(metadata.num_row_groups)
    )
    return any(not s or (s.min_raw <= 1000 * to_s and s.max_raw >= 1000 * from_s) for s in groups)


def _copy_without(part: Path, rows: Ints, copy: Path) -> None:
    with pq.ParquetFile(part) as file, _writer(copy) as writer:
        kept = np.ones(file.metadata.num_rows, dtype=bool)
        kept[rows] = False
        for batch in file.iter_batches(_GROUP_ROWS):
            if kept[: len(batch)].any():
                writer.write_batch(batch.filter(kept[: len(batch)]))
            kept = kept[len(batch) :]


def _publish(written: Path, path: Path) -> None:
    with written.open("r+b") as file:
        os.fsync(file.fileno())
    written.replace(path)
    sync_folder(path.parent)
