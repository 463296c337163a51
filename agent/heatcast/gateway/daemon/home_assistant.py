"""Announces each pump's sensors to Home Assistant, by MQTT discovery."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from heatcast import __version__
from heatcast.config.schema import HomeAssistant

# These have no state_class, since Home Assistant would then book a forecast as consumption.
_ENERGY = {"device_class": "energy", "unit_of_measurement": "kWh", "suggested_display_precision": 1}
_MONEY = {"device_class": "monetary", "suggested_display_precision": 2}
# The class total_increasing would take a corrected hour for a new month.
_MONTHLY_TOTAL = {
    "state_class": "total",
    "last_reset_value_template": "{{ value_json.month_start | default('') if value else '' }}",
}

# Home Assistant makes the entity's id from the name.
_ENTITIES: dict[str, dict[str, Any]] = {
    "this_month": {"name": "This month", **_ENERGY},
    "next_month": {"name": "Next month", **_ENERGY},
    "next_12_months": {"name": "Next twelve months", **_ENERGY},
    "health": {"name": "Health", "entity_category": "diagnostic"},
    "this_month_low": {"name": "This month low", **_ENERGY},
    "this_month_high": {"name": "This month high", **_ENERGY},
    "next_24_hours": {"name": "Next 24 hours", **_ENERGY},
    "used_yesterday": {"name": "Used yesterday", **_ENERGY},
    "used_this_month": {"name": "Used this month", **_ENERGY, **_MONTHLY_TOTAL},
    "cost_so_far": {"name": "Cost so far this month", **_MONEY, **_MONTHLY_TOTAL},
    "cost_this_month": {"name": "Cost this month", **_MONEY},
    "cost_next_12_months": {"name": "Cost next twelve months", **_MONEY},
    "excess_use": {"name": "Uses more than the weather explains", "device_class": "problem"},
}
_BINARY = ("excess_use",)
# Each has a topic of its own, so that a state that moves does not send the long lists again.
_WITH_ATTRIBUTES = (
    "next_12_months",
    "next_24_hours",
    "used_yesterday",
    "used_this_month",
    "excess_use",
)

Messages = Iterator[tuple[str, bytes]]


def availability_topic(gateway_id: str) -> str:
    return f"heatcast/local/gateways/{gateway_id}/availability"


def state_topic(pump_id: str) -> str:
    """Return the topic that has the values of all of the pump's sensors."""
    return f"heatcast/local/{pump_id}/state"


def attributes_topic(pump_id: str, key: str) -> str:
    return f"heatcast/local/{pump_id}/attributes/{key}"


def discovery(settings: HomeAssistant, gateway_id: str, pump_id: str) -> Messages:
    """Yield the topics and payloads that announce a pump's sensors.

    Without a price, the payloads of the cost sensors are empty, which removes them.
    """
    node = _node(pump_id)
    device = {"identifiers": [node], "name": f"heatcast {pump_id}", "sw_version": __version__}
    for key, particulars in _ENTITIES.items():
        topic = _discovery_topic(settings.prefix, pump_id, key)
        entity = {
            "unique_id": f"{node}_{key}",
            "device": device,
            "state_topic": state_topic(pump_id),
            "availability_topic": availability_topic(gateway_id),
            # A retained state from before an upgrade may lack the key, and `rename` empties it.
            "value_template": f"{{{{ value_json.{key} | default(None) if value else None }}}}",
            **particulars,
        }
        if key in _WITH_ATTRIBUTES:
            entity["json_attributes_topic"] = attributes_topic(pump_id, key)
            entity["json_attributes_template"] = "{{ value or '{}' }}"
        if entity.get("device_class") == "monetary":
            if settings.price_per_kwh is None:
                yield topic, b""
                continue
            entity["unit_of_measurement"] = settings.currency
        yield topic, msgspec.json.encode(entity)


def topics(prefix: str, pump_id: str) -> list[str]:
    """Return all of a pump's retained topics. An empty discovery message removes its entity."""
    return [
        *(_discovery_topic(prefix, pump_id, key) for key in _ENTITIES),
        *(attributes_topic(pump_id, key) for key in _WITH_ATTRIBUTES),
        state_topic(pump_id),
    ]


def _discovery_topic(prefix: str, pump_id: str, key: str) -> str:
    platform = "binary_sensor" if key in _BINARY else "sensor"
    return f"{prefix}/{platform}/{_node(pump_id)}/{key}/config"


def _node(pump_id: str) -> str:
    """Return the pump's name in discovery topics, which allow only letters, digits, _ and -."""
    return "heatcast_" + re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{ord(match[0]):x}", pump_id)
