"""Against real Home Assistant core. `make test-home-assistant` runs it; `make test` does not."""

import json
import math
import re
import time

import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.schema import HomeAssistant
from heatcast.core.aggregates import hour_of
from heatcast.core.timestamps import iso
from heatcast.gateway.home_assistant import statistics
from heatcast.gateway.home_assistant.connection import connected
from support import eventually
from support.gateway import FORECAST_TOPIC
from support.home_assistant import MockHomeAssistant

HOURS = 400 * 24
FIRST_S = hour_of(time.time()) - HOURS * 3600
TIMES_S = range(FIRST_S, FIRST_S + HOURS * 3600, 3600)
TEMPS_C = [
    9 - 9 * math.cos(2 * math.pi * (s / 86400 - 15) / 365.25) + 3 * math.sin(s / 1e5)
    for s in TIMES_S
]
KWH = [round(0.2 + 0.09 * max(15 - temp_c, 0), 3) for temp_c in TEMPS_C]
ENERGY = {"entity": "sensor.heat_pump_energy", "signal": "energy"}
POWER = {"entity": "sensor.heat_pump_power", "signal": "power"}
OUTDOOR = {"entity": "sensor.outside", "signal": "outdoor_temp"}
SENSOR_UNITS = {
    "binary_sensor.heatcast_p1_uses_more_than_the_weather_explains": None,
    "sensor.heatcast_p1_health": None,
    "sensor.heatcast_p1_used_yesterday": "kWh",
    "sensor.heatcast_p1_used_this_month": "kWh",
    "sensor.heatcast_p1_next_24_hours": "kWh",
    "sensor.heatcast_p1_this_month": "kWh",
    "sensor.heatcast_p1_this_month_low": "kWh",
    "sensor.heatcast_p1_this_month_high": "kWh",
    "sensor.heatcast_p1_next_month": "kWh",
    "sensor.heatcast_p1_next_twelve_months": "kWh",
    "sensor.heatcast_p1_cost_so_far_this_month": "CHF",
    "sensor.heatcast_p1_cost_this_month": "CHF",
    "sensor.heatcast_p1_cost_next_twelve_months": "CHF",
}


@pytest.fixture(scope="module")
def home(core):
    """Over a year of statistics, in units that are not heatcast's."""
    core.record(ENERGY["entity"], "Wh", FIRST_S, [1000 * kwh for kwh in KWH])
    core.record(OUTDOOR["entity"], "°F", FIRST_S, [32 + 1.8 * temp_c for temp_c in TEMPS_C])
    core.set(ENERGY["entity"], 1000 * sum(KWH), "Wh")
    core.set(OUTDOOR["entity"], 41, "°F")
    core.set(POWER["entity"], 800, "W")
    return core


@pytest.fixture
def gateway_of(new_gateway, home):
    gateways = []

    def make(*sources, **keys):
        sections = {"broker": {"url": home.broker.url}, "home_assistant": home.section | keys}
        gateways.append(new_gateway(*sources, **sections))
        return gateways[-1]

    yield make
    for log in (home.log(), home.broker.log(), *(gateway.log() for gateway in gateways)):
        assert home.token_file.read_text() not in log


def assert_hours_equal_the_statistics(gateway):
    stored = {hour["time"]: hour for hour in gateway.hours()}
    hours = [stored[iso(time_s)] for time_s in TIMES_S]
    assert [hour["energy_kwh"] for hour in hours] == approx(KWH, abs=1e-3)
    assert [hour["outdoor_temp_c"] for hour in hours] == approx(TEMPS_C, abs=0.06)


def problems(gateway):
    status = json.loads(gateway.cli("status", "--json", exit_code=None))
    return {problem["code"] for problem in status["problems"]}


def test_a_first_forecast_from_a_year_and_its_sensors(gateway_of, home):
    gateway = gateway_of(ENERGY, OUTDOOR, discovery=True, price_per_kwh=0.3, currency="CHF")
    gateway.start()
    first = home.broker.wait_for(FORECAST_TOPIC)
    assert (first["sequence"], first["basis"]["rests_on"]) == (1, "all_seasons")
    assert_hours_equal_the_statistics(gateway)

    # A month has no use yet in its first hour.
    valued = [entity for entity in SENSOR_UNITS if not re.search("used_this|so_far", entity)]

    def sensors():
        found = {each["entity_id"]: each for each in home.rest("states")}
        states = [found.get(entity, {}).get("state", "unknown") for entity in valued]
        return not {"unknown", "unavailable"} & {*states} and found

    found = eventually(sensors)
    units = {entity: found[entity]["attributes"].get("unit_of_measurement") for entity in found}
    assert {entity: units[entity] for entity in units if "heatcast" in entity} == SENSOR_UNITS
    year_kwh = float(found["sensor.heatcast_p1_next_twelve_months"]["state"])
    assert year_kwh == approx(sum(KWH[-365 * 24 :]), rel=0.25)
    cost = float(found["sensor.heatcast_p1_cost_next_twelve_months"]["state"])
    assert cost == approx(0.3 * year_kwh, abs=1)
    gateway.stop()
    assert "WARNING" not in gateway.log()
    complaints = ("WARNING:homeassistant.components.mqtt", "WARNING:homeassistant.components.sen")
    assert not [line for line in home.log().splitlines() if line.startswith(("ERROR", *complaints))]


def test_import_lists_the_sensors_and_reads_them(gateway_of, home):
    gateway = gateway_of(ENERGY)
    command = "import", "--home-assistant", home.url
    columns = "--column sensor.heat_pump_energy=energy", "--column sensor.outside=outdoor_temp"
    listed = gateway.cli(*command)
    assert all(column in listed for column in columns)
    gateway.cli(*command, *" ".join(columns).split())
    assert_hours_equal_the_statistics(gateway)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ("sensor.heatpump_energy=energy", "did you mean sensor.heat_pump_energy?"),
        ("sensor.heat_pump_power=power", "has no long-term statistics"),
        ("sensor.outside=energy", "is a measurement in °F"),
    ],
)
def test_import_names_a_sensor_that_will_not_do(gateway_of, home, column, cause):
    command = "import", "--home-assistant", home.url, "--column", column
    assert cause in gateway_of(ENERGY).cli(*command, exit_code=1)


def test_a_wrong_token(gateway_of, home, tmp_path):
    (tmp_path / "token").write_text(wrong := "not-the-token-but-secret-too")
    gateway = gateway_of(ENERGY, token_file=str(tmp_path / "token"))
    assert "refused the token" in gateway.cli("import", "--home-assistant", home.url, exit_code=1)
    gateway.start()
    eventually(lambda: "home_assistant_down" in problems(gateway))
    gateway.stop()
    assert "refused the token" in gateway.log()
    assert wrong not in gateway.log()


def test_the_daemon_names_an_unknown_entity_and_one_without_statistics(gateway_of):
    gateway = gateway_of(POWER, OUTDOOR | {"entity": "sensor.outsid"})
    gateway.start()
    eventually(lambda: "entity_unusable" in problems(gateway))
    eventually(lambda: "did you mean sensor.outside?" in gateway.log())
    gateway.stop()
    assert "sensor.heat_pump_power has no long-term statistics" in gateway.log()


def test_the_mock_answers_as_the_real_one_does(home):
    mock = MockHomeAssistant(token=home.token_file.read_text()).start()
    recorded = {
        "sensor.gap_wh": ("Wh", [500, 250, None, None, 3000, 0]),
        "sensor.gap_w": ("W", [500, None, 250]),
        "sensor.gap_f": ("°F", [41, None, 50]),
    }
    answers = []
    for server in (home, mock):
        for entity, (unit, values) in recorded.items():
            server.record(entity, unit, FIRST_S, values)
        with connected(HomeAssistant(url=server.url, token_file=str(home.token_file))) as link:
            known, config = statistics.catalogue(link), link.call("get_config")
            rows = statistics.hourly_rows(link, [*recorded], FIRST_S + 3600, FIRST_S + 86400)
        figures = [(r.start, r.mean, r.sum, r.change) for each in rows.values() for r in each]
        answers.append(([known[e] for e in recorded], {k: config[k] for k in mock.config}, figures))
    mock.stop()
    assert answers[0][:2] == answers[1][:2]
    assert answers[0][2] == [approx(row) for row in answers[1][2]]


def test_live_states_are_followed_through_a_restart(gateway_of, home):
    gateway = gateway_of(POWER)

    def shows(text):
        return eventually(lambda: text in gateway.cli("status", exit_code=None), 90)

    gateway.start()
    shows("0.8 kW")
    home.stop()
    eventually(lambda: "home_assistant_down" in problems(gateway))
    home.start()
    home.set(POWER["entity"], 1.5, "kW")
    shows("1.5 kW")
    codes = {"home_assistant_down", "entity_unusable", "statistics_failed"}
    eventually(lambda: not problems(gateway) & codes)
    gateway.stop()
    assert gateway.log().count("WARNING no connection to Home Assistant") == 1
    assert "Traceback" not in gateway.log()
