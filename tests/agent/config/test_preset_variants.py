"""Models and firmware that differ, and configurations and stores from before a preset grew."""

import json

import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.streams import configured_streams
from heatcast.core.errors import ConfigError
from heatcast.gateway.ingest import decode
from heatcast.readings import limits
from support import ROOT
from support.gateway import column

SHELLY = {"preset": "shelly-em", "topic": "hp"}


def streams_of(gateway):
    return configured_streams(gateway.config)["p1"]


def values(gateway, topic, payload):
    document = decode.parse_payload(json.dumps(payload).encode())
    read = [
        (s.signal, decode.read_value(s, document)) for s in streams_of(gateway) if s.topic == topic
    ]
    return {signal: value for signal, value in read if value is not None}


def clamps(hours, channels, base="hp"):
    """Each clamp counts 1 kWh an hour."""
    return [
        (after_s, f"{base}/emeter/{channel}/total", 5000 + after_s / 3.6)
        for after_s in range(3600 * hours.start, 3600 * hours.stop + 1, 300)
        for channel in channels
    ]


def test_the_names_that_the_release_stored_streams_under_remain(new_gateway):
    released = json.loads((ROOT / "tests/released/0.1.0/stream_names.json").read_text())
    for preset, names in released.items():
        streams = streams_of(new_gateway({"preset": preset, "topic": "hp"}))
        assert {stream.name for stream in streams} >= set(names)
        assert len({stream.name for stream in streams}) == len(streams)


@pytest.mark.parametrize("wrap", [lambda value: {"value": value}, lambda value: value])
def test_ebusds_status_with_named_keys(new_gateway, wrap):
    payload = {"temp": wrap(36.5), "temp_1": wrap(31), "temp_2": wrap(-2), "pumpstate": wrap("on")}
    found = values(new_gateway({"preset": "ebusd", "topic": "hp"}), "hp/hmu/Status01", payload)
    assert found == {"flow_temp": 36.5, "return_temp": 31, "outdoor_temp": -2}


@pytest.mark.parametrize(
    ("preset", "suffix", "payload", "signal"),
    [
        ("ebusd", "ctlv3/HwcStorageTemp", {"value": {"value": 47}}, "tank_temp"),
        ("ems-esp", "boiler_data", {"wwcurtemp": 47}, "tank_temp"),
        ("ems-esp", "boiler_data_ww", {"wwcurtemp": 47}, "tank_temp"),
        ("espaltherma", "ATTR", {"Outlet Water BUH Temp. (R2T)": 47}, "flow_temp"),
    ],
)
def test_other_names_of_temperatures(new_gateway, preset, suffix, payload, signal):
    gateway = new_gateway({"preset": preset, "topic": "hp"})
    assert values(gateway, f"hp/{suffix}", payload) == {signal: 47}


@pytest.mark.parametrize(("better", "kwh"), [({}, 2), ({"hpcurrpower": 1800}, 1.8)])
def test_ems_esps_whole_kwh_are_a_last_resort(new_gateway, better, kwh):
    messages = [
        (
            after_s,
            "hp/boiler_data",
            {"nrgconstotal": 900 + after_s // 1800} | (better if 0 < after_s < 7200 else {}),
        )
        for after_s in range(0, 7201, 120)
    ]
    hours = new_gateway({"preset": "ems-esp", "topic": "hp"}).replay(*messages)
    assert hours[1]["energy_kwh"] == approx(kwh, abs=0.01)


@pytest.mark.parametrize(
    ("topic", "bridge"),
    [
        ("zigbee2mqtt/cellar/hp", "zigbee2mqtt"),
        ("home/zigbee2mqtt/cellar/hp", "home/zigbee2mqtt"),
        ("z2m/cellar/hp", "z2m"),
    ],
)
def test_zigbee2mqtts_bridge_is_found_above_a_name_with_a_slash(new_gateway, topic, bridge):
    gateway = new_gateway({"preset": "zigbee2mqtt", "topic": topic})
    hours = gateway.replay(
        *((after_s, topic, {"power": 2000}) for after_s in (0, 300, 600)),
        (900, f"{bridge}/bridge/state", {"state": "offline"}),
        (3600, topic, {"power": 0}),
    )
    assert (hours[0]["energy_kwh"], hours[0]["coverage"]) == approx((0.5, 0.25))
    assert "home/bridge/state" not in streams_of(gateway)[0].availability_topics


def test_a_channel_that_does_not_exist_is_named(new_gateway):
    gateway = new_gateway({"preset": "tasmota", "topic": "hp", "channels": [2]})
    with pytest.raises(limits.Rejected, match=r"the device has \[0, 1\]"):
        values(gateway, "hp/SENSOR", {"ENERGY": {"Total": 5, "Power": [1, 2]}})
    with pytest.raises(ConfigError, match="channels: the preset emonhp has none"):
        streams_of(new_gateway({"preset": "emonhp", "topic": "hp", "channels": [0]}))


def test_a_tasmota_with_one_channel_keeps_its_counter(new_gateway):
    gateway = new_gateway({"preset": "tasmota", "topic": "hp", "channels": [0]})
    found = values(gateway, "hp/SENSOR", {"ENERGY": {"Total": 5, "Power": 1000}})
    assert found == {"counter": 5, "power": 1}


def test_hours_of_one_clamp_stay_when_all_three_begin_to_count(new_gateway):
    gateway = new_gateway(SHELLY | {"channels": [0]})
    gateway.replay(*clamps(range(2), [0, 1, 2])[:-3], (7200, "hp/emeter/0/total", 7000))
    gateway.configure(SHELLY)
    hours = gateway.replay(*clamps(range(2, 4), [0, 1, 2]))
    assert column(hours, "energy_kwh")[:4] == approx([1, 1, 3, 3])


def test_one_clamp_of_three_never_passes_for_the_whole_even_after_a_restart(new_gateway):
    gateway = new_gateway(SHELLY)
    gateway.replay(*clamps(range(1), [0, 1, 2]))
    gateway.replay(*clamps(range(1, 3), [0, 1])[2:])
    assert gateway.total_kwh() == approx(3)


def test_meters_of_both_sizes_add_up(new_gateway):
    gateway = new_gateway(SHELLY, SHELLY | {"topic": "heater"})
    messages = clamps(range(1), [0, 1, 2]) + clamps(range(1), [0, 1], "heater")
    assert gateway.replay(*sorted(messages))[0]["energy_kwh"] == approx(4)


def test_the_other_clamp_of_a_small_meter_is_neither_shown_nor_complained_of(new_gateway, caplog):
    gateway = new_gateway(SHELLY)
    gateway.replay(*clamps(range(1), [0, 1]), (3600, "hp/emeter/1/power", -2000))
    assert "emeter/1" not in gateway.cli("status", exit_code=None) + caplog.text


def test_a_meter_whose_clamps_are_shared_out_counts_each_once(new_gateway):
    gateway = new_gateway(SHELLY, SHELLY | {"channels": [1]})
    assert gateway.replay(*clamps(range(1), [0, 1, 2]))[0]["energy_kwh"] == approx(2)


def test_a_plain_source_for_what_the_preset_reads_too_counts_once(new_gateway):
    plain = {"signal": "power", "topic": "hp/hmu/PowerConsumptionHmu", "unit": "kW"}
    gateway = new_gateway({"preset": "ebusd", "topic": "hp"}, plain)
    hours = gateway.replay(*((after_s, plain["topic"], 2) for after_s in range(0, 3601, 60)))
    assert hours[0]["energy_kwh"] == approx(2)
    assert [s.preset for s in streams_of(gateway) if s.topic == plain["topic"]] == [None]
