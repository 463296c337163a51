"""Steps every device's heat pump, buffer, tank and house through five minutes at a time."""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.demo.simulator import cop
from heatcast_trainer.simulation.fleet import Fleet

STEPS_PER_HOUR = 12
_STEP_H = 1 / STEPS_PER_HOUR
_HEATER_KW = 6.0
_CIRCULATOR_KW = 0.12
_TANK_HYSTERESIS_K = 6.0
_DISINFECT_C = 62.0
_DRAW_CHANCE = 0.2  # that hot water is drawn in a step
_PLANT_ROOM_C = 19.0


@dataclass(frozen=True)
class Readings:
    """Holds the true values, before any sensor. Every array is [step, device]."""

    power_kw: Floats
    outdoor_c: Floats
    sunshine: Floats
    indoor_c: Floats
    evaporator_c: Floats
    outlet_c: Floats
    inlet_c: Floats
    tank_c: Floats
    cooling_c: Floats
    buffer_c: Floats
    exhaust_c: Floats


class Plant:
    """Holds the state of every device's heat pump, buffer, tank and house."""

    def __init__(self, fleet: Fleet, rng: np.random.Generator) -> None:
        self._machines = fleet.machines
        self._drivers = fleet.drivers
        self._rng = rng
        self._indoor_c = fleet.drivers.setpoint_c[0]
        self._tank_c = fleet.drivers.tank_setpoint_c[0]
        self._buffer_c = self._outlet_c = self._inlet_c = self._cooling_c = self._indoor_c + 5
        self._evaporator_c = fleet.drivers.source_c[0]
        self._heating = self._charging = self._cooling = np.zeros(len(fleet.houses), dtype=bool)
        self._last_kw: Floats = np.zeros(len(fleet.houses))

    def run(self, hours: range) -> Readings:
        """Step through these hours, and return the true values of each step."""
        steps = [self._step(hour) for hour in hours for _ in range(STEPS_PER_HOUR)]
        return Readings(*np.array(steps, dtype=np.float32).transpose(1, 0, 2))

    def _step(self, hour: int) -> tuple[Floats, ...]:
        machine = self._machines
        driver = self._drivers
        outdoor_c = driver.outdoor_c[hour]
        source_c = driver.source_c[hour]
        lack_k = self._switch(hour)
        running = self._heating | self._charging
        modulation = np.minimum(np.maximum(0.5 + 0.15 * lack_k, machine.lowest_modulation), 1)
        heat_kw = machine.heat_kw * (0.95 + 0.018 * np.minimum(source_c, 20))
        heat_kw = heat_kw * np.select([self._charging, self._heating], [1, modulation], 0)
        needs_heater = self._heating & (lack_k > 4) & (source_c < machine.heater_below_c)
        heater_kw = np.where(needs_heater, _HEATER_KW, 0)
        cooling_kw = np.where(self._cooling, 0.6 * machine.heat_kw, 0)

        # A running pump pulls its probes to the water's temperature; an idle one lets them cool.
        water_c = np.where(self._charging, self._tank_c + 2, self._buffer_c - 1)
        rise_k = (heat_kw + heater_kw - cooling_kw) / machine.water_kw_per_k
        pull = np.where(running | self._cooling, 0.85, 0.06)
        self._inlet_c = self._inlet_c + pull * (water_c - self._inlet_c)
        outlet_pull = np.maximum(pull, 0.3)
        self._outlet_c = self._outlet_c + outlet_pull * (self._inlet_c + rise_k - self._outlet_c)
        chill_k = 6 * (heat_kw - 2 * cooling_kw) / machine.heat_kw
        self._evaporator_c = self._evaporator_c + 0.5 * (source_c - chill_k - self._evaporator_c)
        cooled_c = np.where(self._cooling, self._outlet_c, 0.5 * (self._buffer_c + _PLANT_ROOM_C))
        self._cooling_c = self._cooling_c + 0.2 * (cooled_c - self._cooling_c)

        disinfecting = machine.disinfects & (hour % 168 < 2) & (self._tank_c < _DISINFECT_C)
        immersion_kw = np.where(disinfecting, 0.5 * _HEATER_KW, 0)
        to_buffer_kw = np.where(self._heating, heat_kw, 0) + heater_kw - cooling_kw
        to_tank_kw = np.where(self._charging, heat_kw, 0) + immersion_kw
        self._store_heat(hour, to_buffer_kw, to_tank_kw)
        kw = heat_kw / cop(machine.carnot_share, water_c + rise_k, source_c) + cooling_kw / 3.5
        circulator_kw = np.where(running, _CIRCULATOR_KW, 0)
        kw = kw + heater_kw + immersion_kw + circulator_kw + machine.standby_kw
        # A machine switches at some moment between two readings.
        metered_kw = kw + self._rng.random(len(kw)) * (self._last_kw - kw)
        self._last_kw = kw
        return (
            *(metered_kw, outdoor_c, driver.sunshine[hour], self._indoor_c, self._evaporator_c),
            *(self._outlet_c, self._inlet_c, self._tank_c, self._cooling_c, self._buffer_c),
            np.where(machine.ground_source, outdoor_c, outdoor_c - 0.6 * chill_k),
        )

    def _switch(self, hour: int) -> Floats:
        """Run the thermostats, hot water first. Return how far the buffer is below its curve."""
        machine = self._machines
        driver = self._drivers
        setpoint_c = driver.setpoint_c[hour]
        outdoor_c = driver.outdoor_c[hour]
        too_cold_k = setpoint_c - self._indoor_c
        curve_c = setpoint_c + 3 + machine.curve_slope * (setpoint_c - outdoor_c) + 2 * too_cold_k
        lack_k = np.minimum(curve_c, 55) - self._buffer_c
        tank_lack_k = driver.tank_setpoint_c[hour] - self._tank_c
        self._charging = tank_lack_k > np.where(self._charging, 0, _TANK_HYSTERESIS_K)
        wanted = lack_k > np.where(self._heating, -machine.hysteresis_k, machine.hysteresis_k)
        self._heating = wanted & driver.heating_season[hour] & ~self._charging
        hot = machine.cools & (self._indoor_c > 24.5) & (outdoor_c > 22)
        self._cooling = hot & (self._buffer_c > np.where(self._cooling, 16, 19))
        self._cooling &= ~(self._heating | self._charging)
        return np.asarray(lack_k)

    def _store_heat(self, hour: int, to_buffer_kw: Floats, to_tank_kw: Floats) -> None:
        machine = self._machines
        driver = self._drivers
        chance = self._rng.random(len(to_tank_kw))
        draw_kw = driver.water_kwh[hour] * 2 * chance / _DRAW_CHANCE**2
        leak_kw = 0.003 * (self._tank_c - _PLANT_ROOM_C)
        tank_kw = to_tank_kw - np.where(chance < _DRAW_CHANCE, draw_kw, 0) - leak_kw
        self._tank_c = self._tank_c + _STEP_H * tank_kw / machine.tank_kwh_per_k
        emitted_kw = machine.loss_kw_per_k / machine.curve_slope * (self._buffer_c - self._indoor_c)
        buffer_kw = to_buffer_kw - emitted_kw
        self._buffer_c = self._buffer_c + _STEP_H * buffer_kw / machine.buffer_kwh_per_k
        lost_kw = machine.loss_kw_per_k * (self._indoor_c - driver.outdoor_c[hour])
        house_kw = emitted_kw + driver.gain_kw[hour] - lost_kw
        self._indoor_c = self._indoor_c + _STEP_H * house_kw / machine.mass_kwh_per_k
