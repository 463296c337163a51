"""Gives the temperatures that a forecast assumes: measured if known, or else a distribution."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats, Ints, weighted_mean
from heatcast.forecast.base.calendar import DAYS_PER_YEAR, month_edges
from heatcast.forecast.base.history import History
from heatcast.forecast.weather.climate import Climate

# Departures from normal fade like exp(-days / 4) in Dübendorf's record for 2000 to 2020.
PERSISTENCE_DAYS = 4.0
# An outlook keeps half of its weight at this lead, about where daily forecasts lose their skill.
OUTLOOK_HALF_WEIGHT_DAYS = 10.0
# Outlooks come daily. This bridges a weekend's outage, and then drops a feed that has stopped.
OUTLOOK_MAX_AGE_DAYS = 3
# Seasonal outlooks have little skill outside the tropics. As a judgement, this share of an anomaly
# is believed at first, and half of that after so many days.
_SEASONAL_WEIGHT = 0.4
_SEASONAL_HALF_WEIGHT_DAYS = 90
# An anomaly is relative to the weather model's own climate, taken to be that of about 2005. So it
# includes the warming since then, which our normals have already.
_SEASONAL_CLIMATE_DAY = 35 * DAYS_PER_YEAR

# A building's mass makes today's load depend on the last few days. These weights, today's first,
# are a judgement: each is about half of the one before. A longer memory suits heavier buildings.
_MEMORY = np.array([0.55, 0.25, 0.12, 0.05, 0.03])
_LAGS = np.arange(len(_MEMORY))
# This share of one day's departure from normal is felt, given that the days before were alike.
FELT_SHARE = float(_MEMORY @ np.exp(-_LAGS / PERSISTENCE_DAYS))
# This is the felt temperature's standard deviation, as a share of the daily mean's.
_FELT_SD_SHARE = np.sqrt(
    _MEMORY @ np.exp(-np.abs(_LAGS[:, None] - _LAGS) / PERSISTENCE_DAYS) @ _MEMORY
)

# Whole seasons run warm or cold, by more than day-to-day persistence explains. This is a
# judgement: a larger value is slower to take a mild season for a sensor's offset.
_SEASON_SD_C = 0.4
# These are priors for (site's sensor - climate), as (weight, mean °C, sd °C). A nearby station's
# record is usually right, unless the sensor sits in the sun or on a warm wall. The grid averages
# over hills and fields, while people live in valleys and towns. The numbers are judgements.
_OFFSET_PRIORS = {
    "file": np.array([[0.9, 0.0, 0.15], [0.1, 0.0, 2.0]]),
    "built-in": np.array([[0.9, 0.7, 1.3], [0.1, 0.0, 4.0]]),
}


@dataclass(frozen=True)
class Outlook:
    """Holds a weather forecast of daily means."""

    issued_day: int
    days: Ints
    temp_c: Floats
    anomaly_c: dict[int, float] = field(default_factory=dict)  # seasonal, by a month's first day


class Seasons(NamedTuple):
    """Holds the lowest and the highest normal of a site's year, as daily means in the open air."""

    winter_c: float
    summer_c: float


@dataclass(frozen=True)
class Weather:
    """Holds consecutive days' temperatures. `felt` ones are smoothed as a building smooths them."""

    first_day: int
    temp_c: Floats
    felt_c: Floats
    felt_sd_c: Floats  # 0 where measured
    offset_c: float  # of the site's sensor against the climate
    offset_sd_c: float
    sensor_bias_c: float  # the part of that offset by which it reads above the open air
    outlook_days: int
    seasons: Seasons

    @property
    def daily_sd_c(self) -> Floats:
        """Return the standard deviation of each day's own mean, in °C."""
        return np.asarray(self.felt_sd_c / _FELT_SD_SHARE)


def felt_temp_c(temp_c: Floats) -> Floats:
    """Return consecutive daily means, smoothed as a building's mass smooths them."""
    return np.convolve(
        np.concatenate([temp_c[:1].repeat(len(_MEMORY) - 1), temp_c]), _MEMORY, "valid"
    )


def site_offset_c(history: History, climate: Climate) -> tuple[float, float]:
    """Return the mean and sd of how many °C the site's sensor reads above the climate."""
    weight, mean, sd = _OFFSET_PRIORS[climate.source].T
    variance = sd**2
    known = ~np.isnan(history.temp_c)
    if count := np.count_nonzero(known):
        anomaly_c = (history.temp_c - climate.normal_c(history.span))[known].sum() / count
        # Persistent weather gives about one independent value in twice its span.
        spells = 1 + count / (2 * PERSISTENCE_DAYS)
        sd_c = climate.daily_sd_c(history.span)[known]
        noise = sd_c @ sd_c / count / spells + _SEASON_SD_C**2
        total = variance + noise
        evidence = -0.5 * (anomaly_c - mean) ** 2 / total - 0.5 * np.log(total)
        weight = weight * np.exp(evidence - evidence.max())
        mean = mean + (anomaly_c - mean) * variance / total
        variance = variance * noise / total
    offset_c = weighted_mean(mean, weight)
    return offset_c, weighted_mean(variance + (mean - offset_c) ** 2, weight) ** 0.5


def expected_weather(
    history: History,
    climate: Climate,
    today: int,
    outlook: Outlook | None = None,
    known_future: History | None = None,
) -> Weather:
    """Return the temperatures of the history, of this month and of the next eleven.

    `known_future` is for backtests only.
    """
    span = range(min(history.first_day, today - 31), today + 367)
    days, now = np.arange(span.start, span.stop), today - span.start
    offset_c, offset_sd_c = site_offset_c(history, climate)
    normal_c = climate.normal_c(span) + offset_c
    # A station's record is for the open air, as an outlook is. The grid's offset is its own error.
    sensor_bias_c = offset_c if climate.source == "file" else 0.0
    air_normal_c = normal_c[now:] - sensor_bias_c

    # Today's mean is not complete, and would be biased towards the night.
    measured_c = history.on(days, history.temp_c, np.nan)
    measured_c[now:] = np.nan
    if known_future is not None:
        measured_c = known_future.on(days, known_future.temp_c, np.nan)
    anomaly_c = measured_c - normal_c
    trust = (~np.isnan(anomaly_c)).astype(float)  # the share of a departure that is believed

    in_outlook = np.zeros(len(days), dtype=bool)
    seasonal_c: Floats | float = 0.0
    if outlook is not None and 0 <= today - outlook.issued_day <= OUTLOOK_MAX_AGE_DAYS:
        in_outlook = np.isin(days, outlook.days) & (days >= today) & (trust == 0)
        lead_days = days[in_outlook] - outlook.issued_day
        trust[in_outlook] = 0.5 ** ((lead_days / OUTLOOK_HALF_WEIGHT_DAYS) ** 2)
        outlook_c = np.interp(days[in_outlook], outlook.days, outlook.temp_c) + sensor_bias_c
        anomaly_c[in_outlook] = outlook_c - normal_c[in_outlook]
        seasonal_c = _seasonal_c(outlook, climate, days) * (days >= today)

    # Each day without a temperature inherits a fading share of the last one's departure.
    position = days - span.start
    last = np.maximum.accumulate(position * (trust > 0))
    trust = trust[last] * np.exp((last - position) / PERSISTENCE_DAYS)
    anomaly_c[np.isnan(anomaly_c)] = 0
    temp_c = normal_c + trust * anomaly_c[last] + (1 - trust) * seasonal_c

    return Weather(
        first_day=span.start,
        temp_c=temp_c,
        felt_c=felt_temp_c(temp_c),
        felt_sd_c=_FELT_SD_SHARE * climate.daily_sd_c(span) * np.sqrt(1 - trust**2),
        offset_c=offset_c,
        offset_sd_c=offset_sd_c,
        sensor_bias_c=sensor_bias_c,
        outlook_days=int(np.count_nonzero(in_outlook)),
        seasons=Seasons(float(air_normal_c.min()), float(air_normal_c.max())),
    )


def _seasonal_c(outlook: Outlook, climate: Climate, days: Ints) -> Floats:
    """Return how many °C the seasonal outlook moves each day from its normal."""
    anomaly_c = np.full(len(days), np.nan)
    for first_day, month_c in outlook.anomaly_c.items():
        anomaly_c[slice(*days.searchsorted(month_edges(first_day, 0, 1)))] = month_c
    warming_c = climate.warming_c_per_year * (days - _SEASONAL_CLIMATE_DAY) / DAYS_PER_YEAR
    lead_days = np.maximum(days - outlook.issued_day, 0)
    weight = _SEASONAL_WEIGHT * 0.5 ** (lead_days / _SEASONAL_HALF_WEIGHT_DAYS)
    return np.asarray(np.nan_to_num(weight * (anomaly_c - warming_c)))
