"""Draws a fleet: its machines, its houses, and the weather and habits that drive them."""

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.demo.simulator import House, outdoor_temp_c, sunshine, wandering
from heatcast.forecast.base.calendar import winter_angle
from heatcast.forecast.weather.expected import PERSISTENCE_DAYS

# Each row has deviceType, share of the fleet, kW of heat, ground source and lowest modulation.
_MACHINE_TYPES = (
    (19, 0.45, 14, 0, 1.0),
    (11, 0.30, 19, 0, 1.0),
    (7, 0.15, 11, 0, 0.4),
    (23, 0.10, 13, 1, 1.0),
)
# This share of a day's hot water is drawn in each hour.
_HOURLY_WATER_SHARE = 0.01 * np.array(
    [1, 0, 0, 0, 2, 8, 9, 5, 4, 3, 3, 4, 4, 3, 3, 4, 5, 7, 10, 11, 8, 4, 1, 1]
)


class Machines:
    """Holds the machines' parameters, with a value for each device.

    The data shows only `device_type` and `curve_type`.
    """

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        types = np.array(_MACHINE_TYPES)
        kind = types[rng.choice(len(types), count, p=types[:, 1])]

        def about(typical: Floats | float, spread: float) -> Floats:
            return typical * rng.lognormal(0, spread, count)

        self.heat_kw = about(kind[:, 2], 0.06)
        self.loss_kw_per_k = about(self.heat_kw / 58, 0.25)
        self.device_type = kind[:, 0].astype(np.int64)
        self.curve_type = 1 + rng.binomial(8, 0.45, count)
        self.ground_source = kind[:, 3] > 0
        self.lowest_modulation = kind[:, 4]
        self.carnot_share = about(0.40, 0.07)
        # This is the circulation through the load heat exchanger.
        self.water_kw_per_k = about(self.heat_kw / 6, 0.15)
        self.standby_kw = about(0.022, 0.4)
        self.heater_below_c = rng.uniform(-15, -3, count)
        self.disinfects = rng.random(count) < 0.4  # heats its tank electrically once a week
        self.cools = rng.random(count) < 0.15
        self.tank_kwh_per_k = rng.choice([0.23, 0.29, 0.35, 0.46], count)
        self.buffer_kwh_per_k = about(self.heat_kw / 16, 0.3)
        self.hysteresis_k = rng.uniform(1.5, 3.5, count)
        self.mass_kwh_per_k = about(70 * self.loss_kw_per_k, 0.3)
        self.curve_slope = 0.35 + 0.075 * self.curve_type


class Drivers:
    """Holds the weather and the habits that drive the machines. Every array is [hour, device]."""

    def __init__(
        self, houses: list[House], machines: Machines, start_s: Ints, rng: np.random.Generator
    ) -> None:
        hours = len(start_s)
        count = len(houses)

        def each(name: str) -> Floats:
            return np.array([getattr(house, name) for house in houses])

        def habit(memory_days: float) -> Floats:
            return np.repeat(wandering(rng, (hours // 24, count), memory_days), 24, axis=0)

        weather = wandering(rng, (hours, 1 + count), 24 * PERSISTENCE_DAYS)
        anomaly = 0.92 * weather[:, :1] + 0.39 * weather[:, 1:]  # mostly the whole country's
        self.outdoor_c = np.column_stack(
            [outdoor_temp_c(house, start_s, anomaly[:, i]) for i, house in enumerate(houses)]
        )
        self.sunshine = np.column_stack([sunshine(house, start_s, rng) for house in houses])
        brine_c = 7 - 4 * np.cos(winter_angle(start_s / 86400 - 55, 52))[:, None]

        own_hour = (start_s[:, None] // 3600 + rng.integers(-1, 3, count)) % 24
        away = habit(8) > 1.7
        night = (own_hour < 4) | (own_hour >= 22)
        setback_k = np.where(night, rng.choice([0, 0, 1.5, 3], count), 0)
        water_kwh = np.where(away, 0, each("hot_water_kwh_per_day") * _HOURLY_WATER_SHARE[own_hour])
        daily_c = np.repeat(self.outdoor_c.reshape(-1, 24, count).mean(axis=1), 24, axis=0)
        self.source_c = np.where(machines.ground_source, brine_c, self.outdoor_c)
        inner_kw = np.where(away, 0, each("inner_gain_kw"))
        self.gain_kw = inner_kw + each("sun_gain_kw") * self.sunshine
        self.setpoint_c = each("setpoint_c") + 0.8 * habit(60) - setback_k - np.where(away, 4, 0)
        self.tank_setpoint_c = each("hot_water_flow_c") + np.round(2 * habit(120))
        self.water_kwh = water_kwh * np.exp(0.3 * habit(45))  # expected; draws are random
        self.heating_season = daily_c < rng.uniform(12, 18, count) + habit(30)


class Fleet:
    def __init__(self, count: int, start_s: Ints, rng: np.random.Generator) -> None:
        """Draw `count` devices, for the hours in `start_s`, which must make whole days."""
        self.machines = Machines(count, rng)
        self.houses = [
            House(
                latitude=rng.uniform(50.4, 54.1),
                longitude=rng.uniform(15.3, 22.9),
                setpoint_c=rng.normal(21.5, 1),
                inner_gain_kw=rng.uniform(0.3, 0.8),
                sun_gain_kw=rng.uniform(1, 4),
                hot_water_kwh_per_day=9 * rng.lognormal(0, 0.45),
                hot_water_flow_c=rng.uniform(44, 54),
            )
            for _ in range(count)
        ]
        self.drivers = Drivers(self.houses, self.machines, start_s, rng)
