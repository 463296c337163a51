"""Finds the days whose outdoor temperature is stuck, a placeholder, or unfit for the place."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from heatcast.core.arrays import Flags, Floats, in_runs
from heatcast.forecast.base.history import History
from heatcast.forecast.weather.climate import Climate

# The same daily mean comes so many days in a row only from a stuck sensor.
_STUCK_DAYS, _STUCK_DAYS_OF_WHOLE_DEGREES = 4, 10
# A placeholder is a value that comes back exactly, on days when it is far from the normal.
_PLACEHOLDER_DAYS, _PLACEHOLDER_SDS = 3, 3
# Real extremes must stay, since they decide the peak. Texas was 22 °C below its normal for a day in
# February 2021, and Alberta 13 °C for all of February 2019. Warm spells reach less far.
_DAY_ANOMALY_C = (-28, 22)
_FORTNIGHT_ANOMALY_C = (-18, 12)
_FORTNIGHT_DAYS = 14
_UNTRUSTED_SHARE = 0.25  # A sensor with more unfit days is indoors, in °F or elsewhere on all.


class FaultyTemperatures(NamedTuple):
    """Flags each day of a history."""

    stuck: Flags
    unfit: Flags


def faulty_temperatures(history: History, climate: Climate) -> FaultyTemperatures:
    """Return the days whose measured temperature cannot be that of the place's open air."""
    stuck, unfit = np.zeros((2, len(history.days)), dtype=bool)
    known = np.flatnonzero(np.isfinite(history.temp_c))
    if not len(known):
        return FaultyTemperatures(stuck, unfit)
    temp_c = history.temp_c[known].round(4)
    anomaly_c = temp_c - climate.normal_c(history.span)[known]
    whole = 2 * np.count_nonzero(temp_c == np.rint(temp_c)) > len(temp_c)
    days_alike = _STUCK_DAYS_OF_WHOLE_DEGREES if whole else _STUCK_DAYS
    repeated = in_runs(np.concatenate([[False], temp_c[1:] == temp_c[:-1]]), days_alike - 1)
    repeated[:-1] |= repeated[1:]

    far = np.abs(anomaly_c) > _PLACEHOLDER_SDS * climate.daily_sd_c(history.span)[known]
    for value_c, count in Counter(temp_c[far].tolist()).items():
        # In whole degrees, real extremes come back too.
        if count >= _PLACEHOLDER_DAYS and (value_c == 0 or not whole):
            repeated |= temp_c == value_c
    stuck[known] = repeated

    rest = ~repeated
    unfit[known[rest]] = _unfit(anomaly_c[rest])
    return FaultyTemperatures(stuck, unfit)


def _unfit(anomaly_c: Floats) -> Flags:
    unfit = (anomaly_c < _DAY_ANOMALY_C[0]) | (anomaly_c > _DAY_ANOMALY_C[1])
    if len(anomaly_c) >= _FORTNIGHT_DAYS:
        window = np.ones(_FORTNIGHT_DAYS)
        means_c = np.convolve(anomaly_c, window / _FORTNIGHT_DAYS, "valid")
        beyond = (means_c < _FORTNIGHT_ANOMALY_C[0]) | (means_c > _FORTNIGHT_ANOMALY_C[1])
        if beyond.any():
            unfit |= np.convolve(beyond, window) > 0
    return np.asarray(unfit | (np.count_nonzero(unfit) > _UNTRUSTED_SHARE * len(unfit)))
