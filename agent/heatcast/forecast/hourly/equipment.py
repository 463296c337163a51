"""Puts a pump's compressor limit and backup heater on its load in unseen cold.

The signature gives the load that a pump would draw if its compressor had no limit, which is called
the wanted load here. What lies above the limit is heat that the compressor cannot make. A backup
heater, if there is one, makes that heat from several times as much electricity. The limit and the
heater come from the nameplates, or else from the pump's own hours, or else from the fleet.

Down to the edge of a pump's own coldest days, its readings already show all this. So only the
growth beyond that edge is worked out here.

Many pumps are worked out at once. Every array has a row for each, and a figure of a whole pump is
a column, [pump, 1].

The constants are judgements. docs/models/evidence.md gives the planning peak's sensitivity to each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heatcast.core.arrays import Floats, clipped
from heatcast.core.message import MAX_KW
from heatcast.forecast.daily.prior import ColdPrior, Site
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.daily.signature import lift_factor
from heatcast.forecast.hourly.loads import KIND_SHARES, TEMPS_C, Loads, knot_weights
from heatcast.forecast.hourly.own_hours import Shown

# Installers size a compressor for a day this much milder than the coldest of ten years. Without
# hours or nameplates, its limit is taken to be at least this multiple of that day's mean.
_SIZED_ABOVE_DESIGN_C, _OVERSIZING = 3.0, 1.25
# Over a day, a compressor averages at most this share of its limit, since it stops to defrost and
# may be blocked for some hours.
_FULL_DAY_SHARE = 0.85
_LIMIT_RELATIVE_SD = 0.2  # of a day's load against the limit, even where its mean is known
# A load between zero and a limit has at most the variance mean * (limit - mean). An hour's mean
# evens much out, and has at most this share of that.
_HOUR_VARIANCE_SHARE = 0.22

_COP_AT_0_C = (2.8, 3.8)  # heat over electricity, for an air-source and a ground-source pump
_HEATER_HOUR_SHARE = 0.7  # of its rating, that a heater draws in the hour in which it runs longest
_LARGEST_USUAL_HEATER_KW = 9  # in a house
# A spell's busiest hour wants this multiple of the mean, so a heater starts well before whole days
# need it.
_BUSIEST_HOUR_FACTOR = 1.5
# The training fleets' winters are mild enough to do without a heater. Where the design day is
# colder than this, an air-source pump's odds of one double with every few degrees, and it is sized
# to heat the building alone.
_HEATERS_USUAL_BELOW_C, _ODDS_DOUBLING_C = -10, 2
# Installers' habits are shared by a whole fleet. At the 90th percentile, the odds of a heater that
# has not shown are this many times the training fleet's.
_HEATER_ODDS_FACTOR = 2.0
# A top's 90th percentile has the whole heater once that runs with this probability.
_WHOLE_HEATER_PROBABILITY = 0.3
_LINE_SPAN_C = 15  # A straight line beyond the edge has the slope of these degrees before it.
_TINY_KW = 1e-9


@dataclass(frozen=True)
class Wanted:
    """Holds the loads at each knot of a compressor that has no limit."""

    bias_c: Floats  # by which a knot's felt temperature lies above its own
    kw: Floats  # [pump, knot, kind of day, hour]
    hour_sd_kw: Floats  # [pump, knot, hour]
    day_sd_kw: Floats
    shared_sd_kw: Floats  # the error of extrapolating, which is the same for a whole fleet
    rebound_kw: Floats
    full_kw: Floats  # the mean load of a hard day, at 0 °C or in that heat
    edge_c: Floats  # of the pump's own coldest days

    @cached_property
    def felt_c(self) -> Floats:
        return np.asarray(TEMPS_C + self.bias_c)

    @cached_property
    def level_kw(self) -> Floats:
        """Return the mean over a week."""
        return week_mean_kw(self.kw)

    @cached_property
    def straight_share(self) -> Floats:
        """Return the share of each knot's mean that lies below a straight line beyond the edge."""
        edge_kw, milder_kw = (self.at(self.edge_c + c, self.level_kw) for c in (0, _LINE_SPAN_C))
        line_kw = edge_kw + (edge_kw - milder_kw) * (self.edge_c - self.felt_c) / _LINE_SPAN_C
        return clipped(line_kw / (self.level_kw + _TINY_KW), 0, 1)

    def at(self, felt_c: Floats | float, by_knot: Floats) -> Floats:
        """Interpolate each pump's values at a felt temperature."""
        return np.asarray((knot_weights(felt_c - self.bias_c) * by_knot[:, None]).sum(axis=2))


def week_mean_kw(kw: Floats) -> Floats:
    """Return the mean over a week of `kw` [..., kind of day, hour]."""
    return np.asarray((KIND_SHARES @ kw).mean(axis=-1))


@dataclass(frozen=True)
class Described:
    """Holds what a pump's description and its fleet say of its equipment. NaN is unknown."""

    electric_kw: Floats
    heater_kw: Floats
    compressor_kw: Floats  # by either nameplate; 0 without one
    is_air: Floats
    cop_at_0_c: Floats
    loss_per_c: Floats
    heater_share: Floats  # of such pumps, that have a heater
    heater_per_compressor: Floats

    @classmethod
    def of(cls, pumps: Sequence[tuple[Site, ColdPrior]]) -> "Described":
        rows = [
            (
                site.electric_kw,
                site.heater_kw,
                site.electric_kw or prior.electric_per_heat * (site.heat_kw or 0),
                site.pump_type == "air",
                np.interp(prior.ground_share(site), [0, 1], _COP_AT_0_C),
                prior.loss_per_c(site),
                np.interp(prior.ground_share(site), [0, 1], prior.heater_shares),
                prior.heater_per_compressor,
            )
            for site, prior in pumps
        ]
        return cls(*np.array(rows, dtype=float).T[..., None])


class Equipment:
    """Holds what is believed of each pump's compressor and heater."""

    def __init__(self, given: Described, own: Shown, wanted: Wanted, design_cold_c: Floats) -> None:
        self._given, self._own, self._wanted = given, own, wanted
        self._beyond = wanted.felt_c < wanted.edge_c
        self._level_kw = wanted.level_kw
        self.limit_kw = self._limit_kw(design_cold_c + _SIZED_ABOVE_DESIGN_C)

        self._cop = np.maximum(given.cop_at_0_c / lift_factor(wanted.felt_c, given.loss_per_c), 1)
        usual_kw = given.heater_per_compressor * self.limit_kw / _HEATER_HOUR_SHARE
        colder_c = np.maximum(_HEATERS_USUAL_BELOW_C - design_cold_c, 0) * given.is_air
        climate_odds = 2 ** (colder_c / _ODDS_DOUBLING_C)
        alone_kw = _OVERSIZING * wanted.at(design_cold_c, self._cop * self._level_kw)
        guess_kw = np.maximum(
            np.minimum(usual_kw, _LARGEST_USUAL_HEATER_KW), alone_kw * (1 - 1 / climate_odds)
        )
        unknown = np.isnan(given.heater_kw)
        self.heater_kw = np.maximum(
            np.where(unknown, guess_kw, given.heater_kw),
            own.heater_kw / _HEATER_HOUR_SHARE * (given.heater_kw != 0),
        )
        # A heater stays hidden until it is needed, and for good without hourly readings.
        reached = wanted.at(wanted.edge_c, self._reaches_limit(self._level_kw))
        self._needed_in_vain = reached * (own.has_hours & (own.heater_kw == 0))
        hidden = _with_odds(given.heater_share, (1 - self._needed_in_vain) * climate_odds)
        self.heater_probability = np.where(unknown & (own.heater_kw == 0), hidden, 1)

    def loads(self) -> Loads:
        """Return the loads that these compressors and heaters draw."""
        own, wanted, probability = self._own, self._wanted, self.heater_probability
        compressor_kw, heater_kw = self._mean_loads_kw(self._level_kw, probability)
        # The margin is one-sided, and its load goes through the limit and the heater too.
        high_kw = self._level_kw + Z_90 * wanted.shared_sd_kw
        high_probability = _with_odds(probability, _HEATER_ODDS_FACTOR)
        margin_kw = sum(self._mean_loads_kw(high_kw, high_probability)) - compressor_kw - heater_kw

        limit_kw = np.where(self._beyond, np.maximum(self.limit_kw, compressor_kw), np.inf)
        kw, hour_variance = self._compressor_hours(compressor_kw, limit_kw)
        # A heater is blocked along with its compressor, and is either on or off.
        running = np.minimum(kw, compressor_kw[..., None, None]) + _TINY_KW
        kw = kw + running * (heater_kw[..., None] / running.mean(axis=-1))[..., None]
        heater_hour_kw = _HEATER_HOUR_SHARE * self.heater_kw
        heater_variance = heater_kw * np.maximum(heater_hour_kw - heater_kw, 0)
        hour_variance += 2 * _HOUR_VARIANCE_SHARE * heater_variance[..., None]

        limit_is_known = (self._given.compressor_kw > 0) | own.has_hours
        own_top_kw = np.minimum(own.compressor_top_kw, np.where(limit_is_known, limit_kw, np.inf))
        top_kw = own_top_kw + heater_hour_kw * self._heater_runs(self._level_kw)
        top_kw = np.max([top_kw, own.top_with_heater_kw, kw.max(axis=(-2, -1))], 0)
        whole = np.minimum(self._heater_runs(high_kw) / _WHOLE_HEATER_PROBABILITY, 1)
        top_p90_kw = np.max([top_kw, own_top_kw + whole * self.heater_kw, own.highest_kw], 0)

        nameplate_kw = self._nameplate_kw()
        level_kw = self._level_kw + _TINY_KW
        return Loads.of_pumps(
            kw=np.minimum(kw, nameplate_kw[..., None, None]),
            hour_sd_kw=np.sqrt(hour_variance),
            day_sd_kw=wanted.day_sd_kw * (compressor_kw + heater_kw) / level_kw,
            extrapolation_sd_kw=np.maximum(margin_kw, 0) / Z_90,
            top_kw=np.minimum(top_kw, nameplate_kw),
            rebound_kw=wanted.rebound_kw * compressor_kw / level_kw,
            top_p90_kw=np.minimum(top_p90_kw, nameplate_kw),
            nameplate_kw=nameplate_kw.repeat(len(TEMPS_C), axis=1),
        )

    def _limit_kw(self, sized_c: Floats) -> Floats:
        """Return the compressor's highest hour. It is never below what the pump has drawn."""
        at, own, given_kw = self._wanted.at, self._own, self._given.compressor_kw
        top_kw = own.compressor_top_kw
        usual_kw = np.maximum(at(0, top_kw), _OVERSIZING * at(sized_c, self._level_kw))
        # A heater that has shown means that the compressor has been at its limit.
        sized_kw = np.where(own.heater_kw > 0, 0, at(sized_c, top_kw))
        guess_kw = np.where(own.has_hours, sized_kw, usual_kw)
        drawn_kw = at(self._wanted.edge_c, np.where(own.has_hours, top_kw, self._level_kw))
        return np.maximum(np.where(given_kw > 0, given_kw, guess_kw), drawn_kw)

    def _nameplate_kw(self) -> Floats:
        """Return the most that the nameplates allow, unless the pump has drawn more than that."""
        given, wanted = self._given, self._wanted
        drawn_kw = np.maximum(self._own.drawn_kw, wanted.at(wanted.edge_c, self._level_kw))
        # Without both nameplates the sum is NaN, which `fmin` passes over.
        return np.fmin(np.maximum(given.electric_kw + given.heater_kw, drawn_kw), MAX_KW)

    def _above_limit(self, kw: Floats) -> tuple[Floats, Floats]:
        """Return how far a day's load lies above the limit, in widths, and that width in kW."""
        # A logistic curve of width w has the spread of a normal one of sd 1.7 w.
        sd_kw = np.hypot(self._wanted.day_sd_kw, _LIMIT_RELATIVE_SD * self.limit_kw)
        width_kw = sd_kw / 1.7 + _TINY_KW
        return (kw - _FULL_DAY_SHARE * self.limit_kw) / width_kw, width_kw

    def _reaches_limit(self, kw: Floats) -> Floats:
        """Return the probability that a spell's busiest hour passes the limit, at these means."""
        return np.asarray((1 + np.tanh(self._above_limit(_BUSIEST_HOUR_FACTOR * kw)[0] / 2)) / 2)

    def _heater_runs(self, kw: Floats) -> Floats:
        """Return the probability that a heater runs in a spell that wants these mean loads."""
        # Where a heater has not run down to the edge, it starts only beyond it.
        before = self._needed_in_vain
        reached = np.maximum(self._reaches_limit(kw) - before, 0) / (1 - before + _TINY_KW)
        return np.asarray(self.heater_probability * reached * self._beyond)

    def _mean_loads_kw(self, kw: Floats, heater_probability: Floats) -> tuple[Floats, Floats]:
        """Return the mean loads of the compressor and of the heater, where `kw` is wanted."""
        above, width_kw = self._above_limit(kw)
        unmet_kw = width_kw * np.logaddexp(0, above)
        unmet_kw = clipped(unmet_kw - self._wanted.at(self._wanted.edge_c, unmet_kw), 0, kw)
        # However cold it gets, a compressor draws no less than it did in milder weather.
        compressor_kw: Floats = kw - unmet_kw * self._beyond
        rising_kw = np.maximum.accumulate((compressor_kw * self._beyond)[:, ::-1], axis=1)[:, ::-1]
        compressor_kw = clipped(compressor_kw, rising_kw, kw)
        heater_kw = heater_probability * np.minimum(
            self._cop * (kw - compressor_kw), self.heater_kw
        )
        # A limit that is only guessed must not leave the building cold.
        least_kw = (kw * self._wanted.straight_share - heater_kw) * np.isnan(
            self._given.electric_kw
        )
        return np.maximum(compressor_kw, least_kw), heater_kw

    def _compressor_hours(self, level_kw: Floats, limit_kw: Floats) -> tuple[Floats, Floats]:
        """Return the hours' means and variances. What a full hour lacks moves to the others."""
        kw = self._wanted.kw
        for _ in range(3):
            factor = level_kw / (week_mean_kw(kw) + _TINY_KW)
            kw = np.minimum(kw * factor[..., None, None], limit_kw[..., None, None])
        mean_kw = KIND_SHARES @ kw
        most = _HOUR_VARIANCE_SHARE * (mean_kw + _TINY_KW) * np.abs(limit_kw[..., None] - mean_kw)
        return kw, np.minimum(self._wanted.hour_sd_kw**2, most)


def _with_odds(probability: Floats, factor: Floats | float) -> Floats:
    """Return the probability whose odds are `factor` times those of the given one."""
    return factor * probability / (factor * probability + 1 - probability + 1e-12)
