"""What a pump used between two times, and how much of that time is known."""

from typing import NamedTuple

from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.gateway.store import estimates, hours
from heatcast.gateway.store.database import Database


class Use(NamedTuple):
    kwh: float | None  # in the time that is known; None if none is
    coverage: float
    estimated_kwh: float  # the virtual meter's part of `kwh`


def use_between(
    database: Database, pump: Pump, from_s: float, to_s: float, *, until_now: bool = False
) -> Use:
    """An hour that an edge divides counts in proportion, and one that is suspect is a gap.

    `until_now` says that the last hour is still running, so all that it holds is before `to_s`.
    """
    first_s = hour_of(from_s)
    estimated = estimates.between(database, pump.id, first_s, to_s + HOUR_S)
    total_kwh = estimated_kwh = known_s = 0.0
    for start_s, kwh, covered_s, marks, _ in hours.summaries(
        database, pump.id, first_s, to_s, pump.max_kw
    ):
        length_s = min(HOUR_S, to_s - start_s) if until_now else HOUR_S
        share = (min(start_s + HOUR_S, to_s) - max(start_s, from_s)) / length_s
        if not estimates.lacks_measurement(covered_s, marks):
            total_kwh += share * kwh
            known_s += share * covered_s
        elif pump.virtual_meter and start_s in estimated:
            estimated_kwh += share * estimated[start_s]
            known_s += share * HOUR_S
    if known_s <= 0:
        return Use(None, 0.0, 0.0)
    return Use(total_kwh + estimated_kwh, min(known_s / (to_s - from_s), 1), estimated_kwh)
