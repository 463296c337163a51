"""Works out what Home Assistant's sensors need, so that the daemon has only to look it up."""

from collections.abc import Callable
from itertools import pairwise

from heatcast.compose.own_week import own_week
from heatcast.config.schema import Pump
from heatcast.core.message import Forecast, LastMonth
from heatcast.core.timestamps import parse_time
from heatcast.core.weather_message import OutlookMessage
from heatcast.forecast.base.calendar import day_start_s, local_day, month_edges, month_name
from heatcast.forecast.daily.audit import standing_flag
from heatcast.gateway.store import local_view
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.hours import use_between
from heatcast.gateway.store.local_view import Audited, Excess, OwnView, Week

_AUDITED_MONTHS = 12  # so that an imported history shows a fault that began before the gateway

# Gives the account of the month that ended at a time.
MonthBefore = Callable[[Pump, float], LastMonth]


def householders_view(
    database: Database,
    pump: Pump,
    forecast: Forecast,
    outlook: OutlookMessage | None,
    month_before: MonthBefore,
) -> OwnView:
    """`forecast` holds no readings back."""
    hours = own_week(forecast, outlook)
    audits = _audits(database, pump, forecast, month_before)
    flag = standing_flag((each.account for each in audits), accepted_month=None)
    return OwnView(
        implausible=forecast.basis.implausible,
        months={month.month: month.energy_kwh for month in forecast.months},
        week=Week(*([getattr(hour, name) for hour in hours] for name in Week.__struct_fields__)),
        audits=audits,
        excess=Excess(*flag) if flag else None,
    )


def _audits(
    database: Database, pump: Pump, forecast: Forecast, month_before: MonthBefore
) -> list[Audited]:
    """The last year's, and all since a standing flag began. Each is kept while its hours stay."""
    today = local_day(parse_time(forecast.issued_at)[0], pump.zone)
    edge_days = month_edges(today, -_AUDITED_MONTHS - 1, _AUDITED_MONTHS + 1).tolist()
    edges_s = [day_start_s(day, pump.zone) for day in edge_days]
    month_kwh = [use_between(database, pump, *span).kwh for span in pairwise(edges_s)]
    names = [month_name(day) for day in edge_days[1:-1]]

    earlier = local_view.read(database, pump.id)
    first = min(names[0], earlier.excess.since) if earlier.excess else names[0]
    audits = {a.account.month: a for a in earlier.audits if first <= a.account.month <= names[-1]}
    for name, end_s, (before_kwh, kwh) in zip(names, edges_s[2:], pairwise(month_kwh), strict=True):
        stored_kwh = round((before_kwh or 0) + (kwh or 0), 2)
        if name == forecast.last_month.month:
            account = forecast.last_month
        elif kwh is None or (name in audits and audits[name].stored_kwh == stored_kwh):
            continue
        else:
            account = month_before(pump, end_s)
        if account.audit:
            audits[name] = Audited(account, stored_kwh)
    return [audits[name] for name in sorted(audits)]
