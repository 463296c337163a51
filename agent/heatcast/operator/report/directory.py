"""Lists every gateway and pump that can be looked up, whether or not it counts."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection, select

from heatcast.core.message import forecast_topic
from heatcast.operator.db import dataset_gaps, rejected, renames
from heatcast.operator.db.schema import NO_GATEWAY, claim, gateway
from heatcast.operator.report.gateways import decoded_health, model_names
from heatcast.operator.report.roster import Roster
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


@dataclass(frozen=True)
class Directory:
    gateways: list[Gateway]
    pumps: list[PumpRow]
    missing: list[MissingPump]
    models: dict[str, str]  # by the id of each of `pumps`
    successors: dict[str, str]  # the present id for each former one


def directory(connection: Connection, roster: Roster) -> Directory:
    """Return the gateways and pumps, each in the order of their ids."""
    names = model_names(connection)
    rows = connection.execute(gateway.select())
    health = {row.id: decoded_health(row.health, row.received_s) for row in rows}
    by_issue = sorted(roster.pumps, key=lambda pump: pump.issued_s)
    gateway_models = {pump.gateway_id: names[pump.id] for pump in by_issue}
    left = {(move.gateway_id, move.old) for move in renames.moves(connection)}
    pump_ids = defaultdict(list)
    for gateway_id, pump_id in sorted(connection.execute(select(claim.c.gateway_id, claim.c.pump))):
        if gateway_id != NO_GATEWAY and (gateway_id, pump_id) not in left:
            pump_ids[gateway_id].append(pump_id)
    return Directory(
        gateways=[
            Gateway(id, health.get(id), gateway_models.get(id), pump_ids[id])
            for id in sorted({*health, *pump_ids})
        ],
        pumps=roster.rows(list(range(len(roster.pumps)))),
        missing=_missing(connection, roster, health),
        models={pump.id: names[pump.id] for pump in roster.pumps},
        successors=roster.successors,
    )


def _missing(
    connection: Connection, roster: Roster, health: dict[str, GatewayHealth]
) -> list[MissingPump]:
    """Return the pumps known only from a list, readings, a rejected forecast or health."""
    feeders = {id: roster.names[key] for key, ids in roster.unreported.items() for id in ids}
    rejections = {each.topic: each for each in rejected.listed(connection)}
    named_by = {
        problem.pump_id: gateway_id
        for gateway_id, message in health.items()
        for problem in message.problems or ()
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
        for id in sorted(known.difference(roster.successors, (pump.id for pump in roster.pumps)))
    ]
