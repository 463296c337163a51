"""Reads the operator's own tables: what each feeder can carry, and which pump is on which."""

import math
import re
from collections.abc import Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from heatcast.core.errors import InputFileError
from heatcast.core.feeder_names import feeder_key
from heatcast.core.plural import first_few
from heatcast.core.units import NO_VALUE_WORDS, POWER
from heatcast.operator.grid.assets import COLUMNS, RATING_COLUMNS, Asset, read_assets
from heatcast.operator.grid.footers import footer_lines
from heatcast.operator.grid.other_load import (
    LOAD_COLUMNS,
    OtherLoad,
    SummedLoad,
    read_other_load,
    summed,
)
from heatcast.operator.grid.tree import Tree
from heatcast.operator.grid.unused_columns import doubts_about_unused
from heatcast.operator.views.feeder import Doubt
from heatcast.tables.base.names import stated_unit
from heatcast.tables.base.table import Table
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.columns.numbers import read_numbers
from heatcast.tables.formats.opening import open_table
from heatcast.weather.place import Point, checked_elevation, checked_point

_CAPACITY_COLUMNS = (*COLUMNS, *Point._fields)
_PUMP_COLUMNS = ("pump_id", "pump", "device_id")  # the last is a dataset's word
_LARGEST_FEEDER_KW = 20_000  # at 20 kV; a larger figure is more likely in W
_LARGEST_PARENT = 200  # times the capacities below it, which may be only a few of its feeders
# People write these for pumps without an id, and spreadsheets round long ids to the last form.
_PLACEHOLDER = re.compile(r"[\W0x]*|tb[ad]|new|neu|planned|geplant|pending|\d[.,]?\d*e\+\d+")


@dataclass(frozen=True)
class Grid:
    """Holds the operator's tables. All but `feeders` are by `feeder_key`.

    What a dictionary lacks is unknown.
    """

    assets: dict[str, Asset] = field(default_factory=dict)  # even those with a blank capacity
    capacities_kw: dict[str, float] = field(default_factory=dict)
    other_loads: dict[str, float | OtherLoad] = field(default_factory=dict)  # kW, or by the hour
    feeders: dict[str, str] = field(default_factory=dict)  # by pump id; blank if none is given
    names: dict[str, str] = field(default_factory=dict)  # the operator's spelling
    doubts: list[Doubt] = field(default_factory=list)  # these hold for every feeder
    load_doubts: dict[str, list[Doubt]] = field(default_factory=dict)  # about other load
    capacity_doubts: dict[str, Doubt] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # about rows that were left out
    assumed_empty: set[str] = field(default_factory=set)  # No table has a column for their load.

    @property
    def listed(self) -> Set[str]:
        """Return the keys of all in the capacities file."""
        return self.assets.keys()

    @cached_property
    def tree(self) -> Tree:
        return Tree({key: asset.parent for key, asset in self.assets.items() if asset.parent})

    @cached_property
    def listed_spellings(self) -> dict[str, list[str]]:
        """Return the ids in `feeders` by their case-folded form."""
        found: dict[str, list[str]] = {}
        for pump_id in self.feeders:
            found.setdefault(pump_id.casefold(), []).append(pump_id)
        return found

    def load_sources(self, key: str) -> list[str]:
        """Return the assets whose own other loads make up this one's.

        That is itself if it has one or has no children, and otherwise its children's sources.
        """
        has_own = self.other_loads.__contains__
        below = self.tree.subtree(key, stop_at=has_own)
        return [each for each in below if has_own(each) or each not in self.tree.children]

    def other_load(self, key: str) -> float | OtherLoad | SummedLoad | None:
        """Return an asset's other load: its own, or else its children's. None if it is unknown."""
        sources = self.load_sources(key)
        if all(each in self.other_loads for each in sources):
            return summed([self.other_loads[each] for each in sources])
        return None if key in self.capacities_kw or key in self.tree.children else 0.0

    def homes(self, key: str) -> int | None:
        """Return an asset's homes: its own, or else its children's. None if that is unknown."""
        if key in self.assets and (own := self.assets[key].homes) is not None:
            return own
        below = list(map(self.homes, self.tree.children.get(key, ())))
        return sum(filter(None, below)) if below and None not in below else None

    def doubts_about(self, key: str) -> list[Doubt]:
        """Return the doubts about an asset's capacity, and about the other load that it counts."""
        found = [self.capacity_doubts[key]] if key in self.capacity_doubts else []
        below: dict[str, dict[str, float]] = {}  # the kW by text and by asset
        for each in self.tree.subtree(key, stop_at=self.other_loads.__contains__)[1:]:
            for doubt in self.load_doubts.get(each, ()):
                below.setdefault(doubt.text, {})[self.names[each]] = doubt.kw
        for text, kw in below.items():
            found.append(Doubt(f"Below it, on {first_few(list(kw))}: {text}", sum(kw.values())))
        return [*self.doubts, *self.load_doubts.get(key, ()), *found]

    def add_doubt(self, key: str, doubt: Doubt) -> None:
        """Note a doubt about one feeder's other load, unless it hides nothing."""
        if doubt.kw > 0:
            self.load_doubts.setdefault(key, []).append(doubt)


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
            headers = (["feeder", name] for name in RATING_COLUMNS)
            table = open_table(self.capacities, *headers, encoding=self.encoding, whole=True)
            _read_capacities(table, grid, zero_if_absent=self.other_load is None)
        if self.feeders is not None:
            choices = ([name, "feeder"] for name in _PUMP_COLUMNS)
            _read_feeders(open_table(self.feeders, *choices, encoding=self.encoding), grid)
        if self.other_load is not None:
            table = open_table(
                self.other_load, LOAD_COLUMNS, streamed=True, encoding=self.encoding, whole=True
            )
            _read_hourly_loads(table, grid)
        _doubt_parents_loads(grid)
        return grid


def _read_capacities(table: Table, grid: Grid, zero_if_absent: bool) -> None:
    """Add the table's capacities and other loads to `grid`.

    With `zero_if_absent`, a table without other load gives the capacities that are left for pumps.
    """
    assets, totals = read_assets(table)
    grid.assets.update(assets)
    _note_left_out(table, totals, grid)
    is_zero = zero_if_absent and not table.has("other_load_kw")
    for key, asset in assets.items():
        if asset.capacity_kw is not None:
            grid.capacities_kw[key] = asset.capacity_kw
        elif key not in grid.tree:
            continue  # Its capacity is unknown, and nothing else depends on it.
        grid.names[key] = asset.name
        if is_zero or asset.other_load_kw is not None:
            grid.other_loads[key] = asset.other_load_kw or 0.0
    grid.assumed_empty.update(grid.other_loads if is_zero else ())
    used = [table.index(name) for name in _CAPACITY_COLUMNS if table.has(name)]
    for key, doubt in doubts_about_unused(table, used, grid.capacities_kw):
        grid.add_doubt(key, doubt)
    _doubt_unit(table, grid)


def _note_left_out(table: Table, labels: list[str], grid: Grid) -> None:
    if labels:
        grid.notes.append(
            f"Rows of {table.path.name} left out as totals or footnotes: {first_few(labels)}"
        )


def _doubt_unit(table: Table, grid: Grid) -> None:
    """Doubt the capacities that are too large for their unit."""
    titles = [table.header[table.index(name)] for name in RATING_COLUMNS if table.has(name)]
    if table.has("capacity_mva") or {stated_unit(title, POWER) for title in titles} - {"kW", None}:
        return
    text = (
        "Its capacity is so large that it may be in W or VA. If it is not, give the capacities in "
        "a column capacity_mw or capacity_mva."
    )
    for key, kw in grid.capacities_kw.items():
        if kw > _LARGEST_FEEDER_KW:
            below_kw = (grid.capacities_kw.get(each, 0) for each in grid.tree.subtree(key))
            if kw > _LARGEST_PARENT * sum(each for each in below_kw if each <= _LARGEST_FEEDER_KW):
                grid.capacity_doubts[key] = Doubt(text, kw - kw / 1000)


def _doubt_parents_loads(grid: Grid) -> None:
    """Doubt a parent's own other load if one asset below it alone has more."""

    def highest_kw(key: str) -> float:
        load = grid.other_loads.get(key, 0.0)
        return load.highest_kw if isinstance(load, OtherLoad) else load

    for key in grid.tree.children.keys() & grid.other_loads.keys():
        largest = max(grid.tree.subtree(key), key=highest_kw)
        if largest != key:
            text = (
                f"Its other load is less than that of {grid.names[largest]}, which is below it. "
                "Give all that it carries besides pumps, or leave it blank."
            )
            below = (grid.load_sources(child) for child in grid.tree.children[key])
            below_kw = sum(highest_kw(each) for sources in below for each in sources)
            grid.add_doubt(key, Doubt(text, max(below_kw, highest_kw(largest)) - highest_kw(key)))


def _read_hourly_loads(table: Table, grid: Grid) -> None:
    """Put the table's loads in place of the capacities' numbers, and add the doubts about them."""
    file_name = table.path.name
    loads, used = read_other_load(table)
    for key, doubt in doubts_about_unused(table, used, grid.capacities_kw):
        grid.add_doubt(key, doubt)
    stated_kw = {key: kw for key, kw in grid.other_loads.items() if isinstance(kw, float)}
    for key, load in loads.items():
        grid.other_loads[key] = load
        grid.names.setdefault(key, load.name)
        text = f"{file_name} has several rows for one time. Add them up, or remove the repeats."
        grid.add_doubt(key, Doubt(text, load.repeated_kw))
        if key not in stated_kw and not load.highest_kw:
            text = (
                f"Its load in {file_name} is all zero. If that is true, give it an other_load_kw "
                "of 0 in the capacities."
            )
            grid.add_doubt(key, Doubt(text, math.inf))
        elif key in stated_kw and load.highest_kw <= stated_kw[key] / 2:
            text = (
                f"Its load in {file_name} never passes half of its other_load_kw in the "
                "capacities. Correct the one that is wrong."
            )
            grid.add_doubt(key, Doubt(text, stated_kw[key] - load.highest_kw))
    _doubt_unlisted_loads(file_name, loads, stated_kw, grid)


def _doubt_unlisted_loads(
    file_name: str, loads: dict[str, OtherLoad], stated_kw: dict[str, float], grid: Grid
) -> None:
    """Doubt the feeders to which a load under an unlisted name may belong.

    Those are the ones with nearly that name, and the ones without rows of their own.
    """
    unlisted = [load for key, load in loads.items() if key not in grid.listed]
    unlisted.sort(key=lambda load: load.highest_kw)
    by_letters = {_letters(load.name): load for load in unlisted}
    for key in grid.capacities_kw if unlisted else ():
        if load := by_letters.get(_letters(key), None if key in loads else unlisted[-1]):
            text = (
                f"The load of {load.name!r} in {file_name} is on no listed feeder, and may be this "
                "one's. Correct the name, or list it, even with a blank capacity."
            )
            counted_kw = 0 if key in loads else stated_kw.get(key, 0)
            grid.add_doubt(key, Doubt(text, load.highest_kw - counted_kw))


def _letters(name: str) -> str:
    """Return a feeder's name without spaces, punctuation and leading zeros."""
    return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", feeder_key(name))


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
    rows = [(*pump, cell) for pump, (_, cell) in zip(pumps, table.cells("feeder"), strict=True)]
    footers = footer_lines(rows, grid.listed)
    _note_left_out(table, list(footers.values()), grid)
    for line, pump_id, cell in (row for row in rows if row[0] not in footers):
        # Without a name, such as where a lookup failed, the feeder that the gateway names applies.
        name = (
            ""
            if cell.casefold() in NO_VALUE_WORDS and feeder_key(cell) not in grid.listed
            else cell
        )
        if not pump_id:
            if name:
                raise InputFileError(f"{path}, line {line}: the pump has no id")
            continue
        folded = pump_id.casefold()
        if pump_id in grid.feeders and (folded in NO_VALUE_WORDS or _PLACEHOLDER.fullmatch(folded)):
            raise InputFileError(
                f"{path}, line {line}: {pump_id!r} stands for several pumps. Give each its own id"
            )
        grid.feeders[pump_id] = grid.feeders.get(pump_id) or name
        if name:
            if feeder_key(grid.feeders[pump_id]) != feeder_key(name):
                raise InputFileError(f"{path}, line {line}: pump {pump_id!r} is on two feeders")
            grid.names.setdefault(feeder_key(name), name)
