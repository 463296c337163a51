"""A forecast's numbers for totals, packed so that thousands load at once. They are stored."""

import struct
from functools import lru_cache

from heatcast.core.message import LADDER_PERCENTILES, Forecast
from heatcast.core.timestamps import parse_time
from heatcast.operator.calendar import utc_start_s

MONTH_FIELDS = (
    "start_offset_s",
    "mean",
    "p10",
    "p50",
    "p90",
    "measured",
    "estimated",
    "own_sd",
    "coldest_day",
    "peak",
)
RUNGS = len(LADDER_PERCENTILES)
MONTH_WIDTH = len(MONTH_FIELDS) + RUNGS
# January to December, and then the normal and the design-cold profile.
WIDTH = 12 * MONTH_WIDTH + 2 * 24

_pack = struct.Struct(f"<{WIDTH}d").pack


def numbers_of(forecast: Forecast) -> list[float]:
    january = (13 - int(forecast.months[0].month[5:])) % 12
    values: list[float] = []
    for month in forecast.months[january:] + forecast.months[:january]:
        energy = month.energy_kwh
        values.append(_start_offset_s(month.month, month.start))
        values += energy.mean, energy.p10, energy.p50, energy.p90
        values += month.measured_kwh, month.estimated_kwh, month.own_sd_kwh
        values += max(month.coldest_day_kw, month.mean_kw), month.peak_kw, *month.ladder_kwh
    return values + forecast.profiles.normal.kw + forecast.profiles.design_cold.kw


@lru_cache(maxsize=1024)
def _start_offset_s(name: str, start: str) -> float:
    return parse_time(start)[0] - utc_start_s(name)


def packed(numbers: list[float]) -> bytes:
    return _pack(*numbers)
