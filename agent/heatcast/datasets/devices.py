"""Reads a dataset's devices.csv."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from heatcast.config.decoding import explain
from heatcast.config.schema import Place
from heatcast.core.errors import InputFileError
from heatcast.core.units import NO_VALUE_WORDS
from heatcast.files.columns import read_numbers
from heatcast.files.table import Table, open_table

_LOCATION = ("latitude", "longitude", "timezone")
_MAX_TEXT = 200  # characters of an id or a feeder's name


class Description(Place, kw_only=True):
    design_temp_c: Annotated[float, Meta(ge=-60, le=20)] | None = None

    def location_only(self) -> "Description":
        return Description(**{name: getattr(self, name) for name in _LOCATION})


@dataclass(frozen=True)
class Listed:
    """A row of devices.csv. One with a `fault` may have a neighbour's location as its `place`."""

    id: str
    feeder: str | None
    place: Description
    fault: str | None = None


def read_devices(path: Path) -> list[Listed]:
    """Each device once, in the order of the ids. A faulty row still gives a device."""
    rows = list(_rows(open_table(path, ["device_id", *_LOCATION])))
    if not rows:
        raise InputFileError(f"{path} lists no devices")
    by_feeder = {feeder: place for _, _, feeder, place in rows if isinstance(place, Description)}
    devices: dict[str, Listed] = {}
    for where, device_id, feeder, place in rows:
        if isinstance(place, Description):
            device = Listed(device_id, feeder, place)
        elif by_feeder:
            neighbour = by_feeder.get(feeder) or next(iter(by_feeder.values()))
            device = Listed(device_id, feeder, neighbour.location_only(), f"{where}: {place}")
        else:
            raise InputFileError(f"{where}: {place}")
        first = devices.setdefault(device_id, device)
        if first != device:
            devices[device_id] = replace(first, fault=f"{where}: it is described twice")
    return sorted(devices.values(), key=lambda device: device.id)


def _rows(table: Table) -> Iterator[tuple[str, str, str | None, Description | str]]:
    """Each row's place in the file, id, feeder, and description or what is wrong with that."""
    columns = {
        name: _values(table, name) for name in filter(table.has, Description.__struct_fields__)
    }
    feeders = dict(table.cells("feeder")) if table.has("feeder") else {}
    for row, (line, device_id) in enumerate(table.cells("device_id")):
        where = f"{table.path}, line {line}"
        feeder = " ".join(feeders.get(line, "").split())
        if not device_id:
            raise InputFileError(f"{where}: the device has no id")
        for text in (device_id, feeder):
            if len(text) > _MAX_TEXT or min(text, default=" ") < " ":
                raise InputFileError(
                    f"{where}: {text[:40]!r} must be one line of up to {_MAX_TEXT} characters"
                )
        given = {name: values[row] for name, values in columns.items() if values[row] is not None}
        try:
            yield where, device_id, feeder or None, msgspec.convert(given, Description)
        except msgspec.ValidationError as error:
            yield where, device_id, feeder or None, explain(error, Description)


def _values(table: Table, name: str) -> list[str | float | None]:
    """None for an empty cell. A number that cannot be read stays text."""
    texts = [text.lower() if name == "pump_type" else text for _, text in table.cells(name)]
    values: list[str | float | None] = [
        None if text.casefold() in NO_VALUE_WORDS else text for text in texts
    ]
    if name not in ("timezone", "pump_type"):
        for row, number in enumerate(read_numbers(table, name).values.tolist()):
            if not math.isnan(number):
                values[row] = int(number) if number.is_integer() else number
    return values
