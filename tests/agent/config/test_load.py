import pytest

from heatcast.config.load import load_config
from heatcast.core.errors import ConfigError
from support.gateway import ENERGY, POWER, PUMP, toml_section


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"pump": {"latitude": 95}},
            "pump[0].latitude: must be `float` <= 90.0 (in pump 'p1')",
        ),
        ({"pump": {"latitude": "47,4"}}, "pump[0].latitude: must be `float`, got `str`"),
        (
            {"pump": {"lattitude": 1}},
            "pump[0].lattitude: is not a known key; did you mean latitude?",
        ),
        ({"pump": {"timezone": "Warsaw"}}, 'pump[0].timezone: must be a name like "Europe/Warsaw"'),
        (
            {"pump": {"pump_type": "water"}},
            "pump[0].pump_type: must be 'air' or 'ground', not 'water'",
        ),
        ({"pump": {"id": "a/#"}}, "pump[0].id: must be 1 to 64 letters"),
        ({"pump": {"climate": "gone.csv"}}, "pump[0].climate: there is no file"),
        ({"forecast": {"every": "often"}}, "forecast.every: must be 1s or more"),
        ({"broker": {"url": "http://x"}}, "broker.url: must look like"),
        ({"broker": {"url": "mqtt://x:port"}}, "broker.url: must look like"),
        ({"uplink": {}}, "uplink.url: is required"),
        ({"uplink": {"url": "mqtt://grid.example", "username": "u"}}, "would travel unencrypted"),
        ({"pump": {"metre": {}}}, "pump[0].metre: is not a known key; did you mean meter?"),
        ({"top": "colour = 1"}, "colour: is not a known key; the keys here are state_dir, "),
        ({"pump": {"meter": "x"}}, "pump[0].meter: must be `object | null`, got `str`"),
        ({"top": "state_dir = "}, "is not valid TOML"),
    ],
)
def test_a_mistake_names_the_key_and_the_rule(new_gateway, options, message):
    assert message in new_gateway(POWER, **options).cli("export", exit_code=1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"signal": "power", "topic": "x"}, "unit: power needs a unit of W or kW"),
        (POWER | {"unit": "kWh"}, "unit: power needs a unit of W or kW, not 'kWh'"),
        (POWER | {"topic": "a/+"}, "topic: must be one MQTT topic"),
        (POWER | {"signal": "pwoer"}, "signal: 'pwoer' is too like 'power'"),
        (POWER | {"signal": "energy", "unit": "Wh"}, "interval: is required"),
        ({"topic": "x"}, "signal: is required"),
        ({"topic": "x", "preset": "nope"}, "preset: must be one of"),
        (ENERGY, "topic: repeats an earlier source"),
    ],
)
def test_a_mistake_in_a_source(new_gateway, source, message):
    assert f"pump[0].source[1].{message}" in new_gateway(ENERGY, source).cli("export", exit_code=1)


def test_a_password_in_a_url_is_refused_and_not_repeated(new_gateway):
    output = new_gateway(broker={"url": "mqtt://me:hunter2@host"}).cli("export", exit_code=1)
    assert "broker.url: must hold no login" in output
    assert "hunter2" not in output


def test_hundreds_of_pumps_need_unique_ids(tmp_path):
    path = tmp_path / "many.toml"
    pumps = [toml_section("[[pump]]", PUMP | {"id": f"p{number}"}) for number in range(600)]
    path.write_text("".join(pumps))
    assert len(load_config(path).pump) == 600
    path.write_text("".join([*pumps, pumps[7]]))
    with pytest.raises(ConfigError, match=r"pump\[600\].id: 'p7' is used twice"):
        load_config(path)


def test_a_slip_in_the_virtual_meter_is_named_by_its_key(new_gateway):
    output = new_gateway(POWER, meter={"model": "m", "scale": 2}).cli("export", exit_code=1)
    assert "pump[0].meter.scale: is not a known key; did you mean scale_kw?" in output


@pytest.mark.parametrize("feeder", ["Süd 3", "Trafo №4"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf_8_arrives_whole_and_paths_start_at_the_file(tmp_path, encoding, feeder):
    text = toml_section("[[pump]]", PUMP | {"timezone": "europe/zurich"}) + f'feeder = "{feeder}"\n'
    (tmp_path / "c.toml").write_text(text, encoding, newline="\r\n")
    config = load_config(tmp_path / "c.toml")
    assert (config.pump[0].feeder, config.pump[0].timezone) == (feeder, "Europe/Zurich")
    assert config.state_dir == str(tmp_path / "state")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_cure(tmp_path, encoding):
    (tmp_path / "c.toml").write_text(toml_section("[[pump]]", PUMP) + 'feeder = "Süd"', encoding)
    with pytest.raises(ConfigError, match="is not UTF-8; save it again with the encoding UTF-8"):
        load_config(tmp_path / "c.toml")
