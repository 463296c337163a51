"""Adds up checked rows by device and hour, and turns the sums into an hour's statistics.

Sums can be added up again, so the rows of an hour need not lie in one chunk of the file.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from heatcast.core.aggregates import HOUR_S
from heatcast.virtual_meter.channels import Statistic, statistics_of
from heatcast_trainer.virtual_meter.layout import (
    CATEGORIES,
    CHANNELS,
    DEVICE,
    LABELS,
    LOAD,
    PERIOD,
    TRAIN,
)
from heatcast_trainer.virtual_meter.rows import Faults

REPEATED = "it repeats the device and minute of an earlier row"


class _Sum(NamedTuple):
    """Says how the values of a column come to one for the hour."""

    column: str
    combine: np.ufunc = np.add
    start: float = 0
    squared: bool = False


_STATISTICS = statistics_of(CHANNELS)
_RULES: dict[Statistic, Callable[[str], _Sum]] = {
    "mean": _Sum,
    "min": partial(_Sum, combine=np.minimum, start=np.inf),
    "max": partial(_Sum, combine=np.maximum, start=-np.inf),
    "sd": partial(_Sum, squared=True),
}
_MINUTE = pl.col("time_s") // 60
# Each minute of an hour has a bit, by which a repeated one shows.
_TERMS = {
    "readings": pl.lit(1, pl.Int32),
    "minutes": pl.lit(pl.Series([1 << minute for minute in range(60)])).gather(_MINUTE % 60),
    "load": pl.col(LOAD).fill_null(0),
    "loads": pl.col(LOAD).is_not_null().cast(pl.Int32),
}
_COUNTS = {"readings": _Sum("readings"), "minutes": _Sum("minutes", np.bitwise_or)}
_SUMS = {
    **{name: _RULES[kind](channel) for name, (channel, kind) in _STATISTICS.items()},
    **{name: _Sum(name) for name in ("load", "loads")},
    **_COUNTS,
}
_SUMS_OF_SUMS = {name: _Sum(name, each.combine, each.start) for name, each in _SUMS.items()}
_OF_FIRST_ROW = (DEVICE, "time_s", *LABELS)


def sum_rows(rows: pl.DataFrame) -> tuple[pl.DataFrame, Faults]:
    """Return each hour's sums, and the fault of any repeated rows. `rows` are in the file's order.

    Of the rows for one device and minute, only the first counts.
    """
    rows = rows.with_columns(**_TERMS)
    sums = _add_up(rows, _SUMS)
    if not _has_repeats(sums):
        return sums, []
    first = rows.select(_key(_MINUTE).is_first_distinct()).to_series()
    places = rows["place"].filter(~first)
    return _add_up(rows.filter(first), _SUMS), [(REPEATED, len(places), places[0])]


def merged(sums: pl.DataFrame) -> pl.DataFrame:
    """Return the sums from several chunks, with one row for each device and hour."""
    return _add_up(sums, _SUMS_OF_SUMS)


def overlap(sums: pl.LazyFrame) -> bool:
    """Return whether the sums from several chunks count a device's minute twice."""
    return _has_repeats(_add_up(sums.select(*_OF_FIRST_ROW, *_COUNTS).collect(), _COUNTS))


def _has_repeats(sums: pl.DataFrame) -> bool:
    """Return whether an hour has more rows than minutes that have one."""
    return (sums["minutes"].bitwise_count_ones() < sums["readings"]).any()


def hours_of(sums: pl.DataFrame) -> pl.DataFrame:
    """Return the prepared hours. Only those of the training period have a load."""
    count = pl.col("readings")

    def statistic(name: str, channel: str, kind: Statistic) -> pl.Expr:
        if kind == "sd":
            mean = pl.col(f"{channel}_mean") / count
            return (pl.col(name) / count - mean * mean).clip(0).sqrt()
        return pl.col(name) / count if kind == "mean" else pl.col(name)

    period = pl.col(PERIOD).cast(pl.String).str.strip_chars().str.to_lowercase()
    measured = (period.fill_null(TRAIN) == TRAIN) & (pl.col("loads") > 0)
    return sums.select(
        pl.col(DEVICE).cast(pl.String),
        (pl.col("time_s") // HOUR_S * HOUR_S).alias("hour_s"),
        count,
        period,
        pl.col(CATEGORIES).cast(pl.String).str.strip_chars(),
        *(
            statistic(name, channel, kind)
            for wanted in get_args(Statistic)
            for name, (channel, kind) in _STATISTICS.items()
            if kind == wanted
        ),
        pl.when(measured).then(pl.col("load") / pl.col("loads")),
    )


def _key(step: pl.Expr) -> pl.Expr:
    """Return one number for each device and step of time."""
    return pl.col(DEVICE).to_physical().cast(pl.Int64) * 2**32 + step


def _add_up(rows: pl.DataFrame, sums: Mapping[str, _Sum]) -> pl.DataFrame:
    """Return the sums with the time and labels of each hour's first row.

    A device's hours lie together, in time order. NumPy is far quicker here than a group-by.
    """
    keys = rows.select(_key(pl.col("time_s") // HOUR_S)).to_series().to_numpy()
    hours, hour_of_row = np.unique(keys, return_inverse=True)

    first = np.full(len(hours), len(rows))
    np.minimum.at(first, hour_of_row, np.arange(len(rows)))
    totals = {}
    for column in {each.column for each in sums.values()}:
        values = rows[column].to_numpy()
        for name, each in sums.items():
            if each.column == column:
                totals[name] = np.full(len(hours), each.start, values.dtype)
                each.combine.at(totals[name], hour_of_row, values**2 if each.squared else values)
    return rows.select(_OF_FIRST_ROW)[first].hstack(
        [pl.Series(name, totals[name]) for name in sums]
    )
