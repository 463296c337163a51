"""The temperatures that feeders face: their design days, their months and the coming week."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.message import DesignTemp
from heatcast.forecast import week
from heatcast.forecast.climate import COLD, HOT, Climate
from heatcast.forecast.loads import Groups
from heatcast.operator.numbers import DESIGN_SOURCES, Numbers
from heatcast.operator.views import WeatherBasis

# Added to a design temperature's doubt when pumps are weighed by it, since none is exact.
_LEAST_DOUBT_C = 0.5


@dataclass(frozen=True)
class FeederWeather:
    """What the operator knows of a feeder's weather, apart from what its pumps say."""

    outlook: week.HourlyOutlook | None = None
    climate: Climate | None = None
    basis: WeatherBasis | None = None


@dataclass(frozen=True)
class Sites:
    """Every array and list has a row for each feeder. Months run from January."""

    design: list[tuple[DesignTemp, DesignTemp]]  # cold, then hot
    normal_winter_c: Floats
    low_c: Floats  # [feeder, month]
    high_c: Floats
    zones: list[tzinfo]
    hourly_c: Floats  # [feeder, hour], at `week.surrounding_s`
    hourly_sd_c: Floats


def sites(
    numbers: Numbers, groups: Groups, weather: Sequence[FeederWeather], first_s: int
) -> Sites:
    """The pumps' own temperatures, averaged, unless `weather` knows better."""
    months = numbers["months"]
    time_s = week.surrounding_s(first_s)
    hourly_c = week.from_months(groups.mean(months["normal_c"]), time_s)
    hourly_sd_c = week.from_months(groups.mean(months["sd_c"]), time_s)
    design = _design(numbers["design"], groups)
    for row, known in enumerate(weather):
        if known.climate is not None:
            hourly_c[row] = known.climate.normal_c(time_s // 86400)
            hourly_sd_c[row] = known.climate.daily_sd_c(time_s // 86400)
            cold, hot = (
                own if own.source == "configured" else known.climate.design.get(side, own)
                for side, own in zip((COLD, HOT), design[row], strict=True)
            )
            design[row] = cold, hot
        hourly_c[row], hourly_sd_c[row] = week.expected_temps(
            time_s, hourly_c[row], hourly_sd_c[row], known.outlook
        )

    low_c = groups.mean(months["low_c"])
    high_c = groups.mean(months["high_c"])
    # An outlook may foresee harsher days than the pumps did. NaN leaves a month as it is.
    foreseen = np.array([[known.outlook is not None] for known in weather])
    felt_c = np.where(foreseen, week.felt_c(hourly_c), np.nan)
    month = _month_index(time_s[week.HOURS_BEFORE : -week.HOURS_AFTER])
    for index in np.unique(month):
        low_c[:, index] = np.fmin(low_c[:, index], felt_c[:, month == index].min(axis=1))
        high_c[:, index] = np.fmax(high_c[:, index], felt_c[:, month == index].max(axis=1))

    names = np.split(numbers["timezone"], groups.starts[1:])
    offsets_s = months["start_offset_s"][groups.starts, month[0]].tolist()
    zones = list(map(_zone, names, offsets_s))
    winter_c = groups.mean(numbers["normal_winter_c"])
    return Sites(design, winter_c, low_c, high_c, zones, hourly_c, hourly_sd_c)


def _design(own: Numbers, groups: Groups) -> list[tuple[DesignTemp, DesignTemp]]:
    """Surer pumps count more. They all saw the same weather, so many are no surer than one."""
    weight = 1 / (own["sd_c"] ** 2 + _LEAST_DOUBT_C**2)
    temps_c, sds_c, shares = (
        groups.total(weight * values) / groups.total(weight)
        for values in (own["temp_c"], own["sd_c"], own["source"])
    )
    sources = np.array(DESIGN_SOURCES)[np.rint(shares).astype(int)]
    rows = zip(temps_c.round(1).tolist(), sds_c.round(1).tolist(), sources.tolist(), strict=True)
    return [(cold, hot) for cold, hot in (map(DesignTemp, *row) for row in rows)]


def _month_index(time_s: Ints) -> Ints:
    return time_s.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12


def _zone(names: Numbers, month_start_offset_s: float) -> tzinfo:
    """The zone of most of the pumps, or else this month's offset from UTC."""
    for name, _ in Counter(names.tolist()).most_common():
        with suppress(ValueError, KeyError, OSError):
            return ZoneInfo(name.decode())
    return timezone(timedelta(seconds=np.clip(-month_start_offset_s, -86340, 86340)))
