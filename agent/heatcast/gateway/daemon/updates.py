"""Receives model updates, has the worker try them, and rolls back one that fails in use."""

import logging
import math

from heatcast.config.schema import Config
from heatcast.gateway.daemon.runner import Runner
from heatcast.gateway.issuing.job import Job
from heatcast.gateway.store.installed import Installed, read_installed, write_installed

log = logging.getLogger(__name__)

TRY_EVERY_S = 10  # Each try starts a process, so a flood must not set the pace.


class Updates:
    """Keeps the waiting update, and the problem with the last one."""

    def __init__(self, config: Config, runner: Runner) -> None:
        self._config = config
        self._runner = runner
        self.problem = ""
        self._waiting: list[bytes] = []
        self._tried_s = -math.inf

    def offer(self, payload: bytes) -> None:
        """Keep only the newest payload; an empty one withdraws it."""
        self._waiting = [payload] if payload else []

    def try_waiting(self, now_s: float, monotonic_s: float) -> bool:
        """Have the worker try the waiting update, and return whether the model has changed."""
        if not (waiting := self._waiting) or monotonic_s - self._tried_s < TRY_EVERY_S:
            return False
        self._tried_s = monotonic_s
        before = read_installed(self._config).active
        problem = self._runner.run_once(Job(self._config, [], now_s, update=waiting.pop())).problem
        refusal = problem and f"refused a model update: {problem}"
        if refusal and refusal != self.problem:
            log.warning("%s", refusal)
        self.problem = refusal
        if (active := read_installed(self._config).active) != before:
            log.info("installed model update %d", active)
        return active != before

    def fallbacks(self) -> list[int]:
        """Return the versions to try in turn where an update has failed, beginning with its own."""
        installed = read_installed(self._config)
        versions = [installed.active, installed.previous, 0] if installed.active else []
        return list(dict.fromkeys(versions))

    def roll_back_to(self, version: int, cause: str) -> None:
        """Make this version the one in use, unless it already is."""
        installed = read_installed(self._config)
        if version != installed.active:
            write_installed(self._config, Installed(active=version, highest=installed.highest))
            self.problem = f"rolled back model update {installed.active}: {cause}"
            log.error("%s", self.problem)
