import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatcast.config.variables import escape, expand
from support.gateway import POWER


def test_one_file_serves_any_gateway(new_gateway, monkeypatch):
    feeder = 'a"\nstate_dir = "${ID}'
    for name, text in {"ID": "house-7", "LAT": "52.2", "FEEDER": feeder, "HEATER": ""}.items():
        monkeypatch.setenv(name, text)
    keys = {"id": "${ID}", "latitude": "${LAT}", "feeder": "${FEEDER}", "heater_kw": "${HEATER:-}"}
    source = POWER | {"topic": "${ID}/${HEATER:-meter}/w"}
    (pump,) = new_gateway(source, pump=keys).config.pump
    assert (pump.id, pump.latitude, pump.feeder, pump.heater_kw) == ("house-7", 52.2, feeder, None)
    assert pump.source[0].topic == "house-7/meter/w"


@pytest.mark.parametrize("topic", ["$SYS/load", "homie/$state", "a$$b", "$HOME", "${1}", "${", "$"])
def test_any_other_dollar_stays(new_gateway, topic):
    assert new_gateway(POWER | {"topic": topic}).config.pump[0].source[0].topic == topic


def test_a_missing_variable_is_named_with_its_key(new_gateway, monkeypatch):
    monkeypatch.setenv("METER", "")
    output = new_gateway(POWER | {"topic": "${METER}/w"}).cli("export", exit_code=1)
    assert "pump[0].source[0].topic: the environment variable METER is not set" in output


@given(st.text("${}a:-"))
def test_escaped_text_comes_back(text):
    assert expand({"key": escape(text)}) == {"key": text}
