"""Works out a forecast's account of the month before: what was measured, and its audit."""

from collections.abc import Sequence

from heatcast.compose.inputs import Inputs, last_month_days
from heatcast.core import message
from heatcast.core.aggregates import HOUR_S
from heatcast.forecast.base.calendar import day_start_s, month_name
from heatcast.forecast.base.history import HISTORY_DAYS, History
from heatcast.forecast.daily.audit import AuditedMonth, MonthComparison, audited_month, compared
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import Model

# A month is audited only if its estimated kWh are at most this share of the measured. With more, a
# flag could be the virtual meter's error.
_MOST_ESTIMATED = 0.1
_EARLIER_DAYS = HISTORY_DAYS - 63  # Every forecast issued in a month has this many.


def last_month(model: Model, inputs: Inputs) -> message.LastMonth:
    """Return last month's measured and estimated kWh, with its first forecast and its audit."""
    return last_months([model], [inputs])[0]


def last_months(models: Sequence[Model], pumps: Sequence[Inputs]) -> list[message.LastMonth]:
    """Return each pump's `last_month`, by its own model."""
    accounts, to_audit = zip(*map(_account, models, pumps), strict=True)
    for account, found in zip(accounts, compared(to_audit), strict=True):
        if found:
            account.audit = _audit(found)
    return list(accounts)


def _account(model: Model, inputs: Inputs) -> tuple[message.LastMonth, AuditedMonth | None]:
    """Return last month's account, and the month to audit if that is still to be done."""
    first_day, end_day = last_month_days(inputs.today)
    month = inputs.past.history.between(first_day, end_day)
    measured_kwh = float(month.measured_kwh.sum())
    measured_h = float(month.covered_h.sum())
    estimated_kwh = 0.0
    if inputs.past.estimated is not None:
        estimated = inputs.past.estimated.between(first_day, end_day)
        estimated_kwh = float(estimated.measured_kwh.sum())
        measured_kwh -= estimated_kwh
        measured_h -= float(estimated.covered_h.sum())
    length_s = day_start_s(end_day, inputs.place.zone) - day_start_s(first_day, inputs.place.zone)
    coverage = min(measured_h * HOUR_S / length_s, 1)
    is_audited = estimated_kwh <= _MOST_ESTIMATED * measured_kwh
    account = message.LastMonth(
        month=month_name(first_day),
        measured_kwh=round(measured_kwh, 2) if coverage else None,
        coverage=round(coverage, 3),
        forecast=inputs.last_months_forecast,
        estimated_kwh=round(estimated_kwh, 2),
        audit=inputs.known_audit if is_audited else None,
    )
    climate = inputs.audit_climate
    if not is_audited or account.audit is not None or climate is None:
        return account, None
    history = audited_days(inputs.past.history, inputs.today)
    site = Site.of(inputs.place)
    return account, audited_month(model, site, history, climate, first_day, end_day)


def audited_days(history: History, today: int) -> History:
    """Return the days that last month's audit rests on. They stay the same all this month."""
    first_day, end_day = last_month_days(today)
    return history.between(first_day - _EARLIER_DAYS, end_day)


def _audit(found: MonthComparison) -> message.Audit:
    usual_kwh = found.usual_daily_kwh
    return message.Audit(
        days=found.days,
        expected_kwh=round(found.expected_kwh, 2),
        excess_kwh=round(found.used_kwh - found.expected_kwh, 2),
        flagged=found.flagged,
        temps_c=found.temps_c.round(1).tolist(),
        usual_daily_kwh=None if usual_kwh is None else usual_kwh.round(1).tolist(),
    )
