"""Times as devices and people write them. Inside heatcast a time is seconds since 1970, UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

Clock = Callable[[], float]  # such as time.time or time.monotonic
DateOrder = Literal["dmy", "mdy"]

PLAUSIBLE_S = (631_152_000, 4_102_444_800)  # 1990 to 2100

_EPOCH = datetime(1970, 1, 1)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPREADSHEET_EPOCH_DAY = 25569  # a spreadsheet's number for 1 January 1970
_NUMBER = re.compile(r"\d+(\.\d*)?(e\+?\d+)?", re.IGNORECASE)
_SPELLED = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.]\ ?|\ )
    (?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.,]\ ?|\ )(?P<c>\d{1,4})
    (?:(?:,?\s+|t)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?
       \s?(?P<half>[ap]m)?)?
    \s?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_h>\d\d?):?(?P<zone_m>\d\d)?)?""",
    re.VERBOSE,
)


def iso(time_s: float) -> str:
    """In UTC, to the second: 2027-01-14T06:00:00Z."""
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def parse_time(text: str, order: DateOrder | None = None) -> tuple[float, bool]:
    """Return seconds since 1970, and whether they are UTC rather than an unknown local clock's.

    Raises ValueError, also for a date such as 01/02/2024 without an `order`.
    """
    if _NUMBER.fullmatch(text) and not (text.isdigit() and len(text) == len("20240201")):
        return _from_number(float(text))
    # fromisoformat takes any character between date and time, so it would misread other forms.
    if text[4:5] == "-" or text[:8].isdigit():
        try:
            return _seconds(datetime.fromisoformat(text))
        except ValueError:
            pass
    match = _SPELLED.fullmatch(text.lower())
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a time")
    return _from_spelling(match, order)


def epoch_s(number: float) -> float:
    """Read seconds or milliseconds since 1970."""
    return number / 1000 if number > 1e11 else number  # 1973 as ms, but the year 5138 as s


def date_orders(text: str) -> list[DateOrder]:
    """The orders in which a date could be read; none if the order makes no difference."""
    match = None if text[:4].isdigit() else _SPELLED.fullmatch(text.lower())
    if match is None or not (match["a"] + match["b"]).isdigit():
        return []
    first, second = int(match["a"]), int(match["b"])
    if first == second or min(first, second) > 12:
        return []
    if second > 12:
        return ["mdy"]
    return ["dmy"] if first > 12 or match["mark"].startswith(".") else ["dmy", "mdy"]


def offsets_s(clock_s: float, zone: ZoneInfo) -> tuple[float, float]:
    """A local clock's offsets before and after a change; the same unless it changes just then."""
    shown = (_EPOCH + timedelta(seconds=clock_s)).replace(tzinfo=zone)
    before, after = (shown.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    return before.total_seconds(), after.total_seconds()


def local_readings_s(clock_s: float, zone: ZoneInfo) -> tuple[float, ...]:
    """The moments at which a local clock shows this: none in spring's gap, two in autumn."""
    first, second = (clock_s - offset_s for offset_s in offsets_s(clock_s, zone))
    return tuple(sorted({first, second})) if first <= second else ()


def _seconds(moment: datetime) -> tuple[float, bool]:
    if moment.tzinfo is None:
        return (moment - _EPOCH).total_seconds(), False
    return moment.timestamp(), True


def _from_number(number: float) -> tuple[float, bool]:
    if 35_000 < number < 75_000:  # a spreadsheet's days, 1995 to 2105
        return float(round((number - _SPREADSHEET_EPOCH_DAY) * 86400)), False
    if 9e8 < epoch_s(number) < 5e9:  # 1998 to 2128
        return epoch_s(number), True
    raise ValueError(f"{number:g} is not a time")


def _from_spelling(match: re.Match[str], order: DateOrder | None) -> tuple[float, bool]:
    a, b, c = match["a"], match["b"], match["c"]
    if a.isdigit() and len(a) == 4:
        year, month, day = a, b, c
    elif len(c) != 4 and match["mark"] == "-" and (a + b).isdigit():
        raise ValueError(f"{match[0]!r} may have its year first or last")
    else:
        possible = date_orders(match[0])
        if order is None and len(possible) > 1:
            raise ValueError(f"{match[0]!r} may have its day or its month first")
        month_first = a.isalpha() or (b.isdigit() and (order or [*possible, "dmy"][0]) == "mdy")
        year = c if len(c) == 4 else f"20{c}"
        month, day = (a, b) if month_first else (b, a)
    hour = int(match["hour"] or 0)
    minute = int(match["minute"] or 0)
    second = float(match["second"] or 0)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    of_day_s = 3600 * hour + 60 * minute + second
    if of_day_s > 86400 or minute > 59 or second > 60 or len(year) != 4:  # 24:00 is allowed
        raise ValueError(f"{match[0]!r} is not a time")
    month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    clock_s, _ = _seconds(datetime(int(year), month_number, int(day)))
    offset_s = 3600 * int(match["zone_h"] or 0) + 60 * int(match["zone_m"] or 0)
    zoned = bool(match["utc"] or match["sign"])
    return clock_s + of_day_s + (offset_s if match["sign"] == "-" else -offset_s), zoned
