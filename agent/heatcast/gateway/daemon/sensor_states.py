"""Works out the values of Home Assistant's sensors, from the stored hours and the local view."""

from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

import msgspec

from heatcast.config.schema import Pump
from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.message import Energy
from heatcast.core.timestamps import iso, start_of_day_s
from heatcast.gateway.daemon.home_assistant import Messages, attributes_topic, state_topic
from heatcast.gateway.store import local_view
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.hours import Use, use_between
from heatcast.gateway.store.local_view import LocalView, Week

_WHOLE_DAY = 0.95  # This coverage leaves room for a restart, or one lost hour.
# From the first of a month, this reaches back into the last month but one.
_AUDIT_HOLDS = timedelta(days=45)


def states(
    database: Database, pump: Pump, price_per_kwh: float | None, health: str, now_s: float
) -> Messages:
    """Yield the topics and payloads of a pump's states and attributes. None stands for unknown."""
    start_s = partial(start_of_day_s, zone=pump.zone)
    today = datetime.fromtimestamp(now_s, pump.zone).date()
    day_before, first_day = today - timedelta(days=1), today.replace(day=1)
    yesterday = use_between(database, pump, start_s(day_before), start_s(today))
    so_far = use_between(database, pump, start_s(first_day), now_s, until_now=True)
    # Attributes rest on finished hours, so that they do not change by the minute.
    finished = use_between(database, pump, start_s(first_day), hour_of(now_s))
    view = local_view.read(database, pump.id)
    months = _months_from(view, f"{today:%Y-%m}", finished.kwh or 0)

    kwh = _forecast_kwh(list(months.values())) | {
        "next_24_hours": _next_24_hours_kwh(view.week, now_s),
        "used_yesterday": yesterday.kwh if yesterday.coverage >= _WHOLE_DAY else None,
        "used_this_month": so_far.kwh,
    }
    amounts = kwh | _costs(kwh, price_per_kwh)
    state = {key: _rounded(amount) for key, amount in amounts.items()} | {
        "health": health,
        "excess_use": _excess_state(view, first_day),
        "month_start": iso(start_s(first_day)),
    }
    yield state_topic(pump.id), msgspec.json.encode(state)

    # Home Assistant shows an attribute of this name below the sensor.
    credit = {"attribution": view.attribution} if view.attribution else {}
    attributes = {
        "next_12_months": {"months": [_month_row(*each) for each in months.items()]} | credit,
        "next_24_hours": msgspec.structs.asdict(view.week or Week([], [], [], [], [])) | credit,
        "used_yesterday": {"date": day_before, **_use_attributes(yesterday)},
        "used_this_month": {"month": f"{today:%Y-%m}", **_use_attributes(finished)},
        "excess_use": _excess_attributes(view),
    }
    for key, values in attributes.items():
        yield attributes_topic(pump.id, key), msgspec.json.encode(values)


def _months_from(view: LocalView, this_month: str, used_kwh: float) -> dict[str, Energy]:
    """Return the expected energy of this month and the later ones, by name.

    A month that has ended is left out, and this one cannot take less than it already has.
    """
    if this_month not in view.months:
        return {}
    at_least = (max(kwh, used_kwh) for kwh in msgspec.structs.astuple(view.months[this_month]))
    later = {name: energy for name, energy in view.months.items() if name > this_month}
    return {this_month: Energy(*at_least), **later}


def _forecast_kwh(months: list[Energy]) -> dict[str, float | None]:
    return {
        "this_month": months[0].mean if months else None,
        "this_month_low": months[0].p10 if months else None,
        "this_month_high": months[0].p90 if months else None,
        "next_month": months[1].mean if len(months) > 1 else None,
        "next_12_months": sum(month.mean for month in months) if len(months) == 12 else None,
    }


def _next_24_hours_kwh(week: Week | None, now_s: float) -> float | None:
    """Return the kWh expected in the 24 hours from the next whole hour, or None if unknown."""
    first = iso(hour_of(now_s) + HOUR_S)
    if week is None or first not in week.time:
        return None
    coming_kw = week.mean_kw[week.time.index(first) :][:24]
    return sum(coming_kw) if len(coming_kw) == 24 else None


def _costs(kwh: dict[str, float | None], price_per_kwh: float | None) -> dict[str, float | None]:
    if price_per_kwh is None:
        return {}
    priced = {
        "cost_so_far": kwh["used_this_month"],
        "cost_this_month": kwh["this_month"],
        "cost_next_12_months": kwh["next_12_months"],
    }
    return {key: None if each is None else each * price_per_kwh for key, each in priced.items()}


def _excess_state(view: LocalView, first_day: date) -> str | None:
    """Return "ON" for excess use, "OFF" for none, or None if that is unknown.

    A flag stands until an audit ends it, but only a recent audit can say that all is well.
    """
    if view.excess:
        return "ON"
    recent = view.audits and view.audits[-1].account.month >= f"{first_day - _AUDIT_HOLDS:%Y-%m}"
    return "OFF" if recent else None


def _excess_attributes(view: LocalView) -> dict[str, Any]:
    return {
        "audited_month": view.audits[-1].account.month if view.audits else None,
        "since": view.excess.since if view.excess else None,
        "excess_kwh": view.excess.kwh if view.excess else None,
    }


def _month_row(name: str, energy: Energy) -> dict[str, Any]:
    kwh = {"mean_kwh": energy.mean, "p10_kwh": energy.p10, "p90_kwh": energy.p90}
    return {"month": name} | {key: _rounded(value) for key, value in kwh.items()}


def _use_attributes(use: Use) -> dict[str, float]:
    return {"coverage": round(use.coverage, 2), "estimated_kwh": round(use.estimated_kwh, 2)}


def _rounded(amount: float | None) -> float | None:
    return None if amount is None else round(amount, 2)
