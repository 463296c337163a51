"""Computes the hourly model's features. Trainer and agent both get them here, and nowhere else.

The signature gives a day's energy, and the pump's past days of similar temperature share it out
over the hours. The model moves load between the hours of that baseline, and says how much they
scatter. Without past hours the baseline is nearly flat, so what the model adds is its fleet's
typical shape. It leaves the day's energy alone: trees would learn that from the few cold days that
they have seen.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Flags, Floats, Ints, bell_exponents, clipped
from heatcast.forecast.base.calendar import is_weekend
from heatcast.forecast.base.history import History, known_hours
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
_HOURS = np.arange(24)
_TINY_KW = 1e-9
_ROUNDING_ERROR = 1e-6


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
    """Holds the baseline that the hourly model corrects.

    An hour's mean is `baseline_kw + first output * unit_kw`. The second and third outputs are
    factors on the two variances.
    """

    baseline_kw: Floats  # [day, kind of day, hour]
    unit_kw: Floats  # [day, 1, 1]
    hour_variance: Floats  # [day, 1, hour], in kW², about the day's level
    day_variance: Floats  # [day, 1, 1], in kW², of that level
    full_kw: Floats  # [day, 1, 1]: the mean load of a demanding day, at 0 °C or when cooling
    cooling_share: Floats  # [day, 1, 1], of the baseline


def hourly_days(state: PumpState, history: History) -> HourlyDays:
    """Return the past days with nearly all hours known. A missing hour gets its day's mean."""
    days = state.days
    row = days.day - history.first_day
    whole = known_hours(history.hourly_kw)[row] >= _MIN_KNOWN_HOURS
    kw = history.hourly_kw.T.take(row[whole], axis=1)
    np.copyto(kw, days.kwh[whole] / 24, where=np.isnan(kw))
    return HourlyDays(days.day[whole], days.felt_c[whole], kw.T)


def hour_rows(
    state: PumpState, past: HourlyDays, day: Ints, felt_c: Floats, weekend: Flags
) -> tuple[Floats, HourRows]:
    """Return the features and the baseline of each hour, on days at these temperatures.

    Each day is taken as one or more kinds of day, and `weekend` is [day, kind]. The features are
    [day * kind * hour, feature], with NaN where unknown.
    """
    daily = build_rows(state, single_days(day, felt_c))
    # The signature is for the median size, and a feeder adds up means.
    day_kw = daily.baseline_kwh[:, None, None] / 24 * np.exp(state.signature.size_sd**2 / 2)
    unit_kw = daily.unit_kwh[:, None, None] / 24
    cooling_share = _cooling_share(daily.terms, state.signature.shape)[:, None, None]
    usual_shape = 1 + cooling_share * COOLING_WAVE
    # A machine that is on or off varies by about the product of its mean load and its full one.
    freezing_kw = state.signature.steady_kwh(SIZE_TERMS) / 24
    full_kw = np.maximum(np.maximum(freezing_kw, cooling_share * day_kw), unit_kw / 2)
    hour_variance = (_USUAL_SCATTER * unit_kw * full_kw).repeat(24, axis=2)
    baseline_kw = (day_kw * usual_shape).repeat(weekend.shape[1], axis=1)

    of_the_day = daily.features.T[..., None, None]
    columns = {name: of_the_day[FEATURE_NAMES.index(name)] for name in _OF_THE_DAY}
    if len(past.day):
        seen = _recalled(past, day - state.today, felt_c, weekend)
        lowered = _lowered(seen.kw, seen.level_kw, day_kw, seen.sd_kw)
        profiles_kw = at_level(*lowered, day_kw, usual_shape)
        gap_c = felt_c[:, None, None] - seen.felt_c
        fitness = 1 / (1 + (gap_c / _UNLIKE_C) ** 4)  # of each memory for the day
        shares = fitness / fitness.sum(axis=0)
        baseline_kw = (shares * profiles_kw).sum(axis=0)
        hour_variance = (shares * (seen.variance + hour_variance / seen.days**2)).sum(axis=0)
        of_each_memory = {
            "profile": (profiles_kw - baseline_kw) / unit_kw,
            "level": (seen.level_kw - day_kw) / unit_kw,
            "gap_c": gap_c,
            "days": seen.days,
            "scatter": np.sqrt(seen.variance) / unit_kw,
            "peak": seen.peak_kw / unit_kw,
        }
        for name, values in of_each_memory.items():
            columns |= {f"{memory}_{name}": values[i] for i, memory in enumerate(_MEMORIES)}
    columns |= {
        "hour": _HOURS.astype(float),
        "weekend": weekend[..., None].astype(float),
        "hour_baseline": baseline_kw / unit_kw,
        "hour_vs_day": (baseline_kw - day_kw) / unit_kw,
        "hour_before": (baseline_kw.take(_HOURS - 1, axis=2) - baseline_kw) / unit_kw,
        "hour_after": (baseline_kw.take(_HOURS - 23, axis=2) - baseline_kw) / unit_kw,
    }
    features = np.empty((len(HOURLY_FEATURE_NAMES), *baseline_kw.shape), dtype=np.float32)
    for index, name in enumerate(HOURLY_FEATURE_NAMES):
        features[index] = columns.get(name, np.nan)
    # Trees would split on the sign of a rounding error, which differs between machines.
    features[np.abs(features) < _ROUNDING_ERROR] = 0
    day_variance = (columns["baseline_sd"] * unit_kw) ** 2 + (state.signature.size_sd * day_kw) ** 2
    rows = HourRows(baseline_kw, unit_kw, hour_variance, day_variance, full_kw, cooling_share)
    return features.reshape(len(features), -1).T, rows


class _Recalled(NamedTuple):
    """Holds weighted means of past days. All is [memory, day, kind of day, hour], or broadcasts."""

    kw: Floats
    level_kw: Floats  # over a week
    sd_kw: Floats
    variance: Floats  # in kW², about the day's level
    felt_c: Floats
    peak_kw: Floats
    days: Floats  # that the weights are worth


def _recalled(past: HourlyDays, lead_days: Ints, felt_c: Floats, weekend: Flags) -> _Recalled:
    """Return what each memory recalls for these days."""
    weights = _weights(past, lead_days, felt_c)
    weight = weights[:-1].reshape(-1, len(past.day))
    kw, on_weekend = past.kw.T, is_weekend(past.day)
    by_day = [on_weekend, past.felt_c, past.peak_kw, past.level_kw]
    moments = np.concatenate([kw, kw**2, (kw - past.level_kw) ** 2, by_day])
    total = weight.sum(axis=1, keepdims=True)
    shape = len(_MEMORIES), len(felt_c), 1, -1
    means = (weight @ moments.T / total).reshape(shape)
    mean_kw, square_kw, off_square_kw = (means[..., at : at + 24] for at in (0, 24, 48))
    weekend_share, seen_c, peak_kw, level_kw = (means[..., at : at + 1] for at in range(72, 76))
    weekend_kw = _weekend_effect_kw(moments[:48], on_weekend, weights[-1])[:, None]
    week_kw = mean_kw + (KIND_SHARES[1] - weekend_share) * weekend_kw
    days = total[:, 0] ** 2 / np.vecdot(weight, weight)
    return _Recalled(
        kw=np.maximum(week_kw + (weekend[..., None] - KIND_SHARES[1]) * weekend_kw, 0),
        level_kw=np.maximum(week_kw, 0).mean(axis=-1, keepdims=True),
        sd_kw=np.sqrt(np.maximum(square_kw - mean_kw**2, 0)),
        variance=np.maximum(off_square_kw - (mean_kw - level_kw) ** 2, 0),
        felt_c=seen_c,
        peak_kw=peak_kw,
        days=np.minimum(days, _MOST_DAYS).reshape(shape),
    )


def _lowered(
    kw: Floats, level_kw: Floats, wanted_kw: Floats, sd_kw: Floats
) -> tuple[Floats, Floats]:
    """Take surplus load from the part that varies between days, since timers run in any weather.

    Return the profile and its level, which is still too high if too little varies.
    """
    varying_kw = np.minimum(kw, 2 * sd_kw)
    varying_level_kw = varying_kw.mean(axis=-1, keepdims=True)
    taken = clipped((level_kw - wanted_kw) / (varying_level_kw + _TINY_KW), 0, 1)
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


def _weights(past: HourlyDays, lead_days: Ints, felt_c: Floats) -> Floats:
    """Return weights of up to 1, [memory, day, past day]. The last memory is the weekly one."""
    days, width_c = np.array([*_MEMORIES.values(), _WEEKLY_MEMORY]).T[..., None]
    # Beyond the coming week, a past day's age matters less, and its temperature matters more.
    memory_days = days + np.maximum(lead_days - 7, 0)
    narrowest_c = _MEMORIES["long"].width_c
    width_c = narrowest_c + (width_c - narrowest_c) * days / memory_days
    age = past.day[-1] - past.day
    exponents = bell_exponents(
        np.concatenate([felt_c] * len(days)), width_c.ravel(), past.felt_c, age, memory_days.ravel()
    )
    exponents -= exponents.max(axis=1, keepdims=True)
    # Far below the largest, a weight counts for nothing, and its exponential is slow to work out.
    exponents.clip(-60, 0, out=exponents)
    return np.exp(exponents, out=exponents).reshape(*memory_days.shape, -1)


def _weekend_effect_kw(moments: Floats, weekend: Flags, weight: Floats) -> Floats:
    """Return weekends' kW less weekdays', [day, hour], as far as that stands out from chance.

    The `moments` are [each hour's kW and then their squares, past day].
    """
    if not 0 < np.count_nonzero(weekend) < len(weekend):
        return np.zeros((len(weight), 24))
    weight = weight + _TINY_KW * weight.sum(axis=1, keepdims=True)
    by_kind = np.array([~weekend, weekend], dtype=float)[:, None] * weight
    total = by_kind.sum(axis=2, keepdims=True)
    means = by_kind @ moments.T / total
    mean_kw, square_kw = means[..., :24], means[..., 24:]
    # This is the variance of a mean. With a single day, the sd equals the mean itself.
    one_in = np.vecdot(by_kind, by_kind)[..., None] / total**2
    chance = _TINY_KW + (one_in * (square_kw - (1 - one_in**2) * mean_kw**2)).sum(axis=0)
    effect_kw = mean_kw[1] - mean_kw[0]
    return np.asarray(effect_kw * effect_kw**2 / (effect_kw**2 + _CHANCE_WEIGHT * chance))


def _cooling_share(terms: Floats, shape: Floats) -> Floats:
    """Return the share of each day's load that is cooling, by the pump's lasting shape."""
    cooling = np.maximum(terms[:, Term.COOLING] * shape[Term.COOLING], 0)
    return np.asarray(cooling / np.maximum(terms @ shape, cooling + _TINY_KW))
