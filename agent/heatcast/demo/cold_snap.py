"""Stores a made-up outlook, as `heatcast weather` would store a real one."""

from datetime import UTC, datetime

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.weather_message import OutlookDay, OutlookHours, OutlookMessage
from heatcast.demo.simulator import House, outdoor_temp_c
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.weather import store
from heatcast.weather.place import PlaceWeather, Point

# Each day from today lies this far from the season's normal.
_ANOMALIES_C = (2, 2, 1, -4, -10, -12, -8, -3, -1, 0)
MILD_HOURS = 48  # before the snap begins


def store_cold_snap(db: str, house: House, now_s: int) -> None:
    """Store an outlook with a cold snap. It is relative to the season, so it shows on any date."""
    days = np.arange(24 * len(_ANOMALIES_C)) / 24
    start_s = now_s + HOUR_S * np.arange(len(days))
    temp_c = outdoor_temp_c(house, start_s, np.zeros(len(days)))
    temp_c += np.interp(days, range(len(_ANOMALIES_C)), _ANOMALIES_C)
    issued_at = datetime.fromtimestamp(now_s, UTC)
    means = [
        OutlookDay(datetime.fromtimestamp(time_s, UTC).date(), mean_c)
        for time_s, mean_c in zip(
            start_s[12::24].tolist(), temp_c.reshape(-1, 24).mean(axis=1).tolist(), strict=True
        )
    ]
    hours = OutlookHours(issued_at, temp_c.round(1).tolist())
    outlook = OutlookMessage(1, issued_at, means, hours, provider="SIMULATED")
    point = Point(house.latitude, house.longitude)
    with FleetDatabase(db) as database, database.transaction(write=True) as connection:
        store.assign(connection, {store.EVERY_FEEDER: point})
        store.save(connection, PlaceWeather(point, outlook))
