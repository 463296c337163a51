"""The numbers that totals need from a forecast, as a record. Thousands of them load as one array.

The database stores each record's bytes, so a change to the layout needs a step in migrations.py.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from heatcast.core.message import LADDER_PERCENTILES, Forecast, Month
from heatcast.core.timestamps import parse_time
from heatcast.operator.calendar import utc_start_s

MONTH = np.dtype(
    [
        ("start_offset_s", "<f8"),  # from the start of the month in UTC to the local one's
        ("mean_kwh", "<f8"),
        ("quantiles_kwh", "<f8", 3),  # p10, p50 and p90
        ("measured_kwh", "<f8"),
        ("estimated_kwh", "<f8"),
        ("own_sd_kwh", "<f8"),
        ("coldest_day_kw", "<f8"),
        ("peak_kw", "<f8"),
        ("ladder_kwh", "<f8", len(LADDER_PERCENTILES)),
    ]
)
# The months run from January to December, whichever the forecast starts with.
NUMBERS = np.dtype([("months", MONTH, 12), ("normal_kw", "<f8", 24), ("design_cold_kw", "<f8", 24)])

Numbers = NDArray[np.void]  # an array of NUMBERS, with a record for each pump


def numbers_of(forecast: Forecast) -> Numbers:
    """An array of one record."""
    months = [_month(each) for each in sorted(forecast.months, key=lambda each: each.month[5:])]
    profiles = forecast.profiles
    return np.array([(months, profiles.normal.kw, profiles.design_cold.kw)], NUMBERS)


def _month(month: Month) -> tuple[object, ...]:
    energy = month.energy_kwh
    return (
        _start_offset_s(month.month, month.start),
        energy.mean,
        (energy.p10, energy.p50, energy.p90),
        month.measured_kwh,
        month.estimated_kwh,
        month.own_sd_kwh,
        max(month.coldest_day_kw, month.mean_kw),  # a message may leave the first out
        month.peak_kw,
        month.ladder_kwh,
    )


@lru_cache(maxsize=1024)
def _start_offset_s(name: str, start: str) -> float:
    return parse_time(start)[0] - utc_start_s(name)
