"""Writes a commented configuration."""

import json
import re
from collections.abc import Sequence

from heatcast.config.preset_files import Preset, load_presets
from heatcast.config.schema import Broker, Config
from heatcast.config.variables import escape
from heatcast.gateway.setup.recognise import Device

_PUMP_EXTRAS = {
    "elevation_m": (110, "above sea level, for fetched weather; never published"),
    "feeder": ("T12-3", "the grid operator's name for the feeder"),
    "pump_type": ("air", "or ground"),
    "heat_kw": (8.0, "the nameplate's heat output"),
    "electric_kw": (3.5, "the most that it draws without its backup heater"),
    "heater_kw": (6.0, "its backup heater, or 0 if it has none; this decides the peak"),
    "rated_kw": (4.0, "only if it is not known whether a rating is heat or electricity"),
    "floor_area_m2": (150, "this and the year improve the first weeks"),
    "building_year": (1995, ""),
}
_NO_UPLINK = [
    "",
    "# Without an uplink, forecasts go to the broker above.",
    "# [uplink]",
    '# url = "mqtts://grid.example:8883"',
]


def configuration_text(config: Config, chosen: Sequence[Device], others: Sequence[Device]) -> str:
    """Return the configuration for one pump. The devices in `others` are written as comments."""
    pump = config.pump[0]
    presets = load_presets(config.presets_dir)
    optional = {"gateway_id": config.gateway_id, "presets_dir": config.presets_dir}
    uplink = config.uplink and _broker("[uplink]  # the grid operator's broker", config.uplink)
    lines = [
        "# heatcast. After a change, run `heatcast check` and restart the daemon.",
        _line("state_dir", config.state_dir, "readings stay here; paths start at this file"),
        *(_line(key, value) for key, value in optional.items() if value),
        *_broker("[broker]  # where the sensors publish", config.broker),
        *(uplink or _NO_UPLINK),
        *(
            ["", "[updates]", _line("public_key", config.updates.public_key)]
            if config.updates
            else []
        ),
        "",
        "[home_assistant]",
        _line("discovery", False, "true shows the forecast in Home Assistant"),
        "",
        "[[pump]]",
        _line("id", pump.id, "unique in the operator's fleet"),
        _line("latitude", pump.latitude, "for the climate; never published"),
        _line("longitude", pump.longitude),
        _line("timezone", pump.timezone),
    ]
    for key, (example, comment) in _PUMP_EXTRAS.items():
        value = getattr(pump, key)
        lines.append(
            f"# {_line(key, example, comment)}" if value is None else _line(key, value, comment)
        )
    for device in chosen:
        lines += ["", f"# {describe(device)}", *_source(device, presets[device.preset])]
    for device in others:
        lines += ["", f"# {describe(device)}. Not used; uncomment it if it is this pump's."]
        lines += [f"# {line}" for line in _source(device, presets[device.preset])]
    lines += [
        "",
        "# Any other topic:",
        "# [[pump.source]]",
        '# signal = "outdoor_temp"',
        '# topic = "garden/temperature"',
    ]
    return "\n".join(lines) + "\n"


def describe(device: Device) -> str:
    """Return one line with the device's name and topic, and what it read if it is a meter."""
    readings = [f"{1000 * kw:.0f} W on {label}" for label, kw in sorted(device.power_kw.items())]
    seen = f" ({', '.join(readings)})" if readings and device.is_meter else ""
    # Topics come from the network, and must not break out of a comment.
    return re.sub(r"[\x00-\x1f\x7f]", "?", f"{device.title} at {device.topic}{seen}")


def _source(device: Device, preset: Preset) -> list[str]:
    lines = ["[[pump.source]]", _line("preset", device.preset), _line("topic", device.topic)]
    if preset.channels:
        known = preset.channels_if_heard if device.is_large else preset.known_channels(device.topic)
        line = _line("channels", known or preset.channels, "the clamps that are on the heat pump")
        lines.append(line if known else f"# {line}")
    if preset.reads_one_phase:
        lines.append(_line("scale", device.phases, "1, or 3 if the outdoor unit has three phases"))
    return lines


def _broker(title: str, broker: Broker) -> list[str]:
    values = {key: getattr(broker, key) for key in broker.__struct_fields__}
    return ["", title, *(_line(key, value) for key, value in values.items() if value)]


def _line(key: str, value: object, comment: str = "") -> str:
    # JSON's strings, numbers and lists are also TOML's, but for this one character.
    text = escape(json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f"))
    return f"{key} = {text}  # {comment}" if comment else f"{key} = {text}"
