"""Computes the hourly model's features. Trainer and agent both get them here, and nowhere else.

The signature gives a day's energy, and the pump's past days of similar temperature share it out
over the hours. The model moves load between the hours of that baseline, and says how much they
scatter. Without past hours the baseline is nearly flat, so what the model adds is its fleet's
typical shape. It leaves the day's energy alone: trees would learn that from the few cold days that
they have seen.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints
from heatcast.forecast.base.calendar import is_weekend
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.features import FEATURE_NAMES, PumpState, build_rows
from heatcast.forecast.daily.signature import SIZE_TERMS, Term
from heatcast.forecast.hourly.loads import KIND_SHARES
from heatcast.forecast.weather.periods import single_days


class Memory(NamedTuple):
    """Says how past days are weighted into a profile."""

    days: float  # a day that is this much older counts 1/e as much
    width_c: float  # of the bell curve over felt temperature


# Short memories follow a changed timer, and long ones average chance out and recall last winter.
# These are rounded from a few trials on `swiss-pumps`.
_MEMORIES = {
    "short": Memory(6, 5.5),
    "medium": Memory(22, 4),
    "long": Memory(200, 2),
}
# A weekly rhythm is seen only once a week, so it takes many weeks to tell it from chance.
_WEEKLY_MEMORY = Memory(120, 5)
_CHANCE_WEIGHT = 3  # With this weight, an effect of 1.7 standard errors counts half.
_UNLIKE_C = 5  # A memory of days this much warmer or colder counts half.
_OF_A_MEMORY = ("profile", "level", "gap_c", "days", "scatter", "peak")
_OF_THE_DAY = (
    "baseline",
    "baseline_sd",
    "baseline_vs_steady",
    "size_sd",
    "noisiness",
    "heating_on",
    "lead_days",
    "last_day",
    "last_7_days",
    "idle_share",
    "like_days",
    "ground_source",
)
HOURLY_FEATURE_NAMES = (
    *("hour", "weekend", "hour_baseline", "hour_vs_day", "hour_before", "hour_after"),
    *(f"{memory}_{name}" for memory in _MEMORIES for name in _OF_A_MEMORY),
    *_OF_THE_DAY,
)

_MIN_KNOWN_HOURS = 22  # This keeps the day of spring's clock change, and a day with a restart.
# An hour's variance starts from this, until a pump has shown its own. The model corrects it.
_USUAL_SCATTER = 0.3
_MOST_DAYS = 20  # Counting further would only tell the model the date.
# Cooling follows the afternoon's heat. This wave is a judgement, for pumps that have not shown it.
COOLING_WAVE = 0.6 * np.cos(2 * np.pi * (np.arange(24) - 16) / 24)
_TINY_KW = 1e-9


@dataclass(frozen=True)
class HourlyDays:
    """Holds the past days whose hours are known."""

    day: Ints
    felt_c: Floats
    kw: Floats  # [day, local hour]

    @cached_property
    def peak_kw(self) -> Floats:
        return np.asarray(self.kw.max(axis=1))

    @cached_property
    def level_kw(self) -> Floats:
        return np.asarray(self.kw.mean(axis=1))


@dataclass(frozen=True)
class HourRows:
    """Holds the hourly features and the baseline that a model corrects.

    An hour's mean is `baseline_kw + first output * unit_kw`. The second and third outputs are
    factors on the two variances.
    """

    features: Floats  # [day, hour, feature]; NaN where unknown
    baseline_kw: Floats  # [day, hour]
    unit_kw: Floats  # [day, 1]
    hour_variance: Floats  # [day, hour], in kW², about the day's level
    day_variance: Floats  # [day, 1], in kW², of that level
    full_kw: Floats  # [day, 1]: the mean load of a demanding day, at 0 °C or when cooling
    cooling_share: Floats  # [day, 1], of the baseline


def hourly_days(state: PumpState, history: History) -> HourlyDays:
    """Return the past days with nearly all hours known. A missing hour gets its day's mean."""
    kw = history.hourly_kw[state.days.day - history.first_day]
    whole = (~np.isnan(kw)).sum(axis=1) >= _MIN_KNOWN_HOURS
    kw = np.where(np.isnan(kw), state.days.kwh[:, None] / 24, kw)
    return HourlyDays(state.days.day[whole], state.days.felt_c[whole], kw[whole])


def hour_rows(
    state: PumpState, past: HourlyDays, day: Ints, felt_c: Floats, weekend: Flags
) -> HourRows:
    """Return the features of each hour, for weekdays or weekend days at these temperatures."""
    daily = build_rows(state, single_days(day, felt_c))
    # The signature is for the median size, and a feeder adds up means.
    day_kw = daily.baseline_kwh[:, None] / 24 * np.exp(state.signature.size_sd**2 / 2)
    unit_kw = daily.unit_kwh[:, None] / 24
    cooling_share = _cooling_share(state, day, felt_c)[:, None]
    usual_shape = 1 + cooling_share * COOLING_WAVE

    columns = {name: daily.features[:, [FEATURE_NAMES.index(name)]] for name in _OF_THE_DAY}
    baseline_kw = day_kw * usual_shape
    # A machine that is on or off varies by about the product of its mean load and its full one.
    freezing_kw = state.signature.steady_kwh(SIZE_TERMS) / 24
    full_kw = np.maximum(np.maximum(freezing_kw, cooling_share * day_kw), unit_kw / 2)
    hour_variance = np.broadcast_to(_USUAL_SCATTER * unit_kw * full_kw, baseline_kw.shape)
    if len(past.day):
        profiles_kw = {}
        variances = []
        fitness = []  # of each memory for the day, by how close their temperatures are
        off_level_kw = past.kw - past.level_kw[:, None]
        # Each memory needs its weighted means of all these.
        moments = np.array([past.kw, past.kw**2, off_level_kw, off_level_kw**2])
        is_past_weekend = is_weekend(past.day)
        weights = partial(_weights, past, day - state.today, felt_c)
        weekend_kw = _weekend_effect_kw(past, weights(_WEEKLY_MEMORY))
        for name, memory in _MEMORIES.items():
            weight = weights(memory)
            weekend_share = (weight @ is_past_weekend)[:, None]
            mean_kw, square_kw, off_kw, off_square_kw = weight @ moments
            week_kw = mean_kw + (KIND_SHARES[1] - weekend_share) * weekend_kw
            seen_kw = np.maximum(week_kw + (weekend[:, None] - KIND_SHARES[1]) * weekend_kw, 0)
            level_kw = np.maximum(week_kw, 0).mean(axis=1, keepdims=True)
            sd_kw = np.sqrt(np.maximum(square_kw - mean_kw**2, 0))
            lowered = _lowered(seen_kw, level_kw, day_kw, sd_kw)
            profiles_kw[name] = at_level(*lowered, day_kw, usual_shape)
            gap_c = (felt_c - weight @ past.felt_c)[:, None]
            fitness.append(1 / (1 + (gap_c / _UNLIKE_C) ** 4))
            variance = np.maximum(off_square_kw - off_kw**2, 0)
            days = np.minimum(1 / (weight**2).sum(axis=1, keepdims=True), _MOST_DAYS)
            variances.append(variance + hour_variance / days**2)
            columns |= {
                f"{name}_level": (level_kw - day_kw) / unit_kw,
                f"{name}_gap_c": gap_c,
                f"{name}_days": days,
                f"{name}_scatter": np.sqrt(variance) / unit_kw,
                f"{name}_peak": (weight @ past.peak_kw)[:, None] / unit_kw,
            }
        shares = np.array(fitness) / np.sum(fitness, axis=0)
        baseline_kw = (shares * list(profiles_kw.values())).sum(axis=0)
        hour_variance = (shares * variances).sum(axis=0)
        for name, profile_kw in profiles_kw.items():
            columns[f"{name}_profile"] = (profile_kw - baseline_kw) / unit_kw
    columns |= {
        "hour": np.arange(24.0),
        "weekend": weekend[:, None].astype(float),
        "hour_baseline": baseline_kw / unit_kw,
        "hour_vs_day": (baseline_kw - day_kw) / unit_kw,
        "hour_before": (np.roll(baseline_kw, 1, axis=1) - baseline_kw) / unit_kw,
        "hour_after": (np.roll(baseline_kw, -1, axis=1) - baseline_kw) / unit_kw,
    }
    features = np.empty((len(day), 24, len(HOURLY_FEATURE_NAMES)), dtype=np.float32)
    for index, name in enumerate(HOURLY_FEATURE_NAMES):
        features[..., index] = columns.get(name, np.nan)
    day_variance = (columns["baseline_sd"] * unit_kw) ** 2 + (state.signature.size_sd * day_kw) ** 2
    return HourRows(
        features, baseline_kw, unit_kw, hour_variance, day_variance, full_kw, cooling_share
    )


def _lowered(
    kw: Floats, level_kw: Floats, wanted_kw: Floats, sd_kw: Floats
) -> tuple[Floats, Floats]:
    """Take surplus load from the part that varies between days, since timers run in any weather.

    Return the profile and its level, which is still too high if too little varies.
    """
    varying_kw = np.minimum(kw, 2 * sd_kw)
    varying_level_kw = varying_kw.mean(axis=-1, keepdims=True)
    taken = np.clip((level_kw - wanted_kw) / (varying_level_kw + _TINY_KW), 0, 1)
    return kw - taken * varying_kw, level_kw - taken * varying_level_kw


def at_level(kw: Floats, level_kw: Floats, wanted_kw: Floats, usual_shape: Floats) -> Floats:
    """Return a profile [..., hour] moved from a daily mean of `level_kw` to one of `wanted_kw`.

    Less load scales it down. More load cannot scale it up, since a timer's hour is full already and
    a summer's profile says little of a winter's. The extra goes evenly to the hours in which the
    pump runs, and the more of it there is, the more it follows `usual_shape`.
    """
    kept = np.minimum(wanted_kw / (level_kw + _TINY_KW), 1)
    extra_kw = wanted_kw - kept * level_kw
    running = np.minimum(kw, level_kw) + _TINY_KW
    seen_share = level_kw / (level_kw + extra_kw + _TINY_KW)
    own_shape = running / running.mean(axis=-1, keepdims=True)
    return np.asarray(
        kept * kw + extra_kw * (seen_share * own_shape + (1 - seen_share) * usual_shape)
    )


def _weights(past: HourlyDays, lead_days: Ints, felt_c: Floats, memory: Memory) -> Floats:
    """Return the weights [day, past day], which sum to 1 for each day."""
    # Beyond the coming week, a past day's age matters less, and its temperature matters more.
    memory_days = memory.days + np.maximum(lead_days - 7, 0)[:, None]
    narrowest_c = _MEMORIES["long"].width_c
    width_c = narrowest_c + (memory.width_c - narrowest_c) * memory.days / memory_days
    distance = (felt_c[:, None] - past.felt_c) / width_c
    log_weight = past.day / memory_days - distance**2 / 2
    # Far below the largest, a weight counts for nothing, and its exponential is slow to work out.
    weight = np.exp(np.maximum(log_weight - log_weight.max(axis=1, keepdims=True), -60))
    return np.asarray(weight / weight.sum(axis=1, keepdims=True))


def _weekend_effect_kw(past: HourlyDays, weight: Floats) -> Floats:
    """Return weekends' kW less weekdays', [day, hour], as far as that stands out from chance."""
    weekend = is_weekend(past.day)
    if weekend.all() or not weekend.any():
        return np.zeros((len(weight), 24))
    means_kw = []
    chance = _TINY_KW
    for kind in (~weekend, weekend):
        share = (weight + _TINY_KW) * kind
        share /= share.sum(axis=1, keepdims=True)
        means_kw.append(mean_kw := share @ past.kw)
        # This is the variance of a mean. With a single day, the sd equals the mean itself.
        one_in = (share**2).sum(axis=1, keepdims=True)
        chance += one_in * (share @ past.kw**2 - (1 - one_in**2) * mean_kw**2)
    effect_kw = means_kw[1] - means_kw[0]
    return np.asarray(effect_kw * effect_kw**2 / (effect_kw**2 + _CHANCE_WEIGHT * chance))


def _cooling_share(state: PumpState, day: Ints, felt_c: Floats) -> Floats:
    """Return the share of each day's load that is cooling, by the pump's lasting shape."""
    terms = state.terms(felt_c, np.zeros_like(felt_c), day)
    shape = state.signature.shape
    cooling = np.maximum(terms[:, Term.COOLING] * shape[Term.COOLING], 0)
    return np.asarray(cooling / np.maximum(terms @ shape, cooling + _TINY_KW))
