"""Uses Home Assistant's entities as sources: their states now, and their statistics after a gap."""

import logging
import math
import os
import subprocess
import sys
import threading
from collections.abc import Sequence

import msgspec

from heatcast.config.schema import Config
from heatcast.config.streams import Stream
from heatcast.core.aggregates import HOUR_S, hour_of
from heatcast.core.timestamps import Clock
from heatcast.gateway.daemon.intake import Intake
from heatcast.gateway.health.status import Problem
from heatcast.gateway.home_assistant.states import Follower

log = logging.getLogger(__name__)

_COMMAND = (sys.executable, "-P", "-m", "heatcast.gateway.importing.ha_backfill")
_COMPILED_AFTER_S = 360  # Home Assistant makes an hour's statistics soon after its end.
_RETRY_S = 300
_DONE_WITHIN_S = 1800  # Three years of history take seconds, so only a hang gets here.


class Entities:
    """Follows the configured entities, and has a worker fill their gaps from statistics."""

    def __init__(
        self, config: Config, streams: Sequence[Stream], intake: Intake, clock: Clock
    ) -> None:
        self._config = config
        self._intake = intake
        self._clock = clock
        self._follower = Follower(config.home_assistant, streams, intake.on_state, self._on_gap_end)
        self._due_s = [-math.inf]  # the times of the planned backfills, the soonest first
        self._lock = threading.Lock()
        self._worker: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread()
        self._logged: set[str] = set()
        self._problem = ""
        self._has_tried = False

    @property
    def awaits_history(self) -> bool:
        """Return whether a forecast should wait for the first backfill.

        It should not if Home Assistant cannot be reached.
        """
        return not (self._has_tried or self._follower.problem)

    @property
    def problems(self) -> list[Problem]:
        return [
            Problem("home_assistant_down", "critical", self._follower.problem),
            Problem("statistics_failed", "warning", self._problem),
            *(
                Problem("entity_unusable", "warning", text)
                for text in self._follower.entity_problems.values()
            ),
        ]

    def start(self) -> None:
        self._follower.start()

    def stop(self) -> None:
        self._follower.stop()
        if self._worker is not None:
            self._worker.kill()

    def tick(self) -> None:
        """Start a backfill, if one is due."""
        now_s = self._clock()
        reachable = self._follower.has_tried.is_set() and not self._follower.problem
        if self._problem and not reachable:
            # A restart cut the backfill short, so it runs again as soon as Home Assistant is back.
            self._plan(-math.inf)
        with self._lock:
            if (
                reachable
                and self._due_s
                and self._due_s[0] <= now_s
                and not self._thread.is_alive()
            ):
                self._due_s = [time_s for time_s in self._due_s if time_s > now_s]
                self._thread = threading.Thread(target=self._backfill, daemon=True)
                self._thread.start()

    def _on_gap_end(self) -> None:
        """Plan a backfill for after this hour, which has its statistics only once it is over."""
        self._plan(hour_of(self._clock()) + HOUR_S + _COMPILED_AFTER_S)

    def _plan(self, time_s: float) -> None:
        with self._lock:
            self._due_s = sorted({*self._due_s, time_s})

    def _backfill(self) -> None:
        try:
            self._intake.save()  # The worker must see which hours are missing.
            self._problem = self._run_worker()
        except OSError as error:
            self._problem = str(error)
        if self._problem:
            log.warning("cannot read Home Assistant's statistics: %s", self._problem)
            self._plan(self._clock() + _RETRY_S)
        self._has_tried = True

    def _run_worker(self) -> str:
        """Run the backfill's process, and return its problem, or "" if it had none."""
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        with subprocess.Popen(
            _COMMAND,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as worker:
            self._worker = worker
            try:
                output, errors = worker.communicate(
                    msgspec.json.encode(self._config), _DONE_WITHIN_S
                )
            except subprocess.TimeoutExpired:
                worker.kill()
                return f"it took over {_DONE_WITHIN_S} s"
        if worker.returncode:
            last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
            return last_line or f"it ended with status {worker.returncode}"
        lines = msgspec.json.decode(output, type=list[str])
        for line in lines:
            if line not in self._logged:
                log.info("%s", line)
        self._logged = set(lines)
        return ""
