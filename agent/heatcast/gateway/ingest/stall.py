"""Tells a stalled outdoor sensor from steady weather. The thresholds are rules of thumb."""

from heatcast.core.aggregates import HOUR_S
from heatcast.readings.limits import MISSED_A_READING

FROZEN_AFTER_S = 24 * HOUR_S  # Real weather changes between day and night.
# Fog does not hold the temperature within a fraction of a degree for this long.
_STALL_S = 12 * HOUR_S
_WHOLE_DEGREES_STALL_S = 18 * HOUR_S
# A shorter stall shows by the jump with which the sensor catches up.
_SHORT_STALL_S = 3 * HOUR_S
_JUMP_C = 2.5
_MIN_REPEATS = 6  # A sensor that seldom reports may well meet a value a few times.


def was_stall(old_c: float, length_s: float, repeats: int, new_c: float, silence_s: float) -> bool:
    """Return whether a run of `old_c` was a stall.

    `new_c` has ended the run, `silence_s` after its last repeat.
    """
    if repeats < _MIN_REPEATS:
        return False
    if abs(new_c - old_c) >= _JUMP_C and silence_s < HOUR_S:
        return length_s >= _SHORT_STALL_S
    if silence_s > MISSED_A_READING * length_s / repeats:
        # The run may have gone on unheard. At least half must be heard, or any outage would make a
        # stall.
        length_s += min(silence_s, length_s)
    return length_s >= (_STALL_S if old_c % 1 or new_c % 1 else _WHOLE_DEGREES_STALL_S)
