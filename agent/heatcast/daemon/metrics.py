"""Prometheus metrics: how the gateway is doing, and nothing of what the pumps draw."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, HTTPServer

from heatcast.config.schema import Metrics
from heatcast.core.errors import ConfigError
from heatcast.health.status import LEVELS, Status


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


class MetricsServer:
    def __init__(self, settings: Metrics, latest: Callable[[], Status | None]) -> None:
        class Handler(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                if self.path != "/metrics" or (status := latest()) is None:
                    self.send_error(404 if self.path != "/metrics" else 503)
                    return
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(exposition(status).encode())

            def log_message(self, *_: object) -> None:
                pass

        try:
            self._server = HTTPServer((settings.host, settings.port), Handler)
        except OSError as error:
            raise ConfigError(
                f"metrics: cannot listen on {settings.host}:{settings.port}: {error.strerror}"
            ) from None

    def start(self) -> None:
        threading.Thread(target=self._server.serve_forever, name="metrics", daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()
