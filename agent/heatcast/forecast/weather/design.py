"""Estimates a site's coldest and hottest day in ten years, which a grid is planned for."""

import math
from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats, Ints, weighted_mean
from heatcast.core.message import DesignTemp
from heatcast.forecast.base.history import History
from heatcast.forecast.weather.climate import COLD, HOT, Climate
from heatcast.forecast.weather.expected import PERSISTENCE_DAYS, Weather

# That day lies this many standard deviations from the extreme normal. Dübendorf's record gives 3.35
# for cold and 2.4 for heat, and Houston's 2.5 and 3.0. Decades differ by about as much as climates.
EXTREME_Z = {COLD: 3.2, HOT: 2.6}
_EXTREME_Z_SD = 0.7
# This is the uncertainty of the logarithm of a climate's standard deviation. The built-in rule of
# thumb is 30 to 45% too low for Stockholm and Edmonton, and far too high for Beijing and Tokyo.
LOG_SPREAD_SD = {"built-in": 0.45, "file": 0.15}
# This is the uncertainty of one season's normal, once the site's yearly offset is allowed for.
_SEASON_NORMAL_SD_C = {"built-in": 1.5, "file": 0.7}


@dataclass(frozen=True)
class Season:
    """Holds what is known of a site's winter or summer. Temperatures are those of the open air."""

    day: int  # on which the normal is next at its extreme
    normal_c: float  # on that day
    spread_factor: float  # on the climate's standard deviation
    design: DesignTemp


def season(side: int, climate: Climate, history: History, weather: Weather, today: int) -> Season:
    """Return the site's winter if `side` is COLD, or its summer if it is HOT.

    Without a long record, the design temperature is a guess that the site's own days improve.
    """
    year = range(today, today + 365)
    year_c = climate.normal_c(year)
    height = int((side * year_c).argmax())
    day = year[height]
    air_offset_c = weather.offset_c - weather.sensor_bias_c
    normal_c = float(year_c[height]) + air_offset_c
    if side in climate.design:
        return Season(day, normal_c, 1.0, climate.design[side])

    known = ~np.isnan(history.temp_c) & (history.days < today)
    days = history.days[known]
    air_c = history.temp_c[known] - weather.sensor_bias_c
    anomaly_c = air_c - climate.normal_c(history.span)[known] - air_offset_c
    weight = _nearness(days, day)
    anomaly_z = anomaly_c / climate.daily_sd_c(history.span)[known]
    factor, log_factor_sd = _spread(anomaly_z, weight, climate.source)
    sd_c = factor * float(climate.daily_sd_c(year)[height])
    shift_c, shift_sd_c = _shift_c(anomaly_c, weight, sd_c, climate.source)

    z = EXTREME_Z[side]
    guess_c = normal_c + shift_c + side * z * sd_c
    # A temperature that the site has seen can come again, so the guess is never milder.
    design_c = side * (side * air_c).max(initial=side * guess_c)
    sds_c = [z * sd_c * log_factor_sd, _EXTREME_Z_SD * sd_c, shift_sd_c, weather.offset_sd_c]
    design = DesignTemp(float(design_c), math.hypot(*sds_c), "guess")
    return Season(day, normal_c, factor, design)


def _nearness(days: Ints, extreme_day: int) -> Floats:
    """Return weights: 1 at the season's height, 0.5 seven weeks off, 0 from three months off."""
    return np.asarray(np.maximum(np.cos(2 * np.pi * (days - extreme_day) / 365.25), 0) ** 2)


def _spread(anomaly_z: Floats, weight: Floats, source: str) -> tuple[float, float]:
    """Return the factor on the climate's standard deviation, and the sd of its logarithm."""
    prior_precision = LOG_SPREAD_SD[source] ** -2
    # A variance from n independent values has a log-sd precision of 2 n. The first spell only
    # settles the mean.
    own_precision = 2 * max(weight.sum() / PERSISTENCE_DAYS - 2, 0)
    precision = prior_precision + own_precision
    if not own_precision:
        return 1.0, precision**-0.5
    centred = anomaly_z - weighted_mean(anomaly_z, weight)
    # A sensor that hardly moves is stuck or indoors, and must not pass for a steady climate.
    own_factor = max(weighted_mean(centred**2, weight) ** 0.5, 0.3)
    return float(own_factor ** (own_precision / precision)), float(precision**-0.5)


def _shift_c(anomaly_c: Floats, weight: Floats, sd_c: float, source: str) -> tuple[float, float]:
    """Return how many °C warmer the season is here than the climate says, and the sd of that."""
    # Persistent weather gives about one independent value in twice its span.
    precision_per_day = 1 / (2 * PERSISTENCE_DAYS * sd_c**2)
    precision = _SEASON_NORMAL_SD_C[source] ** -2 + precision_per_day * weight.sum()
    return float(precision_per_day * weight @ anomaly_c / precision), float(precision**-0.5)
