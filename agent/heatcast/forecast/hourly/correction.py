"""Carries a meter's latest misses, which are its readings less its forecast, into the coming hours.

Each meter's correction stands alone, so a feeder's is the sum of its meters'.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from heatcast.core.aggregates import HOUR_S
from heatcast.core.arrays import Floats
from heatcast.core.message import STALE_AFTER_S
from heatcast.forecast.hourly.week import HOURS_BEFORE, WEEK_HOURS, HourlyOutlook, Week, reaches

PAST_HOURS = 2 * WEEK_HOURS
STALE_AFTER_H = STALE_AFTER_S // HOUR_S
COMING_HOURS = STALE_AFTER_H + WEEK_HOURS

# tests/benchmarks/correction.py chooses these. A share of a miss carries on. Its memory says how
# far back it is averaged, and it fades to 1/e in so many hours after the last reading.
_DAILY_SHARE, _DAILY_MEMORY_H, _PATTERN_FADE_H = 0.7, 60.0, 300.0
_LATEST_SHARE, _LATEST_MEMORY_H, _LATEST_FADE_H = 0.7, 2.0, 8.0
# The weekly share grows with the correlation of a meter's misses a week apart.
_WEEKLY_SHARE, _WEEKLY_SHARE_PER_CORRELATION = 0.17, 0.6
# A rare miss, such as a heater's hour, counts for at most so many of the meter's usual ones.
_LARGEST_MISS_SDS = 1.5
_HOUR_OF_DAY = np.arange(PAST_HOURS) % 24
_TINY_KW = 1e-9


@dataclass(frozen=True)
class Correction:
    """Holds the kW to add to a meter's forecast, in each of the hours after its last reading.

    A change to the packed form needs a step in operator/db/steps/.
    """

    first_s: int
    kw: Floats
    temp_c: Floats  # in the `HOURS_BEFORE` them; NaN if it has read no temperatures

    def packed(self) -> bytes:
        values = np.append(self.kw, self.temp_c).astype("<f4")
        return self.first_s.to_bytes(8, "little") + values.tobytes()

    @classmethod
    def unpacked(cls, stored: bytes) -> "Correction":
        values = np.frombuffer(stored, "<f4", offset=8)
        return cls(
            int.from_bytes(stored[:8], "little"), values[:COMING_HOURS], values[COMING_HOURS:]
        )


def carried_on_kw(misses_kw: Floats) -> Floats:
    """Return the misses to expect in the `COMING_HOURS`, from those of the `PAST_HOURS`.

    They are a pattern by the hour of the day, one by the hour of the week, and what the latest
    hours show beyond the first. Both are [..., hour]. A gap is NaN, and counts as no miss.
    """
    read = np.isfinite(misses_kw)
    kw = np.where(read, misses_kw, 0)
    variance = ((kw**2).sum(axis=-1) / np.maximum(read.sum(axis=-1), 1))[..., None] + _TINY_KW
    limit_kw = _LARGEST_MISS_SDS * np.sqrt(variance)
    days_kw = (limit_kw * np.tanh(kw / limit_kw)).reshape(*kw.shape[:-1], -1, 24)
    daily_kw = _weights(PAST_HOURS // 24, _DAILY_MEMORY_H / 24) @ days_kw
    beyond_kw = kw - read * daily_kw[..., _HOUR_OF_DAY]
    latest_kw = (beyond_kw @ _weights(PAST_HOURS, _LATEST_MEMORY_H))[..., None]
    earlier_kw, later_kw = kw[..., :WEEK_HOURS], kw[..., WEEK_HOURS:]
    correlation = (earlier_kw * later_kw).mean(axis=-1, keepdims=True) / variance
    weekly_share = np.maximum(_WEEKLY_SHARE + _WEEKLY_SHARE_PER_CORRELATION * correlation, 0)

    lead_h = np.arange(COMING_HOURS)
    weekly_kw = (earlier_kw + later_kw)[..., lead_h % WEEK_HOURS] / 2
    pattern_kw = (1 - weekly_share) * _DAILY_SHARE * daily_kw[..., _HOUR_OF_DAY[:COMING_HOURS]]
    pattern_kw += weekly_share * weekly_kw
    return np.asarray(
        pattern_kw * np.exp(-lead_h / _PATTERN_FADE_H)
        + _LATEST_SHARE * latest_kw * np.exp(-lead_h / _LATEST_FADE_H)
    )


@cache
def _weights(count: int, memory: float) -> Floats:
    """Return weights that add up to 1. One that is `memory` steps earlier is 1/e as large."""
    weights = np.exp(np.arange(1 - count, 1) / memory)
    return np.asarray(weights / weights.sum())


def total_kw(corrections: Iterable[Correction], first_s: int) -> Floats:
    """Return what the corrections add to the week from `first_s`."""
    kw = np.zeros(WEEK_HOURS)
    for each in _fresh(corrections, first_s):
        kw += each.kw[(first_s - each.first_s) // HOUR_S :][:WEEK_HOURS]
    return kw


def latest_outlook(
    corrections: Iterable[Correction], first_s: int, outlook: HourlyOutlook | None
) -> HourlyOutlook | None:
    """Return the outlook or, if none reaches the week, the weather of the newest readings."""
    known = [each for each in _fresh(corrections, first_s) if not np.isnan(each.temp_c[0])]
    if reaches(outlook, first_s) or not known:
        return outlook
    end_s = max(each.first_s for each in known)
    temp_c = np.mean([each.temp_c for each in known if each.first_s == end_s], axis=0)
    return HourlyOutlook(end_s, end_s + HOUR_S * np.arange(0.5 - HOURS_BEFORE, 0), temp_c, (0,))


def _fresh(corrections: Iterable[Correction], first_s: int) -> list[Correction]:
    return [each for each in corrections if 0 <= first_s - each.first_s <= STALE_AFTER_S]


def corrected(plain: Week, latest: Week, more_kw: Floats) -> Week:
    """Return the week under the `latest_outlook`, with `more_kw` added.

    The p90 stays at least that of the `plain` week, since load that has been low may return at any
    hour. So no correction lowers a planning peak, or takes back a warning.
    """
    exports = (latest.p10_kw < 0).any(axis=-1, keepdims=True)
    mean_kw, p10_kw = np.maximum(
        [latest.mean_kw + more_kw, latest.p10_kw + more_kw], np.where(exports, -np.inf, 0)
    )
    return Week(mean_kw, p10_kw, np.maximum(plain.p90_kw, latest.p90_kw + more_kw))
