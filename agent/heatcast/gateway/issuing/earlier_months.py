"""Works out the accounts of the months before last, so that an outage loses none of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from heatcast.compose.inputs import Inputs
from heatcast.compose.last_month import last_month
from heatcast.core.message import EARLIER_MONTHS, IssuedEnergy, LastMonth
from heatcast.forecast.base.calendar import day_start_s, month_edges, month_name
from heatcast.forecast.daily.pump import Model
from heatcast.forecast.weather.climate import Climate


@dataclass(frozen=True)
class EarlierMonths:
    """Holds what those accounts need besides a forecast's inputs."""

    saved: list[LastMonth]  # as they were last sent, with last month
    first_forecasts: dict[str, IssuedEnergy]  # by month
    climate_on: Callable[[int], Climate]  # as it was known on a day


def accounts(model: Model, inputs: Inputs, earlier: EarlierMonths) -> list[LastMonth]:
    """Return the accounts that have something to tell, the oldest first. Pass screened inputs.

    An audit takes a third of a forecast's time, so it is kept while its month's energy stays.
    """
    saved = {account.month: account for account in earlier.saved}
    edge_days = month_edges(inputs.today, -EARLIER_MONTHS - 1, EARLIER_MONTHS).tolist()
    found = []
    for first_day, end_day in pairwise(edge_days):
        name = month_name(first_day)
        at_end = replace(
            inputs,
            issued_s=day_start_s(end_day, inputs.place.zone),
            last_months_forecast=earlier.first_forecasts.get(name),
            audit_climate=None,
        )
        account = last_month(model, at_end)
        before = saved.get(name, account)
        # A short `storage.keep` may have dropped the month's hours since.
        if inputs.past.history.first_day >= first_day and _kwh(before) > _kwh(account):
            account = before
        elif before.audit and _amounts(before) == _amounts(account):
            account.audit = before.audit
        elif account.measured_kwh is not None:
            at_end = replace(at_end, audit_climate=earlier.climate_on(first_day))
            account = last_month(model, at_end)
        if account.coverage or account.estimated_kwh or account.forecast:
            found.append(account)
    return found


def _kwh(account: LastMonth) -> float:
    return (account.measured_kwh or 0) + account.estimated_kwh


def _amounts(account: LastMonth) -> tuple[float | None, float, float]:
    return account.measured_kwh, account.estimated_kwh, account.coverage
