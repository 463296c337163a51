"""Issues forecasts on the first of each past month, with the agent's own code."""

import csv
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from heatcast.compose.forecast import compose
from heatcast.compose.inputs import Inputs, Past
from heatcast.core.errors import InputFileError
from heatcast.core.message import Month
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import Device
from heatcast.forecast.base.calendar import date_of, day_start_s, month_edges
from heatcast.forecast.daily.pump import Model
from heatcast_trainer.forecast.adapting import AdaptedModel
from heatcast_trainer.forecast.training import MIN_DEVICES, Recipe, TrainedModel, train_monthly
from heatcast_trainer.learners.base import Budget

log = logging.getLogger(__name__)

FOLDS = 4  # More folds train on more devices each, and take longer.
DEVICES_AT_A_TIME = 8  # The model is sent with each piece of work, so a piece is several devices.

Fold = tuple[Model, list[Device]]  # a model, and the devices to test it on


@dataclass(frozen=True)
class Issue:
    """Holds the forecast that one device got on one day."""

    device: Device
    day: int
    months: list[Month]


def issue_days(device: Device) -> list[int]:
    """Return the first day of each month that begins within the device's history."""
    history = device.history
    firsts = month_edges(history.first_day, 1, len(history.length_h) // 28)
    return [day for day in firsts.tolist() if day < history.end_day]


def inputs_on(device: Device, day: int, known_weather: bool = False) -> Inputs:
    """Return a gateway's inputs at the start of `day`, less those that only its message needs."""
    return Inputs(
        pump_id=device.id,
        place=device.place,
        issued_s=day_start_s(day, device.place.zone),
        past=Past(device.history.between(device.history.first_day, day), last_reading_s=None),
        climate=device.climate(day),
        known_future=device.history if known_weather else None,
        whole_feeder=device.whole_feeder,
    )


def issue_all(model: Model, devices: Sequence[Device], known_weather: bool) -> list[Issue]:
    """Forecast each device from each of its issue days."""
    groups = [devices[i : i + DEVICES_AT_A_TIME] for i in range(0, len(devices), DEVICES_AT_A_TIME)]
    found = parallel_map(partial(_months_of, model, known_weather), groups, "forecasts")
    issues = ((device, day) for device in devices for day in issue_days(device))
    return [Issue(*issue, months) for issue, months in zip(issues, chain(*found), strict=True)]


def _months_of(model: Model, known_weather: bool, devices: Sequence[Device]) -> list[list[Month]]:
    with threadpool_limits(1):  # The matrices are too small to gain from threads.
        return [
            compose(model, inputs_on(device, day, known_weather)).months
            for device in devices
            for day in issue_days(device)
        ]


def split_by_device(
    devices: Sequence[Device], also: Sequence[Device], seed: int
) -> Iterator[tuple[list[Device], list[Device]]]:
    """Yield each fold's training and test devices."""
    if len(devices) + len(also) < 2 * MIN_DEVICES:
        raise InputFileError(
            f"scoring out of fold needs {2 * MIN_DEVICES} devices; give --model or --also-train"
        )
    order = np.random.default_rng(seed).permutation(len(devices))
    for fold in range(min(FOLDS, len(devices))):
        tested = [devices[index] for index in sorted(order[fold::FOLDS])]
        tested_ids = {device.id for device in tested}
        yield [device for device in (*devices, *also) if device.id not in tested_ids], tested


def fold_models(
    devices: Sequence[Device], also: Sequence[Device], recipe: Recipe, budget: Budget
) -> Iterator[tuple[TrainedModel | AdaptedModel, list[Device], list[Device]]]:
    """Yield each fold's monthly model, with the devices that it has seen and those it has not."""
    folds = list(split_by_device(devices, also, recipe.seed))
    for done, (training, tested) in enumerate(folds):
        log.info("fold %d of %d", done + 1, len(folds))
        share = budget.share(1 / (len(folds) - done))
        yield train_monthly(training, recipe, share), training, tested


def write_forecasts(issues: Sequence[Issue], path: Path) -> None:
    """Write a CSV file with a row for each device, issue day and forecast month."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["device_id", "issued", "month", "p10_kwh", "p50_kwh", "p90_kwh", "mean_kwh"]
        )
        for issue in sorted(issues, key=lambda issue: (issue.device.id, issue.day)):
            for month in issue.months:
                energy = month.energy_kwh
                kwh = (
                    f"{value:.2f}" for value in (energy.p10, energy.p50, energy.p90, energy.mean)
                )
                writer.writerow([issue.device.id, date_of(issue.day), month.month, *kwh])
