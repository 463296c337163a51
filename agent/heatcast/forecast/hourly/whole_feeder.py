"""Works out a whole feeder's load by temperature and hour, from its own days alone.

Each knot is the mean of the days of like weather, once those are moved to its temperature along the
feeder's own slope. Nothing here assumes a compressor or a heater, and hours may be negative.

docs/models/evidence.md says on which data the constants were chosen.
"""

import numpy as np

from heatcast.core.arrays import Flags, Floats
from heatcast.core.message import MAX_KW
from heatcast.forecast.base.calendar import is_weekend
from heatcast.forecast.daily.pump import FittedPump
from heatcast.forecast.hourly.loads import KIND_SHARES, TEMPS_C, Loads
from heatcast.forecast.hourly.own_hours import similarity
from heatcast.forecast.hourly.peaks import TOP_SHARE
from heatcast.forecast.hourly.response import MIN_SHAPE_DAYS

_LIKE_C = 3.0  # Days this near in temperature give a knot's level and shape.
_SLOPE_C = 20.0  # Those this near give its slope.
_SEEN_DAYS = 10  # Beyond the temperature that so many days have reached, load is extrapolated.
_HEATING_BELOW_C, _COOLING_ABOVE_C = 13, 20
# Until its days show otherwise, load grows by these shares for each degree of cold and of heat.
# That guess counts as much as days whose temperatures have this sum of squares.
_USUAL_SHARES_PER_C, _USUAL_WEIGHT_C2 = (0.02, 0.03), 100.0
_KIND_DAYS = 2.0  # The mean of all days counts as so many weekdays, and as so many weekend days.
_RECENT_DAYS = 21  # A departure from the long-run load counts 1/e after so many days.
# A spell's highest hour lies as far above the mean as these shares of single days' do.
_LIKELY_DAYS, _P90_DAYS = 0.7, 0.99
# By these shares, the load's level may change, and may be wrong for each unseen degree.
_LEVEL_SD, _SD_PER_UNSEEN_C = 0.1, 0.015
_HOUR_SD_WITHOUT_HOURS = 0.4  # of the day's mean
# With solar, unseen cold adds to no hour more than this multiple of what it adds at night.
_DAY_OVER_NIGHT, _NIGHT = 1.5, np.r_[0:6, 21:24]
_TINY_KW = 1e-6


def whole_feeder_loads(feeder: FittedPump) -> tuple[Loads, bool]:
    """Return the loads at each knot, and whether they have the feeder's own hourly shape."""
    days = feeder.state.days
    hourly_kw = feeder.history.hourly_kw[days.day - feeder.history.first_day]
    used = np.isfinite(hourly_kw).sum(axis=1) >= 22
    if own_shape := bool(used.sum() >= MIN_SHAPE_DAYS):
        hourly_kw = hourly_kw[used]
        hourly_kw = np.where(np.isnan(hourly_kw), np.nanmean(hourly_kw, 1)[:, None], hourly_kw)
    else:
        used, hourly_kw = np.ones_like(used), np.outer(days.kwh / 24, np.ones(24))
    knots_c = TEMPS_C + feeder.weather.sensor_bias_c
    if not used.any():
        none = np.zeros(len(knots_c))
        hours = np.zeros((len(knots_c), 2, 24))
        return Loads.of_pumps(
            hours, hours[:, 0], none, none, none, none, none, none + MAX_KW
        ), False
    day, felt_c = days.day[used], days.felt_c[used]
    outer = min(_SEEN_DAYS, 1 + len(day) // 10)
    seen_c = np.clip(knots_c, *np.sort(felt_c)[[outer - 1, -outer]])
    weight = _shares(similarity(seen_c, day, felt_c, _LIKE_C))  # [knot, day]
    near = similarity(seen_c, day, felt_c, _SLOPE_C)
    slope_kw = _slopes_kw(near, felt_c, hourly_kw, seen_c)
    # This is each day as it would have been at the nearest temperature that the feeder has seen.
    moved_kw = hourly_kw + (seen_c[:, None] - felt_c)[..., None] * slope_kw[:, None]
    weekend = is_weekend(day)
    kw = _by_kind(moved_kw, weight, weekend)
    off_kw = moved_kw - kw[:, weekend.astype(int)]  # [knot, day, hour]
    # A day's level is judged by its busy hours, so that a cloudy noon says nothing of the evening.
    drawn_kw = _drawn_kw(kw)
    day_off = np.einsum("kdh,kh->kd", off_kw, _shares(drawn_kw**2) / drawn_kw)
    hour_off_kw = off_kw - day_off[..., None] * drawn_kw[:, None]
    hour_sd_kw = np.sqrt(np.einsum("kd,kdh->kh", weight, hour_off_kw**2))
    seen_kw = drawn_kw.mean(axis=1)
    day_sd_kw = seen_kw * np.sqrt((weight * day_off**2).sum(axis=1))
    excess_kw = moved_kw.max(axis=2) - kw.max(axis=(1, 2))[:, None]
    likely_kw, p90_kw = (_quantile(excess_kw, weight, p) for p in (_LIKELY_DAYS, _P90_DAYS))

    nearest = np.abs(seen_c[:, None] - felt_c).argmin(axis=0)
    recent = _shares(np.exp((day - day[-1]) / _RECENT_DAYS))
    lately_kw = recent @ off_kw[nearest, np.arange(len(day))]
    missing_kw = -recent @ (day_off * seen_kw[:, None])[nearest, np.arange(len(day))]
    unseen_c = _unseen_c(knots_c, seen_c)
    if (hourly_kw < 0).any():  # Colder days are shorter, which passes for heating by day.
        night_kw = _DAY_OVER_NIGHT * slope_kw[:, _NIGHT].min(axis=1, keepdims=True)
        slope_kw = np.maximum(slope_kw, np.minimum(night_kw, 0))
    kw = kw + lately_kw + _growth_kw(kw, slope_kw, seen_c, unseen_c)[:, None]
    size_kw = _drawn_kw(kw).mean(axis=1)
    # Scatter grows more slowly than the load does.
    scatter = np.sqrt(size_kw / seen_kw)
    if not own_shape:
        hour_sd_kw = np.outer(_HOUR_SD_WITHOUT_HOURS * seen_kw, np.ones(24))
        likely_kw, p90_kw = likely_kw + 2 * hour_sd_kw[:, 0], p90_kw + 3 * hour_sd_kw[:, 0]
    busiest_kw = kw.max(axis=(1, 2))
    loads = Loads.of_pumps(
        kw=kw,
        hour_sd_kw=scatter[:, None] * hour_sd_kw,
        day_sd_kw=np.hypot(scatter * day_sd_kw, _LEVEL_SD * size_kw),
        extrapolation_sd_kw=_SD_PER_UNSEEN_C * unseen_c.sum(axis=0) * size_kw,
        top_kw=busiest_kw + scatter * np.maximum(likely_kw, 0) / TOP_SHARE,
        # A grid must be ready for load that has lately been missing to return.
        rebound_kw=np.full(len(knots_c), max(missing_kw, 0)),
        top_p90_kw=busiest_kw + scatter * np.maximum(p90_kw, 0),
        nameplate_kw=np.full(len(knots_c), np.inf),
    )
    return loads, own_shape


def _drawn_kw(kw: Floats) -> Floats:
    """Return what is drawn from the grid on an average day, [knot, hour]. It is never zero."""
    return np.asarray(np.maximum(KIND_SHARES @ kw, _TINY_KW))


def _slopes_kw(weight: Floats, felt_c: Floats, hourly_kw: Floats, at_c: Floats) -> Floats:
    """Return the kW for each degree, [knot, hour], by a regression with these weights."""
    # Heating and cooling have opposite slopes, so each is fitted without the other's days.
    cold, hot = at_c < _HEATING_BELOW_C, at_c > _COOLING_ABOVE_C
    other_side = np.outer(cold, felt_c > _HEATING_BELOW_C + _LIKE_C)
    other_side |= np.outer(hot, felt_c < _COOLING_ABOVE_C - _LIKE_C)
    weight = np.where(other_side, _TINY_KW * weight, weight)
    share = _shares(weight)
    apart_c = felt_c - (share @ felt_c)[:, None]
    usual = _USUAL_SHARES_PER_C[1] * hot - _USUAL_SHARES_PER_C[0] * cold
    usual_kw = usual[:, None] * np.maximum(share @ hourly_kw, 0)
    slope_kw = (weight * apart_c) @ hourly_kw + _USUAL_WEIGHT_C2 * usual_kw
    return np.asarray(slope_kw / ((weight * apart_c**2).sum(axis=1) + _USUAL_WEIGHT_C2)[:, None])


def _unseen_c(knots_c: Floats, seen_c: Floats) -> Floats:
    """Return the degrees of heating and of cooling, [2, knot], beyond those that were seen."""
    colder_c = np.minimum(seen_c, _HEATING_BELOW_C) - knots_c
    return np.maximum([colder_c, knots_c - np.maximum(seen_c, _COOLING_ABOVE_C)], 0)


def _growth_kw(kw: Floats, slope_kw: Floats, seen_c: Floats, unseen_c: Floats) -> Floats:
    """Return what unseen cold or heat adds, [knot, hour]. It never takes load away."""
    usual_kw = np.multiply.outer(_USUAL_SHARES_PER_C, _drawn_kw(kw))
    has_seen = np.array([seen_c < _HEATING_BELOW_C, seen_c > _COOLING_ABOVE_C])[..., None]
    per_c_kw = np.where(has_seen, np.maximum([-slope_kw, slope_kw], 0), usual_kw)
    return np.asarray((unseen_c[..., None] * per_c_kw).sum(axis=0))


def _by_kind(kw: Floats, weight: Floats, weekend: Flags) -> Floats:
    """Return the mean of `kw` [knot, day, hour] on weekdays and weekends, as [knot, kind, hour]."""
    days = weight / (weight**2).sum(axis=1, keepdims=True)  # They add up to the days that count.
    by_kind = days[:, None] * np.array([~weekend, weekend]) + _KIND_DAYS * weight[:, None]
    return np.asarray(_shares(by_kind) @ kw)


def _quantile(values: Floats, weight: Floats, share: float) -> Floats:
    """Return the weighted quantile of each row."""
    order = values.argsort(axis=1)
    below = np.take_along_axis(weight, order, 1).cumsum(axis=1) < share
    return np.take_along_axis(np.sort(values), below.sum(axis=1, keepdims=True), 1)[:, 0]


def _shares(weight: Floats) -> Floats:
    return np.asarray(weight / weight.sum(axis=-1, keepdims=True))
