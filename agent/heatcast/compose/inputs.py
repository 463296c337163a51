"""Holds all that one forecast rests on, as one value. A gateway and a dataset both provide it."""

from dataclasses import dataclass, replace

import numpy as np

from heatcast.config.schema import Place
from heatcast.core import message
from heatcast.core.message import Implausible
from heatcast.forecast.base.calendar import local_day, month_edges
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.plausibility import implausible_days
from heatcast.forecast.daily.prior import FleetPrior, Site
from heatcast.forecast.hourly.from_messages import with_recorded_temps
from heatcast.forecast.weather.climate import Climate
from heatcast.forecast.weather.expected import Outlook
from heatcast.weather.files.climate import DailyTemperatures


@dataclass(frozen=True)
class Past:
    """Holds a pump's days up to the issue time."""

    history: History  # measured, and estimated by a virtual meter
    last_reading_s: float | None
    estimated: History | None = None  # the virtual meter's part of `history`
    estimated_share: float = 0.0  # of the last year's hours
    findings: tuple[message.Finding, ...] = ()  # what was wrong with the rows or the sources

    def with_temps_from(self, record: DailyTemperatures | None, today: int) -> "Past":
        """Return the past with missing outdoor temperatures taken from the place's record."""
        if record is None:
            return self
        filled = with_recorded_temps(self.history, record.days, record.temp_c, today)
        return replace(self, history=filled)


@dataclass(frozen=True)
class HeldBack:
    """Holds all that a forecast may know of the readings that its past leaves out."""

    from_s: int
    last_reading_s: float | None  # of all readings; it sets `status`, and nothing else


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Holds everything but the model that one pump's forecast is worked out from."""

    pump_id: str
    place: Place
    issued_s: float
    past: Past
    climate: Climate
    audit_climate: Climate | None = None  # as known a month ago; without it, there is no audit
    outlook: Outlook | None = None
    known_future: History | None = None  # gives a backtest the real temperatures
    design_temp_c: float | None = None
    gateway_id: str = ""
    feeder: str | None = None
    sequence: int = 0
    virtual_meter: message.VirtualMeter | None = None
    last_months_forecast: message.IssuedEnergy | None = None
    known_audit: message.Audit | None = None  # spares working it out again
    held_back: HeldBack | None = None

    @property
    def today(self) -> int:
        return local_day(self.issued_s, self.place.zone)


def last_month_days(today: int) -> tuple[int, int]:
    """Return the first days of last month and of this one."""
    first_day, end_day = month_edges(today, -1, 1).tolist()
    return first_day, end_day


def screened(inputs: Inputs, prior: FleetPrior) -> tuple[Inputs, Implausible | None]:
    """Return the inputs with implausible days as gaps, and a summary of those days or None."""
    past = inputs.past
    found = implausible_days(past.history, Site.of(inputs.place), prior, inputs.climate)
    out = found.too_low | found.too_high
    if not out.any():
        return inputs, None
    last = np.flatnonzero(out)[-1]
    account = Implausible(
        days=int(out.sum()),
        reads="too_low" if found.too_low[last] else "too_high",
        ongoing=not past.history.measured_kwh[last + 1 :].any(),
    )
    estimated = past.estimated and past.estimated.without_energy(out)
    past = replace(past, history=past.history.without_energy(out), estimated=estimated)
    return replace(inputs, past=past, known_audit=None), account
