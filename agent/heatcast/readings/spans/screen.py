"""Turns the spans that are not real use or weather into gaps, and says what was found."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.message import Finding, Implausible
from heatcast.forecast.base.calendar import date_of, is_weekend
from heatcast.forecast.base.history import MIN_DAY_COVERAGE, History
from heatcast.forecast.daily.prior import FleetPrior, Site
from heatcast.forecast.daily.signature import COOLING_LIMIT_C, HEATING_LIMIT_C
from heatcast.forecast.weather.climate import Climate
from heatcast.forecast.weather.expected import felt_temp_c
from heatcast.readings.spans.drops import drops, lulls
from heatcast.readings.spans.estimates import Estimates, estimates
from heatcast.readings.spans.temperatures import faulty_temperatures
from heatcast.readings.spans.units import implausible_days

_IDLE_FRACTION = 0.1  # A meter that shows less of the load, and under this many kWh, shows none.
_IDLE_KWH = 1.5
# A drop that has lasted so many days is taken for a real change. One that leaves most of the load
# is as likely a saving as a fault, so it is believed sooner.
_PLAIN_DAYS, _PLAIN_DAYS_OF_A_SAVING, _SAVING_FRACTION = 60, 28, 0.42
_SAME_SPAN_DAYS = 14  # Faulty days that are no further apart are one finding.


@dataclass(frozen=True)
class Screened:
    """Holds a history without its faulty spans, and the findings about them."""

    history: History
    findings: list[Finding]
    implausible: Implausible | None = None
    # After a drop that has become plain, `history` has it, and the history for peaks does not.
    for_peaks: History | None = None
    present_share: float | None = None  # of the former load


def without_faulty_temperatures(history: History, climate: Climate) -> Screened:
    """Return the history without the temperatures that are stuck or do not fit the place."""
    stuck, unfit = faulty_temperatures(history, climate)
    if not (stuck | unfit).any():
        return Screened(history, [])
    sound_c = np.where(stuck | unfit, np.nan, history.temp_c)
    sound = np.isfinite(sound_c)
    findings = [
        *_findings("temperature_stuck", history, stuck, sound),
        *_findings("temperature_unfit", history, unfit, sound),
    ]
    return Screened(replace(history, temp_c=sound_c), findings)


def without_wrong_units(
    history: History, site: Site, prior: FleetPrior, climate: Climate
) -> Screened:
    """Return the history without the days that are a thousandfold off."""
    found = implausible_days(history, site, prior, climate)
    if not (out := found.too_low | found.too_high).any():
        return Screened(history, [])
    sound = ~out & (history.measured_kwh > 0)
    findings = [
        *_findings("too_low", history, found.too_low, sound),
        *_findings("too_high", history, found.too_high, sound),
    ]
    last = np.flatnonzero(out)[-1]
    reads = "too_low" if found.too_low[last] else "too_high"
    account = Implausible(int(out.sum()), reads, ongoing=not sound[last:].any())  # type: ignore[arg-type]
    return Screened(history.without_energy(out), findings, account)


def without_dead_days(history: History) -> Screened:
    """Return a whole feeder's history without the days on which its meter shows nothing at all.

    A feeder is never off for a season, as a pump may be. A day of net export has no energy.
    """
    shown = np.nan_to_num(history.hourly_kw).any(axis=1) | (history.measured_kwh != 0)
    dead = (history.covered_h >= MIN_DAY_COVERAGE * history.length_h) & ~shown
    history = replace(
        history,
        measured_kwh=np.maximum(history.measured_kwh, 0),
        daily_kwh=np.maximum(history.daily_kwh, 0),
    )
    return Screened(history.without_energy(dead), list(_findings("dead", history, dead, shown)))


def without_false_use(history: History, climate: Climate, for_training: bool = False) -> Screened:
    """Return the history without estimates, and without drops that may be the meter's.

    A model must expect holidays and savings, so `for_training` keeps all but long and deep drops.
    """
    if not len(history.days):
        return Screened(history, [])
    felt_c = _felt_c(history, climate)
    found = estimates(history, felt_c)
    history, findings = _without_estimates(history, found)
    judged = _shows_load(history)
    if (judged & (found.flat | found.copied)).any():  # Estimates show no response to judge by.
        return Screened(history, findings)
    screened = Screened(history, findings)
    out, believed = np.zeros((2, len(judged)), dtype=bool)
    for drop in drops(history.daily_kwh[judged], history.peak_kw[judged], felt_c[judged]):
        if for_training and (drop.days.sum() < _PLAIN_DAYS or drop.fraction > _IDLE_FRACTION):
            continue
        days = np.zeros_like(judged)
        days[judged] = drop.days
        is_idle = drop.fraction < _IDLE_FRACTION and history.daily_kwh[days].mean() < _IDLE_KWH
        findings.append(_finding("idle" if is_idle else "drop", history, days, drop.ongoing))
        out |= days
        plain_days = _PLAIN_DAYS_OF_A_SAVING if drop.fraction > _SAVING_FRACTION else _PLAIN_DAYS
        if drop.ongoing and days.sum() >= plain_days:
            # Summer days say nothing of the peak, so they may stay.
            summer = (felt_c > HEATING_LIMIT_C) & (felt_c < COOLING_LIMIT_C)
            believed = days | (np.maximum.accumulate(days) & ~summer)
            screened = replace(screened, present_share=drop.fraction)
    if not out.any():
        return screened
    for_peaks = history.without_energy(out | believed) if believed.any() else None
    return replace(screened, history=history.without_energy(out & ~believed), for_peaks=for_peaks)


def without_lulls(screened: Screened, climate: Climate) -> Screened:
    """Return a whole feeder's screened history without its `lulls` too."""
    history = screened.history
    judged = _shows_load(history)
    if screened.for_peaks is not None or not judged.any():
        return screened
    out = np.zeros_like(judged)
    felt_c, weekend = _felt_c(history, climate)[judged], is_weekend(history.days[judged])
    out[judged] = lulls(history.daily_kwh[judged], felt_c, weekend)
    findings = [*screened.findings, *_findings("lull", history, out, judged & ~out)]
    return replace(screened, history=history.without_energy(out), findings=findings)


def _felt_c(history: History, climate: Climate) -> Floats:
    normal_c = climate.normal_c(history.span)
    return felt_temp_c(np.where(np.isnan(history.temp_c), normal_c, history.temp_c))


def _shows_load(history: History) -> Flags:
    """Flag the days that have an energy. With solar export, that says little of the load."""
    return np.asarray(np.isfinite(history.daily_kwh) & ~(history.hourly_kw < 0).any(axis=1))


def _without_estimates(history: History, found: Estimates) -> tuple[History, list[Finding]]:
    made_up = found.flat | found.copied
    if not (made_up | found.spread).any():
        return history, []
    sound = np.isfinite(history.daily_kwh) & ~made_up
    findings = [
        *_findings("flat", history, found.flat, sound),
        *_findings("copied", history, found.copied, sound),
        *_findings("spread", history, found.spread, sound & ~found.spread),
    ]
    hourly_kw = np.where((found.flat | found.spread)[:, None], np.nan, history.hourly_kw)
    history = replace(history, hourly_kw=hourly_kw)
    return history.without_energy(made_up) if found.replaceable else history, findings


def _findings(cause: str, history: History, faulty: Flags, sound: Flags) -> Iterator[Finding]:
    """Yield a finding for each span of the `faulty` days."""
    if len(rows := faulty.nonzero()[0]):
        for span in np.split(rows, np.flatnonzero(np.diff(rows) > _SAME_SPAN_DAYS) + 1):
            yield _finding(cause, history, span, ongoing=not sound[span[-1] :].any())


def _finding(cause: str, history: History, days: Flags | Ints, ongoing: bool) -> Finding:
    first, last = (str(date_of(day)) for day in history.days[days][[0, -1]].tolist())
    return Finding(cause, first, last, round(history.length_h[days].sum()), ongoing)
