"""Reads what each gateway, and the meter data, has last said of each pump.

Only one forecast counts for a pump, so the others may tell of load that it leaves out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, func, select

from heatcast.operator.db.schema import NO_GATEWAY, claim, gateway, meter, pump, renamed
from heatcast.operator.db.upsert_rules import is_retired

# A gateway that was replaced stops counting as a rival after this long.
CLAIM_LASTS_S = 7 * 86400
_SOURCE_LASTS_S = 365 * 86400  # A pump may have been replaced since.
# Narrowing down to the ids with several claims spares reading every pump.
_SHARED = select(claim.c.pump).group_by(claim.c.pump).having(func.count() > 1)


class OtherClaim(NamedTuple):
    """Holds a forecast of a pump that does not count."""

    is_rival: bool  # It is another gateway's, and so of another pump.
    peak_kw: float | None  # of its design-cold day; None without readings
    whole_house: bool


def claimed_pumps(connection: Connection) -> Sequence[str]:
    """Return the ids of the pumps for which a gateway has ever sent a forecast."""
    return connection.scalars(select(claim.c.pump).where(claim.c.gateway_id != NO_GATEWAY)).all()


def odd_gateways(connection: Connection) -> list[Row[Any]]:
    """Return the gateways that report a problem, or more pumps than they have sent forecasts of.

    The column `forecast` has the number of the latter.
    """
    forecast = select(func.count()).where(claim.c.gateway_id == gateway.c.id).scalar_subquery()
    is_odd = (gateway.c.healthy == 0) | (gateway.c.pumps > forecast)
    return sorted(connection.execute(select(gateway, forecast.label("forecast")).where(is_odd)))


def is_rival_of(gateway_id: ColumnElement[str]) -> ColumnElement[bool]:
    """Return the condition that a claim is from another gateway than this one."""
    # Between the edit of an id and its rename, the same gateway had another id. The rename clears
    # that id's health.
    rename = renamed.alias()
    before_rename = select(rename).where(
        rename.c.gateway_id == gateway_id,
        rename.c.new == claim.c.pump,
        rename.c.at_s >= claim.c.issued_s,
        claim.c.gateway_id.not_in(select(gateway.c.id)),
    )
    is_other = (claim.c.gateway_id != gateway_id) & (claim.c.gateway_id != NO_GATEWAY)
    return is_other & ~before_rename.correlate_except(rename).exists()


def rival_claims(
    connection: Connection, now_s: float, pump_id: str | None = None
) -> dict[str, list[str]]:
    """Return the gateways' ids for each pump that has had more than one gateway lately.

    With a `pump_id`, only that pump is looked at.
    """
    shared = _SHARED if pump_id is None else [pump_id]
    rivals = select(pump.c.id, pump.c.gateway_id, claim.c.gateway_id).where(
        pump.c.source == "gateway",
        claim.c.pump == pump.c.id,
        claim.c.pump.in_(shared),
        is_rival_of(pump.c.gateway_id),
        claim.c.issued_s >= int(now_s) - CLAIM_LASTS_S,
        ~is_retired(pump.c),
    )
    found: dict[str, list[str]] = {}
    for id, own, rival in connection.execute(rivals):
        found.setdefault(id, [own]).append(rival)
    return {id: sorted(gateways) for id, gateways in sorted(found.items())}


def other_claims(
    connection: Connection, now_s: float, rivals: Mapping[str, list[str]]
) -> dict[str, list[OtherClaim]]:
    """Return each pump's claims by rival gateways, and by the source that does not count."""
    others = (
        select(claim, pump.c.source, meter.c.whole_house)
        .join(pump, pump.c.id == claim.c.pump)
        .outerjoin(meter, meter.c.pump == claim.c.pump)
        .where(claim.c.pump.in_(_SHARED), claim.c.gateway_id != pump.c.gateway_id)
        .where(claim.c.issued_s >= int(now_s) - _SOURCE_LASTS_S)
    )
    found = defaultdict(list)
    for row in connection.execute(others):
        from_meter = row.gateway_id == NO_GATEWAY
        is_rival = row.gateway_id in rivals.get(row.pump, ())
        if is_rival or from_meter or row.source == "meter":
            whole_house = bool(from_meter and row.whole_house)
            found[row.pump].append(OtherClaim(is_rival, row.peak_kw, whole_house))
    return found
