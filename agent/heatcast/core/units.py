"""Defines signals and their units, and reads durations."""

import re
from typing import NamedTuple

POWER, COUNTER, ENERGY = "power", "counter", "energy"
OUTDOOR_TEMP = "outdoor_temp"
COMPRESSOR_SPEED = "compressor_speed"
# These signals measure electricity, the most exact first. All others are channels.
ELECTRIC_SIGNALS = (COUNTER, ENERGY, POWER)

# This is wide enough for any weather, and narrow enough to refuse error values such as -3276.8.
OUTDOOR_RANGE_C = (-70.0, 60.0)
# Buildings stand from the shore of the Dead Sea to the mines of the Andes.
ELEVATION_RANGE_M = (-500, 6000)
# Devices and spreadsheets write these, given here in lower case, where they have no value.
NO_VALUE_WORDS = {
    "",
    "-",
    "--",
    "---",
    "\u2013",
    "n/a",
    "#n/a",
    "na",
    "nan",
    "none",
    "null",
    "unavailable",
    "unknown",
}


class Conversion(NamedTuple):
    """Converts a value to kW, kWh or °C, as value * factor + offset."""

    factor: float
    offset: float = 0.0


_ENERGY_UNITS = {"Wh": Conversion(0.001), "kWh": Conversion(1)}
_TEMPERATURE_UNITS = {"C": Conversion(1), "F": Conversion(5 / 9, -160 / 9)}
_UNITS = {
    POWER: {"W": Conversion(0.001), "kW": Conversion(1)},
    COUNTER: _ENERGY_UNITS,
    ENERGY: _ENERGY_UNITS,
}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def is_temperature(signal: str) -> bool:
    return signal.endswith("_temp")


def conversion(signal: str, unit: str | None) -> Conversion:
    """Return a unit's conversion. Raises ValueError with the rule unless it suits `signal`."""
    units = _TEMPERATURE_UNITS if is_temperature(signal) else _UNITS.get(signal)
    if units is None or (unit is None and is_temperature(signal)):
        return Conversion(1)
    for name, found in units.items():
        if unit is not None and unit.strip().removeprefix("°").casefold() == name.casefold():
            return found
    given = "" if unit is None else f", not {unit!r}"
    raise ValueError(f"{signal} needs a unit of {' or '.join(units)}{given}")


def kind_of(signal: str) -> str:
    """Return a signal's kind, which is energy for all that measure electricity.

    Signals of one kind can replace each other.
    """
    return ENERGY if signal in ELECTRIC_SIGNALS else signal


def split_factor(unit: str | None) -> tuple[float | None, str | None]:
    """Return a unit's factor and name, such as 0.1 and "C" for "0.1C". Either may be None."""
    match = re.fullmatch(r"\s*(\d{0,9}[.,]?\d{1,9})?\s*(.*)", unit or "", re.DOTALL)
    assert match is not None
    return float(match[1].replace(",", ".")) if match[1] else None, match[2] or None


def scaled_conversion(signal: str, unit: str | None) -> Conversion:
    """Return the `conversion` of a file's unit, which may carry a factor."""
    factor, name = split_factor(unit)
    if factor == 0:
        raise ValueError("a unit's factor must be above zero")
    plain = conversion(signal, name)
    return Conversion(plain.factor * (factor or 1), plain.offset)


def parse_duration_s(text: str) -> float:
    """Return the seconds of a duration such as "15m", or raise ValueError with the rule."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|min|m|h|d)", text.strip().lower())
    if match is None or float(match[1]) * _SECONDS[match[2]] < 1:
        raise ValueError(
            f'must be 1s or more, written like "30s", "15m", "6h" or "1d", not {text!r}'
        )
    return float(match[1]) * _SECONDS[match[2]]
