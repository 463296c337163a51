"""Finds spans in which a meter shows far less than the pump has always drawn in such weather.

Each day gives a log likelihood ratio between a fraction of the pump's own response and all of it. A
span is a stretch of days whose ratios add up to strong evidence. So zeros in a frost stand out
within days, and a lost phase within weeks.

The constants are judgements. docs/models/evidence.md gives what they find, and their false alarms.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from heatcast.core.arrays import Flags, Floats, bell_exponents, clipped, median
from heatcast.forecast.daily.pump import Z_90
from heatcast.forecast.daily.signature import COOLING_LIMIT_C, HEATING_LIMIT_C

# A meter may show these fractions of the load: none, a lost ratio, or one or two lost phases.
_FRACTIONS = np.array([0.02, 0.15, 0.33, 0.5, 0.66])[:, None]
_DEEP_ROWS = 2  # Three days of the first two fractions are a fault. The others must last.
_DEEP_DAYS, _LASTING_DAYS = 3, 14
_NEEDED_EVIDENCE = np.array([14, 14, 25, 25, 25])
_MOST_EVIDENCE = 5  # of one day
# A lost phase lowers the daily peaks too, while a lower thermostat hardly does.
_NEEDED_PEAK_EVIDENCE, _PEAK_EVIDENCE_SHARE = 15, 0.3
_MOST_FRACTION_WITHOUT_PEAKS = 0.42
# Between these felt temperatures, many a pump is switched off for the season. Such days are
# evidence only if it has hardly ever rested on many warm ones.
_MILD_C = (10, 25)
_WARM_C, _WARM_DAYS, _RESTING_SHARE = 15, 45, 0.03
_DAYS_BEFORE = 21  # A fraction needs so many sound days to be a fraction of.
# A pump that has often drawn as little is back to that, as after the repair of a stuck heater.
_LEAST_FALL_SDS = 1.45
_MOST_SCATTER = 1.5  # of its days, in the pump's own standard deviations
_MOST_SPANS = 12
_LULL_FRACTION, _HARSHEST_DAYS = 0.5, 10

_KNOTS_C = np.arange(-24.0, 37, 4)
_LIKE_C = 2.0
# The faulty days may be most of them, so a first look takes this quantile as usual.
_FIRST_QUANTILE = 0.85
_LEAST_RELATIVE_SD, _RELATIVE_SD_PER_UNSEEN_C = 0.12, 0.03
_DEGREES = 4  # of Student's t, since real days have outliers
_STANDBY_KWH = 0.7


@dataclass(frozen=True)
class Drop:
    """Holds one span, as flags for the days that were judged."""

    days: Flags
    fraction: float  # of the usual energy, that the meter showed
    ongoing: bool


def drops(kwh: Floats, peak_kw: Floats, felt_c: Floats) -> list[Drop]:
    """Return the spans among these days, which all have an energy and may lack a peak."""
    if len(kwh) < _LASTING_DAYS:
        return []
    sound = np.ones(len(kwh), dtype=bool)
    for suspect, _ in _Evidence(kwh, felt_c, sound, first_look=True).spans():
        sound &= ~suspect.days
    if sound.all() or sound.sum() < _LASTING_DAYS // 2:
        return []
    found = []
    believed = np.ones(len(kwh), dtype=bool)
    spans = _Evidence(kwh, felt_c, sound, first_look=False).spans()
    for drop, row in sorted(spans, key=lambda each: each[0].days.argmax()):
        fell = row == 0 or _fell(drop, kwh, felt_c, believed)
        if fell and (row < _DEEP_ROWS or _peaks_fell(drop, row, peak_kw, felt_c, sound)):
            found.append(drop)
            believed &= ~drop.days
    return found


def lulls(kwh: Floats, felt_c: Floats, weekend: Flags) -> Flags:
    """Flag the days of a whole feeder that are far below its usual, and would weigh too much.

    These are the latest days, until `drops` can judge them, and those of the harshest weather. A
    few days of holiday there would pass for a new level, or for a load that falls with the cold.
    """
    if len(kwh) < _DAYS_BEFORE or weekend.all() or not weekend.any():
        return np.zeros(len(kwh), dtype=bool)
    weekday_kwh, weekend_kwh = (kwh[days].mean() + _STANDBY_KWH for days in (~weekend, weekend))
    kwh = kwh * np.where(weekend, weekday_kwh / weekend_kwh, 1)
    in_order_c = np.sort(felt_c)
    seen_c = np.clip(felt_c, *in_order_c[[_HARSHEST_DAYS, -_HARSHEST_DAYS]])
    usual_kwh, _ = _usual(kwh, seen_c, np.ones(len(kwh), dtype=bool), _demand(seen_c), True)
    low = kwh < _LULL_FRACTION * usual_kwh
    latest = np.logical_and.accumulate(low[::-1])[::-1]
    return np.asarray(low & (seen_c != felt_c) | latest & (latest.sum() < _LASTING_DAYS))


class _Evidence:
    """Holds each day's evidence for each fraction, against the `sound` days of like weather."""

    def __init__(self, kwh: Floats, felt_c: Floats, sound: Flags, first_look: bool) -> None:
        self._kwh = kwh
        self._usual_kwh, sd_kwh = _usual(kwh, felt_c, sound, _demand(felt_c), first_look)
        self._all = _log_ratios(kwh, self._usual_kwh, sd_kwh + _STANDBY_KWH)
        mild = (felt_c > _MILD_C[0]) & (felt_c < _MILD_C[1])
        warm_kwh = kwh[mild & sound & (felt_c > _WARM_C)]
        always_runs = False
        if len(warm_kwh) >= _WARM_DAYS:
            resting = warm_kwh < (median(warm_kwh) + _STANDBY_KWH) / 4
            always_runs = resting.mean() < (0.25 if first_look else _RESTING_SHARE)
        self._telling = self._all.copy()
        self._telling[int(always_runs) :, mild] = 0

    def spans(self) -> Iterator[tuple[Drop, int]]:
        """Yield each span with the row of its fraction, the best proved first."""
        totals = np.zeros((len(_FRACTIONS), len(self._kwh) + 1))
        for _ in range(_MOST_SPANS):
            self._telling.cumsum(axis=1, out=totals[:, 1:])
            gains = totals - np.minimum.accumulate(totals, axis=1)
            best = gains.max(axis=1)
            best *= best >= _NEEDED_EVIDENCE
            if not best.any():
                return
            row = int(best.argmax())
            end = int(gains[row].argmax())
            start = end - int(totals[row, end::-1].argmin())
            ongoing = bool(totals[row, end:].min() > totals[row, end] - _MOST_EVIDENCE)
            span = slice(start, len(self._kwh) if ongoing else end)
            if (days := self._faulty_days(row, span)).any():
                fraction = self._kwh[days].sum() / self._usual_kwh[days].sum()
                yield Drop(days, float(fraction), ongoing), row
                self._telling[:, days] = -_MOST_EVIDENCE
            # A span that is too short for this fraction may still hold a deeper one.
            self._telling[row:, span] = -_MOST_EVIDENCE

    def _faulty_days(self, row: int, span: slice) -> Flags:
        """Return the days to set aside, or none if the span is too short."""
        days = np.zeros(len(self._kwh), dtype=bool)
        is_deep = row < _DEEP_ROWS
        days[span] = self._telling[row, span] > 1 if is_deep else self._telling[row, span] != 0
        if not is_deep:
            return np.asarray(days & (days.sum() >= _LASTING_DAYS))
        if days.sum() >= _LASTING_DAYS:
            # So long a fault also has the mild days in and before it, unless they are as usual.
            before = np.append(0, self._all[row, : span.start][::-1].cumsum()).argmax()
            wider = slice(span.start - before, span.stop)
            days[wider] = self._all[row, wider] > 1
        return np.asarray(days & (days.sum() >= _DEEP_DAYS))


def _fell(drop: Drop, kwh: Floats, felt_c: Floats, sound: Flags) -> bool:
    """Return whether a span is a steady fraction of what the days before it showed.

    A span that is only low against a later rise is not, nor one that follows sun or occupancy.
    """
    before = sound & (np.arange(len(kwh)) < drop.days.argmax())
    if before.sum() < _DAYS_BEFORE:
        return False
    usual_kwh, sd_kwh = _usual(kwh, felt_c, before, _demand(felt_c), first_look=False)
    kwh, usual_kwh, sd_kwh = kwh[drop.days], usual_kwh[drop.days], sd_kwh[drop.days]
    fraction = kwh.sum() / (usual_kwh.sum() + _STANDBY_KWH)
    scatter = np.abs(kwh - fraction * usual_kwh).sum() / (fraction * sd_kwh.sum() + _STANDBY_KWH)
    return bool(
        kwh.sum() < (usual_kwh - _LEAST_FALL_SDS * sd_kwh).sum() and scatter < _MOST_SCATTER
    )


def _peaks_fell(drop: Drop, row: int, peak_kw: Floats, felt_c: Floats, sound: Flags) -> bool:
    """Return whether the daily peaks fell as the energy did."""
    known = np.isfinite(peak_kw)
    if min((known & sound).sum(), (known & drop.days).sum()) < _LASTING_DAYS // 2:
        return drop.fraction < _MOST_FRACTION_WITHOUT_PEAKS
    usual_kw, sd_kw = _usual(peak_kw, felt_c, sound & known, np.ones_like(felt_c), False)
    evidence = _log_ratios(peak_kw, usual_kw, sd_kw + _STANDBY_KWH / 24)[row, known & drop.days]
    return bool(evidence.sum() >= max(_NEEDED_PEAK_EVIDENCE, _PEAK_EVIDENCE_SHARE * len(evidence)))


def _demand(felt_c: Floats) -> Floats:
    """Return a typical pump's load, as a share of that at 0 °C. The constant is for hot water."""
    degrees = np.maximum(HEATING_LIMIT_C - felt_c, 0) + np.maximum(felt_c - COOLING_LIMIT_C, 0)
    return np.asarray(0.1 + degrees / HEATING_LIMIT_C)


def _usual(
    values: Floats, felt_c: Floats, sound: Flags, scale: Floats, first_look: bool
) -> tuple[Floats, Floats]:
    """Return each day's usual value and its downward scatter, from sound days of like weather.

    Between such days and beyond them, the values are taken to follow `scale`.
    """
    ratios = (values / scale)[sound]
    order = np.argsort(ratios)
    seen_c = felt_c[sound][order]
    nearest_c = clipped(_KNOTS_C, *np.sort(seen_c)[[2, -3]])
    running = np.exp(bell_exponents(nearest_c, _LIKE_C, seen_c)).cumsum(axis=1)
    usual, low = (
        ratios[order[(running >= share * running[:, -1:]).argmax(axis=1)]]
        for share in (_FIRST_QUANTILE if first_look else 0.5, 0.1)
    )
    if first_look:
        # All of the coldest days may be faulty, but they needed no less than milder ones.
        heats, demand = _MILD_C[0] >= _KNOTS_C, _demand(_KNOTS_C)
        usual[heats] = np.maximum.accumulate((usual * demand)[heats][::-1])[::-1] / demand[heats]
        low = np.maximum(low, 0.7 * usual)
    sd = np.maximum((usual - low) / Z_90, _LEAST_RELATIVE_SD * usual)
    sd += _RELATIVE_SD_PER_UNSEEN_C * usual * np.abs(_KNOTS_C - nearest_c)
    return scale * np.interp(felt_c, _KNOTS_C, usual), scale * np.interp(felt_c, _KNOTS_C, sd)


def _log_ratios(values: Floats, usual: Floats, sd: Floats) -> Floats:
    """Return the log likelihood ratios [fraction, day] of each fraction against the usual."""

    def log_density(mean: Floats, sd: Floats) -> Floats:
        squares = ((values - mean) / sd) ** 2
        return np.asarray(-(_DEGREES + 1) / 2 * np.log1p(squares / _DEGREES) - np.log(sd))

    # A fraction scatters less, but must reach to its neighbours, and to standby.
    reduced_sd = clipped(0.06 * usual + _STANDBY_KWH / 2, _FRACTIONS * sd, sd)
    ratios = log_density(_FRACTIONS * usual, reduced_sd) - log_density(usual, sd)
    return ratios.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)
