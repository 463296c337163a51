"""Expands sources into streams: one signal of one pump, from one place in one topic.

Electric streams of one group add up, as phases do. Groups are alternatives: each hour takes its
energy from one of them, so that a meter and a controller never count twice.

A stream's stored name comes from its topic, first field, unit and chosen channels, and from those
of the others in its group. So a preset adds a new spelling after the first, or in a new group.
"""

import hashlib
import math
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, combinations, product

import msgspec

from heatcast.config.preset_files import Preset, PresetSignal, load_presets
from heatcast.config.schema import Config, FieldPath, Key, Source
from heatcast.core import units
from heatcast.core.errors import ConfigError, reported_as
from heatcast.core.units import ELECTRIC_SIGNALS, Conversion, parse_duration_s

Keys = tuple[Key, ...]

_ESTIMATE_RANK = len(ELECTRIC_SIGNALS)  # A controller's estimate ranks after every measurement.
_LAST_RESORT_RANK = 2 * _ESTIMATE_RANK
_RANKS_PER_KIND = 1000  # Within one kind of source, the order in the file decides.


@dataclass(frozen=True, slots=True)
class ChannelGuess:
    """Says what a group assumes of meters whose topic does not tell how many channels they have.

    There is a group for each possibility, and the meters' messages settle which one counts.
    Each meter is named by its base topic.
    """

    large: frozenset[str] = frozenset()  # taken to have all of `channels_if_heard`
    small: frozenset[str] = frozenset()

    def holds(self, known_large: set[str]) -> bool:
        """Return whether the guess fits. A meter counts as small until it is heard to be large."""
        return self.large <= known_large and self.small.isdisjoint(known_large)


@dataclass(frozen=True, slots=True)
class Stream:
    """Describes one signal of one pump, from one place in one topic, and how to read it."""

    signal: str
    topic: str
    conversion: Conversion
    fields: tuple[Keys, ...] = ((),)
    time_field: Keys | None = None
    multiply_by: tuple[Keys, ...] = ()
    multiply_by_range: tuple[float, float] = (0, 1e6)
    multiply_by_default: float = 1.0
    channels: tuple[int, ...] = ()  # the entries to sum where the value is a list; none means all
    channel_list: Keys = ()  # a field that has one entry for each channel
    unless: tuple[Keys, ...] = ()  # a message that has one of these fields is left to others
    if_large: str = ""  # a meter that has this channel only if it is large; see `ChannelGuess`
    proves_large: bool = False  # no small meter has this channel
    guess: ChannelGuess = ChannelGuess()
    no_value: tuple[float, ...] = ()
    interval_s: float = 0.0
    hold_s: float | None = None
    availability_topics: tuple[str, ...] = ()
    preset: str | None = None  # a preset's messages may each lack some of its fields
    entity: str = ""  # Home Assistant's. Its values come in kW, kWh or °C, on a made-up topic
    entity_unit: str | None = None  # in case it has none
    is_switch: bool = False
    optional: bool = False  # its group is complete without it
    group: str = ""
    rank: int = 0  # the lowest group is trusted most
    parts: int = 1  # how many streams its group needs
    name: str = ""  # what its stored data is filed under

    @property
    def label(self) -> str:
        """Return the entity, or else the topic and field, for people to read."""
        return self.entity or " ".join([self.topic, ".".join(map(str, self.fields[0]))]).strip()


def is_estimate(rank: int) -> bool:
    """Return whether a configured electric stream of this rank is a controller's estimate."""
    return rank >= _RANKS_PER_KIND * _ESTIMATE_RANK


def configured_streams(config: Config) -> dict[str, list[Stream]]:
    """Return each pump's streams, by pump id."""
    found = {}
    shared = {s.topic.rstrip("/") for pump in config.pump for s in pump.source if s.channels}
    for pump_number, pump in enumerate(config.pump):
        streams: list[Stream] = []
        for number, source in enumerate(pump.source):
            with reported_as(ConfigError, f"pump[{pump_number}].source[{number}].", ConfigError):
                new = list(_expand(source, config.presets_dir, shared))
                if _claims(new) & _claims(streams):
                    raise ConfigError("topic: repeats an earlier source, which would count twice")
            streams += new
        found[pump.id] = _grouped(streams)
    return found


def _claims(streams: list[Stream]) -> set[object]:
    """Return the places that the streams read, each paired with its preset and with its group.

    A plain source may read what a preset reads too, as long as it is in another group.
    """
    return {
        (_place(stream), owner)
        for stream in streams
        for owner in (("preset", stream.preset), ("group", stream.group))
    }


def _expand(source: Source, presets_dir: str | None, shared: set[str]) -> Iterator[Stream]:
    """Yield the streams of one source.

    `shared` holds the meters of which some source has chosen channels. No other source then takes
    all of such a meter's channels.
    """
    if source.preset is not None:
        presets = load_presets(presets_dir)
        if (name := source.preset.strip().lower()) not in presets:
            raise ConfigError(f"preset: must be one of {', '.join(presets)}, not {source.preset!r}")
        if not source.channels and source.topic.rstrip("/") in shared:
            source = msgspec.structs.replace(source, channels=presets[name].channels or None)
        yield from preset_streams(name, presets[name], source)
        return
    assert source.signal is not None
    if source.entity is not None:
        topic = f"#{source.signal}/{source.entity}"  # No real topic holds a wildcard.
        yield Stream(
            signal=source.signal,
            topic=topic,
            conversion=Conversion(source.scale),
            no_value=tuple(source.no_value),
            availability_topics=(f"{topic}/state",),
            group=source.group or "",
            entity=source.entity,
            entity_unit=source.unit,
        )
        return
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
    """Yield a stream for each signal, topic and channel of the device that `source` points to."""
    if source.unit is not None and source.unit.strip("° ").upper() not in ("C", "F"):
        raise ConfigError(
            'unit: with a preset, only the temperatures\' unit can be set: "C" or "F"'
        )
    if source.channels and not preset.has_channels:
        raise ConfigError(f"channels: the preset {name} has none; use a plain source for one field")
    base = source.topic.rstrip("/")
    known = source.channels or preset.known_channels(base)
    channels = dict.fromkeys(preset.channels_if_heard if known is None else known)
    heater_kw = preset.heater_kw if source.heater_kw is None else source.heater_kw
    for part in preset.signal:
        electric = part.signal in ELECTRIC_SIGNALS
        scale = source.scale if electric else 1
        unit = (units.is_temperature(part.signal) and source.unit) or part.unit
        is_listed = electric and bool(preset.channel_list)
        rank = _ESTIMATE_RANK if preset.estimate else 0
        for suffix, channel in product(part.suffixes, channels if part.has_channel else [0]):
            ambiguous = known is None and part.has_channel and channel not in preset.channels
            yield Stream(
                signal=part.signal,
                topic=base + suffix.replace("{channel}", str(channel)),
                conversion=_scaled(part.signal, unit, heater_kw if part.heater else scale),
                fields=tuple(_for_channel(keys, channel) for keys in part.fields or [[]]),
                time_field=_keys(part.time_field),
                multiply_by=tuple(map(tuple, part.multiply_by)),
                multiply_by_range=part.multiply_by_range,
                multiply_by_default=part.multiply_by_default,
                channels=tuple(sorted(channels)) if is_listed else (),
                channel_list=tuple(preset.channel_list),
                unless=_better_fields(preset, part) if part.last_resort else (),
                if_large=base if ambiguous else "",
                proves_large=ambiguous and channel == preset.channels_if_heard[-1],
                no_value=(*part.no_value, *source.no_value),
                hold_s=parse_duration_s(source.hold or preset.hold),
                availability_topics=tuple(_availability_topics(preset, source, base)),
                preset=name,
                is_switch=part.heater,
                optional=part.optional,
                group=f"{source.group or name} {part.group}".strip(),
                rank=_LAST_RESORT_RANK if part.last_resort else rank,
            )


def _better_fields(preset: Preset, last_resort: PresetSignal) -> tuple[Keys, ...]:
    """Return the preset's other fields for electricity in the same message."""
    return tuple(
        tuple(keys)
        for part in preset.signal
        if part.signal in ELECTRIC_SIGNALS and part.suffix == last_resort.suffix
        for keys in part.fields
        if not part.last_resort
    )


def _availability_topics(preset: Preset, source: Source, base: str) -> Iterator[str]:
    if source.availability_topic:
        yield source.availability_topic
        return
    for suffix in preset.availability:
        if suffix.startswith("/.../"):
            levels = base.split("/")
            top = levels.index(preset.top_level) if preset.top_level in levels else 0
            for depth in range(top + 1, len(levels)):
                yield "/".join(levels[:depth]) + suffix.removeprefix("/...")
        else:
            yield posixpath.normpath(base + suffix) if "/../" in suffix else base + suffix


def _grouped(streams: list[Stream]) -> list[Stream]:
    """Give each stream its group, stored name and rank."""
    groups: dict[tuple[str, str], list[Stream]] = defaultdict(list)
    for number, stream in enumerate(streams):
        electric = stream.signal in ELECTRIC_SIGNALS
        groups[stream.signal, stream.group if electric else str(number)].append(stream)
    named = []
    for order, members in enumerate(chain.from_iterable(map(_for_each_guess, groups.values()))):
        signal = members[0].signal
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
    # A plain source and a preset's stream must not write under one name; the plain one stays.
    plain = {stream.name for stream in named if stream.preset is None}
    return [stream for stream in named if stream.preset is None or stream.name not in plain]


def _for_each_guess(members: list[Stream]) -> Iterator[list[Stream]]:
    """Yield a group's members under each `ChannelGuess`, or just once if no meter is ambiguous."""
    meters = sorted({member.if_large for member in members if member.if_large})
    for count in range(len(meters) + 1):
        for large in combinations(meters, count):
            guess = ChannelGuess(frozenset(large), frozenset(meters).difference(large))
            kept = [member for member in members if member.if_large not in guess.small]
            if kept:
                yield [replace(member, guess=guess) for member in kept]


def is_in_other_unit(name: str, stream: Stream, factor: float) -> bool:
    """Return whether the stored `name` is this stream's source, read `factor` times as high."""
    # A unit times a scale may round either way, and the name holds the exact product.
    product = stream.conversion.factor * factor
    nearby = (math.nextafter(product, -math.inf), product, math.nextafter(product, math.inf))
    others = (replace(stream, conversion=Conversion(each)) for each in nearby)
    return any(name.endswith(f":{_identity(other)}") for other in others)


def _place(stream: Stream) -> tuple[str, str, Keys]:
    return stream.signal, stream.topic, stream.fields[0]


def _identity(stream: Stream) -> str:
    return _digest((_place(stream), tuple(stream.conversion), *stream.channels))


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
