import pytest

from heatcast.config.schema import Pump
from heatcast.gateway.daemon.due import UnfinishedBlock, is_due
from heatcast.gateway.daemon.service import Daemon
from heatcast.gateway.store import forecasts
from heatcast.gateway.store.forecasts import LastIssue
from support import T0, at
from support.gateway import PUMP

LAST = LastIssue(sequence=5, issued_s=at("2026-01-31 20:00"), status="live", hours_added=1000)


@pytest.mark.parametrize(
    ("last", "hours_added", "now", "due"),
    [
        (None, 0, "2026-01-31 21:00", True),
        (None, 0, "1970-01-02 00:00", False),
        (LAST, 1002, "2026-01-31 22:59", False),
        (LAST, 1003, "2026-01-31 23:00", True),  # a new local month
        (LAST._replace(issued_s=at("2026-01-31 10:00")), 1000, "2026-01-31 16:00", True),
        (LAST, 9000, "2026-01-31 20:01", True),  # an import
        (LAST._replace(status="stale"), 1001, "2026-01-31 20:01", True),
        (LAST._replace(status="stale"), 1000, "2026-01-31 20:01", False),
        (LAST, 1000, "2026-01-31 19:00", True),  # the last one was dated by a wrong clock
    ],
)
def test_what_is_due(last, hours_added, now, due):
    assert is_due(Pump(**PUMP), last, hours_added, 6 * 3600, at(now)) == due


@pytest.mark.parametrize(
    ("last", "hours_added", "held_back", "now", "due"),
    [
        (LAST, 1003, 0, "2026-01-31 23:14", False),  # the block's last readings may still come
        (LAST, 1003, 0, "2026-01-31 23:15", True),
        (LAST._replace(issued_s=at("2026-02-05"), hours_added=9), 109, 100, "2026-02-05 01", False),
        (LAST._replace(issued_s=at("2026-02-05"), hours_added=9), 909, 100, "2026-02-05 01", True),
        (LAST._replace(issued_s=at("2026-02-05"), status="stale"), 1001, 1, "2026-02-05 01", True),
    ],
)
def test_the_unfinished_block_is_no_news(last, hours_added, held_back, now, due):
    block = UnfinishedBlock(at("2026-01-31 23:00"), held_back)
    assert is_due(Pump(**PUMP), last, hours_added, 6 * 3600, at(now), block) == due


def test_a_forecast_that_a_wrong_clock_dated_is_replaced_once_the_clock_is_believed(new_gateway):
    gateway, now_s = new_gateway(), [T0]
    with gateway.database() as database:
        schedule = Daemon(gateway.config, database, lambda: now_s[0], lambda: 0).schedule

        def issued_s_after(step_s):
            now_s[0] += step_s
            schedule.issue_due()
            return forecasts.last_issues(database)["p1"].issued_s

        assert issued_s_after(0) == T0
        assert issued_s_after(-30 * 86400) == T0
        schedule.may_forecast = lambda: True
        assert issued_s_after(0) == T0 - 30 * 86400
