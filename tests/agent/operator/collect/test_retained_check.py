"""What the collector concludes from the way in which brokers deliver retained forecasts."""

from types import SimpleNamespace

import pytest

from heatcast.core.message import forecast_topic
from heatcast.operator.collect.retained_check import RetainedCheck
from heatcast.operator.db.backfill_state import ARRIVING, BackfillState
from heatcast.operator.db.validate import Cleared, Received

DAY_S = 86400


def message(number, sequence=40):
    return Received(SimpleNamespace(pump_id=f"p{number}", sequence=sequence), 0, 0, b"", b"")


def knowing(pumps, backfill_state=None):
    return RetainedCheck({forecast_topic(f"p{number}") for number in range(pumps)}, backfill_state)


def deliver(check, pumps):
    check.begin(0)
    for number in range(pumps):
        check.note_message(message(number), True, 0)


def settle(check, now_s=0, in_flight=65_535):
    """The new connections that it asks for, up to one that subscribes."""
    steps = []
    for _ in range(20):
        if "subscribe" not in steps and (step := check.tick(in_flight, now_s)):
            steps.append(step)
    return steps


@pytest.mark.parametrize("pumps", [0, 1, 36, 999, 2500, 10_000])
def test_a_whole_fleet_leaves_no_doubt(pumps):
    deliver(check := knowing(0), pumps)
    assert check.backfill_state == (ARRIVING if pumps > 999 else None)
    assert settle(check) == ["resume"] * (pumps > 99)
    check.note_message(message("new", sequence=1), False, 0)
    assert (settle(check), check.backfill_state) == ([], None)


@pytest.mark.parametrize(("pumps", "in_flight"), [(1000, 65_535), (2000, 65_535), (1020, 20)])
def test_a_stop_at_a_brokers_limit_is_doubted_for_a_day(pumps, in_flight):
    deliver(check := knowing(0), pumps)
    settle(check, 0, in_flight)
    deliver(check := knowing(pumps, check.backfill_state), pumps)  # a restart changes nothing
    settle(check, DAY_S - 1, in_flight)
    assert check.backfill_state == BackfillState(pumps, DAY_S)
    settle(check, DAY_S, in_flight)
    assert check.backfill_state is None


def test_a_raised_limit_ends_the_doubt_and_a_known_fleet_raises_none():
    for check, pumps in ((knowing(1000, BackfillState(1000, DAY_S)), 2500), (knowing(2500), 1000)):
        deliver(check, pumps)
        assert check.backfill_state != ARRIVING
        settle(check)
        assert check.backfill_state is None


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(0, 0, BackfillState(0, DAY_S)), (10, 10, BackfillState(10, DAY_S)), (10, 11, None)],
)
def test_a_pump_that_we_should_have_known_puts_the_broker_to_the_test(first, second, expected):
    deliver(check := knowing(0), first)
    settle(check)
    check.note_message(message(first), False, 0)
    check.note_message(message("renamed"), False, 0)
    check.note_message(Cleared(forecast_topic("prenamed")), False, 0)
    assert (check.backfill_state, settle(check)) == (ARRIVING, ["subscribe"])
    deliver(check, second)
    settle(check)
    check.note_message(message(500), False, 0)
    assert (settle(check), check.backfill_state) == ([], expected)


def test_a_sessions_backlog_is_drained_before_the_subscription():
    (check := knowing(0)).resume()
    for number in range(1300):
        check.note_message(message(number, sequence=1), False, 0)
    assert settle(check) == ["resume", "subscribe"]


@pytest.mark.parametrize(("at_once", "in_flight"), [(36, 65_535), (500, 20)])
def test_small_bursts_and_a_narrow_window_need_no_new_connection(at_once, in_flight):
    check = knowing(at_once)
    for _ in range(10):
        for number in range(at_once):
            check.note_message(message(number), False, 0)
        assert settle(check, 0, in_flight) == []


def test_a_pump_that_joins_after_a_day_is_no_sign_of_anything():
    check = knowing(5)
    check.note_message(message(5), False, DAY_S)
    assert (settle(check, DAY_S), check.backfill_state) == ([], None)
