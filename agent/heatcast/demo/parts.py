"""Holds what both demos do: run heatcast's own commands, and publish readings."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Semaphore

from heatcast.core.errors import HeatcastError
from heatcast.mqtt.link import Link

TIMEOUT_S = 300  # without any progress
_IN_FLIGHT = 50


def hourly_sources(topic: str, energy_field: str) -> str:
    """Return the TOML sources for a pump's energy and outdoor temperature in a demo's messages."""
    return f"""
[[pump.source]]
signal = "energy"
topic = "{topic}"
field = "{energy_field}"
unit = "kWh"
time_field = "ts"
interval = "1h"

[[pump.source]]
signal = "outdoor_temp"
topic = "{topic}"
field = "outdoor"
time_field = "ts"
"""


@contextmanager
def running(folder: Path, command: str, *options: object) -> Iterator[None]:
    """Run a heatcast command in the background. An error in the block gets the command's log."""
    if hasattr(signal, "SIGHUP"):  # The command ignores a closed terminal, so we must end it.
        signal.signal(signal.SIGHUP, lambda *_: sys.exit())
    log = folder / f"{command}.log"
    words = [sys.executable, "-P", "-m", "heatcast", command, *map(str, options)]
    with log.open("wb") as errors, subprocess.Popen(words, stderr=errors) as process:
        try:
            yield
        except HeatcastError as error:
            raise HeatcastError(f"{error}\nThe log of `{command}`:\n{log.read_text()}") from error
        finally:
            process.terminate()


class Patience:
    """Ends a wait only when nothing has changed for `TIMEOUT_S`, however slow the machine is."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._progress: object = None
        self._changed_s = clock()

    def check(self, progress: object) -> None:
        """Note how far the forecasts have come. Raises HeatcastError if they are stuck."""
        if progress != self._progress:
            self._progress, self._changed_s = progress, self._clock()
        elif self._clock() - self._changed_s > TIMEOUT_S:
            raise HeatcastError(f"the forecasts have made no progress for {TIMEOUT_S} s")


def publish_all(link: Link, topic: str, readings: Iterable[object]) -> None:
    """Publish each reading as JSON, no faster than the broker acknowledges them."""
    window = Semaphore(_IN_FLIGHT)
    for reading in readings:
        has_room = window.acquire(timeout=TIMEOUT_S)
        if not has_room or not (receipt := link.publish(topic, json.dumps(reading).encode())):
            raise HeatcastError("the demo's broker stopped taking messages")
        receipt.add_done_callback(lambda _: window.release())
