"""Reads a column as numbers. Its decimal mark is settled once, from all of its cells."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np

from heatcast.core import units
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.tables.base.names import stated_unit
from heatcast.tables.base.table import CellReader, Chunk, Table

DecimalMark = Literal["point", "comma"]

_ENOUGH_POINTS = 10_000  # These spare a pass over a long file of numbers like 512.345.
_SPACERS = str.maketrans("\u2212", "-", " '\u2019\u00a0\u202f")
_SPELLED = {
    "point": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?"),
    "comma": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?"),
}
_TO_PLAIN = {"point": str.maketrans("", "", ","), "comma": str.maketrans(",", ".", ".")}
_PLAIN = {"point": re.compile(r"[-0-9.;]*"), "comma": re.compile(r"[-0-9,;]*")}


class NumberReader(CellReader):
    def __init__(self, table: Table, index: int, mark: DecimalMark | None = None) -> None:
        super().__init__(table, index)
        self._mark = mark

    def read(self, chunk: Chunk) -> Floats:
        """Return the chunk's values as written, with NaN where a cell is empty or unreadable."""
        texts = chunk.cells[self.index]
        joined = ";".join(texts)
        if self._mark is None and ("," in joined or "." in joined):
            self._mark = decimal_mark(self.table, self.index)
        mark = self._mark or "point"
        if _PLAIN[mark].fullmatch(joined):
            with suppress(ValueError):  # Plain numbers, the usual case, are read all at once.
                cells = joined.replace(",", ".").split(";")
                values = np.array(
                    [cell or "nan" for cell in cells] if "" in cells else cells, float
                )
                if len(values) == len(texts) and not np.isinf(values).any():
                    return values
        kind = f"a number with a decimal {mark} and no unit"
        return self._each(chunk.lines, texts, lambda text: parse_number(text, mark), kind)

    def read_all(self) -> Floats:
        return np.concatenate([[], *map(self.read, self.table.chunks([self.index]))])


def read_numbers(table: Table, name: str, mark: DecimalMark | None = None) -> Floats:
    """Return a column's numbers, NaN where empty. Raises InputFileError for an unreadable cell."""
    reader = NumberReader(table, table.index(name), mark)
    values = reader.read_all()
    reader.refuse_unreadable()
    return values


def read_quantity(table: Table, name: str, signal: str) -> Floats:
    """Return a column's numbers in kW, kWh or °C, whatever unit or divisor the file gives it."""
    return in_standard_unit(read_numbers(table, name), table, table.index(name), signal)


def in_standard_unit(values: Floats, table: Table, index: int, signal: str) -> Floats:
    """Convert a column's values to kW, kWh or °C, if the file states another unit or a divisor."""
    unit = stated_unit(table.header[index], signal)
    factor, offset = units.scaled_conversion(signal, unit) if unit else (1, 0)
    scaled = values * (factor / table.divisors.get(index, 1))
    # Adding zero would change a -0.0, and so a checksum.
    return scaled + offset if offset else scaled


@lru_cache(maxsize=4096)  # Values repeat a lot.
def parse_number(text: str, mark: DecimalMark) -> float:
    """Read a finite number that may have thousands marks, or raise ValueError."""
    text = text.translate(_SPACERS)
    if not _SPELLED[mark].fullmatch(text):
        raise ValueError
    value = float(text.translate(_TO_PLAIN[mark]))
    if not math.isfinite(value):
        raise ValueError
    return value


def decimal_mark(table: Table, index: int) -> DecimalMark:
    """Return a column's decimal mark, from the first cell that can be read only one way.

    Raises InputFileError if the column is ambiguous.
    """
    ambiguous, points = "", 0
    for line, cell in table.cells_at(index):
        if "," not in cell and "." not in cell:
            continue
        text = cell.translate(_SPACERS)
        as_point, as_comma = (bool(pattern.fullmatch(text)) for pattern in _SPELLED.values())
        if as_point != as_comma:
            return "point" if as_point else "comma"
        # Where commas separate the cells, a point is a decimal point.
        if as_point and not ("." in text and table.separator in (",", None)):
            ambiguous = ambiguous or f"line {line}: {cell!r}"
        elif as_point and (points := points + 1) > _ENOUGH_POINTS:
            break
    if ambiguous:
        raise InputFileError(
            f"{table.path}, {ambiguous} in column {table.header[index]!r} may have decimals or "
            "thousands. Save it without a thousands mark (`heatcast import` also takes --decimal "
            "point or comma)"
        )
    return "point"
