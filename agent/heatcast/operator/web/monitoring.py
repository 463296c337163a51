"""Answers monitoring systems, with counts alone: no pump's, gateway's or feeder's name."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from typing import get_args

from flask import Response
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from heatcast.core.errors import HeatcastError, StoreError
from heatcast.operator import checks
from heatcast.operator.db import heartbeat
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.report.fleet import Fleet
from heatcast.operator.report.pumps import gateways
from heatcast.operator.views.feeder import Verdict
from heatcast.operator.views.fleet import State

log = logging.getLogger(__name__)


def healthz(db: str, read_tables: Callable[[], object], now_s: float) -> Response:
    """Return 200 if the operator's own side works, and otherwise 503 with its problems' codes."""
    try:
        read_tables()
        with FleetDatabase(db) as database, database.transaction() as connection:
            problems = checks.service_problems(connection, now_s)
        codes = [problem.code for problem in problems if problem.level == "critical"]
    except HeatcastError as error:
        log.error("%s", error)
        codes = ["database_failing" if isinstance(error, StoreError) else "tables_unreadable"]
    return Response("\n".join(codes or ["ok"]) + "\n", 503 if codes else 200, mimetype="text/plain")


def metrics(fleet: Fleet, now_s: float) -> Response:
    """Return the metrics in Prometheus's text format."""

    class Metrics(Collector):
        def collect(self) -> Iterator[Metric]:
            return _families(fleet.connection, fleet, now_s)

    registry = CollectorRegistry()
    registry.register(Metrics())
    return Response(
        generate_latest(registry), content_type="text/plain; version=0.0.4; charset=utf-8"
    )


def _families(connection: Connection, fleet: Fleet, now_s: float) -> Iterator[Metric]:
    report = fleet.report()
    problems = checks.service_problems(connection, now_s)
    yield GaugeMetricFamily(
        "heatcast_service_level",
        "Of the collector and the jobs: 0 is ok, 1 warning and 2 critical.",
        checks.LEVELS.index(checks.level_of(problems)),
    )
    yield GaugeMetricFamily(
        "heatcast_collector_heartbeat_timestamp_seconds",
        "When the collector was last connected and storing; 0 if never.",
        heartbeat.read(connection),
    )
    jobs = [part for part in heartbeat.parts(connection) if part.due_s]
    succeeded_s = {part.name: part.succeeded_s or 0 for part in jobs}
    yield _gauge("job_success_timestamp_seconds", "Its last good run.", "name", succeeded_s)
    yield _gauge(
        "gateways", "Gateways by their latest health.", "state", gateways.states(connection)
    )
    verdicts = Counter(feeder.verdict for feeder in report.feeders)
    yield _gauge("feeders", "Feeders.", "verdict", {v: verdicts[v] for v in get_args(Verdict)})
    states = fleet.states()
    yield _gauge("pumps", "Pumps.", "state", {state: states[state] for state in get_args(State)})
    rejected = sum(report.set_aside.values())
    yield GaugeMetricFamily("heatcast_rejected_topics", "Topics with a rejected message.", rejected)


def _gauge(name: str, text: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(f"heatcast_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
