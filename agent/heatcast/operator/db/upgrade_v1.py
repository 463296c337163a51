"""Estimates load by temperature and hour for a stored forecast of version 0.1, which has none.

Its own straight line gives each day's energy, and the shipped model's typical pump the shape.
"""

import numpy as np

from heatcast.bundles.unknown_pump import unknown_pump
from heatcast.core.arrays import Floats
from heatcast.core.message import MAX_KW, DesignTemp, Forecast, Response, SiteTemps
from heatcast.forecast.daily.prior import ColdPrior
from heatcast.forecast.daily.signature import lift_factor
from heatcast.forecast.hourly.extremes import MONTH_EXTREME_SDS
from heatcast.forecast.hourly.features import COOLING_WAVE, at_level
from heatcast.forecast.hourly.loads import TEMPS_C, Loads
from heatcast.forecast.weather.climate import COLD, HOT
from heatcast.forecast.weather.design import EXTREME_Z, LOG_SPREAD_SD

_COOLING_FROM_C = 18  # a month's mean; some of its days are then above the signature's limit
_STRAIGHT_DOWN_TO_C = -2  # Below the coldest months, the line bends as an air-source pump's does.
_LEAST_DAY_SD = 0.15  # as a share of a day's energy, which is less sure than a month's


def estimated_response(forecast: Forecast) -> Response:
    """Return an estimate of the response that a forecast of version 0.1 lacks."""
    typical = unknown_pump()
    months = forecast.months
    line = forecast.reasons
    base_kw = min(line.base_kwh_per_day / 24, MAX_KW)
    slope_kw = min(line.kwh_per_degree_day / 24, MAX_KW)
    heating_kw = slope_kw * np.clip(line.heating_limit_c - TEMPS_C, 0, 100)
    heating_kw *= lift_factor(
        np.minimum(TEMPS_C - _STRAIGHT_DOWN_TO_C, 0), ColdPrior.losses_per_c[0]
    )
    month_c = np.clip([month.assumed_temp_c for month in months], TEMPS_C[0], TEMPS_C[-1])
    month_kw = np.minimum([month.mean_kw for month in months], MAX_KW)
    warmth_c = np.maximum(month_c - _COOLING_FROM_C, 0)
    cooling_slope_kw = max(warmth_c @ (month_kw - base_kw), 0) / (warmth_c @ warmth_c + 1)
    cooling_kw = cooling_slope_kw * np.maximum(TEMPS_C - _COOLING_FROM_C, 0)
    day_kw = base_kw + heating_kw + cooling_kw

    typical_kw = typical.day_kw(TEMPS_C).mean(axis=1)
    size = month_kw.max() / np.interp(0, TEMPS_C, typical_kw)
    usual_shape = 1 + np.outer(cooling_kw > 0, COOLING_WAVE)[:, None]
    kw = at_level(
        size * typical.kw, size * typical_kw[:, None, None], day_kw[:, None, None], usual_shape
    )
    busiest = max(months[1:], key=lambda month: month.energy_kwh.mean)
    relative_sd = min(busiest.own_sd_kwh / (busiest.energy_kwh.mean + 1), 1)
    loads = Loads.of_pumps(
        kw=kw,
        hour_sd_kw=size * typical.hour_sd_kw,
        day_sd_kw=np.hypot(relative_sd, _LEAST_DAY_SD) * day_kw,
        extrapolation_sd_kw=typical.extrapolation_sd_kw * heating_kw / np.maximum(typical_kw, 0.1),
        top_kw=kw.max(axis=(1, 2)) + size * typical.single_pump_excess_kw,
        rebound_kw=np.zeros_like(day_kw),
        top_p90_kw=kw.max(axis=(1, 2)) + size * typical.single_pump_p90_excess_kw,
        nameplate_kw=np.full_like(day_kw, MAX_KW),
    )
    return loads.as_response(own_shape=False, site=_site(forecast, month_c))


def _site(forecast: Forecast, month_c: Floats) -> SiteTemps:
    """Return an estimate of the site's temperatures, from the forecast's months and profiles.

    The distance between the two profiles' temperatures tells how much the winters vary.
    """
    profiles = forecast.profiles
    normal_c, cold_c = np.clip(
        [profiles.normal.temp_c, profiles.design_cold.temp_c], -60, 45
    ).tolist()
    winter_sd_c = max((normal_c - cold_c) / EXTREME_Z[COLD], 1)
    summer_sd_c = min(0.75 * winter_sd_c, 3.5)  # as in the built-in climate
    sd_c = np.interp(month_c, [month_c.min(), month_c.max()], [winter_sd_c, summer_sd_c])
    log_spread_sd = LOG_SPREAD_SD[forecast.basis.climate]
    hot_reach_c = EXTREME_Z[HOT] * summer_sd_c
    return SiteTemps(
        timezone="",
        design_cold=DesignTemp(cold_c, log_spread_sd * EXTREME_Z[COLD] * winter_sd_c, "guess"),
        design_hot=DesignTemp(
            float(month_c.max()) + hot_reach_c, log_spread_sd * hot_reach_c, "guess"
        ),
        normal_c=month_c.tolist(),
        sd_c=sd_c.tolist(),
        low_c=(month_c - MONTH_EXTREME_SDS * sd_c).tolist(),
        high_c=(month_c + MONTH_EXTREME_SDS * sd_c).tolist(),
    )
