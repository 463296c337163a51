"""Works out what an erasure takes: the pumps' other ids, their gateways, and their load."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection, select

from heatcast.core.errors import HeatcastError
from heatcast.core.kept import Kept
from heatcast.core.message import Health, forecast_topic, gateway_of, health_topic
from heatcast.operator.db import dataset_gaps, rejected
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.schema import NO_GATEWAY, claim, gateway, pump, renamed
from heatcast.operator.erasure.rows import PUMP_COLUMNS
from heatcast.operator.grid.tables import Grid
from heatcast.operator.grid.what_if import AS_IT_IS
from heatcast.operator.report.assess import Assessment
from heatcast.operator.report.pumps import pump_table
from heatcast.operator.report.pumps.roster import Roster


@dataclass(frozen=True)
class Plan:
    """Holds what is to be erased."""

    pump_ids: list[str]  # with their former and later ids
    gateway_ids: list[str]  # of those that have no other pump
    shared_gateway_ids: list[str]  # of those that have, and so stay
    loads_kw: dict[str, float]  # by the feeder's name; "" if that is unknown

    @property
    def topics(self) -> list[str]:
        """Return the retained topics that may hold something about these pumps."""
        # A meter's id is free text, and may be no level of a topic.
        pump_ids = [id for id in self.pump_ids if not set(id) & set("/+#")]
        return [*map(forecast_topic, pump_ids), *map(health_topic, self.gateway_ids)]


def plan(connection: Connection, ids: Sequence[str], grid: Grid, now_s: float) -> Plan:
    """Return the plan, or raise HeatcastError for an id that the database has never known."""
    rows = connection.execute(select(gateway.c.id, gateway.c.health))
    health = {id: msgspec.json.decode(message, type=Health) for id, message in rows}
    served: dict[str, set[str]] = defaultdict(set)  # the pumps' ids, by gateway
    for gateway_id, pump_id in connection.execute(select(claim.c.gateway_id, claim.c.pump)):
        served[gateway_id].add(pump_id)
    served.pop(NO_GATEWAY, None)
    refused = (gateway_of(each.topic) for each in rejected.listed(connection))
    for gateway_id in {*health, *filter(None, refused)}:
        problems = health[gateway_id].problems if gateway_id in health else None
        served[gateway_id] |= {problem.pump_id for problem in problems or () if problem.pump_id}
        if not served[gateway_id]:  # A gateway's default id is that of its only pump.
            served[gateway_id].add(gateway_id)

    erased, known = Erased(connection), _known_ids(connection).union(*served.values())
    for id in ids:
        if id not in known and id not in erased:
            pumps = ", ".join(sorted(served.get(id, ())))
            hint = f", only a gateway with the pumps {pumps}" if pumps else ""
            raise HeatcastError(f"there is no pump {id!r}{hint}; nothing was changed")

    pump_ids, former_ids = _with_other_ids(connection, set(ids))
    gone = {id for id in pump_ids if erased.has("gateway", id) and id not in served}
    shared: set[str] = set()
    for gateway_id, own in served.items():
        if own & pump_ids:
            stated = (health[gateway_id].pumps if gateway_id in health else None) or 1
            has_others = own - pump_ids or stated > max(len(own - former_ids), 1)
            (shared if has_others else gone).add(gateway_id)
    shared |= pump_ids & (served.keys() - gone)

    stored = pump_table.refreshed(connection, pump_table.NO_PUMPS)
    roster = Roster(connection, stored, grid, now_s, Kept())
    by_key = {}
    if len(roster.pumps):
        new = {id for id in pump_ids | gone if id not in erased}
        by_key = Assessment(connection, roster, AS_IT_IS).ledger.whole_loads_kw(new)
    loads_kw = {roster.names.get(key, ""): kw for key, kw in sorted(by_key.items())}
    return Plan(sorted(pump_ids), sorted(gone), sorted(shared), loads_kw)


def _known_ids(connection: Connection) -> set[str]:
    known = {id for column in PUMP_COLUMNS for id in connection.scalars(select(column).distinct())}
    unlisted = {meter.id for gaps in dataset_gaps.read(connection) for meter in gaps.unlisted}
    return known | unlisted | rejected.pump_ids(connection)


def _with_other_ids(connection: Connection, ids: set[str]) -> tuple[set[str], set[str]]:
    """Return all ids that these pumps have had, and those of them that are former ones.

    A former id that another pump has now is not theirs.
    """
    is_still_its = (pump.c.gateway_id == renamed.c.gateway_id) & (pump.c.issued_s <= renamed.c.at_s)
    rows = connection.execute(
        select(renamed.c.gateway_id, renamed.c.old, renamed.c.new)
        .outerjoin(pump, pump.c.id == renamed.c.old)
        .where(is_still_its | pump.c.id.is_(None))
    ).all()
    # Two houses may have begun with the same id, so each gateway's renames are followed alone.
    found = {(gateway_id, id) for gateway_id, *pair in rows for id in ids.intersection(pair)}
    links = [{(gateway_id, old), (gateway_id, new)} for gateway_id, old, new in rows]
    while more := {each for link in links if link & found for each in link} - found:
        found |= more
    all_ids = ids | {id for _, id in found}
    return all_ids, all_ids & {row.old for row in rows}
