"""Opens an export, and finds out which device each of its rows belongs to."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path

from heatcast.core import units
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.readings.read.sources import ReadOptions, open_for
from heatcast.readings.series import ColumnSpec
from heatcast.tables.base.names import column_key, stated_unit
from heatcast.tables.base.table import Chunk, Table, columns_named
from heatcast.tables.columns.times import is_time

IN_FILE_NAME, IN_HEADER = "@file", "@header"
_EACH_DEVICE = "*"
_SMALL_BYTES = 2**16
_NUMBER = re.compile(r"[-+\u2212]?[\d.,' ]*\d([eE][-+]?\d+)?")
_OF_TIME = re.compile(r"(?i)(hour|he\b|stunde|uur|heure|hora|period|time|date|datum|zeit)")
_WORDS = re.compile(r"\d+|[^\W\d_]+|.")
_TRAILING_UNIT = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


class IdSource:
    """Finds the ids where `--id` says they are. `listed` are those in devices.csv."""

    def __init__(self, source: str, listed: Collection[str]) -> None:
        if source.startswith("@") and source not in (IN_FILE_NAME, IN_HEADER):
            raise HeatcastError(f"--id: give a column's name, {IN_FILE_NAME} or {IN_HEADER}")
        self._source = source
        self._listed = {_key(device_id): device_id for device_id in listed}

    def open(
        self, path: Path, specs: Sequence[ColumnSpec], options: ReadOptions, needs_all: bool
    ) -> tuple[Table, ReadOptions, str]:
        """Return the table, the options with any `id_column`, and without one the file's id."""
        if self._source == IN_HEADER:
            shared = [spec for spec in specs if spec.column != _EACH_DEVICE]
            if len(shared) != len(specs) - 1:
                raise HeatcastError(f"--id {IN_HEADER} needs one --column '*=SIGNAL:UNIT'")
            table = self._melted(open_for(shared, options, True, path), shared, options)
            return table, replace(options, id_column=f"#{len(table.header) - 2}"), ""
        table = open_for(specs, options, needs_all, path)
        if (
            path.stat().st_size < _SMALL_BYTES and path.suffix.lower() == ".csv"
        ):  # Its first rows are read several times.
            table = table.in_memory()
        if self._source == IN_FILE_NAME:
            return table, options, self._in_name(path)
        # Where a title line was taken for the header, its key stands above the times.
        cells = table.samples[table.index(self._source)][:1] if table.has(self._source) else None
        if cells is not None and not any(is_time(c) and not c.isdigit() for c in cells):
            return table, replace(options, id_column=self._source), ""
        for key, value in table.title_values():
            if column_key(key) == column_key(self._source):
                return table, options, value
        raise InputFileError(
            f"{path} has neither a column nor a title line {self._source!r} for --id; its columns "
            f"are {', '.join(table.header)[:500]}"
        )

    def _in_name(self, path: Path) -> str:
        """Return the listed id in the file's or its folder's name. With no list, take the name."""
        if not self._listed:
            return Path(path.name.removesuffix(".gz")).stem
        for name in (path.name, path.absolute().parent.name):
            if found := self._listed_in(name):
                if len(found) > 1:
                    raise InputFileError(f"{path} names the devices {' and '.join(found)}")
                return found[0]
        raise InputFileError(f"{path}: its name holds no id that devices.csv lists")

    def _listed_in(self, name: str) -> list[str]:
        """Return the ids that a name holds as whole words or numbers, outside any longer id."""
        name = _key(name)
        edges = [0, *(word.end() for word in _WORDS.finditer(name))]
        spans = [(a, b) for a, b in combinations(edges, 2) if name[a:b] in self._listed]
        outer = [(a, b) for a, b in spans if sum(c <= a and b <= d for c, d in spans) == 1]
        return sorted({self._listed[name[a:b]] for a, b in outer})

    def _melted(self, table: Table, shared: Sequence[ColumnSpec], options: ReadOptions) -> Table:
        """Turn a column for each device into rows, with the columns of id, value and unit last."""
        names = [
            *(spec.column for spec in shared),
            *options.where,
            *filter(None, [options.time_column]),
        ]
        named = {index for name in names for index in columns_named(table.header, name)}
        _, first = next(table.chunks(range(len(table.header))), Chunk([], {}))
        if not first:
            raise InputFileError(f"{table.path} has no rows under its header")
        # Only in the first column does a plain number pass for a time.
        named |= {0} if is_time(first[0][-1]) else set()
        ids = {}
        for index, title in enumerate(table.header):
            device_id = _TRAILING_UNIT.sub("", title)
            listed = self._listed.get(_key(title)) or self._listed.get(_key(device_id))
            if index not in named and (listed or _holds_readings(title, first[index])):
                ids[index] = listed or device_id
        kept = [index for index in range(len(table.header)) if index not in ids]
        unit = _common_unit(table, ids)

        def chunks(wanted: Collection[int]) -> Iterator[Chunk]:
            own = {place: index for place, index in enumerate(kept) if place in wanted}
            for lines, cells in table.chunks({*own.values(), *ids}):
                for index, device_id in ids.items():
                    new = [[device_id] * len(lines), cells[index], [unit] * len(lines)]
                    same = {place: cells[each] for place, each in own.items()}
                    yield Chunk(lines, same | dict(enumerate(new, len(kept))))

        header = [*(table.header[index] for index in kept), "device", _EACH_DEVICE, "unit"]
        return replace(table, header=header, chunks=chunks, divisors={}, top=())


def _key(text: str) -> str:
    """Return the form in which ids are found in names. macOS stores accents in another way."""
    return unicodedata.normalize("NFC", text).casefold()


def _holds_readings(title: str, cells: list[str]) -> bool:
    """Return whether a column's first cells are numbers or empty, and no part of the times."""
    filled = [cell for cell in cells if cell.casefold() not in units.NO_VALUE_WORDS]
    has_numbers = any(_NUMBER.fullmatch(cell) and cell.count(".") < 2 for cell in filled)
    return (has_numbers or not filled) and not _OF_TIME.match(title)


def _common_unit(table: Table, ids: dict[int, str]) -> str:
    """Return the unit that the devices' columns state, if any. Raise if their ids are unclear."""
    if not ids or not all(ids.values()) or (table.header_line == 0 and table.separator):
        raise InputFileError(f"{table.path} needs a header with an id above each device's column")
    rest = {table.header[index].removeprefix(device_id) for index, device_id in ids.items()}
    stated = chain(*((stated_unit(t, units.ENERGY), stated_unit(t, units.POWER)) for t in rest))
    if len(found := set(filter(None, stated))) > 1:
        raise InputFileError(f"{table.path} has columns in {' and '.join(sorted(found))}")
    if len(set(ids.values())) < len(ids):
        twice = next(each for each in ids.values() if list(ids.values()).count(each) > 1)
        raise InputFileError(f"{table.path} has several columns for the device {twice!r}")
    return next(iter(found), "")
