"""Finds a stream's value and time in a payload."""

import json
import math
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from heatcast.config.streams import Keys, Stream
from heatcast.core.timestamps import epoch_s, iso, parse_time, utc_candidates_s
from heatcast.core.units import ELECTRIC_SIGNALS, NO_VALUE_WORDS
from heatcast.readings.limits import MAX_AHEAD_S, Reason, Rejected

# These two bound the time and memory that one message can cost.
MAX_PAYLOAD_BYTES = 64 * 1024
MAX_JSON_DEPTH = 32
# A clock that has not been set starts in 1970 or 2000.
EARLIEST_REAL_TIME_S = 1_262_304_000  # 2010

ABSENT = object()
_LONGEST_POWER_CUT_S = 92 * 86400  # A gateway without a clock battery may wake this far behind.
_SWITCH_WORDS = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}
_OFFLINE_WORDS = ("offline", "false", "0")


class AheadOfClock(Rejected):
    """Rejects a reading that may be right, with the gateway's clock behind."""


def parse_payload(payload: bytes) -> Any:
    """Return the payload as JSON, or else as text, or raise Rejected.

    Text with semicolons, as ebusd sends it, becomes a list.
    """
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise Rejected(Reason.TOO_LARGE, f"over {MAX_PAYLOAD_BYTES} bytes")
    text = payload.decode("utf-8", "replace").strip("\ufeff\0 \t\r\n")
    if not text.startswith(("{", "[", '"')):
        return text.split(";") if ";" in text else text
    try:
        document = _parse_json(text)
        too_deep = text.count("{") + text.count("[") > MAX_JSON_DEPTH and _too_deep(document)
    except RecursionError:
        too_deep = True
    except ValueError:
        raise Rejected(Reason.MALFORMED, f"{text[:40]!r} is not valid JSON") from None
    if too_deep:
        raise Rejected(Reason.TOO_LARGE, f"JSON nested over {MAX_JSON_DEPTH} deep")
    is_wrapped = type(document) is list and len(document) == 1 and type(document[0]) is dict
    return document[0] if is_wrapped else document


def find(document: Any, alternatives: tuple[Keys, ...]) -> Any:
    """Return the value at the first path that leads to one, or ABSENT.

    The key "*" takes an object's first entry.
    """
    for keys in alternatives:
        value = document
        for key in keys:
            if type(value) is dict and key == "*":
                value = next(iter(value.values()), ABSENT)
            elif type(value) is dict:
                value = value.get(str(key), ABSENT)
            elif type(value) is list and type(key) is int and 0 <= key < len(value):
                value = value[key]
            else:
                value = ABSENT
        if value is not ABSENT and type(value) is not dict:
            return value
    return ABSENT


def read_value(stream: Stream, document: Any) -> float | None:
    """Return the value in kW, kWh or °C, or None if a preset's message is about something else."""
    found = find(document, stream.fields)
    if found is ABSENT:
        if stream.preset is not None and (type(document) is dict or stream.fields != ((),)):
            return None
        keys = f"; its keys are {list(document)[:12]!r:.200}" if type(document) is dict else ""
        raise Rejected(Reason.NO_FIELD, f"nothing at {list(stream.fields[0]) or 'the top'}{keys}")
    if stream.unless and find(document, stream.unless) is not ABSENT:
        return None
    if type(found) is list and stream.channel_list and found:
        found = _without_tariffs(found, find(document, (stream.channel_list,)))
    if stream.channels and (found := _chosen_channels(stream, document, found)) is ABSENT:
        return None
    electric = stream.signal in ELECTRIC_SIGNALS
    if type(found) is list and electric and stream.fields[0] and found:
        value = sum(_number(phase, allow_switch=False) for phase in found)
    else:
        value = _number(found, allow_switch=stream.is_switch or not electric)
    if value in stream.no_value:
        raise Rejected(Reason.NO_VALUE, f"it sends {value:g}")
    if stream.multiply_by:
        factor = find(document, stream.multiply_by)
        low, high = stream.multiply_by_range
        usable = type(factor) in (int, float) and low < factor < high
        value *= factor if usable else stream.multiply_by_default
    return value * stream.conversion.factor + stream.conversion.offset


def read_time_s(
    stream: Stream, document: Any, arrival_s: float, previous_s: float, zone: ZoneInfo
) -> float | None:
    """Return the payload's own time in seconds, or None if the arrival time has to do."""
    if stream.time_field is None:
        return None
    found = find(document, (stream.time_field,))
    if found is ABSENT or found is None:
        if stream.preset is not None:
            return None
        raise Rejected(Reason.BAD_TIME, f"no time at {list(stream.time_field)}")
    try:
        is_number = type(found) in (int, float)
        time_s, zoned = (epoch_s(float(found)), True) if is_number else parse_time(found.strip())
    except (ValueError, AttributeError, OverflowError):
        raise Rejected(Reason.BAD_TIME, f"{found!r:.40} is not a time") from None
    if time_s < EARLIEST_REAL_TIME_S:
        return None
    if not time_s <= arrival_s + MAX_AHEAD_S:
        kind = AheadOfClock if time_s < arrival_s + _LONGEST_POWER_CUT_S else Rejected
        raise kind(Reason.BAD_TIME, f"{found!r:.40} is over a day after {iso(arrival_s)}")
    if zoned:
        return time_s
    moments_s = utc_candidates_s(time_s, zone)
    if not moments_s:
        raise Rejected(Reason.BAD_TIME, f"{found} does not exist in {zone}")
    # Autumn repeats an hour. Live readings are near their arrival, and a backlog comes in order.
    # "Near" is one hour wide, so only one of the two fits; it allows a clock five minutes fast.
    live = [moment_s for moment_s in moments_s if -300 < arrival_s - moment_s < 3300]
    return [*live, *(moment_s for moment_s in moments_s if moment_s > previous_s), moments_s[-1]][0]


def says_offline(document: Any) -> bool:
    """Return whether a message on an availability topic reports that the device is gone."""
    state = document.get("state") if type(document) is dict else document
    return type(state) is str and state.casefold() in _OFFLINE_WORDS


def _parse_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # This is slower, but takes the NaN that some devices send.


def _without_tariffs(found: list[Any], listed: Any) -> Any:
    """Return only a list's first entry, unless it has one entry for each of the `listed` channels.

    Any other list is a total that is followed by its parts, such as tariffs.
    """
    count = len(listed) if type(listed) is list else 1
    return found if listed is ABSENT or len(found) <= count else found[0]


def _chosen_channels(stream: Stream, document: Any, found: Any) -> Any:
    """Return the chosen entries of a list, or ABSENT for a total that includes other channels."""
    listed = found if type(found) is list else find(document, (stream.channel_list,))
    count = len(listed) if type(listed) is list else 1
    if not all(0 <= channel < count for channel in stream.channels):
        detail = f"channels is {list(stream.channels)}, but the device has {list(range(count))}"
        raise Rejected(Reason.NO_CHANNEL, detail)
    if type(found) is list:
        return [found[channel] for channel in stream.channels]
    return found if len(stream.channels) == count else ABSENT


def _number(value: Any, allow_switch: bool) -> float:
    if allow_switch and type(value) is bool:
        return float(value)
    try:
        if type(value) is not bool and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    word = value.strip().casefold() if type(value) is str else None
    if allow_switch and word in _SWITCH_WORDS:
        return _SWITCH_WORDS[word]
    reason = Reason.NO_VALUE if value is None or word in NO_VALUE_WORDS else Reason.MALFORMED
    raise Rejected(reason, f"{value!r:.40} is not a number")


def _too_deep(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_JSON_DEPTH):
        children = (each.values() if type(each) is dict else each for each in level)
        level = [child for group in children for child in group if type(child) in (dict, list)]
    return bool(level)
