"""Ends a long-running command in good order."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_THREADS_END_S = 2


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
    except SystemExit:
        # Python would cut off a worker pool's thread while it frees its semaphores.
        until_s = time.monotonic() + _THREADS_END_S
        while threading.active_count() > 1 and time.monotonic() < until_s:
            time.sleep(0.01)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
