"""Stores whether the collector may still lack some of the broker's retained forecasts.

The collector writes this backfill state. Reports read it, and give it as a doubt on every feeder.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from heatcast.core.timestamps import moment
from heatcast.operator.db import schema


class BackfillState(NamedTuple):
    """Says that forecasts may be missing, and until when."""

    delivered: int  # how many retained forecasts the broker sent
    until_s: int  # when the collector will have heard the others, if it keeps running

    def sentence(self) -> str:
        """Return a sentence that says why forecasts may be missing, and what to do about it."""
        if self == ARRIVING:
            return (
                "Some forecasts may be missing, as the collector has not finished fetching the "
                "broker's retained ones: keep heatcast collect running, or start it again."
            )
        return (
            f"Some forecasts may be missing, as the broker stopped after {self.delivered:,} "
            "retained ones: raise its limit (max_queued_messages in Mosquitto, the retainer's "
            "delivery rate in EMQX) and restart heatcast collect, or keep that running until "
            f"{moment(self.until_s)}, when every working gateway has published again."
        )


ARRIVING = BackfillState(0, 0)  # the broker is still delivering its retained forecasts


def read(connection: Connection) -> BackfillState | None:
    """Return the stored backfill state, or None if nothing suggests that forecasts are missing."""
    row = connection.execute(schema.backfill_state.select()).first()
    return BackfillState(*row) if row else None


def write(connection: Connection, state: BackfillState | None) -> None:
    """Replace the stored backfill state. None clears it."""
    connection.execute(schema.backfill_state.delete())
    if state:
        connection.execute(schema.backfill_state.insert(), state._asdict())
