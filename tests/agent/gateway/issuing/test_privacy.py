"""Under default settings, a message tells nothing of the unfinished block of days."""

import json
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.streams import configured_streams
from heatcast.core.blocks import unfinished_block
from heatcast.gateway.daemon.schedule import Schedule
from heatcast.gateway.health import status
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.issuing.issuer import Issuer
from heatcast.gateway.store import forecasts, local_view
from support import T0, at
from support.gateway import COUNTER, ENERGY, OUTDOOR, POWER, STAMPED

NOW = "2026-01-12T00:00:00Z"
BLOCK_S = at("2026-01-07 23:00")  # the 8th begins in Zurich
SOURCES = {"energy": ENERGY, "power": POWER | STAMPED, "counter": COUNTER | STAMPED}


def household(new_gateway, signal="energy", later_kw=2, resumes_h=0, days=14, **sections):
    """It draws 2 kW at 3 °C until the block begins. Its next reading comes `resumes_h` later."""
    source = SOURCES[signal] | {"topic": "e"}
    gateway = new_gateway(source, OUTDOOR | STAMPED, top='gateway_id = "g"', **sections)
    messages, total_kwh = [], 0
    # Power and counters are read shortly before the hour, so a span crosses the block's edge.
    early_s = 0 if signal == "energy" else 300
    for time_s in range(int(T0) - days * 86400 - early_s, int(T0) - early_s, 3600):
        kw = 2 if time_s < BLOCK_S else later_kw
        total_kwh += kw
        value = {"energy": kw, "power": 1000 * kw, "counter": total_kwh}[signal]
        if not BLOCK_S <= time_s < BLOCK_S + 3600 * resumes_h:
            messages.append((0, "e", {"ts": time_s, "v": value}))
            messages.append((0, "out", {"ts": time_s, "v": 1 + kw}))
    gateway.replay(*messages)
    return gateway


@pytest.mark.parametrize(
    ("length", "now", "zone", "start", "end"),
    [
        ("week", "2026-01-07 22:59", "Europe/Zurich", "2025-12-31 23:00", "2026-01-07 23:00"),
        ("week", "2026-01-07 23:00", "Europe/Zurich", "2026-01-07 23:00", "2026-01-14 23:00"),
        ("week", "2026-10-31 12:00", "Europe/Zurich", "2026-10-21 22:00", "2026-10-31 23:00"),
        ("week", "2026-02-28 12:00", "Asia/Kolkata", "2026-02-21 18:00", "2026-02-28 18:00"),
        ("day", "2026-01-10 12:00", "Europe/Zurich", "2026-01-09 23:00", "2026-01-10 23:00"),
    ],
)
def test_the_edges_of_blocks(length, now, zone, start, end):
    assert unfinished_block(length, at(now), ZoneInfo(zone)) == (at(start), at(end))


@pytest.mark.parametrize("signal", SOURCES)
def test_households_that_differ_in_the_unfinished_block_send_the_same(new_gateway, signal):
    kinds = {}, {"later_kw": 0}, {"later_kw": 9, "resumes_h": 40}
    homes = [household(new_gateway, signal, **kind) for kind in kinds]
    usual, away, busy = (home.forecast(NOW) for home in homes)
    assert usual == away == busy
    assert usual["status"] == "live"
    assert usual["basis"]["held_back_from"] == "2026-01-07T23:00:00Z"
    assert usual["months"][0]["measured_kwh"] == approx(7 * 48, abs=0.2)
    assert homes[0].cli("forecast", "--at", NOW) != homes[1].cli("forecast", "--at", NOW)


def test_a_stall_that_shows_in_the_unfinished_block_counts_only_after_it(new_gateway):
    def home(steady_h):
        """Its temperature stands still from 11 hours before the block."""
        gateway = new_gateway(ENERGY, OUTDOOR, top='gateway_id = "g"')
        messages = []
        for hour in range(-72, 48):
            time_s = BLOCK_S + 3600 * hour
            temp_c = 4.5 if -11 <= hour < steady_h - 11 else 5 + hour % 2
            messages += [(time_s - T0 + after_s, "out", temp_c) for after_s in (0, 1800)]
            messages.append((time_s - T0 + 3600, ENERGY["topic"], {"ts": time_s, "v": 2}))
        gateway.replay(*messages)
        return gateway

    sound, stalled, frozen = home(11), home(20), home(40)
    assert sound.forecast(NOW) == stalled.forecast(NOW) == frozen.forecast(NOW)
    days = [each.forecast("2026-01-16")["basis"]["outdoor_temp_days"] for each in (sound, frozen)]
    assert days[0] > days[1]


def test_the_daemon_sends_the_same_at_the_same_times_until_the_block_ends(new_gateway):
    def outboxes(home):
        with home.database() as database:
            for now in (NOW, "2026-01-14 22:00", "2026-01-14 23:05", "2026-01-14 23:20"):
                Schedule(home.config, database, partial(at, now), lambda: None).issue_due()
                yield json.loads(forecasts.waiting(database, 0, 1)[0].payload)

    usual, away = (list(outboxes(household(new_gateway, later_kw=kw))) for kw in (2, 0.02))
    assert usual[:3] == away[:3]
    assert [message["sequence"] for message in usual] == [1, 2, 2, 3]
    assert usual[3]["months"][0]["measured_kwh"] == 2 * 265
    assert away[3]["months"][0]["measured_kwh"] == approx(2 * 168 + 0.02 * 97)


def test_pruning_does_not_show_the_unfinished_block(new_gateway):
    homes = [
        household(new_gateway, days=70, resumes_h=hours, storage={"keep": "62d"})
        for hours in (0, 999)
    ]
    for home in homes:
        with home.database() as database:
            Pipeline(home.config, database).prune()
    assert homes[0].hours()[0] != homes[1].hours()[0]
    assert homes[0].forecast(NOW) == homes[1].forecast(NOW) | {"status": "live"}


@pytest.mark.parametrize(("block", "hours"), [("week", 168), ("day", 264), ("none", 265)])
def test_a_setting_shortens_the_block(new_gateway, block, hours):
    forecast = household(new_gateway, forecast={"block": block}).forecast(NOW)
    assert forecast["months"][0]["measured_kwh"] == 2 * hours


def test_a_new_pump_is_live_and_typical(new_gateway):
    new = household(new_gateway, days=3).forecast(NOW)
    unread = new_gateway(top='gateway_id = "g"').forecast(NOW)
    assert new == unread | {"status": "live"}


def test_the_local_view_shows_the_latest_readings(new_gateway):
    home = household(new_gateway, later_kw=9, home_assistant={"discovery": True})
    assert "History: 15 days" in home.cli("forecast", "--at", NOW)
    with_hours = json.loads(home.cli("forecast", "--at", NOW, "--hours", "--json"))
    assert with_hours["basis"]["last_reading_at"] == NOW
    with home.database() as database:
        Issuer(home.config, database).update_local_view(home.config.pump[0], T0)
        month_kwh = [each.mean for each in local_view.read(database, "p1").months.values()]
    assert month_kwh == [month["energy_kwh"]["mean"] for month in with_hours["months"]]


def test_health_does_not_show_that_the_pump_ran_today(new_gateway):
    gateway = new_gateway(POWER, {"signal": "compressor_speed", "topic": "hz"})
    gateway.replay(*((s, *m) for s in range(0, 7200, 60) for m in (("w", "0"), ("hz", "50"))))

    def seen(now_s):
        config = gateway.config
        with gateway.database() as database:
            own = status.gateway_status(config, configured_streams(config), database, [], now_s)
            both = own, status.for_operator(own, config, database, now_s)
        return ["power_reads_zero" in {problem.code for problem in s.problems} for s in both]

    assert seen(T0 + 7200) == [True, False]
    assert seen(at("2026-01-15")) == [False, True]
