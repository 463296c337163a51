"""Finds the pumps that have been renamed, so that they do not count under both ids."""

from collections.abc import Collection

from sqlalchemy import Connection, or_, select

from heatcast.operator.db.schema import claim, pump, renamed


def successors(connection: Connection, pump_ids: Collection[str]) -> dict[str, str]:
    """Return the present id for each former one. `pump_ids` are those that have a forecast.

    A gateway can rename only a pump whose latest forecast is its own, and from before the rename. A
    former id stays until that gateway has forecast the present one, so the house always counts.
    """
    own = (pump.c.gateway_id == renamed.c.gateway_id) & (pump.c.issued_s <= renamed.c.at_s)
    rows = connection.execute(
        select(renamed.c.gateway_id, renamed.c.old, renamed.c.new)
        .outerjoin(pump, pump.c.id == renamed.c.old)
        .where(or_(own, pump.c.id.is_(None)))
    )
    moves = {(gateway_id, old): new for gateway_id, old, new in rows}
    announced = (claim.c.gateway_id == renamed.c.gateway_id) & (claim.c.pump == renamed.c.new)
    reported = select(claim.c.gateway_id, claim.c.pump).join(renamed, announced)
    claimed = {(gateway_id, new) for gateway_id, new in connection.execute(reported)}
    found = {}
    for (gateway_id, old), present in moves.items():
        passed = {old}
        while (gateway_id, present) in moves and present not in passed:
            passed.add(present)
            present = moves[gateway_id, present]
        if old in pump_ids and (gateway_id, present) in claimed and present not in passed:
            found[old] = present
    # Two gateways that each name the other's pump must not make both vanish.
    return {old: present for old, present in found.items() if present not in found}
