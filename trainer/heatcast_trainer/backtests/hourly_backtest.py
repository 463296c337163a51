"""Forecasts past weeks by the hour, with the code that makes the operator's week."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from heatcast.compose.forecast import compose
from heatcast.compose.inputs import screened
from heatcast.compose.latest_hours import latest_correction, measured_outlook
from heatcast.compose.own_week import Lookup
from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.core.parallel import parallel_map
from heatcast.datasets.reader import Device
from heatcast.forecast.base.calendar import date_of, day_start_s
from heatcast.forecast.daily.pump import Model
from heatcast.forecast.hourly import week
from heatcast.forecast.hourly.correction import corrected, latest_outlook, total_kw
from heatcast_trainer.backtests.backtest import DEVICES_AT_A_TIME, inputs_on
from heatcast_trainer.backtests.scoring import MIN_HISTORY_DAYS
from heatcast_trainer.forecast.adapting import AdaptedModel, adapted_prior
from heatcast_trainer.forecast.cold_prior import fit_priors
from heatcast_trainer.forecast.hourly_training import train_hourly
from heatcast_trainer.forecast.training import TrainedModel

log = logging.getLogger(__name__)

# All pumps of a fleet live through the same days, and a learner can tell the date from the weather.
# So every fourth month is held out in turn, as well as the pumps.
MONTH_GROUPS = 4
_ISSUE_DATES = (1, 16)
_MOST_SILENT_DAYS = 2
_COLUMNS = pl.Schema(
    {
        "device_id": pl.String(),
        "issued": pl.String(),
        "time": pl.Datetime("ms", "UTC"),
        **dict.fromkeys(["mean_kw", "p10_kw", "p90_kw", "actual_kw"], pl.Float32()),
    }
)


@dataclass(frozen=True)
class WeekTest:
    """Holds a model, and the devices and months to test it on."""

    model: Model
    devices: Sequence[Device]
    month_group: int | None = None  # default: all months


def held_out_tests(
    model: TrainedModel | AdaptedModel, training: Sequence[Device], tested: Sequence[Device]
) -> Iterator[WeekTest]:
    """Yield a test for each group of months, with all that a week rests on refitted without it."""
    for group in range(MONTH_GROUPS):
        log.info("holding out the months of group %d of %d", group + 1, MONTH_GROUPS)
        rest = [without_days(each, _in_weeks_of(each.history.days, group)) for each in training]
        rest = [device.screened() for device in rest]
        if isinstance(model, AdaptedModel):
            yield WeekTest(replace(model, prior=adapted_prior(model.start, rest)), tested, group)
            continue
        prior = fit_priors(rest)
        hourly = train_hourly(rest, prior, model.recipe.seed)
        yield WeekTest(replace(model, prior=prior, own_hourly=hourly), tested, group)


def without_days(device: Device, hidden: Flags) -> Device:
    """Return the device with a gap in its energy on the days that are `hidden`."""
    return replace(device, history=device.history.without_energy(hidden))


def issue_weeks(tests: Iterable[WeekTest], known_weather: bool, every_day: bool) -> pl.DataFrame:
    """Return the forecast and the actual kW in a row for each device, issue day and hour."""
    frames = [pl.DataFrame(schema=_COLUMNS)]
    for test in tests:
        pieces = [
            replace(test, devices=test.devices[start : start + DEVICES_AT_A_TIME])
            for start in range(0, len(test.devices), DEVICES_AT_A_TIME)
        ]
        frames += chain(*parallel_map(partial(_weeks, known_weather, every_day), pieces, "weeks"))
    return pl.concat(frames).sort("device_id", "issued", "time")


def issue_days(
    device: Device, every_day: bool = False, month_group: int | None = None
) -> list[int]:
    """Return the 1st and the 16th of each month, or each day, once the device has a past."""
    days = device.history.days[1:]
    if month_group is not None:
        days = days[_in_group(days, month_group)]
    return [day for day in days.tolist() if every_day or date_of(day).day in _ISSUE_DATES]


def _weeks(known_weather: bool, every_day: bool, test: WeekTest) -> list[pl.DataFrame]:
    with threadpool_limits(1):  # the matrices are too small to gain from threads
        return [
            _week(test.model, device, day, known_weather)
            for device in test.devices
            for day in issue_days(device, every_day, test.month_group)
        ]


def _week(model: Model, device: Device, day: int, known_weather: bool) -> pl.DataFrame:
    first_s = day_start_s(day, device.place.zone)
    first_s += -first_s % 3600  # readings are in hours of UTC, wherever midnight falls
    inputs = screened(inputs_on(device, day), model.prior)
    forecast = compose(model, inputs)
    around = device.history.between(day - 5, day + 9)
    outlook = measured_outlook(forecast, around, device.place.zone) if known_weather else None
    corrections = list(filter(None, [latest_correction(forecast, inputs, outlook)]))
    lookup = Lookup(forecast)
    plain, latest = (
        lookup.hours(first_s, weather)[1]
        for weather in (outlook, latest_outlook(corrections, first_s, outlook))
    )
    found = corrected(plain, latest, total_kw(corrections, first_s))
    time_ms = 1000 * (first_s + 3600 * np.arange(week.WEEK_HOURS))
    labels = {"device_id": device.id, "issued": str(date_of(day)), "time": time_ms}
    actual = {"actual_kw": _actual_kw(device, day, first_s)}
    return pl.DataFrame(labels | vars(found) | actual).cast(_COLUMNS)


def _actual_kw(device: Device, today: int, first_s: int) -> Floats:
    """Return the week's measured hours, or NaN if the past is too short or old to judge by."""
    history = device.history
    read = history.days[np.isfinite(history.daily_kwh) & (history.days < today)]
    day, hour = week.local_times(first_s, device.place.zone, week.WEEK_HOURS)
    is_judged = len(read) >= MIN_HISTORY_DAYS and today - read[-1] <= _MOST_SILENT_DAYS
    kw = history.hourly_kw[np.minimum(day, history.end_day - 1) - history.first_day, hour]
    return np.where(is_judged & (day < history.end_day), kw, np.nan)


def _in_group(days: Ints, group: int) -> Flags:
    month = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return np.asarray(month % MONTH_GROUPS == group)


def _in_weeks_of(days: Ints, group: int) -> Flags:
    """Return which days are in the group's months, or are reached by a week from their last day."""
    return _in_group(days, group) | _in_group(days - 6, group)
