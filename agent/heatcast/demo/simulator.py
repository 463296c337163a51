"""A small physical model of a house with an air-source heat pump, in steps of one hour."""

from dataclasses import dataclass

import numpy as np

from heatcast.forecast.arrays import Floats, Ints
from heatcast.forecast.calendar import winter_angle
from heatcast.forecast.climate import built_in_climate
from heatcast.forecast.weather import PERSISTENCE_DAYS

_KELVIN = 273.15
_HOT_WATER_HOURS = (6, 20)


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


def cop(house: House, flow_c: float, outdoor_c: float) -> float:
    """A share of the Carnot limit, across heat exchangers that each cost 4 K."""
    lift_k = max(flow_c - outdoor_c + 8, 20)
    defrosting = 0.9 if -7 < outdoor_c < 5 else 1
    return defrosting * house.carnot_share * (flow_c + 4 + _KELVIN) / lift_k


def simulate(house: House, first_hour_s: int, hours: int, seed: int) -> Simulation:
    rng = np.random.default_rng(seed)
    start_s = first_hour_s + 3600 * np.arange(hours)
    solar_hour = (start_s / 3600 + house.longitude / 15) % 24
    outdoor_c = _outdoor_c(house, start_s, solar_hour, rng)
    summer = (1 - np.cos(winter_angle(start_s / 86400, house.latitude))) / 2
    clear_sky = np.repeat(rng.uniform(0.2, 1, hours // 24 + 1), 24)[:hours]
    daylight = np.maximum(np.cos(2 * np.pi * (solar_hour - 12) / 24), 0)
    gain_kw = house.inner_gain_kw + house.sun_gain_kw * (0.2 + 0.8 * summer) * clear_sky * daylight
    draws = np.isin(solar_hour.astype(int), _HOT_WATER_HOURS) / len(_HOT_WATER_HOURS)
    water_kwh = house.hot_water_kwh_per_day * draws * rng.lognormal(0, 0.3, hours)
    flow_c = 25 + house.curve_slope * np.maximum(house.setpoint_c - outdoor_c, 0)

    energy_kwh, indoor_c = np.full(hours, house.standby_kw), house.setpoint_c
    for hour in range(hours):
        net_loss_kwh = house.loss_kw_per_k * (indoor_c - outdoor_c[hour]) - gain_kw[hour]
        wanted_kwh = net_loss_kwh + 0.25 * house.mass_kwh_per_k * (house.setpoint_c - indoor_c)
        heat_kwh = max(min(wanted_kwh, house.max_heat_kw - water_kwh[hour]), 0)
        # Above 25 °C, people open the windows.
        indoor_c = min(indoor_c + (heat_kwh - net_loss_kwh) / house.mass_kwh_per_k, 25)
        energy_kwh[hour] += heat_kwh / cop(house, flow_c[hour], outdoor_c[hour])
        energy_kwh[hour] += water_kwh[hour] / cop(house, house.hot_water_flow_c, outdoor_c[hour])
    return Simulation(start_s, energy_kwh, outdoor_c, flow_c)


def _outdoor_c(house: House, start_s: Ints, solar_hour: Floats, rng: np.random.Generator) -> Floats:
    climate, days = built_in_climate(house.latitude, house.longitude), start_s // 86400
    kept = np.exp(-1 / (24 * PERSISTENCE_DAYS))
    anomaly = rng.normal(size=len(start_s))
    for hour in range(1, len(anomaly)):
        anomaly[hour] = kept * anomaly[hour - 1] + np.sqrt(1 - kept**2) * anomaly[hour]
    afternoon_c = 3 * np.cos(2 * np.pi * (solar_hour - 15) / 24)
    return np.asarray(climate.normal_c(days) + climate.daily_sd_c(days) * anomaly + afternoon_c)
