"""Starts the web server, where it is safe to."""

import logging
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from heatcast.config.credentials import is_loopback
from heatcast.core.errors import HeatcastError
from heatcast.files.text import read_text
from heatcast.operator.database import FleetDatabase
from heatcast.operator.grid import read_grid

log = logging.getLogger(__name__)

_MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Site:
    db: str
    capacities: Path | None = None
    feeders: Path | None = None
    token: str | None = None
    banner: str = ""


def read_token(path: Path | None) -> str | None:
    token = read_text(path, 2**20) if path else os.environ.get("HEATCAST_TOKEN")
    if token is not None and len(token.strip()) < _MIN_TOKEN_LENGTH:
        raise HeatcastError(
            f"the token must have at least {_MIN_TOKEN_LENGTH} characters; "
            "`openssl rand -hex 16` makes one"
        )
    return token and token.strip()


def serve_site(site: Site, host: str, port: int) -> None:
    """Until stopped."""
    if site.token is None and not is_loopback(host):
        raise HeatcastError(
            f"--host {host} lets other machines in, so it needs --token-file or HEATCAST_TOKEN"
        )
    try:
        import waitress

        from heatcast.operator.web.app import create_app
    except ImportError as error:
        raise HeatcastError("the page needs heatcast's `operator` extra") from error
    read_grid(site.capacities, site.feeders)  # to fail now, not at the first visit
    FleetDatabase(site.db).close()
    try:
        server = waitress.create_server(
            create_app(site), host=host, port=port, ident="heatcast", max_request_body_size=1024
        )
    except (OSError, ValueError) as error:
        raise HeatcastError(f"cannot listen on {host}, port {port}: {error}") from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # waiting in line is no fault
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    log.info("serving http://%s:%d", f"[{host}]" if ":" in host else host, port)
    server.run()
