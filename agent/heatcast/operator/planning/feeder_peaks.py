"""Works out feeders' highest hours in the coming week, in each month and in the worst spell.

It also holds the conditions that these peaks depend on: temperatures, local time and other load.
"""

from dataclasses import dataclass, replace

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.correction import corrected
from heatcast.forecast.hourly.loads import TEMPS_C, Loads, between_knots
from heatcast.forecast.hourly.peaks import Peaks, month_peaks_kw
from heatcast.operator.grid.what_if import WhatIf
from heatcast.operator.planning.other_load_rise import Rise, needs_season
from heatcast.operator.planning.temperatures import FeederTemps

_MONTH_REACH_C = 3  # a month can bring days this far beyond its ordinary ones


@dataclass(frozen=True)
class Conditions:
    """Holds what feeders' peaks depend on besides their pumps. Arrays have a row per feeder."""

    temps: FeederTemps
    days_left: Floats  # [feeder, month from January]
    kind: Ints  # [feeder, hour of the week]: its kind of day, its local hour and its month
    hour: Ints
    month: Ints
    correction_kw: Floats  # [feeder, hour of the week]: what the latest readings add
    # [feeder, month, local hour]: other load by the hour; zero where it is one number
    other_kw: Floats
    rise: Rise
    household_kw: Floats  # that was taken off `other_kw`
    asked_c: Floats  # the temperature of the spell to plan for, or NaN for the worst spell

    def in_spell(self, what_if: WhatIf) -> "Conditions":
        """Return the conditions of the spell that the what-if asks for."""
        if what_if.once_in_years is not None:
            return replace(self, temps=self.temps.once_in(what_if.once_in_years))
        if what_if.temp_c is not None:
            return replace(self, asked_c=np.full(len(self.asked_c), what_if.temp_c))
        return self

    @property
    def is_asked(self) -> bool:
        """Return whether the spell has a given temperature, which is then certain."""
        return not np.isnan(self.asked_c).any()

    def months_with(self, temp_c: Floats) -> Flags:
        """Return the months in which each temperature can occur: [feeder, temperature, month]."""
        low_c, high_c = self.temps.low_c[:, None], self.temps.high_c[:, None]
        day_c = np.clip(temp_c, low_c.min(axis=2), high_c.max(axis=2))[..., None]
        beyond_c = np.maximum(np.maximum(low_c - day_c, day_c - high_c), 0)
        return np.asarray(beyond_c <= beyond_c.min(axis=2, keepdims=True) + _MONTH_REACH_C)

    def other_day_kw(self, temp_c: Floats) -> Floats:
        """Return the other load in kW on a day of each temperature: [feeder, temperature, hour].

        Each local hour has the highest load of the months in which such a day can fall.
        """
        kw = self._risen_kw(self.other_kw[:, None], self.rise.factors(temp_c)[..., None])
        return np.asarray((self.months_with(temp_c)[..., None] * kw).max(axis=2))

    def other_week_kw(self) -> Floats:
        """Return the other load in kW, [feeder, hour of the week]."""
        kw = self.other_kw[np.arange(len(self.hour))[:, None], self.month, self.hour]
        if not self.rise.share_per_c.any():
            return kw
        factors = self.rise.factors(week.felt_c(self.temps.hourly_c))
        return self._risen_kw(kw, np.take_along_axis(factors, self.month[..., None], 2)[..., 0])

    def other_doubt_kw(self, temp_c: Floats) -> Floats:
        """Return how much higher the other load may be, as [feeder, temperature]."""
        whole_kw = self.other_day_kw(temp_c).max(axis=2) + self.household_kw[:, None]
        return np.asarray(self.rise.doubt_share(temp_c) * whole_kw)

    def _risen_kw(self, kw: Floats, factors: Floats) -> Floats:
        """Return other load times its factors. The households in it rise too."""
        return np.asarray(kw * factors + (self.household_kw * (factors - 1).T).T)


@dataclass(frozen=True)
class FeederPeaks:
    """Holds feeders' likely and planning peaks in kW. Each array has a row for each feeder."""

    peaks: Peaks
    spell_c: Floats  # the temperature of the spell that is planned for
    month_kw: Floats  # [feeder, month from January]: likely peaks
    likely_kw: Floats
    planning_kw: Floats
    week_kw: Floats  # [feeder, hour]: the p90 of each hour of the week

    def other_doubt_kw(self, conditions: Conditions) -> Floats:
        """Return what the doubt about dated other load may add to the planning peak."""
        kw = conditions.other_doubt_kw(self.spell_c[:, None])[:, 0]
        if conditions.is_asked:
            return kw
        # With more other load, the other season's spell may be the worst.
        temps = conditions.temps
        below_kw = self.planning_kw[:, None] - between_knots(self.peaks.p90_kw, temps.design_c)
        more_kw = conditions.other_doubt_kw(temps.design_c) - np.maximum(below_kw, 0)
        more_kw = np.where(needs_season(temps.normal_c), more_kw, 0)
        return np.asarray(np.maximum(kw, more_kw.max(axis=1)))


def coming_week(loads: Loads, conditions: Conditions) -> week.Week:
    """Return each feeder's load in the next 168 hours, corrected by its latest readings."""
    temps, hours = conditions.temps, (conditions.kind, conditions.hour)
    plain = latest = week.week(loads, *hours, temps.hourly_c, temps.hourly_sd_c)
    if not np.array_equal(temps.latest_c, temps.hourly_c):
        latest = week.week(loads, *hours, temps.latest_c, temps.latest_sd_c)
    return corrected(plain, latest, conditions.correction_kw)


def feeder_peaks(
    loads: Loads, month_mean_kw: Floats, week_p90_kw: Floats, conditions: Conditions, joint: bool
) -> FeederPeaks:
    """Return the peaks of the pumps alone or, if `joint`, with the other load of the same hour."""
    temps = conditions.temps
    planned = loads.with_rebound()
    other_kw = None
    if joint and conditions.other_kw.any():
        other_kw = conditions.other_day_kw(TEMPS_C)
        month_mean_kw = month_mean_kw + conditions.other_kw.mean(axis=2)
        week_p90_kw = week_p90_kw + conditions.other_week_kw()
    peaks = Peaks.of(planned, other_kw)
    month_kw = month_peaks_kw(
        planned, peaks, temps.low_c, temps.high_c, conditions.days_left, other_kw
    )
    month_kw = np.maximum(month_kw, month_mean_kw)
    if conditions.is_asked:
        likely_kw, planning_kw = (
            between_knots(kw, conditions.asked_c[:, None])[:, 0]
            for kw in (peaks.likely_kw, peaks.p90_kw)
        )
        return FeederPeaks(peaks, conditions.asked_c, month_kw, likely_kw, planning_kw, week_p90_kw)
    worst = worst_spell(peaks, temps)
    # Where timers set the peak, a month gives them more chances than the worst spell does.
    likely_kw = np.maximum(worst.likely_kw, month_kw.max(axis=1))
    planning_kw = np.maximum(likely_kw + (worst.p90_kw - worst.likely_kw), week_p90_kw.max(axis=1))
    nameplates_kw = loads.nameplate_kw[:, 0] + (
        0 if other_kw is None else other_kw.max(axis=(1, 2))
    )
    planning_kw = np.minimum(planning_kw, np.maximum(nameplates_kw, likely_kw))
    return FeederPeaks(peaks, worst.temp_c, month_kw, likely_kw, planning_kw, week_p90_kw)


@dataclass(frozen=True)
class WorstSpell:
    """Holds the temperature and the peak of each feeder's worst spell of ten years."""

    temp_c: Floats
    likely_kw: Floats
    p90_kw: Floats


def worst_spell(peaks: Peaks, temps: FeederTemps) -> WorstSpell:
    """Return each feeder's worst spell, which is the one with the highest p90.

    It may be cold or hot, or between the two where timers set the peak.
    """
    design_c, design_sd_c = temps.design_c, temps.design_sd_c
    # An outlook may foresee a harsher day than the design day of ten years.
    cold_c = np.minimum(design_c[:, [0]], temps.low_c.min(axis=1, keepdims=True))
    hot_c = np.maximum(design_c[:, [1]], temps.high_c.max(axis=1, keepdims=True))
    # The outer knots are clipped to the two design days. Of equal peaks, the mildest wins.
    knots_c = TEMPS_C[np.argsort(np.abs(TEMPS_C - 16))]
    temp_c = np.clip(knots_c, cold_c, hot_c)
    worse_c = np.select(
        [knots_c <= cold_c, knots_c >= hot_c],
        [cold_c - Z_90 * design_sd_c[:, [0]], hot_c + Z_90 * design_sd_c[:, [1]]],
        temp_c,
    )
    p90_kw = peaks.p90_at_uncertain_temp(temp_c, worse_c)
    worst_c = np.take_along_axis(temp_c, p90_kw.argmax(axis=1)[:, None], axis=1)[:, 0]
    return WorstSpell(
        worst_c, between_knots(peaks.likely_kw, temp_c).max(axis=1), p90_kw.max(axis=1)
    )
