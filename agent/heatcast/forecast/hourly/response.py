"""Works out pumps' loads by temperature and hour, by running the hourly model at each knot."""

from collections.abc import Sequence

import numpy as np

from heatcast.core.arrays import Floats, Ints, clipped, quantiles, rows_of, stacked
from heatcast.forecast.daily.pump import FittedPump
from heatcast.forecast.daily.signature import (
    COOLING_LIMIT_C,
    HEATING_LIMIT_C,
    Term,
    in_season,
    lift_factor,
    weather_terms,
)
from heatcast.forecast.hourly.equipment import Described, Equipment, Wanted, week_mean_kw
from heatcast.forecast.hourly.features import HourlyDays, HourRows, hour_rows, hourly_days
from heatcast.forecast.hourly.loads import KIND_SHARES, TEMPS_C, Loads
from heatcast.forecast.hourly.own_hours import OwnHours, similarity

# A knot describes the first day on which its temperature lies within this many standard deviations
# of the normal. So next week's knots know how the pump runs now, and the coldest are midwinter's.
_PLAUSIBLE_SDS = 2.8
_MIDWEEK_DAYS = 3
_WEEKEND = np.tile([False, True], (len(TEMPS_C), 1))  # Each knot is taken as both kinds of day.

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
    """Return one pump's loads, as `responses` does."""
    return responses([pump], [design_cold_c])[0][0]


def responses(
    pumps: Sequence[FittedPump], design_cold_c: Sequence[float]
) -> list[tuple[Loads, bool]]:
    """Return each pump's loads at the knots, and whether they have its own hourly shape.

    A knot is an open-air temperature that is held for some days.
    """
    if not pumps:
        return []
    pasts = [hourly_days(pump.state, pump.history) for pump in pumps]
    wanted = _wanted_loads(pumps, pasts)
    each = zip(pasts, wanted.felt_c, wanted.level_kw, wanted.full_kw, strict=True)
    shown = stacked([OwnHours.of(past).shown(*knots) for past, *knots in each])
    given = Described.of([(pump.state.site, pump.state.cold) for pump in pumps])
    loads = Equipment(given, shown, wanted, _column(design_cold_c) + wanted.bias_c).loads()
    return [(rows_of(loads, i), len(past.day) >= MIN_SHAPE_DAYS) for i, past in enumerate(pasts)]


def _wanted_loads(pumps: Sequence[FittedPump], pasts: Sequence[HourlyDays]) -> Wanted:
    """Return the loads that the hourly model gives at each knot, before any limit."""
    bias_c = _column([pump.weather.sensor_bias_c for pump in pumps])
    felt_c = TEMPS_C + bias_c
    days = list(map(_days_for, pumps, felt_c))
    features, each_rows = zip(
        *(
            hour_rows(pump.state, past, day, knots_c, _WEEKEND)
            for pump, past, day, knots_c in zip(pumps, pasts, days, felt_c, strict=True)
        ),
        strict=True,
    )
    rows: HourRows = stacked(each_rows)
    outputs = [pump.model.hourly.predict(own).T for pump, own in zip(pumps, features, strict=True)]
    change, hour_factor, day_factor = np.stack(outputs, 1).reshape(3, *rows.baseline_kw.shape)
    cold_edge_c, hot_edge_c = np.array([_edges_c(pump) for pump in pumps]).T[..., None]
    colds = [(pump.state.cold, pump.state.site) for pump in pumps]
    # An older bundle's signature goes on in a straight line. Its slope holds half the loss.
    loss_per_c = _column([0 if c.in_signature else c.loss_per_c(site) / 2 for c, site in colds])
    lift = lift_factor(np.minimum(felt_c - cold_edge_c, 0), loss_per_c)
    kw = _corrected_kw(rows, change) * lift[..., None, None]
    level_kw = week_mean_kw(kw)

    def sd_kw(variance: Floats, factor: Floats) -> Floats:
        return np.asarray(np.sqrt(KIND_SHARES @ (variance * np.maximum(factor, _LEAST_FACTOR))))

    # Only the load that depends on the weather is extrapolated.
    heating_kw = level_kw - level_kw.min(axis=1, keepdims=True)
    extrapolated = np.maximum(cold_edge_c - felt_c, 0) * heating_kw
    extrapolated += np.maximum(felt_c - hot_edge_c, 0) * rows.cooling_share[..., 0, 0] * level_kw
    return Wanted(
        bias_c=bias_c,
        kw=kw,
        hour_sd_kw=sd_kw(rows.hour_variance, hour_factor),
        day_sd_kw=sd_kw(rows.day_variance, day_factor.mean(axis=-1, keepdims=True))[..., 0],
        shared_sd_kw=_column([cold.shared_sd_per_c for cold, _ in colds]) * extrapolated,
        rebound_kw=np.maximum(
            list(map(_lately_missing_kw, pumps, felt_c, days, level_kw)),
            list(map(_still_to_come_kw, pumps, felt_c, level_kw)),
        ),
        full_kw=rows.full_kw[..., 0, 0],
        edge_c=cold_edge_c,
    )


def _column(values: Sequence[float]) -> Floats:
    return np.array(values, dtype=float)[:, None]


def _edges_c(pump: FittedPump) -> tuple[float, float]:
    """Return the coldest and the hottest felt temperature that the pump has seen."""
    seen_c = np.sort(pump.state.days.felt_c)
    return (
        seen_c[_SEEN_DAYS - 1 :].min(initial=_MILDEST_EDGES_C[0]),
        seen_c[:-_SEEN_DAYS].max(initial=_MILDEST_EDGES_C[1]),
    )


def _corrected_kw(rows: HourRows, change: Floats) -> Floats:
    """Return the baseline [..., hour] with the model's change, which keeps each day's energy."""
    # The model smooths out what is chance in its own fleet. It may not move an hour further than
    # that hour scatters, or it would smooth out a timer. It has not seen at what hours a house is
    # cooled, so it leaves cooling alone.
    limit_kw = _MOST_CHANGE_SDS * np.sqrt(rows.hour_variance)
    change_kw = clipped(change * rows.unit_kw, -limit_kw, limit_kw) * (1 - rows.cooling_share)
    change_kw -= limit_kw * (change_kw.sum(axis=-1) / limit_kw.sum(axis=-1))[..., None]
    kw = np.maximum(rows.baseline_kw + change_kw, 0)
    kw *= (rows.baseline_kw.sum(axis=-1) / (kw.sum(axis=-1) + _TINY_KW))[..., None]
    return np.asarray(kw)


def _lately_missing_kw(pump: FittedPump, knots_c: Floats, day: Ints, mean_kw: Floats) -> Floats:
    """Return the kW at each knot that the pump has lately drawn less than in similar weather.

    The signature follows a drop within days, but a grid must be ready for the load to return.
    """
    days = pump.state.days
    if not len(days.day):
        return np.zeros_like(knots_c)
    nearest_c = clipped(knots_c, *quantiles(days.felt_c, [0.1, 0.9]))
    weight = similarity(nearest_c, days.day, days.felt_c, _REBOUND_WIDTH_C)
    weight /= weight.sum(axis=1, keepdims=True)
    drawn_kw = weight @ days.kwh / 24
    missing_kw = drawn_kw - weight @ np.interp(days.felt_c, knots_c, mean_kw)
    # What the season explains, as with heating that is off for the summer, is not missing.
    signature, site = pump.state.signature, pump.state.site
    shapes = in_season(signature.shape * np.ones((len(day), len(Term))), day, site.latitude)
    terms = weather_terms(days.felt_c, 0, pump.state.cold.signature_loss_per_c(site))
    now_kwh = signature.size_kwh * np.vecdot(weight, np.maximum(shapes @ terms.T, 0))
    missing_kw -= np.maximum(weight @ signature.steady_kwh(days.terms) - now_kwh, 0) / 24
    counted = np.interp(missing_kw / (drawn_kw + _TINY_KW), _REBOUND_SHARES, [0, 1])

    def demand_c(temp_c: Floats) -> Floats:  # The constant stands for hot water.
        beyond_c = np.maximum(HEATING_LIMIT_C - temp_c, temp_c - COOLING_LIMIT_C)
        return np.asarray(np.maximum(beyond_c, 0) + 4)

    growth = clipped(demand_c(knots_c) / (weight @ demand_c(days.felt_c)), 1, 3)
    return np.asarray(counted * np.maximum(missing_kw, 0) * growth)


def _still_to_come_kw(pump: FittedPump, knots_c: Floats, mean_kw: Floats) -> Floats:
    """Return how much more each cold knot draws in midwinter than on its first plausible day."""
    normal_c = pump.year_c
    midwinter = pump.state.today + int(normal_c.argmin())
    terms = pump.state.terms(knots_c, 0, range(midwinter, midwinter + 1))
    more_kw = pump.state.signature.steady_kwh(terms) / 24 - mean_kw
    return np.asarray(np.maximum(more_kw, 0) * (knots_c < normal_c.min()))


def _days_for(pump: FittedPump, felt_c: Floats) -> Ints:
    """Return the first day on which each temperature is plausible, or else most nearly so."""
    first_day = pump.state.today + _MIDWEEK_DAYS
    days = range(first_day, first_day + 365)
    normal_c = pump.climate.normal_c(days) + pump.weather.offset_c
    distance = np.abs(felt_c[:, None] - normal_c) / pump.climate.daily_sd_c(days)
    return np.asarray(first_day + distance.clip(_PLAUSIBLE_SDS, np.inf).argmin(axis=1))
