"""Reads a dataset's devices.csv."""

import csv
import io
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta

from heatcast.config.decoding import explain
from heatcast.config.names import zone_name
from heatcast.config.schema import Place, Positive
from heatcast.core.atomic import write_atomically
from heatcast.core.errors import InputFileError
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.datasets.layout import table_path
from heatcast.forecast.daily.prior import Site
from heatcast.readings.hours.screen import Meter
from heatcast.readings.limits import DATASET_MAX_KW, FEEDER_MAX_KW
from heatcast.tables.base.names import column_key
from heatcast.tables.base.table import Table, columns_named
from heatcast.tables.base.text import DEFAULT_ENCODING, as_text
from heatcast.tables.columns.numbers import NumberReader
from heatcast.tables.formats.opening import open_table

log = logging.getLogger(__name__)

_LOCATION = ("latitude", "longitude", "timezone")
_TO_FILL_IN = ("feeder", "pump_type", "heat_kw", "heater_kw", "whole_house", "whole_feeder")
_YES, _NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0", *NO_VALUE_WORDS)
_YES_OR_NO = ("whole_house", "whole_feeder")
_OF_A_PUMP = [each.name for each in fields(Site) if each.name != "latitude"]
_MAX_TEXT = 200  # characters of an id or a feeder's name


class Description(Place, kw_only=True):
    """Holds what devices.csv says of a device's place and installation."""

    design_temp_c: Annotated[float, Meta(ge=-60, le=20)] | None = None
    max_kw: Positive | None = None

    def location_only(self) -> "Description":
        return Description(**{name: getattr(self, name) for name in _LOCATION})


@dataclass(frozen=True)
class ListedDevice:
    """Holds a row of devices.csv. With a `fault`, `place` is just its location or a neighbour's."""

    id: str
    feeder: str | None
    place: Description
    fault: str | None = None
    whole_house: bool = False  # its meter measures the household too
    whole_feeder: bool = False  # it is no pump, but a meter of everything on its feeder

    @property
    def meter(self) -> Meter:
        return meter_of(self.id, self.place, self.whole_feeder)


def meter_of(device_id: str, place: Description | None, whole_feeder: bool = False) -> Meter:
    """Return what the rules for readings need to know of a device, which may lack a place yet."""
    if place and place.max_kw:
        return Meter(device_id, place, place.max_kw, True, whole_feeder)
    if whole_feeder:
        return Meter(device_id, place, FEEDER_MAX_KW, False, whole_feeder)
    max_kw = max(DATASET_MAX_KW, 2 * place.nameplate_kw if place else 0)
    return Meter(device_id, place, max_kw, False)


class _Row(NamedTuple):
    where: str
    id: str
    feeder: str | None
    place: Description | None  # None if not even its location is sound
    fault: str | None
    whole_house: bool
    whole_feeder: bool


def read_devices(folder: Path, encoding: str = DEFAULT_ENCODING) -> list[ListedDevice]:
    """Return each device once, in the order of the ids. A faulty row still gives a device."""
    path = table_path(folder, "devices")
    table = open_table(path, ["device_id", *_LOCATION], encoding=encoding)
    _warn_of_misspelt_columns(table)
    rows = list(_rows(table))
    by_feeder = {row.feeder: row.place for row in rows if row.place}
    if not by_feeder:
        raise InputFileError(rows[0].fault if rows else f"{path} lists no devices")
    anywhere = next(iter(by_feeder.values()))
    devices: dict[str, ListedDevice] = {}
    for row in rows:
        place = row.place or by_feeder.get(row.feeder, anywhere).location_only()
        device = ListedDevice(
            row.id, row.feeder, place, row.fault, row.whole_house, row.whole_feeder
        )
        if (first := devices.setdefault(row.id, device)) != device:
            devices[row.id] = replace(first, fault=f"{row.where}: it is described twice")
    return sorted(devices.values(), key=lambda device: device.id)


def known_so_far(folder: Path, encoding: str) -> dict[str, tuple[ZoneInfo | None, Meter]]:
    """Return each listed device's zone and meter, as far as devices.csv is filled in."""
    if not (path := table_path(folder, "devices")).exists():
        return {}
    table = open_table(path, ["device_id", *_LOCATION], encoding=encoding)
    found: dict[str, tuple[ZoneInfo | None, Meter]] = {}
    for row, (_, name) in zip(_rows(table), table.cells("timezone"), strict=True):
        found[row.id] = None, meter_of(row.id, None, row.whole_feeder)
        with suppress(ValueError):  # `batch` names the faults of this file.
            found[row.id] = ZoneInfo(zone_name(name)), meter_of(row.id, row.place, row.whole_feeder)
    return found


def write_template(folder: Path, device_ids: Sequence[str], zone: ZoneInfo | None) -> Path:
    """Write a devices.csv for someone to fill in, and return its path."""
    text = io.StringIO()
    rows = ([as_text(each), "", "", zone or "", *[""] * len(_TO_FILL_IN)] for each in device_ids)
    csv.writer(text, lineterminator="\n").writerows(
        [["device_id", *_LOCATION, *_TO_FILL_IN], *rows]
    )
    # Excel needs the mark to read any other letter than ASCII's.
    encoding = "ascii" if text.getvalue().isascii() else "utf-8-sig"
    write_atomically(folder / "devices.csv", text.getvalue().encode(encoding))
    return folder / "devices.csv"


def checked_id(text: str, where: str) -> str:
    """Return an id without what keeps it text in a spreadsheet, or raise InputFileError."""
    _check_text(text, where)
    if text.startswith("'") and as_text(text[1:]) == text:
        return text[1:]
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def _check_text(text: str, where: str) -> None:
    if len(text) > _MAX_TEXT or min(text, default=" ") < " ":
        raise InputFileError(
            f"{where}: {text[:40]!r} must be one line of up to {_MAX_TEXT} characters"
        )


def _warn_of_misspelt_columns(table: Table) -> None:
    names = ["device_id", "feeder", *_YES_OR_NO, *Description.__struct_fields__]
    known = {index for name in names for index in columns_named(table.header, name)}
    missing = {column_key(name): name for name in names if not table.has(name)}
    for index, title in enumerate(table.header):
        if index not in known and (alike := get_close_matches(column_key(title), missing, 1, 0.8)):
            log.warning(
                "%s: the column %r is not read. Is it %s?", table.path, title, missing[alike[0]]
            )


def _rows(table: Table) -> Iterator[_Row]:
    names = filter(table.has, Description.__struct_fields__)
    columns = {name: _values(table, name) for name in names}
    feeders = dict(table.cells("feeder")) if table.has("feeder") else {}
    answers = {name: dict(table.cells(name)) if table.has(name) else {} for name in _YES_OR_NO}
    for row, (line, device_id) in enumerate(table.cells("device_id")):
        where = f"{table.path}, line {line}"
        feeder = " ".join(feeders.get(line, "").split())
        if not device_id:
            raise InputFileError(f"{where}: the device has no id")
        device_id = checked_id(device_id, where)
        _check_text(feeder, where)
        given = {name: values[row] for name, values in columns.items() if values[row] is not None}
        place = fault = None
        try:
            place = msgspec.convert(given, Description)
        except msgspec.ValidationError as error:
            fault = f"{where}: {explain(error, Description)}"
            with suppress(msgspec.ValidationError):
                place = msgspec.convert({name: given.get(name) for name in _LOCATION}, Description)
        said = {name: cells.get(line, "").casefold() for name, cells in answers.items()}
        for name, answer in said.items():
            if answer not in (*_YES, *_NO):
                fault = fault or f"{where}: {name} must be yes or no, not {answer[:40]!r}"
        house, whole = (answer in _YES for answer in said.values())
        if place and whole:  # Nothing that describes a pump describes a feeder.
            place = msgspec.structs.replace(place, **dict.fromkeys(_OF_A_PUMP))
        elif place and house:  # The compressor's size does not limit a whole house's load.
            place.heat_kw = place.electric_kw = None
        # A feeder's meter that names no feeder is taken to bear its name.
        feeder = feeder or (device_id if whole else "")
        yield _Row(where, device_id, feeder or None, place, fault, house and not whole, whole)


def _values(table: Table, name: str) -> list[str | float | None]:
    """Return a column's values, with None for an empty cell. An unreadable number stays text."""
    texts = [text.lower() if name == "pump_type" else text for _, text in table.cells(name)]
    values: list[str | float | None] = [
        None if text.casefold() in NO_VALUE_WORDS else text for text in texts
    ]
    if name not in ("timezone", "pump_type"):
        for row, number in enumerate(NumberReader(table, table.index(name)).read_all().tolist()):
            if not math.isnan(number):
                values[row] = int(number) if number.is_integer() else number
    return values
