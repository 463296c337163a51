"""Load by temperature and hour, for one pump or for several together."""

from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.message import RESPONSE_TEMPS_C

TEMPS_C = np.array(RESPONSE_TEMPS_C, dtype=float)
WEEKDAY, WEEKEND = 0, 1
KIND_SHARES = np.array([5, 2]) / 7

# How alike two pumps' errors are, given the temperature: those of a day's level, which sun and wind
# move together, and those of single hours. tests/benchmarks/peaks.py measures both.
DAY_CORRELATION = 0.1
HOUR_CORRELATION = 0.02


@dataclass(frozen=True)
class Loads:
    """Each array has a rung for each of `TEMPS_C`. Any axes before it tell several groups apart."""

    kw: Floats  # [..., rung, kind of day, local hour]: the mean
    hour_sd_kw: Floats  # [..., rung, local hour]: an hour's scatter about its day's level
    day_sd_kw: Floats  # [..., rung]: the doubt about a day's level
    beyond_sd_kw: Floats  # [..., rung]: more doubt, upward, where nothing like it has been seen
    top_kw: Floats  # [..., rung]: the highest hour, if every pump had its own at once
    lone_kw: Floats  # [..., rung]: the most that one pump's top lies above its busiest hour's mean

    @classmethod
    def of_pumps(
        cls, kw: Floats, hour_sd_kw: Floats, day_sd_kw: Floats, beyond_sd_kw: Floats, top_kw: Floats
    ) -> "Loads":
        """For single pumps."""
        lone_kw = top_kw - kw.max(axis=(-2, -1))
        return cls(kw, hour_sd_kw, day_sd_kw, beyond_sd_kw, top_kw, lone_kw)

    def day_kw(self, temp_c: Floats) -> Floats:
        """[..., temperature, local hour] on an average day, for temperatures [..., temperature]."""
        return np.asarray(rung_weights(temp_c) @ (KIND_SHARES @ self.kw))


def add_up(pumps: Loads, counts: Floats) -> Loads:
    """The total of the pumps along the first axis, each taken `counts` times."""

    def summed(values: Floats) -> Floats:
        return (counts @ values.reshape(len(counts), -1)).reshape(values.shape[1:])

    def total_sd(sd: Floats, correlation: float) -> Floats:
        return np.sqrt((1 - correlation) * summed(sd**2) + correlation * summed(sd) ** 2)

    return Loads(
        kw=summed(pumps.kw),
        hour_sd_kw=total_sd(pumps.hour_sd_kw, HOUR_CORRELATION),
        day_sd_kw=total_sd(pumps.day_sd_kw, DAY_CORRELATION),
        beyond_sd_kw=summed(pumps.beyond_sd_kw),  # if it is wrong for one pump, it is for all
        top_kw=summed(pumps.top_kw),
        lone_kw=pumps.lone_kw.max(axis=0),
    )


def rung_below(temp_c: Floats) -> tuple[Ints, Floats]:
    """The rung at or below each temperature, and the share of the way to the next."""
    place = np.interp(temp_c, TEMPS_C, np.arange(len(TEMPS_C)))
    rung = np.minimum(place.astype(np.int64), len(TEMPS_C) - 2)
    return rung, place - rung


def rung_weights(temp_c: Floats) -> Floats:
    """[..., rung]: what each rung counts in a straight line between the two nearest."""
    rung, share = rung_below(temp_c)
    return np.asarray(
        np.maximum(1 - np.abs((rung + share)[..., None] - np.arange(len(TEMPS_C))), 0)
    )


def between_rungs(values: Floats, temp_c: Floats) -> Floats:
    """Look `values` [..., rung] up at temperatures [..., temperature]."""
    rung, share = rung_below(temp_c)
    below = np.take_along_axis(values, rung, axis=-1)
    above = np.take_along_axis(values, rung + 1, axis=-1)
    return np.asarray(below + share * (above - below))
