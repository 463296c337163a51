"""Formats what commands print for people: progress and tables."""

import logging
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager


def show_progress(package: str) -> None:
    """Print a package's log from INFO up, with the time of each line."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", force=True
    )
    logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def progress_bar(label: str, length: int | None = None) -> Iterator[Callable[[int], object]]:
    """Show a bar on a terminal, and nothing in a pipe. Yield the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _steps: None
        return
    from tqdm.contrib.logging import tqdm_logging_redirect  # It keeps log lines off the bar.

    with tqdm_logging_redirect(desc=label, total=length, unit="", leave=False) as bar:
        yield bar.update


def table(rows: list[list[str]], right: Container[int] = ()) -> str:
    """Return the rows as aligned text. The columns in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if i in right else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
