"""Reads a column as numbers or times. Its spelling is settled once, from all of its cells."""

import math
import re
from array import array
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import DateOrder, date_orders, parse_time
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.files.table import Table

DecimalMark = Literal["point", "comma"]

_SPACERS = str.maketrans("\u2212", "-", " '\u2019\u00a0\u202f")
_SPELLED = {
    "point": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?"),
    "comma": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?"),
}
_TO_PLAIN = {"point": str.maketrans("", "", ","), "comma": str.maketrans(",", ".", ".")}


class Column:
    """Its values are NaN where a cell is empty or unreadable."""

    def __init__(self, table: Table, name: str, parse: Callable[[str], float], kind: str) -> None:
        values = array("d")
        self.unreadable = 0
        self.first_problem = ""
        for line, text in table.cells(name):
            try:
                values.append(parse(text))
            except ValueError:
                values.append(math.nan)
                if text.casefold() not in NO_VALUE_WORDS:
                    self.unreadable += 1
                    self.first_problem = self.first_problem or (
                        f"{table.path}, line {line}: {text[:40]!r} in column {name!r} is not {kind}"
                    )
        self.values: Floats = np.array(values)

    def strict(self) -> Floats:
        """The values, or InputFileError if any cell was unreadable."""
        if self.unreadable:
            raise InputFileError(self.first_problem)
        return self.values


class TimeColumn(Column):
    """Values are seconds since 1970: in UTC where `zoned`, and on the local clock elsewhere."""

    def __init__(self, table: Table, name: str, order: DateOrder | None) -> None:
        zoned = array("b")

        def parse(text: str) -> float:
            seconds, has_zone = parse_time(text, order)
            zoned.append(has_zone)
            return seconds

        super().__init__(table, name, parse, "a date or time")
        self.zoned: Flags = np.zeros(len(self.values), dtype=bool)
        self.zoned[~np.isnan(self.values)] = zoned


def parse_number(text: str, mark: DecimalMark) -> float:
    """Read a finite number that may have thousands marks, or raise ValueError."""
    text = text.translate(_SPACERS)
    if not _SPELLED[mark].fullmatch(text):
        raise ValueError
    value = float(text.translate(_TO_PLAIN[mark]))
    if not math.isfinite(value):
        raise ValueError
    return value


def read_numbers(table: Table, name: str, mark: DecimalMark | None = None) -> Column:
    mark = mark or decimal_mark(table, name)
    parse = lru_cache(maxsize=4096)(partial(parse_number, mark=mark))  # values repeat a lot
    return Column(table, name, parse, f"a number with a decimal {mark} and no unit")


def read_times(table: Table, name: str, order: DateOrder | None = None) -> TimeColumn:
    return TimeColumn(table, name, order or date_order(table, name))


def decimal_mark(table: Table, name: str) -> DecimalMark:
    """Go by the first cell that can be read only one way. Raises InputFileError in doubt."""
    doubt = ""
    for line, cell in table.cells(name):
        if "," not in cell and "." not in cell:
            continue
        text = cell.translate(_SPACERS)
        as_point, as_comma = (bool(pattern.fullmatch(text)) for pattern in _SPELLED.values())
        if as_point != as_comma:
            return "point" if as_point else "comma"
        # Where commas separate the cells, a point is a decimal point.
        if as_point and not ("." in text and table.separator in (",", None)):
            doubt = doubt or f"line {line}: {cell!r}"
    if doubt:
        raise InputFileError(
            f"{table.path}, {doubt} in column {name!r} may have decimals or thousands. Save it "
            "without a thousands mark (`heatcast import` also takes --decimal point or comma)"
        )
    return "point"


def date_order(table: Table, name: str) -> DateOrder | None:
    """None if no date in the column depends on it."""
    doubt = ""
    for line, text in table.cells(name):
        orders = date_orders(text)
        if len(orders) == 1:
            return orders[0]
        if orders:
            doubt = doubt or f"line {line}: {text!r}"
    if doubt:
        raise InputFileError(
            f"{table.path}, {doubt} in column {name!r} may have the day or the month first. Write "
            "dates as 2024-02-01 (`heatcast import` also takes --date-order dmy or mdy)"
        )
    return None
