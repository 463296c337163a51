"""Expands sources into streams: one signal of one pump, from one place in one topic.

Electric streams of one group add up, as phases do. Groups are alternatives: each hour takes its
energy from one of them, so that a meter and a controller never count twice.
"""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from heatcast.config.preset_files import Preset, load_presets
from heatcast.config.schema import Config, FieldPath, Key, Source
from heatcast.core import units
from heatcast.core.errors import ConfigError, reported_as
from heatcast.core.units import ELECTRIC_SIGNALS, Conversion, parse_duration_s

Keys = tuple[Key, ...]

_ESTIMATE_RANK = len(ELECTRIC_SIGNALS)  # a controller's estimate comes after every measurement
_RANKS_PER_KIND = 1000  # within one kind of source, the order in the file decides


@dataclass(frozen=True, slots=True)
class Stream:
    signal: str
    topic: str
    conversion: Conversion
    fields: tuple[Keys, ...] = ((),)
    time_field: Keys | None = None
    multiply_by: tuple[Keys, ...] = ()
    multiply_by_default: float = 1.0
    no_value: tuple[float, ...] = ()
    interval_s: float = 0.0
    hold_s: float | None = None
    availability_topics: tuple[str, ...] = ()
    preset: str | None = None  # a preset's messages may each lack some of its fields
    is_switch: bool = False
    optional: bool = False  # its group is complete without it
    group: str = ""
    rank: int = 0  # the lowest group is trusted most
    parts: int = 1  # how many streams its group needs
    name: str = ""  # what its stored data is filed under

    @property
    def label(self) -> str:
        """The topic and field, for people to read."""
        return " ".join([self.topic, ".".join(map(str, self.fields[0]))]).strip()


def configured_streams(config: Config) -> dict[str, list[Stream]]:
    """Each pump's streams, by pump id."""
    found = {}
    for pump_number, pump in enumerate(config.pump):
        streams: list[Stream] = []
        for number, source in enumerate(pump.source):
            with reported_as(ConfigError, f"pump[{pump_number}].source[{number}].", ConfigError):
                new = list(_expand(source, config.presets_dir))
                if {_place(stream) for stream in new} & {_place(stream) for stream in streams}:
                    raise ConfigError("topic: repeats an earlier source, which would count twice")
            streams += new
        found[pump.id] = _grouped(streams)
    return found


def _expand(source: Source, presets_dir: str | None) -> Iterator[Stream]:
    if source.preset is not None:
        presets = load_presets(presets_dir)
        if (name := source.preset.strip().lower()) not in presets:
            raise ConfigError(f"preset: must be one of {', '.join(presets)}, not {source.preset!r}")
        yield from preset_streams(name, presets[name], source)
        return
    assert source.signal is not None
    yield Stream(
        signal=source.signal,
        topic=source.topic,
        conversion=_scaled(source.signal, source.unit, source.scale),
        fields=(_keys(source.field) or (),),
        time_field=_keys(source.time_field),
        no_value=tuple(source.no_value),
        interval_s=parse_duration_s(source.interval) if source.interval else 0.0,
        hold_s=parse_duration_s(source.hold) if source.hold else None,
        availability_topics=tuple(filter(None, [source.availability_topic])),
        group=source.group or "",
    )


def preset_streams(name: str, preset: Preset, source: Source) -> Iterator[Stream]:
    """One stream for each signal and channel of the device that `source` points to."""
    if source.unit is not None and source.unit.strip("° ").upper() not in ("C", "F"):
        raise ConfigError(
            'unit: with a preset, only the temperatures\' unit can be set: "C" or "F"'
        )
    base = source.topic.rstrip("/")
    channels = dict.fromkeys(source.channels or preset.usual_channels(base))
    availability = [source.availability_topic or f"{base}{end}" for end in preset.availability]
    heater_kw = preset.heater_kw if source.heater_kw is None else source.heater_kw
    for part in preset.signal:
        scale = source.scale if part.signal in ELECTRIC_SIGNALS else 1
        unit = (units.is_temperature(part.signal) and source.unit) or part.unit
        for channel in channels if "{channel}" in f"{part.suffix}{part.fields}" else [0]:
            yield Stream(
                signal=part.signal,
                topic=base + part.suffix.replace("{channel}", str(channel)),
                conversion=_scaled(part.signal, unit, heater_kw if part.heater else scale),
                fields=tuple(_for_channel(keys, channel) for keys in part.fields or [[]]),
                time_field=_keys(part.time_field),
                multiply_by=tuple(map(tuple, part.multiply_by)),
                multiply_by_default=part.multiply_by_default,
                no_value=(*part.no_value, *source.no_value),
                hold_s=parse_duration_s(source.hold or preset.hold),
                availability_topics=tuple(
                    posixpath.normpath(topic) if "/../" in topic else topic
                    for topic in availability
                ),
                preset=name,
                is_switch=part.heater,
                optional=part.optional,
                group=f"{source.group or name} {part.group}".strip(),
                rank=_ESTIMATE_RANK if preset.estimate else 0,
            )


def _grouped(streams: list[Stream]) -> list[Stream]:
    """Give each stream its group, stored name and rank."""
    groups: dict[tuple[str, str], list[Stream]] = defaultdict(list)
    for number, stream in enumerate(streams):
        electric = stream.signal in ELECTRIC_SIGNALS
        groups[stream.signal, stream.group if electric else str(number)].append(stream)
    named = []
    for order, ((signal, _), members) in enumerate(groups.items()):
        # A group whose members change is a new group, so old and new are never added together.
        group = f"{signal}:{_digest(sorted(map(_identity, members)))}"
        for member in members:
            kind = member.rank + ELECTRIC_SIGNALS.index(signal) if signal in ELECTRIC_SIGNALS else 0
            named.append(
                replace(
                    member,
                    group=group,
                    name=f"{group}:{_identity(member)}",
                    rank=_RANKS_PER_KIND * kind + order,
                    parts=sum(not other.optional for other in members),
                )
            )
    return named


def _place(stream: Stream) -> tuple[str, str, Keys]:
    return stream.signal, stream.topic, stream.fields[0]


def _identity(stream: Stream) -> str:
    return _digest((_place(stream), tuple(stream.conversion)))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def _scaled(signal: str, unit: str | None, scale: float) -> Conversion:
    factor, offset = units.conversion(signal, unit)
    return Conversion(float(factor * scale), offset)


def _keys(path: FieldPath | None) -> Keys | None:
    if path is None:
        return None
    return tuple(path) if isinstance(path, list) else (path,)


def _for_channel(keys: list[Key], channel: int) -> Keys:
    return tuple(k.replace("{channel}", str(channel)) if isinstance(k, str) else k for k in keys)
