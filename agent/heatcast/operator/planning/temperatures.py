"""Works out feeders' temperatures: on the design days, in each month and in the coming week."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Flags, Floats
from heatcast.core.message import DesignTemp
from heatcast.forecast.base.calendar import month_index
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.loads import Groups
from heatcast.forecast.weather.climate import COLD, HOT, Climate
from heatcast.operator.db.packed import DESIGN_SOURCES, Packed
from heatcast.operator.views.feeder import WeatherBasis

_NEGLIGIBLE_SHARE = 1e-5  # of a feeder's pumps
# These are the Gumbel scales of a year's coldest and hottest day, as shares of the way from the
# extreme month's normal to the day of ten years. Dübendorf's 20 years give 2.1 of 10.2 °C, and 1.0
# of 7.7.
_SCALE_SHARES = np.array([0.2, 0.13])


@dataclass(frozen=True)
class FeederWeather:
    """Holds what the operator knows of a feeder's weather, apart from what its pumps say."""

    outlook: week.HourlyOutlook | None = None
    climate: Climate | None = None
    basis: WeatherBasis | None = None


@dataclass(frozen=True)
class FeederTemps:
    """Holds feeders' temperatures. Each array has a row per feeder; months start in January."""

    design_c: Floats  # [feeder, cold then hot]
    design_sd_c: Floats
    design_source: NDArray[np.str_]
    normal_c: Floats  # [feeder, month]
    normal_winter_c: Floats
    low_c: Floats  # [feeder, month]
    high_c: Floats
    zones: NDArray[np.object_]  # of tzinfo
    hourly_c: Floats  # [feeder, hour], at `week.surrounding_s`
    hourly_sd_c: Floats

    def design(self, row: int) -> list[DesignTemp]:
        """Return a feeder's design-cold and design-hot temperatures."""
        columns = self.design_c, self.design_sd_c, self.design_source
        return list(map(DesignTemp, *(each[row].tolist() for each in columns)))

    def once_in(self, years: float) -> "FeederTemps":
        """Return a copy whose design days are the extremes of so many years, in place of ten.

        A year's extreme follows a Gumbel distribution (Coles 2001, chapter 3).
        """
        normal_c = np.column_stack([self.normal_c.min(axis=1), self.normal_c.max(axis=1)])
        reach_c = np.maximum((self.design_c - normal_c) * [COLD, HOT], 0) * [COLD, HOT]
        rarer = math.log(math.log1p(-1 / 10) / math.log1p(-1 / years))
        growth = _SCALE_SHARES * rarer
        return replace(
            self,
            design_c=self.design_c + reach_c * growth,
            design_sd_c=self.design_sd_c * (1 + growth),
        )


def feeder_temps(
    packed: Packed, groups: Groups, weather: Sequence[FeederWeather], first_s: int
) -> FeederTemps:
    """Return each feeder's temperatures: from `weather` if it has them, or else its pumps' mean."""
    months = packed["months"]
    monthly_c = groups.mean(months["normal_c"]), groups.mean(months["sd_c"])
    hourly_c, hourly_sd_c = _week_temps(first_s, monthly_c, weather)
    design = _design(packed["design"], groups)
    for row, known in enumerate(weather):
        if known.climate is not None:
            cold, hot = (
                own if own.source == "configured" else known.climate.design.get(side, own)
                for side, own in zip((COLD, HOT), design[row], strict=True)
            )
            design[row] = cold.rounded(), hot.rounded()

    # An outlook may foresee harsher days than the pumps did. NaN leaves a month as it is.
    later_c, _ = _week_temps(first_s + HOUR_S * week.WEEK_HOURS, monthly_c, weather)
    foreseen = np.array([[known.outlook is not None] for known in weather])
    felt_c = np.where(foreseen, np.hstack([week.felt_c(hourly_c), week.felt_c(later_c)]), np.nan)
    month = month_index(first_s + HOUR_S * np.arange(felt_c.shape[1]))
    low_c = groups.mean(months["low_c"])
    high_c = groups.mean(months["high_c"])
    for index in np.unique(month):
        low_c[:, index] = np.fmin(low_c[:, index], felt_c[:, month == index].min(axis=1))
        high_c[:, index] = np.fmax(high_c[:, index], felt_c[:, month == index].max(axis=1))

    names = np.split(packed["timezone"], groups.starts[1:])
    offsets_s = months["start_offset_s"][groups.starts, month[0]].tolist()
    zones = list(map(_zone, names, offsets_s))
    winter_c = groups.mean(packed["normal_winter_c"])
    design_c, sd_c, source = (
        np.array([[getattr(each, name) for each in pair] for pair in design])
        for name in ("temp_c", "sd_c", "source")
    )
    temps_c = monthly_c[0], winter_c, low_c, high_c
    return FeederTemps(design_c, sd_c, source, *temps_c, np.array(zones), hourly_c, hourly_sd_c)


def _week_temps(
    first_s: int, monthly_c: tuple[Floats, Floats], weather: Sequence[FeederWeather]
) -> tuple[Floats, Floats]:
    """Return the °C around the week from `first_s` and their sd, each as [feeder, hour].

    `monthly_c` is the pumps' own climate, for the feeders whose weather has none.
    """
    found = [
        week.temperatures(first_s, known.climate or week.MonthlyNormals(*own), known.outlook)
        for known, *own in zip(weather, *monthly_c, strict=True)
    ]
    temp_c, sd_c = np.stack(found, axis=1)
    return temp_c, sd_c


def _design(own: Packed, groups: Groups) -> list[tuple[DesignTemp, DesignTemp]]:
    """Return each group's design-cold and design-hot temperatures, as the mean of its pumps'.

    The pumps all saw the same weather, so their sds are averaged too: many are no surer than one.
    """
    guess, record, configured = (own["source"] == n for n in range(len(DESIGN_SOURCES)))
    has_record = groups.mean(record * 1.0) > _NEGLIGIBLE_SHARE
    # A neighbour's climate record replaces a guess. A configured value is for that pump alone.
    lengths = np.diff(groups.starts, append=len(own))
    replaced = guess & has_record.repeat(lengths, axis=0)
    temps_c, sds_c = (
        groups.mean(
            np.where(
                replaced, _mean_where(record, own[name], groups).repeat(lengths, axis=0), own[name]
            )
        )
        for name in ("temp_c", "sd_c")
    )
    all_configured = groups.mean(configured * 1.0) > 1 - _NEGLIGIBLE_SHARE
    sources = np.select([all_configured, has_record], ["configured", "record"], "guess")
    rows = zip(temps_c.round(1).tolist(), sds_c.round(1).tolist(), sources.tolist(), strict=True)
    return [(cold, hot) for cold, hot in (map(DesignTemp, *row) for row in rows)]


def _mean_where(chosen: Flags, values: Floats, groups: Groups) -> Floats:
    return np.asarray(groups.total(chosen * values) / np.maximum(groups.total(chosen * 1.0), 1e-12))


def _zone(names: Packed, month_start_offset_s: float) -> tzinfo:
    """Return the time zone of most of the pumps, or else this month's fixed offset from UTC."""
    for name, _ in Counter(names.tolist()).most_common():
        with suppress(ValueError, KeyError, OSError):
            return ZoneInfo(name.decode())
    return timezone(timedelta(seconds=np.clip(-month_start_offset_s, -86340, 86340)))
