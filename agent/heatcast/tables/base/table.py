"""Defines a file's table, whatever its format: a header, and cells as text."""

import math
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.tables.base.names import column_key, same_quantity

CHUNK_CELLS = 2**11  # Larger chunks are slower, since they outgrow the processor's cache.
_MOST_CELLS = 2**18  # of a chunk of a very wide table
_SAMPLE_ROWS = 500
_NUMBERED = re.compile(r"#([1-9]\d{0,5})")
_KEY_AND_VALUE = re.compile(r"([^:=]+)[:=]\s*(.+)")

Cells = Iterator[tuple[int, str]]  # with their line numbers
NumberedRows = Iterator[tuple[int, list[str]]]  # likewise


class Chunk(NamedTuple):
    """Holds consecutive rows, at least one."""

    lines: Sequence[int]
    cells: dict[int, list[str]]  # by the column's index


Chunks = Callable[[Collection[int]], Iterator[Chunk]]  # with at least the columns asked for


@dataclass(frozen=True)
class Table:
    """Gives a file's header and cells. Cells are read anew each time, to keep memory use low."""

    path: Path
    header: list[str]
    separator: str | None  # None unless it is CSV
    chunks: Chunks
    header_line: int = 0
    divisors: dict[int, float] = field(default_factory=dict)  # what a column is to be divided by
    top: Sequence[list[str]] = ()  # the rows down to the header's

    def title_values(self) -> Iterator[tuple[str, str]]:
        """Yield each key and value in title lines such as "Meter;17" or "# Meter: 17".

        In a file without a header, the last such line has been taken for one.
        """
        for row in self.top:
            cells = [cell.strip() for cell in row if cell.strip()]
            for cell in cells:
                if match := _KEY_AND_VALUE.fullmatch(cell):
                    yield match[1], match[2]
            if len(cells) == 2 or row is not self.top[-1]:
                yield from ((key.rstrip(" :="), value) for key, value in pairwise(cells))

    def has(self, name: str) -> bool:
        return bool(columns_named(self.header, name))

    def index(self, name: str) -> int:
        """Return the index of the column with this name or number (#6), or raise InputFileError."""
        found = columns_named(self.header, name)
        if len(found) > 1:
            raise InputFileError(
                f"{self.path} has {len(found)} columns named {name!r}, which are "
                f"{' and '.join(f'#{index + 1}' for index in found)}. Rename one; "
                "`heatcast import` also takes such a number in place of the name"
            )
        if not found:
            raise InputFileError(
                f"{self.path} has no column {name!r}; its columns are {', '.join(self.header)}"
            )
        return found[0]

    def cells(self, name: str) -> Cells:
        return self.cells_at(self.index(name))

    def cells_at(self, index: int) -> Cells:
        for lines, cells in self.chunks([index]):
            yield from zip(lines, cells[index], strict=True)

    @cached_property
    def samples(self) -> list[list[str]]:
        """Return the filled cells of each column's first rows, to tell what it holds."""
        found: list[list[str]] = [[] for _ in self.header]
        rows = 0
        for lines, cells in self.chunks(range(len(self.header))):
            for index, sample in enumerate(found):
                sample.extend(filter(None, cells[index][: _SAMPLE_ROWS - rows]))
            if (rows := rows + len(lines)) >= _SAMPLE_ROWS:
                break
        return found

    def in_memory(self) -> "Table":
        """Return a copy held in memory, since a wide table is slow to read once for each column."""
        kept = [
            Chunk(lines, {index: list(map(sys.intern, texts)) for index, texts in cells.items()})
            for lines, cells in self.chunks(range(len(self.header)))
        ]
        return replace(self, chunks=lambda _: iter(kept))

    def where(self, index: int, keep: Callable[[str], bool]) -> "Table":
        """Return a table of the rows whose cell in this column passes `keep`."""

        def chunks(wanted: Collection[int]) -> Iterator[Chunk]:
            for lines, cells in self.chunks({*wanted, index}):
                if any(kept := list(map(keep, cells[index]))):
                    chosen = {each: list(compress(cells[each], kept)) for each in wanted}
                    yield Chunk(list(compress(lines, kept)), chosen)

        return replace(self, chunks=chunks)

    def with_column(self, title: str, make: Callable[..., str], *sources: int) -> "Table":
        """Return the table with a new last column, made from each row's cells in `sources`."""
        new = len(self.header)

        def chunks(wanted: Collection[int]) -> Iterator[Chunk]:
            for lines, cells in self.chunks({*wanted, *sources} - {new}):
                made = map(make, *(cells[source] for source in sources))
                yield Chunk(lines, cells | {new: list(made)} if new in wanted else cells)

        return replace(self, header=[*self.header, title], chunks=chunks)


def column_number(name: str) -> int | None:
    """Return the number in a name such as "#6", or None for any other name."""
    return int(match[1]) if (match := _NUMBERED.fullmatch(name)) else None


def columns_named(header: Sequence[str], name: str) -> list[int]:
    """Return the indices of the columns that fit a name best."""
    if number := column_number(name):
        return [number - 1] if number <= len(header) else []
    found = [i for i, title in enumerate(header) if column_key(title) == column_key(name)]
    return found or [i for i, title in enumerate(header) if same_quantity(name, title)]


def in_chunks(rows: Callable[[], NumberedRows], width: int) -> Chunks:
    """Return a function that yields the rows in chunks. Each row has at least `width` cells."""

    def chunks(wanted: Collection[int]) -> Iterator[Chunk]:
        remaining = rows()
        count = max(CHUNK_CELLS // width, min(128, _MOST_CELLS // width + 1))
        while some := list(islice(remaining, count)):
            cells = {index: [row[index].strip() for _, row in some] for index in wanted}
            yield Chunk([line for line, _ in some], cells)

    return chunks


class CellReader:
    """Reads a column a chunk at a time, and keeps count of the cells that it cannot read."""

    def __init__(self, table: Table, index: int) -> None:
        self.table = table
        self.index = index
        self.title = table.header[index]
        self.unreadable = 0  # lines
        self._last_unreadable_line = 0
        self.first_problem = ""
        self.first_problem_line = 0

    def refuse_unreadable(self) -> None:
        """Raise InputFileError if any cell was unreadable."""
        if self.unreadable:
            raise InputFileError(self.first_problem)

    def _each(
        self,
        lines: Sequence[int],
        texts: Sequence[str],
        parse: Callable[[str], object],
        kind: str,
        gap: object = math.nan,
    ) -> Floats:
        """Return each cell's value, or `gap` where it is empty or is not of this kind."""
        values = []
        for line, text in zip(lines, texts, strict=True):
            try:
                values.append(parse(text) if text else gap)
            except ValueError:
                values.append(gap)
                if text.casefold() not in NO_VALUE_WORDS:
                    self.unreadable += line != self._last_unreadable_line
                    self._last_unreadable_line = line
                    self.first_problem_line = self.first_problem_line or line
                    self.first_problem = self.first_problem or (
                        f"{self.table.path}, line {line}: {text[:40]!r} in column "
                        f"{self.title!r} is not {kind}"
                    )
        return np.array(values, dtype=float)
