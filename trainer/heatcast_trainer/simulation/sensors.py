"""Simulates the sensors: their data is biased, drifting, noisy, scaled, rounded and has gaps."""

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast_trainer.simulation.plant import Readings

# For t1 to t13, these are the °C that is printed as 0, and the span that is printed as 1. The real
# bounds are unknown; these give about the published means and standard deviations.
_BOUNDS_C = np.array(
    [
        *([-50, 195], [-1, 500], [60, 40], [-49, 150], [-42, 175], [-41, 175], [22, 120]),
        *([-33, 115], [-15, 120], [-278, 1370], [-241, 1200], [-44, 1170], [-41, 1120]),
    ]
)
_BIAS_SD_K = 0.5
_DRIFT_SD_K_PER_YEAR = 0.4
_NOISE_SD_K = 0.3
_KW_PER_X2 = 11.0
_SPIKE_CHANCE = 2e-5
_MOST_X2 = 13.9
# Together these lose about 6% of the rows.
_LOST_CHANCE_BY_STEPS = {1: 0.01, 9: 0.01, 288: 0.015}  # a row, most of an hour, and a day
_LOST_MONTH_CHANCE = 0.024


class Sensors:
    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._bias_k = rng.normal(0, _BIAS_SD_K, (len(_BOUNDS_C), 1, count))
        self._drift_k = rng.normal(0, _DRIFT_SD_K_PER_YEAR, (len(_BOUNDS_C), 1, count))
        self._in_the_sun_k = rng.exponential(2, count)
        self._t3_shorted = rng.random(count) < 0.005  # elsewhere it is not fitted, and reads 0
        self._meter_gain = rng.lognormal(0, 0.02, count)
        self._lost_months = rng.random((24, count)) < _LOST_MONTH_CHANCE

    def hundredths(self, true: Readings, age_years: float) -> Ints:
        """Return the scaled readings of t1 to t13, times 100, as [channel, step, device]."""
        temps_c = np.stack(
            [
                true.outdoor_c + self._in_the_sun_k * true.sunshine,
                true.indoor_c,
                np.broadcast_to(np.where(self._t3_shorted, 200.0, 0), true.indoor_c.shape),
                *(true.evaporator_c, true.outlet_c, true.inlet_c, true.tank_c, true.cooling_c),
                *(true.buffer_c, true.outdoor_c, true.exhaust_c, true.inlet_c, true.outlet_c),
            ],
            dtype=np.float32,
        )
        temps_c += self._bias_k + age_years * self._drift_k
        temps_c += _NOISE_SD_K * self._rng.standard_normal(temps_c.shape, dtype=np.float32)
        low_c, span_k = _BOUNDS_C.T[..., None, None].astype(np.float32)
        return np.asarray(np.rint(100 * np.clip((temps_c - low_c) / span_k, 0, 1)), dtype=np.int64)

    def x2(self, true: Readings) -> Floats:
        """Return the load x2, [step, device], with rare spikes as from a meter that catches up."""
        shape = true.power_kw.shape
        x2 = true.power_kw / _KW_PER_X2 * self._meter_gain * self._rng.lognormal(0, 0.04, shape)
        spikes = self._rng.random(shape) < _SPIKE_CHANCE
        x2[spikes] = np.minimum(self._rng.exponential(2, spikes.sum()), _MOST_X2)
        return np.asarray(x2.round(3))

    def delivered(self, month: Ints) -> Flags:
        """Flag the rows that are not lost, [step, device], over whole days.

        `month` numbers each step's month.
        """
        kept = ~self._lost_months[month % len(self._lost_months)]
        for steps, chance in _LOST_CHANCE_BY_STEPS.items():
            spans_kept = self._rng.random((len(kept) // steps, kept.shape[1])) >= chance
            kept &= np.repeat(spans_kept, steps, axis=0)
        return np.asarray(kept)
