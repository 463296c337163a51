"""Holds all that one forecast rests on, as one value. A gateway and a dataset both provide it."""

from dataclasses import dataclass, replace
from functools import cached_property

from heatcast.config.schema import Place
from heatcast.core import message
from heatcast.forecast.base.calendar import local_day, month_edges
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import FleetPrior, Site
from heatcast.forecast.hourly.from_messages import with_recorded_temps
from heatcast.forecast.weather.climate import Climate
from heatcast.forecast.weather.expected import Outlook
from heatcast.readings.spans import screen
from heatcast.weather.files.climate import DailyTemperatures


@dataclass(frozen=True)
class Past:
    """Holds a pump's days up to the issue time."""

    history: History  # measured, and estimated by a virtual meter
    last_reading_s: float | None
    estimated: History | None = None  # the virtual meter's part of `history`
    estimated_share: float = 0.0  # of the last year's hours
    findings: tuple[message.Finding, ...] = ()  # what was wrong with the rows or the sources
    record: DailyTemperatures | None = None  # of the place; it fills in missing temperatures
    screening: screen.Screened | None = None  # set by `screened`

    def with_temps_from(self, record: DailyTemperatures | None, today: int) -> "Past":
        """Return the past with missing outdoor temperatures taken from the place's record."""
        if record is None:
            return self
        filled = with_recorded_temps(self.history, record.days, record.temp_c, today)
        return replace(self, history=filled, record=record)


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
    whole_feeder: bool = False  # The meter measures everything on the feeder, and not a pump.
    next_due_s: float | None = None
    timetabled_s: float | None = None

    @cached_property
    def today(self) -> int:
        return local_day(self.issued_s, self.place.zone)


def last_month_days(today: int) -> tuple[int, int]:
    """Return the first days of last month and of this one."""
    first_day, end_day = month_edges(today, -1, 1).tolist()
    return first_day, end_day


def screened(inputs: Inputs, prior: FleetPrior) -> Inputs:
    """Return the inputs with gaps for the spans that are not real use or weather.

    Inputs that have been screened already come back as they are.
    """
    past, climate = inputs.past, inputs.climate
    if past.screening is not None:
        return inputs
    temps = screen.without_faulty_temperatures(past.history, climate)
    if temps.findings:
        past = replace(past, history=temps.history).with_temps_from(past.record, inputs.today)
    if inputs.whole_feeder:
        units = screen.without_dead_days(past.history)
    else:
        units = screen.without_wrong_units(past.history, Site.of(inputs.place), prior, climate)
    use = screen.without_false_use(units.history, climate)
    if inputs.whole_feeder:
        use = screen.without_lulls(use, climate)
    findings = (*past.findings, *temps.findings, *units.findings, *use.findings)
    past = replace(
        past,
        history=use.history,
        estimated=past.estimated and past.estimated.without_energy(use.history.covered_h == 0),
        findings=findings,
        screening=replace(use, implausible=units.implausible),
    )
    return replace(inputs, past=past)
