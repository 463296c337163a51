"""Inputs to the forecast's maths that are simple enough to follow with a calculator."""

import numpy as np

from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import FleetPrior
from heatcast.forecast.weather.climate import Climate

NO_HINTS = np.full(5, np.nan)


def plain_prior(base=1.0, base_variance=0.0, log_size_sd=1e-6):
    """A fleet of 10 kWh pumps whose load does not depend on the weather."""
    return FleetPrior(
        hint_mean=[0, 0, 0, 0, 0, np.log(10)],
        hint_covariance=np.diag([1, 1, 1, 1, 1, log_size_sd**2]).tolist(),
        shape_mean=[base, *[0] * 7],
        shape_covariance=np.diag([base_variance, *[0] * 7]).tolist(),
    )


def plain_climate(source="file"):
    """10 °C all year, with a standard deviation of 2 °C."""
    return Climate(source, np.array([10.0, 0, 0, 0, 0]), np.array([2.0, 0, 0]), 0, 0)


def plain_history(first_day, kwh, temp_c=10.0):
    """Whole days of steady load. A day whose energy is NaN is a gap."""
    kwh = np.array(kwh, dtype=float)
    return History(
        first_day,
        length_h=np.full(len(kwh), 24.0),
        measured_kwh=np.nan_to_num(kwh),
        covered_h=np.where(np.isnan(kwh), 0.0, 24.0),
        daily_kwh=kwh,
        temp_c=np.zeros(len(kwh)) + temp_c,
        hourly_kw=np.outer(kwh, np.full(24, 1 / 24)),
    )
