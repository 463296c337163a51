"""Reads the chosen columns of some files as series of (time, value)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from heatcast.core import units
from heatcast.core.arrays import Floats
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import DAY_S
from heatcast.readings.limits import tolerated
from heatcast.readings.read.repeats import count_repeats
from heatcast.readings.read.sorting import ROW, SortedRows, side_by_side
from heatcast.readings.read.sources import ReadOptions, Source, open_for, sources_in
from heatcast.readings.series import ColumnSpec, Series, SeriesChunk
from heatcast.tables.base.names import column_key
from heatcast.tables.columns.times import Clocks
from heatcast.tables.time.local_times import (
    near_a_change,
    refuse_absurd_times,
    signs_of_a_fixed_clock,
    to_utc,
    winter_time,
)

# Columns that take turns more often in a day are sampled in turn, and are no tariffs.
_MOST_TARIFF_CHANGES = 8


@dataclass
class _ColumnRows:
    """Holds a column's rows from all files, and its series so far."""

    rows: SortedRows
    series: Series


def read_series(
    paths: Sequence[Path],
    specs: Sequence[ColumnSpec],
    options: ReadOptions,
    scratch: IO[bytes],
    progress: Callable[[int], object] = lambda rows: None,
) -> list[Series]:
    """Return a series for each spec, or for each part of a sum. The rows are kept in `scratch`."""
    if len({(column_key(m.column), m.signal) for m in specs}) < len(specs):
        raise HeatcastError("the same --column is given twice, which would count it twice")
    if len({path.resolve() for path in paths}) < len(paths):
        raise HeatcastError("the same file is given twice")

    needs_all = len(paths) == 1
    opened = lru_cache(1)(partial(open_for, specs, options, needs_all))

    def sources() -> Iterator[Source]:
        for path in paths:
            yield from sources_in(opened(path), specs, options, needs_all)

    gatherer = _RowGatherer(options, scratch, progress)
    signs = list(map(gatherer.add, sources()))
    # One logger's files share a header and a clock, though only one of them may show a change.
    if fixed_clocks := {header for header, count in signs if count > 0}:
        scratch.truncate(0)
        gatherer = _RowGatherer(options, scratch, progress)
        for source, (header, count) in zip(sources(), signs, strict=True):
            gatherer.add(source, in_winter_time=header in fixed_clocks and count >= 0)

    by_signal: dict[str, list[_ColumnRows]] = defaultdict(list)
    for spec in specs:
        if not (parts := [each for (given, _), each in gatherer.found.items() if given == spec]):
            raise InputFileError(f"none of the files has the column {spec.column!r}")
        for part in parts:
            part.series.skipped += count_repeats(
                spec.column, part.rows, lambda number: list(sources())[number]
            )
        by_signal[spec.signal] += parts
    return [
        _finished(group, paths)
        for signal, parts in by_signal.items()
        for group in ([parts] if _are_tariffs(signal, parts) else [[part] for part in parts])
    ]


class _RowGatherer:
    """Gathers the rows of one source after another."""

    def __init__(
        self, options: ReadOptions, scratch: IO[bytes], progress: Callable[[int], object]
    ) -> None:
        self.found: dict[tuple[ColumnSpec, str], _ColumnRows] = {}
        self._options = options
        self._scratch = scratch
        self._progress = progress
        self._sources = 0

    def add(self, source: Source, in_winter_time: bool = False) -> tuple[tuple[str, ...], int]:
        """Gather the source's rows, and return its header and its `signs_of_a_fixed_clock`."""
        table, times = source.timed.table, source.timed.times
        targets = self._targets(source)
        zone: tzinfo = self._options.zone
        deferred = [np.empty((len(targets) + 3, 0))]
        rows = untimed = 0
        for chunk in table.chunks([times.index, *(each.numbers.index for each in source.columns)]):
            values = [
                each.numbers.read(chunk) * each.conversion.factor + each.conversion.offset
                for each in source.columns
            ]
            # This array's rows are the clocks, their offsets, the lines, and each column's values.
            read = np.array([*times.read(chunk), chunk.lines, *values], dtype=float)
            timed = read[:, ~np.isnan(read[0])]
            refuse_absurd_times(Clocks(*timed[:2]))
            if in_winter_time and timed.size:
                zone, in_winter_time = winter_time(zone, timed[0, 0]), False
            near = near_a_change(Clocks(*timed[:2]), zone)
            deferred.append(timed[:, near])
            self._sort(timed[:, ~near], targets, zone)
            rows += len(set(chunk.lines))  # A wide table gives many rows for one line.
            untimed += len(chunk.lines) - timed.shape[1]
            self._progress(len(chunk.lines))
        near_changes = np.concatenate(deferred, axis=1)
        self._sort(near_changes, targets, zone)
        self._sources += 1

        for column, target in zip(source.columns, targets, strict=True):
            target.series.skipped += Counter({"without a time": untimed})
            for reader in (times, column.numbers):
                if reader.unreadable > tolerated(rows):
                    raise InputFileError(
                        f"{reader.first_problem} "
                        f"({counted(reader.unreadable, 'row is', 'rows are')} like that)"
                    )
                if reader.unreadable:
                    target.series.notes.append(f"skipped, for one: {reader.first_problem}")
            if zone is not self._options.zone:
                target.series.notes.append(
                    "its times ignore the clock changes, so they were read as "
                    f"{self._options.zone}'s winter time"
                )
        size = np.fmax.reduce(np.abs(near_changes[3:]))
        return tuple(table.header), signs_of_a_fixed_clock(near_changes[0], size, zone)

    def _targets(self, source: Source) -> list[_ColumnRows]:
        targets = []
        for column in source.columns:
            # Each phase's file may repeat the same temperature, which is no part of a sum.
            part = source.part if column.given.signal in units.ELECTRIC_SIGNALS else ""
            series = Series(
                column.settled,
                lambda: iter([]),
                source.stamps_end,
                self._options.interval_s,
                from_home_assistant=source.from_home_assistant,
            )
            new = _ColumnRows(SortedRows(self._scratch), series)
            targets.append(self.found.setdefault((column.given, part), new))
            if targets[-1].series.stamps_end != source.stamps_end:
                raise InputFileError(
                    f"{source.timed.table.path} and an earlier file give different ends of their "
                    "intervals; import them one by one"
                )
        return targets

    def _sort(self, read: Floats, targets: list[_ColumnRows], zone: tzinfo) -> None:
        rows = np.empty(read.shape[1], ROW)
        rows["time_s"] = to_utc(Clocks(*read[:2]), zone)
        rows["line"], rows["source"] = read[2], self._sources
        for values, target in zip(read[3:], targets, strict=True):
            rows["value"] = values
            target.rows.add(rows)


def _are_tariffs(signal: str, parts: list[_ColumnRows]) -> bool:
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


def _finished(group: list[_ColumnRows], paths: Sequence[Path]) -> Series:
    """Return one series from a column, or from the columns of several tariffs."""
    first = group[0].series
    chunks = partial(_chunks, [each.rows for each in group])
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
        yield SeriesChunk(
            time_s, np.where(np.isnan(values).all(axis=0), np.nan, np.nansum(values, 0))
        )
