"""Works out a forecast's account of the month before: what was measured, and its audit."""

from heatcast.compose.inputs import Inputs, last_month_days
from heatcast.core import message
from heatcast.core.aggregates import HOUR_S
from heatcast.forecast.base.calendar import day_start_s, month_name
from heatcast.forecast.base.history import HISTORY_DAYS, History
from heatcast.forecast.daily.audit import audit_month
from heatcast.forecast.daily.prior import Site
from heatcast.forecast.daily.pump import Model

# A month is audited only if its estimated kWh are at most this share of the measured. With more, a
# flag could be the virtual meter's error.
_MOST_ESTIMATED = 0.1
_EARLIER_DAYS = HISTORY_DAYS - 63  # Every forecast issued in a month has this many.


def last_month(model: Model, inputs: Inputs) -> message.LastMonth:
    """Return last month's measured and estimated kWh, with its first forecast and its audit."""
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
    return message.LastMonth(
        month=month_name(first_day),
        measured_kwh=round(measured_kwh, 2) if coverage else None,
        coverage=round(coverage, 3),
        forecast=inputs.last_months_forecast,
        estimated_kwh=round(estimated_kwh, 2),
        audit=_audit(model, inputs) if estimated_kwh <= _MOST_ESTIMATED * measured_kwh else None,
    )


def audited_days(history: History, today: int) -> History:
    """Return the days that last month's audit rests on. They stay the same all this month."""
    first_day, end_day = last_month_days(today)
    return history.between(first_day - _EARLIER_DAYS, end_day)


def _audit(model: Model, inputs: Inputs) -> message.Audit | None:
    if inputs.known_audit is not None or inputs.audit_climate is None:
        return inputs.known_audit
    history = audited_days(inputs.past.history, inputs.today)
    found = audit_month(
        model, Site.of(inputs.place), history, inputs.audit_climate, *last_month_days(inputs.today)
    )
    if found is None:
        return None
    usual_kwh = found.usual_daily_kwh
    return message.Audit(
        days=found.days,
        expected_kwh=round(found.expected_kwh, 2),
        excess_kwh=round(found.used_kwh - found.expected_kwh, 2),
        flagged=found.flagged,
        temps_c=found.temps_c.round(1).tolist(),
        usual_daily_kwh=None if usual_kwh is None else usual_kwh.round(1).tolist(),
    )
