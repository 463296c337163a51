"""Ends a long-running command in good order."""

import signal
import threading


def shutdown_event() -> threading.Event:
    """Return an event that SIGTERM and SIGINT set."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler runs on the main thread, which may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
