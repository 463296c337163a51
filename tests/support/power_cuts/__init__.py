"""Simulated power cuts, in the manner of SQLite's crash tests.

A scenario runs the real code once, under strace. Each cut then rebuilds the files as they could be
at one point of that run, and the scenario restarts on them and checks what it had promised by then.
"""

import json
import os
import random
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support import ROOT
from support.power_cuts import trace
from support.power_cuts.disk import Folder

# The chance that an unsynced change is kept, and that a kept write is whole. Each cut draws one.
_KEEP = (0, 0.3, 0.7, 0.95, 1)
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # where syncs cost nothing


def cut_power(scenario, cuts, seed=0, syncing=True):
    """Yield, for each cut, None or the promise that it broke."""
    rng = random.Random(seed)
    with TemporaryDirectory(dir=_IN_MEMORY) as temporary:
        folder = Path(temporary).resolve() / "disk"
        folder.mkdir()
        scenario.prepare(folder)
        disk, whole = Folder(folder), Folder(folder)
        mode = "syncing" if syncing else "not-syncing"
        command = [
            sys.executable,
            "-m",
            "support.power_cuts",
            type(scenario).__name__,
            folder,
            mode,
        ]
        path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
        steps = trace.record(
            command, folder, folder.with_name("trace"), env=os.environ | {"PYTHONPATH": path}
        )
        _check_trace(steps, whole, folder, rng)

        points = _points(steps, cuts, rng)
        notes = []
        for number, step in enumerate(steps):
            if step.kind == "note":
                notes.append(json.loads(step.data))
            else:
                disk.play(step)
            for _ in range(points.count(number)):
                shutil.rmtree(folder)
                disk.rebuild(folder, rng, keep := rng.choice(_KEEP))
                try:
                    scenario.restart(folder, notes, rng)
                except Exception as error:
                    yield f"after step {number} ({step.kind} {step.path}), keep {keep}: {error!r}"
                else:
                    yield None


def _points(steps, cuts, rng):
    """The steps to cut after. Writes far outnumber the rest, so they get only half of the cuts."""
    writes = [number for number, step in enumerate(steps) if step.kind == "write"]
    others = [number for number, step in enumerate(steps) if step.kind != "write"]
    points = []
    for numbers, count in ((writes, cuts // 2), (others, cuts - cuts // 2)):
        rounds, rest = divmod(count, len(numbers))
        points += rounds * numbers + rng.sample(numbers, rest)
    return points


def _check_trace(steps, disk, folder, rng):
    """With nothing dropped, the trace must give the very files that the run left."""

    def files(root):
        paths = (path for path in root.rglob("*") if not path.name.endswith("-shm"))
        return {path.relative_to(root): path.is_file() and path.read_bytes() for path in paths}

    for step in steps:
        if step.kind != "note":
            disk.play(step)
    disk.rebuild(copy := folder.with_name("copy"), rng, keep=1)
    assert files(copy) == files(folder), "the trace has missed something"
