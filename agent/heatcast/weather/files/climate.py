"""Reads files of daily mean temperatures, checks their unit, and fits climates to them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import DAY_S
from heatcast.core.units import OUTDOOR_RANGE_C, OUTDOOR_TEMP
from heatcast.core.weather_message import OutlookMessage, RecordMessage
from heatcast.forecast.base.calendar import date_of, day_of, local_day
from heatcast.forecast.hourly.from_messages import MIN_CLIMATE_DAYS, recorded_days
from heatcast.forecast.weather.climate import (
    Climate,
    built_in_climate,
    covers_the_year,
    fit_climate,
)
from heatcast.forecast.weather.unit_check import against_normal, likelier_units
from heatcast.tables.base.text import DEFAULT_ENCODING
from heatcast.tables.columns.numbers import read_quantity
from heatcast.tables.columns.times import Clocks, read_times
from heatcast.tables.formats.opening import open_table

_UTC = ZoneInfo("UTC")


@dataclass(frozen=True)
class DailyTemperatures:
    days: Ints  # ascending
    temp_c: Floats


def read_daily_temperatures(
    path: Path, zone: ZoneInfo, encoding: str = DEFAULT_ENCODING
) -> DailyTemperatures:
    """Read the columns `date` and `outdoor_temp_c`, leaving out rows that lack either."""
    table = open_table(path, ["date", "outdoor_temp_c"], encoding=encoding)
    temp_c = read_quantity(table, "outdoor_temp_c", OUTDOOR_TEMP)
    return daily_temperatures(path, read_times(table, "date"), temp_c, zone)


def daily_temperatures(
    path: Path, dates: Clocks, temp_c: Floats, zone: ZoneInfo
) -> DailyTemperatures:
    """Return the daily means in a column of dates and one of °C, or raise InputFileError."""
    written = dates.clock_s // DAY_S
    # A local midnight or noon that is written in UTC may bear another date.
    for row in np.flatnonzero((dates.offset_s == 0) & (dates.clock_s % DAY_S > 0)):
        written[row] = local_day(dates.clock_s[row], zone)
    known = ~np.isnan(temp_c + written)
    rows = np.unique(np.column_stack([written[known], temp_c[known]]), axis=0)
    days, temp_c = rows[:, 0].astype(np.int64), rows[:, 1]
    if not len(days):
        raise InputFileError(f"{path} has no row with both a date and a temperature")
    if len(twice := days[1:][np.diff(days) == 0]):
        raise InputFileError(
            f"{path} has two temperatures for {date_of(twice[0])}; give daily means"
        )
    refuse_absurd(path, temp_c, lambda row: date_of(days[row]))
    return DailyTemperatures(days, temp_c)


def refuse_absurd(path: Path, temp_c: Floats, when: Callable[[int], object]) -> None:
    """Raise InputFileError for a value that is no outdoor temperature. `when` dates its row."""
    low_c, high_c = OUTDOOR_RANGE_C
    if len(odd := np.flatnonzero((temp_c < low_c) | (temp_c > high_c))):
        raise InputFileError(
            f"{path}: {temp_c[odd[0]]:g} on {when(odd[0])} is not a temperature between "
            f"{low_c:g} and {high_c:g} °C; leave a missing one empty"
        )


class ClimateSource:
    """Gives a site's climate as it could be known on a given day."""

    def __init__(
        self,
        source: Path | RecordMessage | None,
        zone: ZoneInfo = _UTC,
        encoding: str = DEFAULT_ENCODING,
    ) -> None:
        self.record: DailyTemperatures | None = None
        self._fitted: dict[int, Climate | None] = {}
        self._least_days = 0
        self._unchecked = source if isinstance(source, Path) else None  # until a place is known
        if isinstance(source, RecordMessage):
            self.record = DailyTemperatures(*recorded_days(source))
            self._least_days = MIN_CLIMATE_DAYS
        elif source is not None:
            self.record = read_daily_temperatures(source, zone, encoding)
            if not covers_the_year(self.record.days):
                raise InputFileError(
                    f"{source}: a climate needs at least 20 days of each calendar month"
                )

    def on(self, today: int, latitude: float, longitude: float) -> Climate:
        """Fit the record's days before `today`. If too few, return the built-in climate."""
        if self.record is None:
            return built_in_climate(latitude, longitude)
        if path := self._unchecked:
            refuse_other_unit(path, self.record.days, self.record.temp_c, latitude, longitude)
            self._unchecked = None
        known = int(np.searchsorted(self.record.days, today))
        if known not in self._fitted:
            days, temp_c = self.record.days[:known], self.record.temp_c[:known]
            enough = known >= self._least_days and covers_the_year(days)
            self._fitted[known] = fit_climate(days, temp_c) if enough else None
        return self._fitted[known] or built_in_climate(latitude, longitude)


_IN_WORDS = {"F": "°F", "0.1C": "tenths of a degree", "0.1F": "tenths of °F"}


def refuse_other_unit(
    path: Path, days: Ints, temp_c: Floats, latitude: float, longitude: float
) -> None:
    """Raise InputFileError if these cannot be the place's weather, but would be in another unit."""
    climate = built_in_climate(latitude, longitude)
    if fitting := likelier_units(days, temp_c, temp_c, climate):
        raise InputFileError(
            f"{path} cannot be the weather at {latitude:g}, {longitude:g}: it is "
            f"{against_normal(days, temp_c, climate)}. It seems to be in {_IN_WORDS[fitting[0]]}; "
            "convert it to °C, or correct the place"
        )


def check_outlook(path: Path, outlook: OutlookMessage, latitude: float, longitude: float) -> None:
    """Raise InputFileError if the outlook that was read from `path` seems to be in another unit."""
    days = np.array([day_of(day.date) for day in outlook.days])
    temp_c = np.array([day.outdoor_temp_c for day in outlook.days])
    refuse_other_unit(path, days, temp_c, latitude, longitude)
