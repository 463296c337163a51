"""Reads the capacities: a record for each feeder, transformer and substation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heatcast.core.errors import InputFileError
from heatcast.core.feeder_names import feeder_key
from heatcast.core.plural import first_few
from heatcast.core.units import NO_VALUE_WORDS, POWER
from heatcast.operator.grid.footers import is_total, mentions_total
from heatcast.operator.grid.other_load import MOST_KW
from heatcast.tables.base.table import Table
from heatcast.tables.columns.numbers import read_numbers, read_quantity

RATING_COLUMNS = ("capacity_kw", "capacity_kva", "capacity_mva", "capacity_a")
_IN_KW = ("capacity_kw", "other_load_kw", "no_load_loss_w", "load_loss_w")  # as they are read
_RANGES = {
    "voltage_v": (100, 1_200_000),
    "power_factor": (0.5, 1),
    "homes": (0, 10_000_000),
    "max_hot_spot_c": (60, 200),
    "no_load_loss_w": (1, 10_000_000),
    "load_loss_w": (1, 10_000_000),
}
_NUMBER_COLUMNS = (*RATING_COLUMNS, "other_load_kw", *_RANGES)
COLUMNS = ("feeder", "parent", "kind", *_NUMBER_COLUMNS)
_VOLTAGE_V, _POWER_FACTOR = 400.0, 0.95
_ONE_ROW = "Give their sum in one row"

_Row = dict[str, Any]  # the filled cells, by their column


@dataclass(frozen=True, kw_only=True)
class Asset:
    """Holds what the capacities say of one feeder, transformer or substation. None is unknown."""

    name: str
    parent: str | None = None  # a `feeder_key`
    capacity_kw: float | None = None  # the lowest of its ratings
    rating_kva: float | None = None  # as it was given, or else from `capacity_kw`
    further_rating_kw: float | None = None  # the lowest of those besides `rating_kva`
    power_factor: float = _POWER_FACTOR
    other_load_kw: float | None = None
    homes: int | None = None
    kind: str = ""  # in lower case
    max_hot_spot_c: float | None = None
    no_load_loss_w: float | None = None
    load_loss_w: float | None = None

    @property
    def is_transformer(self) -> bool:
        return self.kind == "transformer"


def read_assets(table: Table) -> tuple[dict[str, Asset], list[str]]:
    """Return the assets by `feeder_key`, and the labels of the rows of sums that were left out.

    Raises InputFileError for a faulty row, an unknown parent or a loop.
    """
    if not any(map(table.has, RATING_COLUMNS)):
        raise InputFileError(
            f"{table.path} has no column 'capacity_kw', 'capacity_kva' or 'capacity_a'; its "
            f"columns are {', '.join(table.header)}"
        )
    rows = list(_rows(table))
    parents = {feeder_key(row.get("parent")) for _, row in rows}
    names = {feeder_key(row.get("feeder")) for _, row in rows}
    merged: dict[str, _Row] = {}
    totals, start = [], 0  # where the rows since the last total start
    above: list[_Row] = []
    for line, row in rows:
        where, name = f"{table.path}, line {line}", row.get("feeder", "")
        key, parent = feeder_key(name), feeder_key(row.get("parent"))
        if not parent and key not in parents and _is_sum(row, above, start):
            totals.append(name)
            start = len(above)
            continue
        above.append(row)
        if parent not in names or not parent:
            if parent not in NO_VALUE_WORDS:
                raise InputFileError(
                    f"{where}: the parent {row['parent']!r} of {name!r} is not listed. Give it a "
                    "row of its own, or correct the name"
                )
            row.pop("parent", None)
        _check(row, where)
        if name:
            merged[key] = _joined(merged[key], row, where) if key in merged else row
    assets = {key: _asset(row) for key, row in merged.items()}
    _check_parents(assets, table.path)
    return assets, totals


def _is_sum(row: _Row, above: list[_Row], start: int) -> bool:
    """Return whether a row sums up those `above`, either all or the ones from `start` on.

    A feeder may really have such a name, so the ratings must agree.
    """
    name, ratings = row.get("feeder", ""), row.keys() & RATING_COLUMNS
    if is_total(name):
        # A sum that is out of date is still no less than its last part.
        return all(row[column] >= last.get(column, 0) for last in above[-1:] for column in ratings)
    return mentions_total(name) and any(
        len(some) > 1 and math.isclose(row[column], sum(each.get(column, 0) for each in some))
        for some in (above, above[start:])
        for column in ratings
    )


def _rows(table: Table) -> Iterator[tuple[int, _Row]]:
    """Yield each row with its line number."""
    columns: dict[str, list[Any]] = {}
    for name in filter(table.has, COLUMNS):
        if name in _IN_KW:
            factor = 1000 if name.endswith("_w") else 1
            columns[name] = (factor * read_quantity(table, name, POWER)).tolist()
        elif name in _NUMBER_COLUMNS:
            columns[name] = read_numbers(table, name).tolist()
        else:
            columns[name] = [text for _, text in table.cells(name)]
    for (line, _), *cells in zip(table.cells("feeder"), *columns.values(), strict=True):
        yield line, {name: x for name, x in zip(columns, cells, strict=True) if _is_filled(x)}


def _is_filled(cell: str | float) -> bool:
    return bool(cell) if isinstance(cell, str) else not math.isnan(cell)


def _check(row: _Row, where: str) -> None:
    """Raise InputFileError if a row lacks its name, or has a number that cannot be."""
    other_kw, ratings = row.get("other_load_kw", 0), row.keys() & RATING_COLUMNS
    if "feeder" not in row and (other_kw > 0 or ratings or "parent" in row):
        raise InputFileError(f"{where}: the feeder has no name")
    for name in sorted(ratings) or ["capacity_kw"] * ("parent" in row):
        if not (0 < row.get(name, 1) < MOST_KW and 0 <= other_kw <= MOST_KW):
            raise InputFileError(f"{where}: {name} must be above 0, and other_load_kw not below")
    for name, (lowest, highest) in _RANGES.items():
        if not lowest <= row.get(name, lowest) <= highest:
            raise InputFileError(
                f"{where}: {name} must be from {lowest:,} to {highest:,}, not {row[name]:g}"
            )
    if "max_hot_spot_c" in row and feeder_key(row.get("kind")) != "transformer":
        raise InputFileError(f"{where}: max_hot_spot_c is only for the kind transformer")
    if ("load_loss_w" in row) != ("no_load_loss_w" in row):
        raise InputFileError(f"{where}: give both load_loss_w and no_load_loss_w, or neither")
    if row.get("load_loss_w", 1) < row.get("no_load_loss_w", 1):
        raise InputFileError(f"{where}: load_loss_w must be above no_load_loss_w. Swap them")
    if row.get("homes", 0) % 1:
        raise InputFileError(f"{where}: homes must be a whole number, not {row['homes']:g}")


def _joined(first: _Row, second: _Row, where: str) -> _Row:
    """Return what two rows say of one asset. Raises InputFileError if they disagree."""
    start = f"{where}: feeder {second['feeder']!r} has"
    rated = [row for row in (first, second) if row.keys() & RATING_COLUMNS]
    others_kw = [row.get("other_load_kw") for row in (first, second)]
    if len(rated) == 2 and min(_ratings_kw(first)) != min(_ratings_kw(second)):
        raise InputFileError(f"{start} two capacities")
    if len(rated) == 2 and others_kw[0] != others_kw[1]:
        raise InputFileError(f"{start} two other loads. {_ONE_ROW}")
    main, further = (second, first) if rated == [second] else (first, second)
    if len(rated) < 2 and further.get("other_load_kw"):
        raise InputFileError(f"{start} other load in a second row. {_ONE_ROW}")
    further.pop("other_load_kw", None)
    for name in sorted(main.keys() & further.keys()):
        if feeder_key(str(main[name])) != feeder_key(str(further[name])):
            raise InputFileError(f"{start} two values of {name}")
    return further | main


def _ratings_kva(row: _Row) -> list[float]:
    kva_per_a = math.sqrt(3) * row.get("voltage_v", _VOLTAGE_V) / 1000
    factors = {"capacity_kva": 1, "capacity_mva": 1000, "capacity_a": kva_per_a}
    return [row[name] * factor for name, factor in factors.items() if name in row]


def _ratings_kw(row: _Row) -> list[float]:
    found = [round(kva * row.get("power_factor", _POWER_FACTOR), 3) for kva in _ratings_kva(row)]
    return [*found, row["capacity_kw"]] if "capacity_kw" in row else found


def _asset(row: _Row) -> Asset:
    power_factor = row.get("power_factor", _POWER_FACTOR)
    capacity_kw = min(_ratings_kw(row), default=None)
    return Asset(
        name=row["feeder"],
        parent=feeder_key(row.get("parent")) or None,
        capacity_kw=capacity_kw,
        rating_kva=next(iter(_ratings_kva(row)), capacity_kw and capacity_kw / power_factor),
        further_rating_kw=min(_ratings_kw(row)[1:], default=None),
        power_factor=power_factor,
        other_load_kw=row.get("other_load_kw"),
        homes=int(row["homes"]) if "homes" in row else None,
        kind=feeder_key(row.get("kind")),
        max_hot_spot_c=row.get("max_hot_spot_c"),
        no_load_loss_w=row.get("no_load_loss_w"),
        load_loss_w=row.get("load_loss_w"),
    )


def _check_parents(assets: dict[str, Asset], path: Path) -> None:
    """Raise InputFileError if the parents form a loop."""
    reach_a_top: set[str] = set()
    for first in assets:
        key: str | None = first
        way_up: dict[str, str] = {}  # the names
        while key is not None and key not in reach_a_top:
            if key in way_up:
                loop = list(way_up.values())[list(way_up).index(key) :]
                raise InputFileError(
                    f"{path}: the parents form a loop, so that {loop[0]!r} lies below itself: "
                    f"{first_few(loop)}. Leave the parent of the top one blank"
                )
            way_up[key], key = assets[key].name, assets[key].parent
        reach_a_top.update(way_up)
