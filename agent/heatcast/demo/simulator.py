"""Simulates a house with an air-source heat pump, in steps of one hour.

The numbers are plausible round values. They were not fitted to any real house.
"""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.forecast.base.calendar import winter_angle
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.forecast.weather.expected import PERSISTENCE_DAYS

_KELVIN = 273.15


@dataclass(frozen=True)
class House:
    latitude: float = 52.2
    longitude: float = 21.0
    loss_kw_per_k: float = 0.18
    mass_kwh_per_k: float = 12.0
    setpoint_c: float = 21.0
    inner_gain_kw: float = 0.4
    sun_gain_kw: float = 1.8  # at noon in summer
    curve_slope: float = 0.6  # kelvin of flow temperature for each kelvin of cold
    hot_water_kwh_per_day: float = 8.0
    hot_water_hours: tuple[int, ...] = (6, 20)
    hot_water_flow_c: float = 55.0
    max_heat_kw: float = 9.0
    carnot_share: float = 0.45
    standby_kw: float = 0.02


@dataclass(frozen=True)
class Simulation:
    start_s: Ints
    energy_kwh: Floats
    outdoor_c: Floats
    flow_c: Floats


def cop(carnot_share: Floats | float, flow_c: Floats | float, source_c: Floats) -> Floats:
    """Return the coefficient of performance, which is heat over electricity.

    It is a share of the Carnot limit, with 4 K lost in each heat exchanger.
    """
    lift_k = np.maximum(flow_c - source_c + 8, 20)
    defrosting = np.where((source_c > -7) & (source_c < 5), 0.9, 1)
    return np.asarray(defrosting * carnot_share * (flow_c + 4 + _KELVIN) / lift_k)


def simulate(house: House, first_hour_s: int, hours: int, seed: int) -> Simulation:
    """Return the house's electricity in kWh and its temperatures, for each of so many hours."""
    rng = np.random.default_rng(seed)
    start_s = first_hour_s + 3600 * np.arange(hours)
    outdoor_c = outdoor_temp_c(house, start_s, wandering(rng, (hours,), 24 * PERSISTENCE_DAYS))
    gain_kw = house.inner_gain_kw + house.sun_gain_kw * sunshine(house, start_s, rng)
    draws = np.isin(_solar_hour(house, start_s).astype(int), house.hot_water_hours)
    water_kwh = house.hot_water_kwh_per_day * draws / len(house.hot_water_hours)
    water_kwh *= rng.lognormal(0, 0.3, hours)
    flow_c = 25 + house.curve_slope * np.maximum(house.setpoint_c - outdoor_c, 0)

    heat_kwh = np.zeros(hours)
    indoor_c = house.setpoint_c
    for hour in range(hours):
        net_loss_kwh = house.loss_kw_per_k * (indoor_c - outdoor_c[hour]) - gain_kw[hour]
        # Each hour, the controller closes a quarter of the gap to the setpoint.
        wanted_kwh = net_loss_kwh + 0.25 * house.mass_kwh_per_k * (house.setpoint_c - indoor_c)
        heat_kwh[hour] = max(min(wanted_kwh, house.max_heat_kw - water_kwh[hour]), 0)
        # Above 25 °C, people open the windows.
        indoor_c = min(indoor_c + (heat_kwh[hour] - net_loss_kwh) / house.mass_kwh_per_k, 25)
    energy_kwh = house.standby_kw + heat_kwh / cop(house.carnot_share, flow_c, outdoor_c)
    energy_kwh += water_kwh / cop(house.carnot_share, house.hot_water_flow_c, outdoor_c)
    return Simulation(start_s, energy_kwh, outdoor_c, flow_c)


def wandering(rng: np.random.Generator, shape: tuple[int, ...], memory_steps: float) -> Floats:
    """Return standard normal values that persist along the first axis."""
    kept = np.exp(-1 / memory_steps)
    values = rng.normal(size=shape)
    for step in range(1, len(values)):
        values[step] = kept * values[step - 1] + np.sqrt(1 - kept**2) * values[step]
    return values


def outdoor_temp_c(house: House, start_s: Ints, anomaly: Floats) -> Floats:
    """Return the outdoor °C: the normal, plus `anomaly` sds, plus a wave that peaks at 15:00."""
    climate = built_in_climate(house.latitude, house.longitude)
    days = start_s // 86400
    afternoon_c = 3 * np.cos(2 * np.pi * (_solar_hour(house, start_s) - 15) / 24)
    return np.asarray(climate.normal_c(days) + climate.daily_sd_c(days) * anomaly + afternoon_c)


def sunshine(house: House, start_s: Ints, rng: np.random.Generator) -> Floats:
    """Return each hour's sunshine, as a share of that at a clear summer noon."""
    summer = (1 - np.cos(winter_angle(start_s / 86400, house.latitude))) / 2
    clear_sky = np.repeat(rng.uniform(0.2, 1, len(start_s) // 24 + 1), 24)[: len(start_s)]
    daylight = np.maximum(np.cos(2 * np.pi * (_solar_hour(house, start_s) - 12) / 24), 0)
    return np.asarray((0.2 + 0.8 * summer) * clear_sky * daylight)


def _solar_hour(house: House, start_s: Ints) -> Floats:
    return np.asarray((start_s / 3600 + house.longitude / 15) % 24)
