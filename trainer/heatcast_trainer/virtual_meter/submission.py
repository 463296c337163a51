"""Writes and scores monthly predictions."""

from pathlib import Path

import polars as pl

from heatcast.core.errors import HeatcastError, InputFileError
from heatcast.tables.formats.opening import open_table
from heatcast_trainer.core.frames import number_column, text_column, write_frame
from heatcast_trainer.virtual_meter.layout import DEVICE, LOAD, PERIOD, PERIOD_WEIGHTS
from heatcast_trainer.virtual_meter.predicting import KEY

_DECIMALS = 8
_TRUTH_NAMES = (LOAD, "truth", "actual", "load", "prediction")


def write_submission(months: pl.DataFrame, path: Path) -> None:
    """Write the monthly predictions, unless one is repeated, negative or missing."""
    faults = {
        "a device-month twice": months.select(KEY).is_duplicated().any(),
        "a value that is not a number": not months["prediction"].is_finite().fill_null(False).all(),
        "a negative load": (months["prediction"] < 0).any(),
        "no rows": months.is_empty(),
    }
    if found := [fault for fault, present in faults.items() if present]:
        raise HeatcastError(f"{path} was not written: it would have {' and '.join(found)}")
    write_frame(months.select(*KEY, "prediction"), path, _DECIMALS)


def write_hourly(hours: pl.DataFrame, path: Path) -> None:
    rows = hours.select(DEVICE, "time", "readings", "prediction").sort(DEVICE, "time")
    write_frame(rows, path, _DECIMALS)


def read_truth(path: Path) -> pl.DataFrame:
    """Return each device-month's real load, in the column `actual`."""
    table = open_table(path, KEY)
    if (name := next(filter(table.has, _TRUTH_NAMES), None)) is None:
        raise InputFileError(f"{path} needs a column of loads: {' or '.join(_TRUTH_NAMES)}")
    columns = {DEVICE: text_column(table, DEVICE)} | {n: number_column(table, n) for n in KEY[1:]}
    columns["actual"] = number_column(table, name)
    truth = pl.DataFrame(columns).drop_nulls().unique(maintain_order=True)
    if len(twice := truth.filter(truth.select(KEY).is_duplicated())):
        device_id, year, month, _ = twice.row(0)
        raise InputFileError(f"{path} has two loads for {device_id!r} in {year:.0f}-{month:02.0f}")
    return truth


def scores(months: pl.DataFrame, truth: pl.DataFrame) -> list[list[str]]:
    """Return a table of errors, beside those of each device's regression on outdoor temperature."""
    both = months.cast({"year": pl.Float64, "month": pl.Float64}).join(truth, KEY)
    if both.is_empty():
        raise InputFileError("the truth has none of the predicted devices and months")
    misses = (pl.col("prediction", "regression").fill_nan(None) - pl.col("actual")).abs().mean()

    def row(title: str, count: int, *errors: float | None) -> list[str]:
        return [title, f"{count:,}", *("" if each is None else f"{each:.5f}" for each in errors)]

    rows = [["", "devices", "meter", "regression"]]
    for year, month, *rest in both.group_by(KEY[1:]).agg(pl.len(), misses).sort(KEY[1:]).rows():
        rows.append(row(f"{year:.0f}-{month:02.0f}", *rest))
    rows.append(row("all", *both.select(pl.len(), misses).row(0)))
    periods = both.group_by(PERIOD).agg(pl.len(), misses)
    periods = periods.filter(pl.col(PERIOD).is_in(PERIOD_WEIGHTS))
    if len(periods) == len(PERIOD_WEIGHTS):
        weight = pl.col(PERIOD).replace_strict(PERIOD_WEIGHTS)
        weighted = pl.col("prediction", "regression") * weight
        rows.append(row("weighted", *periods.select(pl.col("len").sum(), weighted.sum()).row(0)))
    if unscored := len(truth) - len(both):
        rows.append(row("not predicted", unscored, None, None))
    return rows
