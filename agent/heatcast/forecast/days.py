"""Single days: the load at a given temperature, its 24-hour profile, and peaks."""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.forecast.periods import Periods
from heatcast.forecast.pump import FittedPump
from heatcast.forecast.signature import HEATING_LIMIT_C
from heatcast.forecast.weather import FELT_SHARE

PEAK_WINDOW_MINUTES = 60
# The coldest day in about ten winters, in standard deviations below the coldest normal.
DESIGN_COLD_SD = 3.2
_MONTHS_COLDEST_DAY_SD = 1.8
# Without hourly readings: a month's peak kW from the mean kW at 0 °C and on its coldest day,
# by least squares on Swiss pumps.
_PEAK_PER_SIZE, _PEAK_PER_COLD_DAY = 1.3, 0.85
# The weight, in days, of the fallback beside a pump's own similar days.
_PRIOR_DAYS = 1.0


@dataclass(frozen=True)
class DayProfile:
    temp_c: float
    hourly_kw: Floats  # by local hour
    beyond_history: bool  # colder than any day that the pump has been seen in


@dataclass(frozen=True)
class Reasons:
    """The signature as a straight line, for people."""

    base_kwh_per_day: float
    kwh_per_degree_day: float
    heating_limit_c: float


def normal_c(pump: FittedPump, days: Ints) -> Floats:
    return pump.climate.normal_c(days) + pump.weather.offset_c


def daily_kwh_at(pump: FittedPump, days: Ints, temp_c: Floats) -> Floats:
    """The median energy of each day, if its mean temperature is `temp_c`."""
    usual_c = normal_c(pump, days)
    felt_c = (usual_c + FELT_SHARE * (temp_c - usual_c))[:, None]
    periods = Periods(days[:, None], np.ones_like(felt_c), felt_c, np.zeros_like(felt_c))
    return np.maximum(pump.load(periods).median_kwh, 0)


def day_profile(pump: FittedPump, day: int, temp_c: float) -> DayProfile:
    """Share the day's energy out as the pump did on recent days of similar load."""
    history = pump.history
    kwh = daily_kwh_at(pump, np.array([day]), np.array([temp_c]))
    whole = ~np.isnan(history.hourly_kw).any(axis=1)
    past_kw = history.hourly_kw[whole]
    past_kwh = past_kw.sum(axis=1)
    # Beyond what it has seen, a pump is most like its busiest days.
    like_kwh = np.minimum(kwh, past_kwh.max(initial=0))
    weight = _likeness(pump, history.days[whole], past_kwh, like_kwh)[0]
    hourly_kw = weight @ past_kw + _PRIOR_DAYS * (kwh[0] + 1e-9) / 24
    seen_c = history.temp_c[~np.isnan(history.daily_kwh + history.temp_c)]
    beyond_history = bool(temp_c < seen_c.min(initial=np.inf))
    return DayProfile(temp_c, kwh[0] * hourly_kw / hourly_kw.sum(), beyond_history)


def winter_profiles(pump: FittedPump, design_temp_c: float | None) -> tuple[DayProfile, DayProfile]:
    """A normal and a design-cold day, both at the coldest time of the coming year."""
    day = _extreme_day(pump, -1)
    usual_c = float(normal_c(pump, day)[0])
    if design_temp_c is None:
        design_temp_c = usual_c - DESIGN_COLD_SD * float(pump.climate.daily_sd_c(day)[0])
    return day_profile(pump, int(day[0]), usual_c), day_profile(pump, int(day[0]), design_temp_c)


def coldest_days_kwh(pump: FittedPump, edge_days: Ints) -> Floats:
    """The energy of each month's coldest day, in an ordinary year."""
    middle = (edge_days[:-1] + edge_days[1:]) // 2
    cold_c = normal_c(pump, middle) - _MONTHS_COLDEST_DAY_SD * pump.climate.daily_sd_c(middle)
    return daily_kwh_at(pump, middle, cold_c)


def month_peaks_kw(pump: FittedPump, edge_days: Ints, cold_kwh: Floats) -> Floats:
    """Each month's likely highest hourly mean, given the energy of its coldest day."""
    history = pump.history
    size_kwh = pump.state.signature.size_kwh
    usual_kw = (_PEAK_PER_SIZE * size_kwh + _PEAK_PER_COLD_DAY * cold_kwh) / 24

    known = ~np.isnan(history.peak_kw + history.daily_kwh)
    rows = np.flatnonzero(known)[np.argsort(history.peak_kw[known])]
    weight = _likeness(pump, history.days[rows], history.daily_kwh[rows], cold_kwh)
    seen_days = weight.sum(axis=1)
    # A month's peak is the highest of its several busy days.
    below = np.cumsum(weight, axis=1) < 0.93 * seen_days[:, None]
    own_kw = np.append(history.peak_kw[rows], 0)[below.sum(axis=1)]
    peak_kw = (seen_days * own_kw + _PRIOR_DAYS * usual_kw) / (seen_days + _PRIOR_DAYS)

    peak_kw = np.maximum(peak_kw, cold_kwh / 24)
    this_month_kw = history.hourly_kw[history.days >= edge_days[0]]
    peak_kw[0] = np.fmax.reduce(this_month_kw, axis=None, initial=peak_kw[0])
    return np.asarray(peak_kw)


def reasons(pump: FittedPump) -> Reasons:
    days = np.concatenate([_extreme_day(pump, +1), _extreme_day(pump, -1)])
    winter_c = min(float(normal_c(pump, days)[1]), HEATING_LIMIT_C - 5)
    summer_kwh, winter_kwh = daily_kwh_at(pump, days, np.array([HEATING_LIMIT_C + 5, winter_c]))
    slope = max(winter_kwh - summer_kwh, 0) / (HEATING_LIMIT_C - winter_c)
    return Reasons(float(summer_kwh), float(slope), HEATING_LIMIT_C)


def _extreme_day(pump: FittedPump, sign: int) -> Ints:
    """The coming year's normally warmest (+1) or coldest (-1) day, as an array of one."""
    days = pump.state.today + np.arange(365)
    return days[[np.argmax(sign * pump.climate.normal_c(days))]]


def _likeness(pump: FittedPump, days: Ints, kwh: Floats, target_kwh: Floats) -> Floats:
    """[target, past day]: near 1 for a recent day with about the target's energy."""
    width_kwh = 0.2 * target_kwh[:, None] + 0.05 * pump.state.signature.size_kwh
    age_years = (pump.state.today - days) / 365
    return np.exp(-0.5 * ((kwh - target_kwh[:, None]) / width_kwh) ** 2 - age_years)
