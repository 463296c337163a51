"""Reads the operator's own tables: what each feeder can carry, and which pump is on which."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from heatcast.core.errors import InputFileError
from heatcast.core.feeder_names import feeder_key
from heatcast.core.units import NO_VALUE_WORDS, POWER
from heatcast.operator.grid.other_load import LOAD_COLUMNS, MOST_KW, OtherLoad, read_other_load
from heatcast.operator.views.feeder import Doubt
from heatcast.tables.base.names import column_key, stated_unit
from heatcast.tables.base.table import Table
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.columns.numbers import read_numbers, read_quantity
from heatcast.tables.formats.opening import open_table
from heatcast.weather.place import Point, checked_elevation, checked_point

_CAPACITY_COLUMNS = ("feeder", "capacity_kw", "other_load_kw", *Point._fields)
_PUMP_COLUMNS = ("pump_id", "pump", "device_id")  # the last is a dataset's word
_NOTE = "note"  # a column whose name starts with this is known to be unused
_QUANTITY = re.compile(r"[-+\u2212]?[.,]?\d[\d.,' ]*\s*([km]?(w|va)|a|%)?", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """Holds the operator's tables. All but `feeders` are by `feeder_key`.

    What a dictionary lacks is unknown.
    """

    capacities_kw: dict[str, float] = field(default_factory=dict)
    other_loads: dict[str, float | OtherLoad] = field(default_factory=dict)  # kW, or by the hour
    feeders: dict[str, str] = field(default_factory=dict)  # by pump id
    names: dict[str, str] = field(default_factory=dict)  # the operator's spelling
    doubts: list[Doubt] = field(default_factory=list)  # these hold for every feeder
    feeder_doubts: dict[str, list[Doubt]] = field(default_factory=dict)
    # all in the capacities file, even with a blank capacity
    listed: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class GridFiles:
    """Names the files of `--capacities`, `--feeders` and `--other-load`."""

    capacities: Path | None = None
    feeders: Path | None = None
    other_load: Path | None = None
    encoding: str = DEFAULT_ENCODING

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.capacities, self.feeders, self.other_load) if path]

    def read(self) -> Grid:
        """Return the grid that the files describe. Raises InputFileError if one is faulty."""
        grid = Grid()
        if self.capacities is not None:
            table = open_table(self.capacities, ["feeder", "capacity_kw"], encoding=self.encoding)
            _read_capacities(table, grid, zero_if_absent=self.other_load is None)
        if self.feeders is not None:
            choices = ([name, "feeder"] for name in _PUMP_COLUMNS)
            _read_feeders(open_table(self.feeders, *choices, encoding=self.encoding), grid)
        if self.other_load is not None:
            table = open_table(self.other_load, LOAD_COLUMNS, streamed=True, encoding=self.encoding)
            grid.doubts.extend(
                Doubt(
                    _unused_doubt(table, index, "add them to other_load_kw and remove it"), math.inf
                )
                for index in _unused(table, LOAD_COLUMNS)
                if _is_named_as_power(table, index)
            )
            for key, load in read_other_load(table).items():
                grid.other_loads[key] = load
                grid.names.setdefault(key, load.name)
        return grid


def _read_capacities(table: Table, grid: Grid, zero_if_absent: bool) -> None:
    """Add the table's capacities and other loads to `grid`.

    With `zero_if_absent`, a table without other load gives the capacities that are left for pumps.
    """
    path = table.path
    capacity_kw = read_quantity(table, "capacity_kw", POWER).tolist()
    other_kw = [0.0 if zero_if_absent else math.nan] * len(capacity_kw)
    if table.has("other_load_kw"):
        other_kw = read_quantity(table, "other_load_kw", POWER).tolist()
    grid.doubts.extend(
        Doubt(_unused_doubt(table, index, "name it other_load_kw"), math.inf)
        for index in _unused(table, _CAPACITY_COLUMNS)
        if _is_named_as_power(table, index) or _holds_numbers(table, index)
    )
    given: dict[str, tuple[float, float | None]] = {}
    for (line, name), kw, other in zip(table.cells("feeder"), capacity_kw, other_kw, strict=True):
        grid.listed.add(feeder_key(name))
        if math.isnan(kw):
            continue  # unknown, which is not zero
        if not name:
            raise InputFileError(f"{path}, line {line}: the feeder has no name")
        if not 0 < kw < MOST_KW or other < 0 or other > MOST_KW:
            raise InputFileError(
                f"{path}, line {line}: capacity_kw must be above 0, and other_load_kw not below"
            )
        key, row = feeder_key(name), (kw, None if math.isnan(other) else other)
        if given.setdefault(key, row) != row:
            raise InputFileError(f"{path}, line {line}: feeder {name!r} has two capacities")
        grid.names.setdefault(key, name)
        grid.capacities_kw[key] = kw
        if not math.isnan(other):
            grid.other_loads[key] = other


def _unused(table: Table, names: Sequence[str]) -> list[int]:
    """Return the indices of the columns that are neither among `names` nor notes.

    To pass over one silently could give too much headroom.
    """
    used = {table.index(name) for name in names if table.has(name)}
    return [
        index
        for index, title in enumerate(table.header)
        if index not in used and not column_key(title).startswith(_NOTE)
    ]


def _is_named_as_power(table: Table, index: int) -> bool:
    return bool(stated_unit(table.header[index], POWER) and table.samples[index])


def _holds_numbers(table: Table, index: int) -> bool:
    texts = [text for _, text in table.cells_at(index) if text.casefold() not in NO_VALUE_WORDS]
    numbers = [text for text in texts if _QUANTITY.fullmatch(text) and text.count(".") < 2]
    return len(numbers) >= len(texts) / 2 > 0


def _unused_doubt(table: Table, index: int, cure: str) -> str:
    """Return the doubt that an unused column of numbers raises, with what to do about it."""
    title = table.header[index] or f"#{index + 1}"
    return (
        f"The column {title!r} of {table.path.name} holds numbers that are not used. If they are "
        f"other load, {cure}. If not, name it '{_NOTE} {title}'."
    )


def read_locations(path: Path, encoding: str = DEFAULT_ENCODING) -> dict[str, Point]:
    """Return the locations in a capacities file, by `feeder_key`.

    They come from its optional columns latitude and longitude.
    """
    table = open_table(path, ["feeder"], encoding=encoding)
    if not (table.has("latitude") or table.has("longitude")):
        return {}
    columns = []
    for name in ("latitude", "longitude"):
        # A coordinate has no thousands, so the comma in 47,375 can only be a decimal one.
        has_comma = any("," in text for _, text in table.cells(name))
        columns.append(read_numbers(table, name, "comma" if has_comma else "point").tolist())
    locations: dict[str, Point] = {}
    for (line, name), *degrees in zip(table.cells("feeder"), *columns, strict=True):
        try:
            point = checked_point(*(None if math.isnan(each) else each for each in degrees))
        except ValueError as error:
            raise InputFileError(f"{path}, line {line}: latitude and longitude: {error}") from None
        if point and not name:
            raise InputFileError(f"{path}, line {line}: the feeder has no name")
        if point and locations.setdefault(feeder_key(name), point) != point:
            raise InputFileError(f"{path}, line {line}: feeder {name!r} has two locations")
    return locations


def read_elevations(path: Path, encoding: str = DEFAULT_ENCODING) -> dict[str, float]:
    """Return the heights in a capacities file's optional column elevation_m, by `feeder_key`."""
    table = open_table(path, ["feeder"], encoding=encoding)
    if not table.has("elevation_m"):
        return {}
    elevations_m: dict[str, float] = {}
    column_m = read_numbers(table, "elevation_m").tolist()
    for (line, name), metres in zip(table.cells("feeder"), column_m, strict=True):
        if math.isnan(metres):
            continue
        if not name:
            raise InputFileError(f"{path}, line {line}: the feeder has no name")
        try:
            checked_elevation(metres)
        except ValueError as error:
            raise InputFileError(f"{path}, line {line}: elevation_m: {error}") from None
        if elevations_m.setdefault(feeder_key(name), metres) != metres:
            raise InputFileError(f"{path}, line {line}: feeder {name!r} has two heights")
    return elevations_m


def _read_feeders(table: Table, grid: Grid) -> None:
    path = table.path
    pumps = table.cells(next(filter(table.has, _PUMP_COLUMNS)))
    for (line, pump_id), (_, name) in zip(pumps, table.cells("feeder"), strict=True):
        if not name:
            continue  # the feeder that the gateway names applies
        if not pump_id:
            raise InputFileError(f"{path}, line {line}: the pump has no id")
        if feeder_key(grid.feeders.setdefault(pump_id, name)) != feeder_key(name):
            raise InputFileError(f"{path}, line {line}: pump {pump_id!r} is on two feeders")
        grid.names.setdefault(feeder_key(name), name)
