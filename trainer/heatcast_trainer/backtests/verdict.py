"""Judges whether a model is better than another, on months, weeks and peaks together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from heatcast_trainer.backtests import scoring

Verdict = Literal["better", "no different", "worse"]
# Click takes 1 for errors and 2 for wrong usage.
EXIT_CODES: dict[Verdict, int] = {"better": 0, "no different": 3, "worse": 4}
LEAST_DEVICES = 8  # Resampling fewer gives intervals that are far too narrow.

_RESAMPLES = 2000
# Each of the three scores gets a third of the usual 5% chance to mislead.
_INTERVAL = (0.05 / 6, 1 - 0.05 / 6)
_LEAST_CHANGE = 0.01  # A smaller one is not worth an update, however certain it is.
_LEAST_INSIDE = 0.7  # A range of p10 to p90 that holds fewer months would mislead a planner.


@dataclass(frozen=True)
class Score:
    """Holds two models' loss on the same cases, as a share of the actual load."""

    title: str
    devices: int
    loss: float
    other_loss: float
    low: float  # These two bound the relative change, where below zero is better.
    high: float

    @property
    def verdict(self) -> Verdict:
        change = self.loss - self.other_loss
        if self.devices < LEAST_DEVICES or abs(change) <= _LEAST_CHANGE * self.other_loss:
            return "no different"
        return "better" if self.high < 0 else "worse" if self.low > 0 else "no different"


def scores(months: pl.DataFrame, hours: pl.DataFrame, peaks: pl.DataFrame) -> list[Score]:
    """Return the scores that have cases. Each table has the other model's columns `against_...`."""

    def both(loss: str, columns: dict[str, float], actual: str) -> dict[str, pl.Expr]:
        def mean_loss(prefix: str) -> pl.Expr:
            misses = {level: pl.col(actual) - pl.col(prefix + n) for n, level in columns.items()}
            if loss == "squared":
                return misses[0.5] ** 2
            return pl.mean_horizontal(
                m * (level - (m < 0).cast(int)) for level, m in misses.items()
            )

        return {"ours": mean_loss(""), "theirs": mean_loss("against_"), "actual": pl.col(actual)}

    by_device = pl.all().sum()
    monthly = months.select("device", **both("pinball", scoring.QUANTILES, "actual"))
    hourly = hours.drop_nans("actual_kw").select(
        device="device_id", hours=1, **both("squared", {"mean_kw": 0.5}, "actual_kw")
    )
    # A pump's week is scored by its root mean square error, since its hours are on or off.
    hourly = hourly.group_by("device").agg(by_device)
    hourly = hourly.with_columns((pl.col("ours", "theirs") * pl.col("hours")).sqrt())
    alone = pl.concat_list("device").alias("devices")
    tables = {
        "Months, pinball loss": monthly.group_by("device").agg(by_device).with_columns(alone),
        "The week, RMSE": hourly.with_columns(alone),
        "Feeders' peaks, pinball loss": peaks.select(
            "devices", **both("pinball", {"likely_kw": 0.5, "p90_kw": 0.9}, "actual_kw")
        ),
    }
    return [_score(title, rows) for title, rows in tables.items() if rows["actual"].sum() > 0]


def _score(title: str, rows: pl.DataFrame) -> Score:
    """Return the score of cases that each rest on some `devices`, which are resampled.

    A case's weight changes by as much as its devices' counts do together. To first order, that
    gives feeders the variance that drawing their pumps anew would.
    """
    columns = pl.col("ours", "theirs")
    total = rows.select(columns.sum()).to_numpy()[0]
    of_devices = rows.explode("devices").group_by("devices").agg(columns.sum()).sort("devices")
    own = of_devices.select(columns).to_numpy()
    rng, count = np.random.default_rng(0), len(own)
    drawn = np.array([own[rng.integers(count, size=count)].sum(axis=0) for _ in range(_RESAMPLES)])
    # Only the difference is resampled, since a feeder's weight may fall below zero.
    ratio = total[0] / max(total[1], 1e-9)
    spread = (drawn - own.sum(axis=0)) @ [1, -ratio] / max(total[1], 1e-9)
    low, high = (ratio - 1 + np.quantile(spread, _INTERVAL)).tolist()
    loss, other_loss = (total / rows["actual"].sum()).tolist()
    return Score(title, count, loss, other_loss, low, high)


def cells(found: Sequence[Score], name: str, other_name: str) -> list[list[str]]:
    """Return the scores as a table of text, with its titles in the first row and column."""
    rows = [["", "devices", name, other_name, "change", "interval", ""]]
    for each in found:
        losses = f"{each.loss:.2%}", f"{each.other_loss:.2%}"
        change = f"{each.loss / each.other_loss - 1:+.1%}" if each.other_loss else "-"
        interval = f"{each.low:+.1%} to {each.high:+.1%}"
        remark: str = each.verdict
        if each.devices < LEAST_DEVICES:
            interval, remark = "-", "too few devices"
        rows.append([each.title, f"{each.devices:,}", *losses, change, interval, remark])
    return rows


def overall(found: Sequence[Score], months: pl.DataFrame) -> tuple[Verdict, str]:
    """Return the verdict and its reason. One worse score outweighs any better ones."""
    verdict: Verdict
    for verdict in ("worse", "better"):
        titles = [each.title.split(",")[0].lower() for each in found if each.verdict == verdict]
        if not titles:
            continue
        inside, other = scoring.coverage(months), scoring.coverage(scoring.of_other_bundle(months))
        if verdict == "better" and inside < min(_LEAST_INSIDE, other):
            return "no different", f"it errs less, but only {inside:.0%} of months are in its range"
        return verdict, f"on {' and '.join(titles)}"
    return "no different", "no score has changed by more than chance and 1%"
