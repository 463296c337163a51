"""Aggregates 5-minute rows in any order into hours, in bounded memory.

Each chunk of the file is checked and dealt into buckets of devices, and then each bucket is added
up. A file in order is added up in each chunk first, which leaves far less to deal.
"""

from bisect import bisect
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

import polars as pl

from heatcast.core.errors import InputFileError
from heatcast.core.parallel import parallel_map
from heatcast.core.plural import counted
from heatcast_trainer.virtual_meter import sums
from heatcast_trainer.virtual_meter.buckets import Buckets
from heatcast_trainer.virtual_meter.dialect import Dialect, chunks_of, read_dialect
from heatcast_trainer.virtual_meter.hour_files import part_path, write_part
from heatcast_trainer.virtual_meter.layout import DEVICE
from heatcast_trainer.virtual_meter.rows import Faults, check_chunk

HOURS_PER_PART = 50_000  # A part is the unit of parallel work, and is held in memory whole.

Skipped = list[tuple[str, int, int]]  # each fault, with its number of rows and its first line


def aggregate(path: Path, scratch: Path, folder: Path) -> tuple[list[list[str]], list[str]]:
    """Write the file's hours to `folder`. Return the devices in each part, and a report."""
    parts: list[list[str]] = []
    skipped: Skipped = []
    rows = 0
    for hours in _hours(read_dialect(path), Buckets.for_file(path, scratch / "buckets"), skipped):
        write_part(hours, part_path(folder, len(parts)))
        parts.append(hours[DEVICE].unique(maintain_order=True).to_list())
        rows += int(hours["readings"].sum())
    _refuse_if_mostly_bad(path, skipped, rows)
    if not rows:
        raise InputFileError(f"{path} holds no rows")
    faults = [f"Skipped {n:,}, the first in line {line}: {fault}." for fault, n, line in skipped]
    return parts, [f"Read {counted(rows, 'row')}.", *faults]


def _hours(dialect: Dialect, buckets: Buckets, skipped: Skipped) -> Iterator[pl.DataFrame]:
    """Yield the parts, and add the faults of the rows that were left out to `skipped`."""
    chunks = chunks_of(dialect)

    def deal(summed: bool) -> list[tuple[int, Faults]]:
        work = partial(_deal_chunk, dialect, buckets, summed)
        return parallel_map(work, chunks, "checking", threaded=True)

    summed = dialect.in_order
    checked = deal(summed)
    # A row that repeats one of another chunk cannot be taken out of a sum.
    if summed and any(map(sums.overlap, buckets.shares())):
        summed = False
        checked = deal(summed)
    faults = [fault for _, own in checked for fault in own]
    for share in buckets.shares():
        totals, repeats = (
            (sums.merged(share.collect()), []) if summed else sums.sum_rows(share.collect())
        )
        faults += repeats
        yield from map(sums.hours_of, _whole_devices(totals))
    first_lines = list(accumulate((lines for lines, _ in checked), initial=dialect.header_line + 1))
    for fault, count, place in _totals(faults):
        number = bisect(chunks, place, key=lambda chunk: chunk.start) - 1
        skipped.append((fault, count, first_lines[number] + place - chunks[number].start))


def _deal_chunk(
    dialect: Dialect, buckets: Buckets, summed: bool, chunk: range
) -> tuple[int, Faults]:
    """Deal out a chunk's good rows or their sums. Return its number of lines, and their faults."""
    rows, lines, faults = check_chunk(dialect, chunk)
    rows, repeats = sums.sum_rows(rows) if summed else (rows, [])
    buckets.write(chunk, rows)
    return lines, faults + repeats


def _totals(faults: Faults) -> Faults:
    """Return each fault once with its total, in the order in which they first occur."""
    table = pl.DataFrame(faults, ["fault", "count", "place"], orient="row")
    return table.group_by("fault").agg(pl.sum("count"), pl.min("place")).sort("place").rows()


def _refuse_if_mostly_bad(path: Path, skipped: Skipped, good: int) -> None:
    """Raise InputFileError if over a quarter of the rows are bad.

    Then the file is being misread, and the rows that passed did so by chance.
    """
    faults = [each for each in skipped if each[0] != sums.REPEATED]
    bad = sum(rows for _, rows, _ in faults)
    total = bad + good
    if bad > total / 4:
        fault, _, line = max(faults, key=lambda each: each[1])
        raise InputFileError(
            f"{path}: {bad:,} of {total:,} rows are bad, most of them like line {line}: {fault}"
        )


def _whole_devices(hours: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield the hours in parts, cut so that no device lies in two."""
    runs = hours[DEVICE].rle().struct.unnest()
    runs = runs.with_columns(start=pl.col("len").cum_sum() - pl.col("len")).sort("value")
    part = ((pl.col("len").cum_sum() - pl.col("len")) // HOURS_PER_PART).alias("part")
    for _, own in runs.group_by(part, maintain_order=True):
        yield pl.concat(hours.slice(*run) for run in own.select("start", "len").iter_rows())
