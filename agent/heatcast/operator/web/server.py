"""Starts the web server. On any address but loopback, it requires a token."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import waitress
from flask import Response

from heatcast.bundles.unknown_pump import unknown_pump
from heatcast.config.credentials import is_loopback
from heatcast.core.errors import HeatcastError
from heatcast.core.memory import collect_garbage_rarely, share_one_heap
from heatcast.operator.db.database import FleetDatabase
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from heatcast.tables.base.text import read_text

log = logging.getLogger(__name__)

_QUICK_CLEANUPS = 4
_MIN_TOKEN_LENGTH = 16  # even in hexadecimal, that is 64 bits to guess


def read_token(path: Path | None) -> str | None:
    """Return the token from the file, or else from HEATCAST_TOKEN, or None if there is neither."""
    token = read_text(path, 2**20) if path else os.environ.get("HEATCAST_TOKEN")
    if token is not None and len(token.strip()) < _MIN_TOKEN_LENGTH:
        raise HeatcastError(
            f"the token must have at least {_MIN_TOKEN_LENGTH} characters; "
            "`openssl rand -hex 16` makes one"
        )
    if token is not None and not token.strip().isprintable():
        raise HeatcastError("the token must be one line, without tabs or control characters")
    return token and token.strip()


def _with_cleanup(response: Response) -> Response:
    """Free what a request has left in cycles, once it is answered. It may be a whole roster."""
    # Requests that overlap move each other's objects into the oldest generation, which is slow to
    # search. So that is done only now and then.
    response.call_on_close(lambda: gc.collect(2 if gc.get_count()[2] >= _QUICK_CLEANUPS else 1))
    return response


def serve_page(settings: PageSettings, host: str, port: int, clock: Callable[[], float]) -> None:
    """Serve the page and the API until stopped. `clock` gives seconds since 1970."""
    serve = listening_page(settings, host, port, clock)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serve()


def listening_page(
    settings: PageSettings, host: str, port: int, clock: Callable[[], float]
) -> Callable[[], None]:
    """Take the port, and return the function that serves on it."""
    if settings.token is None and not is_loopback(host):
        raise HeatcastError(
            f"the host {host} lets other machines in, so it needs --token-file or HEATCAST_TOKEN"
        )
    settings.files.read()  # to fail now, not at the first visit
    settings.read_requests()
    with FleetDatabase(settings.db):
        app = create_app(settings, clock)
    app.after_request(_with_cleanup)
    # The model and the templates are loaded now, so that no visitor waits for them. Freezing then
    # spares the garbage collector from scanning them during a request.
    unknown_pump()
    for name in app.jinja_env.list_templates():
        app.jinja_env.get_template(name)
    gc.freeze()
    collect_garbage_rarely()
    share_one_heap()
    try:
        server = waitress.create_server(
            app, host=host, port=port, ident="heatcast", max_request_body_size=1024
        )
    except (OSError, ValueError) as error:
        raise HeatcastError(f"cannot listen on {host}, port {port}: {error}") from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # waiting in line is no fault

    def serve() -> None:
        log.info("serving http://%s:%d", f"[{host}]" if ":" in host else host, port)
        server.run()

    return serve
