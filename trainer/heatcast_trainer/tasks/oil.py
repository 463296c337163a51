"""Reads a transformer's hours, and gives each hour what was known an hour before."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from heatcast.core.arrays import Floats, Ints
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import PLAUSIBLE_S
from heatcast.forecast.base.calendar import DAYS_PER_YEAR, waves
from heatcast.tables.base.names import column_key
from heatcast.tables.columns.numbers import read_numbers
from heatcast.tables.columns.times import read_times
from heatcast.tables.formats.opening import open_table
from heatcast.tables.time.cadence import overall_step_s
from heatcast_trainer.learners.base import Budget, Settings, Table
from heatcast_trainer.learners.linear import Linear

TIME = "date"
TARGET = "OT"
_AVERAGE_HOURS = 5  # Longer averages are smoother, but follow a change later.
_MAX_FILL_HOURS = 24  # After a longer gap, the last value gives way to a usual one.
# A value is out of range if it lies outside the bulk of the training values by the bulk's width.
_BULK = (0.005, 0.995)


@dataclass(frozen=True)
class Series:
    """Holds a transformer's hourly values in time order, with NaN where blank."""

    dates: list[str]  # as the file spells them
    hour: Ints  # since 1970
    names: list[str]  # the target first
    values: Floats  # [row, name]

    def head(self, rows: int) -> "Series":
        return Series(self.dates[:rows], self.hour[:rows], self.names, self.values[:rows])


def read_series(path: Path) -> Series:
    """Read a transformer's hourly rows, or raise InputFileError for a faulty time."""
    table = open_table(path, [TIME, TARGET]).in_memory()
    own = {column_key(TIME), column_key(TARGET), ""}  # A nameless column numbers the rows.
    names = [TARGET, *(title for title in table.header if column_key(title) not in own)]
    values = np.column_stack([read_numbers(table, name) for name in names])
    time_s = read_times(table, TIME).time_s
    cells = list(table.cells(TIME))
    order = np.argsort(time_s, kind="stable")
    time_s, values = time_s[order], values[order]
    repeated = np.diff(time_s, prepend=np.nan) == 0
    same = np.isclose(values, np.roll(values, 1, axis=0), equal_nan=True).all(axis=1)
    off_hour = (time_s - time_s[:1]) % 3600 > 0
    faults = {
        "is not a time from 1990 to 2100": ~((time_s > PLAUSIBLE_S[0]) & (time_s < PLAUSIBLE_S[1])),
        "has two different rows": repeated & ~same,
        "is not a whole number of hours from the first; rows must be hourly": off_hour,
    }
    for fault, found in faults.items():
        if found.any():
            line, text = cells[order[found][0]]
            raise InputFileError(f"{path}, line {line}: {text!r} {fault}")
    time_s, values, order = time_s[~repeated], values[~repeated], order[~repeated]
    if len(time_s) > 1 and overall_step_s(time_s) != 3600:
        raise InputFileError(f"{path}: rows must be hourly")
    dates = [cells[row][1] for row in order]
    return Series(dates, (time_s // 3600).astype(np.int64), names, values)


class Features:
    """Computes features, with ranges, means and offsets from the training rows alone."""

    def __init__(self, training: Series) -> None:
        is_empty = [np.isnan(column).all() for column in training.values.T]
        if empty := list(compress(training.names, is_empty)):
            raise InputFileError(f"the training rows have no value of {', '.join(empty)}")
        low, high = np.nanquantile(training.values, _BULK, axis=0)
        self._low, self._high = low - (high - low), high + (high - low)
        values = self.in_range(training.values)
        self._mean = np.nanmean(values, axis=0)
        self._least = np.nanmin(values, axis=0)
        known = ~np.isnan(values[:, 0])
        self._without_lags = Linear(Settings(quantile=None))
        rows = Table(_season(training.hour[known]), values[known, 0], np.ones(known.sum()))
        self._without_lags.fit(rows, Budget())

    def in_range(self, values: Floats) -> Floats:
        """Return the values, with NaN for those that are out of range."""
        return np.where((values >= self._low) & (values <= self._high), values, np.nan)

    def groups(self, series: Series) -> dict[str, pl.DataFrame]:
        """Return each row's features by group. The very first is the last temperature."""
        hour, known, filled = self._hour_before(series)
        lag = pl.col(TARGET)
        inputs = series.names[1:]
        change = lag.diff().fill_null(0)
        frame = filled.with_columns(
            real_change=known[TARGET].diff(), measured=known[TARGET].is_not_null()
        )
        position = pl.int_range(pl.len())
        age = position - pl.when("measured").then(position).forward_fill()

        def average(values: pl.Expr, hours: int = _AVERAGE_HOURS) -> pl.Expr:
            return values.rolling_mean(hours, min_samples=1)

        def same_hour(days: int) -> pl.Expr:
            """Return the mean change into this hour on the days before."""
            changes = (pl.col("real_change").shift(24 * d - 1) for d in range(1, days + 1))
            return pl.mean_horizontal(changes).fill_null(0)

        usual = same_hour(28)
        groups = {
            "lags": {
                "lag_1": lag,
                "lag_2": lag - change,
                "lag_change": change,
                "lag_age": age.fill_null(0).clip(0, 6),
            },
            "inputs": {name: pl.col(name) for name in inputs},
            "input changes": {f"{name}_change": pl.col(name).diff().fill_null(0) for name in inputs}
            | {f"{name}_above_day": pl.col(name) - average(pl.col(name), 24) for name in inputs},
            "averages": {f"{name}_average": average(pl.col(name)) for name in inputs}
            | {"lag_average": average(lag), "lag_change_average": average(change)},
            "logs": {
                f"{name}_log": (pl.col(name) - least).clip(0).log1p()
                for name, least in zip(series.names, self._least, strict=True)
            },
            "calendar": waves("hour", hour % 24 / 24) | waves("weekday", (hour // 24 + 3) % 7 / 7),
            "earlier days": {f"same_hour_{days}_days": same_hour(days) for days in (1, 3, 7, 14)}
            | {"same_hour_28_days": usual, "surprise": change - usual.shift(fill_value=0)}
            | {f"above_{hours}_hours": lag - average(lag, hours) for hours in (3, 6, 12, 24, 72)}
            | {"unrest": average(change.abs(), 24), "unrest_lately": average(change.abs(), 4)},
        }
        rows = series.hour - hour[0]
        return {name: frame.select(**columns)[rows] for name, columns in groups.items() if columns}

    def _hour_before(self, series: Series) -> tuple[Ints, pl.DataFrame, pl.DataFrame]:
        """Return every hour of the span, with the hour before's values as known and as filled."""
        hour = np.arange(series.hour[0], series.hour[-1] + 1)
        values = np.full((len(hour) + 1, len(series.names)), np.nan)
        values[series.hour - hour[0] + 1] = self.in_range(series.values)
        known = pl.DataFrame(values[:-1], series.names, orient="row", nan_to_null=True)
        filled = known.fill_null(strategy="forward", limit=_MAX_FILL_HOURS)
        # After a long gap, the season is all that is known of the temperature.
        fallbacks = [pl.Series(self._without_lags.predict(_season(hour))), *self._mean[1:]]
        pairs = zip(series.names, fallbacks, strict=True)
        return hour, known, filled.select(pl.col(name).fill_null(value) for name, value in pairs)


def _season(hour: Ints) -> Floats:
    columns = waves("hour", hour % 24 / 24) | waves("year", hour / 24 / DAYS_PER_YEAR)
    return np.column_stack(list(columns.values()))
