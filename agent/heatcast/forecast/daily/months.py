"""Forecasts twelve months' energy by integrating the load over the weather that may come."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints, quantiles
from heatcast.core.message import LADDER_PERCENTILES
from heatcast.forecast.base.calendar import day_start_s, month_edges
from heatcast.forecast.daily.pump import DailyEnergy, FittedPump, daily_energies
from heatcast.forecast.daily.signature import HEATING_LIMIT_C
from heatcast.forecast.weather.expected import FELT_SHARE
from heatcast.forecast.weather.periods import (
    Periods,
    day_grid,
    joined,
    periods_under,
    single_days,
    weather_ladder,
)

MONTHS = 12


def _z_scores(probabilities: Floats) -> Floats:
    return np.array([NormalDist().inv_cdf(p) for p in probabilities])


_RUNGS_Z = _z_scores(np.array(LADDER_PERCENTILES) / 100)
# Equally likely outcomes stand in for a distribution, so no random numbers are needed. An odd
# count has one at the median. More would reach further into the tails, at more cost.
_OUTCOMES_Z = _z_scores((np.arange(25) + 0.5) / 25)
# These weights, [rung, outcome], interpolate a ladder onto equally likely weather outcomes.
RUNGS_TO_OUTCOMES = np.array(
    [np.interp(_OUTCOMES_Z, _RUNGS_Z, row) for row in np.eye(len(_RUNGS_Z))]
)


# The signature's bend is rounded, so the line is drawn through points this far from it.
_CLEAR_OF_THE_LIMIT_C = 5


@dataclass(frozen=True)
class Reasons:
    """Holds a straight line that sums up a pump's daily kWh against temperature."""

    base_kwh_per_day: float
    kwh_per_degree_day: float
    heating_limit_c: float


@dataclass(frozen=True)
class Months:
    """Holds the forecast as arrays with a row for each month. Energies include what is measured."""

    edge_days: Ints  # one more than there are months
    edges_s: Ints
    mean_kwh: Floats
    quantiles_kwh: Floats  # [month, (p10, p50, p90)]
    ladder_kwh: Floats  # [month, rung]: the mean under that weather
    own_sd_kwh: Floats  # what is left uncertain once the weather is known
    measured_kwh: Floats
    estimated_kwh: Floats
    temp_c: Floats
    reasons: Reasons  # They come from the same run of the model.


@dataclass(frozen=True)
class Estimated:
    """Says how far a history rests on a virtual meter, whose error does not average out."""

    share: float = 0.0  # of its hours
    this_month_kwh: float = 0.0
    relative_error: float = 0.0


_MEASURED = Estimated()


def forecast_months(pump: FittedPump, zone: ZoneInfo, estimated: Estimated = _MEASURED) -> Months:
    """Return one pump's twelve months, as `months_of_pumps` does."""
    return months_of_pumps([pump], [zone], [estimated])[0]


def months_of_pumps(
    pumps: Sequence[FittedPump],
    zones: Sequence[ZoneInfo],
    estimated: Sequence[Estimated],
    count: int = MONTHS,
) -> list[Months]:
    """Forecast `count` months from this one, over every pairing of weather and own error."""
    asked = [
        _open_months(pump, _calendar(pump.state.today, zone, count))
        for pump, zone in zip(pumps, zones, strict=True)
    ]
    loads = daily_energies(pumps, [each.periods for each in asked])
    return list(map(_months, asked, loads, estimated))


class _Calendar(NamedTuple):
    edge_days: Ints
    edges_s: Ints
    length_h: Floats
    days: Ints  # [month, day]
    in_month: Flags


@lru_cache(maxsize=64)
def _calendar(today: int, zone: ZoneInfo, count: int) -> _Calendar:
    edge_days = month_edges(today, 0, count)
    edges_s = np.array([day_start_s(day, zone) for day in edge_days.tolist()])
    days = day_grid(edge_days[:-1])
    return _Calendar(edge_days, edges_s, np.diff(edges_s) / 3600, days, days < edge_days[1:, None])


class _OpenMonths(NamedTuple):
    """Holds what is known of the months, and the periods that the model is asked for."""

    calendar: _Calendar
    measured_kwh: Floats
    open_days: Floats
    temp_c: Floats
    periods: Periods  # each month's rungs, and then the two ends of the reasons' line
    winter_c: float  # at the cold end of that line


def _open_months(pump: FittedPump, calendar: _Calendar) -> _OpenMonths:
    history, weather = pump.history, pump.weather
    *_, length_h, days, in_month = calendar
    # The model fills in all that is not measured: the future, and this month's gaps.
    measured_kwh = (history.on(days, history.measured_kwh, 0) * in_month).sum(axis=1)
    covered_h = np.vecdot(history.on(days, history.covered_h, 0), in_month)
    open_days = np.maximum(length_h - covered_h, 0) / 24
    open_share = 1 - history.on(days, history.covered_h / history.length_h, 0)
    months = periods_under(weather, days, np.maximum(open_share, 1e-9) * in_month)
    ends, winter_c = _ends_of_the_line(pump)
    periods = joined(weather_ladder(months, weather.offset_sd_c, _RUNGS_Z), ends)
    daily_c = weather.temp_c.take(days - weather.first_day, mode="clip")
    temp_c = (daily_c * in_month).sum(axis=1) / in_month.sum(axis=1)
    return _OpenMonths(calendar, measured_kwh, open_days, temp_c, periods, winter_c)


def _months(asked: _OpenMonths, load: DailyEnergy, estimated: Estimated) -> Months:
    calendar, measured_kwh, open_days, temp_c, _, winter_c = asked
    count = len(open_days)
    daily_kwh = load.at(_OUTCOMES_Z)[:-2].reshape(count, len(_RUNGS_Z), -1)
    open_kwh = open_days[:, None, None] * daily_kwh
    by_rung: Floats = measured_kwh[:, None, None] + open_kwh
    estimated_kwh = np.zeros(count)
    estimated_kwh[0] = estimated.this_month_kwh
    if estimated.share:
        unmetered_kwh = estimated_kwh[:, None, None] + estimated.share * open_kwh
        by_rung = _widened(by_rung, unmetered_kwh, estimated.relative_error)
    outcomes = (RUNGS_TO_OUTCOMES.T @ by_rung).reshape(count, -1)  # [month, weather * own]
    ladder_kwh = by_rung.mean(axis=2)
    own_kwh = (RUNGS_TO_OUTCOMES.T @ (by_rung - ladder_kwh[..., None])).reshape(count, -1)
    return Months(
        edge_days=calendar.edge_days,
        edges_s=calendar.edges_s,
        mean_kwh=outcomes.mean(axis=1),
        quantiles_kwh=quantiles(outcomes, [0.1, 0.5, 0.9]).T,
        ladder_kwh=ladder_kwh,
        own_sd_kwh=np.sqrt(np.vecdot(own_kwh, own_kwh) / own_kwh.shape[1]),
        measured_kwh=np.maximum(measured_kwh - estimated_kwh, 0),
        estimated_kwh=estimated_kwh,
        temp_c=temp_c,
        reasons=_line(load.median_kwh[-2:], winter_c),
    )


def _widened(kwh: Floats, unmetered_kwh: Floats, relative_error: float) -> Floats:
    """Cross the outcomes on the last axis with those of an independent error, keeping the mean."""
    factors = np.exp(relative_error * _OUTCOMES_Z)
    crossed = kwh[..., None] + unmetered_kwh[..., None] * (factors / factors.mean() - 1)
    return np.asarray(np.maximum(crossed, 0).reshape(*kwh.shape[:-1], -1))


def _ends_of_the_line(pump: FittedPump) -> tuple[Periods, float]:
    """Return a warm day in high summer and a normal one in midwinter, and the latter's °C."""
    normal_c = pump.year_c
    ends = np.array([normal_c.argmax(), normal_c.argmin()])
    winter_c = min(normal_c[ends[1]], HEATING_LIMIT_C - _CLEAR_OF_THE_LIMIT_C)
    temp_c = np.array([HEATING_LIMIT_C + _CLEAR_OF_THE_LIMIT_C, winter_c])
    felt_c = normal_c[ends] + FELT_SHARE * (temp_c - normal_c[ends])
    return single_days(pump.state.today + ends, felt_c), winter_c


def _line(ends_kwh: Floats, winter_c: float) -> Reasons:
    summer_kwh, winter_kwh = np.maximum(ends_kwh, 0).tolist()
    slope = max(winter_kwh - summer_kwh, 0) / (HEATING_LIMIT_C - winter_c)
    return Reasons(summer_kwh, float(slope), HEATING_LIMIT_C)
