"""Rounds predictions into a message's months, profiles and response."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from heatcast.compose.prediction import Prediction
from heatcast.core import message
from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats, stacked
from heatcast.core.timestamps import iso
from heatcast.forecast.base.calendar import month_after, month_name
from heatcast.forecast.hourly.extremes import Extremes
from heatcast.forecast.hourly.loads import Loads
from heatcast.forecast.hourly.peaks import Peaks


def planned_loads(pumps: Sequence[Prediction]) -> Loads:
    """Return the loads that peaks are planned with, in a row for each pump."""
    return stacked([pump.loads for pump in pumps]).with_rebound()


def months(pumps: Sequence[Prediction], planned: Loads) -> list[list[message.Month]]:
    """Return each pump's months."""

    def of_months(name: str) -> Floats:
        return np.array([getattr(pump.months, name) for pump in pumps])

    low_c, high_c, days = np.array(
        [(pump.temps.low_c, pump.temps.high_c, pump.temps.days) for pump in pumps]
    ).swapaxes(0, 1)
    mean_kwh = of_months("mean_kwh")
    mean_kw = mean_kwh / (np.diff(of_months("edges_s")) / HOUR_S)
    coldest_day_kw = np.maximum(planned.day_kw(low_c).mean(axis=-1), mean_kw)
    peak_kw = Peaks.of(planned).of_months(low_c, high_c, days)
    peak_kw[:, 0] = np.maximum(peak_kw[:, 0], list(map(_peak_so_far_kw, pumps)))
    energies_kwh = _listed(np.dstack([mean_kwh, of_months("quantiles_kwh")]))
    # The order is that of a month's fields.
    columns = zip(
        energies_kwh,
        _listed(mean_kw, 3),
        _listed(np.maximum(peak_kw, coldest_day_kw), 3),
        _listed(of_months("measured_kwh")),
        _listed(of_months("temp_c"), 1),
        _listed(of_months("ladder_kwh")),
        _listed(of_months("own_sd_kwh")),
        _listed(of_months("estimated_kwh")),
        _listed(coldest_day_kw, 3),
        strict=True,
    )
    found = []
    for pump, own in zip(pumps, columns, strict=True):
        dates = _dates(int(pump.months.edge_days[0]), tuple(pump.months.edges_s.tolist()))
        rows = zip(dates, *own, strict=True)
        found.append(
            [
                message.Month(name, start, end, message.Energy(*kwh), *rest)
                for (name, start, end), kwh, *rest in rows
            ]
        )
    return found


@lru_cache(maxsize=256)  # A fleet has few calendars.
def _dates(first_day: int, edges_s: tuple[int, ...]) -> list[tuple[str, str, str]]:
    """Return the name, start and end of each month."""
    spans = enumerate(pairwise(map(iso, edges_s)))
    return [(month_after(month_name(first_day), number), *span) for number, span in spans]


def _peak_so_far_kw(pump: Prediction) -> float:
    history = pump.fitted.history
    so_far_kw = history.hourly_kw[max(pump.months.edge_days[0] - history.first_day, 0) :]
    return float(np.fmax.reduce(so_far_kw, axis=None, initial=-np.inf))


def profiles(pumps: Sequence[Prediction], planned: Loads) -> list[message.Profiles]:
    """Return each pump's normal winter's day, and its design day."""
    winters = [pump.temps.winter for pump in pumps]
    normal = _profiles(pumps, planned, [each.normal_c for each in winters])
    design = _profiles(pumps, planned.on_clear_days(), [each.design.temp_c for each in winters])
    return list(map(message.Profiles, normal, design))


def _profiles(
    pumps: Sequence[Prediction], loads: Loads, temps_c: list[float]
) -> list[message.Profile]:
    all_kw = _listed(np.maximum(loads.day_kw(np.array(temps_c)[:, None])[:, 0], 0), 3)
    found = []
    for pump, temp_c, kw in zip(pumps, temps_c, all_kw, strict=True):
        history = pump.fitted.history
        seen_c = history.temp_c[~np.isnan(history.daily_kwh + history.temp_c)]
        beyond = bool(temp_c + pump.fitted.weather.sensor_bias_c < seen_c.min(initial=np.inf))
        found.append(message.Profile(temp_c=rounded(temp_c, 1), kw=kw, beyond_history=beyond))
    return found


def response(pump: Prediction) -> message.Response:
    """Return a pump's loads, with its site's temperatures."""
    loads, site = pump.loads, _site_temps(pump.inputs.place.timezone, pump.temps)
    _check_finite(sum(kw.sum() for name, kw in vars(loads).items() if name != "nameplate_kw"))
    if pump.inputs.whole_feeder:
        return loads.as_whole_feeder_response(pump.own_shape, site)
    return loads.as_response(pump.own_shape, site)


def _site_temps(timezone: str, temps: Extremes) -> message.SiteTemps:
    cold, hot = temps.winter.design.rounded(), temps.summer.design.rounded()
    by_month_c = np.round([temps.normal_c, temps.sd_c, temps.low_c, temps.high_c], 1)
    return message.SiteTemps(timezone, cold, hot, *by_month_c.tolist())


def rounded(value: float, decimals: int = 2) -> float:
    _check_finite(value)
    return round(float(value), decimals)


def _listed(values: Floats, decimals: int = 2) -> list[Any]:
    _check_finite(values.sum())
    return list(values.astype(float).round(decimals).tolist())


def _check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ArithmeticError("the model gave a value that is not a number")
