"""Stores each place's weather in the operator's database, and which feeder has which place."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import Connection, null, select

from heatcast.core.batching import in_parts
from heatcast.core.kept import Kept
from heatcast.core.message import DesignTemp
from heatcast.core.timestamps import iso
from heatcast.core.weather_message import OutlookMessage, RecordMessage, credits_of, decoded
from heatcast.forecast.hourly.from_messages import MIN_CLIMATE_DAYS, hourly_outlook, recorded_days
from heatcast.forecast.weather.climate import Climate, covers_the_year, fit_climate
from heatcast.operator.db.schema import feeder_place, weather_place
from heatcast.operator.db.statements import upsert
from heatcast.operator.planning.temperatures import FeederWeather
from heatcast.operator.views.feeder import WeatherBasis
from heatcast.weather.place import Fetched, PlaceWeather, Point

# This key is for all feeders without a place of their own. No `feeder_key` has capitals.
EVERY_FEEDER = "EVERY"
_UNKNOWN = FeederWeather()


class FittedClimate(msgspec.Struct):
    """Holds a `Climate` in the form that is stored, so that a report need not fit one."""

    schema: Literal[1]
    mean_terms_c: list[float]
    sd_terms_c: list[float]
    centre_day: float
    warming_c_per_year: float
    design: dict[int, DesignTemp]
    days: int
    providers: list[str]

    def climate(self) -> Climate:
        terms = np.array(self.mean_terms_c), np.array(self.sd_terms_c)
        return Climate("file", *terms, self.centre_day, self.warming_c_per_year, self.design)


def assign(connection: Connection, places: Mapping[str, Point], more: Iterable[Point] = ()) -> None:
    """Store which place each `feeder_key`, or `EVERY_FEEDER`, has.

    The places in `more` are marked as in use too, but serve no feeder.
    """
    connection.execute(feeder_place.delete())
    connection.execute(weather_place.update().values(in_use=0))
    upsert(
        connection, feeder_place, [{"feeder": key, "place": str(at)} for key, at in places.items()]
    )
    in_use = sorted({*places.values(), *more}, key=str)
    upsert(connection, weather_place, [{"id": str(point), "in_use": 1} for point in in_use])


def save(connection: Connection, weather: PlaceWeather) -> None:
    """Store a place's weather, with the climate that its record gives."""
    parts = {
        "outlook": weather.outlook,
        "climate": weather.record and fitted_climate(weather.record),
        "fetched": weather.fetched,
        "record": weather.record,
    }
    row = {name: part and msgspec.json.encode(part) for name, part in parts.items()}
    upsert(connection, weather_place, [{"id": str(weather.point), "in_use": 1, **row}])


def load(connection: Connection, point: Point) -> PlaceWeather:
    """Return a place's stored weather, or an empty one if there is none."""
    row = connection.execute(weather_place.select().filter_by(id=str(point))).first()
    if row is None:
        return PlaceWeather(point)
    return PlaceWeather(
        point,
        decoded(row.outlook, OutlookMessage),
        decoded(row.record, RecordMessage),
        decoded(row.fetched, Fetched) or Fetched(),
    )


def points(connection: Connection, only_in_use: bool = False) -> list[Point]:
    """Return the stored places, sorted."""
    wanted = select(weather_place.c.id).where(weather_place.c.in_use >= int(only_in_use))
    return sorted(map(_point, connection.scalars(wanted)), key=str)


def assigned(connection: Connection) -> dict[str, Point]:
    """Return the place of each `feeder_key`, as `assign` last stored it."""
    point = cache(_point)  # Many feeders share a place.
    return {key: point(place) for key, place in connection.execute(feeder_place.select())}


class KnownWeather(NamedTuple):
    """Holds a feeder's weather, and what a report says of where it is from."""

    weather: FeederWeather = _UNKNOWN
    basis: WeatherBasis | None = None


def feeders_weather(
    connection: Connection,
    keys: Iterable[str],
    now_s: float,
    more: Mapping[str, Point],
    with_records: Iterable[str],
    kept: Kept,
) -> dict[str, KnownWeather]:
    """Return the weather of each of these feeders, by `feeder_key`. `more` places some more.

    The feeders in `with_records` get their places' daily temperatures too.
    """
    places = {**more, **assigned(connection)}
    wanted = {key: places.get(key) or places.get(EVERY_FEEDER) for key in keys}
    recorded = set(with_records)
    asked = {(point, key in recorded) for key, point in wanted.items() if point}
    found: dict[tuple[Point | None, bool], KnownWeather] = {}
    for with_record in (False, True):
        row = weather_place.c
        parts = row.outlook, row.climate, row.record if with_record else null()
        for ids in in_parts(str(point) for point, record in asked if record == with_record):
            query = select(row.id, *parts).where(row.id.in_(ids), row.in_use == 1)
            for place_id, *stored in connection.execute(query):
                name = point, _ = _point(place_id), with_record
                known = kept.get(name, stored, partial(_known_weather, point, *stored))
                found[name] = _aged(known, now_s)
    return {key: found.get((at, key in recorded), KnownWeather()) for key, at in wanted.items()}


def _aged(known: KnownWeather, now_s: float) -> KnownWeather:
    if known.basis is None or known.weather.outlook is None:
        return known
    age_hours = round(max(now_s - known.weather.outlook.issued_s, 0) / 3600, 1)
    return known._replace(basis=msgspec.structs.replace(known.basis, age_hours=age_hours))


def _point(place_id: str) -> Point:
    return Point(*map(float, place_id.split(",")))


def fitted_climate(record: RecordMessage) -> FittedClimate | None:
    """Return the climate fitted to a record, or None if the record is too short for one."""
    days, temp_c = recorded_days(record)
    if len(days) < MIN_CLIMATE_DAYS or not covers_the_year(days):
        return None
    fit = fit_climate(days, temp_c)
    terms = fit.mean_terms_c.tolist(), fit.sd_terms_c.tolist()
    trend = fit.centre_day, fit.warming_c_per_year
    return FittedClimate(1, *terms, *trend, fit.design, len(days), record.providers)


def _known_weather(
    point: Point,
    stored_outlook: bytes | None,
    stored_climate: bytes | None,
    stored_record: bytes | None,
) -> KnownWeather:
    record = decoded(stored_record, RecordMessage)
    days = recorded_days(record) if record else None
    outlook = decoded(stored_outlook, OutlookMessage)
    fitted = decoded(stored_climate, FittedClimate)
    if outlook is None and fitted is None:
        return KnownWeather(FeederWeather(record=days))
    issued_s = outlook.issued_at.timestamp() if outlook else None
    providers = fitted.providers if fitted else []
    basis = WeatherBasis(
        *point,
        issued_at=None if issued_s is None else iso(issued_s),
        age_hours=None,
        record_years=round(fitted.days / 365.25) if fitted else 0,
        credits=credits_of(outlook.provider if outlook else None, *providers),
    )
    hourly = hourly_outlook(outlook) if outlook else None
    return KnownWeather(FeederWeather(hourly, fitted.climate() if fitted else None, days), basis)
