"""Finds how dated other load rises in weather that is harsher than any that its rows saw.

Each side of the climate gets a straight line through the daily means. What the line shows is
counted. What it cannot rule out is doubt, at most that all of the load heats or cools.
tests/benchmarks/other_load.py tries both on real transformers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.timestamps import DAY_S
from heatcast.forecast.base.calendar import month_index
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly.extremes import MONTH_EXTREME_SDS
from heatcast.forecast.hourly.week import MonthlyNormals
from heatcast.forecast.weather.climate import COLD, HOT
from heatcast.forecast.weather.periods import MAX_DAYS

_SIDES = np.array([COLD, HOT])
_BALANCE_C = np.array([15, 19])  # Beyond these daily means, buildings heat or cool.
_SEASON_C = 3  # Days whose normals differ by less than this are of one season.
# Weather and habits last for days, so it takes this many of them to say anything new.
_DAYS_ALIKE = 4
# The temperatures of this many days surely spread by half of the climate's standard deviation.
_HALF_SPREAD_DAYS = 15
# Weather apart, a season's highest hour may lie this share above that of a single day.
_ONE_DAY_SHORT = 0.5
_ENOUGH_DAYS = 28


@dataclass(frozen=True)
class Rise:
    """Holds how other load grows with the degrees beyond the balance point.

    The last axis of each array is cold then hot.
    """

    seen_c: Floats  # [..., month, side]: the harshest day of the month's rows
    share_per_c: Floats  # [..., month, side]: of that day's load
    # These are [..., side]. At worst, the season's harshest day was as mild as `mild_c`, the load
    # grows from there by `most_share_per_c`, and too few days missed `missed_share` of it.
    mild_c: Floats
    most_share_per_c: Floats
    missed_share: Floats

    @classmethod
    def none(cls, feeders: int) -> "Rise":
        """Return the rise of so many feeders' loads that do not depend on the weather."""
        return cls(*np.zeros((2, feeders, 12, 2)), *np.zeros((3, feeders, 2)))

    @classmethod
    def of_sum(cls, parts: Sequence[tuple[float, "Rise"]], whole_kw: float) -> "Rise":
        """Return the rise of a load of `whole_kw`, from the kW and the rise of its dated parts."""
        dated_kw = sum(kw for kw, _ in parts)

        def mean(name: str, over_kw: float) -> Floats:
            return np.asarray(sum(kw / over_kw * getattr(rise, name) for kw, rise in parts))

        # Temperatures are the mean of the dated parts, and shares are of the whole.
        names = vars(parts[0][1])
        return cls(*(mean(name, whole_kw if "share" in name else dated_kw) for name in names))

    def factors(self, temp_c: Floats) -> Floats:
        """Return the factor on each month's rows, as [..., temperature, month]."""
        return np.asarray(self._by_side(temp_c).max(axis=-1))

    def doubt_share(self, temp_c: Floats) -> Floats:
        """Return the share by which the counted load may be too low, as [..., temperature]."""
        beyond_c = beyond_balance_c(temp_c)
        further_c = np.maximum(beyond_c - self.mild_c[..., None, :], 0)
        worst = (1 + self.missed_share[..., None, :]) * (
            1 + self.most_share_per_c[..., None, :] * further_c
        )
        shares = worst / self._by_side(temp_c).min(axis=-2) - 1
        return np.asarray(np.where(beyond_c > 0, shares, 0).max(axis=-1, initial=0))

    def _by_side(self, temp_c: Floats) -> Floats:
        further_c = beyond_balance_c(temp_c)[..., None, :] - self.seen_c[..., None, :, :]
        return np.asarray(1 + self.share_per_c[..., None, :, :] * np.maximum(further_c, 0))


def beyond_balance_c(temp_c: Floats) -> Floats:
    """Return how far each temperature lies into heating and into cooling, as [..., side]."""
    return np.asarray((temp_c[..., None] - _BALANCE_C) * _SIDES)


def needs_season(normal_c: Floats) -> Flags:
    """Flag the sides on which a whole month heats or cools, as [..., side]."""
    return np.asarray(beyond_balance_c(normal_c).max(axis=-2) > _SEASON_C)


class _Days(NamedTuple):
    """Holds the days of a load, with temperatures as degrees beyond one side's balance point."""

    kw: Floats
    month: Ints
    temp_c: Floats  # as recorded, or else the normal
    sd_c: Floats  # of that; zero if it was recorded
    in_season: Flags


def fit_rise(
    days: Ints, daily_kw: Floats, normals: MonthlyNormals, record: tuple[Ints, Floats] | None
) -> Rise:
    """Return the rise of a load with these daily means. `record` gives some days' mean °C."""
    temp_c, sd_c = normal_c, _ = normals.at(days * DAY_S + DAY_S // 2)
    if record and (known := np.isin(days, record[0])).mean() > 0.5:
        days, daily_kw, normal_c = days[known], daily_kw[known], normal_c[known]
        temp_c, sd_c = np.interp(days, *record), np.zeros(len(days))
    beyond_c = beyond_balance_c(temp_c)
    season_c = beyond_balance_c(normals.normal_c).max(axis=0) - _SEASON_C
    in_season = beyond_balance_c(normal_c) > season_c
    month = month_index(days * DAY_S)
    sides = (
        _fit_side(_Days(daily_kw, month, beyond_c[:, i], sd_c, in_season[:, i])) for i in (0, 1)
    )
    return Rise(*(np.stack(both, axis=-1) for both in zip(*sides, strict=True)))


def _fit_side(days: _Days) -> tuple[Floats, Floats, float, float, float]:
    """Return the fields of `Rise` for one side."""
    # Where no temperature was recorded, a month is taken to have had an ordinary year's extreme.
    in_month = np.bincount(days.month)[days.month].clip(max=MAX_DAYS)
    reached_c = days.temp_c + MONTH_EXTREME_SDS * np.log(in_month) / math.log(MAX_DAYS) * days.sd_c
    seen_c = np.full(12, np.nan)
    np.fmax.at(seen_c, days.month, reached_c)
    seen_c = np.maximum(np.nan_to_num(seen_c, nan=reached_c.max()), 0)
    mild_c = max((reached_c - days.sd_c).max(), 0)

    line = _line(days)
    is_clear = line.kw_per_c > 2 * line.error_kw_per_c
    share_per_c = line.share_per_c(line.kw_per_c if is_clear else 0, seen_c)
    most_share_per_c = 1 / max(mild_c, 1)  # All of the load heats or cools.
    count = int(days.in_season.sum())
    if count > 2 * _DAYS_ALIKE:
        most_kw_per_c = max(line.kw_per_c + Z_90 * line.error_kw_per_c, 0)
        # The weather surely varied, so load that hardly did cannot depend on it much.
        if spread_c := days.sd_c[days.in_season].mean() * count / (count + _HALF_SPREAD_DAYS):
            most_kw_per_c = min(most_kw_per_c, days.kw[days.in_season].std() / spread_c)
        if most_kw_per_c < math.inf:
            most_share_per_c = min(most_share_per_c, float(line.share_per_c(most_kw_per_c, mild_c)))
    missed_share = _ONE_DAY_SHORT * max(max(count, 1) ** -0.5 - _ENOUGH_DAYS**-0.5, 0)
    if not count and mild_c < 1:
        missed_share = math.inf
    return seen_c, share_per_c, mild_c, max(most_share_per_c, share_per_c.min()), missed_share


class _Line(NamedTuple):
    mean_c: float
    mean_kw: float
    kw_per_c: float
    error_kw_per_c: float

    def share_per_c(self, kw_per_c: float, at_c: Floats | float) -> Floats:
        """Return a slope as a share of the load that it gives at a temperature."""
        return np.asarray(kw_per_c / (self.mean_kw + kw_per_c * np.maximum(at_c - self.mean_c, 0)))


def _line(days: _Days) -> _Line:
    """Return the line through the days that heat or cool, or else through the harshest ones."""
    chosen = days.temp_c > min(0, days.temp_c.max() - _SEASON_C)
    temp_c, kw = days.temp_c[chosen], days.kw[chosen]
    apart_c = temp_c - temp_c.mean()
    if len(kw) <= 2 * _DAYS_ALIKE or np.ptp(temp_c) < 0.1:
        return _Line(temp_c.mean(), kw.mean(), 0, math.inf)
    slope = apart_c @ kw / (apart_c @ apart_c)
    error = math.sqrt(_DAYS_ALIKE * np.var(kw - slope * apart_c) / (apart_c @ apart_c))
    return _Line(temp_c.mean(), kw.mean(), slope, error)
