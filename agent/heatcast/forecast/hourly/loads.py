"""Holds load by temperature and hour, and adds it up over pumps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from heatcast.core.arrays import Floats, Ints
from heatcast.core.message import MAX_KW, RESPONSE_TEMPS_C, Response, SiteTemps, WholeFeeder

TEMPS_C = np.array(RESPONSE_TEMPS_C, dtype=float)
KIND_SHARES = np.array([5, 2]) / 7  # weekdays and weekends
# This matrix turns values at the knots into their slopes for each degree.
_SLOPES = np.asarray(np.gradient(np.eye(len(TEMPS_C)), TEMPS_C, axis=0), np.float32)

# Two pumps' errors have these correlations, given the temperature. tests/benchmarks/peaks.py
# measures 0.13 for a day's level, which sun and wind move together, and 0.095 for the hours within
# it. But the shared part of those lasts for many hours, so it gives a peak few independent chances.
# The second figure is the one at which peaks on `swiss-pumps`, without February 2021, come out
# right.
DAY_CORRELATION = 0.13
HOUR_CORRELATION = 0.02
# The harshest days are clear. Against an average day of the same mean, a building then feels this
# much colder before dawn, and warmer in the afternoon.
_CLEAR_DAY_C = 1.5
_DAILY_WAVE = -np.cos(2 * np.pi * (np.arange(24) - 5) / 24).astype(np.float32)
# Rounding to three digits must not take a pump below the highest hour that it has drawn.
_ROUNDING_MARGIN = 1.007


@dataclass(frozen=True)
class Loads:
    """Holds load in kW at each knot of `TEMPS_C`. Any axes before the knot tell groups apart."""

    kw: Floats  # [..., knot, kind of day, local hour]: the mean
    hour_sd_kw: Floats  # [..., knot, local hour]: an hour's scatter about its day's level
    day_sd_kw: Floats  # [..., knot]: the uncertainty of a day's level
    extrapolation_sd_kw: Floats  # [..., knot]: more uncertainty, upward, in unseen weather
    top_kw: Floats  # [..., knot]: the highest hour, if every pump had its own at once
    rebound_kw: Floats  # [..., knot]: how much less it draws now than it did in similar weather
    # [..., knot]: the most that one pump's top lies above its busiest hour's mean
    single_pump_excess_kw: Floats
    single_pump_p90_excess_kw: Floats  # [..., knot]: the same for its top's 90th percentile
    nameplate_kw: Floats  # [..., knot]: what the nameplates allow; `MAX_KW` for a pump without any

    @classmethod
    def of_pumps(
        cls,
        kw: Floats,
        hour_sd_kw: Floats,
        day_sd_kw: Floats,
        extrapolation_sd_kw: Floats,
        top_kw: Floats,
        rebound_kw: Floats,
        top_p90_kw: Floats,
        nameplate_kw: Floats,
    ) -> "Loads":
        """Return the loads of single pumps, with how far their tops lie above their means."""
        busiest_kw = kw.max(axis=(-2, -1))
        return cls(
            kw,
            hour_sd_kw,
            day_sd_kw,
            extrapolation_sd_kw,
            top_kw,
            rebound_kw,
            np.maximum(top_kw - busiest_kw, 0),
            np.maximum(top_p90_kw - busiest_kw, 0),
            nameplate_kw,
        )

    @classmethod
    def of_response(cls, sent: Response) -> "Loads":
        """Return the loads that a message's response describes."""
        by_hour = chain(*sent.weekday_kw, *sent.weekend_kw, *sent.hour_sd_kw)
        tables = np.fromiter(by_hour, float, 3 * len(TEMPS_C) * 24).reshape(3, -1, 24)
        spreads = sent.day_sd_kw, sent.beyond_sd_kw, sent.top_kw, sent.rebound_kw
        nameplate_kw = np.full(len(TEMPS_C), sent.nameplate_kw or MAX_KW, dtype=float)
        loads = cls.of_pumps(
            tables[:2].swapaxes(0, 1),
            tables[2],
            *map(np.array, (*spreads, sent.top_p90_kw or sent.top_kw, nameplate_kw)),
        )
        if scale := sent.whole_feeder:
            return loads.times(scale.unit_kw).raised(-scale.export_kw)
        return loads

    def times(self, factor: Floats | float) -> "Loads":
        """Return the loads in another unit. There is one `factor`, or one for each group."""
        return Loads(*((values.T * factor).T for values in vars(self).values()))

    def raised(self, kw: float) -> "Loads":
        """Return the loads with a constant one added."""
        return replace(self, kw=self.kw + kw, top_kw=self.top_kw + kw)

    def as_whole_feeder_response(self, own_shape: bool, site: SiteTemps) -> Response:
        """Return a whole feeder's loads as a response, with the scale at which they fit in."""
        export_kw = float(np.ceil(max(-self.kw.min(), 0)))
        loads = self.raised(export_kw)
        # The unit leaves room for margins below `MAX_KW`, which stands for no nameplate.
        unit_kw = float(10 ** np.ceil(np.log10(max(10 * loads.top_kw.max() / MAX_KW, 1))))
        sent = loads.times(1 / unit_kw).as_response(own_shape, site)
        sent.whole_feeder = WholeFeeder(unit_kw, export_kw)
        return sent

    def as_response(self, own_shape: bool, site: SiteTemps) -> Response:
        """Return one pump's loads as the response that a message carries."""
        weekday_kw, weekend_kw, hour_sd_kw = _short(
            np.array([self.kw[:, 0], self.kw[:, 1], self.hour_sd_kw])
        )
        top_p90_kw = self.kw.max(axis=(1, 2)) + self.single_pump_p90_excess_kw
        by_knot = [self.day_sd_kw, self.extrapolation_sd_kw, self.top_kw, self.rebound_kw]
        by_knot += [_ROUNDING_MARGIN * top_p90_kw, _ROUNDING_MARGIN * self.nameplate_kw]
        day_sd_kw, beyond_sd_kw, top_kw, rebound_kw, p90_kw, most_kw = _short(np.array(by_knot))
        return Response(
            temps_c=list(RESPONSE_TEMPS_C),
            weekday_kw=weekday_kw,
            weekend_kw=weekend_kw,
            hour_sd_kw=hour_sd_kw,
            day_sd_kw=day_sd_kw,
            beyond_sd_kw=beyond_sd_kw,
            top_kw=top_kw,
            rebound_kw=rebound_kw,
            own_shape=own_shape,
            site=site,
            top_p90_kw=p90_kw,
            nameplate_kw=most_kw[0] if self.nameplate_kw[0] < MAX_KW else None,
        )

    def with_rebound(self) -> "Loads":
        """Return the loads with the rebound added, as after a holiday or a repair.

        The hours grow in proportion, up to double. What is left of a pump that has all but
        stopped has no shape worth keeping, so the rest is spread evenly.
        """
        drawn_kw = np.maximum(self.kw, 0)
        level_kw = (KIND_SHARES @ drawn_kw).mean(axis=-1)[..., None, None] + 1e-6
        rebound_kw = self.rebound_kw[..., None, None]
        growth = np.minimum(rebound_kw / level_kw, 1)
        kw = self.kw + drawn_kw * growth + rebound_kw - growth * level_kw
        busiest_kw = kw.max(axis=(-2, -1))
        single_pump_excess_kw = np.clip(self.top_kw - busiest_kw, 0, self.single_pump_excess_kw)
        return replace(
            self,
            kw=kw,
            rebound_kw=np.zeros_like(self.rebound_kw),
            single_pump_excess_kw=single_pump_excess_kw,
        )

    def scaled(self, factor: Floats, size: Floats) -> "Loads":
        """Return single pumps' loads times `factor` [..., knot], and their tops times `size`."""
        kw = np.minimum(self.kw * factor[..., None, None], self.nameplate_kw[..., None, None])
        busiest_kw = kw.max(axis=(-2, -1))
        top_kw, top_p90_kw = (
            np.minimum(busiest_kw + size * excess_kw, self.nameplate_kw)
            for excess_kw in (self.single_pump_excess_kw, self.single_pump_p90_excess_kw)
        )
        return self.of_pumps(
            kw=kw,
            # A machine that is on or off varies by the product of its mean load and its full one.
            hour_sd_kw=self.hour_sd_kw * np.sqrt(factor * size)[..., None],
            day_sd_kw=self.day_sd_kw * factor,
            extrapolation_sd_kw=self.extrapolation_sd_kw * factor,
            top_kw=top_kw,
            rebound_kw=self.rebound_kw * factor,
            top_p90_kw=top_p90_kw,
            nameplate_kw=self.nameplate_kw,
        )

    @property
    def clear_day_change_kw(self) -> Floats:
        """Return how a clear day's hours differ from an average day's, shaped like `kw`.

        Each hour moves along its own slope, so one that is blocked stays so. None passes the top.
        """
        slope_kw = (_SLOPES @ self.kw.reshape(*self.kw.shape[:-2], -1)).reshape(self.kw.shape)
        room_kw = np.maximum(self.top_kw[..., None, None] - self.kw, 0)
        return np.asarray(np.minimum(slope_kw * (_CLEAR_DAY_C * _DAILY_WAVE), room_kw))

    def day_kw(self, temp_c: Floats) -> Floats:
        """Return an average day's kW, [..., temperature, local hour], at [..., temperature]."""
        return np.asarray(knot_weights(temp_c) @ (KIND_SHARES @ self.kw))

    def on_clear_days(self) -> "Loads":
        """Return the loads with the shape of a clear day, which a design day is."""
        least_kw = np.minimum(self.kw, 0)
        return replace(self, kw=np.maximum(self.kw + self.clear_day_change_kw, least_kw))


@dataclass(frozen=True)
class Groups:
    """Groups consecutive pumps along an array's first axis, such as those of each feeder."""

    starts: Ints
    counts: Floats  # how many pumps each row stands for

    @classmethod
    def of(cls, counts: Sequence[Sequence[float]]) -> "Groups":
        """Return a group for each list of counts, which say how many pumps each row stands for."""
        starts = np.cumsum([0, *map(len, counts)])[:-1]
        return cls(starts, np.concatenate(counts, dtype=np.float32))

    def total(self, values: Floats) -> Floats:
        """Return each group's sum of `values` [row, ...], weighted by the rows' counts."""
        ends = [*self.starts[1:].tolist(), len(values)]
        rows = values.reshape(len(values), -1)
        totals = [
            self.counts[a:b] @ rows[a:b] for a, b in zip(self.starts.tolist(), ends, strict=True)
        ]
        return np.reshape(totals, (len(ends), *values.shape[1:]))

    def mean(self, values: Floats) -> Floats:
        return np.asarray((self.total(values).T / np.add.reduceat(self.counts, self.starts)).T)

    def total_sd(self, sd: Floats, correlation: float) -> Floats:
        """Return the sd of each group's total, if any two pumps' errors have this correlation."""
        return sd_of_sum(self.total(sd**2), self.total(sd), correlation)


def sd_of_sum(variances: Floats, sds: Floats, correlation: float) -> Floats:
    """Return the sd of a sum, from the sums of its parts' variances and of their sds."""
    return np.sqrt((1 - correlation) * variances + correlation * sds**2)


def add_up(pumps: Loads, groups: Groups) -> Loads:
    """Return each group's total loads."""

    def largest(kw: Floats) -> Floats:
        return np.maximum.reduceat(kw * (groups.counts > 0)[:, None], groups.starts)

    return Loads(
        kw=groups.total(pumps.kw),
        hour_sd_kw=groups.total_sd(pumps.hour_sd_kw, HOUR_CORRELATION),
        day_sd_kw=groups.total_sd(pumps.day_sd_kw, DAY_CORRELATION),
        # An extrapolation that is wrong for one pump is wrong for all, so these add plainly.
        extrapolation_sd_kw=groups.total(pumps.extrapolation_sd_kw),
        top_kw=groups.total(pumps.top_kw),
        rebound_kw=groups.total(pumps.rebound_kw),
        single_pump_excess_kw=largest(pumps.single_pump_excess_kw),
        single_pump_p90_excess_kw=largest(pumps.single_pump_p90_excess_kw),
        nameplate_kw=groups.total(pumps.nameplate_kw),
    )


def _short(kw: Floats) -> Any:
    """Return kW as nested lists of about three digits, to keep a large pump's message small."""
    kw = kw.clip(0, MAX_KW)
    steps = np.where(kw < 10, 100.0, np.where(kw < 100, 10.0, 1.0))  # per kW
    return (np.rint(kw * steps) / steps).tolist()


def knot_below(temp_c: Floats) -> tuple[Ints, Floats]:
    """Return the knot at or below each temperature, and the share of the way to the next."""
    place = np.interp(temp_c, TEMPS_C, np.arange(len(TEMPS_C)))
    knot = np.minimum(place.astype(np.int64), len(TEMPS_C) - 2)
    return knot, place - knot


def knot_weights(temp_c: Floats) -> Floats:
    """Return the weights [..., knot] that interpolate linearly between the two nearest knots."""
    knot, share = knot_below(temp_c)
    return np.asarray(
        np.maximum(1 - np.abs((knot + share)[..., None] - np.arange(len(TEMPS_C))), 0)
    )


def between_knots(values: Floats, temp_c: Floats) -> Floats:
    """Interpolate `values` [..., knot] at the temperatures [..., temperature]."""
    knot, share = knot_below(temp_c)
    below = np.take_along_axis(values, knot, axis=-1)
    above = np.take_along_axis(values, knot + 1, axis=-1)
    return np.asarray(below + share * (above - below))
