"""Works out one pump's load by temperature and hour, by running the hourly model at each knot."""

import numpy as np

from heatcast.core.arrays import Floats, Ints, quantiles
from heatcast.forecast.daily.pump import FittedPump
from heatcast.forecast.daily.signature import COOLING_LIMIT_C, HEATING_LIMIT_C
from heatcast.forecast.hourly.features import HourlyDays, at_level, hour_rows, hourly_days
from heatcast.forecast.hourly.loads import KIND_SHARES, TEMPS_C, Loads

# A knot describes the first day on which its temperature lies within this many standard deviations
# of the normal. So next week's knots know how the pump runs now, and the coldest are midwinter's.
_PLAUSIBLE_SDS = 2.8
_MIDWEEK_DAYS = 3

# A pump has seen a temperature once it has had this many days beyond it. The last temperature seen
# is the edge, from which the load is extrapolated.
_SEEN_DAYS = 3
_SLOPE_SPAN_C = 8  # Beyond the edge, the slope is that of this many degrees before it.
# Each degree beyond the edge costs an air-source pump efficiency, and brings its heater nearer. A
# Carnot machine would lie 1.5% a degree above the straight line, and Swiss pumps lie on it down to
# -6 °C. No pump data goes further, so the figure between them and its standard deviation are
# judgements.
LOSS_PER_C = 0.01
_EXTRAPOLATION_SD_PER_C = 0.012
_HEATER_KW = 9  # This is the largest backup heater that is usual in a house.

# Past days this near in felt temperature show a knot's top, which few of them exceed.
_TOP_WIDTH_C = 2.5
_TOP_QUANTILE = 0.9
# Without hourly readings, the top follows from the mean kW at 0 °C and at the knot. These factors
# are a least-squares fit to Swiss pumps. The second also says how a top grows with the day's load.
_TOP_PER_SIZE = 1.3
_TOP_PER_LOAD = 0.85
_TOP_PRIOR_DAYS = 0.5  # That estimate counts as this many days beside the pump's own.

# A shortfall against past days this near in temperature is chance up to the first share of their
# load, and counts in full from the second. These are judgements.
_REBOUND_WIDTH_C = 2.5
_REBOUND_SHARES = (0.1, 0.3)

_LEAST_FACTOR = 0.2  # This bounds a variance's factor, since the trees' sum can be negative.
_MOST_CHANGE_SDS = 0.7
_TINY_KW = 1e-9

MIN_SHAPE_DAYS = 7  # With fewer days of hours, a shape is mostly the model's typical one.


def response(pump: FittedPump) -> Loads:
    """Return a pump's loads at each knot, which is an open-air temperature held for some days."""
    past = hourly_days(pump.state, pump.history)
    knots_c = TEMPS_C + pump.weather.sensor_bias_c
    seen_c = np.sort(pump.state.days.felt_c[pump.state.days.temp_measured])
    edge_c = np.min(seen_c[_SEEN_DAYS - 1 :], initial=pump.model.hourly.coldest_c)

    # The model runs up from the edge, and once more to give the slope there.
    asked_c, knot = np.unique(
        [*np.maximum(knots_c, edge_c), edge_c + _SLOPE_SPAN_C], return_inverse=True
    )
    known, cooling_share = _run_model(pump, past, asked_c)
    day_kw = (KIND_SHARES @ known.kw).mean(axis=1)
    knot, inner = knot[:-1], knot[-1]
    slope_kw = max(day_kw[0] - day_kw[inner], 0) / _SLOPE_SPAN_C
    heating_kw = max(day_kw[0] - day_kw.min(), 0)

    colder_c = np.maximum(edge_c - knots_c, 0)
    loss = 0 if pump.state.site.pump_type == "ground" else LOSS_PER_C
    heating_kw = heating_kw + slope_kw * colder_c
    extra_kw = colder_c * (slope_kw + loss * heating_kw)
    hotter_c = np.maximum(knots_c - np.max(seen_c[:-_SEEN_DAYS], initial=20), 0)
    cooling_kw = (cooling_share * day_kw)[knot]
    extrapolation_sd_kw = _EXTRAPOLATION_SD_PER_C * (colder_c * heating_kw + hotter_c * cooling_kw)

    # Heaters add their own power at most, or as much again in a building larger than a house.
    top_kw = known.top_kw[knot]
    most_kw = top_kw + np.maximum(top_kw, _HEATER_KW)
    level_kw = day_kw[knot, None, None]
    kw = at_level(known.kw[knot], level_kw, level_kw + extra_kw[:, None, None], np.ones(24))
    kw = np.minimum(kw, most_kw[:, None, None])
    mean_kw = (KIND_SHARES @ kw).mean(axis=1)
    return Loads.of_pumps(
        kw=kw,
        hour_sd_kw=known.hour_sd_kw[knot],
        day_sd_kw=known.day_sd_kw[knot] * np.maximum(mean_kw / (day_kw[knot] + _TINY_KW), 1),
        extrapolation_sd_kw=np.minimum(extrapolation_sd_kw, most_kw - mean_kw),
        top_kw=np.clip(top_kw + extra_kw, kw.max(axis=(1, 2)), most_kw),
        rebound_kw=_rebound_kw(pump, knots_c, mean_kw),
    )


def _rebound_kw(pump: FittedPump, knots_c: Floats, mean_kw: Floats) -> Floats:
    """Return the kW at each knot that the pump has lately drawn less than in similar weather.

    The signature follows a drop within days, but a grid must be ready for the load to return.
    """
    days = pump.state.days
    if not len(days.day):
        return np.zeros_like(knots_c)
    nearest_c = np.clip(knots_c, *quantiles(days.felt_c, [0.1, 0.9]))
    weight = _similarity(nearest_c, days.day, days.felt_c, _REBOUND_WIDTH_C)
    weight /= weight.sum(axis=1, keepdims=True)
    drawn_kw = weight @ days.kwh / 24
    missing_kw = drawn_kw - weight @ np.interp(days.felt_c, knots_c, mean_kw)
    counted = np.interp(missing_kw / (drawn_kw + _TINY_KW), _REBOUND_SHARES, [0, 1])

    def demand_c(temp_c: Floats) -> Floats:  # the constant stands for hot water
        beyond_c = np.maximum(HEATING_LIMIT_C - temp_c, temp_c - COOLING_LIMIT_C)
        return np.asarray(np.maximum(beyond_c, 0) + 4)

    growth = np.clip(demand_c(knots_c) / (weight @ demand_c(days.felt_c)), 1, 3)
    return np.asarray(counted * np.maximum(missing_kw, 0) * growth)


def _similarity(felt_c: Floats, past_day: Ints, past_c: Floats, width_c: float) -> Floats:
    """Return weights [temperature, past day]: 1 for the newest day at it, and 1/e a year before."""
    distance = (felt_c[:, None] - past_c) / width_c
    return np.asarray(np.exp(-(distance**2) / 2 - (past_day.max() - past_day) / 365) + 1e-9)


def _run_model(pump: FittedPump, past: HourlyDays, felt_c: Floats) -> tuple[Loads, Floats]:
    """Return the loads at these felt temperatures, and the share of each that is cooling."""
    weekend = np.tile([False, True], len(felt_c))
    rows = hour_rows(pump.state, past, _days_for(pump, felt_c).repeat(2), felt_c.repeat(2), weekend)
    output = pump.model.hourly.predict(rows.features.reshape(-1, rows.features.shape[-1]))
    change, hour_factor, day_factor = output.T.reshape(3, -1, 24)
    # The model smooths out what is chance in its own fleet. It may not move an hour further than
    # that hour scatters, or it would smooth out a timer. It has not seen at what hours a house is
    # cooled, so it leaves cooling alone.
    limit_kw = _MOST_CHANGE_SDS * np.sqrt(rows.hour_variance)
    change_kw = np.clip(change * rows.unit_kw, -limit_kw, limit_kw) * (1 - rows.cooling_share)
    change_kw -= limit_kw * change_kw.sum(axis=1)[:, None] / limit_kw.sum(axis=1)[:, None]
    kw = np.maximum(rows.baseline_kw + change_kw, 0)
    # The day keeps its energy.
    kw *= rows.baseline_kw.sum(axis=1, keepdims=True) / (kw.sum(axis=1, keepdims=True) + _TINY_KW)
    kw = kw.reshape(-1, 2, 24)

    def sd_kw(variance: Floats, factor: Floats) -> Floats:
        by_kind = (variance * np.maximum(factor, _LEAST_FACTOR)).reshape(len(felt_c), 2, -1)
        return np.asarray(np.sqrt(KIND_SHARES @ by_kind))

    top_kw = _top_kw(past, felt_c, kw.mean(axis=(1, 2)), rows.full_kw[::2, 0])
    loads = Loads.of_pumps(
        kw=kw,
        hour_sd_kw=sd_kw(rows.hour_variance, hour_factor),
        day_sd_kw=sd_kw(rows.day_variance, day_factor.mean(axis=1, keepdims=True))[:, 0],
        extrapolation_sd_kw=np.zeros(len(felt_c)),
        top_kw=np.maximum(top_kw, kw.max(axis=(1, 2))),
        rebound_kw=np.zeros(len(felt_c)),
    )
    return loads, rows.cooling_share[::2, 0]


def _days_for(pump: FittedPump, felt_c: Floats) -> Ints:
    """Return the first day on which each temperature is plausible, or else most nearly so."""
    days = pump.state.today + _MIDWEEK_DAYS + np.arange(365)
    normal_c = pump.climate.normal_c(days) + pump.weather.offset_c
    distance = np.abs(felt_c[:, None] - normal_c) / pump.climate.daily_sd_c(days)
    return np.asarray(days[np.maximum(distance, _PLAUSIBLE_SDS).argmin(axis=1)])


def _top_kw(past: HourlyDays, felt_c: Floats, day_kw: Floats, full_kw: Floats) -> Floats:
    """Return the highest hour of some weeks at each temperature, in kW."""
    usual_kw = _TOP_PER_SIZE * full_kw + _TOP_PER_LOAD * day_kw
    if not len(past.day):
        return usual_kw
    order = np.argsort(past.peak_kw)
    peak_kw = past.peak_kw[order]
    nearest_c = np.clip(felt_c, *quantiles(past.felt_c, [0.02, 0.98]))
    weight = _similarity(nearest_c, past.day[order], past.felt_c[order], _TOP_WIDTH_C)
    days = weight.sum(axis=1)
    own_kw = peak_kw[(weight.cumsum(axis=1) < _TOP_QUANTILE * days[:, None]).sum(axis=1)]
    seen_kw = weight @ past.level_kw[order] / days
    own_kw = own_kw + _TOP_PER_LOAD * np.maximum(day_kw - seen_kw, 0)
    return np.asarray((days * own_kw + _TOP_PRIOR_DAYS * usual_kw) / (days + _TOP_PRIOR_DAYS))
