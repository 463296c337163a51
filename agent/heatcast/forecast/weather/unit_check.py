"""Tells from a place's normals whether outdoor temperatures were read in the wrong unit.

The normals may be far off in the mountains, and the weather in any week. So values are implausible
only if they lie further off than both together explain, and another unit brings them much nearer.
The constants are judgements.
"""

from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Floats, Ints, median
from heatcast.forecast.weather.climate import Climate

_SITE_MARGIN_C = 10  # This allows for 1,500 m of height, or a sensor in the sun.
_WEATHER_SDS = 3
_SPELL_DAYS = 5  # The weather changes about this often.
_NEARER = 2  # Another unit must bring the values this many times nearer.


class _Unit(NamedTuple):
    factor: float
    offset_c: float
    # Tenths pull any weather towards one value, so they fit more easily by chance.
    threshold_factor: float


_UNITS = {
    "C": _Unit(1, 0, 1),
    "F": _Unit(5 / 9, -160 / 9, 1),
    "0.1C": _Unit(0.1, 0, 2),
    "0.1F": _Unit(0.5 / 9, -160 / 9, 2),
}


def likelier_units(days: Ints, temp_c: Floats, written: Floats, climate: Climate) -> list[str]:
    """Return the units that suit the `written` numbers, if `temp_c` is implausible at this place.

    The commonest comes first, named as in `--column`. A day may have several values.
    """
    if not len(days):
        return []
    normal_c = climate.normal_c(days)

    def distance_c(values_c: Floats) -> float:
        return median(np.abs(values_c - normal_c))

    if (given_c := distance_c(temp_c)) <= _SITE_MARGIN_C:
        return []
    spells = max(len(np.unique(days)) / _SPELL_DAYS, 1)
    explained_c = _SITE_MARGIN_C + _WEATHER_SDS * climate.daily_sd_c(days).mean() / np.sqrt(spells)
    near_c = min(given_c / _NEARER, explained_c)
    return [
        name
        for name, unit in _UNITS.items()
        if given_c > unit.threshold_factor * explained_c
        and distance_c(written * unit.factor + unit.offset_c) < near_c
    ]


def against_normal(days: Ints, temp_c: Floats, climate: Climate) -> str:
    """Return words for a refusal, such as "typically 43.6 °C where 22.9 °C is normal"."""
    normal_c = np.median(climate.normal_c(days))
    return f"typically {np.median(temp_c):.1f} °C where {normal_c:.1f} °C is normal"
