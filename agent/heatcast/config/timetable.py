"""Reads a five-field cron line, and finds its times in a time zone.

APScheduler's trigger searches the calendar, but it does not read a line as cron does: it counts
weekdays from Monday, needs both the day and the weekday to match, and fires twice when the clocks
go back. So it gets lists of plain numbers, and wall-clock times without any clock change.
"""

import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
# Each field has a title, its lowest and highest number, and the names of its first numbers.
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("weekday", 0, 7, _WEEKDAYS),  # Both 0 and 7 are Sunday.
)
_PART = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/([1-9]\d?))?", re.ASCII)
_MINUTE = timedelta(minutes=1)
# The search ends with the year 9999, and every date falls on every weekday within 28 years.
_LATE = datetime(9970, 1, 1, tzinfo=UTC)


def check(line: str) -> None:
    """Raise ValueError unless this is a cron line with a time that comes."""
    if _trigger(line).get_next_fire_time(None, _LATE) is None:
        raise ValueError(f"{line!r} never comes, since none of its months has such a day")


@lru_cache(maxsize=1024)  # The daemon asks about each pump every few seconds.
def next_time_s(line: str, after_s: float, zone: ZoneInfo) -> float:
    """Return the line's first time after `after_s`.

    A time that the clocks repeat counts the first time only. One that they skip counts as soon as
    they have changed.
    """
    wall = datetime.fromtimestamp(after_s, zone).replace(second=0, microsecond=0, tzinfo=UTC)
    while True:
        wall = _trigger(line).get_next_fire_time(None, wall + _MINUTE)
        local: datetime = wall.replace(tzinfo=zone, fold=0)
        while local.astimezone(UTC).astimezone(zone) != local:
            local += _MINUTE
        if local.timestamp() > after_s:
            return local.timestamp()


def latest_time_s(line: str, after_s: float, until_s: float, zone: ZoneInfo) -> float | None:
    """Return the line's last time after `after_s`, up to and with `until_s`, or None."""
    # A gateway may have been off for years, so the times are not gone through one by one.
    seconds = range(int(after_s), int(until_s))
    count = bisect_right(seconds, until_s, key=lambda time_s: next_time_s(line, time_s, zone))
    return next_time_s(line, seconds[count - 1], zone) if count else None


@lru_cache(maxsize=4)
def _trigger(line: str) -> OrTrigger:
    texts = line.lower().split()
    if len(texts) != len(_FIELDS):
        raise ValueError(
            'must give minute, hour, day, month and weekday, such as "0 6 25 * *" for 06:00 on '
            f"the 25th, not {line!r}"
        )
    *numbers, weekdays = (_numbers(text, *each) for text, each in zip(texts, _FIELDS, strict=True))
    minute, hour, day, month = (",".join(map(str, each)) for each in numbers)
    weekday = ",".join(_WEEKDAYS[number % 7] for number in weekdays)
    # In cron, either the day or the weekday will do, unless one of them begins with a star.
    has_star = texts[2].startswith("*") or texts[4].startswith("*")
    days = [(day, weekday)] if has_star else [(day, "*"), ("*", weekday)]
    common = {"minute": minute, "hour": hour, "month": month, "timezone": UTC}
    return OrTrigger([CronTrigger(day=day, day_of_week=weekday, **common) for day, weekday in days])


def _numbers(text: str, title: str, lowest: int, highest: int, names: tuple[str, ...]) -> list[int]:
    """Return the numbers that one field stands for."""
    known = {name: number for number, name in enumerate(names, lowest)}
    known |= {word: n for n in range(lowest, highest + 1) for word in (str(n), f"{n:02}")}
    numbers: set[int] = set()
    for part in text.split(","):
        found = _PART.fullmatch(part)
        if not found or any(word and word not in known for word in found.group(1, 2)):
            raise ValueError(
                f"the {title} must be *, or from {lowest} to {highest}, or a list, range or step "
                f"of those, not {part!r}"
            )
        first = known.get(found[1], lowest)
        last = known.get(found[2], first if found[1] and not found[3] else highest)
        if found[2] == "sun" and first:
            last = highest
        if last < first:
            raise ValueError(f"the {title}s {part!r} run backwards; give two ranges with a comma")
        numbers.update(range(first, last + 1, int(found[3] or 1)))
    return sorted(numbers)
