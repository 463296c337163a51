"""Reads a source's cells as times and numbers, a block of rows at a time."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from heatcast.core import units
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import offsets_s
from heatcast.readings.limits import tolerated
from heatcast.readings.read.declared_units import refuse_mixed_units, unit_column
from heatcast.readings.read.sources import Column, ReadOptions, Source
from heatcast.readings.series import ColumnSpec
from heatcast.tables.base.table import Chunk

# A block is an array with these rows, and then one for each column. A value is NaN where its cell
# is empty, and infinite where it is unreadable.
CLOCK, OFFSET, LINE, VALUES = 0, 1, 2, slice(3, None)


class Origin(NamedTuple):
    """Holds what is still needed of a source once its cells are read. It is small."""

    path: Path
    header: tuple[str, ...]
    time_title: str
    columns: list[tuple[ColumnSpec, ColumnSpec]]  # each as it was given, and with its unit settled
    stamps_end: bool
    from_home_assistant: bool
    part: str
    problems: dict[int, str]  # the first unreadable cell of each column, by its line
    reopen: Callable[[], Source] | None  # for explaining a fault

    def sizes(self, block: Floats) -> Floats:
        """Return each row's largest value of electricity, or without such a column, of any."""
        electric = [given.signal in units.ELECTRIC_SIGNALS for given, _ in self.columns]
        values = np.abs(block[VALUES][electric] if any(electric) else block[VALUES])
        return np.asarray(np.fmax.reduce(np.where(np.isinf(values), np.nan, values)))


def origin_of(source: Source, reopen: Callable[[], Source] | None) -> Origin:
    table = source.timed.table
    return Origin(
        table.path,
        tuple(table.header),
        source.timed.times.title,
        [(column.given, column.settled) for column in source.columns],
        source.stamps_end,
        source.from_home_assistant,
        source.part,
        {},
        reopen,
    )


def read_blocks(
    source: Source, origin: Origin, options: ReadOptions, least_rows: int = 1
) -> Iterator[tuple[Chunk, Floats]]:
    """Yield each block with its cells, which include those of `options.id_column`.

    Raises InputFileError if many times are unreadable.
    """
    table, times = source.timed.table, source.timed.times
    numbers = [column.numbers for column in source.columns]
    beside = (unit_column(table, each.index) for each in numbers)
    seen_units: dict[int, set[str]] = {index: set() for index in beside if index is not None}
    ids = [table.index(options.id_column)] if options.id_column else []
    wanted = {times.index, *(each.index for each in numbers), *seen_units, *ids}
    rows = 0
    for chunk in _joined(table.chunks(wanted), least_rows):
        for index, seen in seen_units.items():
            seen.update(chunk.cells[index])
            if not options.trust_units:
                refuse_mixed_units(table, index, seen)
        values = [_values(column, chunk) for column in source.columns]
        block = np.array([*times.read(chunk), chunk.lines, *values], dtype=float)
        if options.ignore_offsets:
            block[OFFSET] = np.nan
        elif options.zone_is_given:
            _refuse_other_offsets(block, origin, options)
        rows += 1 + int(np.count_nonzero(np.diff(block[LINE])))  # A wide line gives many rows.
        for reader in (times, *numbers):
            if reader.first_problem:
                origin.problems.setdefault(reader.first_problem_line, reader.first_problem)
        yield chunk, block
    if times.unreadable > tolerated(rows):
        raise InputFileError(
            f"{times.first_problem} ({counted(times.unreadable, 'row is', 'rows are')} like that)"
        )


def _joined(chunks: Iterator[Chunk], least_rows: int) -> Iterator[Chunk]:
    lines: list[int] = []
    cells: dict[int, list[str]] = {}
    for chunk in chunks:
        lines += chunk.lines
        for index, texts in chunk.cells.items():
            cells.setdefault(index, []).extend(texts)
        if len(lines) >= least_rows:
            yield Chunk(lines, cells)
            lines, cells = [], {}
    if lines:
        yield Chunk(lines, cells)


def _values(column: Column, chunk: Chunk) -> Floats:
    values = column.numbers.read(chunk) * column.conversion.factor + column.conversion.offset
    texts = chunk.cells[column.numbers.index]
    empty = np.flatnonzero(np.isnan(values)).tolist() if column.numbers.unreadable else []
    values[[row for row in empty if texts[row].casefold() not in units.NO_VALUE_WORDS]] = math.inf
    return values


def _refuse_other_offsets(block: Floats, origin: Origin, options: ReadOptions) -> None:
    """Raise InputFileError if all of the times have an offset, and `--timezone` has another."""
    dated = block[:, block[CLOCK] > 0]
    if not dated.size or np.isnan(dated[OFFSET]).any():
        return
    for clock_s, offset_s, line, *_ in dated[:, :: dated.shape[1] // 8 + 1].T.tolist():
        if offset_s not in offsets_s(clock_s, options.zone):
            raise InputFileError(
                f"{origin.path}, line {line:.0f}: the time is in UTC{offset_s / 3600:+g}, but "
                f"--timezone says {options.zone}. Leave the option out, or if the file's times are "
                "really local ones, add --ignore-offsets"
            )
