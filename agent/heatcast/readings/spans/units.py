"""Finds the days that a pump cannot really have had, because a unit is wrong a thousandfold.

With kW taken for W, a running pump looks like standby. With W taken for kW, standby looks like a
large pump, and the readings of the running pump are refused as too high. No single day tells these
from a pump that is off or large, so each unbroken run of odd days is judged as a whole.

The constants are judgements. docs/models/method.md gives the false alarms that they lead to.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints, median, quantiles, run_starts
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import FleetPrior, Site, size_hints
from heatcast.forecast.daily.signature import signature_terms
from heatcast.forecast.weather.climate import Climate

_UNIT_FACTOR = 1000
# A controller alone draws the first. Pumps and valves may bring standby up to the second, and no
# compressor runs on so little.
_LEAST_STANDBY_KW, _MOST_STANDBY_KW = 0.005, 0.06
# The prior's sizes have a standard deviation of a factor of 1.6, so this is three of them.
_SIZE_TOLERANCE_FACTOR = 4
_RUN_DAYS = 3  # A pump may have one or two odd days by chance.
_SIZING_DAYS = 14  # After this many days of running, a pump's own size replaces the prior's.
_VARYING_FACTOR = 2  # A running pump's load varies by more than this.
_STEADY_FACTOR = 1.3  # Plain standby varies by less than this.
# Even a compressor at its limit varies by more than this factor within this many days.
_CONSTANT_FACTOR = 1.1
_CONSTANT_DAYS = 14
_COLD_SPELL_DAYS = 7  # Few cold spells last longer.
_HEAVY_FACTOR = 2  # Even the coldest days take less than this many times the size.
_GAPPY_COVERAGE = 0.95  # Heating water alone takes over an hour a day.
_MILD_C = (15, 21)  # In this range a building needs little heating or cooling.
HUGE_KW = 100  # This is beyond "tens of kW", the largest pumps that a building has.


@dataclass(frozen=True)
class ImplausibleDays:
    """Flags each day of a history that reads too low or too high."""

    too_low: Flags
    too_high: Flags


def implausible_days(
    history: History, site: Site, prior: FleetPrior, climate: Climate
) -> ImplausibleDays:
    """Return the implausible days, judged by the pump's other days, its metadata and the fleet."""
    days = _Days(history, site, prior, climate)
    drew = days.mean_kw > 0  # Gaps and true zeros read the same in any unit.
    top_kw = np.fmax(np.fmax.reduce(history.hourly_kw, axis=1), days.mean_kw)
    faint = drew & (top_kw < _MOST_STANDBY_KW)
    log_size, _ = prior.log_size(size_hints(site, None, prior.cold))
    prior_kw = float(np.exp(log_size)) / 24
    nameplates_kw = (site.electric_kw or site.heat_kw or 0) + (site.heater_kw or 0)
    heavy = days.mean_kw > max(_HEAVY_FACTOR * prior_kw, site.rated_kw or 0, nameplates_kw)

    too_high = np.zeros_like(drew)
    for run in _runs(heavy, drew):
        too_high[run] = days.are_too_high(run, prior_kw, from_start=run[0] == drew.argmax())

    running = drew & ~faint & ~too_high
    size_kw = prior_kw
    if faint.any() and running.sum() >= _SIZING_DAYS:
        size_kw = days.mean_kw[running].sum() / days.share[running].sum()
    too_low = np.zeros_like(drew)
    for run in _runs(faint, drew):
        if len(run) >= _RUN_DAYS or not running.any():
            too_low[run] = days.are_too_low(run, size_kw)
    return ImplausibleDays(too_low, too_high)


def _runs(odd: Flags, drew: Flags) -> Iterator[Ints]:
    """Yield the rows of each run of odd days. Only an ordinary day that drew energy ends a run."""
    if len(rows := odd.nonzero()[0]):
        starts = run_starts((drew & ~odd).cumsum()[rows]).tolist()
        yield from (rows[start:end] for start, end in pairwise([*starts, len(rows)]))


@dataclass(frozen=True)
class _Days:
    """Judges runs of odd days. Most pumps have none, so each figure waits until it is needed."""

    history: History
    site: Site
    prior: FleetPrior
    climate: Climate

    @cached_property
    def mean_kw(self) -> Floats:
        """Return the mean over the hours that are known, or 0 without any."""
        covered_h = self.history.covered_h
        return self.history.measured_kwh / np.where(covered_h > 0, covered_h, np.inf)

    @cached_property
    def temp_c(self) -> Floats:
        """Return the temperatures, with the normal where there is no reading."""
        read_c = self.history.temp_c
        return np.where(np.isnan(read_c), self.climate.normal_c(self.history.span), read_c)

    @cached_property
    def share(self) -> Floats:
        """Return the share of its size that a typical pump draws in each day's weather."""
        site, shape = self.site, self.prior.shape_mean
        loss_per_c = self.prior.cold.loss_per_c(site)
        terms = signature_terms(self.temp_c, 0, self.history.span, site.latitude, loss_per_c)
        # In great heat the fleet's shape falls below zero, but hot water is needed all the same.
        return np.asarray(np.maximum(terms @ np.array(shape), shape[0]))

    def are_too_low(self, run: Ints, size_kw: float) -> bool:
        """Return whether a run shows two of three signs of kW taken for W.

        Real standby may show one of these signs, but hardly two.
        """
        mean_kw = self.mean_kw[run]
        all_kw = np.append(self.history.hourly_kw[run], mean_kw)
        below_standby = quantiles(all_kw[all_kw > 0], [0.1])[0] < _LEAST_STANDBY_KW
        expected_kw = size_kw * self.share[run].mean()
        fits_in_other_unit = _UNIT_FACTOR * mean_kw.mean() < _SIZE_TOLERANCE_FACTOR * expected_kw
        varies = not self._stays_within(run, _VARYING_FACTOR)
        return sum(map(bool, (below_standby, fits_in_other_unit, varies))) >= 2

    def are_too_high(self, run: Ints, size_kw: float, from_start: bool) -> bool:
        """Return whether a run looks like W taken for kW.

        Dropping a real load could hide an overload, so size alone is seldom enough.
        """
        mean_kw = self.mean_kw[run]
        run_kw = mean_kw.sum() / len(run)
        if run_kw > HUGE_KW:
            in_other_unit_kw = _UNIT_FACTOR * size_kw * self.share[run].mean()
            if run_kw > in_other_unit_kw / _SIZE_TOLERANCE_FACTOR:
                return True
        like_standby = _LEAST_STANDBY_KW <= run_kw / _UNIT_FACTOR <= _MOST_STANDBY_KW
        # After ordinary days, a short run is more likely a cold spell.
        if not like_standby or len(run) < (_RUN_DAYS if from_start else _COLD_SPELL_DAYS):
            return False
        coverage = self.history.covered_h[run] / self.history.length_h[run]
        if median(coverage) >= _GAPPY_COVERAGE:
            # A stuck backup heater is constant too, but it follows ordinary days. Days that share
            # one rise of a counter are also constant, but they have no `daily_kwh`.
            lasts = np.isfinite(self.history.daily_kwh[run]).sum() >= _CONSTANT_DAYS
            return bool(from_start and lasts and self._stays_within(run, _CONSTANT_FACTOR))
        mild = (self.temp_c[run] > _MILD_C[0]) & (self.temp_c[run] < _MILD_C[1])
        as_high_when_mild = mild.sum() >= _RUN_DAYS and (
            _STEADY_FACTOR * mean_kw[mild].mean() > run_kw
        )
        return bool(as_high_when_mild or self._stays_within(run, _STEADY_FACTOR))

    def _stays_within(self, run: Ints, factor: float) -> bool:
        """Return whether a run's load varies by no more than `factor`.

        It is judged on whole days and on quarters of a day, which even out a counter's steps.
        """
        quarters_kw = self.history.hourly_kw[run].reshape(-1, 6).mean(axis=1)
        all_kw = np.append(quarters_kw[~np.isnan(quarters_kw)], self.mean_kw[run])
        low_kw, high_kw = quantiles(all_kw, [0.05, 0.95])
        return bool(high_kw <= factor * low_kw)
