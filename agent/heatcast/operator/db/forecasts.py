"""Stores forecasts and health. The order of gateways' messages and repeats do not matter."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import Connection, Insert, Table, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite

from heatcast.core.message import STALE_AFTER_S, Health, gateway_of
from heatcast.core.timestamps import parse_time
from heatcast.operator.db import audit_flags, rejected, renames, shared_ids
from heatcast.operator.db.database import FleetDatabase, upsert
from heatcast.operator.db.erased import Erased
from heatcast.operator.db.schema import (
    NO_GATEWAY,
    claim,
    first_forecast,
    gateway,
    meter,
    past_month,
    pump,
    renamed,
    timetabled_forecast,
)
from heatcast.operator.db.upsert_rules import replaces
from heatcast.operator.db.validate import Cleared, Item, Received

_PUMPS_AT_A_TIME = 200  # of a batch, in memory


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


def save_batch(connection: Connection, forecasts: Iterator[Received], now_s: float) -> None:
    """Store forecasts from meter data. Other writers wait until the transaction ends."""
    if connection.dialect.name == "postgresql":  # a collector waits, and does not deadlock
        connection.exec_driver_sql("LOCK TABLE pump IN SHARE ROW EXCLUSIVE MODE")
    while some := list(islice(forecasts, _PUMPS_AT_A_TIME)):
        _forget_batches_since(connection, some)
        _write(connection, some, now_s)
        audit_flags.refresh(connection, [each.forecast.pump_id for each in some])


def _forget_batches_since(connection: Connection, forecasts: Sequence[Received]) -> None:
    """Delete what other batches stored for these forecasts' time or later, so that these count."""
    since = [
        {"id": each.forecast.pump_id, "at_s": each.issued_s, "last": each.forecast.last_month.month}
        for each in forecasts
    ]
    for table, later in (
        (first_forecast, first_forecast.c.issued_s >= bindparam("at_s")),
        (past_month, past_month.c.month >= bindparam("last")),
    ):
        own = table.delete().filter_by(pump=bindparam("id"), gateway_id=NO_GATEWAY)
        connection.execute(own.where(later), since)


def _write(connection: Connection, items: Iterable[Item], now_s: float) -> None:
    rows = defaultdict(list)
    for item in items:
        for table, row in _rows(item, now_s):
            rows[table].append(row)
    for table, batch in rows.items():
        statement = _upsert(connection.dialect.name, table, tuple(batch[0]), int(now_s))
        connection.execute(statement, batch)


def _rows(item: Item, now_s: float) -> Iterator[tuple[Table, dict[str, Any]]]:
    """Yield the rows that one message gives, each with its table."""
    if isinstance(item, Received):
        yield from _forecast_rows(item, now_s)
    elif isinstance(item, Health):
        healthy = int(item.online and item.level in (None, "ok"))
        message = {"health": msgspec.json.encode(item), "received_s": int(now_s)}
        yield gateway, {"id": item.gateway_id, "healthy": healthy} | message
        for each in item.renamed or ():
            ids = {"gateway_id": item.gateway_id, "old": each.old, "new": each.new}
            yield renamed, ids | {"at_s": int(parse_time(each.at)[0])}


def _forecast_rows(received: Received, now_s: float) -> Iterator[tuple[Table, dict[str, Any]]]:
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
        "numbers": received.packed,
        "message": received.payload,
        "correction": received.correction,
    }
    yield pump, issue | latest

    if forecast.timetabled_at:
        kept = {
            "pump": forecast.pump_id,
            "timetabled_s": int(parse_time(forecast.timetabled_at)[0]),
            "message": zlib.compress(received.payload),
        }
        yield timetabled_forecast, sender | kept

    issue |= {"pump": forecast.pump_id}
    is_hindcast = int(not from_gateway and now_s - received.issued_s > 86400)
    first = {"month": month, "message": received.payload, "in_hindsight": is_hindcast}
    yield first_forecast, issue | first

    for past in forecast.past_months:
        # A replacement gateway knows nothing of the month, and must not wipe what is known.
        tenths = max(math.ceil(10 * past.coverage), 1 if past.estimated_kwh > 0 else 0)
        account = {"covered_tenths": tenths, "account": msgspec.json.encode(past)}
        yield past_month, issue | account | {"month": past.month}


@lru_cache(maxsize=16)
def _upsert(dialect: str, table: Table, columns: tuple[str, ...], now_s: int) -> Insert:
    """Return a statement that inserts a row, or sets these columns of the row that has its key."""
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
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


def save_meters(connection: Connection, is_whole_house: dict[str, bool], gap: int | None) -> None:
    """Store whether each pump's meter measures the whole house, and the id of its batch's gaps."""
    rows = [
        {"pump": pump, "whole_house": int(whole), "dataset_gap": gap}
        for pump, whole in is_whole_house.items()
    ]
    upsert(connection, meter, rows)


def whole_houses(connection: Connection) -> set[str]:
    """Return the ids of the pumps whose meter data is that of the whole house."""
    return set(connection.scalars(select(meter.c.pump).where(meter.c.whole_house == 1)))
