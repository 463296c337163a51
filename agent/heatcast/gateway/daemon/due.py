"""Decides which pumps are due for a forecast. Asking is cheap, and asking twice does no harm."""

import math
from datetime import datetime
from typing import NamedTuple

from heatcast.config.schema import Config, Pump
from heatcast.core.blocks import unfinished_block
from heatcast.gateway.ingest.decode import EARLIEST_REAL_TIME_S
from heatcast.gateway.store.database import Database
from heatcast.gateway.store.forecasts import LastIssue

MIN_INTERVAL_S = 10  # A stream of new hours or outlooks must not start a worker for each one.
# A block's last readings come just after its end. Two messages, from before and after they came,
# would differ by just those minutes.
_SETTLING_S = 15 * 60


class UnfinishedBlock(NamedTuple):
    """Describes the block that messages hold back."""

    start_s: int
    hours: int  # how many of its hours are stored so far


def unfinished(
    database: Database, config: Config, pump: Pump, now_s: float
) -> UnfinishedBlock | None:
    if (block := unfinished_block(config.forecast.block, now_s, pump.zone)) is None:
        return None
    counting = "SELECT count(*) FROM hour WHERE pump = ? AND start_s >= ?"
    return UnfinishedBlock(block.start_s, database.integer(counting, pump.id, block.start_s) or 0)


def is_due(
    pump: Pump,
    last: LastIssue | None,
    hours_added: int,
    every_s: float,
    now_s: float,
    block: UnfinishedBlock | None = None,
    timetabled_s: float = math.inf,
) -> bool:
    """Return whether the pump needs a new forecast. `hours_added` counts its whole history.

    `timetabled_s` is the timetable's first time after the last forecast. However many times were
    missed, one forecast thus makes up for them.

    Ask only while the clock is believed: a last forecast from after `now_s` is then misdated.
    """
    if now_s < EARLIEST_REAL_TIME_S:
        return False
    if last is None or now_s < last.issued_s:
        return True
    if block is not None and last.status == "live":
        # The time of a message must not tell more of the block than its content does.
        hours_added -= block.hours
        if now_s < block.start_s + min(_SETTLING_S, every_s):
            return False
        if last.issued_s < block.start_s:
            return True
    if now_s >= timetabled_s:
        return True
    then, now = (datetime.fromtimestamp(time_s, pump.zone) for time_s in (last.issued_s, now_s))
    if now_s - last.issued_s >= every_s or (then.year, then.month) != (now.year, now.month):
        return True
    # First readings, an import or a pump that is back should not wait for the schedule.
    new_hours = hours_added - last.hours_added
    # A history brings the forecast forward once it has grown by half, and by at least a day.
    has_grown = new_hours > max(last.hours_added / 2, 24) or (
        new_hours > 0 and last.status != "live"
    )
    return has_grown and now_s - last.issued_s >= MIN_INTERVAL_S
