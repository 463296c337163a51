"""Works out, from a file and the options, which rows and columns hold which series."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from heatcast.core import units
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.timestamps import DateOrder
from heatcast.readings.read.declared_units import column_unit, refuse_contradicted_times
from heatcast.readings.series import ColumnSpec
from heatcast.tables.base.names import Stamps, column_key
from heatcast.tables.base.table import Table
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.columns.numbers import DecimalMark, NumberReader
from heatcast.tables.formats.header import ALL_TIMES_OF_DAY
from heatcast.tables.formats.opening import open_table
from heatcast.tables.time.find_times import Timed, find_times

_HOME_ASSISTANT_COLUMNS = ("entity_id", "state", "last_changed")
_LISTED = 30  # A message lists this many of a column's values.


@dataclass(frozen=True)
class ReadOptions:
    """Holds what the options say of the files. What is None is worked out from each file."""

    zone: ZoneInfo
    zone_is_given: bool = False  # Otherwise the zone is the pump's.
    ignore_offsets: bool = False  # The times are then local, whatever the file says.
    id_column: str | None = None  # It names each row's device.
    encoding: str = DEFAULT_ENCODING
    time_column: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    stamps: Stamps | None = None
    interval_s: float | None = None
    where: dict[str, list[str]] = field(default_factory=dict)  # each column's alternatives
    trust_units: bool = False  # The options' units then win over those that the files declare.
    summed: bool = False  # Files, and alternatives of `where`, are then parts of one sum.


class Column(NamedTuple):
    """Describes a column that is to be imported."""

    given: ColumnSpec
    settled: ColumnSpec  # with the unit that the file or the option gives
    numbers: NumberReader
    conversion: units.Conversion


class Source(NamedTuple):
    """Holds rows of one file, with their times."""

    timed: Timed
    columns: list[Column]
    stamps_end: bool
    from_home_assistant: bool
    part: str  # in a sum, what tells it from the other parts


def parse_where(texts: Sequence[str]) -> dict[str, list[str]]:
    """Return the values that `--where COLUMN=VALUE` allows in each column."""
    found: dict[str, list[str]] = {}
    for text in texts:
        column, is_given, value = text.partition("=")
        if not (is_given and column.strip()):
            raise HeatcastError(f"--where {text}: write it as COLUMN=VALUE")
        name = next((each for each in found if column_key(each) == column_key(column)), column)
        if cell_key(value) not in map(cell_key, found.setdefault(name, [])):
            found[name].append(value)
    return found


def cell_key(text: str) -> str:
    """Return the form in which a cell is matched.

    Values match whatever their case and spacing, and also in Excel's wrapping: ="007".
    """
    return " ".join(text.removeprefix("=").strip('"').casefold().split())


def open_for(
    specs: Sequence[ColumnSpec], options: ReadOptions, needs_all: bool, path: Path
) -> Table:
    """Return the file's table, which must have every spec's column if `needs_all`, or else one."""
    names = [spec.column for spec in specs]
    others = [*filter(None, [options.time_column]), *options.where]
    singly = [] if needs_all or len(names) == 1 else [[name, *others] for name in names]
    return open_table(
        path,
        [*names, *others],
        _HOME_ASSISTANT_COLUMNS,
        *singly,
        streamed=True,
        encoding=options.encoding,
    )


def sources_in(
    table: Table, specs: Sequence[ColumnSpec], options: ReadOptions, needs_all: bool
) -> Iterator[Source]:
    """Yield the table's sources.

    Most tables are one source. A sum over `--where`, or a history of entities, has several.
    """
    for rows, values in _selections(table, options):
        part = " ".join([str(table.path), *values]) if options.summed else ""
        if all(map(table.has, _HOME_ASSISTANT_COLUMNS)):
            yield from _entities(rows, specs, options, needs_all, part)
            continue
        own = [m for m in specs if needs_all or m.column == ALL_TIMES_OF_DAY or table.has(m.column)]
        taken = [
            table.index(m.column)
            for m in own
            if m.column != ALL_TIMES_OF_DAY or table.has(m.column)
        ]
        wide = len(taken) < len(own)
        if wide and taken:
            raise HeatcastError("--column: import * by itself, and the daily columns afterwards")
        taken += [table.index(options.id_column)] if options.id_column else []
        timed = find_times(rows, taken, options.time_column, options.zone, options.date_order, wide)
        yield _source(timed, [(m, m.column) for m in own], options, False, part)


def _selections(table: Table, options: ReadOptions) -> Iterator[tuple[Table, list[str]]]:
    """Yield the rows that `--where` keeps: together, or for a sum, one alternative at a time."""
    alternatives = [
        [[value] for value in values] if options.summed else [values]
        for values in options.where.values()
    ]
    for chosen in product(*alternatives):
        rows = table
        for name, values in zip(options.where, chosen, strict=True):
            kept = _with_any_of(rows, name, values)
            if not any(kept.samples):
                raise InputFileError(
                    f"{table.path} has no row with {' or '.join(map(repr, values))} in column "
                    f"{name!r}, which holds {', '.join(_values(rows, name)) or 'nothing'}"
                )
            rows = kept
        yield rows, [value for values in chosen for value in values]


def _with_any_of(table: Table, name: str, values: Sequence[str]) -> Table:
    keys = set(map(cell_key, values))
    return table.where(table.index(name), lambda text: cell_key(text) in keys)


def _values(table: Table, name: str) -> list[str]:
    """Return the first few different values in a column."""
    found: dict[str, None] = {}
    for _, text in table.cells(name):
        if len(found) == _LISTED:
            break
        found[text] = None
    return sorted(filter(None, found))


def _entities(
    table: Table, specs: Sequence[ColumnSpec], options: ReadOptions, needs_all: bool, part: str
) -> Iterator[Source]:
    """Yield a source for each chosen entity in Home Assistant's history download.

    That has a row for each change of each entity.
    """
    found = False
    for spec in specs:
        rows = _with_any_of(table, "entity_id", [spec.column])
        if column_key(spec.column) == "state" and len(_values(table, "entity_id")) == 1:
            rows = table
        if any(rows.samples):
            found = True
            timed = find_times(rows, [], "last_changed", options.zone, options.date_order)
            yield _source(timed, [(spec, "state")], options, True, part)
        elif needs_all or (spec is specs[-1] and not found):
            raise InputFileError(
                f"{table.path} is a Home Assistant history; in --column, name one of its "
                f"entities: {', '.join(_values(table, 'entity_id'))}"
            )


def _source(
    timed: Timed,
    named: list[tuple[ColumnSpec, str]],
    options: ReadOptions,
    from_home_assistant: bool,
    part: str,
) -> Source:
    zone = options.zone if options.zone_is_given and not options.ignore_offsets else None
    refuse_contradicted_times(timed, zone, options.stamps)
    columns: list[Column] = []
    for spec, name in named:
        index = timed.table.index(name)
        if any((c.numbers.index, c.given.signal) == (index, spec.signal) for c in columns):
            raise HeatcastError("the same --column is given twice, which would count it twice")
        unit = column_unit(timed.table, index, spec, options.trust_units)
        numbers = NumberReader(timed.table, index, options.decimal)
        conversion = units.scaled_conversion(spec.signal, unit)
        columns.append(Column(spec, replace(spec, unit=unit), numbers, conversion))
    stamps_end = not timed.spans and (options.stamps or timed.stamps) == "end"
    return Source(timed, columns, stamps_end, from_home_assistant, part)
