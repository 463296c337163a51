"""What is wrong with the gateway's storage. None of these checks needs room on the disk."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from heatcast.gateway.store import locks, loss, salvage

_FULL_BYTES = 2**20  # the next save may still fit, but not many more
_LOW_BYTES = 32 * 2**20  # the write-ahead log and a model update take up to about 4 MiB each


def problems(state_dir: Path) -> Iterator[tuple[str, Literal["warning", "critical"], str]]:
    """Each problem's code, level and text."""
    if locks.is_store_failing(state_dir):
        yield "store_failing", "critical", f"The daemon cannot write to {state_dir}."
    free_bytes = shutil.disk_usage(state_dir).free if state_dir.is_dir() else _LOW_BYTES
    if free_bytes < _FULL_BYTES:
        yield "disk_full", "critical", f"The disk that holds {state_dir} is full."
    elif free_bytes < _LOW_BYTES:
        text = f"The disk that holds {state_dir} has only {free_bytes >> 20} MiB left."
        yield "disk_low", "warning", text
    for folder in salvage.set_aside(state_dir):
        text = f"A damaged database was salvaged. Remove {folder} once you have looked into it."
        yield "database_salvaged", "warning", text
    if notice := loss.notice(state_dir):
        yield "database_lost", "warning", notice
