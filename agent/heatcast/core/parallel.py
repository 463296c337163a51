"""Spreads work over this machine's cores or a Dask cluster, with progress."""

import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from operator import length_hint
from pathlib import Path
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config

from heatcast.core.errors import HeatcastError
from heatcast.core.memory import collect_garbage_rarely, reuse_freed_memory
from heatcast.core.terminal import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_S = 20
_THREADS = 4  # Each thread holds its piece of work in memory.
on_cluster = ContextVar("on_cluster", default=False)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the context's parallel work to the Dask scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_S)
        client.wait_for_workers(1, _CONNECT_S)
    except (OSError, ValueError) as error:
        raise HeatcastError(f"no Dask scheduler with a worker answers at {address}") from error
    token = on_cluster.set(True)
    try:
        with client, parallel_config("dask"):
            yield
    finally:
        on_cluster.reset(token)


def workers_can_use(scratch: Path, files: list[Path]) -> bool:
    """Return whether every worker can write in this new folder, and finds these very files."""
    if not on_cluster.get():
        return True
    from distributed import get_client

    own = _access(scratch, files)
    theirs = get_client().run(_access, scratch, files).values()
    return own is not None and all(each == own for each in theirs)


def _access(scratch: Path, files: list[Path]) -> list[tuple[int, int]] | None:
    """Return each file's size and time of change, or None if any of the paths cannot be used."""
    if not (os.access(scratch, os.W_OK) and all(os.access(path, os.R_OK) for path in files)):
        return None
    return [(found.st_size, found.st_mtime_ns) for found in map(Path.stat, files)]


def each_result(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    label: str,
    threaded: bool = False,
    count: int | None = None,
    here: bool = False,
) -> Generator[Result]:
    """Yield the result of `work` for each item, in order, working in parallel.

    `threaded` is for work that uses all cores itself; more threads fill its gaps. Items are drawn
    only as workers need them. Give the `count` of those that have no length. Work that must be done
    `here` never goes to a cluster.
    """
    count = count or length_hint(items)
    # Processes are slow to start, so a single item gets a thread.
    threads = here or ((threaded or count == 1) and not on_cluster.get())
    with progress_bar(label, count) as advance, _started(work, items, threads) as results:
        for result in results:
            yield result
            advance(1)


def each_of_lists(
    work: Callable[[Item], list[Result]], items: Iterable[Item], label: str, count: int
) -> Generator[Result]:
    """Like `each_result`, for work that gives a list. The lists have `count` results in all."""
    rest = iter(items)
    first = list(islice(rest, 2))
    threads = len(first) == 1 and not on_cluster.get()
    with (
        progress_bar(label, count) as advance,
        _started(work, chain(first, rest), threads) as lists,
    ):
        for results in lists:
            yield from results
            advance(len(results))


@contextmanager
def _started(
    work: Callable[[Item], Result], items: Iterable[Item], threads: bool
) -> Iterator[Iterator[Result]]:
    parallel = Parallel(
        n_jobs=_THREADS if threads else -1,
        prefer="threads" if threads else None,
        backend="threading" if threads and on_cluster.get() else None,
        return_as="generator",
        max_nbytes=None,  # Otherwise large arrays would pile up in shared memory.
        initializer=_tune_worker,  # Only this machine's own worker processes run it.
    )
    results = parallel(delayed(work)(item) for item in items)
    try:
        yield results
    finally:  # joblib warns of unused results, which would bury the error that ends the work.
        with warnings.catch_warnings(action="ignore"):
            results.close()


def _tune_worker() -> None:
    collect_garbage_rarely()
    reuse_freed_memory()


def parallel_map(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, threaded: bool = False
) -> list[Result]:
    """Return the results of `each_result` as a list."""
    return list(each_result(work, items, label, threaded))
