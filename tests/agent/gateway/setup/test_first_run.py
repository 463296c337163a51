import json
import threading
import time

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from heatcast.cli.main import main
from heatcast.forecast.weather.climate import built_in_climate
from support import eventually
from support.gateway import FORECAST_TOPIC, OUTDOOR, POWER

PLACE = ["--pump", "p1", "--latitude", 47.4, "--longitude", 8.6, "--timezone", "Europe/Zurich"]
TRAFFIC = {
    "panasonic_heat_pump/main/Heat_Power_Consumption": "800",
    "panasonic_heat_pump/main/Outside_Temp": "-3",
    "shellies/shellyem-A1/emeter/0/power": "986.5",
    "shellies/shellyem-A1/emeter/0/total": "804512.3",
    "zigbee2mqtt/lamp": '{"state": "ON"}',
}


@pytest.fixture
def busy_broker(broker):
    stop = threading.Event()

    def chatter():
        while not stop.wait(0.3):
            for topic, payload in TRAFFIC.items():
                broker.publish(topic, payload, qos=0)

    thread = threading.Thread(target=chatter)
    thread.start()
    yield broker
    stop.set()
    thread.join()


def test_from_init_to_a_published_forecast(busy_broker, new_gateway):
    gateway = new_gateway()
    assert "--force" in gateway.cli("init", *PLACE, exit_code=1)
    gateway.cli("init", *PLACE, "--force", "--broker", busy_broker.url, "--seconds", 3)
    assert [source.preset for source in gateway.config.pump[0].source] == ["heishamon", "shelly-em"]
    checked = gateway.cli("check")
    assert "0.986 kW" in checked or "0.987 kW" in checked
    assert "-3 °C" in checked
    assert "not running" in gateway.cli("status", exit_code=2)

    gateway.start()
    busy_broker.wait_for(FORECAST_TOPIC, lambda found: found["status"] == "live")
    status = json.loads(gateway.cli("status", "--json"))
    assert (status["level"], status["running"]) == ("ok", True)
    assert [s["signal"] for s in status["pumps"][0]["signals"]] == [
        "power",
        "counter",
        "power",
        "outdoor_temp",
    ]


def test_init_does_not_guess_between_meters(broker, new_gateway):
    for name in ("fridge", "pump"):
        broker.publish(f"tele/{name}/SENSOR", {"ENERGY": {"Total": 1, "Power": 50}}, retain=True)
    gateway = new_gateway()
    assert "not clear" in gateway.cli(
        "init", *PLACE, "--force", "--broker", broker.url, "--seconds", 1
    )
    assert gateway.config.pump[0].source == []
    assert '# topic = "tele/pump"' in gateway.config_path.read_text()


def test_init_with_flags_alone_keeps_text_as_text(new_gateway):
    gateway, feeder = new_gateway(), 'a"\nstate_dir = "/'
    assert "give --id, --latitude" in gateway.cli("init", "--force", exit_code=1)
    flags = "--source", "tasmota=tele/hp", "--feeder", feeder, "--elevation-m", 0
    gateway.cli("init", *PLACE, "--force", *flags)
    pump = gateway.config.pump[0]
    assert (pump.feeder, pump.source[0].topic, pump.elevation_m) == (feeder, "tele/hp", 0)


def test_init_takes_the_uplinks_login_an_update_key_and_your_own_preset(broker, new_gateway):
    gateway, key = new_gateway(), "A" * 43 + "="
    (presets := gateway.folder / "presets").mkdir()
    (presets / "acme.toml").write_text(
        'title = "Acme"\nhold = "5m"\n[[signal]]\nsignal = "power"\nsuffix = "/watts"\nunit = "W"'
    )
    (password := gateway.folder / "password").write_text("secret")
    broker.publish("cellar/watts", "800", retain=True)
    broker.publish("odd/\u202e", {"id": "a", "on": True, "L": [{"Power": "1.5"}]}, retain=True)
    broker.publish("attic/temp", "4", retain=True)
    login = ["--uplink-username", "${me}", "--uplink-password-file", password]
    words = ["init", *PLACE, "--force", "--broker", broker.url, "--seconds", 1, *login]
    assert "give --uplink URL" in gateway.cli(*words, exit_code=1)
    assert "unencrypted" in gateway.cli(*words, "--uplink", "mqtt://grid.invalid", exit_code=1)
    words += ["--uplink", "mqtts://grid.invalid", "--update-key", key, "--presets-dir", presets]
    assert "--topic must be" in gateway.cli(*words, "--topic", "a#", exit_code=1)
    listed = [line.split() for line in gateway.cli(*words).splitlines() if line.startswith('"')]
    assert listed == [['"odd/\\u202e"', '["L",', "0,", '"Power"]', "1.5"], ['"attic/temp"', "4"]]
    config = gateway.config
    assert (config.uplink.username, config.uplink.password_file) == ("${me}", str(password))
    assert (config.pump[0].source[0].preset, key in config.updates.public_key) == ("acme", True)


def test_check_names_what_is_wrong_and_the_cure(broker, new_gateway):
    broker.publish("w", "-1500", retain=True)
    broker.publish("out", {"temperature": 4}, retain=True)
    sources = (POWER, OUTDOOR, {"signal": "flow_temp", "topic": "typo"})
    gateway = new_gateway(
        *sources, broker={"url": broker.url}, uplink={"url": "mqtt://127.0.0.1:1"}
    )
    output = gateway.cli("check", "--seconds", 1, exit_code=1)
    for part in (
        "scale = -1",
        "its keys are ['temperature']",
        "typo: Check the topic",
        "Connection refused",
    ):
        assert part in output


def test_home_assistant_discovery_stays_on_the_local_broker(new_broker, new_gateway):
    local, operator = new_broker(), new_broker()
    gateway = new_gateway(
        POWER,
        broker={"url": local.url},
        uplink={"url": operator.url},
        home_assistant={"discovery": True},
    )
    gateway.start()
    sensor = local.wait_for("homeassistant/sensor/heatcast_p1/next_month/config")
    assert (sensor["device_class"], "state_class" in sensor) == ("energy", False)
    state = local.wait_for(sensor["state_topic"], lambda found: found["next_month"])
    assert (
        state["next_month"] == operator.wait_for(FORECAST_TOPIC)["months"][1]["energy_kwh"]["mean"]
    )
    assert state["health"] == "warning"  # nothing is coming in
    assert operator.retained("homeassistant/#") is None


def test_an_outlook_from_a_file_reaches_the_forecast(broker, new_gateway):
    gateway = new_gateway(pump={"outlook_topic": "weather/here"}, broker={"url": broker.url})
    days = int(time.time()) // 86400 + np.arange(-1, 14)
    cold_c = built_in_climate(47.4, 8.6).normal_c(days) - 15
    pd.DataFrame({"date": days.astype("datetime64[D]"), "outdoor_temp_c": cold_c}).to_csv(
        gateway.folder / "outlook.csv", index=False
    )
    before = gateway.forecast()
    gateway.cli("outlook", gateway.folder / "outlook.csv")
    gateway.start()
    eventually(lambda: gateway.forecast()["basis"]["outlook_days"] >= 13)
    cold_kwh, plain_kwh = (
        sum(m["energy_kwh"]["mean"] for m in f["months"][:2]) for f in (gateway.forecast(), before)
    )
    assert cold_kwh > 1.1 * plain_kwh
    for other_s in (time.time() - 7200, time.time() + 5 * 86400):  # before its issue, and stale
        assert gateway.forecast(str(int(other_s)))["basis"]["outlook_days"] == 0


def test_init_asks_for_the_phases_of_a_daikin(new_gateway, monkeypatch):
    gateway = new_gateway()
    words = ["init", *PLACE, "--force", "--source", "espaltherma=hp"]
    assert "--phases 3" in gateway.cli(*words)
    gateway.cli(*words, "--phases", 3)
    assert gateway.config.pump[0].source[0].scale == 3

    monkeypatch.setattr("heatcast.cli.gateway.init._in_terminal", lambda: True)
    typed = CliRunner().invoke(main, [*map(str, words), "--config", gateway.config_path], "3\n")
    assert "How many phases" in typed.output
    reading = {"INV primary current (A)": 2, "BUH Step1": "ON"}
    hours = gateway.replay(*((after_s, "hp/ATTR", reading) for after_s in range(0, 3601, 120)))
    assert hours[0]["energy_kwh"] == pytest.approx(3 * 2 * 0.23 + 3)


def test_init_counts_the_clamps_of_a_shelly_with_its_own_prefix(broker, new_gateway):
    for channel in range(3):
        broker.publish(f"cellar/emeter/{channel}/power", "400", retain=True)
    gateway = new_gateway()
    gateway.cli("init", *PLACE, "--force", "--broker", broker.url, "--seconds", 1)
    assert gateway.config.pump[0].source[0].channels == [0, 1, 2]
