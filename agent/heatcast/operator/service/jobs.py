"""Runs the recurring work, and stores how each run went and when the next is due."""

import logging
import os
import random
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from apscheduler.schedulers.background import BackgroundScheduler

from heatcast.config import timetable
from heatcast.core.errors import HeatcastError, StoreError
from heatcast.core.timestamps import Clock, moment
from heatcast.core.weather_message import REFRESH_EVERY_S, RETRY_AFTER_S
from heatcast.operator.db import heartbeat
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.db.heartbeat import Outcome
from heatcast.operator.service.config import Batch
from heatcast.operator.weather.service import WeatherUpdater

log = logging.getLogger(__name__)

_BATCH_OUTCOMES: dict[int, Outcome] = {0: "ok", 3: "flawed"}  # by its exit code
_BATCH_RETRY_S = 3600


@dataclass(frozen=True)
class Job:
    """Holds recurring work. `next_s` gives the time of the run after one that began at a time."""

    name: str
    run: Callable[[], Outcome]
    next_s: Callable[[float], float]
    retry_s: float


def weather_job(updater: WeatherUpdater) -> Job:
    """Return the job that fetches the weather, and publishes it if there is a broker."""

    def run() -> Outcome:
        result = updater.update()
        log.info("%s", ". ".join(result.summary))
        return "failed" if any(each.part == "forecast" for each in result.failures) else "ok"

    # The services ask not to come on the hour.
    return Job(
        "weather", run, lambda s: s + REFRESH_EVERY_S * random.uniform(0.9, 1), RETRY_AFTER_S
    )


def batch_job(batch: Batch, db: str, encoding: str, stop: threading.Event) -> Job:
    """Return the job that runs `heatcast batch`. Its own process gives all memory back."""
    command = [sys.executable, "-P", "-m", "heatcast", "batch", batch.dataset]
    command += [f"--encoding={encoding}", *[f"--model={batch.model}"] * bool(batch.model)]
    command += [*["--track-record"] * batch.track_record, *["--partial"] * batch.partial]

    def run() -> Outcome:
        # The database's URL may hold a password, which a command line would show to every user.
        with subprocess.Popen(command, env=os.environ | {"HEATCAST_DB": db}) as process:
            while process.poll() is None:
                if stop.wait(0.2):
                    process.terminate()
                    process.wait()
        return _BATCH_OUTCOMES.get(process.returncode, "failed")

    zone = ZoneInfo(batch.timezone)
    return Job("batch", run, lambda s: timetable.next_time_s(batch.at, s, zone), _BATCH_RETRY_S)


class Jobs:
    """Runs each job when it is due. Each run plans the next, so a job never overlaps itself."""

    def __init__(self, database: FleetDatabase, clock: Clock, stop: threading.Event) -> None:
        self._database = database
        self._clock = clock
        self._stop = stop
        # By default, APScheduler drops a job that is late.
        self._scheduler = BackgroundScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None}
        )
        self._planning = threading.Lock()

    def start(self, jobs: list[Job]) -> None:
        """Plan the jobs. One that has never succeeded, or has missed its time, runs at once."""
        with self._database.transaction() as connection:
            stored = {part.name: part for part in heartbeat.parts(connection)}
        self._scheduler.start()
        for job in jobs:
            due_s = self._clock()
            if (part := stored.get(job.name)) and part.succeeded_s and part.outcome != "failed":
                due_s = job.next_s(min(part.succeeded_s, due_s))
            self._plan(job, max(due_s, self._clock()))

    def close(self) -> None:
        """Wait for the running jobs, which end once `stop` is set."""
        with self._planning:  # No job may wait for the scheduler while that waits for the job.
            self._stop.set()
        if self._scheduler.running:
            self._scheduler.shutdown()

    def _run(self, job: Job, due_s: float) -> None:
        began_s = max(self._clock(), due_s)
        outcome: Outcome = "failed"
        try:
            outcome = job.run()
        except (HeatcastError, OSError) as error:
            log.error("%s: %s", job.name, error)
        except Exception:
            log.exception("%s has met a fault in heatcast", job.name)
        if outcome == "failed":
            retry_s = min(self._clock() + job.retry_s, job.next_s(self._clock()))
            self._plan(job, retry_s, outcome=outcome)
        else:
            next_s = job.next_s(max(self._clock(), began_s))
            self._plan(job, next_s, outcome=outcome, succeeded_s=int(began_s))

    def _plan(self, job: Job, due_s: float, **latest_run: object) -> None:
        with self._planning:
            if self._stop.is_set():  # A run that was cut short stays due.
                return
            at = datetime.fromtimestamp(due_s, UTC)
            self._scheduler.add_job(self._run, "date", [job, due_s], run_date=at)
            has_failed = latest_run.get("outcome") == "failed"
            say = log.error if has_failed else log.info
            say(
                "%s %s at %s",
                job.name,
                "failed, and runs again" if has_failed else "runs",
                moment(due_s),
            )
            try:
                with self._database.transaction(write=True) as connection:
                    heartbeat.note(connection, job.name, due_s=int(due_s), **latest_run)
            except StoreError as error:  # The job then shows as overdue.
                log.error("%s", error)
