"""Works out one pump's load by temperature and hour, by running the hourly model at each knot."""

import numpy as np

from heatcast.core.arrays import Floats, Ints, quantiles
from heatcast.forecast.daily.pump import FittedPump
from heatcast.forecast.daily.signature import COOLING_LIMIT_C, HEATING_LIMIT_C, lift_factor
from heatcast.forecast.hourly.equipment import Equipment, Wanted
from heatcast.forecast.hourly.features import HourlyDays, HourRows, hour_rows, hourly_days
from heatcast.forecast.hourly.loads import KIND_SHARES, TEMPS_C, Loads
from heatcast.forecast.hourly.own_hours import similarity

# A knot describes the first day on which its temperature lies within this many standard deviations
# of the normal. So next week's knots know how the pump runs now, and the coldest are midwinter's.
_PLAUSIBLE_SDS = 2.8
_MIDWEEK_DAYS = 3

# A pump has seen a temperature once it has had this many days beyond it. The last temperatures seen
# are its edges, beyond which its load is extrapolated. They lie at least as far out as these two.
_SEEN_DAYS = 3
_MILDEST_EDGES_C = (8, 20)

# A shortfall against past days this near in temperature is chance up to the first share of their
# load, and counts in full from the second. These are judgements.
_REBOUND_WIDTH_C = 2.5
_REBOUND_SHARES = (0.1, 0.3)

_LEAST_FACTOR = 0.2  # This bounds a variance's factor, since the trees' sum can be negative.
_MOST_CHANGE_SDS = 0.7
_TINY_KW = 1e-9
MIN_SHAPE_DAYS = 7  # With fewer days of hours, a shape is mostly the model's typical one.


def response(pump: FittedPump, design_cold_c: float) -> Loads:
    """Return a pump's loads at each knot, which is an open-air temperature held for some days."""
    state = pump.state
    past = hourly_days(state, pump.history)
    felt_design_c = design_cold_c + pump.weather.sensor_bias_c
    return Equipment(state.site, state.cold, past, wanted_loads(pump, past), felt_design_c).loads()


def wanted_loads(pump: FittedPump, past: HourlyDays) -> Wanted:
    """Return the loads that the hourly model gives at each knot, before any limit."""
    felt_c = TEMPS_C + pump.weather.sensor_bias_c
    weekend = np.tile([False, True], len(felt_c))
    day = _days_for(pump, felt_c)
    rows = hour_rows(pump.state, past, day.repeat(2), felt_c.repeat(2), weekend)
    output = pump.model.hourly.predict(rows.features.reshape(-1, rows.features.shape[-1]))
    change, hour_factor, day_factor = output.T.reshape(3, -1, 24)
    seen_c = np.sort(pump.state.days.felt_c)
    cold_edge_c = float(np.min(seen_c[_SEEN_DAYS - 1 :], initial=_MILDEST_EDGES_C[0]))
    hot_edge_c = np.max(seen_c[:-_SEEN_DAYS], initial=_MILDEST_EDGES_C[1])
    kw = _corrected_kw(rows, change).reshape(-1, 2, 24)
    if not (cold := pump.state.cold).in_signature:
        # An older bundle's signature goes on in a straight line. Its slope holds half the loss.
        beyond_c = np.minimum(felt_c - cold_edge_c, 0)
        kw *= lift_factor(beyond_c, cold.loss_per_c(pump.state.site) / 2)[:, None, None]
    level_kw = (KIND_SHARES @ kw).mean(axis=1)

    def sd_kw(variance: Floats, factor: Floats) -> Floats:
        by_kind = (variance * np.maximum(factor, _LEAST_FACTOR)).reshape(len(felt_c), 2, -1)
        return np.asarray(np.sqrt(KIND_SHARES @ by_kind))

    # Only the load that depends on the weather is extrapolated.
    extrapolated = np.maximum(cold_edge_c - felt_c, 0) * (level_kw - level_kw.min())
    extrapolated += np.maximum(felt_c - hot_edge_c, 0) * rows.cooling_share[::2, 0] * level_kw
    return Wanted(
        felt_c=felt_c,
        kw=kw,
        hour_sd_kw=sd_kw(rows.hour_variance, hour_factor),
        day_sd_kw=sd_kw(rows.day_variance, day_factor.mean(axis=1, keepdims=True))[:, 0],
        shared_sd_kw=pump.state.cold.shared_sd_per_c * extrapolated,
        rebound_kw=np.maximum(
            _lately_missing_kw(pump, felt_c, day, level_kw),
            _still_to_come_kw(pump, felt_c, level_kw),
        ),
        full_kw=rows.full_kw[::2, 0],
        edge_c=cold_edge_c,
    )


def _corrected_kw(rows: HourRows, change: Floats) -> Floats:
    """Return the baseline [day, hour] with the model's change, which keeps each day's energy."""
    # The model smooths out what is chance in its own fleet. It may not move an hour further than
    # that hour scatters, or it would smooth out a timer. It has not seen at what hours a house is
    # cooled, so it leaves cooling alone.
    limit_kw = _MOST_CHANGE_SDS * np.sqrt(rows.hour_variance)
    change_kw = np.clip(change * rows.unit_kw, -limit_kw, limit_kw) * (1 - rows.cooling_share)
    change_kw -= limit_kw * change_kw.sum(axis=1)[:, None] / limit_kw.sum(axis=1)[:, None]
    kw = np.maximum(rows.baseline_kw + change_kw, 0)
    kw *= rows.baseline_kw.sum(axis=1, keepdims=True) / (kw.sum(axis=1, keepdims=True) + _TINY_KW)
    return np.asarray(kw)


def _lately_missing_kw(pump: FittedPump, knots_c: Floats, day: Ints, mean_kw: Floats) -> Floats:
    """Return the kW at each knot that the pump has lately drawn less than in similar weather.

    The signature follows a drop within days, but a grid must be ready for the load to return.
    """
    days = pump.state.days
    if not len(days.day):
        return np.zeros_like(knots_c)
    nearest_c = np.clip(knots_c, *quantiles(days.felt_c, [0.1, 0.9]))
    weight = similarity(nearest_c, days.day, days.felt_c, _REBOUND_WIDTH_C)
    weight /= weight.sum(axis=1, keepdims=True)
    drawn_kw = weight @ days.kwh / 24
    missing_kw = drawn_kw - weight @ np.interp(days.felt_c, knots_c, mean_kw)
    # What the season explains, as with heating that is off for the summer, is not missing.
    steady_kwh = pump.state.signature.steady_kwh
    now_kwh = steady_kwh(pump.state.terms(days.felt_c, np.zeros_like(days.felt_c), day[:, None]))
    missing_kw -= np.maximum((weight * (steady_kwh(days.terms) - now_kwh)).sum(axis=1), 0) / 24
    counted = np.interp(missing_kw / (drawn_kw + _TINY_KW), _REBOUND_SHARES, [0, 1])

    def demand_c(temp_c: Floats) -> Floats:  # The constant stands for hot water.
        beyond_c = np.maximum(HEATING_LIMIT_C - temp_c, temp_c - COOLING_LIMIT_C)
        return np.asarray(np.maximum(beyond_c, 0) + 4)

    growth = np.clip(demand_c(knots_c) / (weight @ demand_c(days.felt_c)), 1, 3)
    return np.asarray(counted * np.maximum(missing_kw, 0) * growth)


def _still_to_come_kw(pump: FittedPump, knots_c: Floats, mean_kw: Floats) -> Floats:
    """Return how much more each cold knot draws in midwinter than on its first plausible day."""
    year = pump.state.today + np.arange(365)
    normal_c = pump.climate.normal_c(year) + pump.weather.offset_c
    midwinter = np.full(len(knots_c), year[normal_c.argmin()])
    terms = pump.state.terms(knots_c, np.zeros_like(knots_c), midwinter)
    more_kw = pump.state.signature.steady_kwh(terms) / 24 - mean_kw
    return np.asarray(np.maximum(more_kw, 0) * (knots_c < normal_c.min()))


def _days_for(pump: FittedPump, felt_c: Floats) -> Ints:
    """Return the first day on which each temperature is plausible, or else most nearly so."""
    days = pump.state.today + _MIDWEEK_DAYS + np.arange(365)
    normal_c = pump.climate.normal_c(days) + pump.weather.offset_c
    distance = np.abs(felt_c[:, None] - normal_c) / pump.climate.daily_sd_c(days)
    return np.asarray(days[np.maximum(distance, _PLAUSIBLE_SDS).argmin(axis=1)])
