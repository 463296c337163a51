"""Adds pumps up. Their weather is shared, so it does not average out; their own errors do."""

from statistics import NormalDist

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.months import RUNGS_TO_OUTCOMES

# Part of each pump's own error is common to all: sun, wind, prices, and the model's own bias.
OWN_CORRELATION = 0.05

_OUTCOMES = RUNGS_TO_OUTCOMES.shape[1]
_OWN_Z = np.array([NormalDist().inv_cdf((n + 0.5) / _OUTCOMES) for n in range(_OUTCOMES)])


def own_sd(sum_of_squares: Floats, plain_sum: Floats) -> Floats:
    """Of a total, from the sums of its pumps' own standard deviations."""
    return np.sqrt((1 - OWN_CORRELATION) * sum_of_squares + OWN_CORRELATION * plain_sum**2)


def quantiles(ladder_kwh: Floats, own_sd_kwh: Floats, known_kwh: Floats) -> Floats:
    """[..., (p10, p50, p90)] of a total, from its summed ladder [..., rung]."""
    open_kwh = np.maximum(ladder_kwh - known_kwh[..., None], 0) @ RUNGS_TO_OUTCOMES
    relative_sd = own_sd_kwh / np.maximum(open_kwh.mean(axis=-1), 1e-9)
    # A lognormal error cannot take a small total below zero, and is a normal one for a large total.
    log_sd = np.sqrt(np.log1p(np.minimum(relative_sd, 3) ** 2))[..., None]
    factors = np.exp(log_sd * _OWN_Z - log_sd**2 / 2)
    outcomes = (open_kwh[..., :, None] * factors[..., None, :]).reshape(*known_kwh.shape, -1)
    ranks = np.rint(np.array([0.1, 0.5, 0.9]) * _OUTCOMES**2 - 0.5).astype(int)
    return np.asarray(known_kwh[..., None] + np.sort(outcomes, axis=-1)[..., ranks])


def month_peaks_kw(coldest_day_kw: Floats, own_peak_kw: Floats, profiles_kw: Floats) -> Floats:
    """A total's likely highest hour, from [pump, month] twice and its two summed profiles.

    The profiles say how far the peak hour lies above a day's mean; the harder pumps work, the less.
    What single pumps draw beyond that is chance, and so adds up in squares.
    """
    means = np.maximum(profiles_kw.mean(axis=1), 1e-9)
    shares, order = np.maximum(profiles_kw.max(axis=1) / means, 1), np.argsort(means)
    usual_kw = coldest_day_kw * np.interp(coldest_day_kw.sum(axis=0), means[order], shares[order])
    by_chance_kw = np.sqrt((np.maximum(own_peak_kw - usual_kw, 0) ** 2).sum(axis=0))
    # Whatever the profiles say, pumps cannot draw more than their own peaks together.
    return np.asarray(np.minimum(usual_kw.sum(axis=0) + by_chance_kw, own_peak_kw.sum(axis=0)))
