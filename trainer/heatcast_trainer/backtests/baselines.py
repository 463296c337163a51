"""Holds the simple forecasts that heatcast has to beat. Each gives kWh a day."""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats, known_mean
from heatcast.forecast.base.calendar import month_edges
from heatcast.forecast.base.history import History

# The balance point is the outdoor temperature below which a house needs heating.
_USUAL_BALANCE_C = 15
_BALANCE_POINTS_C = range(10, 21)
_MIN_HEATING_DAYS = 10  # A slope through fewer days would be mostly noise.


def last_30_days(past: History) -> float:
    """Return the mean daily kWh of the last 30 days that have readings."""
    return known_mean(past.daily_kwh[~np.isnan(past.daily_kwh)][-30:])


def same_month_last_year(past: History, first_day: int) -> float:
    """Return that month's mean daily kWh a year before, or NaN if it was not seen."""
    kwh = past.between(*month_edges(first_day, -12, 1).tolist()).daily_kwh
    return known_mean(kwh) if (~np.isnan(kwh)).sum() >= 15 else np.nan


@dataclass(frozen=True)
class DegreeDays:
    """Predicts daily kWh as a base load plus a slope below the balance point."""

    base_kwh: float
    kwh_per_degree_day: float
    balance_c: float

    def __call__(self, temps_c: Floats) -> float:
        degrees = known_mean(np.maximum(self.balance_c - temps_c, 0))
        return self.base_kwh + self.kwh_per_degree_day * degrees


def fit_degree_days(past: History) -> DegreeDays:
    """Fit a change-point regression with no negative term to the last 365 days with readings."""
    known = np.flatnonzero(~np.isnan(past.daily_kwh + past.temp_c))[-365:]
    kwh, temp_c = past.daily_kwh[known], past.temp_c[known]
    if not len(known):
        return DegreeDays(last_30_days(past), 0, _USUAL_BALANCE_C)
    fits = [DegreeDays(kwh.mean(), 0, _USUAL_BALANCE_C)]
    errors = [kwh.var()]
    for balance_c in sorted(_BALANCE_POINTS_C, key=lambda point: abs(point - _USUAL_BALANCE_C)):
        degrees = np.maximum(balance_c - temp_c, 0)
        if np.count_nonzero(degrees) >= _MIN_HEATING_DAYS and np.ptp(degrees):
            slope, base = np.polyfit(degrees, kwh, 1)
            if base < 0:
                base = 0
                slope = (degrees @ kwh) / (degrees @ degrees)
            fits.append(DegreeDays(base, slope, balance_c))
            errors.append(np.mean((base + slope * degrees - kwh) ** 2) if slope > 0 else np.inf)
    # A winter alone fits many balance points alike; then the most usual one is taken.
    return fits[int(np.argmax(np.array(errors) <= min(errors) * (1 + 1e-6)))]
