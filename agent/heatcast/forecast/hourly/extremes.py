"""Finds the extreme temperatures of months and seasons, at which a pump's peaks are looked up."""

from dataclasses import dataclass, replace

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.message import DesignTemp
from heatcast.forecast.daily.pump import Z_90, FittedPump
from heatcast.forecast.weather.climate import COLD, HOT
from heatcast.forecast.weather.design import Season, season
from heatcast.forecast.weather.periods import MAX_DAYS, day_grid

# In Dübendorf's record, a month's coldest day lies about 1.5 standard deviations below the normal
# of its colder end. Such a day comes singly, so a building feels a little less. Fewer days reach
# less far, about as the logarithm of their number.
MONTH_EXTREME_SDS = 1.35
_SENSOR_ERROR_C = 2


@dataclass(frozen=True)
class Extremes:
    """Holds extreme daily means in the open air. The arrays have a value for each month."""

    winter: Season
    summer: Season
    days: Floats  # how many are still to come
    low_c: Floats  # the coldest of those days in an ordinary year, or by the outlook
    high_c: Floats
    normal_c: Floats  # in the middle of the month
    sd_c: Floats


def extremes(pump: FittedPump, edge_days: Ints, design_temp_c: float | None) -> Extremes:
    """Return the extreme temperatures of both seasons, and of the months between `edge_days`.

    `design_temp_c` is the design-cold temperature, if the user has given one.
    """
    climate, weather, today = pump.climate, pump.weather, pump.state.today
    winter, summer = (season(side, climate, pump.history, weather, today) for side in (COLD, HOT))
    if design_temp_c is not None:
        winter = replace(winter, design=_configured(design_temp_c, winter, pump))

    def spread_factor(days: Ints) -> Floats:
        factors = winter.spread_factor, summer.spread_factor, winter.spread_factor
        summer_day = (summer.day - winter.day) % 365
        return np.asarray(np.interp((days - winter.day) % 365, (0, summer_day, 365), factors))

    days = day_grid(edge_days[:-1])
    to_come = (days >= today) & (days < edge_days[1:, None])
    count = to_come.sum(axis=1)
    index = np.minimum(days - weather.first_day, len(weather.temp_c) - 1)
    air_c = weather.temp_c[index] - weather.sensor_bias_c
    reach_sds = MONTH_EXTREME_SDS * np.log(count[:, None]) / np.log(MAX_DAYS)
    reach_c = reach_sds * weather.daily_sd_c[index] * spread_factor(days)
    middle = (edge_days[:-1] + edge_days[1:]) // 2
    return Extremes(
        winter=winter,
        summer=summer,
        days=count.astype(float),
        low_c=np.where(to_come, air_c - reach_c, np.inf).min(axis=1),
        high_c=np.where(to_come, air_c + reach_c, -np.inf).max(axis=1),
        normal_c=climate.normal_c(middle) + weather.offset_c - weather.sensor_bias_c,
        sd_c=climate.daily_sd_c(middle) * spread_factor(middle),
    )


def _configured(temp_c: float, winter: Season, pump: FittedPump) -> DesignTemp:
    """Return the user's design temperature, which is certain unless the site contradicts it.

    It does so with a colder day of its own, or if an ordinary year has one.
    """
    sd_c = winter.spread_factor * float(pump.climate.daily_sd_c(np.array([winter.day]))[0])
    seen_c = np.fmin.reduce(pump.history.temp_c, initial=np.inf) - pump.weather.sensor_bias_c
    if temp_c <= min(seen_c + _SENSOR_ERROR_C, winter.normal_c - MONTH_EXTREME_SDS * sd_c):
        return DesignTemp(temp_c, 0, "configured")
    harsher_c = temp_c - min(winter.design.temp_c, seen_c)
    return DesignTemp(temp_c, min(max(harsher_c, 0) / Z_90, 100), "configured")
