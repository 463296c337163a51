"""Ends a long-running command in good order."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def shutdown_event() -> threading.Event:
    """Return an event that SIGTERM and SIGINT set, and make SIGHUP harmless.

    Tools that renew certificates or rotate logs send SIGHUP, and each connection reads its files.
    """
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler runs on the main thread, which may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    if hasattr(signal, "SIGHUP"):  # Windows lacks it.
        signal.signal(signal.SIGHUP, lambda *_: None)
    return stop


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Make SIGTERM raise SystemExit, so that workers and temporary files are cleared away."""

    def leave(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # A second one must not cut the clearing short.
        sys.exit(128 + number)

    before = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
