"""Reads requests to connect a pump, from a table or from what was typed into a form."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path

import msgspec

from heatcast.config.decoding import explain
from heatcast.config.schema import Place
from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.core.units import NO_VALUE_WORDS, POWER
from heatcast.forecast.daily.prior import Site
from heatcast.operator.grid.unused_columns import is_remarks
from heatcast.tables.base.names import column_key, stated_unit
from heatcast.tables.base.table import Table
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.columns.numbers import read_numbers, read_quantity
from heatcast.tables.formats.opening import open_table

log = logging.getLogger(__name__)

MOST_REQUESTS = 5000  # Each is worked out after the one before.
_LEAST_KW = {"heat_kw": 1, "electric_kw": 0.3, "rated_kw": 0.3}
_MOST_COP = 8  # No pump makes more heat than this from a unit of electricity at full load.
_NAMES = "request_id", "feeder"
_DESCRIBING = [field.name for field in fields(Site) if field.name != "latitude"]
# This has the rules that a gateway's configuration and devices.csv have for the same keys.
_Description = msgspec.defstruct(
    "Description",
    [
        (each.name, each.type, None)
        for each in msgspec.structs.fields(Place)
        if each.name in _DESCRIBING
    ],
)


class RequestError(HeatcastError):
    """Says which value of a request makes no sense, and why."""

    def __init__(self, where: str, column: str, rule: str) -> None:
        super().__init__(f"{where}: {column} {rule}")
        self.where, self.column, self.rule = where, column, rule


@dataclass(frozen=True)
class Request:
    """Holds one request. Without a description, it is for a typical pump."""

    id: str
    feeder: str
    description: Site | None
    where: str  # it was given, for messages

    @classmethod
    def parse(cls, id: str, feeder: str, values: Mapping[str, object], where: str) -> "Request":
        """Return the request with these values, of which None is unknown. Raises RequestError."""
        for column, text in zip(_NAMES, (id, feeder), strict=True):
            if not text.strip():
                raise RequestError(where, column, "must be given")
        given = {name: value for name, value in values.items() if value is not None}
        try:
            checked = msgspec.structs.asdict(msgspec.convert(given, _Description, strict=False))
        except msgspec.ValidationError as error:
            column, rule = explain(error, _Description)
            if column != "pump_type":
                rule = _in_words(rule)
            raise RequestError(where, column, rule) from None
        _check_sizes(checked, where)
        return cls(id, feeder, Site(math.nan, **checked) if given else None, where)


def _check_sizes(values: Mapping[str, float | None], where: str) -> None:
    """Refuse a nameplate that no pump has. Here, no readings will ever correct it."""
    for name, least_kw in _LEAST_KW.items():
        if not least_kw <= (values[name] or least_kw) < 1000:
            raise RequestError(where, name, f"must be in kW, from {least_kw} to below 1000")
    heat_kw, electric_kw = values["heat_kw"], values["electric_kw"]
    if heat_kw and electric_kw and not heat_kw / _MOST_COP <= electric_kw <= heat_kw:
        bounds = f"from {heat_kw / _MOST_COP:g} to {heat_kw:g} for {heat_kw:g} kW of heat"
        raise RequestError(where, "electric_kw", f"must be {bounds}, without the heater")


def read_requests(path: Path, encoding: str = DEFAULT_ENCODING) -> list[Request]:
    """Return a table's requests in their order. Raises HeatcastError if any is faulty."""
    table = open_table(path, _NAMES, encoding=encoding, whole=True)
    rows = list(zip(*map(table.cells, _NAMES), strict=True))
    if len(rows) > MOST_REQUESTS:
        raise InputFileError(f"{path} has {len(rows):,} requests; the most is {MOST_REQUESTS:,}")
    _check_unused_columns(table)
    columns = {name: _values(table, name) for name in filter(table.has, _DESCRIBING)}
    requests: dict[str, Request] = {}
    for row, ((line, id), (_, feeder)) in enumerate(rows):
        where = f"{path}, line {line}"
        if id in requests:
            raise RequestError(
                where, "request_id", f"{id!r} is there twice. Give each pump its own"
            )
        values = {name: column[row] for name, column in columns.items()}
        if id or feeder or any(values.values()):
            requests[id] = Request.parse(id, feeder, values, where)
    return list(requests.values())


def _values(table: Table, name: str) -> list[object]:
    """Return a column's values, with None for an empty cell."""
    if name == "pump_type":
        texts = (text.casefold() for _, text in table.cells(name))
        return [None if text in NO_VALUE_WORDS else text for text in texts]
    in_kw = name.endswith("_kw")
    numbers = read_quantity(table, name, POWER) if in_kw else read_numbers(table, name)
    return [None if math.isnan(number) else number for number in numbers.tolist()]


def _check_unused_columns(table: Table) -> None:
    """Refuse a column that may give a pump's size, since the pump would count without it."""
    used = {table.index(name) for name in (*_NAMES, *_DESCRIBING) if table.has(name)}
    missing = {column_key(name): name for name in _DESCRIBING if not table.has(name)}
    for index, title in enumerate(table.header):
        if index in used or is_remarks(title) or not table.samples[index]:
            continue
        alike = get_close_matches(column_key(title), missing, 1, 0.75)
        text = f"{table.path}: the column {title or f'#{index + 1}'!r} is not read"
        if alike or not title or stated_unit(title, POWER):
            names = missing[alike[0]] if alike else "heat_kw, electric_kw or heater_kw"
            raise InputFileError(f"{text}. Name it {names}, or else 'note {title}'")
        log.warning("%s", text)


def _in_words(rule: str) -> str:
    """Return msgspec's rule for a number, such as "must be `float` > 0.0", in plain words."""
    *_, sign, bound = rule.split()
    words = {">": "above", ">=": "at least", "<": "below", "<=": "at most"}.get(sign)
    return f"must be {words} {float(bound):g}" if words else "must be a number"
