"""Holds the limits of what a reading can be, for live readings and for files alike."""

from enum import StrEnum
from typing import Any

from heatcast.core.units import COUNTER, OUTDOOR_RANGE_C, OUTDOOR_TEMP, POWER, is_temperature

METER_NOISE_KW = 0.02  # An idle clamp may read a few watts below zero.
NO_POWER_KW = 0.005  # Even a controller draws this, so a lower mean counts as a reading of zero.
IDLE_KW = 0.1  # This is above standby, and below any compressor.
RUNNING_KW = 0.3  # A compressor draws at least this.
FALSE_STANDBY_KW = 3  # Standby of a few watts reads as more than this if W is taken for kW.
# The air's temperature does not leap by this much within this time. Of two such readings, the one
# that is further from a mild day is a placeholder, such as -63.5 from a pump that rests.
LEAP_C, LEAP_WITHIN_S, _MILD_C = 25, 2 * 3600, 10
_WATER_RANGE_C = (-40.0, 150.0)
# A gateway's `max_kw` defaults to a house's. This one is far above any house, as a dataset may hold
# large buildings, yet a pump of over 0.5 kW exceeds it if its energy is in Wh.
DATASET_MAX_KW = 500.0
FEEDER_MAX_KW = 1e6  # This is beyond any substation.
# An hour stands apart from a pump's other hours if it is this many times as high, and also higher
# by more than a backup heater or a car's charger draws.
SPIKE_FACTOR = 3
LARGEST_STEP_KW = 30
FEEDER_SPIKE_FACTOR = 10  # A feeder's rare high hours are what it is measured for.

# A footer or a few broken rows are skipped. More than these mean that a file is misunderstood.
TOLERATED_ROWS = 3
_TOLERATED_SHARE = 0.02  # of rows that are unreadable, or contradict others
MOST_IMPOSSIBLE_SHARE = 0.2  # of rows whose values cannot be

# This is more than any time zone's offset, so a device in the wrong zone passes.
MAX_AHEAD_S = 86400
MAX_HOLD_S = 65 * 60  # A value holds this long. It suits an hourly source, with some slack.
MISSED_A_READING = 1.5  # A gap of this many intervals is nearer to two than to one.


class Reason(StrEnum):
    """Says why a reading was skipped."""

    MALFORMED = "malformed"
    TOO_LARGE = "too large"
    NO_FIELD = "field missing"
    NO_CHANNEL = "channel missing"
    NO_VALUE = "device has no value"
    NEGATIVE = "negative"
    OUT_OF_RANGE = "out of range"
    LEAP = "counter leaps"
    BAD_TIME = "bad time"
    RETAINED = "retained, age unknown"
    QUEUED = "queued, age unknown"
    REPEATED = "repeated"
    LATE = "too late"
    CLOCK = "gateway clock is behind"
    FROZEN = "frozen"
    PLACEHOLDER = "placeholder"


class Rejected(Exception):  # noqa: N818
    """Says that a reading is to be counted and skipped."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else str(reason))
        self.reason = reason


def tolerated(rows: int) -> float:
    """Return how many of so many rows may be unreadable, or contradict others."""
    return max(min(TOLERATED_ROWS, rows // 4), _TOLERATED_SHARE * rows)


def is_placeholder(temp_c: Any, neighbour_c: Any) -> Any:
    """Return whether an outdoor temperature is the false side of a leap. It also takes arrays."""
    is_further = abs(temp_c - _MILD_C) > abs(neighbour_c - _MILD_C)
    return (abs(temp_c - neighbour_c) > LEAP_C) & is_further


def real_range(signal: str, max_kw: float) -> tuple[float, float]:
    """Return the lowest and highest value that a power, counter or channel can really have."""
    ranges = {POWER: (0, max_kw), COUNTER: (0, 1e12), OUTDOOR_TEMP: OUTDOOR_RANGE_C}
    return ranges.get(signal) or (_WATER_RANGE_C if is_temperature(signal) else (-1e15, 1e15))


def checked_value(signal: str, value: float, max_kw: float) -> float:
    """Return a power, counter or channel value, or raise Rejected if it cannot be real."""
    if signal == POWER and -METER_NOISE_KW <= value <= max_kw:
        return max(value, 0.0)
    low, high = real_range(signal, max_kw)
    if low <= value <= high:
        return value
    unit = " kW" if signal == POWER else ""
    if value < low == 0:
        raise Rejected(Reason.NEGATIVE, f"{value:g}{unit}")
    raise Rejected(Reason.OUT_OF_RANGE, f"{value:g}{unit} is not between {low:g} and {high:g}")
