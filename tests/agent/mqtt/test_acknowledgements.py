import json
import math
import time
from contextlib import closing
from itertools import accumulate
from random import Random
from types import SimpleNamespace

import pytest

from heatcast.mqtt.acknowledgements import Acknowledgements
from support import eventually
from support.gateway import OUTDOOR, STAMPED
from support.strict_broker import StrictBroker

TIMED_SAVE_S, TICK_S = 2, 0.5
READING = SimpleNamespace(qos=1, mid=1)
CLIENT = SimpleNamespace(is_connected=lambda: False)


def deliver(published_s, window, round_trip_s=0.001):
    """Simulate a flow. Return how many saves came early, and the longest wait at the broker."""
    now_s, opens_s, early_saves, longest_s = 0.0, 0.0, 0, 0.0
    saved_s = due_s = -math.inf

    def stays_silent(_client, pause_s):
        nonlocal now_s
        if silent := (len(owed) == window or next_s > now_s + pause_s):
            now_s += pause_s
        return silent

    owed = Acknowledgements(TIMED_SAVE_S, lambda: now_s, stays_silent)
    for time_s, next_s in zip(published_s, [*published_s[1:], math.inf], strict=True):  # noqa: B007
        if owed and (len(owed) == window or time_s > due_s):
            saved_s = now_s = max(now_s, due_s)
            opens_s = now_s + round_trip_s
            owed.send()
        now_s = max(now_s + 0.0001, time_s, opens_s)
        longest_s = max(longest_s, now_s - time_s)
        if not owed:
            due_s = max(saved_s + TIMED_SAVE_S, now_s + TICK_S / 2)
        owed.owe(CLIENT, READING)
        if owed.flow_pauses(CLIENT):
            early_saves += now_s < saved_s + TIMED_SAVE_S
            saved_s, opens_s = now_s, now_s + round_trip_s
            owed.send()
    return early_saves, longest_s


def at_random(per_s, count=5000):
    random = Random(1)
    return list(accumulate(random.expovariate(per_s) for _ in range(count)))


@pytest.mark.parametrize(("window", "round_trip_s"), [(1, 0.001), (20, 0.001), (32, 0.1), (50, 0)])
def test_a_backlog_passes_a_small_window_without_timed_saves(window, round_trip_s):
    _, longest_s = deliver([0.0] * 50 * window, window, round_trip_s)
    assert longest_s < 2 * TIMED_SAVE_S + 50 * (3 * round_trip_s + 0.01)


@pytest.mark.parametrize("per_s", [20, 100, 1000])
@pytest.mark.parametrize("window", [20, 32])
def test_a_steady_flow_does_not_fall_behind(per_s, window):
    assert deliver(at_random(per_s), window)[1] < 2 * TIMED_SAVE_S


@pytest.mark.parametrize("per_s", [0.1, 1, 5, 30, 200])
def test_a_steady_flow_causes_hardly_any_further_saves(per_s):
    times_s = at_random(per_s)
    timed_saves = min(len(times_s), times_s[-1] / TIMED_SAVE_S)
    assert deliver(times_s, 1000)[0] <= 1 + 0.02 * timed_saves


@pytest.mark.parametrize("every_s", [0.5, 1, 10])
@pytest.mark.parametrize("together", [1, 5, 40])
def test_devices_that_report_together_cause_no_further_saves(every_s, together):
    times_s = [every_s * turn + 0.001 * n for turn in range(200) for n in range(together)]
    assert deliver(times_s, 1000)[0] == 0


@pytest.mark.slow
def test_a_daemon_gets_a_backlog_through_a_window_that_it_did_not_ask_for(new_gateway):
    """Timed saves alone would take five minutes."""
    now_s = int(time.time())
    readings = [json.dumps({"v": 1, "ts": now_s - 3600 * n}).encode() for n in range(3000)]
    with closing(StrictBroker()) as broker, closing(StrictBroker()) as uplink:
        sections = {"broker": {"url": broker.url}, "uplink": {"url": uplink.url}}
        gateway = new_gateway(OUTDOOR | STAMPED, **sections)
        gateway.start()
        broker.deliver("out", readings, window=20)
        eventually(lambda: broker.acknowledged == len(readings))
        gateway.kill()
    assert len(gateway.hours()) == len(readings)
