"""Takes locks on the state folder. A lock ends with its process, however that ends."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from heatcast.core.atomic import make_folder
from heatcast.core.errors import StoreError

_RECORDER_LOCK = "recorder.lock"
_TRIES = 5  # `is_recording` holds the lock for a moment.


def sole_recorder(state_dir: str | Path) -> AbstractContextManager[None]:
    """Keep out other daemons and replays, or raise StoreError."""
    return locked(Path(state_dir, _RECORDER_LOCK), "another heatcast is already running")


def sole_importer(state_dir: str | Path) -> AbstractContextManager[None]:
    """Keep out other imports, or raise StoreError."""
    return locked(Path(state_dir, "import.lock"), "another import is already running")


def is_recording(state_dir: str | Path) -> bool:
    """Return whether a daemon or a replay is running on this folder."""
    return _is_locked(Path(state_dir, _RECORDER_LOCK))


@contextmanager
def announcing_store_failure(state_dir: str | Path) -> Iterator[None]:
    """Show other processes that we cannot write, by a lock on the folder itself."""
    with _opened(Path(state_dir)) as descriptor:
        _lock(descriptor, wait=True)
        yield


def is_store_failing(state_dir: str | Path) -> bool:
    """Return whether a daemon is inside `announcing_store_failure`."""
    return _is_locked(Path(state_dir))


def _lock(descriptor: int, shared: bool = False, wait: bool = False) -> None:
    """Take the lock, or raise BlockingIOError."""
    import fcntl  # Windows lacks this module, and `heatcast --help` loads ours there too.

    fcntl.flock(
        descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    )


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_locked(path: Path) -> bool:
    with suppress(FileNotFoundError), _opened(path) as descriptor:
        try:
            _lock(descriptor, shared=True)
        except BlockingIOError:
            return True
    return False


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    make_folder(path.parent, mode=0o700)
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
    with path.open() as file:
        for _ in range(_TRIES):
            with suppress(BlockingIOError):
                _lock(file.fileno())
                break
            time.sleep(0.05)
        else:
            raise StoreError(f"{refusal} on {path.parent}")
        yield
