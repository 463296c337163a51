"""Defines what the maths needs of a trained model, and fits a pump with one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.base.history import HISTORY_DAYS, History
from heatcast.forecast.daily.features import PumpState, build_rows, pump_state
from heatcast.forecast.daily.prior import FleetPrior, Site
from heatcast.forecast.weather.climate import Climate
from heatcast.forecast.weather.expected import Outlook, Weather, expected_weather
from heatcast.forecast.weather.periods import Periods

Z_90 = 1.2815515655446004  # the standard normal distribution's 90th percentile


class HourlyModel(Protocol):
    """Corrects each hour's baseline and its variances."""

    def predict(self, features: Floats) -> Floats:
        """Return the corrections that `HourRows` describes, [row, 3]."""


class Model(Protocol):
    """Corrects a signature's daily energy, and comes with a prior and an hourly model."""

    @property
    def hourly(self) -> HourlyModel: ...

    @property
    def name(self) -> str: ...

    @property
    def prior(self) -> FleetPrior: ...

    def predict(self, features: Floats) -> Floats:
        """Return the median change from the baseline and its distances to p10 and p90, [row, 3]."""


@dataclass(frozen=True)
class DailyEnergy:
    """Holds daily kWh under an assumed weather, as two half-normal curves joined at the median."""

    median_kwh: Floats
    lower_sd_kwh: Floats
    upper_sd_kwh: Floats

    def at(self, z: Floats) -> Floats:
        """Return the daily kWh at each number of standard deviations, [period, z]."""
        sd_kwh = np.where(z < 0, self.lower_sd_kwh[:, None], self.upper_sd_kwh[:, None])
        return np.asarray(np.maximum(self.median_kwh[:, None] + z * sd_kwh, 0))


@dataclass(frozen=True)
class FittedPump:
    """Holds a pump's fitted state, with the model, history and weather that it rests on."""

    model: Model
    history: History
    climate: Climate
    weather: Weather
    state: PumpState

    def load(self, *periods: Periods) -> DailyEnergy:
        """Return the signature's daily kWh in each period, as the model corrects it."""
        rows = build_rows(self.state, *periods)
        change, below, above = self.model.predict(rows.features).T * rows.unit_kwh
        return DailyEnergy(
            median_kwh=rows.baseline_kwh + change,
            lower_sd_kwh=np.maximum(below, 0) / Z_90,
            upper_sd_kwh=np.maximum(above, 0) / Z_90,
        )


def fit_pump(
    model: Model,
    site: Site,
    history: History,
    climate: Climate,
    today: int,
    outlook: Outlook | None = None,
    known_future: History | None = None,
) -> FittedPump:
    """Fit a pump to its history, which must end at the issue time.

    `known_future` gives a backtest the temperatures that really followed.
    """
    if history.end_day > today + 1:
        raise ValueError(f"the history runs to day {history.end_day}, past the issue day {today}")
    measured_days = history.days[history.covered_h > 0]
    last_day = int(measured_days[-1]) if len(measured_days) else today
    history = history.between(last_day + 1 - HISTORY_DAYS, today + 1)
    weather = expected_weather(history, climate, today, outlook, known_future)
    state = pump_state(site, history, weather, model.prior, today)
    return FittedPump(model, history, climate, weather, state)
