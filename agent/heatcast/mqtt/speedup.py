"""Spares paho needless work on MQTT 5 packets.

For each one, it rebuilds its tables of properties and then clears every property by name. That
takes three times as long as heatcast's whole handling of a reading.
"""

from collections.abc import Callable
from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

_BLANK = dict(vars(Properties(PacketTypes.PUBLISH)))
_clear_each: Callable[[Properties], None] = Properties.clear


def _init(self: Properties, packetType: int) -> None:  # noqa: N803
    vars(self).update(_BLANK, packetType=packetType)


def _clear(self: Properties) -> None:
    if len(vars(self)) > len(_BLANK):
        _clear_each(self)


def speed_up_properties() -> None:
    patched: Any = Properties
    patched.__init__, patched.clear = _init, _clear
