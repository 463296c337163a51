"""Holds all that is known of one feeder before its figures are worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from heatcast.core.timestamps import DAY_S, iso, parse_time
from heatcast.forecast.base.calendar import index_in_year, month_after, utc_start_s
from heatcast.forecast.hourly.correction import Correction
from heatcast.operator.db.metered.day_loads import DayLoads
from heatcast.operator.db.packed import Packed, joined
from heatcast.operator.grid.other_load import OtherLoad, SummedLoad
from heatcast.operator.planning.hot_spot import Transformer
from heatcast.operator.planning.temperatures import FeederWeather
from heatcast.operator.views.feeder import Doubt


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


@dataclass(frozen=True, kw_only=True)
class FeederInputs:
    """Holds a feeder's limits and weather, and its pumps' packed forecasts."""

    # These are aligned with the calendar. The typical pump is last, unless `typical_pumps` is None.
    packed: Packed
    calendar: Sequence[CalendarMonth]
    issued_s: float  # of the newest forecast
    capacity_kw: float | None = None
    other_load: float | OtherLoad | SummedLoad | None = None  # in kW, by the hour, or unknown
    household_kw: float = 0.0  # in the other load, and in the meters of whole houses too
    weather: FeederWeather = field(default_factory=FeederWeather)
    typical_pumps: int | None = None  # how many pumps the typical one stands for; None without it
    measured: Sequence[DayLoads] = ()  # in the order of `packed`, without the typical pump
    corrections: Sequence[Correction] = ()  # of those pumps whose latest readings give one
    doubts: Sequence[Doubt] = ()  # about its pumps and its other load
    transformer: Transformer | None = None
    pump_ids: Sequence[str] = ()  # in the order of `packed`, without requested or typical pumps
    requested_pumps: int = 0  # These come last in `packed`, but for the typical pump.

    def with_request(self, pump: Packed, is_typical: bool) -> "FeederInputs":
        """Return the inputs with one more pump, which is the typical one or a described one."""
        if is_typical:
            packed = joined([self.packed, pump]) if self.typical_pumps is None else self.packed
            return replace(self, packed=packed, typical_pumps=(self.typical_pumps or 0) + 1)
        end = len(self.packed) - (self.typical_pumps is not None)
        packed = joined([self.packed[:end], pump, self.packed[end:]])
        return replace(self, packed=packed, requested_pumps=self.requested_pumps + 1)

    @property
    def known_pumps(self) -> int:
        """Return how many of the packed forecasts were made for pumps at this place."""
        return len(self.packed) - self.requested_pumps - (self.typical_pumps is not None)

    @property
    def hourly_load(self) -> SummedLoad | None:
        """Return its other load if any of that is given by the hour."""
        load = self.other_load
        if isinstance(load, OtherLoad):
            return SummedLoad(0.0, [load])
        return load if isinstance(load, SummedLoad) else None

    @property
    def counts(self) -> list[int]:
        """Return how many pumps each packed forecast stands for."""
        last = 1 if self.typical_pumps is None else self.typical_pumps
        return [1] * (len(self.packed) - 1) + [last]

    @property
    def site_weights(self) -> list[int]:
        """Return each packed forecast's weight in the feeder's mean temperatures.

        Typical and requested pumps have the whole fleet's climate, so they count only if there is
        no other pump. No pump counts beside a whole feeder's meter, which has nearly all the load.
        """
        if (is_meter := self.packed["whole_feeder"]).any():
            return list(is_meter.tolist())
        known = self.known_pumps
        return [1] * known + [not known] * (len(self.packed) - known)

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


def align_months(
    packed: Packed, first_months: Sequence[str], present_s: float
) -> list[CalendarMonth]:
    """Return the pumps' common months, and change older forecasts in `packed` to fit them."""
    # The median is the time zone of most of the pumps.
    offsets_s = np.sort(packed["months"]["start_offset_s"], axis=0)[len(packed) // 2]
    calendar = twelve_months(max(first_months), tuple(offsets_s.tolist()), present_s)
    for months, first_month in zip(packed["months"], first_months, strict=True):
        if first_month < calendar[0].name:
            _carry_over(months, index_in_year(first_month))
    return calendar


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
