"""Keeps each pump's lasting audit flag in the database."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, case, select

from heatcast.core.message import LastMonth
from heatcast.forecast.daily.audit import Flag, standing_flag
from heatcast.operator.db.schema import past_month, pump, renamed

_EXPIRES_AFTER_S = 62 * 86400  # without readings; meter data often comes a month late

_FORMER = pump.alias()
_FLAGGED_AMONG = select(pump.c.id).where(
    pump.c.id.in_(bindparam("ids")),
    pump.c.flagged_kwh.is_not(None)
    | pump.c.id.in_(
        select(renamed.c.new)
        .join(_FORMER, _FORMER.c.id == renamed.c.old)
        .where(_FORMER.c.flagged_kwh.is_not(None))
    ),
)


def flagged_among(connection: Connection, pump_ids: Sequence[str]) -> set[str]:
    """Return the ids of those pumps that have a flag, or had one under a former id."""
    if not pump_ids:
        return set()
    return set(connection.scalars(_FLAGGED_AMONG, {"ids": pump_ids}))


def refresh(connection: Connection, pump_ids: Sequence[str]) -> None:
    """Work out the pumps' flags again from their stored months, and store them.

    Pass at most some hundred ids, since they go into one query.
    """
    if not pump_ids:
        return
    months = _stored_months(connection, pump_ids)
    changes = []
    accepted = select(pump.c.id, pump.c.accepted_month).where(pump.c.id.in_(pump_ids))
    for pump_id, accepted_month in connection.execute(accepted):
        flag = standing_flag(months[pump_id], accepted_month)
        changes.append(
            {"pump": pump_id} | (flag._asdict() if flag else dict.fromkeys(Flag._fields))
        )
    connection.execute(pump.update().filter_by(id=bindparam("pump")), changes)


def _stored_months(connection: Connection, pump_ids: Sequence[str]) -> dict[str, list[LastMonth]]:
    """Return each pump's stored months in order of time. Those of a former id fill the gaps."""
    row = past_month.c
    same_pump = (row.pump == renamed.c.old) & (row.gateway_id == renamed.c.gateway_id)
    former = select(renamed.c.new, row.month, row.account).join(past_month, same_pump)
    own = select(row.pump, row.month, row.account).where(row.pump.in_(pump_ids))
    accounts = {
        (pump_id, month): account
        for query in (former.where(renamed.c.new.in_(pump_ids)), own)
        for pump_id, month, account in connection.execute(query)
    }
    months = defaultdict(list)
    for (pump_id, _), account in sorted(accounts.items()):
        months[pump_id].append(msgspec.json.decode(account, type=LastMonth))
    return months


def current_excess_kwh(now_s: float) -> ColumnElement[Any]:
    """Return the column `flagged_kwh`, but as null for a pump that has long had no readings."""
    row = pump.c
    heard_s = case((row.status == "stale", row.reading_s), else_=row.issued_s)
    as_of_s = case((row.source == "meter", row.issued_s), else_=int(now_s))
    return case((as_of_s - heard_s <= _EXPIRES_AFTER_S, row.flagged_kwh)).label("flagged_kwh")
