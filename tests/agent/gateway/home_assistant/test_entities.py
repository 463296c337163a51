"""Entities as live sources."""

import subprocess
import sys
import time
from unittest.mock import Mock

import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.credentials import TOKEN_VARIABLE
from heatcast.config.streams import configured_streams
from heatcast.core.aggregates import hour_of
from heatcast.gateway.daemon.entities import Entities
from heatcast.gateway.home_assistant import states
from support import T0, eventually
from support.gateway import FORECAST_TOPIC, POWER
from support.home_assistant import TOKEN

ENTITY = {"entity": "sensor.p", "signal": "power"}


@pytest.fixture
def follow(new_gateway, home):
    """Starts a follower, and gives it with a list of what it delivers."""
    followers = []

    def start(source=ENTITY):
        config = new_gateway(source, home_assistant={"url": home.url}).config
        heard = []
        streams = configured_streams(config)["p1"]
        follower = states.Follower(
            config.home_assistant,
            streams,
            lambda _, payload: heard.append("gap" if payload == b"offline" else float(payload)),
        )
        followers.append(follower)
        follower.start()
        assert follower.has_tried.wait(30)
        return follower, heard

    yield start
    for follower in followers:
        follower.stop()


def test_changes_gaps_and_a_change_of_unit(follow, home):
    home.set("sensor.p", 800, "W")
    _, heard = follow()
    for state, unit in ((900, None), ("unavailable", None), ("unknown", None), (1.5, "kW")):
        home.set("sensor.p", state, unit)
    eventually(lambda: len(heard) == 4)
    assert heard == [0.8, 0.9, "gap", 1.5]


def test_an_unchanged_value_goes_on_counting(follow, home, monkeypatch):
    monkeypatch.setattr(states, "REPEAT_S", 0)
    home.set("sensor.p", 800, "W")
    _, heard = follow()
    eventually(lambda: heard[:3] == [0.8] * 3)


def test_a_restart_is_a_gap_and_then_all_is_well(follow, home):
    home.set("sensor.p", 800, "W")
    follower, heard = follow()
    home.stop()
    eventually(lambda: follower.problem)
    home.states.clear()  # its integrations load one by one
    home.start()
    eventually(lambda: not follower.problem)
    home.set("sensor.p", 700, "W")
    eventually(lambda: len(heard) == 3)
    assert heard == [0.8, "gap", approx(0.7)]
    assert not any(follower.entity_problems.values())


@pytest.mark.parametrize(
    ("source", "state", "attributes", "value"),
    [
        ({"signal": "counter"}, 3.6, {"unit": "MJ"}, 1),
        ({"signal": "energy"}, 0.002, {"unit": "MWh"}, 2),
        ({"signal": "power", "unit": "W"}, 500, {}, 0.5),
        ({"signal": "outdoor_temp"}, 41, {"unit": "°F"}, 5),
        ({"signal": "outdoor_temp"}, 278.15, {"unit": "K"}, 5),
        (
            {"signal": "outdoor_temp", "entity": "weather.home"},
            "rainy",
            {"temperature": 41, "temperature_unit": "°F"},
            5,
        ),
    ],
)
def test_units(follow, home, source, state, attributes, value):
    source = ENTITY | source
    home.set(source["entity"], state, **attributes)
    assert follow(source)[1] == [approx(value)]


@pytest.mark.parametrize(
    ("entity", "state", "unit", "cause"),
    [
        ("sensor.other", 1, "W", "Home Assistant has no entity sensor.p"),
        ("sensor.p", 1, "kWh", "it is in kWh, which is no unit of power"),
        ("sensor.p", "heating", "W", "'heating' is not a number"),
    ],
)
def test_check_names_what_is_wrong(new_gateway, broker, home, entity, state, unit, cause):
    home.set(entity, state, unit)
    gateway = new_gateway(ENTITY, broker={"url": broker.url}, home_assistant={"url": home.url})
    assert cause in gateway.cli("check", "--seconds", 1, exit_code=1)
    home.set("sensor.p", 800, "W")
    assert "0.8 kW" in gateway.cli("check", "--seconds", 2)


def test_a_wrong_token_is_not_tried_again_for_an_hour(new_gateway, home, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "wrong")
    config = new_gateway(ENTITY, home_assistant={"url": home.url}).config
    follower = states.Follower(config.home_assistant, configured_streams(config)["p1"], Mock())
    wait = Mock(side_effect=lambda _seconds: follower._stop.set())
    monkeypatch.setattr(follower._stop, "wait", wait)
    follower.start()
    eventually(lambda: wait.called)
    follower.stop()
    wait.assert_called_once_with(3600)
    assert (home.logins, "refused the token" in follower.problem) == (1, True)


@pytest.mark.parametrize(
    ("source", "url", "cause"),
    [
        (ENTITY, None, "home_assistant.url: is required"),
        (ENTITY | {"topic": "t"}, "http://127.0.0.1:1", "give this or entity"),
        (ENTITY | {"entity": "Heat pump"}, "http://127.0.0.1:1", "must look like"),
        (ENTITY | {"hold": "1h"}, "http://127.0.0.1:1", "does not go with an entity"),
        ({"signal": "power", "unit": "W"}, None, "topic: is required"),
        (ENTITY, "http://me:secret@127.0.0.1:1", "with no login"),
    ],
)
def test_the_configuration(new_gateway, source, url, cause):
    said = new_gateway(source, home_assistant={"url": url} if url else {}).cli(
        "status", exit_code=1
    )
    assert cause in said
    assert "secret" not in said


def test_the_daemons_first_forecast_rests_on_the_history(new_gateway, broker, home):
    first_s = hour_of(time.time()) - 60 * 86400
    home.record("sensor.e", "kWh", first_s, [1.0, 1.5] * 12 * 60)
    home.set("sensor.e", 5000, "kWh")
    source = {"entity": "sensor.e", "signal": "energy"}
    gateway = new_gateway(source, broker={"url": broker.url}, home_assistant={"url": home.url})
    gateway.start()
    first = broker.wait_for(FORECAST_TOPIC)
    assert (first["sequence"], first["history_days"] >= 45) == (1, True)
    gateway.stop()
    assert "hours from sensor.e" in gateway.log()
    assert "WARNING" not in gateway.log()
    assert TOKEN not in gateway.log()


def test_history_that_a_restart_cut_short_is_read_once_it_is_over(new_gateway, home, monkeypatch):
    config = new_gateway(ENTITY, home_assistant={"url": home.url}).config
    entities = Entities(config, configured_streams(config)["p1"], Mock(), lambda: T0)
    outcomes = ["", "no connection"]
    monkeypatch.setattr(entities, "_run_worker", outcomes.pop)

    def comes_to(*codes):
        def has_them():
            entities.tick()
            return {problem.code for problem in entities.problems if problem.text} == {*codes}

        eventually(has_them)

    home.set("sensor.p", 800, "W")
    entities.start()
    comes_to("statistics_failed")
    home.stop()
    comes_to("statistics_failed", "home_assistant_down")
    entities.tick()
    home.start()
    comes_to()
    entities.stop()


@pytest.mark.parametrize("library", ["websockets", "prometheus_client"])
def test_a_library_is_not_loaded_unless_it_is_configured(new_gateway, library):
    script = (
        "import sys, threading, time, pathlib, heatcast.cli.main\n"
        "from heatcast.config.load import load_config\n"
        "from heatcast.gateway.daemon.service import Daemon, Database\n"
        "(stop := threading.Event()).set()\n"
        "Daemon(load_config(pathlib.Path(sys.argv[1])), Database(None), time.time).run(stop)\n"
        f"sys.exit({library!r} in sys.modules)"
    )
    assert not subprocess.run(
        [sys.executable, "-c", script, new_gateway(POWER).config_path]
    ).returncode
