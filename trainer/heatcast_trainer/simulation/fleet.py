"""Draws a fleet: its machines, its houses, and the weather and habits that drive them."""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.demo.simulator import House, outdoor_temp_c, sunshine, wandering
from heatcast.forecast.calendar import winter_angle
from heatcast.forecast.weather import PERSISTENCE_DAYS

# deviceType, share of the fleet, kW of heat, ground source, lowest modulation
_MACHINE_TYPES = (
    (19, 0.45, 14, 0, 1.0),
    (11, 0.30, 19, 0, 1.0),
    (7, 0.15, 11, 0, 0.4),
    (23, 0.10, 13, 1, 1.0),
)
# The share of a day's hot water that is drawn in each hour.
_HOURLY_WATER_SHARE = 0.01 * np.array(
    [1, 0, 0, 0, 2, 8, 9, 5, 4, 3, 3, 4, 4, 3, 3, 4, 5, 7, 10, 11, 8, 4, 1, 1]
)


@dataclass(frozen=True)
class Machines:
    """One value for each device. The data shows only the first two."""

    device_type: Ints
    curve_type: Ints
    heat_kw: Floats
    ground_source: Flags
    lowest_modulation: Floats
    carnot_share: Floats
    water_kw_per_k: Floats  # the circulation through the load heat exchanger
    standby_kw: Floats
    heater_below_c: Floats
    disinfects: Flags  # heats its tank electrically once a week
    cools: Flags
    tank_kwh_per_k: Floats
    buffer_kwh_per_k: Floats
    hysteresis_k: Floats
    loss_kw_per_k: Floats
    mass_kwh_per_k: Floats

    @property
    def curve_slope(self) -> Floats:
        return 0.35 + 0.075 * self.curve_type


@dataclass(frozen=True)
class Drivers:
    """Every array is [hour, device]."""

    outdoor_c: Floats
    source_c: Floats
    sunshine: Floats
    gain_kw: Floats
    setpoint_c: Floats
    tank_setpoint_c: Floats
    water_kwh: Floats  # expected; single draws are random
    heating_season: Flags


@dataclass(frozen=True)
class Fleet:
    houses: list[House]
    machines: Machines
    drivers: Drivers


def draw_fleet(count: int, start_s: Ints, rng: np.random.Generator) -> Fleet:
    """`start_s` holds the hours of whole days."""
    types = np.array(_MACHINE_TYPES)
    kind = types[rng.choice(len(types), count, p=types[:, 1])]

    def about(typical: Floats | float, spread: float) -> Floats:
        return typical * rng.lognormal(0, spread, count)

    heat_kw = about(kind[:, 2], 0.06)
    loss_kw_per_k = about(heat_kw / 58, 0.25)
    machines = Machines(
        device_type=kind[:, 0].astype(np.int64),
        curve_type=1 + rng.binomial(8, 0.45, count),
        heat_kw=heat_kw,
        ground_source=kind[:, 3] > 0,
        lowest_modulation=kind[:, 4],
        carnot_share=about(0.40, 0.07),
        water_kw_per_k=about(heat_kw / 6, 0.15),
        standby_kw=about(0.022, 0.4),
        heater_below_c=rng.uniform(-15, -3, count),
        disinfects=rng.random(count) < 0.4,
        cools=rng.random(count) < 0.15,
        tank_kwh_per_k=rng.choice([0.23, 0.29, 0.35, 0.46], count),
        buffer_kwh_per_k=about(heat_kw / 16, 0.3),
        hysteresis_k=rng.uniform(1.5, 3.5, count),
        loss_kw_per_k=loss_kw_per_k,
        mass_kwh_per_k=about(70 * loss_kw_per_k, 0.3),
    )
    houses = [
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
    return Fleet(houses, machines, _drivers(houses, machines, start_s, rng))


def _drivers(
    houses: list[House], machines: Machines, start_s: Ints, rng: np.random.Generator
) -> Drivers:
    hours = len(start_s)
    count = len(houses)

    def each(name: str) -> Floats:
        return np.array([getattr(house, name) for house in houses])

    def habit(memory_days: float) -> Floats:
        return np.repeat(wandering(rng, (hours // 24, count), memory_days), 24, axis=0)

    weather = wandering(rng, (hours, 1 + count), 24 * PERSISTENCE_DAYS)
    anomaly = 0.92 * weather[:, :1] + 0.39 * weather[:, 1:]  # mostly the whole country's
    outdoor_c = np.column_stack(
        [outdoor_temp_c(house, start_s, anomaly[:, i]) for i, house in enumerate(houses)]
    )
    sun = np.column_stack([sunshine(house, start_s, rng) for house in houses])
    brine_c = 7 - 4 * np.cos(winter_angle(start_s / 86400 - 55, 52))[:, None]

    own_hour = (start_s[:, None] // 3600 + rng.integers(-1, 3, count)) % 24
    away = habit(8) > 1.7
    setback_k = np.where((own_hour < 4) | (own_hour >= 22), rng.choice([0, 0, 1.5, 3], count), 0)
    water_kwh = np.where(away, 0, each("hot_water_kwh_per_day") * _HOURLY_WATER_SHARE[own_hour])
    daily_c = np.repeat(outdoor_c.reshape(-1, 24, count).mean(axis=1), 24, axis=0)
    return Drivers(
        outdoor_c=outdoor_c,
        source_c=np.where(machines.ground_source, brine_c, outdoor_c),
        sunshine=sun,
        gain_kw=np.where(away, 0, each("inner_gain_kw")) + each("sun_gain_kw") * sun,
        setpoint_c=each("setpoint_c") + 0.8 * habit(60) - setback_k - np.where(away, 4, 0),
        tank_setpoint_c=each("hot_water_flow_c") + np.round(2 * habit(120)),
        water_kwh=water_kwh * np.exp(0.3 * habit(45)),
        heating_season=daily_c < rng.uniform(12, 18, count) + habit(30),
    )
