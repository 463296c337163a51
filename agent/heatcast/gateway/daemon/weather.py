"""Has the worker fetch weather, and notices when a pump's weather has changed much."""

import logging
import math
import random
from datetime import UTC, date, datetime
from typing import NamedTuple

from heatcast.config.schema import Config, Pump
from heatcast.core.weather_message import REFRESH_EVERY_S, RETRY_AFTER_S
from heatcast.gateway.daemon.runner import Runner
from heatcast.gateway.ingest.decode import EARLIEST_REAL_TIME_S
from heatcast.gateway.issuing.job import Job
from heatcast.gateway.store import outlooks
from heatcast.gateway.store.database import Database

log = logging.getLogger(__name__)

_LARGE_CHANGE_C = 2.0  # It applies to the mean of any day of the coming week.


class _WeatherSummary(NamedTuple):
    """Holds enough of a pump's weather to tell whether it has changed much."""

    week_c: dict[date, float]
    record_bytes: int

    def differs_much_from(self, before: "_WeatherSummary") -> bool:
        # This is the first climate record, or the first long one.
        if self.record_bytes > 2 * before.record_bytes:
            return True
        shared = self.week_c.keys() & before.week_c.keys()
        if not shared:
            return bool(self.week_c)
        return any(abs(self.week_c[day] - before.week_c[day]) >= _LARGE_CHANGE_C for day in shared)


class WeatherWatch:
    """Schedules the fetching of weather, and compares each pump's with its last forecast's."""

    def __init__(self, config: Config, database: Database, runner: Runner, now_s: float) -> None:
        self._config = config
        self._database = database
        self._runner = runner
        self.problem = ""
        self._due_s = -math.inf
        self._at_issue = self._summaries(now_s)  # by pump id
        self._latest = self._at_issue.copy()

    def fetch_if_due(self, now_s: float, monotonic_s: float) -> None:
        if (
            self._config.weather is None
            or monotonic_s < self._due_s
            or now_s < EARLIEST_REAL_TIME_S
        ):
            return
        problem = self._runner.run_once(Job(self._config, [], now_s, fetch_weather=True)).problem
        if self._runner.stopping:
            return
        self.problem = problem and f"weather: {problem}"
        if problem:
            log.warning("%s", self.problem)
        # The wait is random, so that gateways which start together after a power cut drift apart.
        wait_s = (RETRY_AFTER_S if problem else REFRESH_EVERY_S) * random.uniform(0.9, 1)
        self._due_s = monotonic_s + wait_s

    def changed_pumps(self, now_s: float) -> set[str]:
        """Return the ids of the pumps whose weather is far from what their last forecast had."""
        self._latest = self._summaries(now_s)
        return {
            pump_id
            for pump_id, summary in self._latest.items()
            if summary.differs_much_from(self._at_issue[pump_id])
        }

    def issued(self, pump_id: str) -> None:
        """Note that the pump has a new forecast, made after the last call of `changed_pumps`."""
        self._at_issue[pump_id] = self._latest[pump_id]

    def _summaries(self, now_s: float) -> dict[str, _WeatherSummary]:
        """Return each pump's weather by pump id. Pumps with the same sources share one query."""
        by_sources: dict[object, _WeatherSummary] = {}
        summaries = {}
        for pump in self._config.pump:
            location = self._config.weather and outlooks.rounded_location(pump)
            sources = pump.outlook_topic, pump.feeder, location
            if sources not in by_sources:
                by_sources[sources] = self._summary_of(pump, now_s)
            summaries[pump.id] = by_sources[sources]
        return summaries

    def _summary_of(self, pump: Pump, now_s: float) -> _WeatherSummary:
        outlook = outlooks.for_pump(self._database, self._config, pump, now_s)
        today = datetime.fromtimestamp(now_s, UTC).date()
        days = outlook.days if outlook else []
        week_c = {day.date: day.outdoor_temp_c for day in days if 0 <= (day.date - today).days <= 7}
        record = outlooks.record_for_pump(self._database, self._config, pump)
        return _WeatherSummary(week_c, len(record or b""))
