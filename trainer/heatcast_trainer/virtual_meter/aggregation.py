"""From 5-minute rows in any order to hours, with DuckDB under a memory limit.

DuckDB reads a flawless file itself. It cannot say in which line a value is wrong, so at the first
flaw it stops, `rows.py` checks each line, and DuckDB groups the lines that pass.
"""

import glob
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.virtual_meter.channels import statistics_of
from heatcast_trainer.core.parallel import on_cluster, parallel_map
from heatcast_trainer.virtual_meter.dialect import Dialect, chunks_of, read_dialect
from heatcast_trainer.virtual_meter.hour_files import part_path, write_part
from heatcast_trainer.virtual_meter.layout import CHANNELS, LABELS, LOAD, RANGES, TIME
from heatcast_trainer.virtual_meter.rows import check_chunk

MEMORY_LIMIT = "1400MiB"  # DuckDB's share of the 2 GiB that the manual promises
HOURS_PER_PART = 50_000  # a part is the unit of parallel work, and is held in memory whole
_REPEATED = "it repeats the device and minute of an earlier row"

_AGGREGATES = {
    "mean": "sum({0}) / count(*)",
    "min": "min({0})",
    "max": "max({0})",
    "sd": "sqrt(greatest(sum({0} * {0}) / count(*) - (sum({0}) / count(*)) ** 2, 0))",
}
_STATISTICS = ", ".join(
    f"{_AGGREGATES[statistic].format(channel)} AS {name}"
    for name, (channel, statistic) in statistics_of(CHANNELS).items()
)
# Each minute of an hour has a bit, so an hour with fewer bits than rows has a repeated minute.
_HOURS = f"""
    SELECT deviceId, time_s // 3600 * 3600 AS hour_s,
        CASE WHEN bit_count(bit_or(1::BIGINT << (time_s // 60 % 60))) = count(*)
            AND deviceId SIMILAR TO '\\S(.*\\S)?'
            THEN count(*)::INTEGER ELSE error('a repeated minute, or an untidy id') END AS readings,
        lower(trim(first(period))) AS period, first(deviceType) AS deviceType, first(x3) AS x3,
        {_STATISTICS},
        CASE WHEN coalesce(lower(trim(first(period))), 'train') = 'train' THEN avg(x2) END AS load
    FROM good_rows GROUP BY deviceId, hour_s ORDER BY deviceId, hour_s"""
_LATER_REPEATS = """
    SELECT line FROM lines
    SEMI JOIN (
        SELECT deviceId, time_s // 3600 AS hour FROM lines WHERE fault IS NULL GROUP BY ALL
        HAVING bit_count(bit_or(1::BIGINT << (time_s // 60 % 60))) < count(*)
    ) AS hours ON lines.deviceId = hours.deviceId AND time_s // 3600 = hour
    WHERE fault IS NULL
    QUALIFY row_number() OVER (PARTITION BY deviceId, time_s // 60 ORDER BY line) > 1"""


Skipped = list[tuple[str, int, int]]  # each fault, with its number of rows and its first line
Written = tuple[list[list[str]], list[str]]  # the devices in each part, and a report in lines


def aggregate(path: Path, scratch: Path, folder: Path) -> Written:
    """Write the file's hours to `folder`, as parts."""
    dialect = read_dialect(path)
    with duckdb.connect() as db:
        db.execute("SET temp_directory = ?", [str(scratch / "spill")])
        db.execute(f"SET memory_limit = '{MEMORY_LIMIT}'; SET enable_progress_bar = false")
        if not on_cluster.get():  # a cluster's workers share the reading
            with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
                _read_flawless(db, dialect)
                return _write_hours(db, path, folder, skipped=[])
        skipped = _read_checked(db, dialect, scratch)
        return _write_hours(db, path, folder, skipped)


def _read_flawless(db: DuckDBPyConnection, dialect: Dialect) -> None:
    """Define `good_rows` as the file itself. Reading them raises at the first flaw."""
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
    rows.select(", ".join(columns)).filter(in_range).create_view("good_rows")


def _read_checked(db: DuckDBPyConnection, dialect: Dialect, scratch: Path) -> Skipped:
    """Define `good_rows` as the lines that pass the checks, and return the faults of the others."""
    work = partial(check_chunk, dialect, scratch)
    checked = parallel_map(work, chunks_of(dialect), "checking", threaded=True)
    files, counts = zip(*checked, strict=True)
    first_lines = list(accumulate(counts, initial=dialect.header_line + 1))
    db.read_parquet([glob.escape(str(file)) for file in files], hive_partitioning=False).select(
        f"* REPLACE (line + {first_lines}[file_index::BIGINT + 1] AS line)"
    ).create_view("lines")
    counted = db.sql(
        "SELECT fault, count(*), min(line) FROM lines GROUP BY 1 ORDER BY 3"
    ).fetchall()
    skipped = [each for each in counted if each[0] is not None]
    _refuse_if_mostly_bad(dialect.path, skipped, total=sum(rows for _, rows, _ in counted))
    db.execute(f"""
        CREATE TABLE repeats AS {_LATER_REPEATS};
        CREATE OR REPLACE VIEW good_rows AS FROM lines ANTI JOIN repeats USING (line)
        WHERE fault IS NULL""")
    repeats = "SELECT ?, count(*), min(line) FROM repeats HAVING count(*) > 0"
    return skipped + db.execute(repeats, [_REPEATED]).fetchall()


def _refuse_if_mostly_bad(path: Path, skipped: Skipped, total: int) -> None:
    """Then the file is being misread, and the rows that passed did so by chance."""
    if (bad := sum(rows for _, rows, _ in skipped)) > total / 4:
        fault, _, line = max(skipped, key=lambda each: each[1])
        raise InputFileError(
            f"{path}: {bad:,} of {total:,} rows are bad, most of them like line {line}: {fault}"
        )


def _write_hours(db: DuckDBPyConnection, path: Path, folder: Path, skipped: Skipped) -> Written:
    parts: list[list[str]] = []
    rows = 0
    for hours in _whole_devices(db.sql(_HOURS)):
        write_part(hours, part_path(folder, len(parts)))
        parts.append(hours["deviceId"].unique(maintain_order=True).to_list())
        rows += int(hours["readings"].sum())
    if not rows:
        raise InputFileError(f"{path} holds no rows")
    faults = [f"Skipped {n:,}, the first in line {line}: {fault}." for fault, n, line in skipped]
    return parts, [f"Read {rows:,} rows.", *faults]


def _whole_devices(sorted_hours: DuckDBPyRelation) -> Iterator[pl.DataFrame]:
    """Batches of hours, cut so that no device lies in two."""
    held = pl.DataFrame()
    for batch in sorted_hours.to_arrow_reader(HOURS_PER_PART):
        hours = held.vstack(pl.DataFrame(batch))
        is_last = hours["deviceId"] == hours["deviceId"][-1]
        held = hours.filter(is_last)
        if not is_last.all():
            yield hours.filter(~is_last)
    if len(held):
        yield held
