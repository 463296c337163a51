"""Recognises devices by their messages, using only what the presets say."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from heatcast.config.preset_files import Preset
from heatcast.config.schema import Source
from heatcast.config.streams import preset_streams
from heatcast.core import units
from heatcast.gateway.ingest import decode
from heatcast.readings import limits

_MAX_DEVICES = 500  # This bounds memory on a busy broker.


@dataclass
class Device:
    """Describes a device that was heard on the broker, or named by the user."""

    preset: str
    topic: str
    title: str
    is_meter: bool
    measures: bool = False  # It has sent a value, and not just that it is online.
    power_kw: dict[str, float] = field(default_factory=dict)  # by the stream's label
    is_large: bool = False  # It has sent the last of its preset's `channels_if_heard`.
    phases: int = 1  # the pump's phases, where the device reads only one


class Recogniser:
    """Collects the devices that the heard messages could come from."""

    def __init__(self, presets: dict[str, Preset]) -> None:
        self._presets = presets
        self._found: dict[tuple[str, str], Device] = {}

    @property
    def devices(self) -> list[Device]:
        """Return the devices that were heard: controllers first, then meters."""
        return sorted(self._found.values(), key=lambda device: (device.is_meter, device.topic))

    @property
    def topics(self) -> list[str]:
        """Return the base topics of the devices whose values a preset can read."""
        return [device.topic for device in self._found.values() if device.measures]

    def hear(self, topic: str, payload: bytes) -> None:
        """Note each device that this message could come from."""
        if len(self._found) >= _MAX_DEVICES:
            return
        for name, preset in self._presets.items():
            suffixes = [suffix for part in preset.signal for suffix in part.suffixes]
            for base in set(_bases(topic, preset, suffixes)):
                # A ValueError means that the topic is not usable.
                with suppress(limits.Rejected, ValueError):
                    self._try(name, base, topic, payload)
            # A device that reports every few minutes may show only by its retained last will.
            if preset.recognise_topic:
                for base in _bases(topic, preset, preset.availability):
                    self._device(name, base)

    def _try(self, name: str, base: str, topic: str, payload: bytes) -> None:
        document = decode.parse_payload(payload)
        # Every channel is listened to, whatever the topic says of the device's type.
        preset = replace(self._presets[name], channels_if_topic_has={})
        for stream in preset_streams(name, preset, Source(topic=base, preset=name)):
            with suppress(limits.Rejected):
                value = decode.read_value(stream, document) if stream.topic == topic else None
                if value is not None:
                    device = self._device(name, base)
                    device.measures = True
                    device.is_large |= stream.proves_large
                    if stream.signal == units.POWER:
                        device.power_kw[stream.label.removeprefix(base)] = value

    def _device(self, name: str, base: str) -> Device:
        preset = self._presets[name]
        return self._found.setdefault(
            (name, base), Device(name, base, preset.title, not preset.estimate)
        )


def _bases(topic: str, preset: Preset, suffixes: list[str]) -> Iterator[str]:
    for suffix in suffixes:
        pattern = re.escape(suffix).replace(re.escape("{channel}"), r"\d")
        match = re.fullmatch(f"(.+){pattern}", topic)
        if match and re.search(preset.recognise_topic, match[1]):
            yield match[1]
