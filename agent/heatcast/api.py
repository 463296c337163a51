"""Offers `batch` and `report` as functions on data frames. docs/models/library.md shows their use.

Each function takes a dataset's tables as pandas, polars or Arrow, and returns an Arrow table.
"""

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from heatcast.bundles.bundle import bundle_named
from heatcast.core.errors import HeatcastError
from heatcast.datasets.devices import read_devices
from heatcast.operator.batch.run import BatchOptions, issue_time_s, run_batch
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.grid.tables import GridFiles
from heatcast.operator.render import columns
from heatcast.operator.report.fleet import Fleet

__all__ = ["HeatcastError", "feeders", "forecast", "week"]

Frame: TypeAlias = Any  # anything that `pyarrow.table` takes
Time: TypeAlias = date | str | None  # A time without a zone is the devices' local time.
Bundle: TypeAlias = os.PathLike[str] | str | None


def forecast(
    readings: Frame, devices: Frame, at: Time = None, model: Bundle = None, *, climate: Frame = None
) -> pa.Table:
    """Return each device's energy and peak in the twelve months from `at`, or from now.

    No reading from after `at` is used. Raises HeatcastError for input that cannot be read.
    """
    with _fleet(at, model, readings=readings, devices=devices, climate=climate) as fleet:
        table = _table(columns.PUMP_MONTH, fleet.pump_months())
    return table.drop_columns(["feeder", "state"]).rename_columns({"pump_id": "device_id"})


def week(
    readings: Frame,
    devices: Frame,
    at: Time = None,
    model: Bundle = None,
    *,
    climate: Frame = None,
    capacities: Frame = None,
) -> pa.Table:
    """Return each feeder's load in the 168 hours after that of `at`, as `report --week` does."""
    tables = {"readings": readings, "devices": devices, "climate": climate}
    with _fleet(at, model, capacities=capacities, **tables) as fleet:
        found = fleet.report().feeders
    return _table(columns.HOUR, (row for feeder in found for row in columns.hour_rows(feeder)))


def feeders(
    readings: Frame,
    devices: Frame,
    at: Time = None,
    model: Bundle = None,
    *,
    climate: Frame = None,
    capacities: Frame = None,
) -> pa.Table:
    """Return each feeder's verdict, peaks and doubts, the least headroom first."""
    tables = {"readings": readings, "devices": devices, "climate": climate}
    with _fleet(at, model, capacities=capacities, **tables) as fleet:
        return _table(columns.in_files(columns.FEEDER), fleet.report().feeders)


@contextmanager
def _fleet(at: Time, model: Bundle, **frames: Frame) -> Iterator[Fleet]:
    """Yield the fleet that `batch` makes of the frames, in a private folder that is then deleted.

    Going through files gives frames the very checks and rules that the commands have.
    """
    with TemporaryDirectory(prefix="heatcast-") as name:
        folder, db = Path(name), str(Path(name, "fleet.db"))
        try:
            paths = {key: _write(folder, key, it) for key, it in frames.items() if it is not None}
            grid = GridFiles(paths.get("capacities")).read()
            devices = read_devices(folder)
            at_s = issue_time_s(at if at is None else str(at), devices, time.time())
            bundle = bundle_named(model or "shipped")
            summary = run_batch(folder, devices, db, at_s, bundle, time.time, BatchOptions())
        except HeatcastError as error:
            text = str(error).replace(f"{folder}{os.sep}", "").replace(".parquet", "")
            raise type(error)(text) from None
        if summary.errors:
            text = f"heatcast logged {summary.errors:,} errors, so loads may be too low"
            warnings.warn(text, stacklevel=4)
        with FleetDatabase(db) as database, database.transaction() as connection:
            yield Fleet(connection, grid, at_s)


def _write(folder: Path, name: str, frame: Frame) -> Path:
    try:
        pq.write_table(pa.table(frame), path := folder / f"{name}.parquet")
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise HeatcastError(f"{name} is not a table with a type for each column: {error}") from None
    return path


def _table(layout: Sequence[columns.Column], rows: Iterable[object]) -> pa.Table:
    listed = list(rows)
    cells = {column.name: pa.array([column.value(row) for row in listed]) for column in layout}
    # A local time stays text, since a column can have only one zone.
    for column in layout:
        if column.kind == "time" and column.name != "local_time":
            cells[column.name] = cells[column.name].cast(pa.timestamp("s", "UTC"))
    return pa.table(cells)
