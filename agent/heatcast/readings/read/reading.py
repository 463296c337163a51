"""Reads the chosen columns of some files as series of (time, value)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from heatcast.core import units
from heatcast.core.arrays import Floats
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.timestamps import DAY_S
from heatcast.readings.read.cells import Origin, origin_of, read_blocks
from heatcast.readings.read.gathering import ColumnRows, Feed, Gathered, gather
from heatcast.readings.read.repeats import note_repeats
from heatcast.readings.read.sorting import SortedRows, side_by_side
from heatcast.readings.read.sources import ReadOptions, Source, open_for, sources_in
from heatcast.readings.series import ColumnSpec, Series, SeriesChunk
from heatcast.tables.base.names import column_key

# Columns that take turns more often in a day are sampled in turn, and are no tariffs.
_MOST_TARIFF_CHANGES = 8


def read_series(
    paths: Sequence[Path],
    specs: Sequence[ColumnSpec],
    options: ReadOptions,
    scratch: IO[bytes],
    progress: Callable[[int], object] = lambda rows: None,
) -> list[Series]:
    """Return a series for each spec, or for each part of a sum. The rows are kept in `scratch`."""
    refuse_twice(paths, specs)
    needs_all = len(paths) == 1
    opened = lru_cache(1)(partial(open_for, specs, options, needs_all))

    def sources() -> Iterator[Source]:
        for path in paths:
            yield from sources_in(opened(path), specs, options, needs_all)

    def blocks(source: Source, origin: Origin) -> Iterator[Floats]:
        for chunk, block in read_blocks(source, origin, options):
            yield block
            progress(len(chunk.lines))

    def feeds() -> Iterator[Feed]:
        for number, source in enumerate(sources()):
            origin = origin_of(source, partial(lambda n: list(sources())[n], number))
            yield Feed(origin, blocks(source, origin))

    gathered = gather(feeds, options, scratch)
    refuse_unused(specs, gathered.origins)
    return series_in(gathered, specs)


def refuse_twice(paths: Sequence[Path], specs: Sequence[ColumnSpec]) -> None:
    """Raise HeatcastError if a file or a column is given twice."""
    if len({(column_key(m.column), m.signal) for m in specs}) < len(specs):
        raise HeatcastError("the same --column is given twice, which would count it twice")
    if len({path.resolve() for path in paths}) < len(paths):
        raise HeatcastError("the same file is given twice")


def refuse_unused(specs: Sequence[ColumnSpec], origins: Sequence[Origin]) -> None:
    """Raise InputFileError for a column that no source has."""
    used = {given for origin in origins for given, _ in origin.columns}
    if missing := [spec.column for spec in specs if spec not in used]:
        raise InputFileError(f"none of the files has the column {missing[0]!r}")


def series_in(
    gathered: Gathered, specs: Sequence[ColumnSpec], later_file_wins: bool = False
) -> list[Series]:
    """Return a series for each of these specs that has rows, or for each part of a sum."""
    by_signal: dict[str, list[ColumnRows]] = defaultdict(list)
    for spec in specs:
        for (given, _), part in gathered.columns.items():
            if given == spec:
                note_repeats(part, gathered.origins, later_file_wins)
                by_signal[spec.signal].append(part)
    paths = list(dict.fromkeys(origin.path for origin in gathered.origins))
    return [
        _finished(group, paths)
        for signal, parts in by_signal.items()
        for group in ([parts] if _are_tariffs(signal, parts) else [[part] for part in parts])
    ]


def _are_tariffs(signal: str, parts: list[ColumnRows]) -> bool:
    """Return whether these columns take turns, as tariffs do.

    An empty cell beside a filled one is then no gap.
    """
    if signal not in (units.ENERGY, units.POWER) or len(parts) < 2:
        return False
    rows = shared = turns = 0
    last = np.empty(0, dtype=int)
    days: set[float] = set()
    for time_s, *values in side_by_side([part.rows for part in parts]):
        filled = ~np.isnan(values)
        alone = np.concatenate([last, filled.argmax(axis=0)[filled.sum(axis=0) == 1]])
        rows += filled.any(axis=0).sum()
        shared += (filled.sum(axis=0) > 1).sum()
        turns += int(np.count_nonzero(np.diff(alone)))
        last = alone[-1:]
        days.update(np.unique(time_s // DAY_S))
    if signal == units.POWER and turns > min(_MOST_TARIFF_CHANGES * len(days), rows / 3):
        return False
    return turns > 0 and shared <= min(turns, rows / 10)  # One row may straddle each change.


def _finished(group: list[ColumnRows], paths: Sequence[Path]) -> Series:
    """Return one series from a column, or from the columns of several tariffs."""
    first = group[0].series
    chunks: Callable[[], Iterator[SeriesChunk]] = partial(_chunks, [each.rows for each in group])
    if group[0].rows.in_memory:
        chunks = list(chunks()).__iter__
    for other in group[1:]:
        for cause, times_s in other.series.faults.items():
            first.faults[cause] += times_s
    name = " + ".join(dict.fromkeys(each.series.spec.column for each in group))
    empty, total = np.sum(
        [(0, 0), *((np.isnan(values).sum(), len(values)) for _, values in chunks())], axis=0
    )
    if empty == total:
        raise InputFileError(f"{', '.join(map(str, paths))} has no values in column {name!r}")
    return replace(
        first,
        spec=replace(first.spec, column=name),
        chunks=chunks,
        skipped=first.skipped + Counter({"without a value": int(empty)}),
        notes=[note for each in group for note in each.series.notes],
    )


def _chunks(columns: list[SortedRows]) -> Iterator[SeriesChunk]:
    for time_s, *values in side_by_side(columns):
        if len(values) > 1:
            values = [np.where(np.isnan(values).all(axis=0), np.nan, np.nansum(values, 0))]
        yield SeriesChunk(time_s, values[0])
