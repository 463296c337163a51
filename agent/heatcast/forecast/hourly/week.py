"""Forecasts the next 168 hours, by looking a response up under the expected weather."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats, Ints
from heatcast.forecast.base.calendar import DAYS_PER_YEAR, day_of, is_weekend
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly.loads import Loads, knot_below
from heatcast.forecast.weather.climate import Climate
from heatcast.forecast.weather.expected import PERSISTENCE_DAYS

WEEK_HOURS = 168
# An hour's load follows the mean temperature of the 24 hours around it, and a little that of the
# days before. A regression on `swiss-pumps` gives about these weights for every hour of the day.
HOURS_BEFORE = 96
HOURS_AFTER = 12
_SLOW_SHARE = 0.1

# These are the errors of an outlook's daily mean by lead day, in six cities from January to March
# 2020 (Meteostat, collected in github.com/patrykpalej/weather-forecast-accuracy-assessment).
OUTLOOK_ERROR_C = (0.5, 0.7, 0.9, 1.1, 1.5, 2.0, 2.5, 3.1, 3.4, 3.8)
# Between these leads an outlook fades to the climate. By the second it is no better.
FADING_DAYS = (7, 12)
# Load is averaged over three temperatures, in sds, with these weights (Gauss-Hermite quadrature).
_TRIED_SDS = np.array([-np.sqrt(3), 0, np.sqrt(3)])
_TRIED_WEIGHTS = np.array([1, 4, 1]) / 6
_MOST_EXPORT = 3  # times the highest mean export, which includes cloudy days


@dataclass(frozen=True)
class HourlyOutlook:
    """Holds an outlook's temperatures at ascending times, with straight lines between them."""

    issued_s: float
    time_s: Floats
    temp_c: Floats
    error_c: tuple[float, ...] = OUTLOOK_ERROR_C  # of its daily means, by lead day


class MonthlyNormals(NamedTuple):
    """Holds a site's normal daily mean and its standard deviation, by month from January."""

    normal_c: Floats
    sd_c: Floats

    def at(self, time_s: Ints) -> tuple[Floats, Floats]:
        """Return the normal and its standard deviation at each time."""
        month = time_s / (86400 * DAYS_PER_YEAR / 12) - 0.5  # Straight lines join their middles.
        before = np.floor(month)
        index, share = before.astype(np.int64) % 12, month - before
        normal_c, sd_c = (
            (1 - share) * each[..., index] + share * each[..., (index + 1) % 12] for each in self
        )
        return normal_c, sd_c


@dataclass(frozen=True)
class Week:
    """Holds a week's load in kW. Every array is [..., hour]."""

    mean_kw: Floats
    p10_kw: Floats
    p90_kw: Floats


class Hour(Struct, gc=False):
    """Holds one hour of a week, as a gateway and the operator show it."""

    time: str
    temp_c: float
    mean_kw: float
    p10_kw: float
    p90_kw: float


def surrounding_s(first_s: int, hours: int = WEEK_HOURS) -> Ints:
    """Return the starts of the hours whose temperatures bear on the week from `first_s`."""
    return first_s + HOUR_S * np.arange(-HOURS_BEFORE, hours + HOURS_AFTER)


def within_week(surrounding: Floats) -> Floats:
    """Return the week's own part of values [..., hour] at `surrounding_s`."""
    return surrounding[..., HOURS_BEFORE:-HOURS_AFTER]


def felt_c(hourly_c: Floats) -> Floats:
    """Return the felt temperature in °C, which each hour's load follows, as [..., hour].

    It is shorter than `hourly_c` by `HOURS_BEFORE` and `HOURS_AFTER`.
    """
    total_c = np.cumsum(hourly_c, axis=-1)
    end = hourly_c.shape[-1] - HOURS_AFTER

    def until(later_h: int) -> Floats:
        return total_c[..., HOURS_BEFORE + later_h : end + later_h]

    around_c = (until(HOURS_AFTER) - until(HOURS_AFTER - 24)) / 24
    before_c = (until(0) - until(-HOURS_BEFORE)) / HOURS_BEFORE
    return np.asarray((1 - _SLOW_SHARE) * around_c + _SLOW_SHARE * before_c)


def temperatures(
    first_s: int,
    normals: Climate | MonthlyNormals,
    outlook: HourlyOutlook | None,
    hours: int = WEEK_HOURS,
) -> tuple[Floats, Floats]:
    """Return the temperatures at `surrounding_s`, and the standard deviation of their daily means.

    Gateways, the operator and the backtest all get a week's temperatures here.
    """
    time_s = surrounding_s(first_s, hours)
    if isinstance(normals, Climate):
        normal_c, normal_sd_c = (
            normals.normal_c(time_s // 86400),
            normals.daily_sd_c(time_s // 86400),
        )
    else:
        normal_c, normal_sd_c = normals.at(time_s)
    if outlook is None:
        return normal_c, normal_sd_c
    middle_s = time_s + HOUR_S / 2
    # Outside the outlook, its first or last day repeats, and after it that fades as weather does.
    days_before = np.ceil(np.maximum(outlook.time_s[0] - middle_s, 0) / 86400)
    days_after = np.maximum(middle_s - outlook.time_s[-1] - HOUR_S, 0) / 86400
    inside_s = middle_s + 86400 * (days_before - np.ceil(days_after))
    outlook_c = np.interp(inside_s, outlook.time_s, outlook.temp_c)
    lead_days = (middle_s - outlook.issued_s) / 86400
    trust = np.interp(lead_days, FADING_DAYS, [1, 0]) * np.exp(-days_after / PERSISTENCE_DAYS)
    error_c = np.interp(lead_days - 0.5, range(len(outlook.error_c)), outlook.error_c)
    variance = trust**2 * np.minimum(error_c, normal_sd_c) ** 2 + (1 - trust**2) * normal_sd_c**2
    return normal_c + trust * (outlook_c - normal_c), np.sqrt(variance)


def reaches(outlook: HourlyOutlook | None, first_s: int) -> bool:
    """Return whether an outlook reaches into the week before it has faded to the climate."""
    if outlook is None:
        return False
    return bool(first_s < min(outlook.time_s[-1], outlook.issued_s + 86400 * FADING_DAYS[-1]))


@lru_cache(maxsize=64)
def local_times(first_s: int, zone: tzinfo, hours: int) -> tuple[Ints, Ints]:
    """Return the local day and hour of so many hours from `first_s`."""
    times = [datetime.fromtimestamp(first_s + HOUR_S * n, zone) for n in range(hours)]
    return np.array([day_of(time) for time in times]), np.array([time.hour for time in times])


def local_hours(first_s: int, zone: tzinfo, hours: int = WEEK_HOURS) -> tuple[Ints, Ints]:
    """Return the kind of day and the local hour of each hour in the week from `first_s`."""
    day, hour = local_times(first_s, zone, hours)
    return is_weekend(day).astype(np.int64), hour


def week(loads: Loads, kind: Ints, hour: Ints, temp_c: Floats, sd_c: Floats) -> Week:
    """Return the mean, p10 and p90 of the load in each hour of the week.

    `temp_c` and `sd_c` are at `surrounding_s`, and `kind` and `hour` are from `local_hours`.
    """
    look_up = _under_weather(temp_c, sd_c)
    by_weather_kw = look_up(loads.kw, kind, hour)
    level_variance = loads.day_sd_kw**2 + loads.extrapolation_sd_kw**2 + loads.rebound_kw**2
    own_variance = look_up(loads.hour_sd_kw**2 + level_variance[..., None], hour)
    mean_kw = _over_weather(by_weather_kw)
    variance = _over_weather(own_variance + (by_weather_kw - mean_kw) ** 2)
    # Load cannot fall below zero, so it is taken as gamma-distributed. Its cube root is then
    # nearly normal (Wilson and Hilferty, 1931). A feeder that exports has a lower bound instead.
    least_kw = _MOST_EXPORT * np.minimum(loads.kw.min(axis=(-3, -2, -1)), 0)[..., None]
    above_kw = mean_kw - least_kw
    root_variance = np.minimum(variance / (9 * above_kw**2 + 1e-12), 0.4)
    p10_kw, p90_kw = (
        least_kw + above_kw * np.maximum(1 - root_variance + z * np.sqrt(root_variance), 0) ** 3
        for z in (-Z_90, Z_90)
    )
    return Week(mean_kw, p10_kw, p90_kw)


def mean_week_kw(loads: Loads, kind: Ints, hour: Ints, temp_c: Floats, sd_c: Floats) -> Floats:
    """Return the mean of `week` alone, which takes half of the time."""
    return _over_weather(_under_weather(temp_c, sd_c)(loads.kw, kind, hour))


def _under_weather(temp_c: Floats, sd_c: Floats) -> Callable[..., Floats]:
    """Return a function that looks a table up at each hour's temperatures, [tried, ..., hour]."""
    knot, share = knot_below(felt_c(temp_c) + np.multiply.outer(_TRIED_SDS, within_week(sd_c)))
    group = np.indices(knot.shape[1:], sparse=True)[:-1]

    def look_up(table: Floats, *index: Ints) -> Floats:
        below = table[*group, knot, *index]
        return np.asarray(below + share * (table[*group, knot + 1, *index] - below))

    return look_up


def _over_weather(tried: Floats) -> Floats:
    return np.asarray(_TRIED_WEIGHTS @ tried.reshape(len(tried), -1)).reshape(tried.shape[1:])
