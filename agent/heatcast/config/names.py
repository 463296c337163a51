"""Checks the names of signals, time zones, pumps and topics."""

import difflib
import re
from functools import cache
from zoneinfo import available_timezones

from heatcast.core.errors import RuleError

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}")
_SIGNAL = re.compile(r"[a-z][a-z0-9_]{0,39}")
_KNOWN_SIGNALS = ("power", "counter", "energy", "outdoor_temp")
_OUTDOOR_NAMES = ("outside_temp", "outdoor", "outdoor_temp_c", "outdoor_temperature")


def signal_name(text: str) -> str:
    """Return a signal's normalised name, or raise ValueError.

    Any name makes a channel, so a misspelling of a known signal must not pass as a channel.
    """
    name = re.sub(r"[ -]", "_", text.strip().lower())
    if not _SIGNAL.fullmatch(name):
        raise ValueError(f"signal: must be up to 40 letters, digits and _, not {text!r}")
    for known in _KNOWN_SIGNALS:
        # A similarity of 0.8 is one wrong letter in five, as in "pwoer".
        alike = difflib.SequenceMatcher(None, known, name).ratio() >= 0.8
        misspelt = alike and abs(len(name) - len(known)) <= 1
        if name != known and (misspelt or (known == "outdoor_temp" and name in _OUTDOOR_NAMES)):
            raise ValueError(
                f"signal: {text!r} is too like {known!r}; use that, or a distinct name"
            )
    return name


def zone_name(text: str) -> str:
    """Return the IANA name in its proper letter case, or raise ValueError."""
    if (name := _zone_names().get(text.strip().casefold())) is None:
        raise ValueError(f'timezone: must be a name like "Europe/Warsaw", not {text!r}')
    return name


@cache
def _zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


def is_id(text: str) -> bool:
    """Return whether this is an id. Ids are topic levels, and heatcast/v1/gateways/ is taken."""
    return bool(_ID.fullmatch(text)) and text != "gateways"


def check_id(key: str, text: str) -> None:
    """Raise ValueError, naming `key`, unless the text can be an id."""
    if not is_id(text):
        raise ValueError(f"{key}: must be 1 to 64 letters, digits and _ . : -, not {text!r}")


def check_topic(key: str, topic: str | None) -> None:
    """Raise RuleError, naming `key`, for a topic that cannot be published to."""
    if topic is not None and not re.fullmatch(r"[^+#\x00-\x1f]{1,1000}", topic):
        raise RuleError(
            f"{key}: must be one MQTT topic, without the wildcards + and #, not {topic!r}"
        )
