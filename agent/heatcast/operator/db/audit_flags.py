"""Keeps each pump's lasting audit flag in the database."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, bindparam, select

from heatcast.core.arrays import Flags, Ints
from heatcast.core.message import LastMonth
from heatcast.forecast.daily.audit import Flag, standing_flag
from heatcast.operator.db import renames
from heatcast.operator.db.schema import past_month, pump

_EXPIRES_AFTER_S = 62 * 86400  # without readings; meter data often comes a month late

_FLAGGED_AMONG = select(pump.c.id).where(
    pump.c.id.in_(bindparam("ids")), pump.c.flagged_kwh.is_not(None)
)


def flagged_among(connection: Connection, pump_ids: Sequence[str]) -> set[str]:
    """Return the ids of those pumps that have a flag."""
    if not pump_ids:
        return set()
    return set(connection.scalars(_FLAGGED_AMONG, {"ids": pump_ids}))


def is_flagged(account: bytes) -> bool:
    """Return whether the audit in a stored month's account has flagged it."""
    audit = msgspec.json.decode(account, type=LastMonth).audit
    return bool(audit and audit.flagged)


def refresh(connection: Connection, pump_ids: Sequence[str]) -> None:
    """Work out the pumps' flags again from their stored months, and store them.

    Pass at most some hundred ids, since they go into one query.
    """
    if not pump_ids:
        return
    months = stored_months(connection, pump_ids)
    changes = []
    accepted = select(pump.c.id, pump.c.accepted_month).where(pump.c.id.in_(pump_ids))
    for pump_id, accepted_month in connection.execute(accepted):
        flag = standing_flag(months[pump_id], accepted_month)
        changes.append(
            {"pump": pump_id} | (flag._asdict() if flag else dict.fromkeys(Flag._fields))
        )
    connection.execute(pump.update().filter_by(id=bindparam("pump")), changes)


def stored_months(connection: Connection, pump_ids: Sequence[str]) -> dict[str, list[LastMonth]]:
    """Return each pump's stored months in order of time. Those of its former ids count too."""
    successors = renames.successors(connection)
    former_ids = [old for old, present in successors.items() if present in pump_ids]
    row = past_month.c
    query = select(row.pump, row.month, row.account).where(row.pump.in_([*pump_ids, *former_ids]))
    accounts = {
        (successors[pump_id] if pump_id in former_ids else pump_id, month): account
        for pump_id, month, account in connection.execute(
            query.order_by(row.covered_tenths, row.issued_s)
        )
    }
    months = defaultdict(list)
    for (pump_id, _), account in sorted(accounts.items()):
        months[pump_id].append(msgspec.json.decode(account, type=LastMonth))
    return months


def is_current(heard_s: Ints, as_of_s: Ints) -> Flags:
    """Return whether each pump's flag still stands, which it does not long without readings."""
    return as_of_s - heard_s <= _EXPIRES_AFTER_S
