"""Prometheus metrics: how the gateway is doing, and nothing of what the pumps draw."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from heatcast.config.schema import Metrics
from heatcast.core.errors import ConfigError, reported_as
from heatcast.gateway.health.status import LEVELS, Status


def exposition(status: Status) -> str:
    """The status in Prometheus's text format."""
    # Labels are pump ids and fixed words, none of which needs escaping.
    coverage: dict[str, float] = {}
    readings: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    for pump in status.pumps:
        coverage[f'{{pump="{pump.id}"}}'] = pump.coverage_24h
        readings[f'{{pump="{pump.id}"}}'] = sum(signal.accepted for signal in pump.signals)
        for signal in pump.signals:
            for reason, count in signal.skipped.items():
                skipped[f'{{pump="{pump.id}",reason="{reason}"}}'] += count
    families: dict[str, Mapping[str, float]] = {
        "level gauge": {"": LEVELS.index(status.level)},
        "outbox_messages gauge": {"": status.outbox},
        "problems gauge": Counter(f'{{code="{problem.code}"}}' for problem in status.problems),
        "coverage_ratio gauge": coverage,
        "readings_total counter": readings,
        "skipped_total counter": skipped,
    }
    lines = []
    for family, samples in families.items():
        lines.append(f"# TYPE heatcast_{family}")
        name = family.split()[0]
        lines += [f"heatcast_{name}{labels} {value}" for labels, value in samples.items()]
    return "\n".join(lines) + "\n"


@contextmanager
def serving(settings: Metrics, latest: Callable[[], Status | None]) -> Iterator[None]:
    """Answer on /metrics with the latest status, until the block ends."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5  # requests are served in turn, so a silent client must not hold the others up

        def do_GET(self) -> None:
            if self.path != "/metrics":
                self.send_error(404)
            elif (status := latest()) is None:
                self.send_error(503)
            else:
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(exposition(status).encode())

        def log_message(self, *_: object) -> None:
            pass

    address = f"{settings.host}:{settings.port}"
    with reported_as(ConfigError, f"metrics: cannot listen on {address}: ", OSError):
        server = HTTPServer((settings.host, settings.port), Handler)
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
