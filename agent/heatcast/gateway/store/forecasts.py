"""Stores issued forecasts, and the outbox that they wait in."""

from typing import NamedTuple

import msgspec
from msgspec.structs import astuple

from heatcast.config.schema import Config
from heatcast.core.message import Audit, Energy, Forecast, IssuedEnergy, LastMonth, forecast_topic
from heatcast.core.timestamps import iso, parse_time
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.settings import Setting

_MOST_TIMETABLED = 60  # of a pump in the outbox, which is about 1 MiB

_decode_forecast = msgspec.json.Decoder(Forecast).decode


class _FirstEnergy(Energy):
    """Holds a row's `energy` in `month_forecast`. Release 0.2.0 stored only the base's fields."""

    ladder_kwh: list[float] = []
    own_sd_kwh: float = 0.0
    measured_kwh: float = 0.0


_decode_energy = msgspec.json.Decoder(_FirstEnergy).decode


class SavedAudit(NamedTuple):
    """Holds the audit of a pump's last month, with a fingerprint of all that it rests on."""

    fingerprint: str
    audit: Audit


AUDIT = Setting("audit {}", SavedAudit)  # by pump id
PAST_MONTHS = Setting("past months {}", list[LastMonth])  # by pump id
NEXT_SEQUENCE = Setting("next sequence {}", int, essential=True)  # by pump id


class LastIssue(NamedTuple):
    """Describes a pump's last forecast."""

    sequence: int
    issued_s: float
    status: str
    hours_added: int  # how many hours had ever been added to the pump's history by then


class OutboxMessage(NamedTuple):
    """Holds a message that waits in the outbox."""

    id: int
    topic: str
    payload: bytes


def last_issues(database: Database) -> dict[str, LastIssue]:
    """Return each pump's last issue, by pump id."""
    rows = database.query("SELECT pump, sequence, issued_s, status, hours_added FROM forecast")
    return {pump_id: LastIssue(*issue) for pump_id, *issue in rows}


def hours_added(database: Database) -> dict[str, int]:
    """Return how many hours were ever added to each pump's history, by pump id."""
    return dict(database.query("SELECT id, hours_added FROM pump"))


def next_sequence(database: Database, pump_id: str) -> int:
    last = database.integer("SELECT sequence FROM forecast WHERE pump = ?", pump_id) or 0
    return max(last + 1, NEXT_SEQUENCE.of(pump_id).read(database) or 0)


def withdraw(database: Database, pump_id: str, next_at_least: int = 0) -> None:
    """Drop the pump's last forecast and its audits, so that a new one is due at once."""
    sequence = max(next_sequence(database, pump_id), next_at_least)
    NEXT_SEQUENCE.of(pump_id).write(database, sequence)
    database.query("DELETE FROM forecast WHERE pump = ?", pump_id)
    database.query("DELETE FROM outbox WHERE topic = ?", forecast_topic(pump_id))
    AUDIT.of(pump_id).delete(database)
    PAST_MONTHS.of(pump_id).delete(database)


def last_forecast(database: Database, pump_id: str) -> Forecast | None:
    rows = database.query("SELECT message FROM forecast WHERE pump = ?", pump_id)
    return database.decode(_decode_forecast, rows[0][0]) if rows else None


def save(database: Database, forecast: Forecast, hours_added: int) -> None:
    """Store a forecast and put it in the outbox, in one transaction."""
    payload = msgspec.json.encode(forecast)
    pump_id = forecast.pump_id
    issued_s, _ = parse_time(forecast.issued_at)
    month = forecast.months[0]
    spread = month.ladder_kwh, month.own_sd_kwh, month.measured_kwh
    energy = _FirstEnergy(*astuple(month.energy_kwh) + spread)
    with database.transaction(sync=True):  # A sequence number that was sent must not come again.
        database.query(
            "REPLACE INTO forecast VALUES (?, ?, ?, ?, ?, ?)",
            *(pump_id, forecast.sequence, issued_s, forecast.status, hours_added, payload),
        )
        database.query(
            "INSERT OR IGNORE INTO month_forecast VALUES (?, ?, ?, ?)",
            *(pump_id, month.month, issued_s, msgspec.json.encode(energy)),
        )
        _put_in_outbox(database, forecast_topic(pump_id), payload)


def _put_in_outbox(database: Database, topic: str, payload: bytes) -> None:
    """Replace the topic's waiting messages, except for timetabled ones.

    Those are queued again, so that they leave before the new one, which the broker must retain.
    """
    rows = database.query("SELECT payload FROM outbox WHERE topic = ? ORDER BY id", topic)
    kept = [old for (old,) in rows if database.decode(_decode_forecast, old).timetabled_at]
    database.query("DELETE FROM outbox WHERE topic = ?", topic)
    for each in (*kept[-_MOST_TIMETABLED:], payload):
        database.query("INSERT INTO outbox VALUES (NULL, ?, ?)", topic, each)


def first_of_month(database: Database, pump_id: str, month: str) -> IssuedEnergy | None:
    """Return the energy that the first forecast issued in that month expected of it, if any."""
    rows = database.query(
        "SELECT issued_s, energy FROM month_forecast WHERE pump = ? AND month = ?", pump_id, month
    )
    if not rows:
        return None
    kwh = database.decode(_decode_energy, rows[0][1])
    energy = Energy(kwh.mean, kwh.p10, kwh.p50, kwh.p90)
    return IssuedEnergy(iso(rows[0][0]), energy, kwh.ladder_kwh, kwh.own_sd_kwh, kwh.measured_kwh)


def drop_unreadable(database: Database) -> None:
    database.drop_unreadable("forecast", "message", _decode_forecast)
    database.drop_unreadable("month_forecast", "energy", _decode_energy)
    database.drop_unreadable("outbox", "payload", _decode_forecast)


def waiting(database: Database, after_id: int, limit: int) -> list[OutboxMessage]:
    """Return the outbox's messages after this id, oldest first."""
    rows = database.query("SELECT * FROM outbox WHERE id > ? ORDER BY id LIMIT ?", after_id, limit)
    return [OutboxMessage(*row) for row in rows]


def outbox_size(database: Database) -> int:
    return int(database.query("SELECT count(*) FROM outbox")[0][0])


def withdraw_other_pumps(database: Database, config: Config) -> None:
    """Empty the outbox of pumps that have left the configuration."""
    topics = {forecast_topic(pump.id) for pump in config.pump}
    for message_id, topic in database.query("SELECT id, topic FROM outbox"):
        if topic not in topics:
            delivered(database, message_id)


def delivered(database: Database, message_id: int) -> None:
    """Take a message out of the outbox. If a power cut undoes this, it is only sent again.

    Any older one of its topic goes too, since the broker would retain that in its place.
    """
    database.query(
        "DELETE FROM outbox WHERE id <= ?1 AND topic = (SELECT topic FROM outbox WHERE id = ?1)",
        message_id,
    )
