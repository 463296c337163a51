"""Writes what the collector receives. The result depends on neither order nor repeats."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec

from heatcast.core.errors import HeatcastError
from heatcast.core.message import Health
from heatcast.operator.database import FleetDatabase
from heatcast.operator.inbox import Item, Received, SetAside

# A gateway that was replaced stops counting as a rival after this long.
CLAIM_LASTS_S = 7 * 86400
_KEPT_ASIDE = 1000
_ORDER = ("issued_s", "sequence", "gateway_id")


def _upsert(table: str, key: str, columns: Sequence[str], order: Sequence[str], wins: str) -> str:
    """Replaces a row only if the new one is later (">") or earlier ("<") by `order`."""
    names = [*key.split(", "), *order, *columns]
    changes = ", ".join(f"{name} = excluded.{name}" for name in (*order, *columns))
    new, old = (", ".join(f"{row}.{name}" for name in order) for row in ("excluded", table))
    return (
        f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}) "
        f"ON CONFLICT ({key}) DO UPDATE SET {changes}"
        + f" WHERE ({new}) {wins} ({old})"
        * bool(order)
    )


_LATEST_COLUMNS = (
    "feeder",
    "status",
    "first_month",
    "flagged_kwh",
    "reading_s",
    "numbers",
    "message",
)
_LATEST = _upsert("pump", "id", _LATEST_COLUMNS, _ORDER, ">")
_FIRST = _upsert("first_forecast", "pump, month", ["message"], _ORDER, "<")
_PAST = _upsert("past_month", "pump, month", ["account"], ["covered_tenths", *_ORDER], ">")
_CLAIM = _upsert("claim", "pump, gateway_id", [], ["issued_s"], ">")
_HEALTH = _upsert("gateway", "id", ["healthy", "health"], [], "")
_ASIDE = _upsert("set_aside", "reason, topic", ["received_s", "detail", "payload"], [], "")


def save(database: FleetDatabase, items: Sequence[Item], now_s: float) -> None:
    """All of them, or none."""
    latest, first, past, claims = [], [], [], []
    for received in (item for item in items if isinstance(item, Received)):
        forecast, issued_s, reading_s, numbers, payload = received
        pump_id, month, last = forecast.pump_id, forecast.months[0].month, forecast.last_month
        order = issued_s, forecast.sequence, forecast.gateway_id
        flagged_kwh = last.audit.excess_kwh if last.audit and last.audit.flagged else None
        summary = forecast.feeder, forecast.status, month, flagged_kwh, reading_s
        latest.append((pump_id, *order, *summary, numbers, payload))
        first.append((pump_id, month, *order, payload))
        # A replacement gateway knows nothing of last month, and must not wipe what is known.
        covered_tenths = max(math.ceil(10 * last.coverage), int(last.estimated_kwh > 0))
        past.append((pump_id, last.month, covered_tenths, *order, msgspec.json.encode(last)))
        claims.append((pump_id, forecast.gateway_id, issued_s))
    health = [
        (
            each.gateway_id,
            int(each.online and each.level in (None, "ok")),
            msgspec.json.encode(each),
        )
        for each in items
        if isinstance(each, Health)
    ]
    with database.transaction(write=True):
        for sql, rows in (
            (_LATEST, latest),
            (_FIRST, first),
            (_PAST, past),
            (_CLAIM, claims),
            (_HEALTH, health),
        ):
            database.for_each(sql, rows)
        if aside := [item for item in items if isinstance(item, SetAside)]:
            _set_aside(database, aside, int(now_s))


def _set_aside(database: FleetDatabase, aside: Sequence[SetAside], now_s: int) -> None:
    database.for_each(_ASIDE, [(a.reason, a.topic, now_s, a.detail, a.payload) for a in aside])
    database.for_each(
        "INSERT INTO set_aside_count VALUES (?, ?) ON CONFLICT (reason) "
        "DO UPDATE SET messages = set_aside_count.messages + excluded.messages",
        list(Counter(each.reason for each in aside).items()),
    )
    database.query(
        "DELETE FROM set_aside WHERE (reason, topic) NOT IN "
        "(SELECT reason, topic FROM set_aside ORDER BY received_s DESC LIMIT ?)",
        _KEPT_ASIDE,
    )


def rival_claims(database: FleetDatabase) -> dict[str, list[str]]:
    """The gateways of each pump that has had more than one lately."""
    found: dict[str, list[str]] = {}
    for pump_id, own, rival in database.query(
        "SELECT pump.id, pump.gateway_id, claim.gateway_id FROM claim JOIN pump ON pump.id = pump "
        "WHERE pump IN (SELECT pump FROM claim GROUP BY pump HAVING count(*) > 1) "
        "AND claim.gateway_id <> pump.gateway_id AND claim.issued_s >= pump.issued_s - ? "
        "AND (retired_s IS NULL OR reading_s > retired_s)",
        CLAIM_LASTS_S,
    ):
        found.setdefault(pump_id, [own]).append(rival)
    return {pump_id: sorted(gateways) for pump_id, gateways in sorted(found.items())}


def retire(database: FleetDatabase, pump_ids: Sequence[str], now_s: float | None) -> None:
    """Leave pumps out of the totals until they have later readings. None brings them back."""
    with database.transaction(write=True):
        for pump_id in pump_ids:
            if not (rows := database.query("SELECT issued_s FROM pump WHERE id = ?", pump_id)):
                raise HeatcastError(f"there is no pump {pump_id!r}; nothing was changed")
            retired_s = None if now_s is None else max(int(now_s), rows[0][0])
            database.query("UPDATE pump SET retired_s = ? WHERE id = ?", retired_s, pump_id)
