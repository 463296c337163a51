"""Reads times as devices and people write them. Inside heatcast they are UTC seconds since 1970."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal

from heatcast.core.errors import HeatcastError

Clock = Callable[[], float]  # such as time.time or time.monotonic
DateOrder = Literal["dmy", "mdy", "ymd"]  # "ymd" makes 2024021314 an hour, and not seconds

PLAUSIBLE_S = (631_152_000, 4_102_444_800)  # 1990 to 2100
DAY_S = 86400
COMPACT_HOUR = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-4])")

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_LONGEST_TIME = 64  # characters
_SPREADSHEET_EPOCH_DAY = 25569  # a spreadsheet's number for 1 January 1970
_NUMBER = re.compile(r"\d+([.,]\d*)?(e\+?\d+)?")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ )?"
_DATE = r"\d{8}|(?:\w{1,9}(?:[-/.,]\ ?|\ )){2}\d{1,4}\.?"  # dateutil reads it
_TIME_OF_DAY = r"\d\d?(?:[:.]\d\d){1,2}(?:[.,]\d+)?(?:\s?[ap]m)?|\d\d?\s?[ap]m"
_ZONE = r"(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_h>\d\d?):?(?P<zone_m>\d\d)?)?"
_SPELLED = re.compile(
    rf"{_WEEKDAY}(?P<date>{_DATE})(?:(?:,?\s+|t|_|\ -\ )(?P<time>{_TIME_OF_DAY}))?\s?{_ZONE}"
)
# Some files tell the passes of autumn's repeated hour apart as 2A:15 and 2B:15, or 02:15 A and B.
_PASS = re.compile(r"(?<![\d:.])(0?[0-3])(?:[ab](?=[:.]\d\d)|((?::\d\d){1,2}) ?[ab]$)")
_DAY_AND_MONTH = re.compile(rf"{_WEEKDAY}(\d\d?)([-/. ]) ?(\d\d?)[-/. ]", re.IGNORECASE)


def iso(time_s: float) -> str:
    """Return a time as UTC text, to the second, such as 2027-01-14T06:00:00Z."""
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def moment(time: float | str) -> str:
    """Return seconds since 1970, or the text of `iso`, for people: 2027-01-14 06:00 UTC."""
    text = time if isinstance(time, str) else iso(time)
    return f"{text[:10]} {text[11:16]} UTC"


def parse_time(text: str, order: DateOrder | None = None) -> tuple[float, bool]:
    """Return seconds since 1970, and whether they are UTC rather than an unknown local clock's.

    Raises ValueError, also for a date such as 01/02/2024 without an `order`.
    """
    clock_s, offset_s = parse_clock(text, order)
    return (clock_s, False) if math.isnan(offset_s) else (clock_s - offset_s, True)


def parse_clock(text: str, order: DateOrder | None = None) -> tuple[float, float]:
    """Return the written clock's seconds since 1970, and its offset from UTC or NaN."""
    # fromisoformat takes any character between date and time, so it would misread other forms.
    if text[4:5] == "-" or text[8:9] == "T":
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            if (offset := moment.utcoffset()) is None:
                return (moment - _EPOCH).total_seconds(), math.nan
            return (moment - _UTC_EPOCH + offset).total_seconds(), offset.total_seconds()
    text = _PASS.sub(r"\1\2", text.lower())
    if text.isdecimal() and (len(text) in (8, 12, 14) or order == "ymd"):
        text = f"{text[:8]} {text[8:10] or '00'}:{text[10:12] or '00'}:{text[12:] or '00'}"
    if _NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    if len(text) > _LONGEST_TIME or not (match := _SPELLED.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a time")
    date, time, utc, sign, zone_h, zone_m = match.groups()
    clock_s = _midnight_s(date, order) + time_of_day_s(time or "0:00")
    if not sign:
        return clock_s, 0.0 if utc else math.nan
    return clock_s, (3600 * int(zone_h) + 60 * int(zone_m or 0)) * (-1 if sign == "-" else 1)


@lru_cache(maxsize=2048)  # the minutes of a day
def time_of_day_s(text: str) -> float:
    """Return the seconds since midnight of a text such as 14:05 or 2:05 pm, up to 24:00.

    Raises ValueError for any other text.
    """
    text = _PASS.sub(r"\1\2", text.lower())
    if re.fullmatch(_TIME_OF_DAY, text):
        parts = re.split("[:.]", text.rstrip("apm").strip().replace(",", "."), maxsplit=2)
        hour, minute, second = (*map(float, parts), 0.0, 0.0)[:3]
        if text.endswith("m"):
            hour = hour % 12 + (12 if text.endswith("pm") else 0)
        if (seconds := 3600 * hour + 60 * minute + second) <= DAY_S and minute < 60 >= second:
            return seconds
    raise ValueError(f"{text[:40]!r} is not a time of day")


def epoch_s(number: float) -> float:
    """Return seconds since 1970, from a number of either seconds or milliseconds."""
    return number / 1000 if number > 1e11 else number  # 1e11 is 1973 as ms, but 5138 as s.


def date_orders(text: str) -> list[DateOrder]:
    """Return the orders in which a date could be read, or none if the order makes no difference."""
    if not (match := _DAY_AND_MONTH.match(text)):
        return []
    first, second = int(match[1]), int(match[3])
    if first == second or min(first, second) > 12:
        return []
    if second > 12:
        return ["mdy"]
    return ["dmy"] if first > 12 or match[2] == "." else ["dmy", "mdy"]


def start_of_day_s(day: date, zone: tzinfo) -> float:
    """Return when a local day begins, in seconds since 1970."""
    return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()


def offsets_s(clock_s: float, zone: tzinfo) -> tuple[float, float]:
    """Return a local clock's UTC offsets in seconds, before and after a clock change.

    They are the same unless the clock changes just then.
    """
    shown = (_EPOCH + timedelta(seconds=clock_s)).replace(tzinfo=zone)
    before, after = (shown.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    return before.total_seconds(), after.total_seconds()


def utc_candidates_s(clock_s: float, zone: tzinfo) -> tuple[float, ...]:
    """Return the times at which a local clock shows this: none in spring's gap, two in autumn."""
    first, second = (clock_s - offset_s for offset_s in offsets_s(clock_s, zone))
    return tuple(sorted({first, second})) if first <= second else ()


def _from_number(number: float) -> tuple[float, float]:
    if 35_000 < number < 75_000:  # a spreadsheet's days, 1995 to 2105
        return float(round((number - _SPREADSHEET_EPOCH_DAY) * DAY_S)), math.nan
    if 9e8 < epoch_s(number) < 5e9:  # 1998 to 2128
        return epoch_s(number), 0.0
    raise ValueError(f"{number:g} is not a time")


@lru_cache(maxsize=4096)  # dateutil is slow, and many rows share a date.
def _midnight_s(date: str, order: DateOrder | None) -> float:
    """Return a date's midnight in seconds since 1970, or raise ValueError.

    dateutil would guess, swap day and month, and fill in missing parts, so its result is checked.
    """
    from dateutil import parser  # It is loaded only when needed, since most devices write ISO 8601.

    if re.fullmatch(r"\d\d?-\d\d?-\d\d?", date):
        raise ValueError(f"{date!r} may have its year first or last")
    possible = date_orders(date)
    if order is None and len(possible) > 1:
        raise ValueError(f"{date!r} may have its day or its month first")
    day_first = bool(possible) and (order or possible[0]) == "dmy"
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
    try:
        day, again = (parser.parse(date, dayfirst=day_first, default=each) for each in defaults)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{date!r} is not a date") from error
    swapped = possible and int(re.split(r"\D", date)[0]) != (day.day if day_first else day.month)
    if day != again or swapped or day.year < 1000:
        raise ValueError(f"{date!r} is not a date")
    return (day - _EPOCH).total_seconds()


def moment_s(text: str, zone: tzinfo) -> float:
    """Return the value of `--at` in seconds since 1970. It is in `zone` unless it has its own."""
    try:
        time_s, zoned = parse_time(text)
        if not PLAUSIBLE_S[0] < time_s < PLAUSIBLE_S[1]:
            raise ValueError(f"{text!r} is not between 1990 and 2100")
        if not (moments_s := (time_s,) if zoned else utc_candidates_s(time_s, zone)):
            raise ValueError(f"the clocks in {zone} skip {text}")
    except ValueError as error:
        raise HeatcastError(f"--at: {error}; write it like 2027-01-14T06:00:00Z") from None
    return moments_s[0]
