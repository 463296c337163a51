"""Finds the pumps that are known to exist, but have neither a forecast nor a feeder."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from heatcast.core.message import Health
from heatcast.operator.db import rejected
from heatcast.operator.db.dataset_gaps import DatasetGaps
from heatcast.operator.report.pumps.roster import Roster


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
    unlisted = (meter for each in gaps for meter in each.unlisted)
    yield from (Unheard(meter.id, "unlisted", meter.peak_kw) for meter in unlisted)
    unknown = rejected.pump_ids(connection).difference(roster.successors, placed)
    refused = sorted(id for id in unknown if roster.pumps.index_of(id) is None)
    yield from (Unheard(pump_id, "rejected", None) for pump_id in refused)

    accounted = {*placed, *refused}
    for row in roster.odd_gateways:
        health = msgspec.json.decode(row.health, type=Health)
        # A gateway's default id is that of its only pump.
        named = {row.id, *(problem.pump_id for problem in health.problems or ())}
        missing = row.pumps - row.forecast - len(named & accounted)
        yield from [Unheard(row.id, "only_health", None)] * missing
