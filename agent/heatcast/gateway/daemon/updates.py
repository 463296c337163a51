"""Receives model updates, has the worker try them, and rolls back one that fails in use."""

import logging
import math

from msgspec.structs import replace

from heatcast.config.schema import Config
from heatcast.core.updates import Refusal, UpdateKind, update_topics
from heatcast.gateway.daemon.runner import Runner
from heatcast.gateway.health.status import Problem
from heatcast.gateway.issuing.job import Job
from heatcast.gateway.store.installed import read_installed, write_installed

log = logging.getLogger(__name__)

TRY_EVERY_S = 10  # Each try starts a process, so a flood must not set the pace.


class Updates:
    """Keeps each topic's waiting update, and the refusal of its last one."""

    def __init__(self, config: Config, runner: Runner) -> None:
        self._config = config
        self._runner = runner
        self._root = config.updates.topic if config.updates else ""
        self.topics = [t for kind in config.update_kinds for t in update_topics(self._root, kind)]
        self._refusals: dict[str, Refusal | None] = dict.fromkeys(self.topics)
        self._waiting: dict[str, bytes] = {}
        self._tried_s = dict.fromkeys(self.topics, -math.inf)

    @property
    def problems(self) -> list[Problem]:
        return [
            Problem("update_refused", "warning", each.text, None, each.reason, each.version)
            for each in filter(None, self._refusals.values())
        ]

    def offer(self, topic: str, payload: bytes) -> None:
        """Keep only the topic's newest payload. An empty one says that it has been cleared."""
        self._waiting[topic] = payload

    def try_waiting(self, now_s: float, monotonic_s: float) -> bool:
        """Have the worker try the waiting updates, and return whether a model has changed."""
        due = [
            topic
            for topic in self.topics
            if topic in self._waiting and monotonic_s - self._tried_s[topic] >= TRY_EVERY_S
        ]
        if not due:
            return False
        before = self._in_use()
        for topic in due:
            self._tried_s[topic] = monotonic_s
            refusal = self._try(self._waiting.pop(topic), now_s)
            if refusal and refusal != self._refusals[topic]:
                log.warning("%s", refusal.text)
            self._refusals[topic] = refusal
        changes = self._in_use().items() - before.items()
        for kind, version in sorted(changes):
            if version:
                log.info("installed model update %d (%s)", version, kind)
            else:
                log.info("went back to the configured %s model", kind)
        return bool(changes)

    def fallbacks(self) -> list[dict[UpdateKind, int]]:
        """Return the versions to try in turn after a failure, beginning with those in use."""
        earlier = [
            {kind: version}
            for kind in self._config.update_kinds
            if (installed := read_installed(self._config, kind)).in_use
            for version in dict.fromkeys([installed.active, installed.previous, 0])
            if version != installed.in_use
        ]
        return [{}, *earlier] if earlier else []

    def roll_back_to(self, versions: dict[UpdateKind, int], cause: str) -> None:
        """Put these versions in use, in place of updates that have failed."""
        for kind, version in versions.items():
            was = read_installed(self._config, kind)
            text = f"rolled back model update {was.in_use}: {cause}"
            refusal = Refusal("failed_in_use", text, was.in_use)
            previous = was.previous if version == was.active else 0
            now = replace(was, active=version, previous=previous, staged=0)
            write_installed(self._config, replace(now, refusals=(*was.refusals, refusal)), kind)
            for_all, staged = update_topics(self._root, kind)
            self._refusals[staged if was.staged else for_all] = refusal
            log.error("%s", text)

    def _try(self, payload: bytes, now_s: float) -> Refusal | None:
        if not payload or self._runner.stopping:
            return None
        answer = self._runner.run_once(Job(self._config, [], now_s, update=payload))
        if not answer.problem:
            return None
        refusal = answer.refusal or Refusal("does_not_run", answer.problem)
        return replace(refusal, text=f"refused a model update: {refusal.text}")

    def _in_use(self) -> dict[UpdateKind, int]:
        config = self._config
        return {kind: read_installed(config, kind).in_use for kind in config.update_kinds}
