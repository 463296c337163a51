"""The add-on's entry point, against a mock Supervisor and a real broker."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from unittest import mock

import pytest
import yaml

from heatcast import __version__
from heatcast.config.credentials import password
from heatcast.config.preset_files import load_presets
from heatcast.core.aggregates import hour_of
from heatcast.core.errors import ConfigError
from heatcast.gateway.addon import pump_id
from heatcast.gateway.addon.options import Options, gateway_config, provided_broker, read_options
from heatcast.gateway.addon.supervisor import TOKEN_VARIABLE, BrokerLogin, Home, core_settings
from heatcast.gateway.store import pumps
from heatcast.gateway.store.database import Database
from support import ROOT, eventually
from support.home_assistant import TOKEN, MockSupervisor

MANIFEST = yaml.safe_load((ROOT / "config.yaml").read_text())
PASSWORD = "the broker's secret"
ENERGY = {"energy_entities": ["sensor.heating", "sensor.water"]}


class Addon:
    def __init__(self, folder, supervisor):
        self.folder, self.supervisor, self.process = folder, supervisor, None
        self.data = folder / "data"
        self.data.mkdir()

    def start(self, token=TOKEN, **options):
        (self.data / "options.json").write_text(json.dumps(MANIFEST["options"] | options))
        (self.data / "options.json").chmod(0o600)
        arguments = "--supervisor", self.supervisor.url, "--data", self.data, "--ssl", self.folder
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "heatcast.gateway.addon", *arguments],
                env=os.environ | {TOKEN_VARIABLE: token},
                stdout=log,
                stderr=log,
            )

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log()

    def log(self):
        return (self.folder / "log").read_text()

    def says(self, text):
        eventually(lambda: self.process.poll() is not None or text in self.log())
        assert text in self.log()


@pytest.fixture
def addon(tmp_path):
    found = Addon(tmp_path, MockSupervisor().start())
    yield found
    found.process.kill()
    found.process.wait()
    found.supervisor.stop()


def test_from_a_boot_to_a_forecast_and_on_through_a_backup_and_a_new_id(addon, new_broker):
    broker = new_broker(start=False)
    logins = broker.folder / "logins"
    subprocess.run(["mosquitto_passwd", "-b", "-c", logins, "addons", PASSWORD], check=True)
    broker.configure(f"password_file {logins}")
    broker.client_options = ["-u", "addons", "-P", PASSWORD]
    broker.start()
    supervisor = addon.supervisor
    for entity, kwh in (("sensor.heating", [1, 1.5]), ("sensor.water", [0.5, 0.25])):
        supervisor.record(entity, "kWh", hour_of(time.time()) - 60 * 86400, kwh * 12 * 60)
        supervisor.set(entity, 5000, "kWh")

    supervisor.core_is_up, supervisor.config["state"] = False, "STARTING"
    addon.start(**ENERGY, feeder="F7")
    addon.says("waiting: no connection to Home Assistant")
    addon.says("it is starting, or has been stopped")
    supervisor.core_is_up = True
    addon.says("waiting: Home Assistant is still starting")
    supervisor.config["state"] = "RUNNING"
    addon.says("Install and start the add-on Mosquitto broker")
    login = {"username": "addons", "password": PASSWORD}
    supervisor.mqtt = {"host": "127.0.0.1", "port": broker.port, "ssl": False, **login}
    first = broker.wait_for("heatcast/v1/+/forecast")
    old_id = first["pump_id"]
    assert (old_id, first["feeder"]) == (pump_id.default_id(addon.data), "F7")
    assert (first["sequence"], first["history_days"] >= 45) == (1, True)
    broker.wait_for(f"homeassistant/sensor/heatcast_{old_id}/this_month/config")
    addon.stop()
    assert "near 47.4, 8.6 in Europe/Zurich" in addon.log()
    assert "WARNING" not in addon.log()
    files = [path for path in addon.data.rglob("*") if path.is_file()]
    assert not [path for path in files if path.stat().st_mode & 0o077]
    written = addon.log().encode() + b"".join(path.read_bytes() for path in files)
    assert TOKEN.encode() not in written
    assert PASSWORD.encode() not in written

    addon.data = shutil.copytree(addon.data, addon.folder / "restored")
    supervisor.statistics.clear()  # so that the history can only come from the backup
    supervisor.mqtt = None
    own = {"broker_url": broker.url, "broker_username": "addons", "broker_password": PASSWORD}
    addon.start(**ENERGY, **own, pump_id="house-7")
    second = broker.wait_for("heatcast/v1/house-7/forecast")
    assert (second["gateway_id"], second["history_days"] >= 45) == (first["gateway_id"], True)
    eventually(lambda: not broker.retained(f"heatcast/v1/{old_id}/forecast"))
    addon.stop()
    with Database(addon.data / "state") as database:
        assert pumps.with_history(database) == ["house-7"]
        ((kwh,),) = database.query("SELECT energy_kwh FROM hour ORDER BY start_s LIMIT 1")
    assert kwh == pytest.approx(1.5)
    assert pump_id.default_id(addon.data) == old_id != pump_id.default_id(addon.folder)


def test_without_a_sensor_the_log_lists_the_likely_ones(addon):
    for entity in ("sensor.fridge", "sensor.heat_pump", "utility:bill"):
        addon.supervisor.record(entity, "kWh", 0, [1])
    addon.supervisor.record("sensor.outside", "°C", 0, [1])
    addon.start(energy_entities=[" "], preset_topic="")
    assert addon.process.wait(60) == 0
    assert addon.log().splitlines()[1:] == [
        *("For energy_entities:", "  sensor.heat_pump", "  sensor.fridge"),
        *("For power_entities:", "  (none found)", "For outdoor_entity:", "  sensor.outside"),
    ]


def test_it_can_be_stopped_while_it_waits(addon):
    addon.supervisor.core_is_up = False
    addon.start(**ENERGY)
    addon.says("waiting")
    addon.stop()


def test_a_refused_token_is_one_line(addon):
    addon.start("another-secret", **ENERGY)
    assert addon.process.wait(60) == 1
    (line,) = addon.log().splitlines()
    assert "the Supervisor refused" in line
    assert "secret" not in line


@pytest.fixture
def configure(tmp_path):
    def config_of(elevation=None, **options):
        home = Home(52.2, 21.0, "Europe/Warsaw", "PLN", "RUNNING", elevation)
        broker, core = provided_broker(BrokerLogin("127.0.0.1", 1)), core_settings("http://[::1]:1")
        return gateway_config(Options(**options), home, broker, core, "ha-1", tmp_path, tmp_path)

    with mock.patch.dict(os.environ):
        yield config_of


def test_by_default_nothing_leaves_the_house(configure):
    config = configure(**MANIFEST["options"] | ENERGY)
    assert (config.uplink, config.weather, config.updates) == (None, None, None)


def test_the_height_is_home_assistants_unless_that_was_never_set(configure):
    found = [configure(each, **ENERGY).pump[0].elevation_m for each in (812, -4, 0, None, 99999)]
    assert found == [812, -4, None, None, None]


def test_the_options_reach_the_configuration(configure):
    config = configure(
        preset="shelly-em",
        preset_topic=" shellies/em ",
        preset_channels=[1],
        outdoor_entity="Weather.Home",
        price_per_kwh=1.1,
        weather_provider="met-norway",
        weather_contact="me@example.org",
        uplink_url="mqtts://127.0.0.1:1",
        uplink_username="house-7",
        uplink_password=" secret ",
    )
    outdoor, meter = config.pump[0].source
    assert (outdoor.entity, meter.topic, meter.channels) == ("weather.home", "shellies/em", [1])
    assert (config.home_assistant.price_per_kwh, config.home_assistant.currency) == (1.1, "PLN")
    assert (config.weather.provider, config.weather.contact) == ("met-norway", "me@example.org")
    assert (config.uplink.username, password(config.uplink)) == ("house-7", " secret ")


TLS = {"uplink_url": "mqtts://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"power_entities": ["Heat pump"]}, "power_entities: must look like"),
        ({"power_entities": ["sensor.p", "Sensor.P"]}, "power_entities: an entity is given twice"),
        ({"preset": "tasmota"}, "preset and preset_topic: give both"),
        ({"preset": "tasmota", "preset_topic": "tele/#"}, "preset_topic: must be one MQTT topic"),
        ({"preset": "emonhp", "preset_topic": "t", "preset_channels": [1]}, "channels: "),
        ({"pump_id": "my house"}, "pump_id: must be"),
        ({"weather_provider": "met-norway"}, "weather_contact: MET Norway requires"),
        ({"uplink_password": "secret"}, "uplink_url: is required"),
        ({"uplink_url": "mqtts://me:secret@127.0.0.1"}, "uplink_url: must hold no login"),
        ({"uplink_url": "mqtt://127.0.0.1:1", "uplink_username": "me"}, "uplink_url: the login"),
        (TLS | {"uplink_ca_file": "absent.pem"}, "uplink_ca_file: there is no file"),
        (TLS | {"uplink_ca_file": "text.pem"}, "uplink_ca_file: cannot be loaded"),
    ],
)
def test_a_mistake_names_its_option(configure, tmp_path, options, cause):
    (tmp_path / "text.pem").write_text("no certificate")
    with pytest.raises(ConfigError, match=f"^{cause}") as raised:
        configure(**ENERGY | options)
    assert "secret" not in str(raised.value)


def test_the_manifest_agrees_with_the_code_and_the_manual():
    schema = MANIFEST["schema"]
    assert MANIFEST["version"] == __version__
    assert {*schema} == {*Options.__struct_fields__}
    assert schema["preset"] == f"list({'|'.join(sorted(load_presets()))})?"
    assert {key for key in schema if "?" not in str(schema[key])} <= {*MANIFEST["options"]}
    manual = (ROOT / "docs/gateway/home-assistant.md").read_text()
    assert not [key for key in schema if f"`{key}`" not in manual]


def test_the_store_has_words_for_every_option_and_an_icon():
    words = yaml.safe_load((ROOT / "translations/en.yaml").read_text())["configuration"]
    assert {key: [*each] for key, each in words.items()} == {
        key: ["name", "description"] for key in MANIFEST["schema"]
    }
    assert (ROOT / "icon.png").read_bytes()[16:24] == 2 * (128).to_bytes(4)


@pytest.mark.parametrize("channels", [["0", "1"], [0, 1]])
def test_channels_are_texts_in_the_form_and_may_be_stored_as_numbers(tmp_path, channels):
    (rule,) = MANIFEST["schema"]["preset_channels"]
    assert all(re.match(re.fullmatch(r"match\((.*)\)\?", rule)[1], str(n)) for n in channels)
    (path := tmp_path / "options.json").write_text(json.dumps({"preset_channels": channels}))
    assert read_options(path).preset_channels == [0, 1]
