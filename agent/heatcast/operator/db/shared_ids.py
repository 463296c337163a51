"""Parts two houses that shared a pump id, once one of their gateways has renamed its pump.

An id has only one forecast that counts, so the other gateways' are kept for that day.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, select

from heatcast.core.message import forecast_topic
from heatcast.operator.db import renames, stored_forecasts
from heatcast.operator.db.claims import CLAIM_LASTS_S, is_rival_of
from heatcast.operator.db.schema import (
    claim,
    first_forecast,
    past_month,
    pump,
    renamed,
    rival_forecast,
    timetabled_forecast,
)
from heatcast.operator.db.statements import upsert
from heatcast.operator.db.validate import Received, classify


def keep_rivals(connection: Connection, forecasts: Sequence[Received]) -> None:
    """Keep each gateway's latest forecast of a shared id. Call it before storing these."""
    sent = [(f.forecast.pump_id, f.forecast.gateway_id, f.issued_s, f.payload) for f in forecasts]
    stored = select(pump.c.id, pump.c.gateway_id).filter_by(source="gateway")
    senders = defaultdict(set)
    ids = [pump_id for pump_id, *_ in sent]
    for pump_id, gateway_id, *_ in (*sent, *connection.execute(stored.where(pump.c.id.in_(ids)))):
        senders[pump_id].add(gateway_id)
    if not (shared := {pump_id for pump_id in senders if len(senders[pump_id]) > 1}):
        return
    rows = [each for each in sent if each[0] in shared]
    earlier = select(rival_forecast).where(rival_forecast.c.pump.in_(shared))
    rows += map(tuple, connection.execute(earlier))
    messages = dict(stored_forecasts.messages(connection, shared))
    counting = stored.add_columns(pump.c.issued_s).where(pump.c.id.in_(shared))
    rows += [(id, by, at_s, messages[id]) for id, by, at_s in connection.execute(counting)]
    latest = {row[:2]: dict(zip(rival_forecast.c.keys(), row, strict=True)) for row in sorted(rows)}
    upsert(connection, rival_forecast, list(latest.values()))


def part(connection: Connection, now_s: float) -> Iterator[tuple[renames.Move, list[Received]]]:
    """Take each renamed pump out of an id that it shared, and yield the forecasts that are left.

    The caller must store those again, before it asks for the next.
    """
    its_own = (rival_forecast.c.pump == claim.c.pump) & (
        rival_forecast.c.gateway_id == claim.c.gateway_id
    )
    left = claim.alias()
    rivals = (
        select(renamed.c.gateway_id, renamed.c.old, rival_forecast.c.message)
        .join(left, (left.c.pump == renamed.c.old) & (left.c.gateway_id == renamed.c.gateway_id))
        .join(claim, (claim.c.pump == renamed.c.old) & is_rival_of(renamed.c.gateway_id))
        .outerjoin(rival_forecast, its_own)
        .where(claim.c.issued_s >= left.c.issued_s - CLAIM_LASTS_S)
    )
    shared = {(gateway_id, old) for gateway_id, old, _ in connection.execute(rivals)}
    for move in renames.moves(connection) if shared else ():
        if (move.gateway_id, move.old) not in shared:
            continue
        these = rivals.where(renamed.c.gateway_id == move.gateway_id, renamed.c.old == move.old)
        messages = [row.message for row in connection.execute(these)]
        items = [classify(forecast_topic(move.old), each, now_s) for each in messages if each]
        others = [item for item in items if isinstance(item, Received)]
        # Release 0.2.0 kept no rival's forecast, so the id then waits for the next one.
        if others or (messages and not move.is_stored):
            _leave(connection, move)
            yield move, others


def _leave(connection: Connection, move: renames.Move) -> None:
    """File the gateway's months under the present id, and delete the rest of its old one."""
    keys = first_forecast.c.month, past_month.c.month, timetabled_forecast.c.issued_s
    for key in keys:
        table = key.table
        has_already = select(key).filter_by(pump=move.present).correlate(None)
        own = table.update().filter_by(pump=move.old, gateway_id=move.gateway_id)
        connection.execute(own.where(key.not_in(has_already)).values(pump=move.present))
    for table in (first_forecast, past_month, timetabled_forecast, claim, rival_forecast):
        connection.execute(table.delete().filter_by(pump=move.old, gateway_id=move.gateway_id))
    connection.execute(pump.delete().filter_by(id=move.old, gateway_id=move.gateway_id))
