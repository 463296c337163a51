"""Stores forecasts and health. The order of gateways' messages and repeats do not matter."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Connection, Insert, Table, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite

from heatcast.core.feeder_names import feeder_key
from heatcast.core.message import STALE_AFTER_S, Health, gateway_of
from heatcast.core.timestamps import parse_time
from heatcast.operator.db import audit_flags, rejected, renames, shared_ids, stored_forecasts
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.schema import (
    GATEWAYS_RUN,
    NO_GATEWAY,
    claim,
    first_forecast,
    gateway,
    new_stamp,
    past_month,
    pump,
    renamed,
    stored_forecast,
    timetabled_forecast,
)
from heatcast.operator.db.statements import insert_into, upsert
from heatcast.operator.db.upsert_rules import replaces
from heatcast.operator.db.validate import Cleared, Item, Received, stated_pumps, storable

_STAMPS_AMONG = select(pump.c.stamp).where(pump.c.stamp.in_(bindparam("stamps")))


def save(database: FleetDatabase, items: Sequence[Item], now_s: float) -> list[Item]:
    """Store all of the items, or none. Return them as stored, without those of erased pumps."""
    with database.transaction(write=True) as connection:
        items = [each for each in map(Erased(connection).screened, items) if each is not None]
        received = [item for item in items if isinstance(item, Received)]
        shared_ids.keep_rivals(connection, received)
        _write(connection, items, now_s)
        rejected.update(connection, items, now_s)
        _forget_cleared_gateways(connection, items)
        _refresh_flags(connection, received)
        for move, others in shared_ids.part(connection, now_s):
            _write(connection, others, now_s)
            audit_flags.refresh(connection, [move.old, move.present])
        audit_flags.refresh(connection, renames.carry_decisions(connection))
    return items


def _forget_cleared_gateways(connection: Connection, items: Sequence[Item]) -> None:
    """Delete the health of each gateway whose health topic these items leave cleared."""
    gone: set[str | None] = set()
    for item in items:
        if isinstance(item, Cleared):
            gone.add(gateway_of(item.topic))
        elif isinstance(item, Health):
            gone.discard(item.gateway_id)
    for gateway_id in filter(None, gone):
        connection.execute(gateway.delete().filter_by(id=gateway_id))


def _refresh_flags(connection: Connection, received: Sequence[Received]) -> None:
    """Refresh the flags that these forecasts bear on. Only an audit can raise or change a flag."""
    forecasts = [each.forecast for each in received]
    audits = [(f.pump_id, past.audit) for f in forecasts for past in f.past_months if past.audit]
    standing = audit_flags.flagged_among(connection, list({pump_id for pump_id, _ in audits}))
    flagged = {pump_id for pump_id, audit in audits if audit.flagged}
    audit_flags.refresh(connection, sorted(standing | flagged))


def _write(connection: Connection, items: Iterable[Item], now_s: float) -> None:
    rows = defaultdict(list)
    by_stamp = {}
    for item in items:
        for table, row in _rows(item, now_s):
            rows[table].append(row)
        if isinstance(item, Received):
            by_stamp[rows[pump][-1]["stamp"]] = item
    for table, batch in rows.items():
        statement = _upsert(connection.dialect.name, table, tuple(batch[0]), int(now_s))
        connection.execute(statement, batch)
    # Only the forecasts that have become their pumps' latest are stored whole.
    stamps = connection.scalars(_STAMPS_AMONG, {"stamps": list(by_stamp)}).all() if by_stamp else []
    latest = [stored_forecasts.row_of(by_stamp[each]) | {"run": GATEWAYS_RUN} for each in stamps]
    upsert(connection, stored_forecast, latest)


def _rows(item: Item, now_s: float) -> Iterator[tuple[Table, dict[str, Any]]]:
    """Yield the rows that one message gives, each with its table."""
    if isinstance(item, Received):
        yield from forecast_rows(item, now_s)
    elif isinstance(item, Health):
        healthy = int(item.online and item.level in (None, "ok"))
        message = {"health": msgspec.json.encode(item), "received_s": int(now_s)}
        yield (
            gateway,
            {"id": item.gateway_id, "healthy": healthy, "pumps": stated_pumps(item)} | message,
        )
        for each in item.renamed or ():
            ids = {"gateway_id": item.gateway_id, "old": each.old, "new": each.new}
            yield renamed, ids | {"at_s": int(parse_time(each.at)[0])}


def forecast_rows(received: Received, now_s: float) -> Iterator[tuple[Table, dict[str, Any]]]:
    """Yield a forecast's rows in every table but `stored_forecast`."""
    forecast = received.forecast
    month = forecast.months[0].month
    sender = {"issued_s": received.issued_s, "gateway_id": forecast.gateway_id}
    from_gateway = forecast.gateway_id != NO_GATEWAY
    is_read = forecast.basis.rests_on != "fleet_prior"
    peak_kw = max(forecast.profiles.design_cold.kw) if is_read else None
    yield claim, sender | {"pump": forecast.pump_id, "feeder": forecast.feeder, "peak_kw": peak_kw}

    issue = sender | {"sequence": forecast.sequence}
    implausible = forecast.basis.implausible
    latest = {
        "id": forecast.pump_id,
        "source": "gateway" if from_gateway else "meter",
        "feeder": forecast.feeder,
        "status": forecast.status,
        "first_month": month,
        "implausible": implausible.reads if implausible and implausible.ongoing else None,
        "reading_s": received.reading_s,
        "sound_days": received.sound_days,
        "silent_s": received.silent_s,
        "run": GATEWAYS_RUN,
        "model": storable(forecast.model),
        "feeder_key": feeder_key(forecast.feeder),
        "stamp": new_stamp(),
    }
    yield pump, issue | latest

    if forecast.timetabled_at:
        kept = {
            "pump": forecast.pump_id,
            "timetabled_s": int(parse_time(forecast.timetabled_at)[0]),
            "message": stored_forecasts.compressed(received.payload),
        }
        yield timetabled_forecast, sender | kept

    issue |= {"pump": forecast.pump_id}
    is_hindcast = int(not from_gateway and now_s - received.issued_s > 86400)
    start = msgspec.json.encode({"issued_at": forecast.issued_at, "months": forecast.months[:1]})
    first = {"month": month, "message": start, "in_hindsight": is_hindcast}
    yield first_forecast, issue | first

    for past in forecast.past_months:
        # A replacement gateway knows nothing of the month, and must not wipe what is known.
        tenths = max(math.ceil(10 * past.coverage), 1 if past.estimated_kwh > 0 else 0)
        account = {"covered_tenths": tenths, "account": msgspec.json.encode(past)}
        yield past_month, issue | account | {"month": past.month}


@lru_cache(maxsize=16)
def _upsert(dialect: str, table: Table, columns: tuple[str, ...], now_s: int) -> Insert:
    return ranked(insert_into(dialect, table), table, columns, now_s)


def ranked(
    insert: sqlite.Insert | postgresql.Insert, table: Table, columns: Iterable[str], now_s: int
) -> Insert:
    """Return an insert that also sets these columns of a row with its key, if it outranks that."""
    new = insert.excluded
    changes: dict[str, Any] = {name: new[name] for name in columns if not table.c[name].primary_key}
    return insert.on_conflict_do_update(
        index_elements=table.primary_key, set_=changes, where=replaces(table, new, now_s)
    )


def retire(database: FleetDatabase, pump_ids: Sequence[str], now_s: float | None) -> None:
    """Leave pumps out of the totals until they have readings after `now_s`. None undoes that."""
    with database.transaction(write=True) as connection:
        for pump_id in pump_ids:
            renames.check_present(connection, pump_id)
            retired_s = returns_s = None
            if now_s is not None:
                latest = select(pump.c.issued_s, pump.c.status, pump.c.silent_s)
                issued_s, status, silent_s = connection.execute(latest.filter_by(id=pump_id)).one()
                retired_s = max(int(now_s), issued_s)
                # A pump that is live now stays so for days, even without another reading.
                is_live = status == "live" and now_s <= silent_s
                returns_s = retired_s + STALE_AFTER_S * is_live
            times_s = {"retired_s": retired_s, "returns_s": returns_s}
            connection.execute(pump.update().filter_by(id=pump_id).values(times_s))
