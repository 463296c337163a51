"""Adds pumps up. Their weather is shared, so it does not average out; their own errors do."""

from statistics import NormalDist

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.months import RUNGS_TO_OUTCOMES

# Part of each pump's own error is common to all: sun, wind, prices, and the model's own bias.
# The value was chosen on `swiss-pumps`; docs/accuracy.md gives its effect under Feeders.
OWN_CORRELATION = 0.05

# Stands in for zero as a divisor.
_TINY = 1e-9
# Keeps the lognormal error finite where next to nothing of a month's energy is still open.
_MAX_RELATIVE_SD = 3

# Equally likely values of a standard normal, as many as the weather has outcomes.
_OUTCOMES = RUNGS_TO_OUTCOMES.shape[1]
_OWN_Z = np.array([NormalDist().inv_cdf((n + 0.5) / _OUTCOMES) for n in range(_OUTCOMES)])


def own_sd(sd: Floats) -> Floats:
    """The standard deviation of a total's own error, from its pumps' along the first axis."""
    independent = (sd**2).sum(axis=0)
    shared = sd.sum(axis=0) ** 2
    return np.asarray(np.sqrt((1 - OWN_CORRELATION) * independent + OWN_CORRELATION * shared))


def quantiles(ladder_kwh: Floats, own_sd_kwh: Floats, known_kwh: Floats) -> Floats:
    """[..., (p10, p50, p90)] of a total, from its summed ladder [..., rung].

    What is not yet known of the total is the product of an outcome of the weather and a factor for
    the pumps' own error. All such pairs are equally likely.
    """
    open_kwh = np.maximum(ladder_kwh - known_kwh[..., None], 0) @ RUNGS_TO_OUTCOMES
    relative_sd = own_sd_kwh / np.maximum(open_kwh.mean(axis=-1), _TINY)
    # A lognormal error cannot take a small total below zero, and is a normal one for a large total.
    log_sd = np.sqrt(np.log1p(np.minimum(relative_sd, _MAX_RELATIVE_SD) ** 2))[..., None]
    factors = np.exp(log_sd * _OWN_Z - log_sd**2 / 2)
    outcomes = (open_kwh[..., :, None] * factors[..., None, :]).reshape(*known_kwh.shape, -1)
    ranks = np.rint(np.array([0.1, 0.5, 0.9]) * _OUTCOMES**2 - 0.5).astype(int)
    return np.asarray(known_kwh[..., None] + np.sort(outcomes, axis=-1)[..., ranks])


def month_peaks_kw(coldest_day_kw: Floats, own_peak_kw: Floats, profiles_kw: Floats) -> Floats:
    """A total's likely highest hour, from [pump, month] twice and its two summed profiles.

    The profiles say how far the peak hour lies above a day's mean; the harder pumps work, the less.
    What single pumps draw beyond that is chance, and so adds up in squares.
    """
    means_kw = np.maximum(profiles_kw.mean(axis=1), _TINY)
    peak_ratios = np.maximum(profiles_kw.max(axis=1) / means_kw, 1)
    order = np.argsort(means_kw)
    peak_ratio = np.interp(coldest_day_kw.sum(axis=0), means_kw[order], peak_ratios[order])
    usual_kw = coldest_day_kw * peak_ratio
    by_chance_kw = np.sqrt((np.maximum(own_peak_kw - usual_kw, 0) ** 2).sum(axis=0))
    # Whatever the profiles say, pumps cannot draw more than their own peaks together.
    return np.asarray(np.minimum(usual_kw.sum(axis=0) + by_chance_kw, own_peak_kw.sum(axis=0)))
