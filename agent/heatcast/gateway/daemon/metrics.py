"""Serves Prometheus metrics: how the gateway is doing, and nothing of what the pumps draw.

The daemon imports this module only if the configuration has a `[metrics]` section.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import HTTPServer

from prometheus_client import CollectorRegistry, Metric, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from heatcast.config.schema import Metrics
from heatcast.core.errors import ConfigError, reported_as
from heatcast.gateway.health.status import LEVELS, Status


@dataclass(eq=False)
class _StatusCollector(Collector):
    """Turns the daemon's latest status into metrics."""

    latest: Callable[[], Status | None]

    def collect(self) -> Iterator[Metric]:
        if (status := self.latest()) is None:
            return
        level = LEVELS.index(status.level)
        yield GaugeMetricFamily("heatcast_level", "0 is ok, 1 warning and 2 critical.", level)
        yield GaugeMetricFamily("heatcast_outbox_messages", "Unsent forecasts.", status.outbox)
        problems = GaugeMetricFamily("heatcast_problems", "Present problems.", labels=["code"])
        for code, count in Counter(problem.code for problem in status.problems).items():
            problems.add_metric([code], count)
        coverage = GaugeMetricFamily(
            "heatcast_coverage_ratio", "The measured share of the last 24 hours.", labels=["pump"]
        )
        readings = CounterMetricFamily("heatcast_readings", "Accepted readings.", labels=["pump"])
        skipped = CounterMetricFamily(
            "heatcast_skipped", "Skipped readings.", labels=["pump", "reason"]
        )
        for pump in status.pumps:
            coverage.add_metric([pump.id], pump.coverage_24h)
            readings.add_metric([pump.id], sum(signal.accepted for signal in pump.signals))
            by_reason = sum((Counter(signal.skipped) for signal in pump.signals), Counter[str]())
            for reason, count in by_reason.items():
                skipped.add_metric([pump.id, reason], count)
        yield from (problems, coverage, readings, skipped)


@contextmanager
def serving(settings: Metrics, latest: Callable[[], Status | None]) -> Iterator[None]:
    """Answer on /metrics with the latest status, until the context ends."""

    class Handler(MetricsHandler):
        registry = CollectorRegistry()  # The default one would add the process's own metrics.
        timeout = 5  # Requests are served in turn, so a silent client must not hold the others up.

        def do_GET(self) -> None:  # noqa: N802
            if self.path != "/metrics":
                self.send_error(404)
            elif latest() is None:
                self.send_error(503)
            else:
                super().do_GET()

    Handler.registry.register(_StatusCollector(latest))
    address = f"{settings.host}:{settings.port}"
    with reported_as(ConfigError, f"metrics: cannot listen on {address}: ", OSError):
        server = HTTPServer((settings.host, settings.port), Handler)
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
