"""Works out the highest hour of a spell, a month or ten years from load by temperature and hour.

The highest of many hours that each scatter about their mean follows a Gumbel distribution (Coles,
"An Introduction to Statistical Modeling of Extreme Values", 2001, chapter 3). If hour h has the
location u_h and all have the scale b, the highest in n days has the median

    b log(n Σ exp(u_h / b) / log 2)

For normal hours, u_h = mean + 0.12 sd and b = 0.48 sd match the true median at 3 and at 72 hours.
"""

from dataclasses import dataclass, replace

import numpy as np

from heatcast.core.arrays import Floats
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.hourly.loads import KIND_SHARES, TEMPS_C, Loads, between_knots

PEAK_WINDOW_MINUTES = 60
SPELL_DAYS = 3

_LOCATION_SDS = 0.12
_SCALE_SDS = 0.48
_GUMBEL_SD = np.pi / np.sqrt(6)  # in units of the scale b
# From these temperatures outward, a peak never falls. Between them, pumps neither heat nor cool.
_HEATING = TEMPS_C <= 13
_COOLING = TEMPS_C >= 23
# A month's days range from its coldest to its hottest. These are places in that range, and about
# how many days in 30 lie at each.
_MONTH_PLACES = np.linspace(0, 1, 5)
_MONTH_SHARES = np.array([2, 8, 16, 8, 2]) / 30
# A pump that runs high in one hour does so in the next, so only this share of a spell's hours are
# independent chances of a peak.
_INDEPENDENT_SHARE = 0.2
# A top is that of some weeks. In one spell, a pump typically gets this far from its mean to it.
TOP_SHARE = 0.8
_TINY_KW = 1e-6


@dataclass(frozen=True)
class Peaks:
    """Holds the highest hour of a spell at each knot, in kW. Every array is [..., knot]."""

    likely_kw: Floats
    p90_kw: Floats
    scale_kw: Floats  # of the Gumbel distribution
    least_kw: Floats  # These two bound the likely peak.
    most_kw: Floats

    @classmethod
    def of(cls, loads: Loads, other_kw: Floats | None = None) -> "Peaks":
        """Return the peaks of `loads`, on top of any known load `other_kw` [..., knot, hour]."""
        # Harsher weather raises the pumps' peak, but need not raise the other load. So each knot's
        # highest other load is set apart, and is added back at the end.
        mean_kw = loads.kw
        apart_kw = np.zeros_like(loads.top_kw)
        if other_kw is not None:
            apart_kw = other_kw.max(axis=-1)
            mean_kw = mean_kw + (other_kw - apart_kw[..., None])[..., None, :]
        # A spell's harshest day is usually clear, but it need not be.
        kw = mean_kw + np.maximum(loads.clear_day_change_kw, 0)
        high_kw = kw.max(axis=-2) + 2 * loads.hour_sd_kw
        busiest = high_kw.argmax(axis=-1)[..., None]
        scale_kw = _SCALE_SDS * np.take_along_axis(loads.hour_sd_kw, busiest, -1)[..., 0] + _TINY_KW
        location_kw = kw + _LOCATION_SDS * loads.hour_sd_kw[..., None, :]
        highest_kw = location_kw.max(axis=(-2, -1))
        below = (location_kw - highest_kw[..., None, None]) / scale_kw[..., None, None]
        chances = _INDEPENDENT_SHARE * SPELL_DAYS * np.exp(below).sum(axis=-1) @ KIND_SHARES
        likely_kw = highest_kw + scale_kw * np.log(chances / np.log(2))

        # A few pumps are far from normal: each is on or off. One of them will reach its own top,
        # and together they cannot pass the sum of their tops.
        busiest_kw = mean_kw.max(axis=(-2, -1))
        least_kw = _monotonic_outward(busiest_kw + TOP_SHARE * loads.single_pump_excess_kw)
        most_kw = np.maximum(_monotonic_outward(loads.top_kw), least_kw)
        likely_kw = _monotonic_outward(np.clip(likely_kw, least_kw, most_kw))
        # A day that is a tenth higher than expected is so in its busiest hour too.
        usual_kw = np.maximum(KIND_SHARES @ loads.kw, 0)
        level_sd_kw = loads.day_sd_kw * usual_kw.max(axis=-1) / (usual_kw.mean(axis=-1) + _TINY_KW)
        sd_kw = np.sqrt(
            (_GUMBEL_SD * scale_kw) ** 2 + level_sd_kw**2 + loads.extrapolation_sd_kw**2
        )
        p90_kw = np.maximum(likely_kw + Z_90 * sd_kw, busiest_kw + loads.single_pump_p90_excess_kw)
        p90_kw = _monotonic_outward(np.minimum(p90_kw, np.maximum(loads.nameplate_kw, likely_kw)))
        return cls(
            likely_kw + apart_kw,
            p90_kw + apart_kw,
            scale_kw,
            least_kw + apart_kw,
            most_kw + apart_kw,
        )

    def of_months(self, low_c: Floats, high_c: Floats, days: Floats) -> Floats:
        """Return the likely peak kW, [..., month], of months whose days span these temperatures."""
        days_c = low_c[..., None] + _MONTH_PLACES * (high_c - low_c)[..., None]
        by_knot = np.stack([self.likely_kw, self.scale_kw, self.least_kw, self.most_kw])
        found_kw = between_knots(by_knot, days_c.reshape(1, *low_c.shape[:-1], -1))
        likely_kw, scale_kw, least_kw, most_kw = found_kw.reshape(-1, *days_c.shape)
        spells = np.maximum(_MONTH_SHARES * days[..., None], 1) / SPELL_DAYS
        peaks_kw = np.clip(likely_kw + scale_kw * np.log(spells), least_kw, most_kw)
        return np.asarray(peaks_kw.max(axis=-1))

    def p90_at_uncertain_temp(self, temp_c: Floats, worse_c: Floats) -> Floats:
        """Return the peak's 90th percentile in kW, at a temperature that is itself uncertain.

        `worse_c` is the temperature's own 90th percentile, on the harsh side. The two margins add
        in squares.
        """
        likely_kw = between_knots(self.likely_kw, temp_c)
        weather_kw = np.maximum(between_knots(self.likely_kw, worse_c) - likely_kw, 0)
        load_kw = between_knots(self.p90_kw, temp_c) - likely_kw
        return np.asarray(likely_kw + np.hypot(load_kw, weather_kw))


def month_peaks_kw(
    loads: Loads,
    peaks: Peaks,
    low_c: Floats,
    high_c: Floats,
    days: Floats,
    other_kw: Floats | None = None,
) -> Floats:
    """Return `peaks.of_months`, but count only the last hours of a month with under a day to go."""
    whole_days_kw = peaks.of_months(low_c, high_c, days)
    if days.min() >= 1:
        return whole_days_kw
    to_come = (
        np.arange(24) >= np.minimum(24 - 24 * days.min(axis=-1), 23).astype(int)[..., None, None]
    )
    evening = replace(
        loads, kw=loads.kw * to_come[..., None, :], hour_sd_kw=loads.hour_sd_kw * to_come
    )
    late = Peaks.of(evening, None if other_kw is None else other_kw * to_come)
    return np.where(days < 1, late.of_months(low_c, high_c, days), whole_days_kw)


def _monotonic_outward(kw: Floats) -> Floats:
    """Return `kw` raised where needed, so that harsher weather never gives a lower figure."""
    heating_kw = np.maximum.accumulate(kw[..., _HEATING][..., ::-1], axis=-1)[..., ::-1]
    cooling_kw = np.maximum.accumulate(kw[..., _COOLING], axis=-1)
    return np.concatenate([heating_kw, kw[..., ~_HEATING & ~_COOLING], cooling_kw], axis=-1)
