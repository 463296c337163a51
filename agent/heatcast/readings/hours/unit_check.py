"""Refuses a column whose values would make sense only in another unit, or as another signal.

The thresholds are rules of thumb.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heatcast.config.schema import Place
from heatcast.core import units
from heatcast.core.aggregates import HOUR_S, QUARTER_S
from heatcast.core.arrays import Floats
from heatcast.core.errors import InputFileError
from heatcast.core.plural import counted
from heatcast.core.timestamps import DAY_S
from heatcast.forecast.weather.climate import built_in_climate
from heatcast.forecast.weather.unit_check import against_normal, likelier_units
from heatcast.readings.hours.intervals import TimedRows
from heatcast.readings.hours.screen import LoadSurvey, Meter
from heatcast.readings.limits import FALSE_STANDBY_KW, NO_POWER_KW, RUNNING_KW, SPIKE_FACTOR
from heatcast.readings.series import ColumnSpec

_KILO = 1000
_RUNNING_SHARE = 0.01  # Hot water alone makes a pump run for a larger share of the time.
# In heating weather, a pump draws at least as much as its controller, and otherwise a tenth of
# that.
_LEAST_KW = NO_POWER_KW / 10
_HEATING_BELOW_C = 10
_ENOUGH_TEMPERATURES = 1000
_OVERRIDE_HINT = "If the values are right as they are, give --trust-units"


class Misfit(NamedTuple):
    """Says why temperatures cannot be a place's weather."""

    text: str
    units: list[str]  # in which they would be


def temperature_misfit(
    time_s: Floats, temp_c: Floats, written: Floats, place: Place
) -> Misfit | None:
    """Return the misfit if only another unit of the `written` numbers makes them the weather."""
    if not len(time_s):
        return None
    # Hourly values are not thinned to one time of day.
    some = slice(None, None, 6 * (len(time_s) // (6 * _ENOUGH_TEMPERATURES)) + 1)
    days = (time_s[some] // DAY_S).astype(np.int64)
    climate = built_in_climate(place.latitude, place.longitude)
    fitting = likelier_units(days, temp_c[some], written[some], climate)
    return Misfit(against_normal(days, temp_c[some], climate), fitting) if fitting else None


class UnitEvidence:
    """Gathers what a column's values show of its unit. It keeps at most one value an hour."""

    def __init__(self, spec: ColumnSpec, meter: Meter) -> None:
        self.spec = spec
        self.meter = meter
        self.kwh = self.peak_kw = self.covered_s = self.longest_silence_s = 0.0
        self.days: set[int] = set()
        self._hourly: list[Floats] = []  # a temperature's first [time, value] of each hour
        self._last: Floats = np.zeros((2, 0))  # a counter's latest [time, value]
        self._rises = LoadSurvey(meter)
        self._moves = self._falls = self._leaps = 0
        self._rows = self._below_false_standby = self._running_in_watts = 0

    def see_rows(self, rows: TimedRows) -> None:
        """Take the next rows that have values, real or not."""
        both = np.array([rows.start_s, rows.values])
        if self.spec.signal == units.OUTDOOR_TEMP:
            self._hourly.append(both[:, np.diff(rows.start_s // HOUR_S, prepend=-1) > 0])
        elif self.spec.signal == units.COUNTER:
            both = np.hstack([self._last, both])
            self._last = both[:, -1:]
            self._see_rises(*np.diff(both))
            if not self.meter.max_kw_is_given:
                self._see_steady_rises(*both)
        elif self.spec.signal in units.ELECTRIC_SIGNALS:
            self._see_power(rows.values)

    def see_load(self, rows: TimedRows) -> None:
        """Take rows of mean power in kW that were accepted."""
        length_s = rows.end_s - rows.start_s
        self.kwh += (rows.values * length_s).sum() / HOUR_S
        self.peak_kw = (rows.values * np.minimum(length_s / QUARTER_S, 1)).max(initial=self.peak_kw)
        self.covered_s += length_s.sum()
        self.days.update(np.unique(rows.start_s // DAY_S).astype(int).tolist())

    def counted_peak_kw(self) -> float:
        """Return the highest load that a counter's rises show, without glitches, or else 0."""
        return self._rises.peak_kw()

    def is_no_counter(self) -> bool:
        """Return whether the column often falls or mostly leaps.

        It is then something other than a counter, or in another unit.
        """
        # Resets and glitches are rare, but a short file may be mostly those.
        often_falls = self._moves >= 8 and self._falls > self._moves / 4
        return often_falls or (self._moves >= 3 and self._leaps > self._moves / 2)

    def check_temperature(self) -> None:
        """Raise InputFileError if only another unit makes this the weather of the pump's place."""
        if not (self._hourly and self.meter.place):
            return
        time_s, temp_c = np.hstack(self._hourly)
        factor, offset = units.scaled_conversion(self.spec.signal, self.spec.unit)
        if misfit := temperature_misfit(
            time_s, temp_c, (temp_c - offset) / factor, self.meter.place
        ):
            options = " or ".join(map(self.option, misfit.units))
            raise InputFileError(
                f"column {self.spec.column!r} cannot be the weather at {self.meter.id}: it is "
                f"{misfit.text}. It fits with {options}. {_OVERRIDE_HINT}"
            )

    def check_not_too_high(self) -> None:
        """Raise InputFileError if standby would pass for the load, and the load be skipped."""
        if self._looks_like_watts():
            error = self.mismatch(
                f"{counted(self._running_in_watts, 'row is', 'rows are')} far above max_kw"
            )
            raise InputFileError(f"{error}. {_OVERRIDE_HINT}")

    def mismatch(self, cause: str) -> InputFileError:
        """Return the error for a column that is not what it is said to be."""
        cure = f". It fits with {self.option(self.base_unit)}" if self._looks_like_watts() else ""
        return InputFileError(
            f"column {self.spec.column!r} cannot be {self.spec.signal} in that unit: "
            f"{cause}. Check the signal, the unit and the pump's max_kw{cure}"
        )

    @property
    def base_unit(self) -> str:
        """Return an electric signal's unit without the kilo."""
        return "W" if self.spec.signal == units.POWER else "Wh"

    @property
    def factor(self) -> float:
        """Return the factor from the given unit to kW or kWh."""
        return units.scaled_conversion(self.spec.signal, self.spec.unit).factor

    def option(self, unit: str) -> str:
        """Return the column's option with another unit, as it would be typed."""
        text = f"{self.spec.column}={self.spec.signal}:{unit}"
        plain = self.spec.column.replace("_", "").replace(".", "").isalnum()
        return f"--column {text}" if plain else f'--column "{text}"'

    def _looks_like_watts(self) -> bool:
        by_chance = max(3, _RUNNING_SHARE * self._rows, self._below_false_standby)
        return self._running_in_watts > by_chance and self.factor == 1

    def _see_rises(self, apart_s: Floats, rises_kwh: Floats) -> None:
        # A coarse counter steps all at once, so each rise is allowed at least a quarter of an hour.
        kw = rises_kwh * HOUR_S / np.maximum(apart_s, QUARTER_S)
        self._moves += int(np.count_nonzero(kw))
        self._falls += int(np.count_nonzero(kw < 0))
        self._leaps += int(np.count_nonzero(kw > self.meter.max_kw))
        self.longest_silence_s = apart_s.max(initial=self.longest_silence_s)
        # With rows closer than that, the same allowance would hide a running pump's watts.
        self._see_power(np.where(kw > self.meter.max_kw, rises_kwh * HOUR_S / apart_s, kw))

    def _see_steady_rises(self, time_s: Floats, kwh: Floats) -> None:
        """Survey the load from hour to hour, leaving out the rise that returns from a dip."""
        hourly = np.diff(time_s // HOUR_S, prepend=-1) > 0
        time_s, kwh = time_s[hourly], kwh[hourly]
        rises = TimedRows(time_s[:-1], time_s[1:], np.diff(kwh))
        steady = (rises.values >= 0) & (np.diff(time_s) >= HOUR_S / 2)
        # A leap has no like before or after it, as the hours of a running pump have.
        near_kwh = np.minimum(np.roll(rises.values, 1), np.roll(rises.values, -1))
        self._rises.see(rises.only(steady & (rises.values <= SPIKE_FACTOR * near_kwh)).as_power())

    def _see_power(self, kw: Floats) -> None:
        self._rows += len(kw)
        self._below_false_standby += int(np.count_nonzero((kw > 0) & (kw < FALSE_STANDBY_KW)))
        least_kw = max(_KILO * RUNNING_KW, self.meter.max_kw)
        running = (kw > least_kw) & (kw <= _KILO * self.meter.max_kw)
        self._running_in_watts += int(np.count_nonzero(running))


def check_not_too_low(all_evidence: Sequence[UnitEvidence]) -> None:
    """Raise InputFileError if columns in W or Wh add up to less than a pump can live on.

    They are judged together, since one phase may well carry nothing but standby.
    """
    columns = [each for each in all_evidence if each.covered_s >= DAY_S]
    drawing = [each for each in columns if each.kwh]
    if not drawing or any(each.factor != 1 / _KILO for each in drawing):
        return
    meter = columns[0].meter
    days = np.array(sorted(set.union(*(each.days for each in columns))))
    least_kw = _LEAST_KW
    if meter.place:
        normal_c = built_in_climate(meter.place.latitude, meter.place.longitude).normal_c(days)
        least_kw = np.where(normal_c < _HEATING_BELOW_C, NO_POWER_KW, _LEAST_KW).mean()
    mean_kw = sum(each.kwh * HOUR_S / each.covered_s for each in columns)
    peak_kw = max(each.peak_kw for each in columns)
    if mean_kw < least_kw and RUNNING_KW <= _KILO * peak_kw <= meter.max_kw:
        options = " ".join(each.option(f"k{each.base_unit}") for each in drawing)
        raise InputFileError(
            f"{sum(each.kwh for each in columns):.2g} kWh in {counted(len(days), 'day')} "
            f"is too little for a heat pump. It fits with {options}. {_OVERRIDE_HINT}"
        )
