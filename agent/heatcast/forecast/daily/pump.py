"""Defines what the maths needs of a trained model, and fits a pump with one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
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

    @cached_property
    def year_c(self) -> Floats:
        """Return the normal of each of the 365 days from today, as the site's sensor reads it."""
        today = self.state.today
        return self.climate.normal_c(range(today, today + 365)) + self.weather.offset_c


def daily_energies(pumps: Sequence[FittedPump], periods: Sequence[Periods]) -> list[DailyEnergy]:
    """Return each pump's daily kWh in its periods: the signature's, as the model corrects it."""
    all_rows = [build_rows(pump.state, own) for pump, own in zip(pumps, periods, strict=True)]
    found = []
    for _, run in groupby(zip(pumps, all_rows, strict=True), key=lambda each: id(each[0].model)):
        (pump, *_), its_rows = zip(*run, strict=True)
        outputs = pump.model.predict(np.concatenate([rows.features for rows in its_rows]))
        for rows in its_rows:
            count = len(rows.unit_kwh)
            output_kwh, outputs = outputs[:count].T * rows.unit_kwh, outputs[count:]
            sds_kwh = np.maximum(output_kwh[1:], 0) / Z_90
            found.append(DailyEnergy(rows.baseline_kwh + output_kwh[0], *sds_kwh))
    return found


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
    (measured,) = (history.covered_h > 0).nonzero()
    last_day = history.first_day + int(measured[-1]) if len(measured) else today
    history = history.between(last_day + 1 - HISTORY_DAYS, today + 1)
    weather = expected_weather(history, climate, today, outlook, known_future)
    state = pump_state(site, history, weather, model.prior, today)
    return FittedPump(model, history, climate, weather, state)
