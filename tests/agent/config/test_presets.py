"""An hour of each device, in the shapes that its own source or documentation gives."""

import json

import pytest
from pytest import approx  # noqa: PT013

from heatcast.config.preset_files import load_presets
from heatcast.gateway.setup.recognise import Recogniser
from support import T0


def an_hour(every_s, publish):
    """1.2 kW for half an hour, then 2.4 kW: 1.8 kWh. Outside, -2 °C and then -4 °C."""
    messages = []
    for after_s in range(0, 3601, every_s):
        late = after_s >= 1800
        kwh = 5000 + (1.2 * after_s + 1.2 * max(after_s - 1800, 0)) / 3600
        found = publish(2400 if late else 1200, kwh, -4 if late else -2, T0 + after_s)
        messages += [(after_s, topic, payload) for topic, payload in found.items()]
    return messages


def heishamon(watts, kwh, temp_c, time_s):
    return {
        "hp/main/Heat_Power_Consumption": watts - 200,
        "hp/main/DHW_Power_Consumption": 200,
        "hp/main/Cool_Power_Consumption": -200,
        "hp/main/Heat_Power_Production": 4 * watts,
        "hp/main/Outside_Temp": temp_c,
    }


def heishamon_k_series(watts, *rest):
    extra = {
        f"hp/extra/{n}_Power_Consumption_Extra": w
        for n, w in (("Heat", watts), ("DHW", 0), ("Cool", -1))
    }
    return heishamon(1000, *rest) | extra


def heishamon_3_2(*values):
    return {topic.removesuffix("_Extra"): v for topic, v in heishamon_k_series(*values).items()}


def ems_esp(watts, kwh, temp_c, time_s):
    values = {"outdoortemp": temp_c, "hpcurrpower": watts - 300, "metertotal": round(kwh, 2)}
    return {"hp/boiler_data": values | {"nrgtotal": 4 * kwh, "dhw": {"curtemp": 47.5}}}


def ems_esp_fahrenheit(watts, kwh, temp_c, time_s):
    return ems_esp(watts, kwh, temp_c * 1.8 + 32, time_s)


def ebusd(wrap):
    return lambda watts, kwh, temp_c, time_s: {
        "hp/hmu/CurrentConsumedPower": wrap(watts / 1000),
        "hp/broadcast/outsidetemp": wrap(temp_c),
        "hp/hmu/Status01": "36.5;31.0;-;-;-;on",
    }


def ebusd_circuit(outdoor_message):
    return lambda watts, kwh, temp_c, time_s: {
        "hp/hmu/PowerConsumptionHmu": {"value": {"value": watts / 1000}},
        f"hp/{outdoor_message}": {"value": {"value": temp_c}},
    }


def espaltherma_false_voltage(volts):
    return lambda watts, kwh, temp_c, time_s: {
        "hp/ATTR": {
            "INV primary current (A)": watts / 230,
            "Voltage (N-phase) (V)": volts,
            "Outdoor air temp.": temp_c,
        }
    }


def espaltherma(watts, kwh, temp_c, time_s):
    values = {
        "INV primary current (A)": watts / 240,
        "Voltage (N-phase) (V)": 240,
        "BUH Step1": "OFF",
    }
    return {"hp/ATTR": values | {"R1T-Outdoor air temp.": temp_c, "Inlet water temp.(R4T)": "---"}}


def espaltherma_table_with_heater(watts, kwh, temp_c, time_s):
    values = {"INV primary current (A)": 1200 / 230, "BUH Step1": "ON" if watts > 1200 else "OFF"}
    return {"hp/ATTR": [values | {"Outdoor air temp.(R1T)": str(temp_c)}]}


def emonhp(watts, kwh, temp_c, time_s):
    return {
        "hp/electric_Power": watts,
        "hp/electric_Energy": round(kwh, 3),
        "hp/heatmeter_FlowT": 35,
    }


def shelly_em(watts, kwh, temp_c, time_s):
    return {
        "hp/emeter/0/power": watts,
        "hp/emeter/0/total": 1000 * kwh,
        "hp/emeter/1/total": 7000 * kwh,
    }


def shelly_3em_own_prefix(*values):
    return {t.replace("shellies/shellyem3-AB", "hp"): v for t, v in shelly_3em(*values).items()}


def shelly_pro_3em_monophase(prefix):
    return lambda watts, kwh, temp_c, time_s: {
        f"{prefix}/status/{component}:{n}": {"id": n, key: value * share}
        for n, share in enumerate((0.5, 0.3, 0.2))
        for component, key, value in (
            ("em1", "act_power", watts),
            ("em1data", "total_act_energy", 1000 * kwh),
        )
    }


def shelly_3em(watts, kwh, temp_c, time_s):
    return {
        f"shellies/shellyem3-AB/emeter/{n}/total": 1000 * kwh * s
        for n, s in enumerate((0.5, 0.3, 0.2))
    }


def shelly_pro_em(watts, kwh, temp_c, time_s):
    total = {"id": 0, "total_act_energy": 1000 * kwh, "total_act_ret_energy": 0.0}
    return {
        "hp/status/em1:0": {"id": 0, "act_power": watts},
        "hp/status/em1data:0": total,
        "hp/events/rpc": {"method": "NotifyStatus", "params": {"ts": time_s, "em1data:0": total}},
    }


def shelly_pro_3em_events(watts, kwh, temp_c, time_s):
    part = {"em:0": {"total_act_power": watts}} if time_s % 60 == 0 else {"wifi": {"rssi": -60}}
    return {"hp/events/rpc": {"method": "NotifyStatus", "params": {"ts": time_s, **part}}}


def tasmota(watts, kwh, temp_c, time_s):
    energy = {"Total": round(kwh, 3), "Today": 6.1, "Period": 104, "Power": [watts / 2, watts / 2]}
    return {"tele/hp/SENSOR": {"Time": "1970-01-01T10:00:00", "ENERGY": energy}}


def tasmota_channels(split_total):
    return lambda watts, kwh, temp_c, time_s: {
        "tele/hp/SENSOR": {
            "ENERGY": {
                "Total": [3 * kwh, kwh] if split_total else 4 * kwh,
                "Power": [3 * watts, watts],
            }
        }
    }


def zigbee2mqtt_in_a_room(*values):
    return {"zigbee2mqtt/cellar/hp": zigbee2mqtt(*values)["zigbee2mqtt/hp"]}


def zigbee2mqtt(watts, kwh, temp_c, time_s):
    return {"zigbee2mqtt/hp": {"power": watts, "energy": round(kwh, 2), "last_seen": 1000 * time_s}}


DEVICES = [
    ({"preset": "heishamon"}, 300, heishamon, -3),
    ({"preset": "heishamon"}, 300, heishamon_k_series, -3),
    ({"preset": "ems-esp"}, 10, ems_esp, -3),
    ({"preset": "ems-esp", "unit": "F"}, 10, ems_esp_fahrenheit, -3),
    ({"preset": "ebusd"}, 120, ebusd(str), -3),
    ({"preset": "ebusd"}, 120, ebusd(lambda v: {"value": {"value": v}}), -3),
    ({"preset": "ebusd"}, 120, ebusd(lambda v: {"0": {"name": "temp", "value": v}}), -3),
    ({"preset": "ebusd"}, 120, ebusd(lambda v: {"value": v}), -3),
    ({"preset": "espaltherma"}, 30, espaltherma, -3),
    ({"preset": "espaltherma", "heater_kw": 1.2}, 30, espaltherma_table_with_heater, -3),
    ({"preset": "emonhp"}, 10, emonhp, None),
    ({"preset": "shelly-em"}, 30, shelly_em, None),
    ({"preset": "shelly-em", "topic": "shellies/shellyem3-AB"}, 30, shelly_3em, None),
    ({"preset": "shelly-pro-em"}, 60, shelly_pro_em, None),
    ({"preset": "shelly-pro-em"}, 30, shelly_pro_3em_events, None),
    ({"preset": "tasmota", "topic": "tele/hp"}, 300, tasmota, None),
    ({"preset": "zigbee2mqtt", "topic": "zigbee2mqtt/hp"}, 60, zigbee2mqtt, None),
    ({"preset": "zigbee2mqtt", "topic": "zigbee2mqtt/cellar/hp"}, 60, zigbee2mqtt_in_a_room, None),
    ({"preset": "heishamon"}, 300, heishamon_3_2, -3),
    ({"preset": "ebusd"}, 300, ebusd_circuit("ctlv2/OutsideTemp"), -3),
    ({"preset": "ebusd"}, 300, ebusd_circuit("ctlv3/DisplayedOutsideTemp"), -3),
    ({"preset": "ebusd"}, 300, ebusd_circuit("720/OutsideTemp"), -3),
    ({"preset": "ebusd"}, 300, ebusd_circuit("basv/DisplayedOutsideTemp"), -3),
    ({"preset": "ebusd"}, 300, ebusd_circuit("bass/DisplayedOutsideTemp"), -3),
    ({"preset": "ebusd"}, 300, ebusd_circuit("ctls2/OutsideTemp"), -3),
    *(({"preset": "espaltherma"}, 120, espaltherma_false_voltage(v), -3) for v in (53, 188, 400)),
    ({"preset": "shelly-em"}, 120, shelly_3em_own_prefix, None),
    ({"preset": "shelly-pro-em"}, 300, shelly_pro_3em_monophase("hp"), None),
    (
        {"preset": "shelly-pro-em", "topic": "shellypro3em-a1"},
        300,
        shelly_pro_3em_monophase("shellypro3em-a1"),
        None,
    ),
    ({"preset": "tasmota", "topic": "tele/hp", "channels": [1]}, 300, tasmota_channels(True), None),
    (
        {"preset": "tasmota", "topic": "tele/hp", "channels": [1]},
        300,
        tasmota_channels(False),
        None,
    ),
    ({"preset": "tasmota", "topic": "tele/hp", "channels": [0, 1]}, 300, tasmota, None),
]


@pytest.mark.parametrize(("source", "every_s", "publish", "temp_c"), DEVICES)
def test_an_hour(new_gateway, source, every_s, publish, temp_c):
    source, messages = {"topic": "hp"} | source, an_hour(every_s, publish)
    hour = new_gateway(source).replay(*messages)[0]
    assert (hour["energy_kwh"], hour["coverage"]) == (approx(1.8, abs=1e-4), 1)
    assert hour["outdoor_temp_c"] == approx(temp_c)

    recogniser = Recogniser(load_presets())
    for _, topic, payload in messages[:20]:
        recogniser.hear(
            topic, (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        )
    assert [(d.preset, d.topic) for d in recogniser.devices] == [
        (source["preset"], source["topic"])
    ]


def test_every_preset_is_tested():
    assert {source["preset"] for source, *_ in DEVICES} == set(load_presets())


def test_a_meter_wins_over_a_controller_which_fills_in_when_it_fails(new_gateway):
    gateway = new_gateway(
        {"preset": "heishamon", "topic": "hp"},
        {"preset": "shelly-em", "topic": "hp", "scale": 1.25},
    )
    second_hour = [(3600 + after_s, *rest) for after_s, *rest in an_hour(300, heishamon)]
    hours = gateway.replay(
        *sorted(an_hour(300, heishamon) + an_hour(30, shelly_em) + second_hour, key=lambda m: m[0])
    )
    assert [hour["energy_kwh"] for hour in hours[:2]] == approx([2.25, 1.8])
    assert hours[0]["outdoor_temp_c"] == -3


def test_a_users_own_preset(new_gateway):
    gateway = new_gateway({"preset": "acme", "topic": "hp"}, top='presets_dir = "."')
    gateway.config_path = gateway.config_path.rename(gateway.folder / "config")
    text = (
        'title = "Acme"\nhold = "1h"\n[[signal]]\nsignal = "power"\nsuffix = "/kw"\nunit = "kW"\n'
    )
    (gateway.folder / "acme.toml").write_text(text)
    assert gateway.replay((0, "hp/kw", 2), (1800, "hp/kw", 0))[0]["energy_kwh"] == 1
