"""How feeders' names, which are free text, are matched and put into topics."""

import unicodedata
from functools import lru_cache
from urllib.parse import quote

# Under heatcast/v1/outlook/, which gateways are allowed to read and the operator to write.
EVERY_FEEDER_TOPIC = "heatcast/v1/outlook/every-feeder"


@lru_cache(maxsize=4096)  # each of a feeder's pumps names it
def feeder_key(name: str | None) -> str:
    """People differ in letter case, spaces and how they encode accents. "" is no feeder."""
    return " ".join(unicodedata.normalize("NFKC", name or "").split()).casefold()


def outlook_topic(key: str) -> str:
    """Where a feeder's outlook is published. Its `feeder_key` becomes one plain topic level."""
    return f"heatcast/v1/outlook/feeder/{quote(key, safe='')}"


def record_topic(topic_of_outlook: str) -> str:
    """Where the record is published that goes with an outlook."""
    return f"{topic_of_outlook}/climate"
