"""Which pumps are owed a forecast. Asking is cheap, and asking twice does no harm."""

from datetime import datetime

from heatcast.config.schema import Pump
from heatcast.ingest.decode import EARLIEST_REAL_TIME_S
from heatcast.store.forecasts import LastIssue

NEWS_AFTER_S = 10  # a stream of new hours or outlooks must not start a worker for each one


def is_owed(
    pump: Pump,
    last: LastIssue | None,
    hours_added: int,
    every_s: float,
    now_s: float,
    trust_clock: bool,
) -> bool:
    """`hours_added` counts the whole history; `trust_clock` believes a clock that went back."""
    if now_s < EARLIEST_REAL_TIME_S:
        return False
    if last is None:
        return True
    if now_s < last.issued_s:
        return trust_clock  # else a forecast for an earlier time would replace a later one
    then, now = (datetime.fromtimestamp(time_s, pump.zone) for time_s in (last.issued_s, now_s))
    if now_s - last.issued_s >= every_s or (then.year, then.month) != (now.year, now.month):
        return True
    # First readings, an import or a pump that is back should not wait for the schedule.
    new_hours = hours_added - last.hours_added
    # History counts as news once it has grown by half, and by at least a day.
    news = new_hours > max(last.hours_added / 2, 24) or (new_hours > 0 and last.status != "live")
    return news and now_s - last.issued_s >= NEWS_AFTER_S
