"""Works out for which places weather is fetched, and which feeder has which."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high, median_low
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row

from heatcast.config.schema import Place
from heatcast.core.batching import in_parts
from heatcast.core.errors import HeatcastError
from heatcast.core.feeder_names import feeder_key
from heatcast.operator.db.schema import pump_location
from heatcast.operator.grid.tables import GridFiles, read_elevations, read_locations
from heatcast.operator.weather import store
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.weather.place import Point

NEARBY_KM = 10  # about one cell of a weather model, or of the archive
LIKE_HEIGHT_M = 50  # Air cools by 0.3 °C over this height, which moves a peak by about 1%.
_DECIMALS = 2  # of a degree: about a kilometre
_STEP_M = 10


@dataclass(frozen=True)
class PlaceOptions:
    """Holds the operator's sources of the feeders' locations. The first with a feeder counts."""

    capacities: Path | None = None
    dataset: Path | None = None
    point: Point | None = None  # for every other feeder
    encoding: str = DEFAULT_ENCODING
    feeders: Path | None = None  # says which pump is on which feeder


class WantedPoints(NamedTuple):
    """Holds the points that need weather, and the names of listed feeders that have none."""

    feeders: dict[str, Point]  # by `feeder_key`
    pumps: list[Point]  # of those without a feeder
    unplaced: list[str]


class _Pump(NamedTuple):
    feeder: str | None
    point: Point | None
    elevation_m: float | None  # It holds wherever the feeder's location comes from.


def point_of(place: Place) -> Point:
    """Return a device's point, as exactly as the database keeps it."""
    return Point(place.latitude, place.longitude, place.elevation_m).rounded(_DECIMALS, _STEP_M)


def wanted_points(connection: Connection, options: PlaceOptions) -> WantedPoints:
    """Return the points of the feeders, and of the pumps without a feeder."""
    pumps = _pumps(connection, options)
    listed = GridFiles(feeders=options.feeders, encoding=options.encoding).read()
    # A feeder whose pumps have all been moved keeps a place, since batches still name it.
    own = _by_feeder(pumps.values())
    by_feeder = own | _by_feeder(_moved(pumps, listed.feeders))
    feeders = {key: point for key, some in by_feeder.items() if (point := _middle(some))}
    elevations_m = {
        key: metres for key, some in by_feeder.items() if (metres := _height_m(some)) is not None
    }
    if options.capacities is not None:
        feeders |= read_locations(options.capacities, options.encoding)
        elevations_m |= read_elevations(options.capacities, options.encoding)
    for key, elevation_m in elevations_m.items():
        if point := feeders.get(key, options.point):
            feeders[key] = point._replace(elevation_m=elevation_m)
    if options.point is not None:
        feeders[store.EVERY_FEEDER] = options.point
    if not feeders:
        raise HeatcastError(
            "no place is known: give --latitude and --longitude, --capacities with the columns "
            "latitude and longitude, or --dataset; or run `heatcast batch` first"
        )
    loose = {pump.point for pump in own.get("", []) if pump.point}
    unplaced = [name for key, name in listed.names.items() if not feeders.get(key, options.point)]
    return WantedPoints(feeders, sorted(loose, key=str), unplaced)


def assign_places(connection: Connection, wanted: WantedPoints) -> None:
    """Give each feeder, and each pump without one, a weather place nearby, and store that.

    Stored places come first, so that no record is fetched twice.
    """
    places = store.points(connection)

    def place_for(point: Point) -> Point:
        if (place := nearby(point, places)) is None:
            places.append(place := point.rounded(_DECIMALS, _STEP_M))
        return place

    by_feeder = {key: place_for(point) for key, point in sorted(wanted.feeders.items())}
    store.assign(connection, by_feeder, list(map(place_for, wanted.pumps)))


def of_listed_feeders(
    connection: Connection, pump_ids: Mapping[str, Iterable[str]]
) -> dict[str, Point]:
    """Return a place near the pumps of each of these feeders, if it was given none of its own."""
    lacking = pump_ids.keys() - store.assigned(connection).keys()
    if not (lacking and (in_use := store.points(connection, only_in_use=True))):
        return {}
    pumps = {
        row.pump: _stored_pump(row)
        for ids in in_parts(id for key in lacking for id in pump_ids[key])
        for row in connection.execute(pump_location.select().where(pump_location.c.pump.in_(ids)))
    }
    middles = {key: _middle([pumps[id] for id in pump_ids[key] if id in pumps]) for key in lacking}
    return {key: place for key, at in middles.items() if at and (place := nearby(at, in_use))}


def nearby(point: Point, places: Sequence[Point]) -> Point | None:
    """Return the nearest place of like height, or None if none is near enough to share with."""
    alike = (place for place in places if _are_alike(point.elevation_m, place.elevation_m))
    nearest = min(alike, key=point.km_to, default=None)
    return nearest if nearest and point.km_to(nearest) <= NEARBY_KM else None


def _are_alike(one_m: float | None, other_m: float | None) -> bool:
    """Return whether two heights may share their weather. An unknown one is like no known one."""
    if one_m is None or other_m is None:
        return one_m is other_m
    return abs(one_m - other_m) <= LIKE_HEIGHT_M


def _pumps(connection: Connection, options: PlaceOptions) -> dict[str, _Pump]:
    """Return each pump of the dataset or of an earlier batch, by its id.

    Earlier batches give only heights if one location is given for all feeders.
    """
    pumps = {}
    for row in connection.execute(pump_location.select()):
        pump = _stored_pump(row)
        pumps[row.pump] = pump._replace(point=None) if options.point else pump
    if options.dataset is not None:
        from heatcast.datasets.devices import read_devices  # only this needs the `datasets` extra

        for device in read_devices(options.dataset, options.encoding):
            point = point_of(device.place)
            pumps[device.id] = _Pump(device.feeder, point, point.elevation_m)
    return pumps


def _stored_pump(row: Row[Any]) -> _Pump:
    return _Pump(row.feeder, Point(row.latitude, row.longitude, row.elevation_m), row.elevation_m)


def _moved(pumps: Mapping[str, _Pump], feeders: Mapping[str, str]) -> list[_Pump]:
    """Return the pumps on the feeders that the operator lists. An id may be in another case."""
    folded = {pump_id.casefold(): name for pump_id, name in feeders.items() if pump_id not in pumps}
    return [
        pump._replace(feeder=feeders.get(pump_id) or folded.get(pump_id.casefold()) or pump.feeder)
        for pump_id, pump in pumps.items()
    ]


def _middle(pumps: Sequence[_Pump]) -> Point | None:
    """Return the median point. Unlike a mean, one pump's wrong coordinates do not move it."""
    if not (located := [pump.point[:2] for pump in pumps if pump.point]):
        return None
    latitude, longitude = map(median_low, zip(*located, strict=True))
    return Point(latitude, longitude, _height_m(pumps))


def _height_m(pumps: Sequence[_Pump]) -> float | None:
    known_m = [pump.elevation_m for pump in pumps if pump.elevation_m is not None]
    return median_high(known_m) if known_m else None


def _by_feeder(pumps: Iterable[_Pump]) -> dict[str, list[_Pump]]:
    by_feeder = defaultdict(list)
    for pump in pumps:
        by_feeder[feeder_key(pump.feeder)].append(pump)
    return by_feeder
