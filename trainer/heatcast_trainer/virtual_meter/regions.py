"""Reads the devices' file, and finds each device's voivodeship without a network."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import reverse_geocode

from heatcast.config.decoding import read_toml
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.tables.columns.numbers import read_numbers
from heatcast.tables.formats.opening import open_table
from heatcast.virtual_meter.categories import Labels
from heatcast_trainer.virtual_meter.layout import CATEGORIES, DEVICE

VOIVODESHIPS = read_toml(Path(__file__).with_name("voivodeships.toml"), dict[str, str])
_FURTHEST_TOWN_KM = 25  # Hardly any place on Polish land is further from a town.
_KM_PER_DEGREE = 111.2


class Devices(NamedTuple):
    labels: dict[str, Labels]
    borrowed: int  # how many took a neighbour's voivodeship


def read_devices(path: Path) -> Devices:
    """Read each device's labels, with the voivodeship of its coordinates."""
    table = open_table(path, [DEVICE, "latitude", "longitude"], [DEVICE, CATEGORIES[0]])
    ids = list(table.cells(DEVICE))
    places = np.full((len(ids), 2), np.nan)
    if table.has("latitude") or table.has("longitude"):
        places[:, 0] = read_numbers(table, "latitude")
        places[:, 1] = read_numbers(table, "longitude")
    regions, borrowed = voivodeships(places)
    kinds = [
        [text or None for _, text in table.cells(name)] if table.has(name) else [None] * len(places)
        for name in CATEGORIES
    ]
    labels: dict[str, Labels] = {}
    for (line, device_id), *given in zip(ids, *kinds, regions, strict=True):
        if not device_id:
            raise InputFileError(f"{path}, line {line}: {DEVICE} is empty")
        if labels.setdefault(device_id, Labels(*given)) != Labels(*given):
            raise InputFileError(f"{path}, line {line}: device {device_id!r} is described twice")
    return Devices(labels, borrowed)


def voivodeships(places: Floats) -> tuple[list[str | None], int]:
    """Return each place's voivodeship, and how many took a neighbour's.

    `places` is [device, (latitude, longitude)]. A place at sea or outside Poland takes its nearest
    neighbour's.
    """
    found: list[str | None] = [None] * len(places)
    located = np.flatnonzero(np.isfinite(places).all(axis=1))
    towns = reverse_geocode.search(places[located]) if len(located) else []
    for index, town in zip(located, towns, strict=True):
        away_km = _distance_km(places[index], np.array([town["latitude"], town["longitude"]]))
        if town["country_code"] == "PL" and away_km <= _FURTHEST_TOWN_KM:
            found[index] = VOIVODESHIPS.get(town.get("state"))
    valid = [index for index in located if found[index]]
    lost = [index for index in located if valid and not found[index]]
    for index in lost:
        found[index] = found[valid[np.argmin(_distance_km(places[index], places[valid]))]]
    return found, len(lost)


def _distance_km(place: Floats, others: Floats) -> Floats:
    """Return the distances in km on a flat map, which is close enough across one country."""
    north, east = np.transpose(others - place)
    return np.asarray(_KM_PER_DEGREE * np.hypot(north, east * np.cos(np.radians(place[0]))))
