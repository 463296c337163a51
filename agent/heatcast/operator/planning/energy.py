"""Adds up pumps' monthly energies.

The pumps share their weather, so its uncertainty does not average out. Their own errors do.
"""

from statistics import NormalDist

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.core.message import LADDER_PERCENTILES
from heatcast.forecast.daily.months import RUNGS_TO_OUTCOMES
from heatcast.forecast.hourly.loads import sd_of_sum
from heatcast.operator.db.packed import Packed

# Part of each pump's own error is common to all: sun, wind, prices, and the model's own bias. The
# value was chosen on `swiss-pumps`; docs/models/evidence.md gives its effect on feeders.
OWN_CORRELATION = 0.05

# This replaces zero as a divisor.
_TINY = 1e-9
# This keeps the lognormal error finite where next to nothing of a month's energy is still unknown.
_MAX_RELATIVE_SD = 3

# These are equally likely values of a standard normal, as many as the weather has outcomes.
_OUTCOMES = RUNGS_TO_OUTCOMES.shape[1]
_OWN_Z = np.array([NormalDist().inv_cdf((n + 0.5) / _OUTCOMES) for n in range(_OUTCOMES)])


# These add up over pumps. The quantiles mean something only while `pumps` is 1.
MONTH_SUM = np.dtype(
    [
        *((name, "f8") for name in ("pumps", "own_variance", "own_sd_kwh")),
        *((name, "f8") for name in ("mean_kwh", "measured_kwh", "estimated_kwh")),
        ("quantiles_kwh", "f8", 3),
        ("ladder_kwh", "f8", len(LADDER_PERCENTILES)),
    ]
)


def month_sums(months: Packed) -> Packed:
    """Return each of some pumps' months as a MONTH_SUM of one pump."""
    sums = np.empty(months.shape, MONTH_SUM)
    sums["pumps"], sums["own_variance"] = 1, months["own_sd_kwh"] ** 2
    for name in (MONTH_SUM.names or ())[2:]:
        sums[name] = months[name]
    return sums


def total(months: Packed) -> Packed:
    """Return an array of one MONTH_SUM, for one month of some pumps."""
    return np.asarray(
        month_sums(months).view(float).reshape(len(months), -1).sum(0).view(MONTH_SUM)
    )


def month_energies(sums: Packed) -> dict[str, Floats]:
    """Return the kWh of an array of MONTH_SUM, by the names of a packed month's fields."""
    kwh = {name: sums[name] for name in ("mean_kwh", "measured_kwh", "estimated_kwh", "ladder_kwh")}
    kwh["own_sd_kwh"] = sd_of_sum(sums["own_variance"], sums["own_sd_kwh"], OWN_CORRELATION)
    summed_kwh = quantiles(kwh["ladder_kwh"], kwh["own_sd_kwh"], kwh["measured_kwh"])
    # A group of one pump keeps that pump's quantiles, which are more exact than a rebuilt range.
    kwh["quantiles_kwh"] = np.where(
        sums["pumps"][..., None] == 1, sums["quantiles_kwh"], summed_kwh
    )
    return {name: values.round(2) for name, values in kwh.items()}


def quantiles(ladder_kwh: Floats, own_sd_kwh: Floats, known_kwh: Floats) -> Floats:
    """Return a total's kWh as [..., (p10, p50, p90)], from its summed ladder [..., rung].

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
