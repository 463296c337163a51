"""Matches column names, and reads what a name says of its unit, its zone and its times."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Literal

from heatcast.core import units

Stamps = Literal["start", "end"]  # which end of its interval a row's time is

_DECORATION = re.compile(r"[\s_\-()\[\]{}°#]+")
_ZONE = re.compile(r"(?<![a-z])(?:utc|gmt)(?![a-z])(?: ?([+\u2212-]) ?(\d\d?):?(\d\d)?)?")
# These name a zone with summer time: GMT/BST, UTC+1/+2, Windows' "(UTC+01:00) Amsterdam".
_CHANGING_ZONE = re.compile(r"(utc|gmt)[^a-z)]*/|\b(bst|cest|mesz|local time)\b|:\d\d\) [a-z]")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])(?![WH])|(?<=UTC)(?=[A-Z])")  # but not in kWh or kwH
# One letter is a unit only where it is set apart as one: (W), °C, in F, temp_c.
_ALONE = r"(?:(?<=[(\[°])|(?<=[(\[]0\.1 )|(?<=\bin )|deg(?:rees?)?[ _]?){0}|(?<=_){0}$"
_UNITS = {  # the first that fits
    units.POWER: {
        "kW": r"kwh/h|k ?w|kilowatts?(?![ _-]?hour)",
        "1000kW": r"mw|megawatts?(?![ _-]?hour)",
        "W": rf"watts?(?![ _-]?hour)|{_ALONE.format('w')}",
    },
    units.ENERGY: {
        "kWh": r"k ?w[ ·]?h(?!/h)|kilo[ _-]?watt[ _-]?hours?",
        "1000kWh": r"mwh|megawatt[ _-]?hours?",
        "Wh": r"wh|watt[ _-]?hours?",
    },
    units.OUTDOOR_TEMP: {
        "C": rf"celsius|{_ALONE.format('c')}",
        "F": rf"fahrenheit|{_ALONE.format('f')}",
    },
}
_FACTOR = r"(?:(0[.,]0*1) ?°?)?"
_STAMP_WORDS: dict[Stamps, set[str]] = {
    "start": {"start", "starting", "begin", "beginning", "beginn", "from", "von", "van", "début"},
    "end": {"end", "ending", "ende", "to", "until", "bis", "tot", "eind", "einde", "fin"},
}


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Return a name's key, which ignores case, spaces, hyphens, brackets and invisible marks."""
    return _DECORATION.sub("", _plain(name))


def stated_unit(title: str, signal: str) -> str | None:
    """Return the unit that a column's name gives for this signal, such as "kWh" or "0.1C"."""
    quantity = units.OUTDOOR_TEMP if units.is_temperature(signal) else signal
    return _find_unit(title, units.ENERGY if signal == units.COUNTER else quantity)[0]


def stated_offset_s(title: str) -> float:
    """Return the offset from UTC, in seconds, that a name such as "Time (UTC)" gives, or NaN."""
    if not (match := _ZONE.search(_plain(title))) or _CHANGING_ZONE.search(match.string):
        return math.nan
    sign, hours, minutes = match.groups("0")
    return (3600 * int(hours) + 60 * int(minutes)) * (1 if sign == "+" else -1)


def stated_stamps(title: str) -> Stamps | None:
    """Return which end of an interval a name such as "Interval end" says its times are, if any."""
    words = set(re.findall(r"[^\W_]+", _plain(title)))
    found = [stamps for stamps, markers in _STAMP_WORDS.items() if words & markers]
    return found[0] if len(found) == 1 else None


@lru_cache(maxsize=4096)
def same_quantity(name: str, title: str) -> bool:
    """Return whether `title` is `name` in another unit or with a zone.

    For example, "Energy (Wh)" is energy_kwh.
    """
    for quantity in _UNITS:
        (own_unit, own_rest), (unit, rest) = _find_unit(name, quantity), _find_unit(title, quantity)
        if unit and (own_unit or quantity == units.OUTDOOR_TEMP) and own_rest == rest:
            return True
    return column_key(_ZONE.sub("", _plain(title))) == column_key(name)


@lru_cache(maxsize=4096)
def _find_unit(title: str, quantity: str) -> tuple[str | None, str]:
    """Return the unit of this quantity in a name, if any, and the key of the rest of the name."""
    for unit, spellings in _UNITS.get(quantity, {}).items():
        pattern = rf"(?<![^\W_]){_FACTOR}(?:{spellings})(?![^\W_])"
        if match := re.search(pattern, _plain(title)):
            rest = match.string[: match.start()] + match.string[match.end() :]
            factor = "" if unit[0].isdigit() else (match[1] or "").replace(",", ".")
            return factor + unit, column_key(rest)
    return None, column_key(title)


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", _CAMEL_HUMP.sub(" ", name).replace("º", "°")).casefold()
    return "".join(each for each in name if unicodedata.category(each) != "Cf").strip()
