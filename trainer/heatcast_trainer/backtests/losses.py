"""Finds where the model's error is larger than a rival's, on the same cases."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from heatcast_trainer.backtests import scoring

_SEASON_FROM_MONTH = {0: "Dec-Feb", 3: "Mar-May", 6: "Jun-Aug", 9: "Sep-Nov"}
_HISTORY_FROM_DAYS = {0: "under 90", 90: "90-179", 180: "180-364", 365: "365 or more"}
_LEAD_FROM_MONTHS = {1: "1", 2: "2-3", 4: "4-6", 7: "7-12"}


def _named_ranges(value: pl.Expr, names: Mapping[int, str]) -> pl.Expr:
    """Return the name of the range that holds a value, given each start. Names sort in order."""
    index = pl.sum_horizontal(value >= start for start in names) - 1
    return index.cast(pl.UInt32).replace_strict(
        dict(enumerate(names.values())), return_dtype=pl.Enum(names.values())
    )


SEASON = _named_ranges(pl.col("month").str.tail(2).cast(pl.Int64) % 12, _SEASON_FROM_MONTH)
HISTORY = _named_ranges(pl.col("history_days"), _HISTORY_FROM_DAYS)
# The cases are split in these ways, each with the name that its groups get.
_SPLITS = {
    "Target months {}": SEASON,
    "Months ahead: {}": _named_ranges(pl.col("lead"), _LEAD_FROM_MONTHS),
    "Days of history: {}": HISTORY,
}


class Comparison(NamedTuple):
    """Holds the model's and one rival's mean error on a group of cases, in kWh a month."""

    group: str
    cases: int
    actual_kwh: float
    error_kwh: float
    rival_error_kwh: float

    @property
    def lost_kwh(self) -> float:
        """Return how many kWh more error the model has than the rival, over all the cases."""
        return self.cases * (self.error_kwh - self.rival_error_kwh)

    @property
    def is_lost(self) -> bool:
        """Return whether the model errs more, beyond the forecasts' rounding to two decimals."""
        return self.error_kwh > self.rival_error_kwh + 0.01


def by_group(rows: pl.DataFrame, rival: str) -> list[Comparison]:
    """Compare the model with the column `rival` overall, and by season, lead and history length."""
    splits = {"All cases": pl.lit(""), **_SPLITS}
    return [each for name, key in splits.items() for each in _comparisons(rows, rival, key, name)]


def by_device(rows: pl.DataFrame, rival: str) -> list[Comparison]:
    """Compare the model with the column `rival` on each device, with the largest loss first."""
    return sorted(
        _comparisons(rows, rival, pl.col("device"), "{}"), key=lambda each: -each.lost_kwh
    )


def device_table(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each device's cases, its mean actual kWh, and the model's and rivals' mean errors."""
    errors = {"model": "p50"} | {name: name for name in scoring.rivals(rows)}
    return (
        rows.group_by("device")
        .agg(
            pl.len().alias("cases"),
            pl.col("actual").mean().alias("actual_kwh"),
            *(
                scoring.error_kwh(of).alias(f"{name.replace(' ', '_')}_error_kwh")
                for name, of in errors.items()
            ),
        )
        .sort("device")
    )


def _comparisons(rows: pl.DataFrame, rival: str, key: pl.Expr, name: str) -> list[Comparison]:
    groups = (
        rows.drop_nulls(rival)
        .with_columns(group=key)
        .group_by("group")
        .agg(pl.len(), pl.col("actual").mean(), scoring.error_kwh("p50"), scoring.error_kwh(rival))
    )
    return [
        Comparison(name.format(group), *rest) for group, *rest in groups.sort("group").iter_rows()
    ]
