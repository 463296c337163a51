"""Sets a backtest's forecasts beside what happened, and measures the error."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from heatcast.core.arrays import Floats, known_mean
from heatcast.datasets.reader import Device
from heatcast.forecast.base.calendar import date_of, month_edges
from heatcast_trainer.backtests import baselines
from heatcast_trainer.backtests.backtest import Issue
from heatcast_trainer.learners.base import pinball_loss

BASELINES = ("degree days", "same month last year", "last 30 days")
AGAINST = "against_p50"  # the median of a second bundle, in cases that have one
QUANTILES = {"p10": 0.1, "p50": 0.5, "p90": 0.9}
# A case is judged if its pump had this much history, had reported this lately, and then measured
# this share of the month. Looser limits give more cases, but less certain actuals and baselines.
MIN_HISTORY_DAYS = 14
MAX_SILENCE_DAYS = 7
MIN_MONTH_SHARE = 0.9
_CLIMATE_YEARS = 10  # More years average out more weather, but lag behind the warming.
_SLACK_KWH = 0.5  # This lets a pump that is off lie inside a range.
# These are nine equally likely points of a standard normal distribution.
_SPREAD_Z = np.array([NormalDist().inv_cdf((n + 0.5) / 9) for n in range(9)])


def cases(issues: Sequence[Issue], known_weather: bool) -> pl.DataFrame:
    """Return a row for each forecast month that can be judged. Energies are kWh for the month.

    A baseline is null where it does not apply.
    """
    rows = [row for issue in issues for row in _judged(issue, known_weather)]
    return pl.DataFrame(rows).fill_nan(None)


def beside(rows: pl.DataFrame, others: Sequence[Issue]) -> pl.DataFrame:
    """Return the cases with another bundle's forecasts as `against_p10`, `_p50` and `_p90`."""
    theirs = pl.DataFrame(
        {"device": issue.device.id, "issued": str(date_of(issue.day)), "month": month.month}
        | {f"against_{name}": getattr(month.energy_kwh, name) for name in QUANTILES}
        for issue in others
        for month in issue.months
    )
    return rows.join(theirs, on=["device", "issued", "month"], maintain_order="left")


def of_other_bundle(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the cases with the other bundle's forecasts in place of the model's."""
    return rows.with_columns(**{name: pl.col(f"against_{name}") for name in QUANTILES})


def rivals(rows: pl.DataFrame) -> list[str]:
    """Return the columns of the forecasts that the model is compared with."""
    return [column for column in (AGAINST, *BASELINES) if column in rows and rows[column].count()]


def error_kwh(column: str) -> pl.Expr:
    """Return an expression for the mean absolute error of a column's forecasts, in kWh."""
    return (pl.col(column) - pl.col("actual")).abs().mean()


def wape(rows: pl.DataFrame, column: str = "p50") -> float:
    """Return summed absolute error over summed actual energy, or NaN if the pumps were off."""
    rows = rows.drop_nulls(column)
    return _share_of_actual(rows, (rows[column] - rows["actual"]).abs())


def coverage(rows: pl.DataFrame) -> float:
    """Return the share of actuals that lie between p10 and p90."""
    inside = rows["actual"].is_between(rows["p10"] - _SLACK_KWH, rows["p90"] + _SLACK_KWH)
    return float(inside.sum()) / len(rows)


def summary(rows: pl.DataFrame) -> dict[str, dict[str, float]]:
    """Return the scores by name, for all cases and for some groups of them."""
    groups = {
        "all": rows,
        "lead 1": rows.filter(lead=1),
        "lead 2-12": rows.filter(pl.col("lead") > 1),
        "under 90 days of history": rows.filter(pl.col("history_days") < 90),
    }
    return {name: _scores(group) for name, group in groups.items() if len(group)}


def summary_cells(rows: pl.DataFrame, decimals: int) -> list[list[str]]:
    """Return the summary as a table of text, with its titles in the first row and column."""
    groups = summary(rows)
    cells = [["", *groups["all"]]]
    for name, scores in groups.items():
        count, *others = scores.values()
        cells.append([name, str(count), *(_cell(score, decimals) for score in others)])
    return cells


def _cell(score: float, decimals: int) -> str:
    return "-" if math.isnan(score) else f"{score:.{decimals}f}"


def _scores(rows: pl.DataFrame) -> dict[str, float]:
    misses = {level: rows["actual"] - rows[name] for name, level in QUANTILES.items()}
    pinball = np.mean([pinball_loss(m.to_numpy(), level) for level, m in misses.items()], axis=0)
    return {
        "cases": len(rows),
        "WAPE %": 100 * wape(rows),
        "degree days %": 100 * wape(rows, "degree days"),
        "ratio": wape(rows) / (wape(rows, "degree days") or math.nan),
        "bias %": 100 * (_share_of_actual(rows, rows["p50"]) - 1),
        "in p10-p90 %": 100 * coverage(rows),
        "pinball %": 100 * _share_of_actual(rows, pinball),
    }


def _share_of_actual(rows: pl.DataFrame, kwh: pl.Series | Floats) -> float:
    actual_kwh = float(rows["actual"].sum())
    return float(kwh.sum()) / actual_kwh if actual_kwh > _SLACK_KWH * len(rows) else math.nan


def _judged(issue: Issue, known_weather: bool) -> Iterator[dict[str, Any]]:
    """Yield a case for each month of an issue that can be judged."""
    history = issue.device.history
    edges = month_edges(issue.day, 0, len(issue.months)).tolist()
    past = history.between(history.first_day, issue.day)
    seen_days = past.days[~np.isnan(past.daily_kwh)]
    if len(seen_days) < MIN_HISTORY_DAYS or issue.day - seen_days[-1] > MAX_SILENCE_DAYS:
        return
    degree_days = baselines.fit_degree_days(past)
    for index, forecast in enumerate(issue.months):
        first_day = edges[index]
        length = edges[index + 1] - first_day
        month = history.between(first_day, first_day + length)
        if (~np.isnan(month.daily_kwh)).sum() < MIN_MONTH_SHARE * length:
            continue
        real = known_weather and not np.isnan(month.temp_c).all()
        temps_c = month.temp_c if real else _usual_temps_c(issue.device, issue.day, first_day)
        daily_kwh = (
            degree_days(temps_c),
            baselines.same_month_last_year(past, first_day),
            baselines.last_30_days(past),
        )
        yield {
            "device": issue.device.id,
            "issued": str(date_of(issue.day)),
            "month": forecast.month,
            "lead": index + 1,
            "history_days": len(seen_days),
            "actual": known_mean(month.daily_kwh) * length,
            **{name: getattr(forecast.energy_kwh, name) for name in QUANTILES},
            **{name: kwh * length for name, kwh in zip(BASELINES, daily_kwh, strict=True)},
        }


def _usual_temps_c(device: Device, today: int, first_day: int) -> Floats:
    """Return that month's daily °C in the record's last ten years, or else a spread of normals."""
    if (record := device.climate_source.record) is not None:
        months = record.days.astype("datetime64[D]").astype("datetime64[M]").astype(int)
        before = record.days < today
        recent = months // 12 > months[before].max(initial=0) // 12 - _CLIMATE_YEARS
        if (chosen := before & recent & (months % 12 + 1 == date_of(first_day).month)).any():
            return np.asarray(record.temp_c[chosen])
    climate = device.climate(today)
    days = first_day + np.arange(30)
    return np.ravel(climate.normal_c(days) + np.outer(_SPREAD_Z, climate.daily_sd_c(days)))
