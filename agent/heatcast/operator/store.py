"""Writes what the collector receives. The result depends on neither order nor repeats."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import gt, lt
from typing import Any

import msgspec
from sqlalchemy import Connection, Insert, Table, func, or_, select, tuple_
from sqlalchemy.dialects import postgresql, sqlite

from heatcast.core.errors import HeatcastError
from heatcast.operator.database import FleetDatabase
from heatcast.operator.inbox import Item, Received, SetAside
from heatcast.operator.schema import (
    claim,
    first_forecast,
    gateway,
    past_month,
    pump,
    set_aside,
    set_aside_count,
)

# A gateway that was replaced stops counting as a rival after this long.
CLAIM_LASTS_S = 7 * 86400
# Bounds what a faulty sender can store: this many messages of up to 16 KiB.
_KEPT_ASIDE = 1000

_ISSUE = ("issued_s", "sequence", "gateway_id")
# In these tables a new row replaces the stored one only if it is greater, or less, by these
# columns. In the others it always does.
_REPLACES_IF: dict[Table, tuple[Callable[[Any, Any], Any], Sequence[str]]] = {
    pump: (gt, _ISSUE),
    first_forecast: (lt, _ISSUE),
    past_month: (gt, ("covered_tenths", *_ISSUE)),
    claim: (gt, ("issued_s",)),
}


def save(database: FleetDatabase, items: Sequence[Item], now_s: float) -> None:
    """Store all of the items, or none."""
    rows = defaultdict(list)
    for item in items:
        for table, row in _rows(item, now_s):
            rows[table].append(row)
    with database.transaction(write=True) as connection:
        for table, batch in rows.items():
            connection.execute(_upsert(connection.dialect.name, table, tuple(batch[0])), batch)
        if set_aside in rows:
            key = set_aside.primary_key
            newest = select(*key).order_by(set_aside.c.received_s.desc()).limit(_KEPT_ASIDE)
            connection.execute(set_aside.delete().where(tuple_(*key).not_in(newest)))


def _rows(item: Item, now_s: float) -> Iterator[tuple[Table, dict[str, Any]]]:
    """The rows that one message gives, each with its table."""
    if isinstance(item, SetAside):
        yield set_aside, item._asdict() | {"received_s": int(now_s)}
        yield set_aside_count, {"reason": item.reason, "messages": 1}
    elif isinstance(item, Received):
        yield from _forecast_rows(item)
    else:
        healthy = int(item.online and item.level in (None, "ok"))
        health = msgspec.json.encode(item)
        yield gateway, {"id": item.gateway_id, "healthy": healthy, "health": health}


def _forecast_rows(received: Received) -> Iterator[tuple[Table, dict[str, Any]]]:
    forecast = received.forecast
    month = forecast.months[0].month
    last = forecast.last_month
    sender = {"issued_s": received.issued_s, "gateway_id": forecast.gateway_id}
    yield claim, sender | {"pump": forecast.pump_id}

    issue = sender | {"sequence": forecast.sequence}
    latest = {
        "id": forecast.pump_id,
        "feeder": forecast.feeder,
        "status": forecast.status,
        "first_month": month,
        "flagged_kwh": last.audit.excess_kwh if last.audit and last.audit.flagged else None,
        "reading_s": received.reading_s,
        "numbers": received.numbers,
        "message": received.payload,
    }
    yield pump, issue | latest

    issue |= {"pump": forecast.pump_id}
    yield first_forecast, issue | {"month": month, "message": received.payload}

    # A replacement gateway knows nothing of last month, and must not wipe what is known.
    tenths = max(math.ceil(10 * last.coverage), 1 if last.estimated_kwh > 0 else 0)
    account = msgspec.json.encode(last)
    yield past_month, issue | {"month": last.month, "covered_tenths": tenths, "account": account}


@cache
def _upsert(dialect: str, table: Table, columns: tuple[str, ...]) -> Insert:
    """Inserts a row, or sets these columns of the row that has its key."""
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    new = insert.excluded
    changes: dict[str, Any] = {name: new[name] for name in columns if not table.c[name].primary_key}
    if table is set_aside_count:
        changes["messages"] += table.c.messages
    condition = None
    if table in _REPLACES_IF:
        compare, order = _REPLACES_IF[table]
        condition = compare(tuple_(*new[*order]), tuple_(*table.c[*order]))
    return insert.on_conflict_do_update(
        index_elements=table.primary_key, set_=changes, where=condition
    )


def rival_claims(connection: Connection) -> dict[str, list[str]]:
    """The gateways of each pump that has had more than one lately."""
    # Narrowing down to these first spares reading the wide row of every pump.
    shared = select(claim.c.pump).group_by(claim.c.pump).having(func.count() > 1)
    rivals = select(pump.c.id, pump.c.gateway_id, claim.c.gateway_id).where(
        claim.c.pump == pump.c.id,
        claim.c.pump.in_(shared),
        claim.c.gateway_id != pump.c.gateway_id,
        claim.c.issued_s >= pump.c.issued_s - CLAIM_LASTS_S,
        or_(pump.c.retired_s.is_(None), pump.c.reading_s > pump.c.retired_s),
    )
    found: dict[str, list[str]] = {}
    for pump_id, own, rival in connection.execute(rivals):
        found.setdefault(pump_id, [own]).append(rival)
    return {pump_id: sorted(gateways) for pump_id, gateways in sorted(found.items())}


def retire(database: FleetDatabase, pump_ids: Sequence[str], now_s: float | None) -> None:
    """Leave pumps out of the totals until they have later readings. None brings them back."""
    with database.transaction(write=True) as connection:
        for pump_id in pump_ids:
            issued_s = connection.scalar(select(pump.c.issued_s).filter_by(id=pump_id))
            if issued_s is None:
                raise HeatcastError(f"there is no pump {pump_id!r}; nothing was changed")
            retired_s = None if now_s is None else max(int(now_s), issued_s)
            connection.execute(pump.update().filter_by(id=pump_id).values(retired_s=retired_s))
