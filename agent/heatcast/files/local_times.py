"""Turns a file's local times into UTC, through the clock changes."""

from collections import Counter, defaultdict
from zoneinfo import ZoneInfo

import numpy as np

from heatcast.core.arrays import Flags, Floats
from heatcast.core.errors import InputFileError
from heatcast.core.timestamps import PLAUSIBLE_S, offsets_s

_STEP_S = 900  # clocks only change on a quarter hour


def to_utc(seconds: Floats, zoned: Flags, has_value: Flags, zone: ZoneInfo) -> tuple[Floats, bool]:
    """Also return whether the file's clock turned out to ignore the clock changes."""
    if len(odd := seconds[(seconds < PLAUSIBLE_S[0]) | (seconds > PLAUSIBLE_S[1])]):
        raise InputFileError(
            f"a row is dated {np.datetime64(int(odd[0]), 's')}, outside 1990 to 2100"
        )
    steps, step_of = np.unique(seconds // _STEP_S * _STEP_S, return_inverse=True)
    by_step_s = np.array([offsets_s(step_s, zone) for step_s in steps])
    before_s, after_s = np.where(zoned, 0, by_step_s[step_of].T)
    time_s = seconds - before_s

    # A clock that shows spring's missing hour, and the next one too, never changed.
    for missing_s in np.unique(time_s[(after_s > before_s) & has_value]):
        same_hour = (time_s <= missing_s) & (time_s >= missing_s // 3600 * 3600)
        if (same_hour & (before_s == after_s)).any():
            # Winter time is the smallest offset of three days spread over a year.
            winter_s = min(offsets_s(seconds[0] + 86400 * day, zone)[0] for day in (0, 120, 240))
            return np.where(zoned, seconds, seconds - winter_s), True

    autumn = np.flatnonzero(after_s < before_s)
    if len(seconds) > 1 and np.median(np.diff(seconds)) < 0:  # the newest row is first
        autumn = autumn[::-1]
    second = autumn[_in_second_pass(seconds[autumn].tolist())]
    time_s[second] = seconds[second] - after_s[second]
    return time_s, False


def _in_second_pass(clocks_s: list[float]) -> Flags:
    """Autumn's hour is on its second pass once a time repeats, or the clock has stepped back."""
    seen: Counter[float] = Counter()
    latest_s: dict[float, float] = defaultdict(float)
    stepped_back = set()
    found = []
    for clock_s in clocks_s:
        night = (clock_s + 43200) // 86400
        if clock_s < latest_s[night]:
            stepped_back.add(night)
        found.append(seen[clock_s] % 2 == 1 if seen[clock_s] else night in stepped_back)
        seen[clock_s] += 1
        latest_s[night] = max(latest_s[night], clock_s)
    return np.array(found, dtype=bool)
