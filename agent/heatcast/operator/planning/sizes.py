"""Says roughly how much load single pumps and meters stand for. The margins are judgements."""

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly.loads import KIND_SHARES, between_knots, knot_below
from heatcast.forecast.weather.climate import COLD, HOT
from heatcast.operator.db.packed import Packed, loads_of
from heatcast.operator.planning.temperatures import WORST_GUESS_C

MARGIN = 1.25  # A pump adds about this multiple of its busiest hour to a planning peak.
# It adds this multiple if it outweighs its neighbours, or if that hour was a mild one.
WIDE_MARGIN = 1.6


def design_days_kw(packed: Packed, harsher_c: Floats | float = 0) -> Floats:
    """Return each pump's mean load on its design days or harsher ones, [pump, side, hour]."""
    knot, share = knot_below(packed["design"]["temp_c"] + harsher_c * np.array([COLD, HOT]))
    # Only these knots are taken out of half precision, which is most of the cost.
    kw = packed["loads"]["kw"][np.arange(len(packed))[:, None], [knot, knot + 1]]
    below_kw, above_kw = KIND_SHARES @ kw.astype(float) * packed["unit_kw"][:, None, None]
    return np.asarray(below_kw + share[..., None] * (above_kw - below_kw))


def busiest_kw(packed: Packed, harsher_c: Floats | float = 0) -> Floats:
    """Return what each pump adds to a planning peak, from its design days or harsher ones."""
    return np.asarray(MARGIN * design_days_kw(packed, harsher_c).max(axis=(1, 2)))


def most_added_kw(packed: Packed) -> Floats:
    """Return the most that each pump adds to a feeder whose figures leave it out.

    It may outweigh its neighbours there, and its design day may be a guess or a mistake.
    """
    harsher_c = np.maximum(Z_90 * packed["design"]["sd_c"], WORST_GUESS_C)
    return WIDE_MARGIN / MARGIN * busiest_kw(packed, harsher_c)


def described_kw(packed: Packed) -> Floats:
    """Return `busiest_kw` for a usual pump of each description, or NaN if that is not known."""
    demand = np.maximum(1 - packed["design"]["temp_c"][:, 0] / 14, 1)  # against that at 0 °C
    return np.asarray(MARGIN * packed["described_kw"] * demand)


def meter_peak_kw(packed: Packed) -> Floats:
    """Return about the planning peak of each whole feeder's meter, from its design days."""
    top_kw = between_knots(loads_of(packed).top_kw, packed["design"]["temp_c"])
    return np.asarray(top_kw.max(axis=1, initial=0))
