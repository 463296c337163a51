"""The signature as a straight line, for people."""

from dataclasses import dataclass

import numpy as np

from heatcast.forecast.periods import single_days
from heatcast.forecast.pump import FittedPump
from heatcast.forecast.signature import HEATING_LIMIT_C
from heatcast.forecast.weather import FELT_SHARE

_CLEAR_OF_THE_LIMIT_C = 5  # the signature's bend is rounded, so the line is drawn away from it


@dataclass(frozen=True)
class Reasons:
    base_kwh_per_day: float
    kwh_per_degree_day: float
    heating_limit_c: float


def reasons(pump: FittedPump) -> Reasons:
    """The line through a warm day at the height of summer and a normal one in midwinter."""
    year = pump.state.today + np.arange(365)
    normal_c = pump.climate.normal_c(year) + pump.weather.offset_c
    ends = [normal_c.argmax(), normal_c.argmin()]
    winter_c = min(normal_c.min(), HEATING_LIMIT_C - _CLEAR_OF_THE_LIMIT_C)
    temp_c = np.array([HEATING_LIMIT_C + _CLEAR_OF_THE_LIMIT_C, winter_c])
    felt_c = normal_c[ends] + FELT_SHARE * (temp_c - normal_c[ends])
    summer_kwh, winter_kwh = np.maximum(pump.load(single_days(year[ends], felt_c)).median_kwh, 0)
    slope = max(winter_kwh - summer_kwh, 0) / (HEATING_LIMIT_C - winter_c)
    return Reasons(float(summer_kwh), float(slope), HEATING_LIMIT_C)
