from itertools import accumulate

import pytest

from heatcast.core.aggregates import Span
from heatcast.gateway.ingest.power import PowerState

START_S = 1_000_000


def after(times_s, stamped=False, hold_s=None):
    """The state after a sample of 3.6 kW, which is 1 Wh a second, at each of these times."""
    state = PowerState()
    for time_s in times_s:
        state.add(START_S + time_s, 3.6, stamped, hold_s)
    return state


def held_s(state):
    return state.expires_s - state.last_s


def test_a_value_holds_until_the_next_one_or_the_limit():
    state = after([0], hold_s=500)
    assert state.add(START_S + 100, 36, False, 500) == [
        Span(START_S, START_S + 100, 0.1, START_S + 100)
    ]
    assert state.add(START_S + 900, 0, False, 500) == [
        Span(START_S + 100, START_S + 600, 5, START_S + 900)
    ]


@pytest.mark.parametrize(
    ("intervals_s", "hold_s"),
    [
        ([], 3900),
        ([60], 600),
        ([300], 900),
        ([2000], 3900),
        ([300, 0.1, 0.1], 900),  # repeats say nothing of the rhythm
        ([400, 400, 400, 300, 300], 1200),
        ([400, 400, 400, 300, 300, 300], 900),  # only the last five count
    ],
)
def test_the_default_hold_is_three_usual_intervals(intervals_s, hold_s):
    assert held_s(after(accumulate([0, *intervals_s]))) == pytest.approx(hold_s)


@pytest.mark.parametrize(
    ("times_s", "stamped", "hold_s"),
    [
        ([0, 5000, 5000.125], False, 100),
        ([0, 5000, 5000.125, 5000.25], False, 0),
        ([0, 5000, 5000.125, 5000.25], True, 100),
        ([0, 5000, 5000.25, 5000.5], False, 100),
        ([0, 5000, 5000.125, 5000.25, 5001], False, 100),
        ([0, 50, 50.125, 50.25, 50.375], False, 100),  # no silence came before
        ([0, 0.125, 0.25, 0.375], False, 100),
        ([0, *(5000 + n / 8 for n in range(241))], False, 100),  # 30 s on, it is a fast source
    ],
)
def test_only_an_unstamped_burst_after_a_silence_is_a_backlog(times_s, stamped, hold_s):
    assert held_s(after(times_s, stamped, hold_s=100)) == hold_s


@pytest.mark.parametrize(("stop_s", "hold_s"), [(-5, 0), (40, 40), (700, 100)])
def test_stopping_only_shortens_a_hold(stop_s, hold_s):
    state = after([0], hold_s=100)
    state.stop_holding(START_S + stop_s)
    assert held_s(state) == hold_s


def test_finishing_books_each_second_once_and_leaves_a_stamped_value_open():
    state = after([0], hold_s=500)
    assert [state.finish(START_S + s)[0].kwh for s in (100, 300)] == [0.1, 0.2]
    assert state.finish(START_S + 300) == []
    assert after([0], stamped=True).finish(START_S + 100) == []
