"""Compares a past month with what the pump's earlier days explain, and keeps a fault flagged.

The earlier days soon include a lasting fault. So the months after a flag are compared with the use
that was usual before it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats, quantiles
from heatcast.core.message import RESPONSE_TEMPS_C, Audit, LastMonth
from heatcast.forecast.base.history import History
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import DailyEnergy, FittedPump, Model, daily_energies, fit_pump
from heatcast.forecast.weather.climate import Climate
from heatcast.forecast.weather.periods import Periods, day_grid, periods_under, single_days

_MIN_EARLIER_DAYS = 14  # This is the shortest history that the backtest scores.
_MIN_MONTH_DAYS = 20  # This is about two thirds, so that one odd week does not stand for the month.
# All three must be exceeded. They were chosen on `swiss-pumps`, and trade missed faults against
# false flags; docs/models/evidence.md gives both rates.
_EXCESS_SDS, _EXCESS_SHARE, _EXCESS_KWH = 1.8, 0.2, 50.0
_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)  # Each quantile stands for a fifth of the month's days.


def is_large_excess(excess_kwh: float, expected_kwh: float) -> bool:
    """Return whether a month's excess is large, both in kWh and as a share of the expected use."""
    return excess_kwh > max(_EXCESS_SHARE * expected_kwh, _EXCESS_KWH)


@dataclass(frozen=True)
class MonthComparison:
    """Holds a month's used and expected kWh, over its days with both energy and temperature."""

    days: int
    used_kwh: float
    expected_kwh: float
    sd_kwh: float  # on the upper side of `expected_kwh`
    temps_c: Floats  # felt temperatures, which stand for equal shares of the days
    # In a flagged month, this is the kWh that the earlier days explain at each of
    # `RESPONSE_TEMPS_C`.
    usual_daily_kwh: Floats | None = None

    @property
    def flagged(self) -> bool:
        """Return whether the excess is both beyond chance and large."""
        excess_kwh = self.used_kwh - self.expected_kwh
        beyond_chance = excess_kwh > _EXCESS_SDS * self.sd_kwh
        return beyond_chance and is_large_excess(excess_kwh, self.expected_kwh)


class AuditedMonth(NamedTuple):
    """Holds a month's days, and the pump as the earlier days show it."""

    pump: FittedPump
    days: Periods  # one period, in which the days with both energy and temperature have a weight
    used_kwh: float
    middle_day: int


def audited_month(
    model: Model, site: Site, history: History, climate: Climate, first_day: int, end_day: int
) -> AuditedMonth | None:
    """Fit the pump to the days before a month, or return None if either has too few days.

    `climate` is as it was known on `first_day`.
    """
    days = day_grid(np.array([first_day]))
    kwh = history.on(days, history.daily_kwh, np.nan)
    counted = (days < end_day) & ~np.isnan(kwh + history.on(days, history.temp_c, np.nan))
    earlier = history.between(history.first_day, first_day)
    earlier_days = np.count_nonzero(~np.isnan(earlier.daily_kwh))
    if np.count_nonzero(counted) < _MIN_MONTH_DAYS or earlier_days < _MIN_EARLIER_DAYS:
        return None
    known = history.between(history.first_day, end_day)
    pump = fit_pump(model, site, earlier, climate, first_day, known_future=known)
    month = periods_under(pump.weather, days, counted.astype(float))
    return AuditedMonth(pump, month, float(kwh[counted].sum()), (first_day + end_day) // 2)


def compared(months: Sequence[AuditedMonth | None]) -> list[MonthComparison | None]:
    """Compare each month that there is with what its earlier days explain."""
    given = [each for each in months if each]
    loads = iter(daily_energies([each.pump for each in given], [each.days for each in given]))
    return [_comparison(each, next(loads)) if each else None for each in months]


def _comparison(month: AuditedMonth, load: DailyEnergy) -> MonthComparison:
    felt_c = month.days.felt_c[month.days.weight > 0]
    count = len(felt_c)
    expected_kwh = count * max(float(load.median_kwh[0]), 0.0)
    sd_kwh = count * float(load.upper_sd_kwh[0])
    found = MonthComparison(count, month.used_kwh, expected_kwh, sd_kwh, quantiles(felt_c, _SHARES))
    if not found.flagged:
        return found
    knots_c = np.array(RESPONSE_TEMPS_C, dtype=float)
    days = single_days(np.full(len(knots_c), month.middle_day), knots_c)
    (usual,) = daily_energies([month.pump], [days])
    return replace(found, usual_daily_kwh=np.maximum(usual.median_kwh, 0))


class Flag(NamedTuple):
    """Holds a pump's audit flag. The fields are named as in the operator's table `pump`."""

    flagged_since: str
    flagged_month: str  # the latest that was audited
    flagged_kwh: float  # the excess in the whole of that month


class JudgedMonth(NamedTuple):
    """Holds an audited month against the use that counts as usual, scaled to all of its days."""

    month: str
    expected_kwh: float
    excess_kwh: float
    flagged_since: str | None  # None if the month is not flagged


def standing_flag(months: Iterable[LastMonth], accepted_month: str | None) -> Flag | None:
    """Return the flag that remains after these months, if any. They must be in time order."""
    for last in list(judged_months(months, accepted_month))[-1:]:
        if last.flagged_since and last.month > (accepted_month or ""):
            return Flag(last.flagged_since, last.month, last.excess_kwh)
    return None


def judged_months(months: Iterable[LastMonth], accepted_month: str | None) -> Iterator[JudgedMonth]:
    """Yield each audited month. After a flag, it is held against the use before the fault."""
    since = flagged_month = usual_kwh = None
    flagged_kwh = 0.0  # per day, in `flagged_month`
    for month in months:
        if (audit := month.audit) is None or not audit.days:
            continue
        own_kwh = excess_kwh = audit.excess_kwh / audit.days
        is_learning = False  # The audits take some months to learn an accepted level.
        if since:
            lasting_kwh = _lasting_excess_kwh(audit, usual_kwh, flagged_kwh)
            if flagged_month != accepted_month:
                excess_kwh = lasting_kwh
                since = since if _is_excess(audit, lasting_kwh) else None
            else:
                is_learning = audit.flagged and not _is_excess(audit, lasting_kwh - flagged_kwh)
                since = since if is_learning else None
        if audit.flagged and not since:
            since, usual_kwh, excess_kwh = month.month, audit.usual_daily_kwh, own_kwh
        if not is_learning:
            flagged_month, flagged_kwh = month.month, excess_kwh
        expected_kwh = audit.expected_kwh / audit.days + own_kwh - excess_kwh
        yield JudgedMonth(
            month.month,
            round(expected_kwh * month.days, 2),
            round(excess_kwh * month.days, 2),
            None if is_learning else since,
        )


def _lasting_excess_kwh(audit: Audit, usual_kwh: list[float] | None, before_kwh: float) -> float:
    """Return the kWh a day by which use exceeds what was usual before the fault."""
    own_kwh = audit.excess_kwh / audit.days
    if usual_kwh and audit.temps_c:
        usual = np.interp(audit.temps_c, RESPONSE_TEMPS_C, usual_kwh).mean()
        return audit.expected_kwh / audit.days + own_kwh - float(usual)
    # Version 0.1 sends neither field, so its excess stands until an audit shows that use has
    # fallen.
    return max(before_kwh + min(own_kwh, 0), own_kwh)


def _is_excess(audit: Audit, daily_kwh: float) -> bool:
    excess_kwh = daily_kwh * audit.days
    return is_large_excess(excess_kwh, audit.expected_kwh + audit.excess_kwh - excess_kwh)
