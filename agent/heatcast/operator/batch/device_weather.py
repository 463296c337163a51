"""Gives each device of a batch its weather, as it could be known at the issue time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from heatcast.compose.inputs import last_month_days
from heatcast.core.feeder_names import feeder_key
from heatcast.core.weather_message import OutlookMessage
from heatcast.datasets.devices import ListedDevice
from heatcast.forecast.base.calendar import local_day
from heatcast.forecast.weather.climate import Climate
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.weather import places, store
from heatcast.weather.files.climate import ClimateSource, DailyTemperatures
from heatcast.weather.place import Point


@dataclass(frozen=True)
class DeviceWeather:
    """Holds the weather that one device's forecast may use."""

    climate: Climate
    audit_climate: Climate | None  # without it, there is no audit
    outlook: OutlookMessage | None
    record: DailyTemperatures | None  # of the place, for the days that the device lacks


WeatherFinder = Callable[[ListedDevice, int], DeviceWeather]


def location_row(device: ListedDevice) -> dict[str, object]:
    """Return a row that says roughly where a device is, so that weather can be fetched for it."""
    return {"pump": device.id, "feeder": device.feeder} | places.point_of(device.place)._asdict()


def weather_finder(database: FleetDatabase, own_climate: ClimateSource) -> WeatherFinder:
    """Return a function that gives a device's weather at an issue time.

    A device has its feeder's place, or else one nearby, or else that of every feeder. A dataset's
    `own_climate` wins over the place's, if it has a record.
    """
    with database.transaction() as connection:
        assigned = store.assigned(connection)
        in_use = store.points(connection, only_in_use=True)
    assigned.pop("", None)  # pumps without a feeder may be anywhere
    nearby = cache(partial(places.nearby, places=in_use))

    @cache
    def at_place(point: Point | None) -> tuple[ClimateSource, OutlookMessage | None]:
        if point is None:
            return ClimateSource(None), None
        with database.transaction() as connection:
            stored = store.load(connection, point)
        return ClimateSource(stored.record), stored.outlook

    def weather_of(device: ListedDevice, at_s: int) -> DeviceWeather:
        location = device.place.latitude, device.place.longitude
        fetched, outlook = at_place(
            assigned.get(feeder_key(device.feeder))
            or nearby(places.point_of(device.place))
            or assigned.get(store.EVERY_FEEDER)
        )
        if outlook and outlook.issued_at.timestamp() > at_s:
            outlook = None
        climates = own_climate if own_climate.record else fetched
        today = local_day(at_s, device.place.zone)
        audit_climate = climates.on(last_month_days(today)[0], *location)
        return DeviceWeather(climates.on(today, *location), audit_climate, outlook, fetched.record)

    return weather_of
