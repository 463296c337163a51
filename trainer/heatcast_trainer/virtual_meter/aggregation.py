"""Aggregates 5-minute rows in any order into hours, with DuckDB under a memory limit.

DuckDB reads a flawless file in order by itself. It cannot say in which line a value is wrong, and
for rows in random order it would have to hold all hours at once. In those cases `rows.py` checks
each line and deals the devices into buckets, and DuckDB groups one bucket at a time.
"""

import glob
import math
import shutil
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.dataset
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from heatcast.core.errors import InputFileError
from heatcast.core.parallel import on_cluster, parallel_map
from heatcast.core.plural import counted
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.virtual_meter.channels import statistics_of
from heatcast_trainer.virtual_meter.dialect import Dialect, chunks_of, read_dialect
from heatcast_trainer.virtual_meter.hour_files import part_path, write_part
from heatcast_trainer.virtual_meter.layout import CHANNELS, LABELS, LOAD, RANGES, TIME
from heatcast_trainer.virtual_meter.rows import Faults, check_chunk

MEMORY_LIMIT = "1300MiB"  # This is DuckDB's share of the 2 GiB that the manual promises.
HOURS_PER_PART = 50_000  # A part is the unit of parallel work, and is held in memory whole.
# A bucket's hours should fit in that memory, but each bucket costs a scratch file for each chunk.
BUCKET_BYTES = 2**29
_MAX_BUCKETS = 32
_REPEATED = "it repeats the device and minute of an earlier row"

_AGGREGATES = {
    "mean": "sum({0}) / count(*)",
    "min": "min({0})",
    "max": "max({0})",
    "sd": "sqrt(greatest(sum({0} * {0}) / count(*) - (sum({0}) / count(*)) ** 2, 0))",
}
_STATISTICS = ", ".join(
    f"{sql.format(channel)} AS {name}"
    for statistic, sql in _AGGREGATES.items()
    for name, (channel, own) in statistics_of(CHANNELS).items()
    if own == statistic
)
# Each minute of an hour has a bit, so an hour with fewer bits than rows has a repeated minute.
_HOURS = f"""
    SELECT deviceId, time_s // 3600 * 3600 AS hour_s,
        CASE WHEN bit_count(bit_or(1::BIGINT << (time_s // 60 % 60))) = count(*)
            AND deviceId SIMILAR TO '\\S(.*\\S)?'
            THEN count(*)::INTEGER ELSE error('a repeated minute, or an untidy id') END AS readings,
        lower(trim(first(period))) AS period, trim(first(deviceType)) AS deviceType,
        trim(first(x3)) AS x3, {_STATISTICS},
        CASE WHEN coalesce(lower(trim(first(period))), 'train') = 'train' THEN avg(x2) END AS load
    FROM good_rows GROUP BY deviceId, hour_s ORDER BY deviceId, hour_s"""
# Of the `bucket`'s rows for one device and minute, this selects all but the first in the file.
_REPEATS = """
    SELECT place FROM bucket SEMI JOIN (
        SELECT deviceId, time_s // 3600 AS hour FROM bucket GROUP BY ALL
        HAVING bit_count(bit_or(1::BIGINT << (time_s // 60 % 60))) < count(*)
    ) AS hours ON bucket.deviceId = hours.deviceId AND time_s // 3600 = hour
    QUALIFY row_number() OVER (PARTITION BY deviceId, time_s // 60 ORDER BY place) > 1"""

Skipped = list[tuple[str, int, int]]  # each fault, with its number of rows and its first line


def aggregate(path: Path, scratch: Path, folder: Path) -> tuple[list[list[str]], list[str]]:
    """Write the file's hours to `folder`. Return the devices in each part, and a report."""
    dialect = read_dialect(path)
    parts: list[list[str]] = []
    skipped: Skipped = []
    rows = 0
    with duckdb.connect() as db:
        db.execute("SET temp_directory = ?", [str(scratch / "spill")])
        db.execute(f"SET memory_limit = '{MEMORY_LIMIT}'; SET enable_progress_bar = false")
        for hours in _hours(db, dialect, scratch, skipped):
            write_part(hours, part_path(folder, len(parts)))
            parts.append(hours["deviceId"].unique(maintain_order=True).to_list())
            rows += int(hours["readings"].sum())
    if not rows:
        raise InputFileError(f"{path} holds no rows")
    faults = [f"Skipped {n:,}, the first in line {line}: {fault}." for fault, n, line in skipped]
    return parts, [f"Read {counted(rows, 'row')}.", *faults]


def _hours(
    db: DuckDBPyConnection, dialect: Dialect, scratch: Path, skipped: Skipped
) -> Iterator[pl.DataFrame]:
    """Yield the parts, and add the faults of the rows that were left out to `skipped`."""
    # A cluster's workers share the checking, so there the file is always cut into chunks.
    if dialect.in_order and not on_cluster.get():
        with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
            yield from _whole_devices(db, _read_flawless(db, dialect))
            return

    buckets = min(math.ceil(dialect.path.stat().st_size / BUCKET_BYTES), _MAX_BUCKETS)
    chunks = chunks_of(dialect)
    work = partial(check_chunk, dialect, scratch, buckets)
    checked = parallel_map(work, chunks, "checking", threaded=True)
    faults = [fault for _, own in checked for fault in own]
    good = 0
    for bucket in sorted(scratch.glob("bucket-*")):
        for hours in _bucket_hours(db, bucket, faults):
            good += int(hours["readings"].sum())
            yield hours
        shutil.rmtree(bucket)
    first_lines = list(accumulate((lines for lines, _ in checked), initial=dialect.header_line + 1))
    for fault, count, place in _totals(faults):
        number = bisect(chunks, place, key=lambda chunk: chunk.start) - 1
        skipped.append((fault, count, first_lines[number] + place - chunks[number].start))
    _refuse_if_mostly_bad(dialect.path, skipped, good)


def _bucket_hours(db: DuckDBPyConnection, bucket: Path, faults: Faults) -> Iterator[pl.DataFrame]:
    """Yield the bucket's parts, and add its repeated rows to `faults`."""
    db.register("bucket", pyarrow.dataset.dataset(bucket, format="arrow"))
    # Finding repeats is slow, so the first try assumes that there are none.
    with suppress(duckdb.InvalidInputException):
        yield from _whole_devices(db, db.table("bucket"))
        return
    db.execute(f"CREATE OR REPLACE TABLE repeats AS {_REPEATS}")
    faults += db.sql(f"SELECT '{_REPEATED}', count(*), min(place) FROM repeats").fetchall()
    yield from _whole_devices(db, db.sql("FROM bucket ANTI JOIN repeats USING (place)"))


def _totals(faults: Faults) -> Faults:
    """Return each fault once with its total, in the order in which they first occur."""
    table = pl.DataFrame(faults, ["fault", "count", "place"], orient="row")
    return table.group_by("fault").agg(pl.sum("count"), pl.min("place")).sort("place").rows()


def _read_flawless(db: DuckDBPyConnection, dialect: Dialect) -> DuckDBPyRelation:
    """Return the file's rows as a relation, which raises at the first flaw when it is read."""
    types = {TIME: "TIMESTAMP"} | dict.fromkeys(RANGES, "DOUBLE")
    rows = db.read_csv(
        glob.escape(str(dialect.path)),
        auto_detect=False,
        hive_partitioning=False,
        skiprows=dialect.header_line - 1,
        header=True,
        columns={name: types.get(name, "VARCHAR") for name in dialect.columns},
        sep=dialect.separator,
        decimal="," if dialect.bare_decimal_comma else ".",
        timestamp_format=dialect.time_format,
    )
    columns = ["*", f"epoch_us({TIME}) // 1000000 AS time_s"]
    columns += [f"NULL::VARCHAR AS {name}" for name in LABELS if name not in dialect.columns]
    if LOAD not in dialect.columns:
        columns.append(f"NULL::DOUBLE AS {LOAD}")
    limits = RANGES | {"time_s": PLAUSIBLE_S}
    checks = {name: f"{name} BETWEEN {low} AND {high}" for name, (low, high) in limits.items()}
    checks[LOAD] = f"({LOAD} IS NULL OR {checks[LOAD]})"
    in_range = f"CASE WHEN {' AND '.join(checks.values())} THEN true ELSE error('out of range') END"
    return rows.select(", ".join(columns)).filter(in_range)


def _refuse_if_mostly_bad(path: Path, skipped: Skipped, good: int) -> None:
    """Raise InputFileError if over a quarter of the rows are bad.

    Then the file is being misread, and the rows that passed did so by chance.
    """
    faults = [each for each in skipped if each[0] != _REPEATED]
    bad = sum(rows for _, rows, _ in faults)
    total = bad + good
    if bad > total / 4:
        fault, _, line = max(faults, key=lambda each: each[1])
        raise InputFileError(
            f"{path}: {bad:,} of {total:,} rows are bad, most of them like line {line}: {fault}"
        )


def _whole_devices(db: DuckDBPyConnection, good_rows: DuckDBPyRelation) -> Iterator[pl.DataFrame]:
    """Yield the rows' hours in parts, cut so that no device lies in two."""
    good_rows.create_view("good_rows")
    held = pl.DataFrame()
    for batch in db.sql(_HOURS).to_arrow_reader(HOURS_PER_PART):
        if len(held) and held["deviceId"][0] != (last := held["deviceId"][-1]):
            yield held.remove(deviceId=last)
            held = held.filter(deviceId=last)
        held = held.vstack(pl.DataFrame(batch))
    if len(held):
        yield held
