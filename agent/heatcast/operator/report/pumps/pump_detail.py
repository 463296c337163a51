"""Reads all that is known of one pump, and no more of the fleet than that needs."""

from collections.abc import Collection
from dataclasses import replace

import msgspec
from sqlalchemy import Connection, func, select

from heatcast.core.feeder_names import feeder_key
from heatcast.core.kept import Kept
from heatcast.core.message import Forecast, IssuedEnergy, Month, forecast_topic
from heatcast.forecast.daily.audit import judged_months
from heatcast.operator.db import audit_flags, claims, rejected, renames, stored_forecasts
from heatcast.operator.db.schema import first_forecast, pump
from heatcast.operator.grid.tables import Grid
from heatcast.operator.report.pumps import gateways, pump_table
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.fleet import PastMonth, PumpDetail

_PAST_MONTHS = 24


class Months(msgspec.Struct):
    """Holds a forecast's months, which are far quicker to decode than all of it."""

    issued_at: str
    months: list[Month]


def pump_detail(connection: Connection, grid: Grid, now_s: float, wanted: str) -> PumpDetail | None:
    """Return a pump with its latest forecast and its past, even if it is retired.

    A former id gives the pump under its present one.
    """
    successors = renames.successors(connection)
    pump_id = successors.get(wanted, wanted)
    if "\0" in pump_id:  # PostgreSQL cannot even be asked for such an id.
        return None
    if not (stored := connection.execute(pump.select().filter_by(id=pump_id)).first()):
        return None
    former_ids = sorted(old for old in successors if successors[old] == pump_id)
    roster = _roster_around(connection, grid, now_s, [pump_id, *former_ids], stored.feeder)
    index = roster.pumps.index_of(pump_id)
    assert index is not None
    ((_, message),) = stored_forecasts.messages(connection, [pump_id])
    health = gateways.health_of(connection, stored.gateway_id)
    rivals = claims.rival_claims(connection, now_s, pump_id)
    conflict = next(iter(gateways.conflicts(connection, roster.pumps, rivals)), None)
    return PumpDetail(
        pump=roster.rows([index])[0],
        forecast=msgspec.json.decode(message, type=Forecast),
        unused_forecast=roster.unused.get(pump_id),
        past=_past(connection, [pump_id, *former_ids], stored.accepted_month),
        health=health,
        gateways=conflict.gateways if conflict else [stored.gateway_id],
        problems=gateways.problems_of(connection, roster, health, pump_id),
        set_aside=next(iter(rejected.listed(connection, forecast_topic(pump_id))), None),
        accepted_month=stored.accepted_month,
        drop_accepted=bool(roster.pumps.drop_is_accepted[index]),
        claims=conflict.claims if conflict else [],
        former_ids=former_ids,
    )


def _roster_around(
    connection: Connection, grid: Grid, now_s: float, ids: Collection[str], feeder: str | None
) -> Roster:
    """Return a roster of only those pumps that decide on which feeder a pump with these ids is."""
    folded = {id.casefold() for id in ids}
    typed = [each for id in folded for each in grid.listed_spellings.get(id, ())]
    wanted = set(ids)
    if wanted.issuperset(typed) and feeder_key(feeder) not in grid.names:
        # The first of a feeder's pumps gives its spelling.
        spellings = select(func.min(pump.c.id)).filter_by(feeder_key=feeder_key(feeder))
        wanted.update(connection.scalars(spellings.group_by(pump.c.feeder)) if feeder else ())
    elif not wanted.issuperset(typed):  # An id in another letter case may be another pump's.
        wanted.update(id for id in connection.scalars(select(pump.c.id)) if id.casefold() in folded)
    listed = replace(grid, feeders={each: grid.feeders[each] for each in typed})
    return Roster(connection, pump_table.read(connection, wanted), listed, now_s, Kept())


def _past(connection: Connection, ids: list[str], accepted_month: str | None) -> list[PastMonth]:
    """Return the past months of a pump's present and former `ids`, as forecast and measured.

    Where the collector missed a month's first forecast, the gateway's own account of it fills
    in.
    """
    months = audit_flags.stored_months(connection, ids[:1])[ids[0]]
    judged = {each.month: each for each in judged_months(months, accepted_month)}
    months = months[-_PAST_MONTHS:]
    row = first_forecast.c
    query = select(row.month, row.message).order_by(row.issued_s.desc())
    query = query.where(row.pump.in_(ids), row.month.in_([last.month for last in months]))
    firsts = {}
    for month, message in connection.execute(query):
        forecast = msgspec.json.decode(message, type=Months)
        firsts[month] = IssuedEnergy(forecast.issued_at, forecast.months[0].energy_kwh)
    past = []
    for last in months:
        known = filter(None, (firsts.get(last.month), last.forecast))
        first = min(known, key=lambda each: each.issued_at, default=None)
        if first or last.measured_kwh is not None or last.estimated_kwh:
            measured = last.measured_kwh, last.estimated_kwh, last.coverage
            month = PastMonth(last.month, first, *measured, last.audit)
            if found := judged.get(last.month):
                month.expected_kwh, month.excess_kwh = found.expected_kwh, found.excess_kwh
                month.flagged = bool(found.flagged_since)
            past.append(month)
    return past
