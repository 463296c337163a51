"""Matches feeders' names, which are free text, and puts them into topics."""

import unicodedata
from functools import lru_cache
from urllib.parse import quote

# This lies under heatcast/v1/outlook/, which gateways are allowed to read and the operator to
# write.
EVERY_FEEDER_TOPIC = "heatcast/v1/outlook/every-feeder"


@lru_cache(maxsize=4096)  # Each of a feeder's pumps names it.
def feeder_key(name: str | None) -> str:
    """Return the key by which a feeder's name is matched, or "" for no feeder.

    People differ in letter case, spaces and how they encode accents.
    """
    return " ".join(unicodedata.normalize("NFKC", name or "").split()).casefold()


def outlook_topic(key: str) -> str:
    """Return the topic of a feeder's outlook. Its `feeder_key` becomes one plain topic level."""
    return f"heatcast/v1/outlook/feeder/{quote(key, safe='')}"


def record_topic(topic_of_outlook: str) -> str:
    """Return the topic of the climate record that goes with an outlook."""
    return f"{topic_of_outlook}/climate"
