"""Reads presets, which are data files that say what a kind of device publishes."""

from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from heatcast.config.decoding import read_toml
from heatcast.config.names import signal_name
from heatcast.config.schema import FieldPath, Key, Section
from heatcast.core.errors import ConfigError
from heatcast.core.units import ELECTRIC_SIGNALS, ENERGY, conversion

_BUILT_IN_DIR = Path(__file__).parent / "presets"


class PresetSignal(Section, kw_only=True):
    signal: str
    suffix: str | list[str] = ""  # a list gives alternatives
    unit: str | None = None
    fields: list[list[Key]] = []  # the first path that leads to a value is used
    time_field: FieldPath | None = None
    multiply_by: list[list[Key]] = []
    multiply_by_range: tuple[float, float] = (0, 1e6)
    multiply_by_default: float = 1.0
    no_value: list[float] = []
    group: str = ""
    optional: bool = False
    heater: bool = False
    last_resort: bool = False

    def __post_init__(self) -> None:
        self.signal = signal_name(self.signal)
        if self.signal == ENERGY:
            raise ValueError(
                "signal: a preset cannot know an energy interval; use power or counter"
            )
        if self.signal in ELECTRIC_SIGNALS and isinstance(self.suffix, list):
            raise ValueError("suffix: a list of these would add up; give each a signal and a group")
        conversion(self.signal, self.unit)

    @property
    def suffixes(self) -> list[str]:
        return self.suffix if isinstance(self.suffix, list) else [self.suffix]

    @property
    def has_channel(self) -> bool:
        return "{channel}" in f"{self.suffix}{self.fields}"


class Preset(Section, kw_only=True):
    title: str
    hold: str
    estimate: bool = False
    availability: list[str] = []
    top_level: str = ""
    channels: list[int] = []
    channels_if_heard: list[int] = []
    channels_if_topic_has: dict[str, list[int]] = {}
    channel_list: list[Key] = []
    heater_kw: float = 0.0
    reads_one_phase: bool = False
    recognise_topic: str = ""
    cure: str = ""
    signal: Annotated[list[PresetSignal], Meta(min_length=1)]

    def __post_init__(self) -> None:
        self.check_durations("hold")

    @property
    def has_channels(self) -> bool:
        return bool(self.channel_list) or any(part.has_channel for part in self.signal)

    def known_channels(self, topic: str) -> list[int] | None:
        """Return the clamps to sum where a source names none, or None if only messages can tell."""
        implied = (found for text, found in self.channels_if_topic_has.items() if text in topic)
        return next(implied, None if self.channels_if_heard else self.channels)


@cache
def load_presets(user_dir: str | None = None) -> dict[str, Preset]:
    """Return the presets by name. A user's file replaces a built-in one of the same name."""
    folders = [_BUILT_IN_DIR]
    if user_dir is not None:
        if not Path(user_dir).is_dir():
            raise ConfigError(f"presets_dir: there is no folder {user_dir}")
        folders.append(Path(user_dir))
    paths = [path for folder in folders for path in sorted(folder.glob("*.toml"))]
    return {path.stem.lower(): read_toml(path, Preset) for path in paths}
