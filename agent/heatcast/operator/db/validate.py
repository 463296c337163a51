"""Classifies a message from the fleet as a forecast, a gateway's health, cleared or rejected."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from heatcast.config.names import is_id
from heatcast.core.message import (
    EARLIER_MONTHS,
    LADDER_PERCENTILES,
    LONGEST_WAIT_S,
    RESPONSE_TEMPS_C,
    STALE_AFTER_S,
    Forecast,
    Health,
    LastMonth,
    forecast_topic,
    health_topic,
)
from heatcast.core.timestamps import DAY_S, PLAUSIBLE_S, parse_time
from heatcast.forecast.base.calendar import month_after, utc_start_s
from heatcast.operator.db.packed import implausible_sizes, joined, largest_value, pack

TOPICS = (forecast_topic("+"), health_topic("+"))
# A forecast takes about four fifths of this.
MAX_BYTES = 32 * 1024
# A forecast from the future would outrank the true ones that follow it, so a gateway's clock may
# be only this far ahead of ours.
CLOCK_SLACK_S = 15 * 60

Reason = Literal["invalid", "oversized", "future", "wrong_topic", "outdated"]

_MAX_VALUE = 1e9  # far beyond any pump, and small enough that sums of squares stay finite
_MAX_COUNT = 2**53  # up to here, JSON readers that use floats keep integers exact
_MOST_PUMPS = 10_000  # of one gateway, whatever it says
_MAX_TEXT = 200  # characters of a sender's text that we store and show
_OUTDATED = "it is from heatcast 0.1, which sends no response; upgrade the gateway"
_RUNGS = len(LADDER_PERCENTILES)
_PATTERN_ERROR = re.compile(r"`str` matching regex '(.*)'")


class Received(NamedTuple):
    """Holds a forecast that passed the checks."""

    forecast: Forecast
    issued_s: int
    reading_s: int  # of the last reading; 0 if there is none
    packed: bytes
    payload: bytes
    correction: bytes | None = None  # a packed `Correction`, which only `heatcast batch` gives

    @property
    def sound_days(self) -> int:
        return sound_days(self.forecast, self.packed)

    @property
    def silent_s(self) -> int:
        """Return the time after which the gateway is silent, unless it sends another forecast."""
        due_at = self.forecast.next_due_at
        due_s = min(parse_time(due_at)[0], self.issued_s + LONGEST_WAIT_S) if due_at else 0
        return max(self.issued_s + STALE_AFTER_S, int(due_s) + DAY_S)


class Rejected(NamedTuple):
    """Holds a message that failed the checks, with the reason."""

    reason: Reason
    topic: str
    detail: str
    payload: bytes
    feeder: str | None = None  # that an outdated forecast names


class Cleared(NamedTuple):
    """Stands for an empty message, which removes a topic's retained one."""

    topic: str


Item = Received | Health | Rejected | Cleared


def sound_days(forecast: Forecast, packed: bytes) -> int:
    """Return how many days of readings a forecast rests on, or 0 if they cannot be right."""
    odd = forecast.basis.implausible
    # Under a wrong unit, only the days without any use are left.
    mostly_odd = odd and odd.ongoing and odd.days >= forecast.history_days
    if not forecast.basis.last_reading_at or mostly_odd or implausible_sizes(joined([packed]))[0]:
        return 0
    return max(forecast.history_days, 1)


def stated_pumps(health: Health) -> int:
    """Return how many pumps a gateway has by its own account, which is at least one."""
    return min(health.pumps or 1, _MOST_PUMPS)


def storable(text: str) -> str:
    """Return a sender's text without the one character that PostgreSQL refuses."""
    return text.replace("\0", "\ufffd")


def _escaped(text: str) -> str:
    """Return the text cut short, with its control codes escaped."""
    return repr(text[:_MAX_TEXT])[1:-1]


def classify(topic: str, payload: bytes, now_s: float) -> Item:
    """Decode and check a message. One that is at fault comes back as `Rejected`."""

    def rejected(reason: Reason, detail: str) -> Rejected:
        return Rejected(reason, _escaped(topic), _escaped(detail), payload[:MAX_BYTES])

    if not payload:
        return Cleared(_escaped(topic))
    if len(payload) > MAX_BYTES:
        return rejected("oversized", f"{len(payload):,} bytes; the limit is {MAX_BYTES:,}")
    try:
        if topic.endswith("/health"):
            health = msgspec.json.decode(payload, type=Health)
            if not is_id(health.gateway_id):
                return rejected("invalid", "gateway_id is not 1 to 64 letters, digits and _ . : -")
            if topic != health_topic(health.gateway_id):
                return rejected("wrong_topic", f"it is from gateway {health.gateway_id}")
            for each in health.renamed or ():
                if not (is_id(each.old) and is_id(each.new)):
                    return rejected("invalid", "an id is not 1 to 64 letters, digits and _ . : -")
                if parse_time(each.at)[0] > PLAUSIBLE_S[1]:
                    return rejected("future", f"a pump was renamed at {each.at}")
            return health
        forecast = msgspec.json.decode(payload, type=Forecast)
        if topic != forecast_topic(forecast.pump_id):
            return rejected("wrong_topic", f"it is for pump {forecast.pump_id}")
        if (issued_s := parse_time(forecast.issued_at)[0]) > now_s + CLOCK_SLACK_S:
            return rejected("future", f"it was issued at {forecast.issued_at}")
        if not (is_id(forecast.pump_id) and is_id(forecast.gateway_id)):
            return rejected("invalid", "an id is not 1 to 64 letters, digits and _ . : -")
        if len(feeder := forecast.feeder or "") > _MAX_TEXT or "\0" in feeder:
            return rejected("invalid", f"feeder is not text of up to {_MAX_TEXT} characters")
        if forecast.response is None:
            return rejected("outdated", _OUTDATED)._replace(feeder=forecast.feeder)
        if forecast.response.whole_feeder:
            return rejected("invalid", "only `heatcast batch` forecasts a whole feeder")
        return checked(forecast, issued_s, payload)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        return rejected("invalid", _PATTERN_ERROR.sub(_expected_form, str(error)))


def _expected_form(error: re.Match[str]) -> str:
    """Return an example of the expected text, to replace the schema's regular expression."""
    is_time = "T" in error[1]
    return "a time in UTC such as 2026-01-31T06:00:00Z" if is_time else "a month such as 2026-01"


def checked(forecast: Forecast, issued_s: float, payload: bytes) -> Received:
    """Return the forecast with its packed form, after the checks that the schema cannot express.

    Raises ValueError if one of them fails.
    """
    months = forecast.months
    last = forecast.last_month
    basis = forecast.basis
    calendar = tuple((month.month, month.start, month.end) for month in months)
    start_s, end_s = _first_month_s(last.month, calendar)
    if tuple(forecast.ladder_percentiles) != LADDER_PERCENTILES:
        raise ValueError(f"ladder_percentiles is not {list(LADDER_PERCENTILES)}")
    for month in months:
        energy = month.energy_kwh
        if len(month.ladder_kwh) != _RUNGS or not energy.p10 <= energy.p50 <= energy.p90:
            raise ValueError(f"{month.month} needs {_RUNGS} rungs, and p10, p50 and p90 in order")
    if forecast.response is None or tuple(forecast.response.temps_c) != RESPONSE_TEMPS_C:
        raise ValueError(f"response.temps_c is not {list(RESPONSE_TEMPS_C)}")
    packed = pack(forecast, forecast.response)
    values = [largest_value(packed), forecast.history_days, basis.outdoor_temp_days]
    values += map(_largest_in, forecast.past_months)
    names = [account.month for account in forecast.earlier_months]
    if names != [name for name in _months_before(last.month) if name in names]:
        raise ValueError("earlier_months are not in order, within a year, and before last_month")
    if max(values) > _MAX_VALUE or forecast.sequence > _MAX_COUNT:
        raise ValueError("a value is beyond any heat pump's")
    if not start_s <= issued_s < end_s:
        raise ValueError("issued_at is not in the first month")
    if forecast.next_due_at and parse_time(forecast.next_due_at)[0] < issued_s:
        raise ValueError("next_due_at is before issued_at")
    if forecast.timetabled_at and parse_time(forecast.timetabled_at)[0] > issued_s:
        raise ValueError("timetabled_at is after issued_at")
    reading_s = parse_time(basis.last_reading_at)[0] if basis.last_reading_at else 0
    reading_s = min(reading_s, issued_s)
    return Received(forecast, int(issued_s), int(reading_s), packed.tobytes(), payload)


def _largest_in(account: LastMonth) -> float:
    """Return the largest value in a month's account, or raise ValueError if it makes no sense."""
    values = [account.measured_kwh or 0, account.estimated_kwh]
    if audit := account.audit:
        values += [audit.days, audit.expected_kwh, abs(audit.excess_kwh)]
        values += audit.usual_daily_kwh or []
    if first := account.forecast:
        parse_time(first.issued_at)
        if len(first.ladder_kwh) not in (0, _RUNGS):
            raise ValueError(f"the forecast for {account.month} needs {_RUNGS} rungs")
        values += msgspec.structs.astuple(first.energy_kwh)
        values += [*first.ladder_kwh, first.own_sd_kwh, first.measured_kwh]
    return max(values)


@lru_cache(maxsize=16)
def _months_before(month: str) -> list[str]:
    return [month_after(month, number) for number in range(-EARLIER_MONTHS, 0)]


@lru_cache(maxsize=256)  # a fleet has few calendars
def _first_month_s(last_month: str, calendar: tuple[tuple[str, ...], ...]) -> tuple[float, float]:
    """Return the first month's start and end, in seconds since 1970.

    Raises ValueError unless the months follow one another and fit their edges.
    """
    edges_s = [parse_time(text)[0] for text in (calendar[0][1], *(end for _, _, end in calendar))]
    for number, (name, start, _) in enumerate(calendar):
        joined = number == 0 or start == calendar[number - 1][2]
        in_turn = name == month_after(last_month, number + 1) and "01" <= last_month[5:] <= "12"
        if not (joined and in_turn):
            raise ValueError("the months do not follow one another")
    for edge_s, (name, _, _) in zip(edges_s, calendar, strict=False):
        if abs(edge_s - utc_start_s(name)) > DAY_S or edge_s < PLAUSIBLE_S[0]:
            raise ValueError(f"{name} does not start on its first day, in 1990 or later")
    if not 27 * DAY_S < edges_s[-1] - edges_s[-2] < 32 * DAY_S:
        raise ValueError("the last month is not a month long")
    return edges_s[0], edges_s[1]
