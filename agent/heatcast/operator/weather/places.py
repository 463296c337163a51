"""Works out for which places weather is fetched, and which feeder has which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from sqlalchemy import Connection

from heatcast.core.errors import HeatcastError
from heatcast.core.feeder_names import feeder_key
from heatcast.operator.db.schema import pump_location
from heatcast.operator.grid.tables import read_locations
from heatcast.operator.weather import store
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.weather.place import Point

NEARBY_KM = 10  # about one cell of a weather model, or of the archive
DECIMALS = 2  # of a degree: about a kilometre

PumpLocations = Iterable[tuple[str | None, Point]]  # pumps' feeders and locations


@dataclass(frozen=True)
class PlaceOptions:
    """Holds the operator's sources of the feeders' locations. The first with a feeder counts."""

    capacities: Path | None = None
    dataset: Path | None = None
    point: Point | None = None  # for every other feeder
    encoding: str = DEFAULT_ENCODING


def wanted_points(
    connection: Connection, options: PlaceOptions
) -> tuple[dict[str, Point], list[Point]]:
    """Return each feeder's location by its key, and the locations of pumps without a feeder."""
    by_feeder = defaultdict(list)
    for feeder, point in _pumps(connection, options):
        by_feeder[feeder_key(feeder)].append(point)
    feeders = {key: _median_point(points) for key, points in by_feeder.items()}
    if options.capacities is not None:
        feeders |= read_locations(options.capacities, options.encoding)
    if options.point is not None:
        feeders[store.EVERY_FEEDER] = options.point
    if not feeders:
        raise HeatcastError(
            "no place is known: give --latitude and --longitude, --capacities with the columns "
            "latitude and longitude, or --dataset; or run `heatcast batch` first"
        )
    return feeders, sorted(set(by_feeder[""]))


def assign_places(connection: Connection, feeders: dict[str, Point], pumps: list[Point]) -> None:
    """Give each feeder, and each pump without one, a weather place nearby, and store that.

    Stored places come first, so that no record is fetched twice.
    """
    places = store.points(connection)

    def place_for(point: Point) -> Point:
        if (place := nearby(point, places)) is None:
            places.append(place := point.rounded(DECIMALS))
        return place

    by_feeder = {key: place_for(point) for key, point in sorted(feeders.items())}
    store.assign(connection, by_feeder, list(map(place_for, pumps)))


def nearby(point: Point, places: Sequence[Point]) -> Point | None:
    """Return the nearest of the places, or None if it is too far away to share its weather."""
    nearest = min(places, key=point.km_to, default=None)
    return nearest if nearest and point.km_to(nearest) <= NEARBY_KM else None


def _pumps(connection: Connection, options: PlaceOptions) -> PumpLocations:
    """Return the feeder and location of each pump in the dataset or in an earlier batch.

    Earlier batches do not count if one place is given for all feeders.
    """
    pumps = {}
    if options.point is None:
        for pump_id, feeder, *location in connection.execute(pump_location.select()):
            pumps[pump_id] = feeder, Point(*location)
    if options.dataset is not None:
        from heatcast.datasets.devices import read_devices  # only this needs the `datasets` extra

        for device in read_devices(options.dataset / "devices.csv", options.encoding):
            point = Point(device.place.latitude, device.place.longitude)
            pumps[device.id] = device.feeder, point.rounded(DECIMALS)
    return pumps.values()


def _median_point(points: list[Point]) -> Point:
    """Return the point at the median latitude and longitude.

    Unlike a mean, it is not moved by one pump with an error in its coordinates.
    """
    return Point(*map(median_low, zip(*points, strict=True)))
