"""Follows pumps through their renames, so that each house counts once, under its present id."""

from typing import NamedTuple

from sqlalchemy import Connection, or_, select

from heatcast.core.errors import HeatcastError
from heatcast.operator.db.schema import claim, pump, renamed

# These hold what the operator has decided about a pump.
_DECISIONS = ("retired_s", "returns_s", "accepted_month", "accepted_drop_s")


class Move(NamedTuple):
    """Says that a gateway has left a pump id, and has since forecast the pump under another."""

    gateway_id: str
    old: str
    present: str
    is_stored: bool  # whether the old id's stored forecast is this gateway's


def successors(connection: Connection) -> dict[str, str]:
    """Return the present id for each former one that still has a forecast.

    A gateway can rename only a pump whose latest forecast is its own, and from before the rename. A
    former id stays until that gateway has forecast the present one, so the house always counts.
    """
    found = {move.old: move.present for move in moves(connection) if move.is_stored}
    # Two gateways that each name the other's pump must not make both vanish.
    return {old: present for old, present in found.items() if present not in found}


def check_present(connection: Connection, pump_id: str) -> None:
    """Raise HeatcastError unless this is the present id of a pump that has a forecast."""
    if present := successors(connection).get(pump_id):
        raise HeatcastError(f"pump {pump_id!r} is now called {present!r}; nothing was changed")
    if connection.scalar(select(pump.c.id).filter_by(id=pump_id)) is None:
        raise HeatcastError(f"there is no pump {pump_id!r}; nothing was changed")


def carry_decisions(connection: Connection) -> list[str]:
    """Move the operator's decisions to present ids, and return those whose flag may differ."""
    columns = [pump.c[name] for name in (*_DECISIONS, "flagged_kwh")]
    former = select(pump.c.id, *columns).where(
        pump.c.id.in_(select(renamed.c.old)), or_(*(column.is_not(None) for column in columns))
    )
    rows = connection.execute(former).mappings().all()
    present_ids = successors(connection) if rows else {}
    changed = []
    for row in rows:
        if present := present_ids.get(row["id"]):
            for name in _DECISIONS:
                undecided = pump.update().filter_by(id=present).where(pump.c[name].is_(None))
                connection.execute(undecided.values({name: row[name]}))
            connection.execute(pump.update().filter_by(id=row["id"]).values(dict.fromkeys(columns)))
            changed.append(present)
    return changed


def moves(connection: Connection) -> list[Move]:
    """Return the renames that have taken effect, each followed to the pump's present id."""
    left = (claim.c.gateway_id == renamed.c.gateway_id) & (claim.c.pump == renamed.c.old)
    rows = connection.execute(
        select(renamed, claim.c.issued_s, pump.c.gateway_id.label("stored_from"))
        .outerjoin(claim, left)
        .outerjoin(pump, pump.c.id == renamed.c.old)
        .where(or_(claim.c.issued_s <= renamed.c.at_s, claim.c.pump.is_(None)))
    ).all()
    new_ids = {(row.gateway_id, row.old): row.new for row in rows}
    announced = (claim.c.gateway_id == renamed.c.gateway_id) & (claim.c.pump == renamed.c.new)
    reported = select(claim.c.gateway_id, claim.c.pump).join(renamed, announced)
    claimed = set(map(tuple, connection.execute(reported)))
    found = []
    for row in rows:
        sender, present, passed = row.gateway_id, row.new, {row.old}
        while (sender, present) in new_ids and present not in passed:
            passed.add(present)
            present = new_ids[sender, present]
        if row.issued_s and (sender, present) in claimed and present not in passed:
            found.append(Move(sender, row.old, present, row.stored_from == sender))
    return sorted(found)
