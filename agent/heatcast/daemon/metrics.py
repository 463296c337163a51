"""Prometheus metrics: how the gateway is doing, and nothing of what the pumps draw."""

import threading
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer

from heatcast.config.schema import Metrics
from heatcast.core.errors import ConfigError
from heatcast.health.status import LEVELS, Status


def exposition(status: Status) -> str:
    # Labels are pump ids and fixed words, none of which needs escaping.
    skipped: Counter[str] = Counter()
    for pump in status.pumps:
        for signal in pump.signals:
            skipped.update(
                {f'{{pump="{pump.id}",reason="{r}"}}': n for r, n in signal.skipped.items()}
            )
    families: dict[str, dict[str, float]] = {
        "level gauge": {"": LEVELS.index(status.level)},
        "outbox_messages gauge": {"": status.outbox},
        "problems gauge": dict(
            Counter(f'{{code="{problem.code}"}}' for problem in status.problems)
        ),
        "coverage_ratio gauge": {
            f'{{pump="{pump.id}"}}': pump.coverage_24h for pump in status.pumps
        },
        "readings_total counter": {
            f'{{pump="{pump.id}"}}': sum(signal.accepted for signal in pump.signals)
            for pump in status.pumps
        },
        "skipped_total counter": dict(skipped),
    }
    lines = []
    for family, samples in families.items():
        lines.append(f"# TYPE heatcast_{family}")
        lines += [
            f"heatcast_{family.split()[0]}{labels} {value}" for labels, value in samples.items()
        ]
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
