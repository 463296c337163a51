"""Lists every gateway and pump that can be looked up, whether or not it counts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from heatcast.core.message import forecast_topic
from heatcast.operator.db import dataset_gaps, rejected, renames
from heatcast.operator.db.schema import NO_GATEWAY, claim, gateway
from heatcast.operator.report.pumps.gateways import decoded_health, health_of
from heatcast.operator.report.pumps.roster import Roster
from heatcast.operator.views.fleet import GatewayHealth, PumpRow, RejectedMessage


@dataclass(frozen=True)
class Gateway:
    gateway_id: str
    health: GatewayHealth | None
    model: str | None  # that of its newest forecast, if that counts
    pump_ids: list[str]


@dataclass(frozen=True)
class MissingPump:
    """Says how a pump without a forecast is known."""

    pump_id: str
    is_counted: bool  # as a typical pump
    feeder: str | None
    set_aside: RejectedMessage | None
    gateway_id: str | None  # whose health names it
    is_unlisted: bool  # It has readings, but no row in its dataset's devices.csv.


class Directory:
    """Holds the ids of all gateways and pumps, in order, and gives the details of some."""

    def __init__(self, connection: Connection, roster: Roster) -> None:
        self._connection = connection
        self._roster = roster
        pumps = roster.pumps
        self.successors = roster.successors  # the present id for each former one
        self.models = dict(zip(pumps.id.tolist(), pumps.model.tolist(), strict=True))  # by pump
        by_issue = pumps.issued_s.argsort(kind="stable")
        newest = zip(
            pumps.gateway_id[by_issue].tolist(), pumps.model[by_issue].tolist(), strict=True
        )
        self.gateway_models = dict(newest)  # that of its newest forecast, if that counts
        self._left = {(move.gateway_id, move.old) for move in renames.moves(connection)}
        ids = select(claim.c.gateway_id).union(select(gateway.c.id))
        self.gateway_ids = sorted(set(connection.scalars(ids)) - {NO_GATEWAY})
        self.missing = missing_pumps(connection, roster)

    def gateways(self, ids: Sequence[str]) -> list[Gateway]:
        """Return a few of the gateways."""
        claims = select(claim.c.gateway_id, claim.c.pump).where(claim.c.gateway_id.in_(ids))
        pump_ids = defaultdict(list)
        for gateway_id, pump_id in sorted(self._connection.execute(claims)):
            if (gateway_id, pump_id) not in self._left:
                pump_ids[gateway_id].append(pump_id)
        return [
            Gateway(id, health_of(self._connection, id), self.gateway_models.get(id), pump_ids[id])
            for id in ids
        ]

    def pumps(self, ids: Sequence[str]) -> Sequence[PumpRow]:
        """Return some of the pumps."""
        return self._roster.rows(self._roster.pumps.id.searchsorted(np.array(ids, object)))


def missing_pumps(connection: Connection, roster: Roster) -> list[MissingPump]:
    """Return the pumps known only from a list, readings, a rejected forecast or health."""
    feeders = {id: roster.names[key] for key, ids in roster.unreported.items() for id in ids}
    rejections = {each.topic: each for each in rejected.listed(connection)}
    named_by = {
        problem.pump_id: gateway_id
        for gateway_id, message in connection.execute(select(gateway.c.id, gateway.c.health))
        if b"pump_id" in message
        for problem in decoded_health(message, None).problems or ()
        if problem.pump_id
    }
    unlisted = {meter.id for gaps in dataset_gaps.read(connection) for meter in gaps.unlisted}
    known = {*feeders, *unlisted, *rejected.pump_ids(connection), *named_by}
    return [
        MissingPump(
            pump_id=id,
            is_counted=id in feeders,
            feeder=feeders.get(id) or None,
            set_aside=rejections.get(forecast_topic(id)),
            gateway_id=named_by.get(id),
            is_unlisted=id in unlisted,
        )
        for id in sorted(known.difference(roster.successors))
        if roster.pumps.index_of(id) is None
    ]
