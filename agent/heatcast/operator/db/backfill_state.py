"""The collector's doubt that it has the whole fleet, which it leaves for those who read."""

from typing import NamedTuple

from sqlalchemy import Connection

from heatcast.core.timestamps import iso
from heatcast.operator.db import schema


class BackfillState(NamedTuple):
    delivered: int  # how many retained forecasts the broker sent
    until_s: int  # when the collector will have heard the others, if it keeps running

    def sentence(self) -> str:
        """What is wrong, and the cure."""
        if self == ARRIVING:
            return (
                "Some forecasts may be missing, as the collector has not finished fetching the "
                "broker's retained ones: keep heatcast collect running, or start it again."
            )
        until = iso(self.until_s)
        return (
            f"Some forecasts may be missing, as the broker stopped after {self.delivered:,} "
            "retained ones: raise its limit (max_queued_messages in Mosquitto, the retainer's "
            "delivery rate in EMQX) and restart heatcast collect, or keep that running until "
            f"{until[:10]} {until[11:16]} UTC, when every working gateway has published again."
        )


ARRIVING = BackfillState(0, 0)


def read(connection: Connection) -> BackfillState | None:
    """None if nothing suggests that forecasts are missing."""
    row = connection.execute(schema.shortfall.select()).first()
    return BackfillState(*row) if row else None


def write(connection: Connection, shortfall: BackfillState | None) -> None:
    """Replace the stored doubt."""
    connection.execute(schema.shortfall.delete())
    if shortfall:
        connection.execute(schema.shortfall.insert(), shortfall._asdict())
