"""Models a site's climate: its usual temperature on each day, and how much that varies."""

from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.message import DesignTemp
from heatcast.forecast.base.calendar import DAYS_PER_YEAR, looked_up, winter_angle, year_angle

# Europe has warmed by about 0.4 °C a decade since 1980. A long record can overrule this.
WARMING_C_PER_YEAR = 0.04
# These are judgements of how far a site's trend may lie from that, and one year's mean from the
# trend. With these two, a record's own trend gets half of the weight when it is 27 years long.
WARMING_SD_C_PER_YEAR = 0.015
ANNUAL_MEAN_SD_C = 0.6
# The standard deviation has a yearly wave only, which is the first three `harmonics`.
_SD_TERMS = 3
# A fitted wave can dip to zero, and no day's weather is certain.
_SMALLEST_SD_C = 0.5

COLD, HOT = -1, 1  # the two sides of a climate, as signs
# A year's extreme follows a Gumbel distribution. The worst of ten years then has its median this
# many standard deviations beyond the yearly mean, and varies as much as one year's does. Fitted to
# n years by their moments, that median has an error of the second number over √n of them.
_TEN_YEAR_SDS = 1.63
_TEN_YEAR_ERROR_SDS = 2.4
# With fewer seasons, that error is no smaller than a guess's. A season with long gaps may lack its
# extreme, so it does not count.
_MIN_SEASONS = 8
_SEASON_DAYS = 120
_MIN_SEASON_DAYS = 100

GRID_STEP_DEG = 0.75  # that of the source's maps
GRID_UNIT_C = 0.1  # The grid is stored as whole multiples of this.
GRID_CENTRE_DAY = 27 * DAYS_PER_YEAR  # the middle of 1979 to 2014


@dataclass(frozen=True, eq=False)
class Climate:
    """Gives a site's normal temperature and its standard deviation, for any day."""

    source: Literal["file", "built-in"]
    mean_terms_c: Floats  # on `harmonics`, as of `centre_day`
    sd_terms_c: Floats  # of daily means, on the first `harmonics`
    centre_day: float
    warming_c_per_year: float
    design: dict[int, DesignTemp] = field(default_factory=dict)  # by side, from a long record

    def normal_c(self, days: Ints | range) -> Floats:
        """Return each day's usual mean in °C, with the warming up to that day."""
        return looked_up(self._normal_c, days)

    def daily_sd_c(self, days: Ints | range) -> Floats:
        """Return the standard deviation of each day's mean about its normal, in °C."""
        return looked_up(self._daily_sd_c, days)

    def _normal_c(self, days: Ints) -> Floats:
        warming_c = self.warming_c_per_year * ((days - self.centre_day) / DAYS_PER_YEAR)
        return np.asarray(looked_up(harmonics, days) @ self.mean_terms_c + warming_c)

    def _daily_sd_c(self, days: Ints) -> Floats:
        sd_c = looked_up(harmonics, days)[..., :_SD_TERMS] @ self.sd_terms_c
        return np.asarray(np.maximum(sd_c, _SMALLEST_SD_C))


def harmonics(days: Ints | Floats) -> Floats:
    """Return a constant and the yearly and half-yearly waves, [..., term]."""
    angle = year_angle(days)
    cos, sin = np.cos(angle), np.sin(angle)
    waves = np.array([np.ones_like(angle), cos, sin, 2 * cos**2 - 1, 2 * sin * cos])
    return np.ascontiguousarray(waves.transpose(*range(1, waves.ndim), 0))


def covers_the_year(days: Ints) -> bool:
    """Return whether a record has enough days in every calendar month to give normals."""
    month = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
    return bool(np.bincount(month, minlength=12).min() >= 20)


def fit_climate(days: Ints, temp_c: Floats) -> Climate:
    """Fit normals and their trend to daily means that cover the year."""
    centre_day = float(days.mean())
    years = (days - centre_day) / DAYS_PER_YEAR
    waves = harmonics(days)
    own_trend = np.linalg.lstsq(np.column_stack([waves, years]), temp_c)[0][-1]
    own_precision = (years @ years) / DAYS_PER_YEAR / ANNUAL_MEAN_SD_C**2
    own_share = own_precision / (own_precision + WARMING_SD_C_PER_YEAR**-2)
    trend = float(own_share * own_trend + (1 - own_share) * WARMING_C_PER_YEAR)

    mean_terms = np.linalg.lstsq(waves, temp_c - trend * years)[0]
    anomaly_c = temp_c - trend * years - waves @ mean_terms
    # A normal distribution's standard deviation is sqrt(pi / 2) times its mean absolute value.
    sd_terms = np.linalg.lstsq(waves[:, :_SD_TERMS], np.abs(anomaly_c) * np.sqrt(np.pi / 2))[0]
    # Heat is brought up to the end of the record. Cold is not: warming has not ended cold spells.
    by_side = {COLD: temp_c, HOT: temp_c + max(trend, 0) * (years.max() - years)}
    design = {
        side: found
        for side, values_c in by_side.items()
        if (found := _ten_year_extreme(side, days, values_c, mean_terms))
    }
    return Climate("file", mean_terms, sd_terms, centre_day, trend, design)


def _ten_year_extreme(
    side: int, days: Ints, temp_c: Floats, mean_terms_c: Floats
) -> DesignTemp | None:
    """Return the coldest or hottest day in ten years, or None if the record has too few seasons."""
    height_day = np.argmax(side * harmonics(np.arange(365)) @ mean_terms_c)
    year = np.rint((days - height_day) / DAYS_PER_YEAR)
    in_season = np.abs(days - height_day - year * DAYS_PER_YEAR) <= _SEASON_DAYS / 2
    years, counts = np.unique(year[in_season], return_counts=True)
    worst = np.array([np.max(side * temp_c[year == y]) for y in years[counts >= _MIN_SEASON_DAYS]])
    if len(worst) < _MIN_SEASONS:
        return None
    sd_c = worst.std(ddof=1)
    design_c = side * (worst.mean() + _TEN_YEAR_SDS * sd_c)
    design_sd_c = sd_c * np.hypot(1, _TEN_YEAR_ERROR_SDS / np.sqrt(len(worst)))
    return DesignTemp(float(design_c), float(design_sd_c), "record")


@lru_cache(maxsize=64)
def built_in_climate(latitude: float, longitude: float) -> Climate:
    """Interpolate the shipped grid of normals; docs/models/method.md gives its source."""
    y, x = (latitude + 90) / GRID_STEP_DEG, (longitude + 180) / GRID_STEP_DEG
    row, column = (
        min(int(y), int(180 / GRID_STEP_DEG) - 1),
        min(int(x), int(360 / GRID_STEP_DEG) - 1),
    )
    weights = np.outer([row + 1 - y, y - row], [column + 1 - x, x - column])
    terms = np.tensordot(weights, _parallels(row)[:, column : column + 2], 2) * GRID_UNIT_C

    # The grid has no variability. As a rule it grows with the seasons' swing, most in winter.
    # These shares and limits are a rule of thumb, which a climate file replaces.
    _, yearly_cos_c, yearly_sin_c, *_ = terms
    swing_c = np.hypot(yearly_cos_c, yearly_sin_c)
    winter_sd_c = np.clip(0.43 * swing_c, 1.5, 6.5)
    summer_sd_c = np.clip(0.32 * swing_c, 1.2, 3.5)
    days = np.arange(365)
    winter = (1 + np.cos(winter_angle(days - 25, latitude))) / 2  # the cold lags the solstice
    sd_c = summer_sd_c + (winter_sd_c - summer_sd_c) * winter
    sd_terms = np.linalg.lstsq(harmonics(days)[:, :_SD_TERMS], sd_c)[0]
    return Climate("built-in", terms, sd_terms, GRID_CENTRE_DAY, WARMING_C_PER_YEAR)


@cache
def _parallels(row: int) -> Ints:
    """Return a row of the grid from 90° S and the next, as [2, column from 180° W, term].

    The whole grid would hold over 1 MiB of a gateway's memory.
    """
    with np.load(Path(__file__).with_name("normals.npz")) as file:
        steps: Ints = file["steps"][:, row : row + 2]
    # The file holds differences along each parallel, which compress to half the size.
    return np.moveaxis(np.cumsum(steps, axis=2, dtype=np.int16), 0, 2)
