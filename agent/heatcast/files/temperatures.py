"""Files of daily mean temperatures: climate records and outlooks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.units import OUTDOOR_RANGE_C
from heatcast.files.columns import read_numbers, read_times
from heatcast.files.table import open_table
from heatcast.forecast.calendar import date_of
from heatcast.forecast.climate import Climate, built_in_climate, covers_the_year, fit_climate


@dataclass(frozen=True)
class DailyTemperatures:
    days: Ints  # ascending
    temp_c: Floats


def read_daily_temperatures(path: Path) -> DailyTemperatures:
    """Read the columns `date` and `outdoor_temp_c`, leaving out rows that lack either."""
    table = open_table(path, ["date", "outdoor_temp_c"])
    temp_c = read_numbers(table, "outdoor_temp_c").strict()
    # A local midnight that is written with its zone is the evening before in UTC.
    times = read_times(table, "date")
    days = np.floor(times.strict() / 86400 + np.where(times.zoned, 11.5 / 24, 0))
    known = ~np.isnan(temp_c + days)
    rows = np.unique(np.column_stack([days[known], temp_c[known]]), axis=0)
    days, temp_c = rows[:, 0].astype(np.int64), rows[:, 1]
    if not len(days):
        raise InputFileError(f"{path} has no row with both a date and a temperature")
    if len(twice := days[1:][np.diff(days) == 0]):
        raise InputFileError(
            f"{path} has two temperatures for {date_of(twice[0])}; give daily means"
        )
    low_c, high_c = OUTDOOR_RANGE_C
    if len(odd := np.flatnonzero((temp_c < low_c) | (temp_c > high_c))):
        raise InputFileError(
            f"{path}: {temp_c[odd[0]]:g} on {date_of(days[odd[0]])} is not a temperature between "
            f"{low_c:g} and {high_c:g} °C; leave a missing one empty"
        )
    return DailyTemperatures(days, temp_c)


class ClimateSource:
    """A site's climate as it could be known on a given day."""

    def __init__(self, path: Path | None) -> None:
        self.record = None if path is None else read_daily_temperatures(path)
        self._fitted: dict[int, Climate | None] = {}
        if self.record is not None and not covers_the_year(self.record.days):
            raise InputFileError(f"{path}: a climate needs at least 20 days of each calendar month")

    def on(self, today: int, latitude: float, longitude: float) -> Climate:
        """Fit the record's days before `today`; the built-in normals serve if they are too few."""
        if self.record is None:
            return built_in_climate(latitude, longitude)
        known = int(np.searchsorted(self.record.days, today))
        if known not in self._fitted:
            days, temp_c = self.record.days[:known], self.record.temp_c[:known]
            self._fitted[known] = fit_climate(days, temp_c) if covers_the_year(days) else None
        return self._fitted[known] or built_in_climate(latitude, longitude)
