"""Measures a virtual meter's monthly error, on months after those that it learned from."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from heatcast.core.arrays import Flags, Floats
from heatcast_trainer.learners.base import Budget, Learner
from heatcast_trainer.virtual_meter.examples import Examples

_MAX_HOURS = 500_000  # This bounds the time, whatever the fleet's size.
_SD_PER_MAE = 1.25  # for a normal distribution
# A few devices prove little, so the error starts from this guess, with the weight of one device.
_ASSUMED_ERROR = 0.3


@dataclass(frozen=True)
class Gains:
    """Holds measured over predicted load, which turns an hour's median into a mean."""

    fleet: float
    by_device: Floats


@dataclass(frozen=True)
class Validation:
    split_day: int
    device_months: int
    mean_load: float
    monthly_mae: float
    known_device_error: float
    new_device_error: float


def validate(
    learner: Learner, examples: Examples, split_day: int, gains: Gains, new: Flags, budget: Budget
) -> Validation:
    """Return the monthly errors from `split_day` on. `new` flags the devices that were not seen."""
    later = np.flatnonzero(examples.start_s >= 86400 * split_day)
    hours = 0
    found: list[tuple[float, ...]] = []
    by_device = np.split(later, np.flatnonzero(np.diff(examples.device[later])) + 1)
    for rows in by_device:
        if found and (hours > _MAX_HOURS or not budget.left_s):
            break
        hours += len(rows)
        month = examples.start_s[rows].astype("datetime64[s]").astype("datetime64[M]")
        predicted = np.maximum(learner.predict(examples.features[rows]), 0)
        for each in np.unique(month):
            own = np.where(month == each, examples.readings[rows], 0)
            means = (np.average(values, weights=own) for values in (predicted, examples.load[rows]))
            found.append((int(examples.device[rows[0]]), *map(float, means)))
    months = pl.DataFrame(found, ["device", "predicted", "load"], orient="row")
    device, predicted, load = (column.to_numpy() for column in months)
    own_miss = np.abs(gains.by_device[device] * predicted - load)
    fleet_miss = np.abs(gains.fleet * predicted - load)

    def error(miss: Floats, chosen: Flags) -> float:
        count = len(np.unique(device[chosen]))
        measured = _SD_PER_MAE * miss[chosen].sum() / max(load[chosen].sum(), 1e-9)
        return float(min((count * measured + _ASSUMED_ERROR) / (count + 1), 1))

    known_error = error(own_miss, np.ones(len(device), dtype=bool))
    return Validation(
        split_day=split_day,
        device_months=len(months),
        mean_load=float(load.mean()),
        monthly_mae=float(own_miss.mean()),
        known_device_error=known_error,
        new_device_error=max(error(fleet_miss, new[device]), known_error),
    )
