"""Stores the topics whose latest message was rejected, each with that message."""

from collections import Counter
from collections.abc import Iterable

from sqlalchemy import Connection, func, select

from heatcast.core.batching import in_parts
from heatcast.core.message import forecast_topic, health_topic, pump_of
from heatcast.core.timestamps import iso
from heatcast.operator.db.schema import rejected_message
from heatcast.operator.db.validate import Cleared, Item, Received, Rejected
from heatcast.operator.views.fleet import RejectedMessage

# These bound what a faulty sender can store. A payload has up to 32 KiB.
_KEPT_TOPICS = 50_000
_KEPT_PAYLOADS = 1000


def update(connection: Connection, items: Iterable[Item], now_s: float) -> None:
    """Store each topic's latest message if it is rejected, and otherwise drop the topic.

    A message that only repeats the stored one changes nothing.
    """
    latest = {_topic(item): item for item in items}
    is_empty = connection.scalar(select(rejected_message.c.topic).limit(1)) is None
    for topics in in_parts([] if is_empty else list(latest)):
        these = rejected_message.c.topic.in_(topics)
        outdated = []
        for row in connection.execute(select(rejected_message).where(these)).all():
            item = latest[row.topic]
            if isinstance(item, Rejected) and _repeats(item, row.detail, row.payload):
                del latest[row.topic]
            else:
                outdated.append(row.topic)
        if outdated:
            connection.execute(
                rejected_message.delete().where(rejected_message.c.topic.in_(outdated))
            )
    if new := [item._asdict() for item in latest.values() if isinstance(item, Rejected)]:
        connection.execute(rejected_message.insert().values(received_s=int(now_s)), new)
        _trim(connection)


def listed(connection: Connection, topic: str | None = None) -> list[RejectedMessage]:
    """Return all rejected messages, the newest first, or only that of `topic`."""
    query = select(*(column for column in rejected_message.c if column.name != "payload"))
    rows = connection.execute(query.filter_by(topic=topic) if topic else query)
    return [
        RejectedMessage(row.reason, row.topic, iso(row.received_s), row.detail)
        for row in sorted(rows, key=lambda row: (-row.received_s, row.topic))
    ]


def counts(connection: Connection) -> dict[str, int]:
    """Return the number of topics with a rejected message, by reason."""
    return dict(sorted(Counter(connection.scalars(select(rejected_message.c.reason))).items()))


def outdated_pumps(connection: Connection) -> dict[str, str | None]:
    """Return the feeder's name for each pump whose latest forecast is from too old a gateway."""
    rows = connection.execute(
        select(rejected_message.c.topic, rejected_message.c.feeder).filter_by(reason="outdated")
    )
    return {pump_of(topic): feeder for topic, feeder in rows}


def pump_ids(connection: Connection) -> set[str]:
    """Return the ids of the pumps whose latest forecast was rejected."""
    topics = connection.scalars(select(rejected_message.c.topic))
    return {
        pump_of(topic)
        for topic in topics
        if topic.count("/") == 3 and topic == forecast_topic(pump_of(topic))
    }


def _topic(item: Item) -> str:
    if isinstance(item, Rejected | Cleared):
        return item.topic
    if isinstance(item, Received):
        return forecast_topic(item.forecast.pump_id)
    return health_topic(item.gateway_id)


def _repeats(item: Rejected, detail: str, payload: bytes) -> bool:
    """Return whether the item repeats a stored message, whose payload may have been dropped."""
    return item.detail == detail and payload in (item.payload, b"")


def _trim(connection: Connection) -> None:
    """Drop the oldest topics and payloads beyond their limits."""
    topic = rejected_message.c.topic
    newest = select(topic).order_by(rejected_message.c.received_s.desc(), topic)
    connection.execute(rejected_message.delete().where(topic.in_(newest.offset(_KEPT_TOPICS))))
    whole = newest.where(func.length(rejected_message.c.payload) > 0).offset(_KEPT_PAYLOADS)
    connection.execute(rejected_message.update().where(topic.in_(whole)).values(payload=b""))
