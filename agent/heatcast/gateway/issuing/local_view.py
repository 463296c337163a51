"""Works out what Home Assistant's sensors need, so that the daemon has only to look it up."""

from dataclasses import dataclass
from itertools import pairwise

from heatcast.compose.inputs import Inputs, screened
from heatcast.compose.last_month import last_month
from heatcast.compose.own_week import own_week
from heatcast.config.schema import Pump
from heatcast.core.message import Forecast
from heatcast.forecast.base.calendar import day_start_s, local_day, month_edges, month_name
from heatcast.forecast.daily.audit import standing_flag
from heatcast.forecast.daily.pump import Model
from heatcast.gateway.issuing.inputs import InputReader, StoredInputs
from heatcast.gateway.store import local_view
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.hours import use_between
from heatcast.gateway.store.local_view import Audited, Excess, LocalView, Week

_AUDITED_MONTHS = 12  # An imported history then shows a fault that began before the gateway did.


@dataclass(frozen=True)
class PastMonths:
    """Holds what the store has for the audits of a pump's past months."""

    audited: dict[str, Audited]  # by month, from the stored view
    stored_kwh: dict[str, float]  # by month, as in `Audited`
    to_audit: list[Inputs]  # as of the end of each earlier month that is new or has changed


def read_past_months(
    database: Database, reader: InputReader, pump: Pump, now_s: float
) -> PastMonths:
    """Return the last year's months, and all since a standing flag began. Nothing is written.

    A month's audit is kept while its stored energy stays the same.
    """
    today = local_day(now_s, pump.zone)
    edge_days = month_edges(today, -_AUDITED_MONTHS - 1, _AUDITED_MONTHS + 1).tolist()
    edges_s = [day_start_s(day, pump.zone) for day in edge_days]
    month_kwh = [use_between(database, pump, *span).kwh for span in pairwise(edges_s)]
    names = [month_name(day) for day in edge_days[1:-1]]

    earlier = local_view.read(database, pump.id)
    first = min(names[0], earlier.excess.since) if earlier.excess else names[0]
    audited = {a.account.month: a for a in earlier.audits if first <= a.account.month <= names[-1]}
    stored_kwh, to_audit = {}, []
    for name, end_s, (before_kwh, kwh) in zip(names, edges_s[2:], pairwise(month_kwh), strict=True):
        stored_kwh[name] = round((before_kwh or 0) + (kwh or 0), 2)
        unchanged = name in audited and audited[name].stored_kwh == stored_kwh[name]
        # The forecast itself audits last month.
        if kwh is not None and not unchanged and name != names[-1]:
            to_audit.append(reader.read(pump, end_s).latest)
    return PastMonths(audited, stored_kwh, to_audit)


def compose_view(
    model: Model, forecast: Forecast, stored: StoredInputs, months: PastMonths
) -> LocalView:
    """Return the local view that goes with `forecast`, which must hold no readings back."""
    accounts = [last_month(model, screened(each, model.prior)) for each in months.to_audit]
    by_month = months.audited | {
        account.month: Audited(account, months.stored_kwh[account.month])
        for account in [*accounts, forecast.last_month]
        if account.audit
    }
    audits = [by_month[name] for name in sorted(by_month)]
    flag = standing_flag((each.account for each in audits), accepted_month=None)
    hours = own_week(forecast, stored.outlook)
    return LocalView(
        implausible=forecast.basis.implausible,
        findings=forecast.basis.findings,
        months={month.month: month.energy_kwh for month in forecast.months},
        week=Week(*([getattr(hour, name) for hour in hours] for name in Week.__struct_fields__)),
        audits=audits,
        excess=Excess(*flag) if flag else None,
        attribution="; ".join(map(str, stored.credits)),
    )
