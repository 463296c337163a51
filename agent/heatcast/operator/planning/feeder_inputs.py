"""Holds all that is known of one feeder before its figures are worked out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.timestamps import DAY_S, iso, parse_time
from heatcast.forecast.base.calendar import index_in_year, month_after, utc_start_s
from heatcast.operator.db.packed import Packed
from heatcast.operator.grid.other_load import OtherLoad, SummedLoad
from heatcast.operator.planning.hot_spot import Transformer
from heatcast.operator.planning.sums import Sums
from heatcast.operator.planning.temperatures import FeederWeather

_NO_WEATHER = FeederWeather()


class CalendarMonth(NamedTuple):
    """Holds a local month's name, its start and end in ISO 8601, and its length in hours."""

    name: str
    start: str
    end: str
    hours: float


@lru_cache(maxsize=256)
def twelve_months(
    first: str, offsets_s: tuple[float, ...], present_s: float
) -> list[CalendarMonth]:
    """Return twelve local months from `first`, or from the month of `present_s` if that is later.

    `offsets_s` gives, for January to December, the seconds from the month's start in UTC to its
    local start.
    """

    def start_s(name: str) -> float:
        return utc_start_s(name) + offsets_s[index_in_year(name)]

    while start_s(month_after(first, 1)) <= present_s:
        first = month_after(first, 1)
    names = [month_after(first, number) for number in range(13)]
    return [
        CalendarMonth(name, iso(begin_s), iso(end_s), (end_s - begin_s) / 3600)
        for name, (begin_s, end_s) in zip(names, pairwise(map(start_s, names)), strict=False)
    ]


class Clock(NamedTuple):
    """Holds the local time of a pump or a feeder."""

    zone_names: tuple[str, ...]  # the commonest first; a name is empty if it is unknown
    offsets_s: tuple[float, ...]  # as in `twelve_months`

    @classmethod
    def of_pumps(cls, packed: Packed) -> list["Clock"]:
        """Return the local time of each packed forecast."""
        names, offsets_s = packed["timezone"].tolist(), packed["months"]["start_offset_s"].tolist()
        return list(map(_clock, names, map(tuple, offsets_s)))

    @classmethod
    def of_most(cls, clocks: list["Clock"]) -> "Clock":
        """Return the local time of most of these pumps."""
        if clocks.count(clocks[0]) == len(clocks):
            return clocks[0]
        counts = Counter(clocks)
        names: Counter[str] = Counter()
        for clock, count in counts.items():
            names[clock.zone_names[0]] += count
        offsets_s = np.repeat([clock.offsets_s for clock in counts], list(counts.values()), axis=0)
        median_s = np.sort(offsets_s, axis=0)[len(offsets_s) // 2]
        return cls(tuple(name for name, _ in names.most_common()), tuple(median_s.tolist()))

    def zone(self, month: int) -> tzinfo:
        """Return the time zone, or else the fixed offset from UTC in a month from January."""
        for name in self.zone_names:
            with suppress(ValueError, KeyError, OSError):
                return ZoneInfo(name)
        return timezone(timedelta(seconds=np.clip(-self.offsets_s[month], -86340, 86340)))


@lru_cache(maxsize=64)
def _clock(zone_name: bytes, offsets_s: tuple[float, ...]) -> Clock:
    return Clock((zone_name.decode(),), offsets_s)


class FeederInputs(NamedTuple):
    """Holds a feeder's limits and weather, and its pumps. Equal inputs give equal figures."""

    parts: tuple[Sums, ...]  # They are aligned with the calendar, and lack the typical pumps.
    clock: Clock
    calendar: Sequence[CalendarMonth]
    issued_s: float  # of the newest forecast
    capacity_kw: float | None = None
    other_load: float | OtherLoad | SummedLoad | None = None  # in kW, by the hour, or unknown
    weather: FeederWeather = _NO_WEATHER
    typical_pumps: int = 0
    transformer: Transformer | None = None

    def with_request(self, pump: Packed, is_typical: bool) -> "FeederInputs":
        """Return the inputs with one more pump, which is the typical one or a described one."""
        if is_typical:
            return self._replace(typical_pumps=self.typical_pumps + 1)
        return self._replace(parts=(*self.parts, Sums.of(pump, are_elsewhere=True)))

    @property
    def household_kw(self) -> float:
        """Return the load that is in the other load, and in the meters of whole houses too."""
        return sum((part.household_kw for part in self.parts), 0.0)

    @property
    def hourly_load(self) -> SummedLoad | None:
        """Return its other load if any of that is given by the hour."""
        load = self.other_load
        if isinstance(load, OtherLoad):
            return SummedLoad(0.0, [load])
        return load if isinstance(load, SummedLoad) else None

    @property
    def days_left(self) -> list[float]:
        """Return the days that each month's peak covers, from January.

        The first month's peak is only for what is left of that month.
        """
        days = [30.0] * 12
        first = self.calendar[0]
        days[index_in_year(first.name)] = min(
            (parse_time(first.end)[0] - self.issued_s) / DAY_S, 30
        )
        return days

    @property
    def month_hours(self) -> list[float]:
        """Return the hours in each month, from January."""
        return [month.hours for month in sorted(self.calendar, key=lambda month: month.name[5:])]


def align_months(packed: Packed, first_months: Iterable[str], first: str) -> None:
    """Change the forecasts in `packed` that start before the month `first`, so that they fit it."""
    for row, first_month in enumerate(first_months):
        if first_month < first:
            _carry_over(packed["months"][row], index_in_year(first_month))


def _carry_over(months: Packed, index: int) -> None:
    """Make a partly measured month stand for the same month of a later year, in place.

    It gets the uncertainty of its two neighbours.
    """
    month = months[index]
    neighbours = months[[index - 1, (index + 1) % 12]]
    if (neighbours_kwh := neighbours["mean_kwh"].sum()) > 0:
        for name in ("quantiles_kwh", "own_sd_kwh", "ladder_kwh"):
            month[name] = neighbours[name].sum(axis=0) * month["mean_kwh"] / neighbours_kwh
    for name in ("low_c", "high_c"):
        month[name] = month["normal_c"] + (neighbours[name] - neighbours["normal_c"]).mean()
    month["measured_kwh"] = month["estimated_kwh"] = 0
