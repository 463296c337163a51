"""Works out feeders' temperatures: on the design days, in each month and in the coming week."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.message import DesignTemp
from heatcast.core.timestamps import DAY_S
from heatcast.forecast.base.calendar import month_index
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.correction import Correction, latest_outlook
from heatcast.forecast.hourly.extremes import MONTH_EXTREME_SDS
from heatcast.forecast.weather.climate import COLD, HOT, Climate
from heatcast.operator.db.packed import Packed

_NEGLIGIBLE_SHARE = 1e-5  # of a feeder's pumps
# These are the Gumbel scales of a year's coldest and hottest day, as shares of the way from the
# extreme month's normal to the day of ten years. Dübendorf's 20 years give 2.1 of 10.2 °C, and 1.0
# of 7.7.
_SCALE_SHARES = np.array([0.2, 0.13])
# At four sites with long records, hardly a guess was more than this too mild. After a mild season,
# that is far beyond its own sd. See tests/benchmarks/guesses.py.
WORST_GUESS_C = 5.5
_SAME_RECORD_C = 0.15  # Rounding and a few newer days move a design day by less than this.
_UNUSUAL_C = 1.5  # Two estimates of one extreme differ by less than this.
_SIDES = np.array([COLD, HOT])


@dataclass(frozen=True, eq=False)
class FeederWeather:
    """Holds what the operator knows of a feeder's weather, apart from what its pumps say."""

    outlook: week.HourlyOutlook | None = None
    climate: Climate | None = None
    record: tuple[Ints, Floats] | None = None  # days and their mean °C, if they were asked for
    # Without a forecast of its own, a feeder has the whole fleet's climate, which is only a guess.
    pumps_are_elsewhere: bool = False


@dataclass(frozen=True)
class FeederTemps:
    """Holds feeders' temperatures. Each array has a row per feeder; months start in January."""

    design_c: Floats  # [feeder, cold then hot]
    design_sd_c: Floats
    design_source: NDArray[np.str_]
    design_doubt_c: Floats  # how much harsher the design days may really be
    normal_c: Floats  # [feeder, month]
    normal_sd_c: Floats  # of the daily means
    normal_winter_c: Floats
    low_c: Floats  # [feeder, month]
    high_c: Floats
    zones: NDArray[np.object_]  # of tzinfo
    hourly_c: Floats  # [feeder, hour], at `week.surrounding_s`
    hourly_sd_c: Floats
    # These are the same, but where there is no outlook, the latest measured weather carries on.
    latest_c: Floats
    latest_sd_c: Floats
    # [feeder, cold then hot]: the harshest day that an outlook foresees and its time, or NaN. The
    # pumps' own outlook gives no time.
    foreseen_c: Floats
    foreseen_s: Floats

    def design(self, row: int) -> list[DesignTemp]:
        """Return a feeder's design-cold and design-hot temperatures."""
        columns = self.design_c, self.design_sd_c, self.design_source
        return list(map(DesignTemp, *(each[row].tolist() for each in columns)))

    def at_worst(self) -> "FeederTemps":
        """Return a copy whose design days are as harsh as there is reason to fear."""
        return replace(
            self,
            design_c=self.design_c + _SIDES * self.design_doubt_c,
            # The worst guess needs no further margin, nor does a contradicted value.
            design_sd_c=np.where(self.design_source == "record", self.design_sd_c, 0),
        )

    def once_in(self, years: float) -> "FeederTemps":
        """Return a copy whose design days are the extremes of so many years, in place of ten.

        A year's extreme follows a Gumbel distribution (Coles 2001, chapter 3).
        """
        reach_c = np.maximum((self.design_c - _seasons_c(self.normal_c)) * _SIDES, 0) * _SIDES
        rarer = math.log(math.log1p(-1 / 10) / math.log1p(-1 / years))
        growth = _SCALE_SHARES * rarer
        return replace(
            self,
            design_c=self.design_c + reach_c * growth,
            design_sd_c=self.design_sd_c * (1 + growth),
        )


def feeder_temps(
    sites: Packed,
    zones: Sequence[tzinfo],
    weather: Sequence[FeederWeather],
    corrections: Sequence[Sequence[Correction]],
    first_s: int,
) -> FeederTemps:
    """Return each feeder's temperatures: its pumps' mean `sites`, and what `weather` adds."""
    monthly_c = sites["normal_c"], sites["sd_c"]
    design, overruled = _design(sites, weather, first_s)
    # The pumps' own record wins over the place's in the week too.
    weather = [
        replace(known, climate=None) if own else known
        for known, own in zip(weather, overruled.tolist(), strict=True)
    ]
    hourly_c, hourly_sd_c = latest_c = _week_temps(first_s, monthly_c, weather)
    if any(corrections):
        latest = [
            replace(known, outlook=latest_outlook(own, first_s, known.outlook))
            for known, own in zip(weather, corrections, strict=True)
        ]
        latest_c = _week_temps(first_s, monthly_c, latest)

    # An outlook may foresee harsher days than the pumps did. NaN leaves a month as it is.
    later_c, _ = _week_temps(first_s + HOUR_S * week.WEEK_HOURS, monthly_c, weather)
    foreseen = np.array([[known.outlook is not None] for known in weather])
    felt_c = np.where(foreseen, np.hstack([week.felt_c(hourly_c), week.felt_c(later_c)]), np.nan)
    month = month_index(first_s + HOUR_S * np.arange(felt_c.shape[1]))
    low_c = sites["low_c"].copy()
    high_c = sites["high_c"].copy()
    harshest = _harshest_foreseen(felt_c, first_s, np.stack([low_c, high_c], axis=1), *monthly_c)
    for index in np.unique(month):
        low_c[:, index] = np.fmin(low_c[:, index], felt_c[:, month == index].min(axis=1))
        high_c[:, index] = np.fmax(high_c[:, index], felt_c[:, month == index].max(axis=1))

    temps_c = *monthly_c, sites["normal_winter_c"], low_c, high_c
    return FeederTemps(
        *design, *temps_c, np.array(zones), hourly_c, hourly_sd_c, *latest_c, *harshest
    )


def _harshest_foreseen(
    felt_c: Floats, first_s: int, extremes_c: Floats, normal_c: Floats, sd_c: Floats
) -> tuple[Floats, Floats]:
    """Return `foreseen_c` and `foreseen_s`, from the hourly `felt_c` of the operator's outlook.

    The pumps' own outlook shows in `extremes_c` [feeder, side, month], beyond an ordinary year's.
    """
    side = _SIDES[:, None]
    ordinary_c = (side * normal_c[:, None] + MONTH_EXTREME_SDS * sd_c[:, None]).max(axis=2)
    own_c = (side * extremes_c).max(axis=2)
    own_c = np.where(own_c > ordinary_c + _UNUSUAL_C, own_c, np.nan)
    hourly_c = side * felt_c[:, None]
    harshest_c = np.fmax(own_c, hourly_c.max(axis=2))
    has_time = hourly_c.max(axis=2) >= harshest_c - _UNUSUAL_C
    time_s = np.where(has_time, first_s + HOUR_S * hourly_c.argmax(axis=2), np.nan)
    return _SIDES * harshest_c, time_s


def _week_temps(
    first_s: int, monthly_c: tuple[Floats, Floats], weather: Sequence[FeederWeather]
) -> tuple[Floats, Floats]:
    """Return the °C around the week from `first_s` and their sd, each as [feeder, hour].

    `monthly_c` is the pumps' own climate, for the feeders whose weather has none.
    """
    alike = defaultdict(list)  # Most feeders share their weather with many others.
    for row, known in enumerate(weather):
        alike[id(known.climate), id(known.outlook)].append(row)
    temp_c, sd_c = np.empty((2, len(weather), len(week.surrounding_s(first_s))))
    for rows in alike.values():
        known, own = weather[rows[0]], week.MonthlyNormals(*(each[rows] for each in monthly_c))
        temp_c[rows], sd_c[rows] = week.temperatures(first_s, known.climate or own, known.outlook)
    return temp_c, sd_c


class _Design(NamedTuple):
    """Holds feeders' design days, as [feeder, cold then hot]."""

    temp_c: Floats
    sd_c: Floats
    source: NDArray[np.str_]
    doubt_c: Floats


def _design(sites: Packed, weather: Sequence[FeederWeather], first_s: int) -> tuple[_Design, Flags]:
    """Return each group's design days as the mean of its pumps', and if they have another record.

    A record replaces only guesses: that of a neighbour, or else the place's. The pumps all saw the
    same weather, so their sds are averaged too: many are no surer than one.
    """
    by_place = {known: _fetched_c(known.climate, first_s) for known in dict.fromkeys(weather)}
    fetched = np.array([by_place[known] for known in weather])
    fetched_c, fetched_sd_c, fetched_seasons_c = fetched.transpose(2, 0, 1)
    is_fetched = ~np.isnan(fetched_c)
    is_borrowed = is_fetched & [[known.pumps_are_elsewhere] for known in weather]

    def by_source(name: str) -> tuple[Floats, Floats, Floats]:
        guess, record, configured = sites[name].transpose(2, 0, 1)
        return guess + is_borrowed * record, ~is_borrowed * record, configured

    guess_share, record_share, configured_share = by_source("design_share")
    has_record = record_share > _NEGLIGIBLE_SHARE

    def mean_c(name: str, places_c: Floats) -> Floats:
        guess_c, record_c, configured_c = by_source(name)
        better_c = np.where(has_record, record_c / np.maximum(record_share, 1e-12), places_c)
        guess_c = np.where(np.isnan(better_c), guess_c, guess_share * better_c)
        return np.asarray((guess_c + record_c + configured_c).round(1))

    temp_c, sd_c = mean_c("design_c", fetched_c), mean_c("design_sd_c", fetched_sd_c)
    # A record may be of another place or height. The pumps' own record is checked against the
    # place's, and the place's against the seasons that the pumps know.
    cases = [configured_share > 1 - _NEGLIGIBLE_SHARE, has_record, is_fetched]
    # A configured value has an sd only if the pump's own weather contradicts it.
    contradicted_c = Z_90 * by_source("design_sd_c")[2]
    apart_c = [0, fetched_c - temp_c, _seasons_c(sites["normal_c"]) - fetched_seasons_c]
    doubt_c = np.fmax(_SIDES * np.select(cases, apart_c, _SIDES * WORST_GUESS_C), 0)
    doubt_c += contradicted_c
    source = np.select(cases, ["configured", "record", "record"], "guess")
    another = has_record & ~np.isclose(temp_c, fetched_c, rtol=0, atol=_SAME_RECORD_C)
    return _Design(temp_c, sd_c, source, doubt_c), np.asarray(another.any(axis=1))


def _fetched_c(climate: Climate | None, first_s: int) -> Floats:
    """Return a place's design °C, its sd and the season's normal, as [cold then hot, 3], or NaN."""
    found_c = np.full((2, 3), np.nan)
    if climate is not None:
        found_c[:, 2] = _seasons_c(climate.normal_c(first_s // DAY_S + np.arange(0, 365, 15)))
        for row, side in enumerate((COLD, HOT)):
            if design := climate.design.get(side):
                found_c[row, :2] = design.temp_c, design.sd_c
    return found_c


def _seasons_c(normal_c: Floats) -> Floats:
    """Return the lowest and the highest of a year's normals, which are along the last axis."""
    return np.stack([normal_c.min(axis=-1), normal_c.max(axis=-1)], axis=-1)
