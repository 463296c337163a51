"""What the maths needs of a trained model, and a pump seen through one."""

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
    @property
    def coldest_c(self) -> float:
        """The coldest felt temperature that it was trained on."""

    def predict(self, features: Floats) -> Floats:
        """[row, 3]: see `HourRows`."""


class Model(Protocol):
    @property
    def hourly(self) -> HourlyModel: ...

    @property
    def name(self) -> str: ...

    @property
    def prior(self) -> FleetPrior: ...

    def predict(self, features: Floats) -> Floats:
        """[row, 3]: the median change from the baseline, then its distance to p10 and to p90."""


@dataclass(frozen=True)
class DailyEnergy:
    """Daily kWh if the weather is as assumed: two half normal curves that meet at the median."""

    median_kwh: Floats
    lower_sd_kwh: Floats
    upper_sd_kwh: Floats

    def at(self, z: Floats) -> Floats:
        """[period, z]: the load at each number of standard deviations."""
        sd_kwh = np.where(z < 0, self.lower_sd_kwh[:, None], self.upper_sd_kwh[:, None])
        return np.asarray(np.maximum(self.median_kwh[:, None] + z * sd_kwh, 0))


@dataclass(frozen=True)
class FittedPump:
    model: Model
    history: History
    climate: Climate
    weather: Weather
    state: PumpState

    def load(self, periods: Periods) -> DailyEnergy:
        """The signature's daily load in each period, as the model corrects it."""
        rows = build_rows(self.state, periods)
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
    """`history` must end at the issue time. `known_future` lends its temperatures to a backtest."""
    if history.end_day > today + 1:
        raise ValueError(f"the history runs to day {history.end_day}, past the issue day {today}")
    measured_days = history.days[history.covered_h > 0]
    last_day = int(measured_days[-1]) if len(measured_days) else today
    history = history.between(last_day + 1 - HISTORY_DAYS, today + 1)
    weather = expected_weather(history, climate, today, outlook, known_future)
    state = pump_state(site, history, weather, model.prior, today)
    return FittedPump(model, history, climate, weather, state)
