"""What tests and benchmarks share."""

import time
from datetime import datetime
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def at(text):
    """Seconds since 1970; UTC unless the text has an offset."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else datetime.fromisoformat(f"{moment}Z")).timestamp()


T0 = at("2026-01-12 00:00")


def eventually(probe, timeout_s=60):
    """The first true result. The timeout only ends a failing test."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := probe()):
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.1)
    return result
