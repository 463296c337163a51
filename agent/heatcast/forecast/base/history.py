"""Holds a pump's past, as hours and as the local days that the forecast learns from."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints, ratio
from heatcast.forecast.base.calendar import day_starts_s

# This is three years with a leap day. More would slow the fit, for days that say little about
# today.
HISTORY_DAYS = 1096
# Scaling up a day with less coverage would mostly measure the time of day.
MIN_DAY_COVERAGE = 0.6
# A daily temperature comes as one reading, but a few hours of an hourly one are not a daily mean.
MIN_TEMP_HOURS = 12
# A pump cycles, so scaling up an hour with less coverage would make false peaks.
MIN_HOUR_COVERAGE = 0.75


@dataclass(frozen=True)
class Hours:
    """Holds hourly aggregates in time order. Hours without any data are left out."""

    start_s: Ints
    energy_kwh: Floats  # as measured, not scaled up; 0 where coverage is 0
    coverage: Floats
    temp_c: Floats  # NaN where unknown
    spread: Flags  # the energy is a share of a longer span, so it says nothing about peaks
    spread_over_days: Flags  # the span is several days, so it says nothing about its day either


@dataclass(frozen=True)
class History:
    """Holds consecutive local days, one row each. The last may be incomplete."""

    first_day: int
    length_h: Floats
    measured_kwh: Floats
    covered_h: Floats
    daily_kwh: Floats  # scaled to 24 hours; NaN on days with too little coverage to learn from
    temp_c: Floats  # NaN where unknown
    hourly_kw: Floats  # [day, local hour]; NaN where unknown or spread

    @classmethod
    def empty(cls, day: int) -> "History":
        none = np.zeros(0)
        return cls(day, none, none, none, none, none, np.zeros((0, 24)))

    @property
    def end_day(self) -> int:
        return self.first_day + len(self.length_h)

    @property
    def span(self) -> range:
        return range(self.first_day, self.end_day)

    @cached_property
    def days(self) -> Ints:
        return np.arange(self.first_day, self.end_day)

    @cached_property
    def peak_kw(self) -> Floats:
        """Return each day's highest hourly mean in kW, or NaN unless most hours are known."""
        enough = known_hours(self.hourly_kw) >= MIN_DAY_COVERAGE * 24
        return np.where(enough, np.fmax.reduce(self.hourly_kw, axis=1), np.nan)

    def between(self, first_day: int, end_day: int) -> "History":
        """Return the days from `first_day` up to, but not including, `end_day`."""
        start = max(first_day - self.first_day, 0)
        if not start and end_day >= self.end_day:
            return self
        part = slice(start, max(end_day - self.first_day, 0))
        found = History(
            min(self.first_day + start, end_day),
            self.length_h[part],
            self.measured_kwh[part],
            self.covered_h[part],
            self.daily_kwh[part],
            self.temp_c[part],
            self.hourly_kw[part],
        )
        if "peak_kw" in vars(self):  # What has been worked out already is passed on.
            vars(found)["peak_kw"] = self.peak_kw[part]
        return found

    def without_energy(self, days: Flags) -> "History":
        """Return a copy in which the flagged days are gaps that keep their temperatures."""
        return replace(
            self,
            measured_kwh=np.where(days, 0.0, self.measured_kwh),
            covered_h=np.where(days, 0.0, self.covered_h),
            daily_kwh=np.where(days, np.nan, self.daily_kwh),
            hourly_kw=np.where(days[:, None], np.nan, self.hourly_kw),
        )

    def on(self, days: Ints, column: Floats, outside: float) -> Floats:
        """Return a column's values on `days`. Days beyond the history get `outside`."""
        padded = np.concatenate([[outside], column, [outside]])
        return padded.take(days - (self.first_day - 1), mode="clip")


def known_hours(hourly_kw: Floats) -> Ints:
    """Return how many hours of each day are not NaN."""
    return np.asarray(24 - np.isnan(hourly_kw).view(np.uint8).sum(axis=1, dtype=np.uint8))


def daily_history(hours: Hours, zone: ZoneInfo, first_day: int, end_day: int) -> History:
    """Sum hours into local days. An hour belongs to the day in which it starts."""
    edges_s = day_starts_s(range(first_day, end_day + 1), zone)
    count = end_day - first_day
    edges = hours.start_s.searchsorted(edges_s)
    inside = slice(edges[0], edges[-1])
    start_s = hours.start_s[inside]
    kwh = hours.energy_kwh[inside]
    coverage = hours.coverage[inside]
    edges -= edges[0]
    hours_a_day = np.diff(edges)
    row = np.arange(count).repeat(hours_a_day)
    length_h = np.diff(edges_s) / 3600

    def per_day(values: Floats) -> Floats:
        return np.bincount(row, values, count).astype(float, copy=False)

    since_midnight_h = (start_s - edges_s[:-1].repeat(hours_a_day)) // 3600
    local_hour = since_midnight_h.copy()
    # Each zone changes its clocks at another hour, so those days' hours are looked up.
    for day in (length_h != 24).nonzero()[0].tolist():
        its = slice(edges[day], edges[day + 1])
        local_hour[its] = [datetime.fromtimestamp(s, zone).hour for s in start_s[its].tolist()]
    resolved = (coverage >= MIN_HOUR_COVERAGE) & ~hours.spread[inside]
    # The days lie next to each other in memory, which makes all work across a day's hours quick.
    by_hour_kw = np.full(24 * count, np.nan)
    by_hour_kw[(count * local_hour + row)[resolved]] = kwh[resolved] / coverage[resolved]

    own_kwh, own_h = measured_kwh, covered_h = per_day(kwh), per_day(coverage)
    if not (own := ~hours.spread_over_days[inside]).all():
        own_kwh, own_h = per_day(kwh * own), per_day(coverage * own)
    usable = own_h >= MIN_DAY_COVERAGE * length_h
    return History(
        first_day=first_day,
        length_h=length_h,
        measured_kwh=measured_kwh,
        covered_h=covered_h,
        daily_kwh=np.where(usable, ratio(24 * own_kwh, own_h), np.nan),
        temp_c=_daily_temp_c(row, since_midnight_h, hours.temp_c[inside], count),
        hourly_kw=by_hour_kw.reshape(24, count).T,
    )


def _daily_temp_c(row: Ints, hour: Ints, temp_c: Floats, count: int) -> Floats:
    """Return each day's mean in °C, or NaN unless its readings span enough of the day."""
    known = ~np.isnan(temp_c)
    row, hour = row[known], hour[known]
    edges = row.searchsorted(np.arange(count + 1))
    readings, hour = np.diff(edges), np.append(hour, 0)
    # Both are meaningless on a day without readings.
    first_h, last_h = hour[edges[:-1]], hour[edges[1:] - 1]
    day_before = np.append(0, readings[:-1])[:count]
    # A lone reading is a daily mean if it follows another, or starts a series at midnight.
    daily_source = (day_before == 1) | ((first_h == 0) & (day_before == 0))
    one_for_the_day = (readings == 1) & daily_source
    usable = one_for_the_day | (last_h - first_h >= MIN_TEMP_HOURS)
    total_c = np.bincount(row, weights=temp_c[known], minlength=count).astype(float)
    return np.where(usable, ratio(total_c, readings.astype(float)), np.nan)
