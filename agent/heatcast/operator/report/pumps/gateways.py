"""Reports on the gateways: their problems, and the models and versions that they run."""

from collections import Counter
from collections.abc import Mapping

import msgspec
import numpy as np
from sqlalchemy import Connection, select

from heatcast.core.batching import in_parts
from heatcast.core.message import Health, HealthProblem
from heatcast.core.timestamps import iso
from heatcast.operator.db import schema
from heatcast.operator.db.schema import claim, gateway
from heatcast.operator.report.pumps.pump_table import PumpTable
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.fleet import (
    Claim,
    Conflict,
    GatewayHealth,
    GatewayModel,
    ModelInUse,
    Models,
    PumpProblems,
)

# The collector finds this problem itself, and adds it to those that the gateway reports.
NO_FORECAST = "no_forecast_has_arrived"


def unwell(roster: Roster) -> list[GatewayHealth]:
    """Return the health of each gateway that needs a look.

    Those are the gateways of pumps that count that report a problem, and any from which no
    forecast has ever come.
    """
    pumps = roster.pumps
    in_use = set(pumps.gateway_id[~pumps.retired].tolist()) if roster.odd_gateways else set()
    found = []
    for row in roster.odd_gateways:
        if (is_unheard := not row.forecast) or (row.id in in_use and not row.healthy):
            health = decoded_health(row.health, row.received_s)
            problems = health.problems or []
            named = {problem.pump_id for problem in problems if problem.pump_id}
            missing: list[str | None] = [id for id in sorted(named) if pumps.index_of(id) is None]
            if is_unheard and not missing:
                missing = [None]
            if missing:
                health.problems = [*problems, *(HealthProblem(NO_FORECAST, id) for id in missing)]
            found.append(health)
    return found


def states(connection: Connection) -> dict[str, int]:
    """Return how many gateways have each level, are offline, or have sent only forecasts."""
    counts = dict.fromkeys(("ok", "warning", "critical", "offline", "unknown"), 0)
    for message in connection.scalars(select(gateway.c.health)):
        health = msgspec.json.decode(message, type=Health)
        counts[health.level or "ok" if health.online else "offline"] += 1
    senders = select(schema.pump.c.gateway_id).filter_by(source="gateway").distinct()
    unknown = senders.where(schema.pump.c.gateway_id.not_in(select(gateway.c.id)))
    return counts | {"unknown": len(connection.scalars(unknown).all())}


def conflicts(
    connection: Connection, pumps: PumpTable, rivals: Mapping[str, list[str]]
) -> list[Conflict]:
    """Return the ids that several gateways claim, each with what those `rivals` have last sent."""
    found = {id: Conflict(id, gateways, []) for id, gateways in rivals.items()}
    for ids in in_parts(rivals):
        rows = connection.execute(select(claim).where(claim.c.pump.in_(ids)))
        for row in sorted(rows, key=lambda row: (-row.issued_s, row.gateway_id)):
            if row.gateway_id in rivals[row.pump]:
                index = pumps.index_of(row.pump)
                counts = index is not None and pumps.gateway_id[index] == row.gateway_id
                found[row.pump].claims.append(
                    Claim(row.gateway_id, row.feeder, iso(row.issued_s), counts)
                )
    return list(found.values())


def health_of(connection: Connection, gateway_id: str) -> GatewayHealth | None:
    """Return a gateway's latest health, or None if it has sent none."""
    row = connection.execute(gateway.select().filter_by(id=gateway_id)).first()
    return decoded_health(row.health, row.received_s) if row else None


def decoded_health(message: bytes, received_s: int | None) -> GatewayHealth:
    """Return a stored health message, which says since when the gateway is offline."""
    health = msgspec.json.decode(message, type=GatewayHealth)
    health.offline_since = iso(received_s) if received_s and not health.online else None
    return health


def problems_of(
    connection: Connection, roster: Roster, health: Health | None, pump_id: str
) -> PumpProblems:
    """Return the gateway's problems that concern this pump, and which other pumps have any.

    A gateway's level is that of its worst pump, so it says little about any one of them.
    """
    problems = (health.problems if health else None) or []
    others = sorted({p.pump_id for p in problems if p.pump_id and p.pump_id != pump_id})
    stored = select(schema.pump.c.id).where(schema.pump.c.id.in_(others))
    pump_ids = set(connection.scalars(stored)) - roster.successors.keys()
    return PumpProblems(
        own=list(dict.fromkeys(p.label for p in problems if p.pump_id in (None, pump_id))),
        other_pumps=others,
        with_forecasts=[id for id in others if id in pump_ids],
    )


class _VersionOnly(msgspec.Struct):
    """Decodes only heatcast's version from a health message."""

    version: str | None = None


def models(connection: Connection, roster: Roster) -> Models:
    """Return the models and versions behind the pumps that count.

    The commonest is first in `in_use`, and the rarest is first in `gateways`.
    """
    pumps = roster.pumps
    counts_here = ~pumps.retired & ~pumps.whole_feeder
    versions = {
        id: msgspec.json.decode(health, type=_VersionOnly).version
        for id, health in connection.execute(select(schema.gateway.c.id, schema.gateway.c.health))
    }
    sent = np.flatnonzero(counts_here & ~pumps.from_meter)
    sent = sent[pumps.issued_s[sent].argsort(kind="stable")]
    counts = Counter(senders := pumps.gateway_id[sent].tolist())
    gateways = [
        GatewayModel(
            id, pumps.model[newest], versions.get(id), counts[id], iso(int(pumps.issued_s[newest]))
        )
        for id, newest in dict(zip(senders, sent.tolist(), strict=True)).items()
    ]

    in_use: dict[tuple[str, str | None], ModelInUse] = {}
    for each in gateways:
        kind = in_use.setdefault(_kind(each), ModelInUse(*_kind(each), gateways=0, pumps=0))
        kind.gateways += 1
        kind.pumps += each.pumps
    gateways.sort(key=lambda each: (in_use[_kind(each)].gateways, each.model, each.gateway_id))
    metered = Counter(pumps.model[counts_here & pumps.from_meter].tolist())
    kinds = [*in_use.values(), *(ModelInUse(name, None, 0, n) for name, n in metered.items())]
    return Models(sorted(kinds, key=lambda k: (-k.pumps, k.model, k.version or "")), gateways)


def _kind(gateway: GatewayModel) -> tuple[str, str | None]:
    return gateway.model, gateway.version
