"""Reads from a pump's own hours how high its compressor goes, and whether it has a heater."""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints, bell_exponents, clipped, median, quantiles
from heatcast.forecast.hourly.features import HourlyDays

# Past days this near in felt temperature show a knot's top, which few of them exceed.
_TOP_WIDTH_C = 2.5
_TOP_QUANTILE = 0.9
# Without hourly readings, the top follows from the mean kW at 0 °C and at the knot. These factors
# are a least-squares fit to Swiss pumps.
_TOP_PER_SIZE, _TOP_PER_DAY_KW = 1.3, 0.85
_TOP_PRIOR_DAYS = 0.5  # That estimate counts as this many days beside the pump's own.
# These are the usual and the steepest growth of a top with its day's mean. A compressor that is
# either on or off has none. Cooling is steeper, since it crowds into the afternoon.
_HEATING_SLOPES, _COOLING_SLOPES = (_TOP_PER_DAY_KW, 1.0), (1.3, 2.5)
# The usual slope counts as much as own days whose loads differ from their mean by this much, in
# squared shares of it. That is about a week of them.
_SLOPE_PRIOR_WEIGHT = 0.3

# A day's highest hour is a heater's if it passes the compressor's by this factor and these kW.
_HEATER_FACTOR, _HEATER_STEP_KW = 1.4, 1.5
_HEATER_DAYS = 2  # A single such hour may be a fault of the meter.
_HEATING_BELOW_C, _COOLING_ABOVE_C = 12, 20
_LEAST_HEATING_DAYS = 10  # Fewer say nothing of the compressor.
_MILD_C = 18  # At this daily mean, a building needs neither heat nor cold.


@dataclass(frozen=True)
class Shown:
    """Holds what a pump's hours show of its equipment. `OwnHours` says what each figure is."""

    compressor_top_kw: Floats  # [knot]
    top_with_heater_kw: Floats  # [knot]
    highest_kw: Floats  # [knot]
    heater_kw: Floats  # [1]
    drawn_kw: Floats  # [1]: the highest hour of all
    has_hours: Flags  # [1]


@dataclass(frozen=True)
class OwnHours:
    """Holds a pump's days of hours, told apart into the compressor's and the heater's."""

    days: HourlyDays
    heating_slope: float  # how the compressor's highest hour grows with the day's mean
    with_heater: Flags  # for each day
    heater_kw: float  # the most that a heater has added to an hour; 0 if none has shown

    @classmethod
    def of(cls, days: HourlyDays) -> "OwnHours":
        """Draw a line through the colder days' tops, and take those far above it for a heater's."""
        heating = (days.felt_c < _HEATING_BELOW_C) & (days.peak_kw > 0)
        with_heater = none = np.zeros(len(days.day), dtype=bool)
        if heating.sum() < _LEAST_HEATING_DAYS:
            return cls(days, _HEATING_SLOPES[0], none, 0.0)
        colder = heating & (days.felt_c <= median(days.felt_c[heating]))
        for _ in range(2):  # The second line is drawn without the heater's days.
            slope = _top_slope(days, used := colder & ~with_heater, *_HEATING_SLOPES)
            intercepts_kw = days.peak_kw - slope * days.level_kw
            line_kw = median(intercepts_kw[used]) + slope * days.level_kw
            with_heater = days.peak_kw > _HEATER_FACTOR * np.maximum(line_kw, 0) + _HEATER_STEP_KW
            if not with_heater.any():
                break
        # What happens as often in mild weather, such as cooking or charging a car, is no heater.
        if with_heater[colder].sum() < _HEATER_DAYS or (
            with_heater[colder].mean() <= with_heater.mean()
        ):
            return cls(days, slope, none, 0.0)
        return cls(days, slope, with_heater, float((days.peak_kw - line_kw)[with_heater].max()))

    def shown(self, felt_c: Floats, day_kw: Floats, full_kw: Floats) -> Shown:
        """Return all that the hours show, at the temperatures that `compressor_top_kw` takes."""
        return Shown(
            self.compressor_top_kw(felt_c, day_kw, full_kw),
            self.top_with_heater_kw(felt_c),
            self.highest_kw(felt_c),
            np.array([self.heater_kw]),
            self.days.peak_kw.max(initial=0, keepdims=True),
            np.array([len(self.days.day) > 0]),
        )

    def compressor_top_kw(self, felt_c: Floats, day_kw: Floats, full_kw: Floats) -> Floats:
        """Return the compressor's highest hour of some weeks at each temperature, without a limit.

        `day_kw` is the mean load at each, and `full_kw` that of a hard day.
        """
        days = self.days
        usual_kw = _TOP_PER_SIZE * full_kw + _TOP_PER_DAY_KW * day_kw
        if not len(days.day):
            return usual_kw
        cooling_slope = _top_slope(days, days.felt_c > _COOLING_ABOVE_C, *_COOLING_SLOPES)
        slope = np.where(felt_c > _MILD_C, cooling_slope, self.heating_slope)
        # A day that was harsher than a knot counts with the top that it would have had there.
        harsher_kw = np.maximum(np.interp(days.felt_c, felt_c, day_kw) - day_kw[:, None], 0)
        weight = self._likeness(felt_c, ~self.with_heater)
        count = weight.sum(axis=1)
        top_kw = _top_kw(days.peak_kw - slope[:, None] * harsher_kw, weight)
        top_kw += slope * np.maximum(day_kw - weight @ days.level_kw / count, 0)
        return np.asarray((count * top_kw + _TOP_PRIOR_DAYS * usual_kw) / (count + _TOP_PRIOR_DAYS))

    def top_with_heater_kw(self, felt_c: Floats) -> Floats:
        """Return the same for all days, as they were. It is 0 unless a heater has shown."""
        if not self.heater_kw:
            return np.zeros_like(felt_c)
        weight = self._likeness(felt_c, np.ones_like(self.with_heater))
        return _top_kw(np.broadcast_to(self.days.peak_kw, weight.shape), weight)

    def highest_kw(self, felt_c: Floats) -> Floats:
        """Return the highest hour that the pump has drawn in like or milder weather."""
        low_c = np.minimum(felt_c, _MILD_C)[:, None] - _TOP_WIDTH_C
        high_c = np.maximum(felt_c, _MILD_C)[:, None] + _TOP_WIDTH_C
        milder = (self.days.felt_c >= low_c) & (self.days.felt_c <= high_c)
        return np.asarray(np.where(milder, self.days.peak_kw, 0).max(axis=1, initial=0))

    def _likeness(self, felt_c: Floats, used: Flags) -> Floats:
        """Return weights [temperature, day] of the `used` days. Beyond them, the nearest count."""
        days = self.days
        nearest_c = clipped(felt_c, *quantiles(days.felt_c[used], [0.02, 0.98]))
        return similarity(nearest_c, days.day, days.felt_c, _TOP_WIDTH_C) * used


def _top_slope(days: HourlyDays, used: Flags, usual: float, steepest: float) -> float:
    """Return how the `used` days' highest hours grow with their means, leaning on `usual`."""
    level_kw = days.level_kw[used]
    if not level_kw.any():
        return usual
    mean_kw = level_kw.sum() / len(level_kw)
    apart_kw, prior = level_kw - mean_kw, _SLOPE_PRIOR_WEIGHT * mean_kw**2
    slope = (apart_kw @ days.peak_kw[used] + prior * usual) / (apart_kw @ apart_kw + prior)
    return float(min(max(slope, 0), steepest))


def _top_kw(peak_kw: Floats, weight: Floats) -> Floats:
    """Return each row's weighted `_TOP_QUANTILE` of daily peaks [temperature, day]."""
    row, order = np.arange(len(peak_kw)), peak_kw.argsort()
    running = weight.take(order + peak_kw.shape[1] * row[:, None]).cumsum(axis=1)
    place = (running >= _TOP_QUANTILE * running[:, -1:]).argmax(axis=1)
    return np.asarray(peak_kw[row, order[row, place]])


def similarity(felt_c: Floats, past_day: Ints, past_c: Floats, width_c: float) -> Floats:
    """Return weights [temperature, past day]: 1 for the newest day at it, and 1/e a year before."""
    exponents = bell_exponents(felt_c, width_c, past_c, past_day.max() - past_day, 365)
    return np.asarray(np.exp(exponents) + 1e-9)
