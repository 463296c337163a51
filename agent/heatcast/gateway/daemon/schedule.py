"""Issues the forecasts that are due."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from heatcast.config.schema import Config
from heatcast.core.timestamps import Clock
from heatcast.gateway.daemon.due import MIN_INTERVAL_S, is_due, unfinished
from heatcast.gateway.daemon.runner import Runner
from heatcast.gateway.daemon.updates import Updates
from heatcast.gateway.daemon.weather import WeatherWatch
from heatcast.gateway.issuing.job import Answer, Job
from heatcast.gateway.store import forecasts, local_view
from heatcast.gateway.store.database import Database

log = logging.getLogger(__name__)

_ASK_EVERY_S = 5  # Asking costs a few small queries.
_RETRY_S = 300  # A pump that failed waits this long, since each try starts a worker.
_STORE_RETRY_S = 60  # A failure of the store is tried again sooner, since all pumps wait.


@dataclass
class Schedule:
    """Runs the thread that has the worker issue forecasts, try updates and fetch weather."""

    config: Config
    database: Database
    clock: Clock
    before: Callable[[], None]  # This saves the latest readings, so that a forecast sees them.
    monotonic: Clock = time.monotonic
    may_forecast: Callable[[], bool] = lambda: True

    def __post_init__(self) -> None:
        self._every_s = self.config.forecast.every_s
        self.problems: dict[str, str] = {}  # by pump id; "" for all
        self._retry_s: dict[str, float] = {}
        self.runs = 0
        # After an upgrade, or with discovery newly on, the sensors must not wait for the schedule.
        self._without_sensors = {
            pump.id
            for pump in self.config.pump
            if self.config.home_assistant.discovery
            and not local_view.read(self.database, pump.id).months
        }
        self._runner = Runner()
        self.updates = Updates(self.config, self._runner)
        self.weather = WeatherWatch(self.config, self.database, self._runner, self.clock())
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_asking, name="schedule", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._runner.stop()
        if self._thread.is_alive():
            self._thread.join()

    def _keep_asking(self) -> None:
        """Issue what is due, again and again until stopped.

        The wait goes by the monotonic clock, so no step of the wall clock disturbs it.
        """
        while not self._stopping.is_set():
            try:
                self.issue_due()
            except Exception:  # Otherwise the thread would end, and all forecasts with it.
                log.exception("could not issue the forecasts that are owed")
            self._stopping.wait(min(self._every_s, _ASK_EVERY_S))

    def issue_due(self) -> None:
        """Try a waiting model update, fetch the weather, and forecast the pumps that are due."""
        if self.monotonic() < self._retry_s.get("", 0):
            return
        try:
            if not self.may_forecast():
                return
            new_model = self.updates.try_waiting(self.clock(), self.monotonic())
            self.weather.fetch_if_due(self.clock(), self.monotonic())
            if pump_ids := self._due_pumps(0 if new_model else self._every_s):
                self.before()
                self._issue(pump_ids)
        except (sqlite3.Error, OSError) as error:
            self._failed(Answer(problem=str(error)))
        else:
            self.problems.pop("", None)

    def _due_pumps(self, every_s: float) -> list[str]:
        now_s = self.clock()
        monotonic_s = self.monotonic()
        last = forecasts.last_issues(self.database)
        added = forecasts.hours_added(self.database)
        urgent = [*self.weather.changed_pumps(now_s), *self._without_sensors]
        timetabled_s = {
            pump.id: self.config.forecast.next_timetabled_s(last[pump.id].issued_s, pump.zone)
            for pump in self.config.pump
            if pump.id in last
        }
        soon_s = dict.fromkeys(urgent, min(every_s, MIN_INTERVAL_S))
        return [
            pump.id
            for pump in self.config.pump
            if monotonic_s >= self._retry_s.get(pump.id, 0)
            and is_due(
                pump,
                last.get(pump.id),
                added.get(pump.id, 0),
                soon_s.get(pump.id, every_s),
                now_s,
                unfinished(self.database, self.config, pump, now_s),
                timetabled_s.get(pump.id, math.inf),
            )
        ]

    def _issue(self, pump_ids: list[str]) -> None:
        job = Job(self.config, pump_ids, self.clock())
        failed = self._run(job)
        # An update gets a second try. If an earlier model then manages, the update is to blame.
        for versions in self.updates.fallbacks():
            if not failed:
                break
            retry = replace(job, pump_ids=[each.pump_id for each in failed], versions=versions)
            failed_before = failed
            failed = self._run(retry)
            if len(failed) < len(failed_before) and not self._runner.stopping:
                self.updates.roll_back_to(versions, cause=failed_before[0].problem)
                break
        for answer in failed:
            self._failed(answer)
        if not self._runner.stopping:
            log.info("issued forecasts for %d of %d", len(pump_ids) - len(failed), len(pump_ids))

    def _run(self, job: Job) -> list[Answer]:
        """Run the job, save its forecasts, and return the answers that failed."""
        added = forecasts.hours_added(self.database)
        failed = []
        for answer in self._runner.run(job):
            self.database.damaged |= answer.damaged
            if answer.forecast is None:
                failed.append(answer)
            else:
                forecasts.save(self.database, answer.forecast, added.get(answer.pump_id, 0))
                self.problems.pop(answer.pump_id, None)
                self.weather.issued(answer.pump_id)
                self._without_sensors.discard(answer.pump_id)
        self.runs += 1
        return failed

    def _failed(self, answer: Answer) -> None:
        if answer.problem not in self.problems.values():
            log.error("%s: no forecast: %s", answer.pump_id or "all pumps", answer.problem)
        self.problems[answer.pump_id] = answer.problem
        wait_s = _RETRY_S if answer.pump_id else _STORE_RETRY_S
        self._retry_s[answer.pump_id] = self.monotonic() + min(self._every_s, wait_s)
