"""Finds the pumps that are known to exist, but have neither a forecast nor a feeder."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, select

from heatcast.core.message import Health
from heatcast.operator.db import rejected
from heatcast.operator.db.dataset_gaps import DatasetGaps
from heatcast.operator.db.schema import claim, gateway
from heatcast.operator.report.roster import Roster

_MOST_PUMPS = 10_000  # of one gateway, whatever it says


class Unheard(NamedTuple):
    """Holds a pump's id, or else its gateway's, and how it is known."""

    id: str
    reason: str
    peak_kw: float | None


def unheard_pumps(
    connection: Connection, roster: Roster, gaps: Iterable[DatasetGaps]
) -> Iterator[Unheard]:
    """Yield each pump that only readings, a rejected forecast or a gateway's health tell of."""
    placed = {pump_id for ids in roster.unreported.values() for pump_id in ids}
    known = {*(pump.id for pump in roster.pumps), *roster.successors, *placed}
    unlisted = (meter for each in gaps for meter in each.unlisted)
    yield from (Unheard(meter.id, "unlisted", meter.peak_kw) for meter in unlisted)
    refused = sorted(rejected.pump_ids(connection) - known)
    yield from (Unheard(pump_id, "rejected", None) for pump_id in refused)

    forecasts = Counter(connection.scalars(select(claim.c.gateway_id)))
    for gateway_id, message in sorted(connection.execute(select(gateway.c.id, gateway.c.health))):
        health = msgspec.json.decode(message, type=Health)
        # A gateway's default id is that of its only pump.
        named = {gateway_id, *(problem.pump_id for problem in health.problems or ())}
        accounted = forecasts[gateway_id] + len(named & {*placed, *refused})
        missing = min(health.pumps or 1, _MOST_PUMPS) - accounted
        yield from [Unheard(gateway_id, "only_health", None)] * missing
