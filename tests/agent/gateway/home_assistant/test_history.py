"""`import --home-assistant`, and the daemon's backfill."""

import logging
import time

import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.credentials import TOKEN_VARIABLE
from heatcast.core.aggregates import hour_of
from heatcast.core.timestamps import iso
from heatcast.gateway.importing.ha_backfill import backfill
from heatcast.gateway.ingest.pipeline import Pipeline
from support.gateway import column
from support.home_assistant import TOKEN

FIRST_S = hour_of(time.time()) - 100 * 86400


def load(gateway, home, *columns, exit_code=0, options=()):
    words = [word for each in columns for word in ("--column", each)]
    return gateway.cli(
        "import", "--home-assistant", home.url, *words, *options, exit_code=exit_code
    )


def test_the_hours_equal_the_statistics_in_any_unit(new_gateway, home):
    wh = [100 * (hour % 31) for hour in range(24 * 70)]
    home.record("sensor.e", "Wh", FIRST_S, wh)
    home.record("sensor.t", "°F", FIRST_S, [50] * len(wh))
    gateway = new_gateway()
    load(gateway, home, "Sensor.E=energy", "sensor.t=outdoor_temp")
    hours = gateway.hours()
    assert hours[0]["time"] == iso(FIRST_S)
    assert column(hours, "energy_kwh") == approx([each / 1000 for each in wh])
    assert column(hours, "outdoor_temp_c") == approx([10] * len(wh))
    assert "Stored 0 new" in load(gateway, home, "sensor.e=counter", "sensor.t=outdoor_temp")


@pytest.mark.parametrize(
    ("unit", "values", "kwh", "spread"),
    [
        ("kWh", [1, None, None, 6, 0, 3], [1, 2, 2, 2, 0, 3], 3),
        ("W", [1000, None, None, 6000, 0], [1, 6, 0], 0),
        ("kWh", [1, 2, 0, 0, 0, 60, 1], [1, 2, 15, 15, 15, 15, 1], 4),
        ("kWh", ([0] * 23 + [48]) * 5 + [0] * 3, [2] * 120, 120),
    ],
    ids=["a gap in a counter", "a gap in power", "a leap after a stall", "daily updates"],
)
def test_a_gap_is_never_a_zero(new_gateway, home, unit, values, kwh, spread):
    home.record("sensor.e", unit, FIRST_S, values)
    gateway = new_gateway()
    load(gateway, home, "sensor.e=power" if unit == "W" else "sensor.e=energy")
    assert column(gateway.hours(), "energy_kwh") == approx(kwh)
    assert sum("spread" in flags for flags in column(gateway.hours(), "flags")) == spread


def test_the_likely_sensors_come_first(new_gateway, home):
    units = {"fridge": "kWh", "heat_pump": "kWh", "hp_now": "W", "kitchen": "°C", "outside": "°C"}
    for name, unit in (units | {"humidity": "%", "heatcast_p1_used_this_month": "kWh"}).items():
        home.record(f"sensor.{name}", unit, FIRST_S, [1])
    listed = [line.split()[1] for line in load(new_gateway(), home).splitlines()[1:]]
    assert [each.removeprefix("sensor.") for each in listed] == [
        *("heat_pump=energy", "fridge=energy", "hp_now=power"),
        *("outside=outdoor_temp", "kitchen=outdoor_temp"),
    ]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("sensor.powr=power", "no entity sensor.powr; did you mean sensor.power?"),
        ("sensor.plain=power", "has no long-term statistics"),
        ("sensor.power=energy", "is a measurement in W, so it cannot be energy"),
        ("sensor.new=energy", "no whole hour of statistics yet"),
    ],
)
def test_an_unfit_entity_is_explained(new_gateway, home, option, cause):
    home.record("sensor.power", "W", FIRST_S, [1])
    home.record("sensor.new", "kWh", FIRST_S, [])
    home.set("sensor.plain", 5, "W")
    assert cause in load(new_gateway(), home, option, exit_code=1)


def test_the_token_is_needed_and_never_shown(new_gateway, home, monkeypatch, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    logging.getLogger("websockets.server").setLevel(logging.ERROR)  # the mock's
    gateway = new_gateway()
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN + "x")
    said = load(gateway, home, exit_code=1)
    assert "refused the token" in said
    monkeypatch.delenv(TOKEN_VARIABLE)
    assert TOKEN_VARIABLE in load(gateway, home, exit_code=1)
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    said += load(gateway, home, options=["--token-file", tmp_path / "token"])
    assert "has no statistics" in said
    assert TOKEN[:12] not in said + caplog.text


def test_a_wrong_address_is_named(new_gateway, home):
    home.path = "/elsewhere"
    assert "HTTP 404" in load(new_gateway(), home, exit_code=1)


@pytest.fixture
def following(new_gateway, home):
    return new_gateway({"entity": "sensor.e", "signal": "energy"}, home_assistant={"url": home.url})


def caught_up(gateway):
    with gateway.database() as database:
        return list(backfill(gateway.config, database, time.time()))


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [([1, 2, 0, 2, 1], [1, 2, 0, 2, 1]), ([0.6, 0, 0, 0, 5.4], [1.2] * 5)],
    ids=["of heatcast", "of Home Assistant too"],
)
def test_an_outage_is_filled_and_live_hours_stay(following, home, recorded, expected):
    """Live, the counter rises by 1.2 kWh an hour, and is away from 02:30 to 06:30."""
    with following.database() as database:
        pipeline = Pipeline(following.config, database)
        for minute in (*range(150), *range(390, 541)):
            total = b"%.2f" % (100 + minute / 50)
            pipeline.handle(pipeline.entity_streams[0].topic, total, FIRST_S + 60 * minute)
        pipeline.finish(FIRST_S + 9 * 3600)
        pipeline.save(FIRST_S + 9 * 3600)
    home.record("sensor.e", "kWh", FIRST_S - 3600, [5, 1.1, 1.3, *recorded, 1.1, 1.3])
    filled = "6 hours" if recorded == expected else "1 hour"
    assert caught_up(following) == [f"p1: {filled} from sensor.e"]
    assert column(following.hours(), "energy_kwh")[:10] == approx(
        [5, 1.2, 1.2, *expected, 1.2, 1.2]
    )


def test_what_was_forgotten_does_not_come_back(following, home):
    home.record("sensor.e", "kWh", FIRST_S, [1, 2, 3])
    caught_up(following)
    following.cli("forget", "--from", iso(FIRST_S), "--to", iso(FIRST_S + 7200), "--yes")
    home.record("sensor.e", "kWh", FIRST_S + 3 * 3600, [None, 8])
    caught_up(following)
    assert column(following.hours(), "energy_kwh") == [3, 4, 4]


def test_corrected_entities_replace_the_history(following, home):
    home.record("sensor.e", "kWh", FIRST_S, [1, 2, 3])
    home.record("sensor.water", "kWh", FIRST_S, [1, 0, 1])
    home.record("sensor.newer", "W", FIRST_S + 3600, [500, 700])
    for sources, kwh in (
        ({"e": "energy"}, [1, 2, 3]),
        ({"e": "energy", "water": "energy"}, [2, 2, 4]),
        ({"e": "energy"}, [1, 2, 3]),
        ({"e": "energy", "newer": "power"}, [1, 2, 3]),
        ({"newer": "power"}, [1, 0.5, 0.7]),
    ):
        entities = [{"entity": f"sensor.{name}", "signal": sources[name]} for name in sources]
        following.configure(*entities, home_assistant={"url": home.url})
        caught_up(following)
        assert column(following.hours(), "energy_kwh") == approx(kwh)
        assert caught_up(following) == []


def test_a_sensor_without_statistics_is_followed_all_the_same(following, home):
    home.set("sensor.e", 5, "kWh")
    (line,) = caught_up(following)
    assert "no history" in line
    assert "state_class" in line
